import json
import random
import subprocess
import sys
import tracemalloc

import pytest

from storykin.errors import InputError
from storykin.reading import (
    ReadOptions,
    find_column,
    holds_triplets,
    read_aspects,
    read_stories,
    read_triplets,
)
from storykin.stories import MAX_STORY_CHARACTERS, Story, Triplet

SKIP = ReadOptions(skip_bad=True)
TRIPLETS = "Anchor_Text,TEXT_A,Text B,text_a_is_closer,kind\nKing.,Queen.,Fox.,{},order\n"


def test_bad_rows_are_named_together_on_one_line(saved):
    path = saved("a.jsonl", '{"text": "Good."}\n\n' + '{"text": ""}\n' * 8)
    with pytest.raises(InputError, match=r"^8 rows .*line 3: text is empty.*line 7.*3 more.*--skip-bad.*\Z"):
        read_stories(path)


def test_skipped_rows_are_logged_once_and_counted(saved, caplog):
    path = saved("a.jsonl", '{"text": "A."}\n\n{"text": 42}\n{"text": "B.", "Year": 1}\n')
    rows = read_stories(path, SKIP)
    assert list(rows.numbered()) == [(1, Story("A.")), (3, Story("B.", None, {"Year": 1}))]
    assert (len(rows), len(list(rows)), rows.source, rows.columns) == (2, 2, path, ["Year"])
    assert rows.skipped == [(f"{path} line 3", "text is 42 (int), not a string")]
    assert caplog.text.count("line 3") == 1
    assert find_column(rows.columns, "year") == "Year"
    with pytest.raises(InputError, match=r"no column 'genre'.*'Year'"):
        find_column(rows.columns, "genre")


def test_a_folder_in_natural_order(saved, tmp_path, caplog):
    saved("tale10.txt", "Ten – done.".encode("cp1252"))
    saved("tale2.MD", "Two – done.".encode("utf-8-sig"))
    saved("Sub/one.txt", "One – done.".encode("utf-16"))
    saved("table.csv", "id,text\n7,Seven.")
    for name in "empty.txt", ".hidden.txt", ".git/a.txt", "~$book.xlsx", "scan.pdf":
        saved(name, "")
    with pytest.raises(InputError, match=r"empty\.txt: the text is empty"):
        read_stories(tmp_path)
    assert list(read_stories(tmp_path, SKIP)) == [
        Story("One – done.", "Sub/one.txt", {"title": "one"}),
        Story("Seven.", "7"),
        Story("Two – done.", "tale2.MD", {"title": "tale2"}),
        Story("Ten – done.", "tale10.txt", {"title": "tale10"}),
    ]
    assert "scan.pdf" in caplog.text
    assert "book.xlsx" not in caplog.text


def test_an_unreadable_file_in_a_folder_can_be_skipped(saved, tmp_path):
    saved("a.txt", "A tale.")
    broken = saved("b.xlsx", b"PK\x03\x04cut")
    rows = read_stories(tmp_path, SKIP)
    assert (len(rows), [row.where for row in rows.skipped]) == (1, [str(broken)])


@pytest.mark.parametrize(
    "prose",
    [
        "Long ago, a king\nlived alone, sadly",
        "Plot\n\nA king dies.\nA queen rules.",
        "She forgot the plot, story, and songs.\nThen she slept.",
        "[Chapter 1]\nA king dies.",
        '"Go, he said.\nShe went.',
    ],
)
def test_prose_on_standard_input_is_one_story(piped, prose):
    rows = read_stories(piped(prose))
    assert (list(rows), rows.source) == ([Story(prose)], None)


