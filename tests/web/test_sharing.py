import html
import re

import pytest
from django.test import Client

from tests.support.factories import build_attempt, build_llm_call, build_run_payload

PUBLIC_PATHS = ["leaderboard", "leaderboard.csv", "leaderboard.json", "metrics", "metrics.json"]
PREVIEW_URL = "/acme/settings/sharing/preview/"


@pytest.fixture
def workspace_admin(sign_in):
    return sign_in("admin", "secret")


@pytest.fixture
def runs(api):
    """Everything that a visitor to the dataset "pinch" must not see contains the word "secret"."""
    trace = [{"kind": "message", "text": "secret"}, build_llm_call("secret-judge", usd=1) | {"judge": True}]
    attempt = build_attempt("secret-case", False, trace=trace, failure={"blame": "agent", "message": "secret"})
    attempt["scores"][0]["detail"] = "secret"
    calls = [build_llm_call(model, usd=1) for model in ("m", "n")]
    attempts = [attempt, build_attempt("secret-case", trace=calls + trace), build_attempt("other-secret-case")]
    for harness, judge in (
        ({"id": "a"}, "secret-judge"),
        ({"id": "b"}, "secret-2"),
        ({"id": "c", "multiModel": True}, None),
    ):
        api.ingest(
            build_run_payload(traces=attempts, controls={"secret": "secret"}, judgeModel=judge) | {"harness": harness}
        )
    api.ingest(build_run_payload(harness="secret", dataset={"id": "a-secret"}))


def get_confirmation(admin, dataset_name):
    preview = admin.get(f"{PREVIEW_URL}leaderboard", {"dataset": dataset_name})
    return {"dataset": dataset_name, "confirm": re.search(r'name="confirm" value="(\d+)"', preview.text)[1]}


@pytest.fixture
def share(runs, workspace, workspace_admin):
    workspace_admin.post("/acme/settings/sharing", get_confirmation(workspace_admin, "pinch"), follow=True)
    return workspace.shares.get()


def request_shared_page(share, path, **params):
    return Client().get(f"/share/{share.secret}/{path}", params)


def delete_runs(api):
    for run in api.list_runs(dataset="pinch"):
        api.request("DELETE", f"scorecards/{run['id']}")


def test_share_button_previews_dataset_on_screen(runs, workspace, workspace_admin):
    leaderboard = workspace_admin.get("/acme/scorecards/leaderboard", {"dataset": "pinch"})
    preview = workspace_admin.get(html.unescape(re.search(r'href="([^"]+)">Share<', leaderboard.text)[1]))
    assert "pinch is not public yet" in preview.text
    assert not workspace.shares.exists()


def test_sharing_page_preselects_nothing(runs, workspace_admin):
    assert re.search(r'<option value="([^"]*)"', workspace_admin.get("/acme/settings/sharing").text)[1] == ""


def test_publishing_without_confirmation_redirects_to_preview(runs, workspace, workspace_admin):
    response = workspace_admin.post("/acme/settings/sharing", {"dataset": "pinch"})
    assert response["Location"] == f"{PREVIEW_URL}leaderboard?dataset=pinch"
    assert not workspace.shares.exists()


def test_confirmation_does_not_publish_later_dataset(api, runs, workspace, workspace_admin):
    confirmation = get_confirmation(workspace_admin, "pinch")
    delete_runs(api)
    api.ingest(build_run_payload())
    assert "preview it again" in workspace_admin.post("/acme/settings/sharing", confirmation, follow=True).text
    assert not workspace.shares.exists()


@pytest.mark.parametrize("path", ["leaderboard.csv", "leaderboard.json", "metrics.json"])
def test_preview_data_matches_public_data(share, workspace_admin, path):
    preview = workspace_admin.get(PREVIEW_URL + path, {"dataset": "pinch", "dots": "points"})
    assert preview.content == request_shared_page(share, path, dots="points").content


def test_shared_data_matches_rest_without_private_fields(api, share):
    expected = api.get_leaderboard(ranges="true")
    for row in expected["rows"]:
        assert (len(row["judgeModels"]), row["reliability"]["flakyCases"]) == (1, ["secret-case"])
        row["judgeModels"], row["reliability"]["flakyCases"] = [], []
    assert request_shared_page(share, "leaderboard.json").json() == expected
    assert request_shared_page(share, "metrics.json").json() == api.get("scorecards/metrics", dataset="pinch")


