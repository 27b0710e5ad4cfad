from playwright.sync_api import expect

from tests.browser.helpers import open_url

LIST_URL = "/demo/scorecards/?dataset=made-up-shell&status=succeeded&limit=2"


def test_bulk_edit_returns_to_filtered_list_and_can_be_undone(demo_page):
    """Both edits are undone, because other tests share the demo."""
    page = demo_page
    page.goto(LIST_URL)
    page.get_by_label("Select all on this page").check()
    expect(page.locator("[data-selection-bar]")).to_contain_text("2 selected")
    page.get_by_role("button", name="Edit").click()
    page.get_by_label("Visibility").select_option("Hidden")
    page.get_by_role("button", name="Save").click()
    expect(page).to_have_url(LIST_URL)
    hidden_rows = page.get_by_role("row").filter(has_text="hidden")
    expect(hidden_rows).to_have_count(2)

    open_url(page, "/demo/scorecards/trend?dataset=made-up-shell&systems=include&datasetVersion=all")
    page.get_by_role("link", name="2 hidden runs").click()
    for remaining_count in (1, 0):
        hidden_rows.first.get_by_role("link").click()
        page.get_by_role("button", name="Undo the change").click()
        expect(page.get_by_role("status")).to_have_text("The old value is restored.")
        page.goto(LIST_URL)
        expect(hidden_rows).to_have_count(remaining_count)
