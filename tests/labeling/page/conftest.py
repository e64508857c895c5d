import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.labeling.messages import CLASSES
from tests.labeling.page.chromium import start_chromium
from tests.labeling.page.site import Site, open_session

expect.set_options(timeout=int(os.environ.get("PAGE_WAIT", 60_000)))

# A test presses keys faster than anyone reads, so each look at the clock finds that a second has passed.
_UNHURRIED = "window.pace = 1000; window.now = 0; performance.now = () => (window.now += window.pace);"


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield start_chromium(playwright)


@pytest.fixture
def serve():
    sites = []

    def served(session, **options):
        sites.append(Site(session, **options))
        return sites[-1]

    yield served
    for site in sites:
        site.stop()
        site.session.close()


@pytest.fixture
def site(sheet, serve):
    return serve(open_session(sheet, CLASSES))


@pytest.fixture
def visit(browser):
    """Opens an address in a person's own browser, or in a tab `beside` another. Any script error fails the test."""
    contexts = []
    errors = []

    def note_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def opened(address, beside=None, width=1200):
        if beside is None:
            contexts.append(browser.new_context(viewport={"width": width, "height": 740}))
            contexts[-1].add_init_script(_UNHURRIED)
            contexts[-1].set_default_timeout(int(os.environ.get("PAGE_WAIT", 60_000)))
        page = (beside.context if beside else contexts[-1]).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", note_violation)
        page.goto(address)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not errors
