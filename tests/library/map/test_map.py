import base64
import csv
import gzip
import json
import re

import numpy as np
import pyarrow.parquet as pq
import pytest

from storykin.errors import InputError
from storykin.library import Column
from storykin.library import map as mapping
from storykin.library.map import document
from storykin.stories import Story
from tests.browser import AWKWARD, AWKWARD_ROWS, browser, page
from tests.library.fakes import tale

__all__ = ["browser", "page"]

expect = pytest.importorskip("playwright.sync_api").expect


def tales(count):
    return [
        {
            "id": f"0{n}",
            "tale_title": f"Conte n°{n} d’été",
            "kind": f"k{n % 3}",
            "year": 1900 + n,
            "text": tale(n),
        }
        for n in range(count)
    ]


def data_in(html):
    return json.loads(gzip.decompress(base64.b64decode(re.search(r'gzip">([^<]*)', html)[1])))


@pytest.fixture
def opened(page, library, tmp_path):
    def open_map(rows, **options):
        library.add(rows)
        library.map(**options).save(tmp_path / "map.html")
        page.goto((tmp_path / "map.html").as_uri())
        page.wait_for_selector("body[data-ready]")
        return page

    return open_map


def point_at(page, row):
    spot = page.evaluate(
        """(row) => {
            const plot = document.getElementById("plot"), box = plot.getBoundingClientRect();
            const { xaxis, yaxis } = plot._fullLayout, { x, y } = plot.data[1];
            return [box.left + xaxis.l2p(x[row]), box.top + yaxis.l2p(y[row])];
        }""",
        row,
    )
    page.mouse.move(*spot)
    return spot


def lit(page):
    return page.evaluate("document.getElementById('plot').data[1].customdata")


@pytest.mark.parametrize("count", [1, 2, 3, 20])
def test_the_file_is_the_same_on_every_run(library, count):
    library.add(tales(count))
    html = library.map().html()
    assert html == library.map().html()
    assert data_in(html)["texts"] == [tale(n) for n in range(count)]


def test_a_filter_chooses_the_stories_and_too_many_are_sampled(library, monkeypatch, caplog):
    library.add(tales(12))
    assert [story.id for story in library.map(where="kind = k1").stories] == ["01", "04", "07", "010"]
    monkeypatch.setattr(mapping, "MAX_STORIES", 5)
    drawn = library.map()
    assert (len(drawn.stories), drawn.total) == (5, 12)
    assert np.array_equal(drawn.vectors, [library.vector(story.id) for story in drawn.stories])
    assert "5 of the 12" in caplog.text


def test_mistakes_are_named(library, tmp_path):
    library.add(tales(2))
    with pytest.raises(InputError, match="nothing to map"):
        library.map(where="year > 3000")
    with pytest.raises(InputError, match="region"):
        library.map(color="region")
    with pytest.raises(InputError, match=r"\.html"):
        library.map().save(tmp_path / "map.png")


def test_long_stories_lose_their_middle_to_fit_the_budget(monkeypatch):
    monkeypatch.setattr(document, "TEXT_BUDGET", 5000)
    texts = ["A short one.", *(f"Once {'word ' * n}the end." for n in (100, 2000, 9000))]
    stories = [Story(text, str(at)) for at, text in enumerate(texts)]
    data = data_in(document.render(stories, np.zeros((4, 2)), [Column("absent", "text", 0)], {}))
    assert 4950 <= sum(map(len, data["texts"])) <= 5000
    assert "word […] word" in data["texts"][2]
    assert (data["texts"][:2], data["abridged"]) == (texts[:2], [2, 3])
    assert all(text.startswith("Once") and text.endswith("the end.") for text in data["texts"][1:])


def test_coordinates_go_to_tables(library, tmp_path):
    library.add([row | {"x": "=SUM(A1)"} for row in tales(4)])
    drawn = library.map()
    drawn.save(tmp_path / "map.csv")
    drawn.save(tmp_path / "map.parquet")
    with (tmp_path / "map.csv").open(encoding="utf-8-sig", newline="") as file:
        first = next(csv.DictReader(file))
    assert (first["id"], first["year"], first["original_x"]) == ("00", "1900", "'=SUM(A1)")
    assert [float(first["x"]), float(first["y"])] == drawn.points[0].tolist()
    row = pq.read_table(tmp_path / "map.parquet").to_pylist()[0]
    assert [f"0{n}" for n in row["neighbors"]["ids"]] == [hit.id for hit in library.search(id="00")]


def test_a_reader_can_find_colour_zoom_and_click(opened):
    page = opened(tales(20))
    assert page.evaluate("document.getElementById('plot').data[1].type") == "scattergl"
    page.mouse.click(*point_at(page, 7))
    expect(page.locator("#reader .prose")).to_have_text(tale(7))

    page.locator("#legend").get_by_role("button", name="k2").click()
    assert lit(page) == list(range(2, 20, 3))
    page.get_by_label("Colour by").select_option(label="year")
    expect(page.locator("#legend .ends span")).to_have_text(["1900", "1919"])
    assert len(set(page.evaluate("document.getElementById('plot').data[1].marker.color"))) == 20

    page.get_by_label("Find by title").fill("D'ETE n°13")
    assert lit(page) == [13]
    page.keyboard.press("Enter")
    expect(page.locator("#reader h2")).to_have_text("Conte n°13 d’été")
    expect(page.locator("#reader")).to_be_focused()

    width = "(([low, high]) => high - low)(document.getElementById('plot').layout.xaxis.range)"
    whole = page.evaluate(width)
    page.get_by_label("Zoom in").click()
    assert page.evaluate(width) == pytest.approx(whole / 2)
    page.get_by_role("button", name="Show all").click()
    assert page.evaluate(width) == pytest.approx(whole)


def test_one_bare_story_opens_without_webgl(opened, page):
    page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
    opened(["A king dies."])
    page.mouse.click(*point_at(page, 0))
    expect(page.locator("#reader .prose")).to_have_text("A king dies.")


def test_text_stays_text(opened):
    page = opened(AWKWARD_ROWS, color="<i>by</i>", title=AWKWARD[1])
    assert page.title() == page.inner_text("h1") == AWKWARD[1]
    assert page.inner_text("#colour :checked") == "<i>by</i>"
    assert set(page.locator("#legend [dir]").all_inner_texts()) == set(AWKWARD)
    for at, row in enumerate(AWKWARD_ROWS):
        spot = point_at(page, at)
        expect(page.locator("#tip")).to_have_text(row["title"])
        page.mouse.click(*spot)
        expect(page.locator("#reader .prose")).to_have_text(row["text"])
    page.get_by_label("Find by title").fill("<b>")
    expect(page.locator("#found li")).to_have_text(["<b>x</b>"])
    assert page.locator("body :is(b, i, img, a)").count() == 0
