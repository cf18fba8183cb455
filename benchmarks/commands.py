"""Time every command on small and large input: on the command line, in Python and through the page's API.

    python benchmarks/commands.py STORIES -o results.json [--size 50000] [--sample 1000]

The inputs are made of sentences drawn from STORIES. Small is 12 stories. Large is `size` stories, or `sample` for
the commands whose work is to embed or train on all that they read. LLM commands stop at writing their batch file.
"""

import argparse
import json
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from scale import made_up
from speed import timed

import storykin
from storykin.outputs import write_jsonl

SMALL = 12
REPEATS = 5
QUICK_SECONDS = 2
WHERE = "year > 1950"

_BATCH = "--llm openai:any --batch-out batch.jsonl -o out.jsonl"
# In this order, because later ones use what earlier ones made. Those marked True change nothing, and are repeated.
COMMANDS = {
    "embed": ("embed sample.jsonl -o out.npy", True),
    "compare": ("compare triplets.jsonl -o out.jsonl", True),
    "eval": ("eval triplets.jsonl", True),
    "submit": ("submit --track-b sample.jsonl -o out.zip", True),
    "calibrate": ("calibrate hundred-or-more.jsonl -o calibrated", False),
    "index, the sample": ("index sample.jsonl -l sample", False),
    "reembed": ("reembed -l sample --model calibrated", False),
    "distill": ("distill sample.jsonl --teacher small -o distilled", False),
    "aspects": (f"aspects all.jsonl {_BATCH}", True),
    "synth": (f"synth sample.jsonl {_BATCH}", True),
    "index": ("index all.jsonl -l all", False),
    "index again": ("index all.jsonl -l all", True),
    "index one more": ("index one.jsonl -l all", False),
    "search": (f"search --file query.txt -l all --where '{WHERE}'", True),
    "search by id": (f"search --id 1 -l all --where '{WHERE}'", True),
    "explain": ("explain 1 2 -l all", True),
    "list": ("list -l all", True),
    "info": ("info -l all", True),
    "export": ("export -l all -o out.parquet", True),
    "duplicates": ("duplicates -l all", True),
    "map": ("map -l all -o out.html", True),
    "remove": ("remove 3 -l all", False),
}


def write_inputs(stories: list[str], size: int, sample: int) -> list[str]:
    def rows() -> Iterator[dict[str, Any]]:
        return (row | {"id": at, "year": 1900 + at % 120} for at, row in enumerate(made_up(stories, size, None)))

    write_jsonl(Path("all.jsonl"), rows())
    write_jsonl(Path("sample.jsonl"), islice(rows(), sample))
    write_jsonl(Path("hundred-or-more.jsonl"), made_up(stories, max(100, sample), None))
    write_jsonl(Path("one.jsonl"), [{"id": "more", "text": stories[0]}])
    Path("query.txt").write_text(stories[1], encoding="utf-8")
    texts = [row["text"] for row in islice(rows(), sample)]
    triplets = zip(texts[::3], texts[1::3], texts[2::3], strict=False)
    fields = ("anchor_text", "text_a", "text_b")
    write_jsonl(
        Path("triplets.jsonl"), (dict(zip(fields, one, strict=True), text_a_is_closer=True) for one in triplets)
    )
    return texts


def summary(seconds: list[float]) -> dict[str, Any]:
    figures = {"seconds": statistics.median(seconds), "least": min(seconds), "most": max(seconds)}
    return {"n": len(seconds)} | {name: round(value, 3) for name, value in figures.items()}


def on_the_command_line(arguments: str, repeatable: bool) -> dict[str, Any]:
    command = [sys.executable, "-m", "storykin", *shlex.split(arguments)]
    runs = [timed(command)]
    if repeatable and runs[0].seconds < QUICK_SECONDS:
        runs += [timed(command) for _ in range(REPEATS - 1)]
    return summary([run.seconds for run in runs]) | {"megabytes": max(run.megabytes for run in runs)}


def warm(call: Callable[[str], object], texts: list[str]) -> dict[str, Any]:
    """One call for each text. The first is not timed."""
    seconds = []
    for text in texts:
        started = time.perf_counter()
        call(text)
        seconds.append(time.perf_counter() - started)
    return summary(seconds[1:])


def in_python(texts: list[str]) -> dict[str, Callable[[str], object]]:
    library = storykin.Library("all")
    return {
        "search": partial(library.search, where=WHERE),
        "explain": lambda text: library.explain(text, texts[0]),
        "compare": lambda text: library.model.compare(text, *texts[:2]),
    }


@contextmanager
def on_the_page(texts: list[str]) -> Iterator[dict[str, Callable[[str], object]]]:
    command = [sys.executable, "-m", "storykin", "serve", "-l", "all", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"http://[\d.:]+", line)))

            def post(path: str, **body: object) -> bytes:
                headers = {"Content-Type": "application/json"}
                request = urllib.request.Request(f"{address}/api/{path}", json.dumps(body).encode(), headers)
                with urllib.request.urlopen(request) as answer:
                    return answer.read()

            yield {
                "search": lambda text: post("search", text=text, where=WHERE),
                "explain": lambda text: post("explain", a={"text": text}, b={"text": texts[0]}),
                "compare": lambda text: post("compare", anchor_text=text, text_a=texts[0], text_b=texts[1]),
            }
        finally:
            server.terminate()


def measured(stories: list[str], size: int, sample: int, only: str) -> Iterator[tuple[str, dict[str, Any]]]:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        texts = write_inputs(stories, size, sample)[:SMALL]
        timed([sys.executable, "-m", "storykin", "embed", "one.jsonl"])  # The first use of a model prepares it.
        for name in filter(re.compile(only).search, COMMANDS):
            yield name, on_the_command_line(*COMMANDS[name])
        with on_the_page(texts) as page:
            for place, calls in {"in Python": in_python(texts), "on the page": page}.items():
                yield from ((f"{name}, {place}", warm(call, texts)) for name, call in calls.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stories")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a JSON file for the results")
    parser.add_argument("--size", type=int, default=50_000)
    parser.add_argument("--sample", type=int, default=1_000)
    parser.add_argument("--only", default="", help="a regular expression for the commands to run; include index")
    options = parser.parse_args()
    stories, output = [story.text for story in storykin.read_stories(options.stories)], options.output.resolve()

    results: dict[str, dict[str, Any]] = {}
    for size, sample in ((SMALL, SMALL), (options.size, options.sample)):
        for name, figures in measured(stories, size, sample, options.only):
            print(f"{size:,} stories, {name}: {figures}", flush=True)
            results.setdefault(name, {})["small" if size == SMALL else "large"] = figures
            output.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
