"""Keys and invitations end with the membership of the user who created them, by every route."""

from dataclasses import dataclass
from importlib import import_module

import pytest
from django.apps import apps
from django.test import Client

from everdict.workspaces.models import Key, Member, User
from everdict.workspaces.services.access import get_user_actor
from everdict.workspaces.services.api_keys import authenticate_api_key, create_api_key
from everdict.workspaces.services.invitations import create_invitation, create_sign_in_link
from tests.support.api_client import ApiClient


@dataclass
class Credentials:
    member: Member
    keys: list[str]  # with the roles admin, member and viewer
    invitation_path: str

    def get_statuses(self):
        key_statuses = [ApiClient(key).request("GET", "scorecards").status_code for key in self.keys]
        return [*key_statuses, Client().get(self.invitation_path).status_code]


ALL_REVOKED = [401, 401, 401, 404]


@pytest.fixture
def credentials(sign_in):
    user = sign_in("admin", "former").user
    actor = get_user_actor(user.pk, "acme")
    keys = [create_api_key(actor, role) for role in ("admin", "member", "viewer")]
    credentials = Credentials(user.memberships.get(), keys, create_invitation(actor, "admin"))
    assert credentials.get_statuses() == [200] * 4
    return credentials


def post_member_inline(admin_client, member, **changes):
    member.workspace.members.create(user=User.objects.create(username="remaining"), role="admin")
    fields = {"id": member.pk, "workspace": member.workspace_id, "user": member.user_id, "role": member.role} | changes
    form = {"slug": "acme", "members-TOTAL_FORMS": 1, "members-INITIAL_FORMS": 1}
    form |= {f"members-0-{name}": value for name, value in fields.items()}
    assert admin_client.post(f"/admin/workspaces/workspace/{member.workspace_id}/change/", form).status_code == 302


def post_user_form(admin_client, user, is_active):
    form = {"username": user.username, "date_joined_0": "2026-01-01", "date_joined_1": "00:00", "is_active": is_active}
    assert admin_client.post(f"/admin/workspaces/user/{user.pk}/change/", form).status_code == 302


@pytest.mark.parametrize(
    ("changes", "expected_statuses"),
    [
        ({}, [200] * 4),
        ({"role": "member"}, [401, 200, 200, 404]),
        ({"role": "viewer"}, [401, 401, 200, 404]),
        ({"DELETE": "on"}, ALL_REVOKED),
    ],
)
def test_admin_site_inline_revokes_credentials_permanently(credentials, admin_client, changes, expected_statuses):
    member = credentials.member
    post_member_inline(admin_client, member, **changes)
    assert credentials.get_statuses() == expected_statuses
    assert Key.objects.filter(revoked_at=None).count() == expected_statuses[:3].count(200)
    Member.objects.update_or_create(workspace=member.workspace, user=member.user, defaults={"role": "admin"})
    assert credentials.get_statuses() == expected_statuses


def test_assigning_membership_to_another_user_revokes_credentials(credentials, admin_client, admin_user):
    post_member_inline(admin_client, credentials.member, user=admin_user.pk)
    assert credentials.get_statuses() == ALL_REVOKED


def test_deactivating_user_revokes_credentials_permanently(credentials, admin_client, api, sign_in):
    sign_in("admin")  # the last admin cannot be deactivated
    for is_active in (False, True):
        post_user_form(admin_client, credentials.member.user, is_active)
        assert credentials.get_statuses() == ALL_REVOKED
    assert api.list_runs() == []  # a key from the command line has no creator


def test_bulk_deleting_users_revokes_credentials(credentials, admin_client, sign_in):
    sign_in("admin")  # the last admin cannot be deleted
    form = {"action": "delete_selected", "_selected_action": [credentials.member.user_id], "post": "yes"}
    admin_client.post("/admin/workspaces/user/", form)
    assert credentials.get_statuses() == ALL_REVOKED


def test_stored_inactive_user_has_no_credentials_even_after_reactivation(credentials, admin_client):
    User.objects.filter(username="former").update(is_active=False)  # sends no signal
    assert credentials.get_statuses() == ALL_REVOKED
    post_user_form(admin_client, credentials.member.user, True)
    assert credentials.get_statuses() == ALL_REVOKED


def test_stored_keys_of_removed_member_are_rejected_and_migrated(credentials, admin_user):
    Member.objects.update(user=admin_user)  # sends no signal
    assert credentials.get_statuses() == ALL_REVOKED
    import_module("everdict.workspaces.migrations.0002_revoke_orphaned_keys").revoke_orphaned_keys(apps, None)
    assert not Key.objects.filter(revoked_at=None).exists()


def test_stored_keys_above_creator_role_are_rejected(credentials):
    Member.objects.update(role="member")
    assert credentials.get_statuses() == [401, 200, 200, 404]


def test_key_authentication_is_one_query(credentials, django_assert_num_queries):
    with django_assert_num_queries(1):
        authenticate_api_key(f"Bearer {credentials.keys[0]}")


def test_inactive_user_does_not_count_as_admin(credentials, sign_in):
    admin = sign_in("admin")
    User.objects.filter(username="former").update(is_active=False)
    response = admin.post(f"/acme/settings/members/{admin.user.memberships.get().pk}", {"remove": ""}, follow=True)
    assert "needs an admin" in response.text


def test_admin_site_revokes_key_but_cannot_revive_or_promote_it(credentials, admin_client):
    key = Key.objects.get(role="viewer")
    admin_client.post("/admin/workspaces/key/", {"action": "revoke_keys", "_selected_action": [key.pk]})
    form = {"name": "renamed", "role": "admin", "revoked_at_0": "", "revoked_at_1": ""}
    admin_client.post(f"/admin/workspaces/key/{key.pk}/change/", form)
    key.refresh_from_db()
    assert (key.name, key.role) == ("renamed", "viewer")
    assert credentials.get_statuses() == [200, 200, 401, 200]


def test_sign_in_link_works_once(sign_in):
    path, client = create_sign_in_link(sign_in("admin").user), Client()
    Client().head(path)
    assert client.get(path).status_code == 302
    assert client.get("/acme/settings/keys").status_code == 200
    assert Client().get(path).status_code == 404
