"""Access to every route, for each role, for a user outside the workspace, and for an anonymous user."""

import json
from typing import NamedTuple
from urllib.parse import urljoin

import pytest
from django.test import Client
from django.urls import get_resolver, resolve

from everdict.workspaces.models import User
from everdict.workspaces.services.access import get_operator_actor
from everdict.workspaces.services.api_keys import create_api_key, revoke_api_key
from everdict.workspaces.services.invitations import create_first_account_link
from tests.support.api_client import ApiClient
from tests.support.factories import build_attempt, build_run_payload

ROLES = ["viewer", "member", "admin"]  # in ascending order
EXPERIMENT = {"name": "n", "dataset": "pinch", "arms": [{"harness": "a"}, {"harness": "b"}]}
UNKNOWN_ID = "00000000-0000-4000-8000-000000000000"
SUITE = {"name": "n", "datasets": [{"id": "pinch"}]}
RUN_HEADER = {"dataset": {"id": "pinch"}, "harness": {"id": "h"}}


class ApiRoute(NamedTuple):
    method: str
    path: str  # under /api/
    min_role: str
    status: int  # for an allowed role
    other_workspace_status: int  # for an admin key of another workspace
    body: dict | None = None


class PageRoute(NamedTuple):
    method: str
    path: str  # under /acme/
    min_role: str
    redirect_path: str | None = None  # relative to /acme/; without it, an allowed role gets 200
    redirect_status: int = 302


