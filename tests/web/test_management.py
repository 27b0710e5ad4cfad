"""Renaming, leaving and deleting a workspace, members' own keys, and password resets."""

import re
import time
from datetime import timedelta

import pytest
from django.apps import apps
from django.test import Client
from django.utils import timezone

from everdict.workspaces.models import Link, User, Workspace
from tests.support.api_client import ApiClient
from tests.support.factories import build_attempt, build_run_payload
from tests.test_access import EXPERIMENT, RUN_HEADER, SUITE
from tests.web.test_workspaces import PASSWORD, create_invitation_link, post_login

NEW_PASSWORD = "another long one"
RESET_PAGE_URL = "/accounts/password/reset-link/"


def create_key(client, role):
    return ApiClient(re.search(r"evd_[\w-]{40,}", client.post("/acme/settings/keys", {"role": role}).text)[0])


def get_key_status(api):
    return api.request("GET", "scorecards").status_code


def test_renamed_workspace_keeps_its_runs_and_keys(api, sign_in):
    api.ingest(build_run_payload(harness="kept"))
    admin = sign_in("admin")
    assert (
        "Acme Labs" in admin.post("/acme/settings/workspace", {"slug": "labs", "name": "Acme Labs"}, follow=True).text
    )
    assert "kept" in admin.get("/labs/scorecards/").text
    assert admin.get("/acme/scorecards/").status_code == 404
    assert len(api.list_runs()) == 1


@pytest.mark.parametrize("slug", ["rival", "api", "Upper", ""])
def test_rename_rejects_invalid_slug_and_keeps_input(workspace, other_api, sign_in, slug):
    markup = sign_in("admin").post("/acme/settings/workspace", {"slug": slug, "name": "Typed"}).text
    assert 'id="id_slug_error"' in markup
    assert 'value="Typed"' in markup
    assert str(Workspace.objects.get(pk=workspace.pk)) == "acme"


def test_leaving_revokes_keys_and_is_explained(workspace, sign_in):
    member = sign_in("member")
    key = create_key(member, "member")
    assert "not a member of any workspace" in member.post("/acme/settings/workspace/leave", follow=True).text
    assert get_key_status(key) == 401
    assert "its admin can invite you" in member.get("/acme/scorecards/").text


def test_logo_stays_in_current_workspace(workspace, sign_in):
    client = sign_in("viewer")
    client.post("/workspaces/new", {"slug": "second"})
    assert 'class="brand" href="/second/scorecards/overview"' in client.get("/second/scorecards/").text


def count_workspace_records():
    models = [
        model for label in ("workspaces", "scorecards", "leaderboard") for model in apps.all_models[label].values()
    ]
    account_models = ("User", "User_groups", "User_user_permissions", "FormSubmission")
    return {model.__name__: model.objects.count() for model in models if model.__name__ not in account_models}


def populate_workspace(api, workspace):
    api.ingest(build_run_payload())
    api.post("scorecards/ingest", build_run_payload(harness="retried"), headers={"Idempotency-Key": "k"})
    live_run_id = api.post("scorecards", RUN_HEADER).json()["id"]
    api.post(f"scorecards/{live_run_id}/results", {"traces": [build_attempt("c000")]})
    api.request("PATCH", "datasets/pinch", {"rosters": {"2": ["a"]}})
    api.request("PATCH", "models", {"aliases": {"a": "b"}})
    api.post("experiments", EXPERIMENT)
    api.post("suites", SUITE)
    workspace.shares.create(dataset=workspace.datasets.get())
    workspace.suite_shares.create(suite=workspace.suites.get()).datasets.set(workspace.datasets.all())


def test_deleting_workspace_leaves_none_of_its_records(workspace, api, other_api, sign_in):
    populate_workspace(other_api, Workspace.objects.get(slug="rival"))
    expected_counts = count_workspace_records() | {"Workspace": 1, "Key": 1}
    populate_workspace(api, workspace)
    admin = sign_in("admin")
    create_invitation_link(admin, "member")
    counts = count_workspace_records()
    assert [name for name in counts if counts[name] <= expected_counts[name]] == [], "add the model to the fixture"

    assert "was not deleted" in admin.post("/acme/settings/workspace/delete", {"confirmation": "x"}, follow=True).text
    assert count_workspace_records() == counts
    assert "Deleted" in admin.post("/acme/settings/workspace/delete", {"confirmation": "acme"}, follow=True).text
    assert count_workspace_records() == expected_counts
    assert (get_key_status(api), get_key_status(other_api)) == (401, 200)


@pytest.mark.parametrize(("role", "higher_role"), [("viewer", "member"), ("member", "admin")])
def test_member_creates_key_with_at_most_own_role(workspace, sign_in, role, higher_role):
    client = sign_in(role)
    assert client.post("/acme/settings/keys", {"role": higher_role}).status_code == 403
    assert f">{higher_role}</option>" not in client.get("/acme/settings/keys").text
    assert get_key_status(create_key(client, role)) == 200
    assert workspace.keys.get().role == role


def test_member_sees_and_revokes_only_own_keys(api, other_api, sign_in):
    member = sign_in("member")
    own_key, colleague_key = create_key(member, "member"), create_key(sign_in("member", "colleague"), "member")
    keys = [own_key, colleague_key, api, other_api]
    markup = member.get("/acme/settings/keys").text
    assert [key.key[:12] in markup for key in keys] == [True, False, False, False]
    for key in keys:
        member.post(f"/acme/settings/keys/{key.key[:12]}/revoke")
    assert [get_key_status(key) for key in keys] == [401, 200, 200, 200]
    admin = sign_in("admin")
    for key in keys:
        admin.post(f"/acme/settings/keys/{key.key[:12]}/revoke")
    assert [get_key_status(key) for key in keys] == [401, 401, 401, 200]


