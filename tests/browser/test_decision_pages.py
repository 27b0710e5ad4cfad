"""The scripted parts of the compare, trend and metrics pages, on the demo."""

from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

BASE_URL = "/demo/scorecards/"


def test_rejected_margin_can_be_corrected_and_resets_with_metric(demo_page):
    demo_page.goto(BASE_URL + "compare?dataset=made-up-repairs")
    expect(demo_page.get_by_label("Gate")).to_contain_text("Gate blocked")
    margin_input = demo_page.get_by_label("Margin")

    margin_input.fill("2")
    margin_input.press("Enter")
    expect(demo_page.get_by_role("alert")).to_contain_text("write 2% or 0.02")

    margin_input.fill("3%")
    margin_input.press("Enter")
    expect(demo_page.get_by_label("Verdict")).to_contain_text("Margin: 3.0 pts")

    demo_page.get_by_label("Metric").select_option("usd")
    expect(demo_page.get_by_label("Verdict")).to_contain_text("usd went from")
    expect(margin_input).to_have_value("")


def test_empty_chart_pages_give_the_reason(demo_page):
    for path in ("trend", "metrics"):
        demo_page.goto(f"{BASE_URL}{path}?dataset=made-up-repairs&harness=nope")
        expect(demo_page.get_by_text("No run matches the filter on harness (nope).")).to_be_visible()


def test_trend_links_model_change_to_comparison_with_previous_run(demo_page):
    demo_page.goto(BASE_URL + "trend?dataset=made-up-repairs&harness=plover")
    demo_page.get_by_text("Data table", exact=True).click()
    expect(demo_page.get_by_role("cell", name="No baseline")).to_have_count(1)
    for link in demo_page.locator("main a[href^=compare]").all():
        query = parse_qs(urlsplit(link.get_attribute("href")).query)
        assert query["baseline"] != query["candidate"]

    demo_page.locator("[data-events] tr", has_text="model was").get_by_role("link").last.click()
    expect(demo_page.get_by_text("lumen/aurora-2-large → lumen/aurora-2-mini")).to_be_visible()
