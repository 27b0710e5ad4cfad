"""Secret links that create an account or sign a user in. There is no open sign-up."""

import secrets
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from everdict.core.errors import NotFoundError
from everdict.workspaces.models import Link, Role, User, Workspace
from everdict.workspaces.services.access import Actor
from everdict.workspaces.services.api_keys import hash_secret

LINK_LIFETIME = timedelta(days=7)
_INVALID_LINK_MESSAGE = "this link was already used, was revoked or has expired; ask for a new one"


def create_link(purpose: Link.Purpose, lifetime: timedelta = LINK_LIFETIME, **fields: Any) -> str:
    """Return the new link's URL path."""
    secret = secrets.token_urlsafe(32)
    Link.objects.create(purpose=purpose, digest=hash_secret(secret), expires_at=timezone.now() + lifetime, **fields)
    # The workspaces app's own URLs, so that `serve` prints its link without importing every view first.
    return reverse("join", "everdict.workspaces.urls", [secret])


def create_first_account_link() -> str | None:
    return None if User.objects.exists() else create_link(Link.Purpose.FIRST_ACCOUNT)


def create_invitation(actor: Actor, role: str) -> str:
    actor.require_role(Role.ADMIN)
    return create_link(Link.Purpose.INVITE, workspace=actor.workspace, role=role, user_id=actor.user_id)


def revoke_invitation(actor: Actor, invitation_id: int) -> None:
    actor.require_role(Role.ADMIN)
    actor.workspace.invites.filter(pk=invitation_id).delete()


def create_sign_in_link(user: User) -> str:
    """Create the demo's single-use sign-in link, and invalidate the previous one."""
    Link.objects.filter(purpose=Link.Purpose.SIGN_IN, user=user).delete()
    return create_link(Link.Purpose.SIGN_IN, user=user)


def get_link(secret: str) -> Link:
    link = Link.objects.valid().filter(digest=hash_secret(secret)).first()
    if link is None or (link.purpose == Link.Purpose.FIRST_ACCOUNT and User.objects.exists()):
        raise NotFoundError(_INVALID_LINK_MESSAGE)
    return link


def consume_user_link(link: Link) -> User:
    """Delete the link and return its user. Of concurrent requests, only one succeeds."""
    deleted_count, _ = Link.objects.filter(pk=link.pk).delete()
    if not deleted_count or link.user is None:
        raise NotFoundError(_INVALID_LINK_MESSAGE)
    return link.user


@transaction.atomic
def accept_link(link: Link, user: User) -> Workspace:
    """Consume an invitation or first-account link, save `user`, and return the workspace to open."""
    # Each server start creates a first-account link, and using one invalidates them all.
    consumed_links = Link.objects.filter(pk=link.pk) if link.workspace else Link.objects.filter(purpose=link.purpose)
    deleted_count, _ = consumed_links.valid().delete()
    if not deleted_count:
        raise NotFoundError(_INVALID_LINK_MESSAGE)
    if link.workspace:
        user.save()
        member, _ = link.workspace.members.get_or_create(user=user, defaults={"role": link.role})
        if Role.values.index(link.role) > Role.values.index(member.role):
            member.role = link.role
            member.save()
        return link.workspace
    user.is_superuser = user.is_staff = True
    user.save()
    workspaces = list(Workspace.objects.all()) or [Workspace.objects.create(slug="default")]
    for workspace in workspaces:
        workspace.members.create(user=user, role=Role.ADMIN)
    return workspaces[0]
