import textwrap

from hypothesis import given, settings
from hypothesis import strategies as st

from storykin.sentences import MAX_SENTENCE_CHARACTERS, sentence_spans, split_sentences

SENTENCES = ["Mr. Fox met Dr. Crow at the old mill.", "Was the 🧀 hers?", "It was, until she sang."]


def test_wrapping_changes_no_sentence():
    for width in range(8, 60):
        for newline in ("\n", "\r\n"):
            assert split_sentences(newline.join(textwrap.wrap(" ".join(SENTENCES), width))) == SENTENCES


def test_a_blank_line_ends_a_heading():
    assert split_sentences("The Fox\n\nHe ran.") == split_sentences("The Fox\r\n\r\nHe ran.") == ["The Fox", "He ran."]


def test_a_short_quotation_stays_whole_and_a_long_one_is_split():
    assert split_sentences('"Go. Now," he said. She went.') == ['"Go. Now," he said.', "She went."]
    told = [f"Mr. Fox didn't run {miles} miles." for miles in range(60)]
    assert split_sentences(f'"{" ".join(told)}"') == [f'"{told[0]}', *told[1:-1], f'{told[-1]}"']


def test_text_with_no_stops_is_cut_between_words():
    pieces = split_sentences("fox " * 1000)
    assert len(pieces) == 5
    assert {word for piece in pieces for word in piece.split()} == {"fox"}


PARTS = [
    "He ran.",
    " ",
    "\n",
    "\r\n",
    '"',
    "“",
    "”",
    "'",
    "(",
    "Mr.",
    "é🦊",
    "狐。",
    "x" * 900,
    "so on " * 60,
    "\x1c",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PARTS) | st.text(max_size=5), max_size=25).map("".join))
def test_spans_hold_every_character_once(text):
    pieces = [text[start:end] for start, end in sentence_spans(text)]
    assert all(piece == piece.strip() and 0 < len(piece) <= MAX_SENTENCE_CHARACTERS for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())
