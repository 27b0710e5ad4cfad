"""Every form, as its page renders it, is submitted twice."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import NamedTuple
from urllib.parse import urlsplit

import httpx2
import pytest
from django.apps import apps
from django.urls import get_resolver, resolve
from django.utils import timezone

from everdict.web.submissions import REPEATED_MESSAGE
from everdict.workspaces.models import FormSubmission, User
from everdict.workspaces.services import submissions
from everdict.workspaces.services.access import get_user_actor
from everdict.workspaces.services.invitations import create_invitation
from everdict.workspaces.services.passwords import create_reset_link
from tests.support.factories import build_run_payload
from tests.support.html_forms import FORM_CONTENT_TYPE, create_browser_client, load_form, parse_form
from tests.test_access import EXPERIMENT, SUITE, UNKNOWN_ID, iterate_url_routes

PASSWORD = "correct horse battery"
NEW_PASSWORD = {"password1": "another long one", "password2": "another long one"}
NEW_EXPERIMENT = {"name": "new", "dataset": "pinch", "harness": ["a", "b"]}
DATASET_URL = "/acme/settings/datasets?dataset=pinch"
UNTRACKED_MODELS = {"sessions.Session", "workspaces.FormSubmission"}
# These change nothing, except the upload, which is multipart and has its own test below.
EXEMPT_ROUTES = {"healthz", "favicon.ico", "accounts/inactive/", "<workspace:workspace_slug>/scorecards/upload"}


class FormCase(NamedTuple):
    page_url: str
    button_text: str
    changes: dict = {}
    username: str | None = "owner"


FORM_CASES = [
    FormCase("/accounts/login/", "Sign in", {"login": "owner", "password": PASSWORD}, None),
    FormCase("/accounts/logout/", "Sign out"),
    FormCase("/accounts/password/change/", "Change password", {"oldpassword": PASSWORD} | NEW_PASSWORD),
    FormCase("/accounts/password/set/", "Change password", NEW_PASSWORD, "colleague"),
    FormCase("/accounts/password/reset-link/", "Create reset link", {"username": "colleague"}),
    FormCase("{reset_link}", "Set password", {f"new_{name}": value for name, value in NEW_PASSWORD.items()}, None),
    FormCase("{invitation}", "Create account", {"username": "guest"} | NEW_PASSWORD, None),
    FormCase("{invitation}", "Join as colleague", {}, "colleague"),
    FormCase("/workspaces/new", "Create workspace", {"slug": "second"}),
    FormCase("/acme/settings/workspace", "Save", {"slug": "renamed"}),
    FormCase("/acme/settings/workspace", "Yes, leave", {}, "colleague"),
    FormCase("/acme/settings/workspace", "Yes, delete", {"confirmation": "acme"}),
    FormCase("/acme/settings/members", "Create invitation link"),
    FormCase("/acme/settings/members", "Save", {"role": "member"}),
    FormCase("/acme/settings/members", "Yes, remove"),
    FormCase("/acme/settings/members", "Yes, revoke"),
    FormCase("/acme/settings/keys", "Create key"),
    FormCase("/acme/settings/keys", "Yes, revoke"),
    FormCase("/acme/settings/models", "Save alias", {"alias-name": "a", "alias-model": "b"}),
    FormCase("/acme/settings/models", "Save price", {"price-name": "a", "price-input": 1, "price-output": 2}),
    FormCase(DATASET_URL, "Save", {"pinnedVersion": "1"}),
    FormCase("/acme/settings/datasets?dataset=empty", "Yes, delete"),
    FormCase("/acme/settings/models", "Yes, remove"),
    FormCase(DATASET_URL, "Exclude", {"cases": "c000", "reason": "broken"}),
    FormCase("/acme/settings/sharing/preview/leaderboard?dataset=pinch", "Publish"),
    FormCase("/acme/settings/sharing/preview/overview?suite=n", "Publish"),
    FormCase("/acme/settings/sharing", "Yes, revoke"),
    FormCase("/acme/settings/sharing?only=suite", "Yes, revoke"),
    FormCase("/acme/scorecards/experiments/new", "Save experiment", NEW_EXPERIMENT),
    FormCase("/acme/scorecards/experiments/{experiment}/edit", "Save experiment", {"name": "renamed"}),
    FormCase("/acme/scorecards/experiments/{experiment}", "Yes, delete"),
    FormCase("/acme/scorecards/suites/new?dataset=pinch", "Save suite", {"name": "new"}),
    FormCase("/acme/scorecards/suites/{suite}/edit", "Save suite", {"name": "renamed"}),
    FormCase("/acme/scorecards/suites/{suite}/edit", "Yes, delete"),
    FormCase("/acme/scorecards/{run}", "Save", {"note": "second"}),
    FormCase("/acme/scorecards/{run}", "Yes, delete"),
    FormCase("/acme/scorecards/edit?run={run}", "Save", {"note": "second"}),
    FormCase("/acme/scorecards/changes", "Undo"),
    FormCase("/admin/workspaces/workspace/{workspace}/delete/", ""),
]


@pytest.fixture
def load_case(workspace, api):
    """Return a function that returns a case's client and form."""
    owner = User.objects.create_superuser("owner", password=PASSWORD)
    colleague = User.objects.create_user("colleague")
    workspace.members.create(user=owner, role="admin")
    workspace.members.create(user=colleague, role="viewer")
    api.ingest(build_run_payload(dataset={"id": "shared"}))
    placeholders = {
        "workspace": workspace.pk,
        "run": api.ingest(build_run_payload())["id"],
        "experiment": api.post("experiments", EXPERIMENT).json()["id"],
        "suite": api.post("suites", SUITE).json()["id"],
        "invitation": create_invitation(get_user_actor(owner.pk, "acme"), "member"),
        "reset_link": create_reset_link(owner, "colleague"),
    }
    api.request("PATCH", f"scorecards/{placeholders['run']}", {"note": "first"})
    api.request("PATCH", "models", {"aliases": {"deployment": "m"}})
    api.post("datasets", {"id": "empty"})
    api.post("suites", SUITE | {"name": "shared"})
    workspace.suite_shares.create(suite=workspace.suites.get(name="shared"))
    workspace.shares.create(dataset=workspace.datasets.get(name="shared"))

    def load_client_and_form(case):
        if case.page_url.endswith("only=suite"):
            workspace.shares.all().delete()
        client = create_browser_client(User.objects.filter(username=case.username).first())
        return client, load_form(client, case.page_url.format(**placeholders), case.button_text)

    return load_client_and_form


