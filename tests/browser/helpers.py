from playwright.sync_api import expect


def wait_until_rendered(page):
    """Wait until the page's charts have loaded their data."""
    expect(page.locator("[aria-busy=true]")).to_have_count(0, timeout=20_000)


def open_url(page, url):
    page.goto(url)
    wait_until_rendered(page)
