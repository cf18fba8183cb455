import io
import random
import shutil

import numpy as np
import pytest

from storykin import Library, Story
from storykin.errors import InputError, ModelError
from storykin.reading import ReadOptions, read_stories
from tests.library.fakes import contents, tale


def test_only_new_texts_are_embedded(library, model):
    library.add([{"id": "a", "text": tale(1), "year": 1}, {"id": "b", "text": tale(2)}, {"id": "c", "text": tale(3)}])
    model.encoder.seen.clear()
    rows = [
        {"id": "a", "text": tale(1), "year": 2},
        {"id": "b", "text": tale(4)},
        {"id": "c", "text": tale(3)},
        {"id": "d", "text": tale(2)},
        {"id": "e", "text": tale(4)},
    ]
    changes = library.add(rows)
    assert str(changes) == "2 added, 1 edited, 1 updated, 1 unchanged; 1 embedded"
    assert model.encoder.seen == [tale(4)]
    assert [story.as_row() for story in library] == rows
    ids, vectors = library.vectors()
    assert ids == changes.ids == list("abcde")
    assert np.allclose(vectors, model.embed(rows), atol=1e-6)
    version = library.version
    assert (library.add(rows).unchanged, library.version) == (5, version)


def test_columns_survive_with_any_name_and_value(library):
    fields = {
        "a.b": "0333",
        "`": [1, {"x": None}],
        "O'Brien \"": 2**70,
        "vector": 1.5,
        "position": True,
        "é": "",
    }
    library.add([Story(tale(1), "1", fields), Story(tale(2), "2", {"vector": "none", "id": "mine"})])
    library.add([{"id": "1", "text": tale(1), "later": 3}])
    assert library.get("1").fields == fields | {"later": 3}
    assert library.get(2).fields == {"vector": "none", "original_id": "mine"}
    types = {name: column.type for name, column in library.columns.items()}
    assert [types[name] for name in ("a.b", "vector", "position", "later")] == [
        "text",
        "text",
        "boolean",
        "number",
    ]


def test_aspects_written_of_an_old_text_do_not_pass_to_the_new_one(library):
    library.add([{"id": "1", "text": tale(1), "theme": "greed", "year": 1}])
    library.add([{"id": "1", "text": tale(2)}])
    assert library.get("1").fields == {"year": 1}


def test_repeated_ids_are_named_before_any_work(library, model):
    with pytest.raises(InputError, match="id '510A'"):
        library.add([{"id": id, "text": tale(at)} for at, id in enumerate(["510A", "1", "510A"])])
    assert (len(library), model.encoder.seen) == (0, [])


def test_ids_outlast_edits_reordering_and_a_move(library, file, model):
    rows = [{"text": tale(at), "title": f"T{at}"} for at in range(8)]
    ids = library.add(path := file("a.jsonl", rows)).ids
    model.encoder.seen.clear()
    rows[0]["text"] += " more"
    rows[1]["text"] = tale(100)
    rows[2]["title"] = "Renamed"
    rows[3] = {"text": tale(3) + " and", "title": "Both"}
    path.unlink()
    changes = library.add(file("moved/b.jsonl", rows[::-1]))
    assert changes.ids == ids[::-1]
    assert (changes.edited, changes.updated, changes.unchanged, len(model.encoder.seen)) == (3, 1, 4, 3)
    assert [story.as_row() for story in library] == [{"id": id} | row for id, row in zip(ids, rows, strict=True)]


def test_rows_that_leave_a_file_are_kept_and_named_until_pruned(library, file, caplog):
    other = library.add(file("other.jsonl", [tale(9)])).ids
    ids = library.add(file("a.jsonl", [{"text": tale(at), "note": "x"} for at in range(3)])).ids
    changes = library.add(path := file("a.jsonl", [tale(0), tale(1), tale(5)]))
    assert (changes.missing, changes.added, len(library)) == ([ids[2]], 1, 5)
    assert ids[2] in caplog.text
    assert library.add(path.rename(path.with_name("b.jsonl"))).missing == [ids[2]]
    assert library.add(path.with_name("b.jsonl"), prune=True).removed == 1
    assert library.vectors()[0] == other + changes.ids
    assert library.columns == {}