def dump_records():
    models = [model for model in apps.get_models() if model._meta.label not in UNTRACKED_MODELS]
    return {model._meta.label: list(model._base_manager.order_by("pk").values()) for model in models}


def build_example_path(route):
    examples = {"uuid": UNKNOWN_ID, "workspace": "acme"}
    return "/" + re.sub(r"<(?:(\w+):)?\w+>", lambda match: examples.get(match[1], "1"), route)


def test_cases_cover_every_route_that_accepts_post(load_case, sign_in):
    covered_routes = {resolve(urlsplit(load_case(case)[1].url).path).route for case in FORM_CASES}
    client = sign_in("admin")
    post_routes = set()
    for route in iterate_url_routes(get_resolver().url_patterns):
        client.force_login(client.user)  # one of the routes signs out
        if not route.startswith(("api/", "admin/")) and client.post(build_example_path(route)).status_code != 405:
            post_routes.add(route)
    assert len(post_routes) > 25
    assert post_routes - covered_routes - EXEMPT_ROUTES == set()


@pytest.mark.parametrize("case", FORM_CASES, ids=lambda case: f"{case.page_url} {case.button_text}")
def test_repeated_form_is_applied_once_and_leads_to_same_page(load_case, case):
    client, form = load_case(case)
    records_before = dump_records()
    first_response = form.submit(client, case.changes)
    records_after = dump_records()
    assert first_response.status_code in (201, 302)
    assert records_after != records_before or case.button_text == "Sign out"

    second_response = form.submit(client, case.changes, follow=True)
    assert second_response.redirect_chain[0] == (first_response["Location"], 302)
    assert second_response.status_code == 200
    assert REPEATED_MESSAGE in second_response.text
    assert dump_records() == records_after


def test_repeated_upload_stores_one_run(api, sign_in, tmp_path):
    path = tmp_path / "run.csv"
    path.write_text("case_id,dataset,harness,passed\na,pinch,bot,true\n")
    client = sign_in("member")
    for _ in range(2):
        with path.open("rb") as file:
            assert client.post("/acme/scorecards/upload", {"files": file}).status_code == 200
    assert len(api.list_runs()) == 1


