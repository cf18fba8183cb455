"""A real Chromium, and stories whose text looks like code."""

import shutil

import pytest

AWKWARD = [
    "<script>window.ran = 1</script>",
    "</script><img src=x onerror='window.ran = 1'>",
    "<b>x</b>",
    "=SUM(A1)",
    "O'Brien",
    '<a href="x">$data %{x} &amp; <!--',
]
AWKWARD_ROWS = [
    {"id": f"{text} #{at}", "title": text, "<i>by</i>": text, "text": f"Once {text} came. Then {text} left."}
    for at, text in enumerate(AWKWARD)
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        playwright.expect.set_options(timeout=30_000)
        yield driver.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def page(browser):
    """A tab that fails its test on a script's error, a breach of policy, or a request to any other site."""
    page, faults = browser.new_page(), []
    ours = ("http://127.0.0.1:", "file:", "data:", "blob:")
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.route(lambda url: not url.startswith(ours), lambda route: (faults.append(route.request.url), route.abort()))
    yield page
    assert not any(frame.evaluate("window.ran") for frame in page.frames)
    page.close()
    assert faults == []