API_ROUTES = [
    ApiRoute("GET", "scorecards", "viewer", 200, 200),
    ApiRoute("POST", "scorecards", "member", 201, 201, RUN_HEADER),
    ApiRoute("POST", "scorecards/ingest", "member", 201, 201, build_run_payload()),
    ApiRoute("POST", "scorecards/backfill-models", "member", 200, 200),
    ApiRoute("GET", "scorecards/leaderboard?dataset=pinch", "viewer", 200, 200),
    ApiRoute("GET", "scorecards/trend?dataset=pinch", "viewer", 200, 200),
    ApiRoute("GET", "scorecards/metrics?dataset=pinch", "viewer", 200, 200),
    ApiRoute("GET", "scorecards/diff?baseline={run}&candidate={run}", "viewer", 200, 404),
    ApiRoute("GET", "scorecards/gate?baseline={run}&candidate={run}", "viewer", 200, 404),
    ApiRoute("GET", "scorecards/{run}/schedule?baseline={run}", "viewer", 200, 404),
    ApiRoute("GET", "scorecards/{run}/forecast?baseline={run}", "viewer", 200, 404),
    ApiRoute("GET", "scorecards/explain?baseline={run}&candidate={run}", "viewer", 200, 404),
    ApiRoute("GET", "scorecards/trace-diff?baseline={run}&candidate={run}&caseId=c000", "viewer", 200, 404),
    ApiRoute("GET", "scorecards/cases?dataset=pinch", "viewer", 200, 200),
    ApiRoute("GET", "scorecards/case?dataset=pinch&caseId=c000", "viewer", 200, 404),
    ApiRoute("GET", "scorecards/search?dataset=pinch&q=a&scorecardId={run}", "viewer", 200, 404),
    ApiRoute("GET", "attempts?dataset=pinch", "viewer", 200, 404),
    ApiRoute("POST", "scorecards/{run}/schedule", "viewer", 200, 404, {"baseline": "first"}),
    ApiRoute("POST", "scorecards/{run}/forecast", "viewer", 200, 404, {"baseline": "first"}),
    ApiRoute("GET", "scorecards/plan?dataset=pinch", "viewer", 200, 200),
    ApiRoute("GET", "scorecards/effects?dataset=pinch", "viewer", 200, 200),
    ApiRoute("GET", "scorecards/versus?baseline=first&candidate=second", "viewer", 200, 404),
    ApiRoute("GET", "scorecards/{run}", "viewer", 200, 404),
    ApiRoute("PATCH", "scorecards/{run}", "admin", 200, 404, {"note": "n"}),
    ApiRoute("POST", "scorecards/edit", "member", 404, 404, {"ids": [UNKNOWN_ID]}),
    ApiRoute("GET", "changes", "viewer", 200, 200),
    ApiRoute("POST", f"changes/{UNKNOWN_ID}/revert", "member", 404, 404),
    ApiRoute("GET", "models", "viewer", 200, 200),
    ApiRoute("GET", "models/names", "viewer", 200, 200),
    ApiRoute("PATCH", "models", "admin", 200, 200, {"aliases": {"a": "b"}}),
    ApiRoute("PUT", "models", "admin", 200, 200, {}),
    ApiRoute("DELETE", "scorecards/{run}", "admin", 204, 404),
    ApiRoute("GET", "scorecards/{run}/results", "viewer", 200, 404),
    ApiRoute("POST", "scorecards/{run}/results", "admin", 200, 404, {"traces": [build_attempt("c000")]}),
    ApiRoute("GET", "scorecards/{run}/progress", "admin", 200, 404),
    ApiRoute("POST", "scorecards/{run}/finish", "admin", 200, 404),
    ApiRoute("GET", "scorecards/{run}/attempt?caseId=c000", "viewer", 200, 404),
    ApiRoute("GET", "datasets", "viewer", 200, 200),
    ApiRoute("POST", "datasets", "admin", 200, 200, {"id": "new"}),
    ApiRoute("GET", "datasets/pinch", "viewer", 200, 404),
    ApiRoute("PATCH", "datasets/pinch", "admin", 200, 404, {}),
    ApiRoute("DELETE", "datasets/pinch", "admin", 409, 404),
    ApiRoute("POST", "restore", "admin", 200, 200, {"type": "experiments", "items": []}),
    ApiRoute("GET", "scorecards/overview", "viewer", 200, 200),
    ApiRoute("GET", "scorecards/overview?dataset=pinch", "viewer", 200, 200),
    ApiRoute("GET", "scorecards/overview?suite={suite}", "viewer", 200, 404),
    ApiRoute("GET", "suites", "viewer", 200, 200),
    ApiRoute("POST", "suites", "member", 201, 201, SUITE),
    ApiRoute("GET", "suites/{suite}", "viewer", 200, 404),
    ApiRoute("PUT", "suites/{suite}", "member", 200, 404, SUITE),
    ApiRoute("PATCH", "suites/{suite}", "member", 200, 404, {}),
    ApiRoute("DELETE", "suites/{suite}", "member", 204, 404),
    ApiRoute("GET", "experiments", "viewer", 200, 200),
    ApiRoute("POST", "experiments", "member", 201, 201, EXPERIMENT),
    ApiRoute("GET", "experiments/{experiment}", "viewer", 200, 404),
    ApiRoute("PUT", "experiments/{experiment}", "member", 200, 404, EXPERIMENT),
    ApiRoute("PATCH", "experiments/{experiment}", "member", 200, 404, {}),
    ApiRoute("DELETE", "experiments/{experiment}", "member", 204, 404),
]
PAGE_ROUTES = [
    PageRoute("GET", "", "viewer", "scorecards/overview"),
    PageRoute("GET", "scorecards/overview?suite={suite}", "viewer"),
    PageRoute("GET", "scorecards/overview.json", "viewer"),
    PageRoute("GET", "scorecards/suites", "viewer"),
    PageRoute("GET", "scorecards/suites/new", "member"),
    PageRoute("GET", "scorecards/suites/{suite}/edit", "member"),
    PageRoute("POST", "scorecards/suites/{suite}/delete", "member", "scorecards/suites"),
    PageRoute("GET", "scorecards/", "viewer"),
    PageRoute("GET", "scorecards/by-harness", "viewer"),
    PageRoute("GET", "scorecards/leaderboard", "viewer"),
    PageRoute("GET", "scorecards/leaderboard.csv", "viewer"),
    PageRoute("GET", "scorecards/leaderboard.json", "viewer"),
    PageRoute("GET", "scorecards/metrics", "viewer"),
    PageRoute("GET", "scorecards/cases", "viewer"),
    PageRoute("GET", "scorecards/case?caseId=c000", "viewer"),
    PageRoute("GET", "scorecards/search?q=a", "viewer"),
    PageRoute("GET", "scorecards/trend", "viewer"),
    PageRoute("GET", "scorecards/compare", "viewer"),
    PageRoute("GET", "scorecards/trace-diff?baseline={run}&candidate={run}&caseId=c000", "viewer"),
    PageRoute("GET", "scorecards/plan", "viewer"),
    PageRoute("GET", "scorecards/{run}/forecast?baseline=first", "viewer"),
    PageRoute("GET", "scorecards/versus", "viewer"),
    PageRoute("GET", "scorecards/{run}", "viewer"),
    PageRoute("GET", "scorecards/{run}/attempt?caseId=c000", "viewer"),
    PageRoute("POST", "scorecards/{run}/delete", "admin", "scorecards/"),
    PageRoute("GET", "scorecards/edit", "member", "scorecards/"),
    PageRoute("GET", "scorecards/edit?run={run}", "member"),
    PageRoute("GET", "scorecards/changes", "viewer"),
    PageRoute("POST", f"scorecards/changes/{UNKNOWN_ID}/revert", "member", "scorecards/changes"),
    PageRoute("POST", "scorecards/{run}/edit", "admin", "scorecards/{run}"),
    PageRoute("GET", "settings/models", "admin"),
    PageRoute("GET", "scorecards/upload", "member"),
    PageRoute("GET", "scorecards/experiments", "viewer"),
    PageRoute("GET", "scorecards/experiments/new", "member"),
    PageRoute("GET", "scorecards/experiments/{experiment}", "viewer"),
    PageRoute("GET", "scorecards/experiments/{experiment}/edit", "member"),
    PageRoute("POST", "scorecards/experiments/{experiment}/delete", "member", "scorecards/experiments"),
    PageRoute("GET", "settings/members", "admin"),
    PageRoute("POST", "settings/members", "admin", "settings/members", 201),
    PageRoute("GET", "settings/workspace", "viewer"),
    PageRoute("POST", "settings/workspace", "admin", "settings/workspace"),
    PageRoute("POST", "settings/workspace/delete", "admin", "settings/workspace"),  # without the confirmation
    PageRoute("POST", "settings/workspace/leave", "viewer", "/"),
    PageRoute("POST", "settings/members/{member}", "admin", "settings/members"),
    PageRoute("POST", "settings/invites/1/revoke", "admin", "settings/members"),
    PageRoute("GET", "settings/keys", "viewer"),
    PageRoute("POST", "settings/keys", "viewer", "settings/keys", 201),
    PageRoute("POST", "settings/keys/{key}/revoke", "viewer", "settings/keys"),  # only an admin revokes another's key
    PageRoute("GET", "settings/datasets?dataset=pinch", "admin"),
    PageRoute("POST", "settings/datasets?dataset=pinch", "admin", "settings/datasets?dataset=pinch"),
    PageRoute("POST", "settings/datasets/delete", "admin", "settings/datasets"),
    PageRoute("GET", "settings/sharing", "admin"),
    PageRoute("POST", "settings/sharing", "admin", "settings/sharing/preview/leaderboard?dataset=pinch"),
    PageRoute("GET", "settings/sharing/preview/leaderboard?dataset=pinch", "admin"),
    PageRoute("GET", "settings/sharing/preview/leaderboard.csv?dataset=pinch", "admin"),
    PageRoute("GET", "settings/sharing/preview/leaderboard.json?dataset=pinch", "admin"),
    PageRoute("GET", "settings/sharing/preview/metrics?dataset=pinch", "admin"),
    PageRoute("GET", "settings/sharing/preview/metrics.json?dataset=pinch", "admin"),
    PageRoute("GET", "settings/sharing/preview/overview?suite={suite}", "admin"),
    PageRoute("POST", "settings/sharing/suites/{suite}/publish", "admin", "settings/sharing"),
    PageRoute("POST", "settings/sharing/suites/1/revoke", "admin", "settings/sharing"),
    PageRoute("POST", "settings/sharing/1/revoke", "admin", "settings/sharing"),
]


