import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.browser.helpers import open_url


def list_signed_in_urls(page):
    (run,) = page.request.get("/api/scorecards?harness=ensemble&dataset=made-up-shell&limit=1").json()["results"]
    experiment_id = page.request.get("/api/experiments").json()["results"][0]["id"]
    suite_id = page.request.get("/api/suites").json()["results"][0]["id"]
    scorecard_paths = [
        "overview", "overview?suite=release", "overview?dataset=made-up-shell&dataset=missing",
        "suites", f"suites/{suite_id}/edit",
        "", "by-harness", "leaderboard", "leaderboard?view=cost", "leaderboard?view=grid",
        "leaderboard?dataset=made-up-shell", "metrics", "trend", "compare", "versus", "upload",
        "cases", "case?dataset=made-up-shell&caseId=auth-101", "search?dataset=made-up-shell&q=error",
        "leaderboard?dataset=made-up-shell&view=tags",
        "experiments", f"experiments/{experiment_id}", "experiments/new",
        "changes", f"edit?run={run['id']}",
        run["id"], f"{run['id']}/attempt?caseId=auth-101",
    ]  # fmt: skip
    settings_paths = ["workspace", "members", "keys", "sharing", "models", "datasets", "datasets?dataset=made-up-shell"]
    sides = "dataset=made-up-repairs&baseline=tinker%401.2&candidate=tinker%401.3"
    case_id = page.request.get(f"/api/scorecards/explain?{sides}").json()["findings"][0]["caseIds"][0]
    scorecard_paths += [f"compare?{sides}", f"trace-diff?{sides}&caseId={case_id}"]
    return [
        *(f"/demo/scorecards/{path}" for path in scorecard_paths),
        *(f"/demo/settings/{path}" for path in settings_paths),
        "/demo/settings/sharing/preview/overview?suite=release",
        "/workspaces/new",
        "/accounts/password/set/",  # the demo user has no password to change
    ]


def list_violations(page, url, axe_options):
    open_url(page, url)
    assert page.url.endswith(url)
    violations = [
        (url, violation["id"], violation["nodes"][0]["html"])
        for violation in Axe().run(page, options=axe_options).response["violations"]
        if violation["impact"] in ("serious", "critical")
    ]
    if page.evaluate("document.documentElement.scrollWidth") > page.viewport_size["width"]:
        violations.append((url, "is wider than the viewport"))
    return violations


@pytest.mark.parametrize(
    ("color_scheme", "width", "axe_options"),
    [
        ("light", 1440, {"resultTypes": ["violations"]}),
        # The markup is the same, so only the colors and the layout are checked again.
        ("dark", 390, {"resultTypes": ["violations"], "runOnly": ["color-contrast"]}),
    ],
    ids=["light", "dark"],
)
def test_pages_fit_viewport_without_serious_violations(
    demo_server, demo_storage_state, create_page, color_scheme, width, axe_options
):
    context_options = {"color_scheme": color_scheme, "viewport": {"width": width, "height": 900}}
    page = create_page(demo_server.url, **context_options)
    violations = list_violations(page, "/accounts/login/", axe_options)
    page.context.add_cookies(demo_storage_state["cookies"])
    page.goto("/")
    for url in list_signed_in_urls(page):
        # Under an emulated color scheme, a chart page can reload itself and cancel the next navigation.
        if page.evaluate("'Chart' in window"):
            page.close()
            page = create_page(demo_server.url, storage_state=demo_storage_state, **context_options)
        violations += list_violations(page, url, axe_options)
    assert violations == []
