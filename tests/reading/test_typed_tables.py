import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from storykin.errors import InputError
from storykin.reading import ReadOptions, read_stories
from storykin.stories import Story

DAY = datetime.date(2012, 12, 20)


def test_a_workbook_keeps_its_types_below_a_title_on_a_later_sheet(workbook, piped):
    tales = [[], [None, "My tales"], [None, "ID", "Plot", "Title", "year", "told", "note"]]
    tales += [[None, 333.0, "A king dies.", "Rex", 1950, DAY], [], [None, "0333", "A fox lies.", "Fox", 0.5]]
    path = workbook(Empty=[], Notes=[["Read me first"]], Tales=tales)
    expected = [
        Story("A king dies.", "333", {"title": "Rex", "year": 1950, "told": "2012-12-20", "note": None}),
        Story("A fox lies.", "0333", {"title": "Fox", "year": 0.5, "told": None, "note": None}),
    ]
    assert list(read_stories(path)) == list(read_stories(piped(path.read_bytes()))) == expected


def test_a_bad_row_has_the_number_that_the_spreadsheet_shows(workbook):
    with pytest.raises(InputError, match="sheet 'Tales' row 6: text is missing"):
        read_stories(workbook(Tales=[[], [], ["id", "text"], [1, "A tale."], [], [2]]))


def test_several_sheets_of_stories_need_a_choice(workbook):
    path = workbook(North=[["text"], ["Snow."]], South=[["text"], ["Sand."]])
    with pytest.raises(InputError, match=r"'North', 'South'.*--sheet"):
        read_stories(path)
    for sheet in "south", "2":
        assert list(read_stories(path, ReadOptions(sheet=sheet))) == [Story("Sand.")]
    with pytest.raises(InputError, match="no sheet 'East'"):
        read_stories(path, ReadOptions(sheet="East"))


def test_parquet_values_become_json_values(tmp_path):
    columns = {"id": [333.0], "Story": ["A."], "told": [DAY], "x": [float("nan")], "price": [Decimal("1.5")]}
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    fields = {"told": "2012-12-20", "x": None, "price": 1.5}
    assert list(read_stories(tmp_path / "a.parquet")) == [Story("A.", "333", fields)]


def test_a_null_parquet_row_is_named(tmp_path):
    pq.write_table(pa.table({"text": ["A."] * 300 + [None]}), tmp_path / "a.parquet")
    with pytest.raises(InputError, match="row 301: text is missing"):
        read_stories(tmp_path / "a.parquet")
