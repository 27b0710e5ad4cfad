"""End-to-end workflows in the browser, each starting from an empty server."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.helpers import open_url
from tests.importers.helpers import write_file
from tests.support.factories import build_attempt, build_llm_call, build_run_payload

PASSWORD = "correct horse battery"
HTML_INJECTION = "<img src=x onerror=alert(1)>"


def create_account(page, join_url, username):
    page.goto(join_url)
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password confirmation").fill(PASSWORD)
    page.get_by_role("button", name="Create account").click()


def click_tab(page, name):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=name).click()


def build_json_file(name, payload):
    return {"name": name, "mimeType": "application/json", "buffer": json.dumps(payload).encode()}


@pytest.fixture
def api_key(site):
    return site.create_key()


@pytest.fixture
def server(site, api_key):
    """Starts after `api_key`, whose command creates the default workspace."""
    with site.run_server() as server:
        yield server


@pytest.fixture
def http_client(server, api_key):
    with server.create_client(api_key) as client:
        yield client


@pytest.fixture
def page(server, create_page):
    """A page that is signed in as the server's first user."""
    page = create_page(server.url)
    create_account(page, server.join_url, "owner")
    return page


def test_user_signs_in_uploads_compares_and_deletes_runs(page):
    page.get_by_label("Account: owner").click()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Username").fill("owner")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()

    trace = [
        build_llm_call("observed-1", usd=0.5),
        {"t": 5, "kind": "tool_result", "ok": False, "output": "disk is full"},
    ]
    failed_attempts = [build_attempt(f"c{case_index:03}", False, trace=trace) for case_index in range(12)]
    files = [
        build_json_file("old.json", build_run_payload("1" * 12, version="1", day=1)),
        build_json_file("new.json", build_run_payload(version="2", day=2, model="declared-1", traces=failed_attempts)),
        build_json_file("invalid.json", build_run_payload(day=99)),
    ]
    page.get_by_role("link", name="Upload results").click()
    page.set_input_files("#files", files)
    page.get_by_role("button", name="Import").click()
    expect(page.locator("[data-status]")).to_contain_text("Done: 1 refused, 2 imported")
    expect(page.locator("[data-outcome=refused]")).to_contain_text("createdAt")

    click_tab(page, "Leaderboard")
    expect(page.locator("tbody tr")).to_contain_text(["unknown", "observed-1 drift"])
    for checkbox in page.get_by_role("checkbox").all():
        checkbox.check()
    page.get_by_role("button", name="Compare").click()
    expect(page.get_by_label("Verdict")).to_contain_text("The candidate regressed: ok went from 100.0% to 0.0%")
    page.get_by_role("link", name="failed").first.click()
    page.get_by_role("button", name="Expand all").click()
    expect(page.locator(".trace pre", has_text="disk is full")).to_be_visible()

    page.get_by_role("link", name="codex@2").click()
    page.get_by_label("Outcome").select_option("passed")
    expect(page.get_by_text("No attempts match")).to_be_visible()
    page.get_by_text("Delete", exact=True).click()
    page.get_by_role("button", name="Yes, delete").click()
    expect(page.locator("tbody tr")).to_have_count(1)


def test_dropped_file_is_imported(page):
    click_tab(page, "Upload")
    page.wait_for_load_state()
    data_transfer = page.evaluate_handle(
        "text => { const data = new DataTransfer(); data.items.add(new File([text], 'run.json')); return data }",
        json.dumps(build_run_payload()),
    )
    page.dispatch_event("[data-drop]", "drop", {"dataTransfer": data_transfer})
    expect(page.locator("[data-selection-summary]")).to_contain_text("1 file ready")
    page.get_by_role("button", name="Import").click()
    expect(page.locator("[data-status]")).to_have_text("Done: 1 imported.")


def test_upload_expands_import_options_when_report_refers_to_them(page):
    open_url(page, "/default/scorecards/upload")
    page.set_input_files("#files", {"name": "run.csv", "mimeType": "text/csv", "buffer": b"case_id,passed\na,true\n"})
    expect(page.locator("[data-preview]")).to_contain_text("0 runs found, 1 refused")
    page.get_by_role("button", name="Import").click()
    expect(page.locator("[data-status]")).to_have_text("Done: 1 refused.")
    expect(page.get_by_label("Harness", exact=True)).to_be_visible()


def test_upload_preview_is_corrected_before_anything_is_stored(page, http_client):
    table = b"case_id,dataset,harness,clarity,snags,fee\na,essays,bot,4,1,0.5\nb,essays,bot,5,0,1.5\n"
    open_url(page, "/default/scorecards/upload")
    page.set_input_files("#files", {"name": "run.csv", "mimeType": "text/csv", "buffer": table})
    preview = page.locator("[data-preview]")
    expect(preview).to_contain_text("several metrics could be the headline")
    preview.get_by_role("combobox", name="Headline").select_option("snags")
    expect(preview).to_contain_text("snags 0.500 on 2 cases")
    preview.get_by_role("combobox", name="fee", exact=True).select_option("usd")
    expect(preview.get_by_role("combobox", name="Direction of fee")).to_have_count(0)
    preview.get_by_role("combobox", name="Direction of snags").select_option("lower")
    assert http_client.get("scorecards", params={"dataset": "essays"}).json()["results"] == []
    page.get_by_role("button", name="Import").click()
    expect(page.locator("[data-status]")).to_have_text("Done: 1 imported.")
    leaderboard = http_client.get("scorecards/leaderboard", params={"dataset": "essays"}).json()
    assert (leaderboard["metric"], leaderboard["lowerIsBetter"], leaderboard["rows"][0]["usd"]) == ("snags", True, 1)


