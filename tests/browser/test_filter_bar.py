import re

from playwright.sync_api import expect

from tests.browser.helpers import open_url

PAGES = "/demo/scorecards"


def test_back_shows_the_filters_of_the_earlier_page(demo_page):
    open_url(demo_page, f"{PAGES}/leaderboard?dataset=made-up-repairs")
    demo_page.select_option("#filter-window", "best")
    expect(demo_page).to_have_url(re.compile("window=best"))
    demo_page.go_back()
    expect(demo_page.locator("#filter-window")).to_have_value("latest")


def test_typed_date_is_applied_on_enter(demo_page):
    open_url(demo_page, f"{PAGES}/?from=2020-01-01")
    demo_page.focus("#filter-from")
    demo_page.keyboard.type("11022021")
    expect(demo_page).to_have_url(re.compile("from=2020-01-01"))
    demo_page.keyboard.press("Enter")
    expect(demo_page).to_have_url(re.compile("from=2021-11-02"))


def test_arrow_key_on_a_select_keeps_the_page_and_the_focus(demo_page):
    open_url(demo_page, f"{PAGES}/leaderboard?dataset=made-up-repairs")
    demo_page.focus("#filter-window")
    for _ in range(2):
        demo_page.keyboard.press("ArrowDown")
    expect(demo_page.locator("#filter-window")).to_be_focused()
    demo_page.keyboard.press("Enter")
    expect(demo_page).to_have_url(re.compile("dataset=made-up-repairs.*window=mean"))


def test_tick_in_a_menu_closed_with_escape_is_discarded(demo_page):
    open_url(demo_page, f"{PAGES}/leaderboard?dataset=made-up-repairs")
    demo_page.locator("[data-filter-bar] summary", has_text="Harness").click()
    checkbox = demo_page.locator("input[name=harness]").first
    checkbox.check()
    demo_page.keyboard.press("Escape")
    expect(checkbox).not_to_be_checked()


def test_filters_carry_to_other_pages_but_not_to_another_dataset(demo_page):
    open_url(demo_page, f"{PAGES}/leaderboard?dataset=made-up-repairs&harness=tinker")
    demo_page.get_by_role("navigation", name="Section").get_by_role("link", name="Cases").click()
    expect(demo_page).to_have_url(re.compile(r"cases\?dataset=made-up-repairs&harness=tinker$"))
    demo_page.select_option("#filter-dataset", "made-up-shell")
    expect(demo_page).to_have_url(re.compile(r"cases\?dataset=made-up-shell(?!.*harness)"))
