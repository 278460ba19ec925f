import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@pytest.fixture(scope="package")
def browser():
    if BROWSER is None:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-gpu"])  # emulating one is slow


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        events = []
        context.on("weberror", lambda error: events.append(error.error))
        context.on("dialog", lambda dialog: events.append(dialog.type) if dialog.type != "beforeunload" else None)
        context.on("dialog", lambda dialog: dialog.dismiss())
        context.on(
            "request", lambda r: re.match(r"file:|data:|blob:|http://127\.0\.0\.1", r.url) or events.append(r.url)
        )
        yield context.new_page()
        assert events == []
