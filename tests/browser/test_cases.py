from playwright.sync_api import expect

from tests.browser.helpers import open_url


def test_matrix_cell_opens_its_case(demo_page):
    open_url(demo_page, "/demo/scorecards/cases?dataset=made-up-shell")
    hardest_case = demo_page.locator(".case-table td.name").first.inner_text()
    canvas = demo_page.locator("[data-matrix] canvas")

    canvas.hover(position={"x": 0.5, "y": 1})
    expect(demo_page.locator(".tooltip b")).to_have_text(hardest_case)
    canvas.click(position={"x": 0.5, "y": 1})
    expect(demo_page.locator("h1")).to_contain_text(hardest_case)
    expect(demo_page.locator(".trial-list a").first).to_be_visible()