@pytest.fixture
def object_ids(api, sign_in):
    """Values for the placeholders in route paths."""
    for harness in ("first", "second"):
        api.ingest(build_run_payload(harness=harness))
    return {
        "run": api.ingest(build_run_payload(harness="private-harness"))["id"],
        "experiment": api.post("experiments", EXPERIMENT | {"name": "private-experiment"}).json()["id"],
        "suite": api.post("suites", SUITE | {"name": "private-suite"}).json()["id"],
        "member": sign_in("viewer", "someone").user.memberships.get().pk,
        "key": api.key[:12],
    }


def format_route(route):
    return f"{route.method} /{route.path}"


def list_denied_roles(route):
    return ROLES[: ROLES.index(route.min_role)]


def list_allowed_roles(route):
    """An object can be deleted once, and a suite created once, so those routes use their lowest allowed role only."""
    if route.method == "DELETE" or route.path.endswith("/delete") or format_route(route) == "POST /suites":
        return [route.min_role]
    return ROLES[ROLES.index(route.min_role) :]


def iterate_url_routes(patterns, prefix=""):
    for pattern in patterns:
        route = prefix + str(pattern.pattern)
        if hasattr(pattern, "url_patterns"):
            yield from iterate_url_routes(pattern.url_patterns, route)
        else:
            yield route


