import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from storykin import Library
from storykin.errors import InputError
from storykin.library import Filter
from tests.library.fakes import fake_model

CSV = """id,text,year,atu,author,Year of Print,"a.b (""c"")",date,seen,mixed
a,a fox,999,0333,O'Brien,1,x,1949-12-31,TRUE,7
b,a crow,1950,333,Le Guin,2,y,1950-06-01,false,c. 1900
c,a Wolf,1951.0,510A,,10,100%,2001-01-01,,12
007,a lamb,,,Le Guin,,,1960,true,
"""


@pytest.fixture(scope="module")
def tales(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters")
    (folder / "tales.csv").write_text(CSV)
    library = Library(folder / "library", fake_model())
    library.add(folder / "tales.csv")
    return library


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("year > 1950", "c"),
        ("YEAR<=1950", "a b"),
        ("year = 1951", "c"),
        ("year = '1951'", "c"),
        ("year between 1000 and 1951 and author is null", "c"),
        ("year not between 1000 and 1950", "a c 007"),
        ("atu = 0333", "a"),
        ("atu = '333'", "b"),
        ("atu = 333", "b"),
        ("atu in (510A, '0333')", "a c"),
        ("atu not in (510A, '0333')", "b 007"),
        ("author = O'Brien", "a"),
        ("author = 'O'Brien'", "a"),
        ("author = 'O''Brien'", "a"),
        ('author == "O\'Brien"', "a"),
        ("author = 'x'' or ''1''=''1'", ""),
        ("author != Le Guin", "a c"),
        ("author = ''", "c"),
        ("author = Le Guin and year > 1 or id = a", "a b"),
        ("not (author = Le Guin or id = a)", "c"),
        ("year of print > 9", "c"),
        ('"a.b (""c"")" contains %', "c"),
        ('`a.b ("c")` is not null', "a b c"),
        ("text contains wolf", "c"),
        ("text like 'a _o%'", "a c"),
        ("date >= 1950", "b c 007"),
        ("date between 1900 and 1950", "a b"),
        ("date < 1950-07-01", "a b"),
        ("seen = true", "a 007"),
        ("mixed > 8", "c"),
        ("id = 7", ""),
        ("id = 007", "007"),
        (Filter("year", ">", "1950"), "c"),
        (Filter("author", "=", "O'Brien"), "a"),
        (Filter("seen", "=", False), "b"),
        ([("year", "in", [999, 1951]), "id != a", Filter("author", "is null")], "c"),
        ([], "a b c 007"),
    ],
)
def test_a_filter_keeps_these(tales, where, ids):
    assert [story.id for story in tales.stories(where)] == ids.split()


@pytest.mark.parametrize(
    "where",
    [
        *(
            "yeer > 1",
            "year >",
            "year",
            "",
            "year > soon",
            "author = 'x",
            "(year > 1",
            "year > 1; drop",
            "(" * 9999,
        ),
        *(Filter("year", "~", 1), Filter("year", ">"), [7]),
    ],
    ids=lambda where: str(where)[:20],
)
def test_a_bad_filter_gets_one_line_that_names_the_columns(tales, where):
    with pytest.raises(InputError, match=r"^Cannot use the filter .*The columns are 'id', 'year', .*\.$"):
        tales.count(where)


PIECES = "year author id text and or not in is null like between contains "
PIECES += "= != > ( ) , ' \" ` 1 1e999 \\ % x \udc80"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=7).map(" ".join))
def test_any_filter_is_refused_or_splits_the_library_in_two(tales, where):
    try:
        passing = tales.count(where)
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert passing + tales.count(f"not ({where})") == len(tales)