def test_a_piped_table_with_no_text_column_is_not_taken_for_prose(piped):
    with pytest.raises(InputError, match="--text-column"):
        read_stories(piped("no,body\n1,A king dies.\n"))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"%PDF-1.7 ...", "PDF"),
        ("a.docx", b"PK\x03\x04", "Word"),
        ("a.csv", random.Random(0).randbytes(5000), "binary"),
        ("a.txt", b"\x00\x01\x02" * 50, "binary"),
        ("a.parquet", b"PAR1cut", "Parquet"),
        ("a.xlsx", b"PK\x03\x04cut", "not a workbook"),
        ("a.csv", b"id,text\n", "no stories"),
        ("a.jsonl", b"", "no stories"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files_say_why(saved, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read_stories(saved(name, content), SKIP)


def test_a_missing_path(tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*gone\.csv"):
        read_stories(tmp_path / "gone.csv")


def test_the_size_limit(saved):
    assert len(read_stories(saved("a.txt", "a" * MAX_STORY_CHARACTERS))) == 1
    path = saved("b.txt", "a" * (MAX_STORY_CHARACTERS + 1))
    with pytest.raises(InputError, match="over the limit"):
        read_stories(path)
    with path.open("wb") as stream:
        stream.truncate(5 * MAX_STORY_CHARACTERS)  # All NULs: reading it would call it binary.
    with pytest.raises(InputError, match="over the limit"):
        read_stories(path)


def test_a_file_that_changes_after_its_check_is_refused(saved):
    rows = read_stories(saved("a.csv", "text\nA.\nB.\n"))
    saved("a.csv", "text\nB.\n")
    with pytest.raises(InputError, match="changed"):
        list(rows)


@pytest.mark.parametrize(("name", "header", "row"), [("a.jsonl", "", '{"text": "%s"}'), ("a.csv", "text", "%s")])
def test_rows_are_streamed(saved, name, header, row):
    path = saved(name, f"{header}\n" + f"{row % ('word ' * 100)}\n" * 12_000)
    tracemalloc.start()
    count = sum(1 for _ in read_stories(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 12_000
    assert peak < path.stat().st_size / 3


@pytest.mark.parametrize(("yes", "no"), [("TRUE", "false"), ("1", "0.0"), ("A", "b"), ("Yes", "no")])
def test_labels(saved, yes, no):
    for cell, label in (yes, True), (no, False), ("", None):
        expected = Triplet(Story("King."), Story("Queen."), Story("Fox."), label, {"kind": "order"})
        assert list(read_triplets(saved("a.csv", TRIPLETS.format(cell)))) == [expected]


@pytest.mark.parametrize(("cell", "cause"), [("", "is empty"), ("2", "is '2', not true/false")])
def test_labelled_triplets_need_a_label(saved, cell, cause):
    with pytest.raises(InputError, match=f"line 2: text_a_is_closer {cause}"):
        read_triplets(saved("a.csv", TRIPLETS.format(cell)), labelled=True)


def test_the_wrong_kind_of_file(saved):
    with pytest.raises(InputError, match="holds triplets, not stories"):
        read_stories(saved("a.csv", TRIPLETS.format(1)))
    stories = saved("b.csv", "text\nA tale.")
    assert not holds_triplets(stories)
    with pytest.raises(InputError, match="holds stories, not triplets"):
        read_triplets(stories)


def test_looking_at_standard_input_does_not_consume_it(piped):
    assert holds_triplets(piped(TRIPLETS.format(1)))
    assert len(read_triplets("-")) == 1


def test_aspects_are_attached_by_text_and_never_replace_a_storys_own(saved):
    row = json.dumps({"text": "A king dies.", "Theme": "loss", "action": "dying", "outcome": ""})
    table = read_aspects(saved("a.jsonl", f"{row}\n{row}"))
    wrapped, other = Story("A king\ndies.", "1", {"theme": "mine", "action": " "}), Story("A fox lies.")
    triplet = table.attach_triplet(Triplet(other, wrapped, other, True))
    assert triplet == Triplet(other, Story(wrapped.text, "1", {"theme": "mine", "action": "dying"}), other, True)
    with pytest.raises(InputError, match="holds no aspects"):
        read_aspects(saved("b.csv", "text\nA tale."))


def test_plain_files_import_nothing_heavy(saved):
    code = "import sys, storykin.reading as r; r.read_stories(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, saved("a.csv", "text\nA.")], text=True)
    assert not {"numpy", "pyarrow", "python_calamine", "charset_normalizer"} & set(modules.split())
