"""Records a complete run in one transaction.

The run is scored before the workspace lock is taken. If the scoring context has changed by then, it is scored again.
"""

from django.utils import timezone

from everdict.core.errors import ConflictError
from everdict.core.utils import compute_digest
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor, lock_workspace
from scorecards.domain.attempts import PreparedAttempt, prepare_attempts
from scorecards.domain.edits import apply_edits, inherit_annotations
from scorecards.domain.pricing import PriceTable
from scorecards.domain.replacement import find_reason_to_keep
from scorecards.domain.scoring import AttemptRules, ScoredRun, score_run, validate_attempts, validate_run
from scorecards.domain.validation import extract_header, parse_run
from scorecards.models import Scorecard
from scorecards.schemas.ingest import HarnessSpec, RunRequest
from scorecards.schemas.runs import IngestParams
from scorecards.services.writes import (
    IngestResult,
    WriteConflictError,
    complete_write,
    require_owner,
    retry_on_conflict,
    update_import_details,
    validate_new_run,
)
from scorecards.storage.dataset_rules import load_scoring_context
from scorecards.storage.idempotency import ExistingRuns, find_existing_runs, save_idempotency_key
from scorecards.storage.runs import build_scorecard, save_run, to_run_response


def ingest_run(
    actor: Actor, body: bytes, idempotency_key: str | None = None, params: IngestParams | None = None
) -> IngestResult:
    actor.require_role(Role.MEMBER)
    request, params = parse_run(body), params or IngestParams()
    validate_new_run(actor, request, idempotency_key)
    if request.restored:
        idempotency_key = None  # its id identifies a retry, and a restore adds no keys to those in the export
    digest = compute_digest(body) if idempotency_key is not None or request.source_id else ""
    return retry_on_conflict(_Ingest(actor, request, digest, idempotency_key, params).write_run)


def _validate_staged_run_replacement(staged: Scorecard, scored_run: ScoredRun) -> None:
    """Saving `scored_run` deletes `staged`, so the replacement rule applies to it too."""
    if reason := find_reason_to_keep(to_run_response(staged), scored_run):
        raise ConflictError(
            f"a replacement of run {staged.uuid} is still running ({reason}); finish it, delete it or replace it",
            id=str(staged.uuid),
            options=["replace"],
        )


class _Ingest:
    """One ingest request, across its retries."""

    def __init__(
        self, actor: Actor, request: RunRequest, digest: str, idempotency_key: str | None, params: IngestParams
    ) -> None:
        self.actor, self.request, self.header = actor, request, extract_header(request)
        self.digest, self.idempotency_key, self.params = digest, idempotency_key, params
        self.received_at = timezone.now()
        # Preparing is the most expensive step, so a retry repeats it only if the prices changed.
        self.pricing_inputs: tuple[HarnessSpec, PriceTable] | None = None
        self.attempts: list[PreparedAttempt] = []

    def write_run(self) -> IngestResult:
        actor, request = self.actor, self.request
        existing = self.find_existing_runs()
        if existing.duplicate:
            update_import_details(actor, existing.duplicate, self.params)
            self.link_idempotency_key(existing.duplicate, existing)
            return IngestResult(to_run_response(existing.duplicate), "unchanged")

        previous, header = existing.previous, self.header
        if previous:
            header = inherit_annotations(header, previous.metadata, previous.note, previous.hidden)
            header = apply_edits(header, previous.edits)
        scorecard = build_scorecard(
            actor.workspace, actor.owner, header, self.digest, previous, self.params, self.received_at
        )
        context = load_scoring_context(scorecard, excluding=previous)
        attempts = self.prepare_attempts(header.harness, context.price_table)
        records = [attempt.record for attempt in attempts]
        validate_attempts(AttemptRules.from_header(header), records, context.rules)
        scored_run = score_run(header, records, context, reported_summary=request.summary, error=request.error)
        validate_run(header, scored_run, context.rules)
        if previous:
            stored = to_run_response(previous)
            reason = find_reason_to_keep(stored, scored_run, scorecard.importer_version, bool(scorecard.origin))
            if reason and not self.params.replace:
                return IngestResult(stored, "kept", reason)
            require_owner(actor, previous)
        if existing.staged and not self.params.replace:
            _validate_staged_run_replacement(existing.staged, scored_run)

        with lock_workspace(actor.workspace):
            # Use the reloaded objects: rescoring may have moved the runs to another group in the meantime.
            existing = self.reload_existing_runs(existing)
            current_context = load_scoring_context(scorecard, excluding=existing.previous)
            if current_context != context:
                raise WriteConflictError
            replaces = (existing.previous, existing.staged)
            needs_rescoring = save_run(scorecard, scored_run, current_context, new_attempts=attempts, replaces=replaces)
            save_idempotency_key(scorecard, self.digest, self.idempotency_key)
        return IngestResult(complete_write(scorecard, needs_rescoring), "replaced" if previous else "created")

    def prepare_attempts(self, harness: HarnessSpec, prices: PriceTable) -> list[PreparedAttempt]:
        if self.pricing_inputs != (harness, prices):
            self.attempts = prepare_attempts(self.request.attempts or [], harness, prices)
            self.pricing_inputs = (harness, prices)
        return self.attempts

    def find_existing_runs(self) -> ExistingRuns:
        return find_existing_runs(self.actor.workspace, self.header, self.digest, self.idempotency_key, self.params)

    def reload_existing_runs(self, expected: ExistingRuns) -> ExistingRuns:
        existing = self.find_existing_runs()
        if existing != expected or existing.progress != expected.progress:
            raise WriteConflictError
        return existing

    def link_idempotency_key(self, scorecard: Scorecard, existing: ExistingRuns) -> None:
        """Make the request's key refer to a run that the request did not create."""
        if self.idempotency_key is not None:
            with lock_workspace(self.actor.workspace):
                self.reload_existing_runs(existing)
                save_idempotency_key(scorecard, self.digest, self.idempotency_key)
