"""Finds the stored runs that a request repeats or replaces."""

from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet

from everdict.core.errors import ConflictError
from everdict.workspaces.models import Workspace
from scorecards.models import IdempotencyKey, Scorecard
from scorecards.schemas.export import IdempotencyKeyRecord
from scorecards.schemas.ingest import RunHeader
from scorecards.schemas.runs import IngestParams, RunStatus


@dataclass(frozen=True)
class ExistingRuns:
    duplicate: Scorecard | None = None  # the request repeats the one that created this run
    previous: Scorecard | None = None  # same `source_id`, different content
    staged: Scorecard | None = None  # an unfinished replacement of `previous`

    @property
    def progress(self) -> list[tuple[object, ...]]:
        """What can change in a run while its primary key, and so its equality, stays the same."""
        return [(run.status, run.attempt_count, run.edits) for run in (self.previous, self.staged) if run]


def find_existing_runs(
    workspace: Workspace,
    header: RunHeader,
    digest: str,
    key: str | None,
    params: IngestParams,
    *,
    restart_failed: bool = False,
) -> ExistingRuns:
    """With `restart_failed`, a failed run with the same `digest` is `previous` instead of `duplicate`."""
    if key is None and not (header.restored or header.source_id or params.origin or params.replaces_source_id):
        return ExistingRuns()
    scorecards = workspace.scorecards.order_by("staged")
    if (run_id := find_idempotent_run_id(workspace, key, digest)) and (
        duplicate := scorecards.filter(uuid=run_id).last()
    ):
        return ExistingRuns(duplicate=duplicate)
    if header.restored and (duplicate := scorecards.filter(uuid=header.restored.id).first()):
        if header.restored.running and header.restored.replaces_digest == duplicate.digest:
            staged = scorecards.filter(uuid=duplicate.uuid, staged=True).first()
            return ExistingRuns(duplicate=staged) if staged else ExistingRuns(previous=duplicate)
        return ExistingRuns(duplicate=duplicate)
    same_source = list(scorecards.filter(source_id=header.source_id)) if header.source_id else []
    for scorecard in same_source:
        is_restarted = restart_failed and scorecard.status == RunStatus.FAILED
        # A restored run never replaces a newer version of its source.
        if header.restored or (scorecard.digest == digest and not is_restarted):
            return ExistingRuns(duplicate=scorecard)
    if not same_source and params.replaces_source_id:
        same_source = list(scorecards.filter(source_id=params.replaces_source_id))
    run_id = same_source[0].uuid if same_source else _find_run_id_by_origin(workspace, params)
    by_staged = {scorecard.staged: scorecard for scorecard in scorecards.filter(uuid=run_id)} if run_id else {}
    return ExistingRuns(previous=by_staged.get(False), staged=by_staged.get(True))


def _find_run_id_by_origin(workspace: Workspace, params: IngestParams) -> UUID | None:
    """A changed file is either a correction or a new run, and only the user knows which."""
    if not params.origin or params.keep_both:
        return None
    run_id = workspace.scorecards.filter(origin=params.origin).order_by("pk").values_list("uuid", flat=True).last()
    if run_id and not params.replace:
        raise ConflictError(
            f"run {run_id} was imported from this file with different content; replace it if this is a correction, "
            "or keep both if this is another run",
            id=str(run_id),
            options=["replace", "keep_both"],
        )
    return run_id


def find_idempotent_run_id(workspace: Workspace, key: str | None, digest: str) -> UUID | None:
    """Return the run that `key` was used for. Raise ConflictError if that request had a different `digest`."""
    stored_key = None if key is None else workspace.idempotency_keys.filter(key=key).first()
    if stored_key and stored_key.digest != digest:
        raise ConflictError("Idempotency-Key: was already used with a different body", field="Idempotency-Key")
    return stored_key.scorecard_uuid if stored_key else None


def save_idempotency_key(scorecard: Scorecard, digest: str, key: str | None) -> None:
    if key is not None:
        record = IdempotencyKey(
            workspace_id=scorecard.workspace_id, key=key, digest=digest, scorecard_uuid=scorecard.uuid
        )
        IdempotencyKey.objects.bulk_create([record], ignore_conflicts=True)


def save_missing_idempotency_keys(workspace: Workspace, records: list[IdempotencyKeyRecord]) -> int:
    """Store the keys that are unused and whose run exists. Return their number."""
    runs = workspace.scorecards.filter(uuid__in={record.scorecard_id for record in records})
    stored_keys = workspace.idempotency_keys.filter(key__in={record.key for record in records})
    run_ids, used_keys = set(runs.values_list("uuid", flat=True)), set(stored_keys.values_list("key", flat=True))
    missing = {
        record.key: IdempotencyKey(
            workspace=workspace, key=record.key, digest=record.digest, scorecard_uuid=record.scorecard_id
        )
        for record in records
        if record.scorecard_id in run_ids and record.key not in used_keys
    }
    return len(IdempotencyKey.objects.bulk_create(missing.values()))


def filter_live_run_keys(scorecard: Scorecard) -> QuerySet[IdempotencyKey]:
    """Return the keys that opened or appended to a live run, but not those of the run that it would replace."""
    keys = IdempotencyKey.objects.filter(workspace_id=scorecard.workspace_id, scorecard_uuid=scorecard.uuid)
    return keys.filter(digest__startswith=scorecard.digest)


def delete_idempotency_keys(workspace: Workspace, run_ids: Iterable[UUID]) -> None:
    workspace.idempotency_keys.filter(scorecard_uuid__in=run_ids).delete()
