import pytest

from tests.browser import AWKWARD_ROWS, browser, page
from tests.stories import STORIES

__all__ = ["browser", "page"]

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(autouse=True)
def opened(page, address):
    page.goto(address)
    expect(page.locator("#hits > li")).to_have_count(10)


def expect_hits(page, hits):
    expect(page.locator("#hits h3")).to_have_text([hit.title for hit in hits])


def tab_to(page, target):
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("(node) => node === document.activeElement"):
            return
    pytest.fail(f"The keyboard does not reach {target}")


def test_search_weigh_filter_and_explain_by_keyboard_alone(page, library):
    text, keys = STORIES["audit"], page.keyboard
    tab_to(page, page.get_by_label("Your story"))
    keys.insert_text(text)
    keys.press("Control+Enter")
    expect_hits(page, library.search(text))

    tab_to(page, page.get_by_role("slider", name="Outcome"))
    keys.press("Home")
    shares = library.model.block_weights
    weights = {name: share / max(shares.values()) for name, share in shares.items()} | {"outcome": -1}
    expect_hits(page, library.search(text, weights=weights))

    tab_to(page, page.get_by_role("button", name="Add a filter"))
    keys.press("Enter")
    for typed in ["year", "is over", "2000"]:
        keys.type(typed)
        keys.press("Tab")
    hits = library.search(text, weights=weights, where="year > 2000")
    expect_hits(page, hits)

    button = page.get_by_role("button", name="Side by side").first
    tab_to(page, button)
    keys.press("Enter")
    found = library.explain(text, library.get(hits[0].id))
    expect(page.locator("dialog th").last).to_have_text(hits[0].title)
    expect(page.locator(".paired td:last-child")).to_have_text([found.b.passages[p.b] for p in found.pairs])
    assert " ".join(page.locator("dialog td:first-child").all_inner_texts()).split() == text.split()
    keys.press("Escape")
    expect(button).to_be_focused()


def test_a_late_answer_never_replaces_a_newer_one(page, library):
    # The first answer is held after it has arrived, where cancelling its request no longer helps.
    page.evaluate("""() => {
        const read = Response.prototype.json;
        Response.prototype.json = async function () {
            Response.prototype.json = read;
            const answer = await read.call(this);
            return new Promise((resolve) => (window.release = () => resolve(answer)));
        };
    }""")
    page.fill("#query", STORIES["wolf"])
    page.keyboard.press("Control+Enter")
    page.evaluate("new Promise((go) => setInterval(() => window.release && go(), 20))")
    page.fill("#query", STORIES["goose"])
    page.keyboard.press("Control+Enter")
    expect_hits(page, library.search(STORIES["goose"]))
    page.evaluate("new Promise((go) => { window.release(); setTimeout(go); })")
    assert page.locator("#hits h3").first.inner_text() == "The Miller's Spring"


def test_a_failure_replaces_the_hits_with_its_reason(page):
    page.get_by_role("button", name="Add a filter").click()
    page.get_by_label("Column").select_option("year")
    page.get_by_label("Condition").select_option(">")
    page.get_by_label("Value").fill("soon")
    expect(page.locator("#search-status")).to_contain_text("holds numbers")
    expect(page.locator("#hits > li")).to_have_count(0)
    page.get_by_label("Remove this filter").click()
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#hits > li")).to_have_count(18)


def test_text_stays_text(page):
    page.get_by_role("button", name="Add a filter").click()
    page.get_by_label("Column").select_option("<i>by</i>")
    page.get_by_label("Condition").select_option("=")
    for row in AWKWARD_ROWS:
        page.get_by_label("Value").fill(row["title"])
        expect(page.locator("#hits h3")).to_have_text([row["title"]])
        expect(page.locator("#hits .prose")).to_have_text(row["text"])
    page.fill("#query", AWKWARD_ROWS[1]["text"])
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Side by side").click()
    expect(page.locator("dialog table")).to_contain_text(AWKWARD_ROWS[1]["title"])
    assert page.locator(":is(main, dialog) :is(b, i, img, a, script)").count() == 0


def test_a_triplet_gets_a_verdict_or_a_tie(page):
    page.get_by_role("link", name="Compare").click()
    for label, name in [("The anchor", "wolf"), ("Story A", "diner"), ("Story B", "wolf")]:
        page.get_by_label(label).fill(STORIES[name])
    page.keyboard.press("Control+Enter")
    expect(page.locator("#verdict h3")).to_have_text("Story B is closer")
    page.get_by_label("Story A").fill(STORIES["wolf"])
    expect(page.locator("#verdict")).to_be_empty()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#verdict h3")).to_have_text("A tie")


def test_the_map_leads_back_to_a_search(page, library):
    page.get_by_role("link", name="Map").click()
    frame = page.frame_locator("iframe")
    frame.locator("body[data-ready]").wait_for()
    frame.get_by_label("Find by title").fill("o'brien")
    page.keyboard.press("Enter")
    frame.get_by_role("button", name="Find its kin").click()
    expect_hits(page, library.search(id="O'Brien #4"))
    expect(page.locator("#hits")).to_be_visible()


def test_a_narrow_dark_window_needs_no_sideways_scrolling(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.get_by_role("button", name="Add a filter").click()
    page.get_by_role("button", name="Its kin", exact=True).first.click()
    page.wait_for_selector(".scores")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(27, 25, 22)"
