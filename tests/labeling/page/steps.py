"""What a person does on the page."""

import re

from playwright.sync_api import expect

HIDE = "Object.defineProperty(document, 'hidden', { value: true, configurable: true })"


def shown(page):
    """The id of the item on the screen, once it can be answered."""
    expect(page.locator("#work[aria-busy=false] #heading")).to_contain_text(
        re.compile("^(Correcting i|I)tem ")
    )
    return page.locator("#heading bdi").first.inner_text()


def press(page, key, labelled):
    """Answers or undoes, after which this many items have labels. Returns the id that was on the screen."""
    id = shown(page)
    page.keyboard.press(key)
    expect(page.locator("#heading")).not_to_have_text(re.compile(rf"^(Correcting i|I)tem {re.escape(id)}\b"))
    expect(page.locator("#count")).to_contain_text(re.compile(f"^{labelled} of"))
    return id


def poll(page):
    """Has the page ask for the state now, as it does when its tab comes to the front."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def go(page, screen):
    page.locator("#screens a", has_text=screen).click()


def card_ids(page, count):
    expect(page.locator(".card")).to_have_count(count)
    return page.locator(".card h2 bdi").all_inner_texts()


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
