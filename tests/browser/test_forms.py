"""Double clicks, Back, an ended session and confirmations, on one server."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.browser.test_workflows import PASSWORD
from tests.support.servers import Site

USERNAME = "alexandra.konstantinopoulou-fitzgerald@evaluation-platform.example.com"
NEW_EXPERIMENT_URL = "/default/scorecards/experiments/new"
PHONE_VIEWPORT = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("forms") / "home").run_server() as server:
        yield server


@pytest.fixture(scope="module")
def storage_state(chromium, server):
    """The first account is created with a double click."""
    with chromium.new_context() as context:
        page = context.new_page()
        page.goto(server.join_url)
        page.get_by_label("Username").fill(USERNAME)
        page.get_by_label("Password", exact=True).fill(PASSWORD)
        page.get_by_label("Password confirmation").fill(PASSWORD)
        page.get_by_role("button", name="Create account").dblclick(delay=30)
        page.wait_for_url("**/default/scorecards/overview")
        return context.storage_state()


@pytest.fixture
def page(chromium, server, storage_state):
    """Not from `create_page`, which fails a test on a 4xx response."""
    with chromium.new_context(base_url=server.url, storage_state=storage_state, viewport=PHONE_VIEWPORT) as context:
        yield context.new_page()


def fill_experiment(page, name):
    page.goto(NEW_EXPERIMENT_URL)
    page.get_by_label("Name").fill(name)
    page.get_by_label("Dataset", exact=True).fill("pinch")
    for index, harness in enumerate("ab"):
        page.get_by_label("Harness", exact=True).nth(index).fill(harness)


def count_experiments(page, name):
    return [experiment["name"] for experiment in page.request.get("/api/experiments").json()["results"]].count(name)


def assert_accessible(page):
    violations = Axe().run(page, options={"resultTypes": ["violations"]}).response["violations"]
    assert [violation["id"] for violation in violations if violation["impact"] in ("serious", "critical")] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def test_double_click_sends_one_request_and_back_does_not_repeat_it(page):
    post_urls = []
    page.on("request", lambda request: request.method == "POST" and post_urls.append(request.url))
    fill_experiment(page, "Twice")
    page.get_by_role("button", name="Save experiment").dblclick(delay=30)
    expect(page.get_by_role("heading", name="Twice")).to_be_visible()
    assert len(post_urls) == 1

    page.go_back()
    expect(page.get_by_label("Name")).to_have_value("Twice")
    page.get_by_role("button", name="Save experiment").click()
    expect(page.get_by_text("already submitted")).to_be_visible()
    assert count_experiments(page, "Twice") == 1


def test_reload_creates_no_second_key_and_revoke_needs_confirmation(page):
    page.goto("/default/settings/keys")
    page.get_by_label("Key name").fill("CI")
    page.get_by_role("button", name="Create key").dblclick(delay=30)
    expect(page.get_by_label("New key")).to_be_visible()
    page.reload()
    expect(page.get_by_text("already submitted")).to_be_visible()
    expect(page.locator("tbody tr")).to_have_count(1)

    expect(page.get_by_label("Revoke CI")).to_be_in_viewport(ratio=1)
    page.get_by_label("Revoke CI").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("button", name="Yes, revoke")).to_be_hidden()
    page.get_by_label("Revoke CI").click()
    page.get_by_role("button", name="Yes, revoke").dblclick(delay=30)
    expect(page.get_by_text("Key revoked.")).to_be_visible()


def test_ended_session_keeps_input(page):
    fill_experiment(page, "Typed before the session ended")
    page.context.clear_cookies(name="sessionid")
    page.get_by_role("button", name="Save experiment").click()
    expect(page.get_by_text("Your session has ended")).to_be_visible()
    page.get_by_label("Username").fill(USERNAME)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("heading", name="Submit the form again")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Submit again").click()
    expect(page.get_by_role("heading", name="Typed before the session ended")).to_be_visible()


def test_unsaved_input_in_another_form_is_not_discarded_silently(page):
    page.goto("/default/settings/models")
    page.get_by_label("Output").fill("15")
    page.get_by_label("Name in the runs").fill("deployment")
    page.get_by_label("Is the model").fill("gpt-5")
    prompts = []
    page.once("dialog", lambda dialog: (prompts.append(dialog.message), dialog.dismiss()))
    page.get_by_role("button", name="Save alias").click()
    assert "not saved" in prompts[0]
    expect(page.get_by_label("Output")).to_have_value("15")


@pytest.mark.parametrize(("path", "label"), [("members", f"Remove {USERNAME}"), ("workspace", "Delete default")])
def test_long_username_and_confirmation_fit_phone(page, path, label):
    page.goto(f"/default/settings/{path}")
    expect(page.get_by_label(f"Account: {USERNAME}")).to_be_in_viewport(ratio=1)
    expect(page.get_by_label(label)).to_be_in_viewport(ratio=1)
    page.get_by_label(label).click()
    expect(page.locator(".confirm[open] form")).to_be_in_viewport(ratio=1)
    assert_accessible(page)


def test_password_reset_pages_are_accessible(page):
    page.goto("/accounts/password/reset-link/")
    page.get_by_label("Username").fill(USERNAME)
    page.get_by_role("button", name="Create reset link").click()
    reset_url = page.get_by_label("Password reset link").input_value()
    assert_accessible(page)
    page.goto(reset_url)
    expect(page.get_by_role("button", name="Set password")).to_be_visible()
    assert_accessible(page)