def test_upload_preview_keeps_its_controls_after_an_invalid_correction(page):
    table = b"ticket_ref,dataset,harness,stars,fee\na,essays,bot,4,0.5\nb,essays,bot,5,1.5\n"
    open_url(page, "/default/scorecards/upload")
    page.set_input_files("#files", {"name": "run.csv", "mimeType": "text/csv", "buffer": table})
    preview = page.locator("[data-preview]")
    stars, fee = (preview.get_by_role("combobox", name=title, exact=True) for title in ("stars", "fee"))
    stars.select_option("score")
    expect(preview).to_contain_text("stars 4.500 on 2 cases")
    fee.focus()
    fee.select_option("usd")
    expect(preview.get_by_role("combobox", name="Direction of fee")).to_have_count(0)
    expect(fee).to_be_focused()
    stars.select_option("usd")
    expect(preview).to_contain_text("the role usd is assigned to 2 columns")
    expect(fee).to_have_value("usd")
    stars.select_option("score")
    expect(preview).to_contain_text("stars 4.500 on 2 cases")


def test_selected_directory_is_previewed_without_its_hidden_files(page, tmp_path):
    for name in ("nightly/run.csv", ".cache/run.csv"):
        write_file(tmp_path / "results" / name, "case,dataset,harness,passed\na,essays,bot,true\n")
    open_url(page, "/default/scorecards/upload")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a directory").click()
    chooser.value.set_files(tmp_path / "results")
    expect(page.locator("[data-preview]")).to_contain_text("results/nightly/run.csv")
    expect(page.locator("[data-selection-summary]")).to_contain_text("1 file ready")


def test_live_run_page_refreshes_until_run_finishes(page, http_client):
    run_id = http_client.post("scorecards", json={"dataset": {"id": "pinch"}, "harness": {"id": "live"}}).json()["id"]
    page.goto(f"/default/scorecards/{run_id}")
    http_client.post(f"scorecards/{run_id}/results", json={"traces": [build_attempt("new-case")]})
    expect(page.get_by_role("link", name="new-case")).to_be_visible(timeout=15_000)
    http_client.post(f"scorecards/{run_id}/finish")
    expect(page.get_by_text("Still running")).to_be_hidden(timeout=15_000)


def test_invited_viewer_and_anonymous_visitor_see_leaderboard(page, server, http_client, create_page):
    http_client.post("scorecards/ingest", json=build_run_payload("10", usage={"usd": 1}))
    click_tab(page, "Settings")
    page.get_by_label("Role to invite").select_option("viewer")
    page.get_by_role("button", name="Create invitation link").click()
    viewer_page = create_page(server.url)
    create_account(viewer_page, page.get_by_label("Invitation link").input_value(), "viewer")
    expect(viewer_page.locator("tbody")).to_contain_text("50.0%")
    expect(viewer_page.get_by_role("link", name="Upload")).to_have_count(0)

    page.get_by_role("link", name="Sharing").click()
    page.get_by_label("Dataset to publish").select_option("pinch")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("tbody")).to_contain_text("50.0%")
    page.get_by_role("button", name="Publish").click()
    anonymous_page = create_page(server.url)
    anonymous_page.goto(page.get_by_label("Shared URL").input_value())
    expect(anonymous_page.locator("tbody")).to_contain_text("50.0%")
    click_tab(anonymous_page, "Metrics")
    anonymous_page.locator("[data-chart=usd] summary").click()
    expect(anonymous_page.locator("[data-chart=usd] tbody")).to_contain_text("$1.0000")


def build_injection_payload(passed):
    """Return a run that has HTML_INJECTION in its names, trace and messages."""
    trace = [
        build_llm_call(HTML_INJECTION, usd=1),
        {"kind": HTML_INJECTION, HTML_INJECTION: HTML_INJECTION},
        {"kind": "message", "role": HTML_INJECTION, "text": f"</pre>{HTML_INJECTION}"},
    ]
    failure = {"blame": "agent", "message": HTML_INJECTION}
    return build_run_payload(
        harness=HTML_INJECTION,
        variant=HTML_INJECTION,
        traces=[build_attempt(HTML_INJECTION, passed, HTML_INJECTION, trace=trace, failure=failure)],
        dataset={"id": HTML_INJECTION},
        controls={HTML_INJECTION: f"{HTML_INJECTION}{passed}"},
    )


def test_html_in_run_data_is_escaped_in_pages_and_tooltips(page, http_client):
    http_client.post("scorecards/ingest", json=build_injection_payload(passed=True)).raise_for_status()
    run_id = http_client.post("scorecards/ingest", json=build_injection_payload(passed=False)).json()["id"]
    experiment = {"name": HTML_INJECTION, "dataset": HTML_INJECTION, "arms": [{"harness": HTML_INJECTION}] * 2}
    experiment_id = http_client.post("experiments", json=experiment).json()["id"]
    paths = [
        "", "by-harness", run_id, f"{run_id}/attempt?caseId={HTML_INJECTION}", "compare", "trend",
        f"experiments/{experiment_id}", "leaderboard?view=table", "leaderboard?view=cost", "leaderboard?view=grid",
        "metrics",
    ]  # fmt: skip
    for path in paths:
        open_url(page, f"/default/scorecards/{path}")
        expect(page.locator("main")).to_contain_text(HTML_INJECTION)
        expect(page.locator("main img")).to_have_count(0)

    page.locator("[data-chart=usd] canvas").hover()
    expect(page.locator(".tooltip")).to_contain_text(HTML_INJECTION)
    expect(page.locator("main img")).to_have_count(0)