def test_a_new_week_under_the_same_name_replaces_nothing(library, file):
    library.add(file("new.jsonl", [{"text": tale(1), "title": "Cinderella"}, {"text": tale(2)}]))
    library.add(file("new.jsonl", [{"text": tale(3), "title": "Cinderella"}, {"text": tale(2) + " too"}]))
    assert len(library) == 4


def test_files_without_ids_never_overwrite_each_other(library, file, model):
    north = file("n/tales.jsonl", [{"text": tale(1), "from": "north"}, {"text": tale(1), "from": "north"}])
    south = file("s/tales.jsonl", [{"text": tale(1), "from": "south"}, {"text": tale(2), "from": "south"}])
    for path in (north, south, north, south, shutil.copy(north, north.with_name("copy.jsonl"))):
        library.add(path)
    assert [story.fields["from"] for story in library] == ["north", "north", "south", "south"]
    assert model.encoder.seen == [tale(1), tale(2)]


def test_two_columns_of_one_file_are_two_sources(library, file):
    path = file("a.jsonl", [{"text": tale(1), "retold": tale(2)}])
    library.add(path)
    library.add(read_stories(path, ReadOptions(text_column="retold")), prune=True)
    assert [story.text for story in library] == [tale(1), tale(2)]


def test_text_files_of_one_name_in_two_folders_are_both_kept(library, tmp_path):
    def add(folder, text):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "1.txt").write_text(text)
        return library.add(tmp_path / folder).ids

    assert add("north", tale(1)) + add("south", tale(2)) == ["1.txt", "south/1.txt"]
    assert add("south", tale(3)) + add("north", tale(4)) == ["south/1.txt", "1.txt"]
    assert library.add(tmp_path / "south" / "1.txt").unchanged == 1
    (tmp_path / "north" / "1.txt").write_text(tale(5))
    assert library.add(tmp_path / "north" / "1.txt").edited == 1
    assert [story.text for story in library] == [tale(5), tale(3)]


def test_files_that_share_ids_by_accident_are_stopped(library, file):
    def numbered(name, start):
        return file(name, [{"id": at, "text": tale(start + at)} for at in range(3)])

    library.add(numbered("a.jsonl", 0))
    before = contents(library)
    with pytest.raises(InputError, match=r"'0', '1', '2'.*--id-prefix"):
        library.add(numbered("b.jsonl", 10))
    assert contents(library) == before
    assert library.add(numbered("b.jsonl", 10), id_prefix="b").ids == ["b0", "b1", "b2"]
    assert library.add(numbered("a.jsonl", 20)).edited == 3
    assert library.add(file("fix.jsonl", [{"id": at, "text": tale(20 + at) + " fixed"} for at in range(3)])).edited == 3
    assert library.add(numbered("c.jsonl", 30), replace=True).edited == 3


def titled(*titles, start=0):
    return [{"id": at, "text": tale(start + at), "title": title} for at, title in enumerate(titles)]


@pytest.mark.parametrize(
    "rows",
    [
        titled("Owl", start=10),
        [*titled("Fox", "Untitled"), {"id": 2, "text": tale(12)}],
        titled("Fox", "Untitled", "Untitled", start=10),
    ],
    ids=["a lone clash", "a minority", "a title that several bear"],
)
@pytest.mark.parametrize("way", ["file", "pipe", "objects"])
def test_another_source_never_overwrites_a_different_story(library, file, monkeypatch, rows, way):
    library.add(file("a.jsonl", titled("Fox", "Untitled", "Untitled")))
    before, second = contents(library), file("b.jsonl", rows)
    given = piped(second, monkeypatch) if way == "pipe" else {"file": second, "objects": rows}[way]
    with pytest.raises(InputError, match="--id-prefix"):
        library.add(given)
    assert contents(library) == before
    library.add(given, replace=True)
    assert library.get(rows[-1]["id"]).text == rows[-1]["text"]
    with pytest.raises(InputError, match="--id-prefix"):
        library.add(file("a.jsonl", titled("Fox", "Untitled", "Untitled")))


