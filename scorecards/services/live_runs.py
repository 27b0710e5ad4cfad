"""Records a run while it executes: open, append, finish. Each step is idempotent."""

from compression.zstd import decompress
from functools import lru_cache
from uuid import UUID

from msgspec import structs

from everdict.core.errors import ConflictError, NotFoundError
from everdict.core.limits import LIMITS
from everdict.core.serialization import encode_json, parse_json
from everdict.core.utils import compute_digest
from everdict.db import read_snapshot
from everdict.masking import MASKER
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor, lock_workspace
from scorecards.domain.attempts import PreparedAttempt, assign_free_trials, prepare_attempts
from scorecards.domain.blobs import decode_header
from scorecards.domain.dataset_rules import collect_directions
from scorecards.domain.edits import apply_edits, inherit_annotations
from scorecards.domain.replacement import find_reason_to_keep
from scorecards.domain.scoring import (
    AttemptRules,
    ScoringContext,
    iterate_scores,
    score_run,
    validate_attempts,
    validate_run,
    validate_unlisted,
)
from scorecards.domain.validation import decode_request, parse_header, validate_metric_names
from scorecards.models import Scorecard
from scorecards.schemas.attempts import AttemptProgress, AttemptRecord, ProgressResponse
from scorecards.schemas.ingest import AppendRequest, EarlyStop, FinishRequest, RestoreInfo
from scorecards.schemas.runs import IngestParams, MetricSummary, RunResponse, RunStatus
from scorecards.services.writes import (
    IngestResult,
    WriteConflictError,
    complete_write,
    require_owner,
    retry_on_conflict,
    update_import_details,
    validate_idempotency_key,
    validate_new_run,
)
from scorecards.storage.attempts import AttemptKey, load_attempt, load_attempt_keys, load_records
from scorecards.storage.blobs import load_header, load_header_blob
from scorecards.storage.dataset_rules import load_scoring_context
from scorecards.storage.idempotency import find_existing_runs, find_idempotent_run_id, save_idempotency_key
from scorecards.storage.runs import (
    build_scorecard,
    detach_staged_run,
    discard_live_run,
    save_live_attempts,
    save_live_run,
    save_run,
    to_run_response,
)

_FINISH_DIGEST = compute_digest(b"finish")


def open_live_run(
    actor: Actor, body: bytes, idempotency_key: str | None = None, params: IngestParams | None = None
) -> IngestResult:
    actor.require_role(Role.MEMBER)
    header, params = parse_header(body), params or IngestParams()
    validate_new_run(actor, header, idempotency_key)
    if restored := header.restored:
        idempotency_key = None  # its id identifies a retry, and a restore adds no keys to those in the export
    digest = compute_digest(b"live", encode_json(header))
    with lock_workspace(actor.workspace):
        # Without `source_digest`, the same fields do not imply the same attempts: this is a rerun of a failed job.
        existing = find_existing_runs(
            actor.workspace, header, digest, idempotency_key, params, restart_failed=not header.source_digest
        )
        if existing.duplicate:
            if restored and _is_other_live_run(existing.duplicate, restored):
                reason = "another copy of this run is still being recorded"
                return IngestResult(to_run_response(existing.duplicate), "kept", reason)
            update_import_details(actor, existing.duplicate, params)
            save_idempotency_key(existing.duplicate, digest, idempotency_key)
            return IngestResult(to_run_response(existing.duplicate), "unchanged")
        previous = existing.previous
        if previous:
            require_owner(actor, previous)
            if not restored:
                header = inherit_annotations(header, previous.metadata, previous.note, previous.hidden)
            if running := existing.staged or (previous if previous.status == RunStatus.RUNNING else None):
                _displace_live_run(running, params)
                # A new id makes the displaced job's requests fail, instead of landing in this run.
                previous = previous if existing.staged else None
        header = apply_edits(header, previous.edits) if previous and not restored else header
        scorecard = build_scorecard(actor.workspace, actor.owner, header, digest, previous, params)
        scorecard.staged = previous is not None  # a finished run stays visible until its replacement is complete
        if not header.restored:
            validate_unlisted(header, _load_context(scorecard).rules)
        elif header.restored.running:
            header.restored = None  # it continues as an ordinary live run
        save_live_run(scorecard, header)
        save_idempotency_key(scorecard, digest, idempotency_key)
    return IngestResult(to_run_response(scorecard), "replaced" if existing.previous and not restored else "created")


def _is_other_live_run(stored: Scorecard, restored: RestoreInfo) -> bool:
    """Return whether a restore that resumed `stored` would add its attempts to another job's run."""
    return stored.status == RunStatus.RUNNING and (stored.uuid, stored.digest) != (restored.id, restored.digest)


def _displace_live_run(running: Scorecard, params: IngestParams) -> None:
    if not params.replace:
        raise ConflictError(
            f"run {running.uuid} has this sourceId and is still running with different fields; "
            "finish it, delete it or replace it",
            id=str(running.uuid),
            options=["replace"],
        )
    discard_live_run(running)