@pytest.mark.parametrize("path", PUBLIC_PATHS)
def test_shared_page_omits_private_data(share, path):
    for params in (
        {},
        {"view": "grid", "window": "mean", "k": 2},
        {"view": "cost", "dots": ["points", "usd"], "systems": "include"},
        {"harness": "none"},
        {"datasetVersion": "none"},
    ):
        response = request_shared_page(share, path, **params)
        assert response.status_code == 200
        assert "secret" not in response.text
        assert "acme" not in response.text
        assert not re.search('name="(case|judgeModel)"', response.text)


@pytest.mark.parametrize("path", PUBLIC_PATHS)
def test_visitor_cannot_filter_by_case_or_judge(share, path):
    expected = request_shared_page(share, path).text
    for params in ({"case": "secret-case"}, {"case": "none"}, {"judgeModel": "secret-judge"}, {"judgeModel": "none"}):
        assert request_shared_page(share, path, **params).text == expected


def test_visitor_cannot_open_other_datasets_or_runs(api, share):
    assert request_shared_page(share, "leaderboard.json", dataset="a-secret").json()["dataset"] == "pinch"
    assert request_shared_page(share, api.list_runs()[0]["id"]).status_code == 404


def test_revoked_share_returns_404(workspace_admin, share):
    workspace_admin.post(f"/acme/settings/sharing/{share.pk}/revoke")
    assert Client().get(share.get_absolute_url()).status_code == 404


def test_share_ends_with_its_dataset(api, share):
    delete_runs(api)
    api.ingest(build_run_payload())
    assert Client().get(share.get_absolute_url()).status_code == 404


MIGRATE_OLD_SHARES = """
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from everdict.core.serialization import encode_json
from everdict.workspaces.services.members import get_command_actor
from leaderboard.models import Share
from scorecards.services.ingest import ingest_run

old_state = ("leaderboard", "0002_unpin_empty_experiments")
call_command("migrate", "scorecards", verbosity=0)
call_command("migrate", *old_state, verbosity=0)
old_apps = MigrationExecutor(connection).loader.project_state(old_state).apps
old_shares = old_apps.get_model("leaderboard", "Share").objects
actor = get_command_actor(None)
run = {"harness": {"id": "h"}, "traces": [{"caseId": "c"}]}
ingest_run(actor, encode_json(run | {"dataset": {"id": "kept"}}))
for name in ("kept", "gone"):
    old_shares.create(workspace_id=actor.workspace.pk, dataset=name)
call_command("migrate", verbosity=0)
print(*Share.objects.all())
"""


def test_migration_deletes_shares_of_deleted_datasets(site):
    site.home.mkdir()
    assert site.run_command("shell", "-v0", "-c", MIGRATE_OLD_SHARES).split() == ["kept"]


MARKER = "Zq7Xw2Lm9Pt4"


@pytest.mark.parametrize(
    "name",
    [
        "sk-" + "proj-" + MARKER * 3,
        "AI" + "za" + MARKER * 3,
        "ya29" + "." + MARKER * 3,
        f"https://a:{MARKER}@b.example/v1",
    ],
    ids=["openai", "google", "token", "url"],
)
def test_shared_pages_mask_credentials_in_names(api, share, name):
    usage = {"usd": 1}
    api.ingest(build_run_payload("111", "d", model=name, version=name, variant=f"Use {name}", usage=usage))
    attempts = [build_attempt(f"c{index}", trace=[build_llm_call(name, usd=1)]) for index in range(3)]
    api.ingest(build_run_payload(traces=attempts) | {"harness": {"id": name, "multiModel": True}})
    requests = [(path, {}) for path in PUBLIC_PATHS] + [("leaderboard", {"view": view}) for view in ("cost", "grid")]
    for path, params in requests:
        response = request_shared_page(share, path, systems="include", **params)
        assert response.status_code == 200
        assert MARKER.lower() not in response.text.lower(), path
        assert path == "metrics" or "[masked:" in response.text, path
    metrics = request_shared_page(share, "metrics.json", systems="include").json()
    assert sorted(metrics["orders"]["alphabetical"]) == sorted({pair["key"] for pair in metrics["series"]})