def test_same_values_from_new_page_load_are_applied_again(workspace, load_case):
    for _ in range(2):
        client, form = load_case(FormCase("/acme/settings/keys", "Create key"))
        secret = re.search(r"evd_[\w-]{40,}", form.submit(client).text)[0]
    assert workspace.keys.filter(created_by__username="owner").count() == 2
    assert secret not in str(list(FormSubmission.objects.values()))
    assert secret not in form.submit(client, follow=True).text


def test_invitation_secret_is_not_stored_by_sign_in(load_case):
    client, form = load_case(FormCase("/accounts/login/?next={invitation}", "Sign in", username=None))
    assert form.submit(client, {"login": "owner", "password": PASSWORD})["Location"].startswith("/join/")
    assert FormSubmission.objects.get().location == "/"


def test_rejected_form_can_be_submitted_again(workspace, load_case):
    client, form = load_case(FormCase("/acme/settings/workspace", "Yes, leave"))
    assert "needs an admin" in form.submit(client, follow=True).text
    workspace.members.update(role="admin")
    assert "You left acme" in form.submit(client, follow=True).text


@pytest.mark.parametrize(
    ("is_same_browser", "age_seconds", "expected_status"), [(True, 0, 200), (False, 0, 302), (True, 61, 302)]
)
def test_repeated_sign_up_signs_in_only_browser_that_lost_first_response(
    load_case, is_same_browser, age_seconds, expected_status
):
    client, form = load_case(FormCase("{invitation}", "Create account", username=None))
    second_client = create_browser_client()
    if is_same_browser:
        second_client.cookies["csrftoken"] = client.cookies["csrftoken"].value
    form.submit(client, {"username": "guest"} | NEW_PASSWORD)
    FormSubmission.objects.update(created_at=timezone.now() - timedelta(seconds=age_seconds))
    form.submit(second_client, {"username": "guest"} | NEW_PASSWORD)
    assert second_client.get("/acme/scorecards/").status_code == expected_status


def test_unfinished_submission_is_reported_and_not_repeated(workspace, load_case, monkeypatch):
    client, form = load_case(FormCase("/acme/settings/keys", "Create key"))
    form.submit(client)
    FormSubmission.objects.update(location="")
    monkeypatch.setattr(submissions, "CLAIM_TIMEOUT_SECONDS", 0.1)
    response = form.submit(client)
    assert (response.status_code, "has not finished" in response.text) == (409, True)
    assert workspace.keys.filter(created_by__username="owner").count() == 1


def submit_concurrently(client, page_url, button_text, changes):
    """Return the status codes of four simultaneous submissions, which must all lead to one page."""
    form = parse_form(client.get(page_url).text, page_url, button_text)
    headers = {"Content-Type": FORM_CONTENT_TYPE}
    requests = [client.build_request("POST", form.url, content=form.encode_body(changes), headers=headers)] * 4
    with ThreadPoolExecutor(len(requests)) as executor:
        responses = list(executor.map(client.send, requests))
    assert len({response.headers["Location"] for response in responses}) == 1
    return sorted(response.status_code for response in responses)


def test_simultaneous_submissions_create_one_record(site):
    with site.run_server("--workers", 2) as server, httpx2.Client(base_url=server.url, timeout=60) as client:
        account = {"username": "owner"} | NEW_PASSWORD
        assert submit_concurrently(client, server.join_url, "Create account", account) == [302] * 4
        for page_url, button_text, changes, first_status in [
            ("/default/settings/keys", "Create key", {}, 201),
            ("/default/settings/members", "Create invitation link", {}, 201),
            ("/accounts/password/reset-link/", "Create reset link", {"username": "owner"}, 201),
            ("/default/scorecards/experiments/new", "Save experiment", NEW_EXPERIMENT, 302),
            ("/default/scorecards/suites/new?dataset=pinch", "Save suite", {"name": "new"}, 302),
            ("/workspaces/new", "Create workspace", {"slug": "second"}, 302),
        ]:
            assert submit_concurrently(client, page_url, button_text, changes) == [first_status, 302, 302, 302]
        for path in ("experiments", "suites"):
            assert len(client.get(f"/api/{path}?workspace=default").json()["results"]) == 1
        for path in ("keys", "members"):
            assert client.get(f"/default/settings/{path}").text.count("Yes, revoke") == 1