def append_attempts(actor: Actor, run_id: UUID, body: bytes, idempotency_key: str | None = None) -> RunResponse:
    """An attempt without a trial is a new trial only under an idempotency key, which tells it from a retry."""
    validate_idempotency_key(idempotency_key)
    scorecard = _get_writable_scorecard(actor, run_id)
    run, context = _decode_attempt_rules(load_header_blob(scorecard)), _load_context(scorecard)
    requests = decode_request(body, AppendRequest).attempts
    has_trial = [request.trial is not None for request in requests]
    attempts = prepare_attempts(requests, run.harness, context.price_table)
    records = [attempt.record for attempt in attempts]
    directions = collect_directions(iterate_scores(records))
    if scorecard.status == RunStatus.RUNNING and not run.is_restored:
        validate_attempts(run, records, context.rules)
        context.rules.validate_directions(directions)

    with lock_workspace(actor.workspace):
        scorecard = _reload_scorecard(scorecard)
        stored_keys = load_attempt_keys(scorecard, {record.case_id for record in records})
        if idempotency_key is not None and not all(has_trial):
            key = _build_append_key(scorecard, idempotency_key, records)
            digest = f"{scorecard.digest}:{compute_digest(body)}"
            if find_idempotent_run_id(actor.workspace, key, digest):
                return to_run_response(scorecard)
            save_idempotency_key(scorecard, digest, key)
            attempts = assign_free_trials(attempts, has_trial, stored_keys)
        new_attempts = [attempt for attempt in attempts if not _is_stored(scorecard, attempt, stored_keys)]
        if new_attempts:
            if scorecard.status != RunStatus.RUNNING:
                raise ConflictError(f"the run has already {scorecard.status}, and accepts no more attempts")
            _update_progress(
                scorecard, [attempt.record for attempt in new_attempts], stored_keys, is_restored=run.is_restored
            )
            save_live_attempts(scorecard, new_attempts)
    return to_run_response(scorecard)


@lru_cache(maxsize=32)  # a header can list 200,000 cases
def _decode_attempt_rules(header_blob: bytes) -> AttemptRules:
    return AttemptRules.from_header(decode_header(header_blob))


def _build_append_key(scorecard: Scorecard, idempotency_key: str, records: list[AttemptRecord]) -> str:
    """Limit the key to these cases of this execution, because a client may send one key for a whole run."""
    scope = [scorecard.uuid, scorecard.received_at.timestamp(), idempotency_key, [item.case_id for item in records]]
    return compute_digest(b"append", encode_json(scope))


def get_progress(actor: Actor, run_id: UUID) -> ProgressResponse:
    """Return what a recorder needs to continue a run without repeating an attempt."""
    with read_snapshot():
        scorecard = _get_writable_scorecard(actor, run_id)
        records = load_records(scorecard)
    attempts = [
        AttemptProgress(
            case_id=case_id,
            case_digest=compute_digest(record.case_id.encode()),
            trial=record.trial,
            passed=next((score.passed for score in record.scores if score.metric == scorecard.headline), None),
            usd=record.computed_usage.usd,
        )
        for record, case_id in zip(records, MASKER.mask_names([record.case_id for record in records]), strict=True)
    ]
    return ProgressResponse(run=to_run_response(scorecard), workspace=actor.workspace.slug, attempts=attempts)


def finish_live_run(
    actor: Actor, run_id: UUID, request: FinishRequest, idempotency_key: str | None = None, *, replace: bool = False
) -> IngestResult:
    """A replacement that is stored separately gets a new id, which a retry finds by its `idempotency_key`."""
    validate_idempotency_key(idempotency_key)
    key = None if idempotency_key is None else compute_digest(b"finish", run_id.bytes, idempotency_key.encode())
    return retry_on_conflict(lambda: _finish_live_run(actor, run_id, request, key, replace))


