"""Join the files in this folder with the plots that they point to.

    python data/restore.py PLOTS OUT

PLOTS is any file of stories that holds the source plots. OUT gets `plots.jsonl`, with their aspects, and
`validation.jsonl` and `held-out-families.jsonl`, as triplets.
"""

import json
import lzma
import sys
from pathlib import Path
from typing import Any

from storykin import read_stories
from storykin.llm.families import read_families
from storykin.outputs import write_jsonl
from storykin.stories import text_key

HERE = Path(__file__).parent


def rows(name: str) -> list[dict[str, Any]]:
    with lzma.open(HERE / f"{name}.jsonl.xz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def main(plots: str, output: str) -> None:
    texts = {text_key(story.text): story.text for story in read_stories(plots)}
    described = [{"text": texts[row["key"]]} | row for row in rows("plots") if row["key"] in texts]
    validation = [
        {"anchor_text": texts[row["anchor"]], "text_a": texts[row["a"]], "text_b": texts[row["b"]]}
        | {"text_a_is_closer": row["text_a_is_closer"]}
        for row in rows("validation")
        if {row["anchor"], row["a"], row["b"]} <= texts.keys()
    ]
    contrasts = [
        triplet.as_row() | ({"kind": "moral"} if family.kind == "morals" else {})
        for family in read_families(HERE / "held-out-families.jsonl.xz")
        for triplet in family.triplets()
    ]
    for name, found in {"plots": described, "validation": validation, "held-out-families": contrasts}.items():
        write_jsonl(Path(output) / f"{name}.jsonl", found)
        print(f"{name}: {len(found):,} rows")


if __name__ == "__main__":
    main(*sys.argv[1:])