@pytest.fixture
def guest(workspace):
    user = User.objects.create_user("guest", password=PASSWORD)
    workspace.members.create(user=user, role="viewer")
    return user


def create_reset_link(admin_client):
    return re.search(r"/join/[\w-]+", admin_client.post(RESET_PAGE_URL, {"username": "guest"}).text)[0]


def post_password(link, password=NEW_PASSWORD, client=None):
    return (client or Client()).post(link, {"new_password1": password, "new_password2": password})


def lock_out_guest():
    for _ in range(5):
        post_login("guest", "wrong")
    assert "Try again in 5 minutes" in post_login("guest", PASSWORD).text


def test_only_superuser_creates_reset_link(guest, sign_in, admin_client):
    admin = sign_in("admin")
    assert admin.get(RESET_PAGE_URL).status_code == 403
    assert admin.post(RESET_PAGE_URL, {"username": "guest"}).status_code == 403
    assert Client().post(RESET_PAGE_URL, {"username": "guest"})["Location"].startswith("/accounts/login/")
    assert "No active user" in admin_client.post(RESET_PAGE_URL, {"username": "nobody"}).text
    assert not Link.objects.exists()


def test_reset_link_works_once_and_ends_lockout_and_other_sessions(guest, admin_client):
    old_session, new_session = Client(), Client()
    old_session.force_login(guest)
    lock_out_guest()
    link = create_reset_link(admin_client)
    assert Client().get(link).status_code == 200
    assert "too short" in post_password(link, "short").text
    assert old_session.get("/acme/scorecards/").status_code == 200

    assert post_password(link, client=new_session).status_code == 302
    assert post_password(link, "a third long one").status_code == 404
    assert [client.get("/acme/scorecards/").status_code for client in (old_session, new_session)] == [302, 200]
    assert [post_login("guest", password).status_code for password in (PASSWORD, NEW_PASSWORD)] == [200, 302]


@pytest.mark.parametrize("cause", ["expiry", "newer link", "new password", "deactivation"])
def test_reset_link_ends(guest, admin_client, monkeypatch, cause):
    link = create_reset_link(admin_client)
    if cause == "expiry":
        later = timezone.now() + timedelta(hours=24, seconds=1)
        monkeypatch.setattr(timezone, "now", lambda: later)
    elif cause == "newer link":
        create_reset_link(admin_client)
    elif cause == "new password":
        guest.set_password("set in the shell")
    else:
        guest.is_active = False
    guest.save()
    assert post_password(link).status_code == 404


def test_lockout_ends_with_password_set_by_command(guest):
    lock_out_guest()
    guest.set_password(NEW_PASSWORD)
    guest.save()
    assert post_login("guest", NEW_PASSWORD).status_code == 302


def test_lockout_ends_at_stated_time(guest, monkeypatch):
    lock_out_guest()
    later = time.time() + 5 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    assert post_login("guest", PASSWORD).status_code == 302


def test_admin_site_does_not_deactivate_or_delete_last_admin(workspace, sign_in, admin_client):
    first, second = (sign_in("admin", name).user for name in ("first", "second"))

    def deactivate_user(user):
        fields = {"username": user.username, "date_joined_0": "2026-01-01", "date_joined_1": "00:00"}
        return admin_client.post(f"/admin/workspaces/user/{user.pk}/change/", fields)

    bulk_delete = {"action": "delete_selected", "_selected_action": [first.pk, second.pk], "post": "yes"}
    assert "last admin of acme" in admin_client.post("/admin/workspaces/user/", bulk_delete).text
    assert deactivate_user(first).status_code == 302
    assert "last admin of acme" in deactivate_user(second).text
    assert (
        "last admin of acme" in admin_client.post(f"/admin/workspaces/user/{second.pk}/delete/", {"post": "yes"}).text
    )
    assert workspace.members.get(user__is_active=True).user == second


def test_dataset_is_deleted_only_without_runs(api, other_api, sign_in):
    for client in (api, other_api):
        client.post("datasets", {"id": "org/name", "pinnedVersion": "1", "rosters": {"1": ["c000"]}})
    run_id = api.post("scorecards", RUN_HEADER | {"dataset": {"id": "org/name"}}).json()["id"]
    admin = sign_in("admin")
    assert "Yes, delete" not in admin.get("/acme/settings/datasets?dataset=org/name").text
    assert "has runs" in admin.post("/acme/settings/datasets/delete", {"dataset": "org/name"}, follow=True).text
    assert api.request("DELETE", "datasets/org/name").status_code == 409
    api.request("DELETE", f"scorecards/{run_id}")
    assert [api.request("DELETE", "datasets/org/name").status_code for _ in range(2)] == [204, 404]
    assert other_api.get("datasets/org/name")["rosters"] == {"1": ["c000"]}


def test_empty_leaderboard_names_pinned_version(api, sign_in):
    api.ingest(build_run_payload())
    run_id = api.ingest(build_run_payload(dataset={"id": "pinch", "version": "2"}))["id"]
    api.request("PATCH", "datasets/pinch", {"pinnedVersion": "2"})
    api.request("DELETE", f"scorecards/{run_id}")
    assert (
        "The pinned version, 2, has no run" in sign_in("viewer").get("/acme/scorecards/leaderboard?dataset=pinch").text
    )


def test_invalid_parameter_has_plain_message(api, sign_in):
    api.ingest(build_run_payload())
    assert "last: must be at least 1" in sign_in("viewer").get("/acme/scorecards/metrics?dataset=pinch&last=0").text