def _finish_live_run(
    actor: Actor, run_id: UUID, request: FinishRequest, key: str | None, replace: bool
) -> IngestResult:
    run_id = find_idempotent_run_id(actor.workspace, key, _FINISH_DIGEST) or run_id
    scorecard = _get_writable_scorecard(actor, run_id)
    if scorecard.status != RunStatus.RUNNING:
        if (scorecard.status == RunStatus.FAILED) != (request.error is not None):
            raise ConflictError(f"the run has already {scorecard.status}")
        return IngestResult(to_run_response(scorecard), "unchanged")
    header = load_header(scorecard)
    header.headline = request.headline or header.headline
    records, context = load_records(scorecard), _load_context(scorecard)
    header.early_stop = _find_early_stop(request, records) or header.early_stop
    scored_run = score_run(header, records, context, error=request.error)
    validate_run(header, scored_run, context.rules)

    with lock_workspace(actor.workspace):
        current, current_context = _reload_scorecard(scorecard), _load_context(scorecard)
        if current.status != RunStatus.RUNNING or current.attempt_count != len(records) or current_context != context:
            raise WriteConflictError
        if (current.edits, current.repricing) != (scorecard.edits, scorecard.repricing):
            raise WriteConflictError
        previous, reason = _find_previous_run(scorecard), None
        if previous and not (replace or scorecard.force_replace):
            reason = find_reason_to_keep(
                to_run_response(previous), scored_run, scorecard.importer_version, bool(scorecard.origin)
            )
        if previous and reason:
            if request.discard_copy:
                discard_live_run(scorecard)
                return IngestResult(to_run_response(previous), "kept", reason)
            # The attempts were acknowledged and may exist nowhere else, so they become a separate run.
            detach_staged_run(scorecard)
            save_idempotency_key(scorecard, _FINISH_DIGEST, key)
            previous, current_context = None, load_scoring_context(scorecard)
            if current_context != context:  # it was scored without the rules that the kept run declares
                scored_run = score_run(header, records, current_context, error=request.error)
        needs_rescoring = save_run(scorecard, scored_run, current_context, replaces=[previous])
    run = complete_write(scorecard, needs_rescoring)
    if reason:
        return IngestResult(run, "kept", reason)
    return IngestResult(run, "replaced" if previous else "created")


def _find_early_stop(request: FinishRequest, records: list[AttemptRecord]) -> EarlyStop | None:
    """Return None if the attempts that were in progress at the decision completed the run."""
    early_stop = request.early_stop
    return early_stop if early_stop and set(early_stop.cases) - {record.case_id for record in records} else None


def _get_writable_scorecard(actor: Actor, run_id: UUID) -> Scorecard:
    """Return the staged replacement with this id if there is one, otherwise the visible run."""
    actor.require_role(Role.MEMBER)
    scorecard = actor.workspace.scorecards.filter(uuid=run_id).order_by("-staged").first()
    if scorecard is None:
        raise NotFoundError(f"scorecard {run_id} not found")
    require_owner(actor, scorecard)
    return scorecard


def _reload_scorecard(scorecard: Scorecard) -> Scorecard:
    try:
        return Scorecard.objects.get(pk=scorecard.pk)
    except Scorecard.DoesNotExist:
        raise ConflictError("the run was deleted or replaced during this request") from None


def _find_previous_run(scorecard: Scorecard) -> Scorecard | None:
    """Return the run that a staged `scorecard` will replace."""
    if not scorecard.staged:
        return None
    return Scorecard.objects.visible_in(scorecard.workspace).filter(uuid=scorecard.uuid).first()


def _load_context(scorecard: Scorecard) -> ScoringContext:
    return load_scoring_context(scorecard, excluding=_find_previous_run(scorecard))


def _is_stored(scorecard: Scorecard, attempt: PreparedAttempt, stored_keys: set[AttemptKey]) -> bool:
    """Raise ConflictError if the attempt's case and trial are stored with different content."""
    record = attempt.record
    if (record.case_id, record.trial) not in stored_keys:
        return False
    stored_record, stored_trace = load_attempt(scorecard, record.case_id, record.trial)
    trace = decompress(attempt.compressed_trace) if attempt.compressed_trace else b""
    # Computed usage depends on the price table, so only submitted fields are compared.
    usages = {"computed_usage": record.computed_usage, "list_price_usage": record.list_price_usage}
    is_same_record = structs.replace(stored_record, **usages) == record
    if is_same_record and (trace == stored_trace or parse_json(trace or "null") == parse_json(stored_trace or "null")):
        return True
    raise ConflictError(
        f"case {record.case_id!r}, trial {record.trial} is already recorded with different content",
        caseId=record.case_id,
        trial=record.trial,
    )


def _update_progress(
    scorecard: Scorecard, records: list[AttemptRecord], stored_keys: set[AttemptKey], *, is_restored: bool
) -> None:
    """Count the new `records`, and reject now what would make the run impossible to finish."""
    scorecard.attempt_count += len(records)
    LIMITS.enforce_limit("attempts", scorecard.attempt_count, "the number of attempts")
    scorecard.case_count += len({record.case_id for record in records} - {case_id for case_id, _ in stored_keys})
    scorecard.reported_directions = collect_directions(iterate_scores(records), scorecard.reported_directions)
    metrics = dict.fromkeys(item.metric for item in (*scorecard.summary, *iterate_scores(records)))
    LIMITS.enforce_limit("metrics", len(metrics), "the number of metrics")
    if len(metrics) > len(scorecard.summary) and not is_restored:
        validate_metric_names(metrics)
    # The stored summary lists the metrics only. Their values are unknown until the run finishes.
    scorecard.summary = [
        MetricSummary(metric=metric, count=0, mean=None, pass_rate=None, unscored=0) for metric in metrics
    ]
