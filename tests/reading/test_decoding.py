import random

import pytest

from storykin.errors import InputError
from storykin.reading import ReadOptions, read_stories

WESTERN = ["a", "king", "Zoë", "café", "–", "it’s", "“no”", "…", "£5", "¿qué?", "!!!", "###", "20°"]


def text_of(path, **options):
    (story,) = read_stories(path, ReadOptions(**options))
    return story.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_is_never_misread(saved, encoding):
    rng = random.Random(0)
    for _ in range(100):
        text = " ".join(rng.choices([*WESTERN, "😀", "王", "Иван", "★★★"], k=rng.choice([1, 3, 20])))
        assert text_of(saved("a.txt", text.encode(encoding))) == text


@pytest.mark.parametrize("text", ["A king – dies.", "“No…” said Zoë.", "Café", "Él está aquí, señor.", "It’s £5."])
def test_short_windows_text(saved, text):
    assert text_of(saved("a.txt", text.encode("cp1252"))) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("before", [65_534, 65_535, 65_536, 131_071, 300_000])
def test_a_late_first_accent(saved, encoding, before):
    text = ("A king dies. " * 30_000)[:before] + "’s café."
    assert text_of(saved("a.txt", text.encode(encoding))) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("shift", range(4))
def test_the_sample_never_ends_inside_a_character(saved, encoding, shift):
    text = "a" * shift + "😀" * 20_000 + " end"
    assert text_of(saved("a.txt", f"\ufeff{text}".encode(encoding))) == text


def test_another_code_page_must_be_named(saved):
    text = "Жил-был царь, и было у него три сына."
    path = saved("a.txt", text.encode("cp1251"))
    with pytest.raises(InputError, match="--encoding"):
        text_of(path)
    assert text_of(path, encoding="cp1251") == text
    with pytest.raises(InputError, match="no encoding 'klingon'"):
        text_of(path, encoding="klingon")


@pytest.mark.parametrize("gap", [0, 9000])
@pytest.mark.parametrize("sound", ["Zoë", "“No,” said Zoë", "王"])
def test_one_damaged_byte_does_not_garble_the_rest(saved, gap, sound):
    content = b"text\nA k\xffng.\n" + b"A fox lies.\n" * gap + f"{sound} leaves.\n".encode()
    with pytest.raises(InputError, match="line 2 is not utf-8"):
        read_stories(saved("a.csv", content))


def test_windows_text_may_hold_a_pair_that_is_sound_utf8(saved):
    text = "“THE CAFÉ” – Zoë’s"
    assert text_of(saved("a.txt", text.encode("cp1252"))) == text


def test_a_change_of_encoding_names_its_line(saved):
    content = ("text\n" + "Zoë leaves home.\n" * 9000).encode() + "Zoë returns.\n".encode("cp1252")
    with pytest.raises(InputError, match="line 9002 is not utf-8"):
        read_stories(saved("a.csv", content))
