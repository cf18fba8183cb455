import gzip
import json
import lzma
from collections import Counter

import pytest

from storykin.errors import InputError
from storykin.llm.families import Family, read_families

ROW = {
    "id": "f",
    "kind": "family",
    "plots": [
        {"role": "base", "theme": "t", "action": "a", "outcome": "wins", "tellings": ["base 0", "base 1"]},
        {"role": "decoy", "theme": "u", "action": "b", "outcome": "o", "tellings": ["decoy 0", "decoy 1"]},
        {"role": "flipped", "outcome": "loses", "tellings": ["flipped 0", "flipped 1"]},
        {"role": "reordered", "action": "c", "tellings": ["reordered 0", "reordered 1"]},
    ],
}


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".xz", lzma.compress)])
def test_reading_fills_omitted_aspects_from_the_base(tmp_path, suffix, pack):
    path = tmp_path / f"families.jsonl{suffix}"
    path.write_bytes(pack(json.dumps(ROW).encode() + b"\n\n"))
    (family,) = read_families(path)
    assert family.plots[2].story(0).fields == {"theme": "t", "action": "a", "outcome": "loses"}
    assert Family.model_validate_json(family.model_dump_json()) == family


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", json.dumps(ROW) + "\n{", "line 2"),
        ("a.jsonl", json.dumps(ROW | {"plots": ROW["plots"][1:]}), "one base"),
        ("a.jsonl", json.dumps(ROW | {"plots": [1]}), "plots"),
        ("a.jsonl.xz", "not packed", "Cannot read"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_families(tmp_path / name)


def test_the_closer_story_shares_the_plot_and_the_other_the_setting():
    triplets = Family.model_validate(ROW).triplets()
    for triplet in triplets:
        anchor, a, b = (story.text.split() for story in triplet.stories)
        near, far = (a, b) if triplet.a_is_closer else (b, a)
        assert near[0] == anchor[0] != far[0] and far[1] == anchor[1] != near[1]
        (role,) = {near[0], far[0]} - {"base"}
        assert triplet.fields["kind"] == {"decoy": "setting", "flipped": "outcome", "reordered": "order"}[role]
    assert list(Counter((triplet.fields["kind"], triplet.a_is_closer) for triplet in triplets).values()) == [2] * 6
