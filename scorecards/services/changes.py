"""Lists and reverts the recorded changes to runs, datasets and model settings."""

from datetime import UTC
from operator import attrgetter
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import Count

from everdict.core.errors import ConflictError, NotFoundError
from everdict.core.serialization import convert_value
from everdict.masking import MASKER
from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor
from scorecards.domain.edits import build_patch, merge_documents
from scorecards.models import Change
from scorecards.schemas.datasets import DatasetUpdateRequest
from scorecards.schemas.edits import (
    ChangeListParams,
    ChangeListResponse,
    ChangeResponse,
    ModelSettingsRequest,
    ObjectType,
    RunUpdateRequest,
)
from scorecards.services.datasets import update_dataset
from scorecards.services.edits import patch_runs
from scorecards.services.model_settings import update_model_settings

_BATCH_FIELDS = ("object_type", "author", "created_at")  # `save_changes` gives one request's changes the same values
_get_batch_key = attrgetter(*_BATCH_FIELDS)


def list_changes(workspace: Workspace, params: ChangeListParams) -> ChangeListResponse:
    """Return one page, newest first. `next` is the offset of the following page."""
    filters = {"object_type": params.object_type, "object_id": params.object_id}
    queryset = workspace.changes.filter(**{name: value for name, value in filters.items() if value})
    end = params.offset + params.limit
    changes = list(queryset.order_by("-created_at", "-pk")[params.offset : end + 1])
    batches = workspace.changes.filter(created_at__in={change.created_at for change in changes})
    batch_sizes = {tuple(key): size for *key, size in batches.values_list(*_BATCH_FIELDS).annotate(Count("pk"))}
    return ChangeListResponse(
        results=[
            _to_change_response(change, batch_sizes.get(_get_batch_key(change), 1))
            for change in changes[: params.limit]
        ],
        next=str(end) if len(changes) > params.limit else None,
    )


def revert_change(actor: Actor, change_id: UUID, *, batch: bool = False) -> None:
    """Set the field back to its old value. That is a new change, and needs the same permission as any other.

    With `batch`, revert all changes of the same request, or none of them.
    """
    actor.require_role(Role.MEMBER)
    change = actor.workspace.changes.filter(uuid=change_id).first()
    if change is None:
        raise NotFoundError(f"change {change_id} not found")
    batch_filters = dict(zip(_BATCH_FIELDS, _get_batch_key(change), strict=True))
    changes = list(actor.workspace.changes.filter(**batch_filters)) if batch else [change]
    if not all(map(_is_reversible, changes)):
        raise ConflictError("only the size of a roster is recorded, so send the earlier roster instead")
    patches: dict[str, dict[str, Any]] = {}
    for item in changes:
        patch = merge_documents(patches.get(item.object_id, {}), _build_revert_patch(item), keep_nulls=True)
        patches[item.object_id] = patch
    if change.object_type == "run":
        requests = {convert_value(key, UUID): convert_value(patch, RunUpdateRequest) for key, patch in patches.items()}
        patch_runs(actor, {run_id: msgspec.to_builtins(request) for run_id, request in requests.items()})
    elif change.object_type == "models":
        update_model_settings(actor, convert_value(patches[change.object_id], ModelSettingsRequest))
    else:
        update_dataset(actor, change.object_id, convert_value(patches[change.object_id], DatasetUpdateRequest))


def _build_revert_patch(change: Change) -> dict[str, Any]:
    if change.path[0] == "excludedCases":
        return {"version": change.path[1], "excludedCases": build_patch(change.path[2:], change.old)}
    return build_patch(change.path, change.old)


def _is_reversible(change: Change) -> bool:
    return bool(change.path[0] != "rosters")


def _to_change_response(change: Change, batch_size: int) -> ChangeResponse:
    name = change.path[-1]  # a value is also masked if its name is that of a credential
    old, new = (next(iter(MASKER.mask_json({name: value}).values())) for value in (change.old, change.new))
    return ChangeResponse(
        id=change.uuid,
        object_type=convert_value(change.object_type, ObjectType),  # type: ignore[arg-type]
        object_id=change.object_id,
        field=".".join(MASKER.mask_names(change.path)),
        old=old,
        new=new,
        author=change.author,
        created_at=change.created_at.astimezone(UTC),
        is_reversible=_is_reversible(change),
        batch_size=batch_size,
    )
