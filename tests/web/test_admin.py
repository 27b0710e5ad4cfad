import re

import pytest
from django.contrib import admin

from scorecards.models import Attempt, Scorecard
from tests.support.factories import build_run_payload

SCORECARD_LIST_URL = "/admin/scorecards/scorecard/"


@pytest.fixture
def scorecard_pks(api):
    api.ingest(build_run_payload("1", "kept", version="1.0", model="m", day=1))
    api.ingest(build_run_payload("0", "kept", version="1.0", model="m", day=2))
    api.ingest(build_run_payload("1", "other"))
    return list(Scorecard.objects.order_by("pk").values_list("pk", flat=True))


def test_admin_renders_list_and_change_page_of_every_model(api, scorecard_pks, admin_client, workspace):
    workspace.shares.create(dataset=workspace.datasets.get())
    api.post("experiments", {"name": "n", "dataset": "pinch", "arms": [{"harness": "a"}] * 2})
    api.post("suites", {"name": "n", "datasets": [{"id": "pinch"}]})
    workspace.suite_shares.create(suite=workspace.suites.get())
    for model in admin.site._registry:
        list_url = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        assert admin_client.get(list_url, {"q": "a"}).status_code == 200, list_url
        if record := model.objects.first():
            assert admin_client.get(f"{list_url}{record.pk}/change/").status_code == 200, list_url


@pytest.mark.parametrize(
    ("params", "expected_count"),
    [
        ({"q": "oth"}, 1),
        ({"q": "kept@1.0"}, 2),
        ({"q": "kept@2"}, 0),
        ({"q": "pinch@1"}, 3),
        ({"harness_id": "kept"}, 2),
        ({"model_key": "m"}, 2),
        ({"models__isempty": "1"}, 0),
    ],
)
def test_admin_searches_and_filters_runs(scorecard_pks, admin_client, params, expected_count):
    assert admin_client.get(SCORECARD_LIST_URL, params).context["cl"].result_count == expected_count


def test_admin_cannot_add_or_edit_runs(scorecard_pks, admin_client):
    for path in ("add/", f"{scorecard_pks[0]}/change/"):
        assert admin_client.post(SCORECARD_LIST_URL + path, {"case_count": 9}).status_code == 403
    assert not admin.site.is_registered(Attempt)


def test_deleting_runs_in_admin_updates_leaderboard(api, scorecard_pks, admin_client):
    admin_client.post(f"{SCORECARD_LIST_URL}{scorecard_pks[1]}/delete/", {"post": "yes"})
    bulk_delete = {"action": "delete_selected", "_selected_action": [scorecard_pks[2]], "post": "yes"}
    admin_client.post(SCORECARD_LIST_URL, bulk_delete)
    assert api.get_row_values("harness", "score", "runs") == [("kept", 1, 1)]
    assert Attempt.objects.count() == 1


def test_backfill_action_updates_only_selected_runs(scorecard_pks, admin_client):
    Scorecard.objects.update(models=None)
    backfill = {"action": "backfill_models", "_selected_action": scorecard_pks[:2]}
    response = admin_client.post(SCORECARD_LIST_URL, backfill, follow=True)
    assert "Scanned 2, updated 2." in response.text
    assert Scorecard.objects.filter(models__isnull=True).count() == 1


def test_deleting_workspace_deletes_only_its_runs(workspace, scorecard_pks, other_api, admin_client):
    other_api.ingest(build_run_payload())
    admin_client.post(f"/admin/workspaces/workspace/{workspace.pk}/delete/", {"post": "yes"})
    assert Scorecard.objects.count() == 1
    assert Attempt.objects.count() == 1
    assert other_api.get_row_values("score") == [1]


def test_backfill_counts_runs_that_leave_filtered_list(scorecard_pks, admin_client):
    Scorecard.objects.update(models=None)
    backfill = {"action": "backfill_models", "_selected_action": scorecard_pks}
    assert (
        "Scanned 3, updated 3."
        in admin_client.post(f"{SCORECARD_LIST_URL}?models__isempty=1", backfill, follow=True).text
    )


def test_delete_page_distinguishes_runs(scorecard_pks, admin_client):
    response = admin_client.post(SCORECARD_LIST_URL, {"action": "delete_selected", "_selected_action": scorecard_pks})
    assert len(set(re.findall(r"<li>(.* on pinch .*)</li>", response.text))) == 3


def test_view_on_site_is_offered_only_to_members(workspace, scorecard_pks, admin_client, admin_user):
    urls = [f"{SCORECARD_LIST_URL}{scorecard_pks[0]}/change/", f"/admin/workspaces/workspace/{workspace.pk}/change/"]
    assert ["View on site" in admin_client.get(url).text for url in urls] == [False, False]
    workspace.members.create(user=admin_user, role="viewer")
    for url in urls:
        link = re.search(r'href="([^"]+)" class="viewsitelink"', admin_client.get(url).text)[1]
        assert admin_client.get(link, follow=True).status_code == 200