@pytest.mark.parametrize("route", API_ROUTES, ids=format_route)
@pytest.mark.parametrize("credential", ["key", "session"])
def test_api_route_enforces_role_and_workspace(workspace, object_ids, other_api, sign_in, credential, route):
    method, path, body = route.method, route.path.format(**object_ids), route.body

    def request_as(role):
        if credential == "key":
            return ApiClient(create_api_key(get_operator_actor(workspace), role)).request(method, path, body)
        url = f"/api/{path}{'&' if '?' in path else '?'}workspace=acme"
        return sign_in(role).generic(method, url, "" if body is None else json.dumps(body), "application/json")

    assert ApiClient(None).request(method, path, body).status_code == 401
    assert ApiClient("evd_wrong").request(method, path, body).status_code == 401

    if credential == "key":
        outsider_response, expected_status = other_api.request(method, path, body), route.other_workspace_status
    else:
        outsider_response, expected_status = request_as(None), 404
    assert outsider_response.status_code == expected_status
    assert b"private" not in outsider_response.content

    for role in list_denied_roles(route):
        assert request_as(role).status_code == 403, role
    for role in list_allowed_roles(route):
        assert request_as(role).status_code == route.status, role


@pytest.mark.parametrize("route", PAGE_ROUTES, ids=format_route)
def test_page_enforces_role_and_workspace(object_ids, sign_in, route):
    url = f"/acme/{route.path.format(**object_ids)}"

    def send_request(client):
        fields = {"dataset": "pinch", "role": "viewer", "slug": "acme"}
        return client.post(url, fields) if route.method == "POST" else client.get(url)

    assert send_request(Client())["Location"].startswith("/accounts/login/")
    assert send_request(sign_in(None)).status_code == 404
    sign_in("admin", "another-admin")  # the last admin cannot leave
    for role in list_denied_roles(route):
        assert send_request(sign_in(role)).status_code == 403, role

    expected = (200, None)
    if route.redirect_path:
        expected = (route.redirect_status, urljoin("/acme/", route.redirect_path.format(**object_ids)))
    for role in list_allowed_roles(route):
        response = send_request(sign_in(role))
        assert (response.status_code, response.get("Location")) == expected, role


def test_route_tables_cover_every_workspace_route(object_ids):
    urls = [f"/api/{route.path}" for route in API_ROUTES] + [f"/acme/{route.path}" for route in PAGE_ROUTES]
    covered_routes = {resolve(url.format(**object_ids).partition("?")[0]).route for url in urls}
    other_routes = set(iterate_url_routes(get_resolver().url_patterns)) - covered_routes - {"api/schema", "api/docs"}
    global_prefixes = {"", "accounts", "admin", "favicon.ico", "healthz", "join", "share", "workspaces"}
    assert [route for route in other_routes if route.split("/")[0] not in global_prefixes] == []


def test_key_cannot_select_other_workspace(api, other_api):
    assert api.request("GET", "scorecards", workspace="rival").status_code == 404


def test_key_is_not_stored_in_plain_text(api, workspace):
    assert api.key not in str(list(workspace.keys.values()))


def test_revoked_key_is_rejected(api, workspace):
    assert api.request("GET", "scorecards").status_code == 200
    revoke_api_key(get_operator_actor(workspace), api.key[:12])
    response = api.request("GET", "scorecards")
    assert response.status_code == 401
    assert response["WWW-Authenticate"] == "Bearer"
    assert set(response.json()) == {"code", "message", "data"}


def test_session_write_requires_csrf_token(workspace, sign_in):
    client = Client(enforce_csrf_checks=True)
    client.force_login(sign_in("admin").user)
    assert client.post("/api/scorecards/ingest", build_run_payload(), "application/json").status_code == 403
    assert client.post("/acme/settings/keys", {"role": "admin"}).status_code == 403


def test_admin_site_requires_superuser(sign_in):
    staff_client = sign_in("admin")
    User.objects.update(is_staff=True)
    assert staff_client.get("/admin/", follow=True).status_code == 403
    assert Client().get("/admin/", follow=True).request["PATH_INFO"] == "/accounts/login/"


@pytest.mark.parametrize(
    ("path", "expected_status"),
    [
        ("/healthz", 200),
        ("/api/schema", 200),
        ("/api/docs", 200),
        ("/accounts/signup/", 404),
        ("/", 302),
        ("/workspaces/new", 302),
    ],
)
def test_anonymous_user_reaches_only_public_routes(db, client, path, expected_status):
    assert client.get(path).status_code == expected_status


def test_admin_url_without_slash_redirects_to_admin_site(db, client):
    assert client.get("/admin")["Location"] == "/admin/"


def test_unknown_api_path_returns_json_error(db, client):
    assert client.get("/api/nothing").json()["code"] == "not_found"


def test_unknown_host_is_rejected_except_by_health_check(db, client):
    assert client.get("/healthz", headers={"Host": "probe.example"}).status_code == 200
    assert client.get(create_first_account_link(), headers={"Host": "evil.example"}).status_code == 400
