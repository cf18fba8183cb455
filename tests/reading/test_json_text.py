import json

import pytest

from storykin.errors import InputError
from storykin.reading import ReadOptions, read_stories
from storykin.stories import Story

ROWS = [{"id": 7, "Text": "A king dies.", "year": 1950}, {"id": "0333", "Text": "A fox lies.", "year": None}]
STORIES = [Story("A king dies.", "7", {"year": 1950}), Story("A fox lies.", "0333", {"year": None})]
FORMS = {
    "lines": "\n\n".join(map(json.dumps, ROWS)),
    "joined files": "".join(f"\ufeff{json.dumps(row)}\r\n" for row in ROWS),
    "list": json.dumps(ROWS),
    "pretty list": json.dumps(ROWS, indent=2),
    "pretty objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped": json.dumps({"summary": "An export", "tags": ["a b"], "data": {"stories": ROWS}}, indent=2),
    "columns": json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
    "indexed columns": json.dumps({key: {"5": ROWS[0][key], "2": ROWS[1][key]} for key in ROWS[0]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_layout_reads_the_same_under_either_suffix(saved, piped, form):
    for source in saved("a.json", FORMS[form]), saved("a.jsonl", FORMS[form]), piped(FORMS[form]):
        assert list(read_stories(source)) == STORIES


@pytest.mark.parametrize("content", ['["A b.", "C d."]', '"A b."\n"C d."', '{"stories": ["A b.", "C d."]}'])
def test_bare_strings_are_stories(saved, content):
    assert list(read_stories(saved("a.json", content))) == [Story("A b."), Story("C d.")]


def test_a_single_row_is_not_taken_for_a_wrapper(saved):
    (story,) = read_stories(saved("a.jsonl", '{"text": "A tale.", "reviews": [{"text": "Dull."}]}'))
    assert story.text == "A tale."


def test_a_row_does_not_fall_back_on_another_column(saved):
    with pytest.raises(InputError, match="line 1: text is missing"):
        read_stories(saved("a.jsonl", '{"summary": "Short."}\n{"text": "Long.", "summary": "Short."}'))


def test_a_broken_first_line_can_be_skipped(saved):
    rows = read_stories(saved("a.jsonl", '{"text": "Cut\n{"text": "Whole."}'), ReadOptions(skip_bad=True))
    assert list(rows.numbered()) == [(2, Story("Whole."))]


def test_a_broken_document_names_its_line(saved):
    with pytest.raises(InputError, match="line 3 is not valid JSON"):
        read_stories(saved("a.json", '[\n{"text": "A."}\n{"text": "B."}\n]'))


def test_values_are_safe_to_write_again(saved):
    (story,) = read_stories(saved("a.jsonl", r'{"text": "A\ud800 b\u0000c", "x": [NaN, "\udfff"], "x": 1}'))
    assert story == Story("A\ufffd b c", None, {"x": [None, "\ufffd"], "x_2": 1})