def piped(path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    return read_stories("-")


def test_one_pipe_is_not_taken_for_the_last(library, file, monkeypatch):
    library.add(piped(file("a.jsonl", titled("Fox")), monkeypatch))
    with pytest.raises(InputError, match="id '0'"):
        library.add(piped(file("b.jsonl", titled("Owl", start=10)), monkeypatch))


def test_a_correction_keeps_the_wording_or_the_title(library, file, caplog):
    library.add(file("a.jsonl", titled("The Fox", "The Owl")))
    rows = [{"id": 0, "text": tale(10), "title": "the fox."}, {"id": 1, "text": tale(1) + " fixed", "title": "Owls"}]
    assert library.add(file("fixes.jsonl", rows)).edited == 2
    assert [story.text for story in library] == [row["text"] for row in rows]
    assert caplog.messages == ["A new text with the same title replaces another source's under the id '0'."]


def test_a_repeat_with_no_id_leaves_the_first_file_s_story_as_it_is(library, file):
    (id,) = library.add(file("a.jsonl", [{"text": tale(1), "region": "north"}])).ids
    changes = library.add(file("b.jsonl", [tale(1).replace(" ", "  "), {"text": tale(2), "region": "south"}]))
    assert str(changes) == "1 added, 1 unchanged; 1 embedded"
    assert contents(library)[id] == (tale(1), {"region": "north"})


def test_prune_is_refused_where_it_could_remove_the_wrong_stories(library, file):
    with pytest.raises(InputError, match="skipped"):
        library.add(read_stories(file("a.jsonl", [tale(1), ""]), ReadOptions(skip_bad=True)), prune=True)
    with pytest.raises(InputError, match="named source"):
        library.add([tale(1)], prune=True)
    library.add([tale(1), tale(2)], source="frame")
    assert library.add([tale(2)], source="frame", prune=True).removed == 1


def test_an_embedder_may_answer_in_any_order(library, model):
    library.add([tale(1), tale(2), tale(1)], embedder=lambda stories: reversed(list(model.embed_each(stories))))
    assert model.encoder.seen == [tale(1), tale(2)]
    assert np.allclose(library.vectors()[1], model.embed([tale(1), tale(2), tale(1)]), atol=1e-6)


@pytest.mark.parametrize("vector", [np.ones(1), np.full(128, np.nan), np.zeros(128), None])
def test_a_faulty_embedder_stores_nothing(library, vector):
    with pytest.raises(ModelError, match="embedder"):
        library.add([tale(1)], embedder=lambda stories: ((one, vector) for one in stories if vector is not None))
    assert len(library) == 0


def test_removed_text_leaves_the_disk(library):
    library.add([{"id": f"O'B{at}", "text": tale(at), "year": at} for at in range(30)])
    with pytest.raises(InputError, match="'nobody'"):
        library.remove(["O'B1", "nobody"])
    assert library.remove("O'B7") + library.remove(where="year > 27") + library.remove([]) == 3
    assert (len(library), "O'B7" in library, "O'B1" in library) == (27, False, True)
    disk = b"".join(path.read_bytes() for path in library.path.rglob("*") if path.is_file())
    assert (b"w7x3" in disk, b"w8x3" in disk) == (False, True)
    assert library.remove(where="year < 99") == 27
    assert library.add([tale(1)]).added == len(library) == 1


def test_any_run_of_changes_leaves_what_a_dictionary_would(library, model):
    chance, expected = random.Random(0), {}
    for _ in range(30):
        if expected and chance.random() < 0.25:
            library.remove(id := chance.choice(list(expected)))
            del expected[id]
        rows = [
            {"id": str(id), "text": tale(chance.randrange(9)), "n": chance.randrange(2)}
            for id in chance.sample(range(12), 4)
        ]
        library.add(rows)
        expected |= {row["id"]: row for row in rows}
        assert [story.as_row() for story in Library(library.path)] == list(expected.values())
        assert np.allclose(library.vectors()[1], model.embed(expected.values()), atol=1e-6)
