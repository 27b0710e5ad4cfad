import re

import pytest
from django.test import Client

from everdict.workspaces.models import Link, User, Workspace
from everdict.workspaces.services.access import get_user_actor
from everdict.workspaces.services.api_keys import create_api_key
from everdict.workspaces.services.invitations import create_first_account_link
from tests.support.api_client import ApiClient

PASSWORD = "correct horse battery"


def create_account(link, username, password=PASSWORD, client=None):
    return (client or Client()).post(link, {"username": username, "password1": password, "password2": password})


def create_invitation_link(admin, role):
    return re.search(r"/join/[\w-]+", admin.post("/acme/settings/members", {"role": role}).text)[0]


def post_login(username, password):
    return Client().post("/accounts/login/", {"login": username, "password": password})


def test_first_account_link_creates_one_superuser_who_administers_every_workspace(workspace):
    first_link, second_link = create_first_account_link(), create_first_account_link()
    assert create_account(first_link, "owner")["Location"] == "/acme/scorecards/overview"
    assert User.objects.get().is_superuser
    assert workspace.members.get().role == "admin"
    assert create_account(first_link, "late").status_code == 404
    assert create_account(second_link, "late").status_code == 404
    assert create_first_account_link() is None


def test_invitation_is_single_use(workspace, sign_in):
    link = create_invitation_link(sign_in("admin"), "viewer")
    assert create_account(link, "guest", password="short").status_code == 200
    assert create_account(link, "guest").status_code == 302
    assert create_account(link, "second").status_code == 404
    guest = workspace.members.get(user__username="guest")
    assert guest.role == "viewer"
    assert not guest.user.is_superuser


def test_existing_user_accepts_invitation_and_can_switch_workspaces(workspace, sign_in):
    client = sign_in(None)
    client.post("/workspaces/new", {"slug": "mine"})
    client.post(create_invitation_link(sign_in("admin"), "member"))
    assert 'href="/mine/scorecards/overview"' in client.get("/acme/scorecards/").text
    assert client.get("/api/scorecards").json()["data"] == {"field": "workspace"}


def test_expired_invitation_returns_404(workspace, sign_in):
    link = create_invitation_link(sign_in("admin"), "member")
    Link.objects.update(expires_at="2020-01-01T00:00Z")
    assert create_account(link, "late").status_code == 404


def test_revoked_invitation_returns_404(workspace, sign_in):
    admin = sign_in("admin")
    link = create_invitation_link(admin, "member")
    admin.post(f"/acme/settings/invites/{workspace.invites.get().pk}/revoke")
    assert create_account(link, "late").status_code == 404


@pytest.mark.parametrize("slug", ["api", "admin", "Upper", "a/b", "acme"])
def test_new_workspace_rejects_reserved_invalid_or_duplicate_slug(workspace, sign_in, slug):
    assert 'class="field-error" id="id_slug_error"' in sign_in(None).post("/workspaces/new", {"slug": slug}).text
    assert Workspace.objects.count() == 1


@pytest.mark.parametrize("change", [{"role": "member"}, {"remove": ""}])
def test_last_admin_cannot_be_demoted_or_removed(workspace, sign_in, change):
    admin = sign_in("admin")
    response = admin.post(f"/acme/settings/members/{workspace.members.get().pk}", change, follow=True)
    assert "needs an admin" in response.text
    assert workspace.members.get().role == "admin"


@pytest.mark.parametrize(
    ("change", "expected_statuses"), [({"role": "member"}, [401, 200]), ({"remove": ""}, [401, 401])]
)
def test_demoting_or_removing_admin_revokes_their_keys_and_invitations(workspace, sign_in, change, expected_statuses):
    former_admin = sign_in("admin", "former")
    actor = get_user_actor(former_admin.user.pk, "acme")
    keys = [create_api_key(actor, role) for role in ("admin", "member")]
    link = create_invitation_link(former_admin, "admin")
    sign_in("admin").post(f"/acme/settings/members/{former_admin.user.memberships.get().pk}", change)
    assert [ApiClient(key).request("GET", "scorecards").status_code for key in keys] == expected_statuses
    assert Client().get(link).status_code == 404


def test_api_key_is_shown_only_when_created(workspace, sign_in):
    admin = sign_in("admin")
    response = admin.post("/acme/settings/keys", {"role": "viewer", "name": "CI"})
    key = re.search(r"evd_[\w-]{40,}", response.text)[0]
    assert ApiClient(key).list_runs() == []
    assert key not in admin.get("/acme/settings/keys").text


def test_changed_password_works_and_failed_logins_are_rate_limited(workspace, sign_in):
    client, new_password = Client(), "another long one"
    create_account(create_invitation_link(sign_in("admin"), "member"), "guest", client=client)
    client.post(
        "/accounts/password/change/", {"oldpassword": PASSWORD, "password1": new_password, "password2": new_password}
    )
    assert post_login("guest", new_password).status_code == 302
    assert [post_login("guest", PASSWORD).status_code for _ in range(5)] == [200] * 5
    assert "Too many" in post_login("guest", new_password).text


@pytest.mark.parametrize(("role", "invited_role"), [("viewer", "admin"), ("admin", "viewer")])
def test_invitation_raises_but_never_lowers_role(workspace, sign_in, role, invited_role):
    client = sign_in(role, "guest")
    client.post(create_invitation_link(sign_in("admin"), invited_role))
    assert workspace.members.get(user=client.user).role == "admin"


@pytest.mark.parametrize("change", [{"role": "member"}, {"DELETE": "on"}])
def test_admin_site_keeps_last_admin(workspace, sign_in, admin_client, change):
    member = sign_in("admin", "last").user.memberships.get()
    fields = {"id": member.pk, "workspace": workspace.pk, "user": member.user_id, "role": "admin"} | change
    form = {"slug": "acme", "members-TOTAL_FORMS": 1, "members-INITIAL_FORMS": 1}
    form |= {f"members-0-{name}": value for name, value in fields.items()}
    assert "needs an admin" in admin_client.post(f"/admin/workspaces/workspace/{workspace.pk}/change/", form).text
    assert workspace.members.get().role == "admin"
