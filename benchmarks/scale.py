"""Time and peak memory of `storykin embed` at the usual size and at ten times that.

    python benchmarks/scale.py STORIES [--shrink 10] [OPTIONS FOR EMBED]

The inputs are made of sentences drawn from STORIES. The exit status is 1 if time grows faster than the text,
or if memory passes 1.5 GB or grows with the number of stories.
"""

import argparse
import random
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from speed import timed

import storykin
from storykin.outputs import write_jsonl

STORY_COUNTS = (5_000, 50_000)
STORY_WORDS = (50_000, 500_000)
MOST_MEGABYTES = 1_500
# Room for noise between two runs.
SLACK = 1.2


def made_up(stories: list[str], count: int, words: int | None) -> Iterator[dict[str, str]]:
    """Stories of so many words, or as long as the given ones. Copies would be embedded only once."""
    chance = random.Random(0)
    sentences = [sentence.split() for story in stories for sentence in re.split(r"(?<=[.!?])\s+", story)]
    for number in range(count):
        length = words or len(chance.choice(stories).split())
        text = [f"{number}."]
        while len(text) < length:
            text += chance.choice(sentences)
        yield {"text": " ".join(text[: max(length, 2)])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stories")
    parser.add_argument("--shrink", type=int, default=1, help="divide every size by this, for a quick trial")
    options, for_embed = parser.parse_known_args()
    stories = [story.text for story in storykin.read_stories(options.stories)]

    with tempfile.TemporaryDirectory() as scratch:
        source, vectors = Path(scratch, "stories.jsonl"), Path(scratch, "vectors.npy")
        command = [sys.executable, "-m", "storykin", "embed", source, "-o", vectors, *for_embed]

        def measure(label: str, count: int, words: int | None) -> tuple[float, int]:
            write_jsonl(source, made_up(stories, count, words))
            run, size = timed(command), source.stat().st_size / 1e6
            print(f"| {label} | {size:.1f} | {run.seconds:.1f} | {run.megabytes} |", flush=True)
            return run.seconds / size, run.megabytes

        write_jsonl(source, made_up(stories, 1, None))
        timed(command)  # The first run may build the engine.
        print("| Input | Text, MB | Seconds | Peak memory, MB |\n|---|---:|---:|---:|")
        measure("One short story", 1, None)
        many = [measure(f"{n:,} stories", n, None) for n in (n // options.shrink for n in STORY_COUNTS)]
        long = [measure(f"One story of {n:,} words", 1, n) for n in (n // options.shrink for n in STORY_WORDS)]

    checks = {
        "time grows no faster than the number of stories": many[1][0] <= many[0][0] * SLACK,
        "time grows no faster than a story's length": long[1][0] <= long[0][0] * SLACK,
        "memory is flat in the number of stories": many[1][1] <= many[0][1] * SLACK,
        "memory stays under 1.5 GB": max(megabytes for _, megabytes in many + long) < MOST_MEGABYTES,
    }
    for claim, holds in checks.items():
        print(f"{'ok' if holds else 'FAILED'}: {claim}")
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
