"""Who performs an operation, in which workspace, and with what role."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import transaction

from everdict.core.errors import FieldError, NotFoundError, PermissionDeniedError
from everdict.core.masking import Masker
from everdict.masking import MASKER, REVEALING_MASKER
from everdict.workspaces.models import Member, Role, Workspace

logger = logging.getLogger(__name__)

SLOW_LOCK_SECONDS = 5
_ROLE_RANKS = {role: rank for rank, role in enumerate(Role.values)}


@dataclass(frozen=True)
class Actor:
    workspace: Workspace
    role: str
    owner: str  # stored in `Scorecard.owner`: "user:ID", "key:ID" or "operator"
    user_id: int | None = None

    @property
    def is_admin(self) -> bool:
        return self.has_role(Role.ADMIN)

    @property
    def can_write(self) -> bool:
        return self.has_role(Role.MEMBER)

    def has_role(self, role: str) -> bool:
        """Return whether the actor's role is `role` or higher."""
        return _ROLE_RANKS[self.role] >= _ROLE_RANKS[role]

    def require_role(self, role: str) -> None:
        if not self.has_role(role):
            raise PermissionDeniedError(f"this requires the {role} role, and yours is {self.role}", required=str(role))

    def can_modify(self, owner: str) -> bool:
        return self.is_admin or (self.can_write and owner == self.owner)


def get_user_actor(user_id: int | None, slug: str | None) -> Actor:
    """Raise NotFoundError for a workspace that the user is not a member of, as for one that does not exist."""
    queryset = Member.objects.filter(user_id=user_id or 0).select_related("workspace")
    if slug is not None:
        queryset = queryset.filter(workspace__slug=slug) if slug.isprintable() else queryset.none()
    memberships = list(queryset[:2])
    if not memberships:
        raise NotFoundError("workspace not found, or you are not a member of it; its admin can invite you")
    if len(memberships) > 1:
        raise FieldError("workspace", "is required, because you are a member of several")
    return Actor(memberships[0].workspace, memberships[0].role, f"user:{user_id}", user_id)


def get_operator_actor(workspace: Workspace) -> Actor:
    """Return the actor for someone with direct database access, who is an admin of every workspace."""
    return Actor(workspace, Role.ADMIN, "operator")


def select_masker(actor: Actor, reveal: bool) -> Masker:
    """Return the masker for a read with the `reveal` parameter, which only an admin may set."""
    if not reveal:
        return MASKER
    actor.require_role(Role.ADMIN)
    return REVEALING_MASKER


@contextmanager
def lock_workspace(workspace: Workspace) -> Iterator[None]:
    """Run a transaction that holds the workspace's lock, which serializes the writes in that workspace."""
    requested_at = time.monotonic()
    with transaction.atomic():
        if not Workspace.objects.filter(pk=workspace.pk).select_for_update(no_key=True).order_by().values_list("pk"):
            raise NotFoundError("workspace not found")
        acquired_at = time.monotonic()
        yield
    wait_seconds, hold_seconds = acquired_at - requested_at, time.monotonic() - acquired_at
    if wait_seconds + hold_seconds > SLOW_LOCK_SECONDS:
        logger.warning(
            "Slow lock on workspace %s: waited %.1f s, held %.1f s", workspace.pk, wait_seconds, hold_seconds
        )
