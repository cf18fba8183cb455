import csv
import io
import random

import pytest

from storykin.errors import InputError
from storykin.reading import ReadOptions, read_stories
from storykin.stories import Story

CLEAN = 'id,text,title\n0333,"Zoë leaves, and says ""never"".\nShe returns.",Café\n510A,A fox lies.,Fox\n'
STORIES = [
    Story('Zoë leaves, and says "never".\nShe returns.', "0333", {"title": "Café"}),
    Story("A fox lies.", "510A", {"title": "Fox"}),
]


def rewritten(separator, pad=()):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([*row, *pad] for row in csv.reader(io.StringIO(CLEAN)))
    return out.getvalue()


FORMS = {
    "clean": CLEAN,
    "semicolons": rewritten(";"),
    "tabs": rewritten("\t"),
    "pipes": rewritten("|"),
    "declared": "sep=;\r\n" + rewritten(";"),
    "margin": rewritten(",", pad=["", ""]),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": rewritten("\t").encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("id,text,title", "ID, Synopsis ,TITLE"),
    "empty rows": "\n,,\n" + CLEAN + " , ,\n\n",
    "title": "My tales, 2024\n\n" + CLEAN,
    "title that is a column name": "Summary,,\n" + CLEAN,
    "fenced": f"```csv\n{CLEAN}```\n",
    "stray spaces": CLEAN.replace("510A,A fox lies.,Fox", " 510A ,A\xa0fox lies. , Fox "),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_reads_the_same_however_it_was_saved(saved, piped, form):
    assert list(read_stories(saved("tales.CSV", FORMS[form]))) == STORIES
    assert list(read_stories(piped(FORMS[form]))) == STORIES


def test_excels_unicode_text_is_a_table(saved):
    assert list(read_stories(saved("tales.txt", FORMS["utf-16"]))) == STORIES


def test_whatever_a_csv_writer_writes_is_read_back(saved):
    rng = random.Random(0)
    pieces = ["king", "Zoë", ", ", '"', "\n", "; ", " fox ", "story", "10,000 men", "王"]
    for _ in range(150):
        texts = [f"A {''.join(rng.choices(pieces, k=8))} end." for _ in range(4)]
        header = rng.sample(["id", "note"], rng.randint(0, 2))
        header.insert(rng.randint(0, len(header)), "text")
        out = io.StringIO()
        writer = csv.DictWriter(out, header, restval="7", delimiter=rng.choice(",;\t|"))
        writer.writeheader()
        writer.writerows({"text": text} for text in texts)
        assert [story.text for story in read_stories(saved("a.csv", out.getvalue()))] == texts


def test_commas_in_a_one_column_file_belong_to_the_stories(saved):
    path = saved("a.csv", 'text\nA king, old, dies.\n"Go," she said.\n"One, two\nthree."\n')
    assert [s.text for s in read_stories(path)] == [
        "A king, old, dies.",
        '"Go," she said.',
        "One, two\nthree.",
    ]


@pytest.mark.parametrize("header", ["text", "Story"])
def test_a_story_that_lists_column_names_is_not_a_header(saved, header):
    path = saved("a.csv", f"{header}\nOne.\nLove, plot, revenge.\nTwo.\n")
    assert [story.text for story in read_stories(path)] == ["One.", "Love, plot, revenge.", "Two."]


def test_an_unquoted_tsv_may_open_a_story_with_speech(saved):
    assert list(read_stories(saved("a.tsv", 'id\ttext\n1\t"Go," she said.\n'))) == [Story('"Go," she said.', "1")]


@pytest.mark.parametrize(
    ("broken", "last", "cause"),
    [
        ('2,"Never closed.', "3,Last.", "quote"),
        ('2,"Never closed.', '3,"Last."', "quote"),
        ('2,"Never closed.', '3,Last."', "quote"),
        ("2,One, two.", "3,Last.", "3 cells"),
        ("half a row", "3,Last.", "1 cell"),
        ("2,", "3,Last.", "empty"),
        ("2,#N/A", "3,Last.", "missing value"),
    ],
)
def test_a_broken_row_is_named_and_takes_no_other_with_it(saved, broken, last, cause):
    path = saved("a.csv", f'id,text\n1,"First,\nof all."\n\n{broken}\n{last}\n')
    with pytest.raises(InputError, match=f"a.csv line 5: .*{cause}.*--skip-bad"):
        read_stories(path)
    rows = read_stories(path, ReadOptions(skip_bad=True))
    assert [(number, story.id) for number, story in rows.numbered()] == [(1, "1"), (3, "3")]


def test_repeated_and_empty_headers_lose_nothing(saved):
    (story,) = read_stories(saved("a.csv", "text,note,note,note_2,,Title,title,text\nA tale.,a,b,c,d,e,f,g\n"))
    assert story.text == "A tale."
    assert story.fields == {
        "note": "a",
        "note_3": "b",
        "note_2": "c",
        "column_5": "d",
        "Title": "e",
        "title": "f",
        "text_2": "g",
    }


def test_a_cell_that_says_story_is_not_a_header(saved):
    path = saved("a.csv", "no,kind,body\n1,story,A king dies.\n2,poem,A fox lies.\n")
    with pytest.raises(InputError, match=r"'no', 'kind', 'body'.*--text-column"):
        read_stories(path)
    rows = read_stories(path, ReadOptions(text_column="BODY", id_column="No"))
    assert next(iter(rows)) == Story("A king dies.", "1", {"kind": "story"})


def test_two_possible_text_columns_are_not_guessed_between(saved):
    with pytest.raises(InputError, match="'Story' or 'Synopsis'"):
        read_stories(saved("a.csv", "Story,Synopsis\nAsh,A girl loses a shoe.\n"))


def test_a_cell_may_hold_a_novel(saved):
    assert [len(s.text) for s in read_stories(saved("a.csv", f"id,text\n1,{'a' * 500_000}\n"))] == [500_000]
