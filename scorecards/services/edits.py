"""Edits stored runs. The attempts never change, and each edit is kept when the run's source is imported again."""

from collections.abc import Mapping, Sequence
from uuid import UUID

import msgspec
from msgspec import structs

from everdict.core.errors import ConflictError, FieldError, NotFoundError
from everdict.core.masking import has_placeholder
from everdict.masking import MASKER
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor, lock_workspace
from scorecards.domain.edits import (
    Difference,
    apply_edits,
    build_patch,
    get_editable_fields,
    list_differences,
    merge_documents,
)
from scorecards.models import Scorecard
from scorecards.schemas.edits import BulkUpdateRequest, BulkUpdateResponse, RunUpdateRequest
from scorecards.schemas.ingest import RunHeader
from scorecards.schemas.runs import RunResponse, RunStatus
from scorecards.services.rescoring import rescore_stale_runs
from scorecards.services.writes import require_owner
from scorecards.storage.changes import save_changes
from scorecards.storage.edits import save_edited_runs
from scorecards.storage.runs import load_current_header, load_scorecard_values, to_run_response


def update_run(actor: Actor, run_id: UUID, request: RunUpdateRequest) -> RunResponse:
    return update_runs(actor, BulkUpdateRequest(ids=[run_id], **structs.asdict(request))).results[0]


def update_runs(actor: Actor, request: BulkUpdateRequest) -> BulkUpdateResponse:
    patch = msgspec.to_builtins(request)
    del patch["ids"]
    patch_runs(actor, dict.fromkeys(request.ids, patch))
    runs = load_scorecard_values(Scorecard.objects.visible_in(actor.workspace).filter(uuid__in=request.ids))
    if not runs:
        raise NotFoundError("the run was deleted during this request")
    return BulkUpdateResponse(results=[to_run_response(run) for run in runs])


def patch_runs(actor: Actor, patches: Mapping[UUID, dict[str, object]]) -> None:
    """Apply each run's merge patch in one transaction."""
    actor.require_role(Role.MEMBER)
    with lock_workspace(actor.workspace):
        edited_runs, changes = [], []
        for scorecard in _load_editable_runs(actor, list(patches)):
            header, differences = _edit_run(scorecard, patches[scorecard.uuid])
            if differences:
                edited_runs.append((scorecard, header))
                changes += [(str(scorecard.uuid), difference) for difference in differences]
        save_edited_runs(actor.workspace, edited_runs)
        save_changes(actor, "run", changes)
    rescore_stale_runs(actor.workspace)


def _load_editable_runs(actor: Actor, run_ids: Sequence[UUID]) -> list[Scorecard]:
    scorecards = list(actor.workspace.scorecards.filter(uuid__in=run_ids).select_related("group"))
    if missing_ids := set(run_ids).difference(scorecard.uuid for scorecard in scorecards):
        raise NotFoundError(f"scorecard {min(missing_ids)} not found", id=str(min(missing_ids)))
    for scorecard in scorecards:
        require_owner(actor, scorecard)
        if scorecard.staged:
            raise ConflictError(f"a replacement of run {scorecard.uuid} is still running; finish or delete it first")
    return scorecards


def _edit_run(scorecard: Scorecard, patch: dict[str, object]) -> tuple[RunHeader, list[Difference]]:
    """Return the new header and what differs in it, and add the differences to `scorecard.edits`."""
    header = load_current_header(scorecard)
    old_fields = get_editable_fields(header)
    if has_placeholder(patch):  # text that was read masked and sent back unchanged must not replace the original
        masked_fields = old_fields | {
            "note": header.note and MASKER.mask_text(header.note),
            "metadata": MASKER.mask_controls(header.metadata or {}),
        }
        changed, patch = list_differences(masked_fields, merge_documents(masked_fields, patch)), {}
        for difference in changed:
            patch = merge_documents(patch, build_patch(difference.path, difference.new), keep_nulls=True)
    header = apply_edits(header, patch)
    differences = list(list_differences(old_fields, get_editable_fields(header)))
    for path, _, value in differences:
        if scorecard.status == RunStatus.RUNNING and path[0] in ("dataset", "harness"):
            raise FieldError(path[0], f"cannot be changed until run {scorecard.uuid} has finished")
        scorecard.edits = merge_documents(scorecard.edits, build_patch(path, value), keep_nulls=True)
    return header, differences
