"""Writes the record of who changed what."""

from collections.abc import Iterable

from django.utils import timezone

from everdict.workspaces.models import User
from everdict.workspaces.services.access import Actor
from scorecards.domain.edits import Difference
from scorecards.models import Change
from scorecards.schemas.edits import ObjectType


def save_changes(actor: Actor, object_type: ObjectType, differences: Iterable[tuple[str, Difference]]) -> None:
    """Each item is an object's id, and one of its fields that changed."""
    if items := list(differences):
        fields = {"object_type": object_type, "author": _describe_actor(actor), "created_at": timezone.now()}
        Change.objects.bulk_create(
            Change(workspace=actor.workspace, object_id=object_id, path=path, old=old, new=new, **fields)
            for object_id, (path, old, new) in items
        )


def _describe_actor(actor: Actor) -> str:
    """Return a name that stays meaningful after the user or key is deleted."""
    kind, _, identifier = actor.owner.partition(":")
    if kind == "user":
        return User.objects.get(pk=identifier).username
    if kind == "key":
        key = actor.workspace.keys.get(pk=identifier)
        return f"key {key.name or key.prefix}"
    return kind
