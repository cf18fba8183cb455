"""Retake images/page.png from the example stories. Needs the dev extra, and Chromium on the PATH."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from storykin import Library

DOCS = Path(__file__).parent
PITCH = (
    "A nurse finds that the hospital's director is billing for operations that never took place. "
    "She reports him, and is dismissed as a troublemaker. She takes copies of the records to a newspaper. "
    "He is arrested, and the hospital asks her back."
)


def photograph(address: str) -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 720}, device_scale_factor=1.5)
        page.goto(address)
        page.get_by_role("button", name="Add a filter").click()
        page.get_by_label("Column").select_option("year")
        page.get_by_label("Condition").select_option(">")
        page.get_by_label("Value").fill("1900")
        page.get_by_label("Your story").fill(PITCH)
        page.get_by_role("button", name="Find its kin").click()
        page.wait_for_selector("#hits[aria-busy=false] .scores")
        page.screenshot(path=DOCS / "images" / "page.png")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        library = Library(Path(folder) / "examples")
        library.add(DOCS.parent / "examples" / "stories.csv")
        command = [sys.executable, "-m", "storykin", "serve", "--library", str(library.path), "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                notice = server.stderr.readline()
                address = re.search(r"http://\S+", notice) or sys.exit(notice)
                photograph(address[0])
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
