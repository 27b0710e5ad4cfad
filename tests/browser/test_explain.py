import pytest
from playwright.sync_api import expect

COMPARISON_URL = "/demo/scorecards/compare?dataset=made-up-repairs&baseline=tinker@1.2&candidate=tinker@1.3"


@pytest.mark.parametrize("viewport", [{"width": 1280, "height": 720}, {"width": 390, "height": 800}])
def test_one_click_leads_from_verdict_to_failing_call_in_both_traces(demo_page, viewport):
    demo_page.set_viewport_size(viewport)
    demo_page.goto(COMPARISON_URL)
    expect(demo_page.get_by_role("region", name="Verdict")).to_contain_text("Regressed")
    finding = demo_page.locator(".findings li").first
    expect(finding).to_contain_text("read_file: UnicodeDecodeError")

    finding.get_by_role("link").first.click()

    baseline, candidate = (
        demo_page.locator(f"[data-first-difference] [data-side={side}]") for side in ("Baseline", "Candidate")
    )
    for side in (baseline, candidate):
        expect(side.get_by_text("read_file", exact=True)).to_be_in_viewport()
    expect(baseline.locator("pre", has_text="def load")).to_be_in_viewport()
    expect(candidate.locator("pre", has_text="UnicodeDecodeError")).to_be_in_viewport()
