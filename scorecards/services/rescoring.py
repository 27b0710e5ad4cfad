"""Scores stored runs again from their stored attempts, after an edit or a change of rules or model settings.

Each batch is scored outside the workspace lock and saved in its own transaction. `Dataset.needs_rescoring` stays set
until the last one, so an interrupted job resumes at the next start, read, rule change or backfill.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import RLock
from typing import NamedTuple

from django.db.models import QuerySet

from everdict.core.errors import UnavailableError
from everdict.db import fetch_rows, is_in_snapshot, read_snapshot
from everdict.workspaces.models import Workspace
from everdict.workspaces.services.access import lock_workspace
from scorecards.domain.attempts import reprice_attempt
from scorecards.domain.scoring import ScoredRun, ScoringContext, score_run
from scorecards.models import Dataset, Repricing, Scorecard
from scorecards.schemas.attempts import AttemptRecord
from scorecards.schemas.runs import RunStatus
from scorecards.storage.attempts import iterate_attempts, load_records, save_records
from scorecards.storage.dataset_rules import filter_stale_runs, load_scoring_context, refresh_dataset_rules
from scorecards.storage.runs import has_current_scores, list_reported_metrics, load_current_header, save_rescored_runs

logger = logging.getLogger(__name__)

MAX_BATCH_RUNS = 100
MAX_BATCH_ATTEMPTS = 50_000
MAX_WAIT_SECONDS = 10

_UNFINISHED_SQL = "SELECT 1 FROM scorecards_dataset WHERE workspace_id = %s AND needs_rescoring LIMIT 1"
_locks_by_workspace: dict[int, RLock] = {}  # so that the threads of one process do not repeat each other's work


def resume_rescoring() -> None:
    """Finish the rescoring that an upgrade requested or that a killed process left."""
    for workspace in Workspace.objects.filter(datasets__needs_rescoring=True).distinct():
        rescore_stale_runs(workspace)


@contextmanager
def read_current_scores(workspace: Workspace) -> Iterator[None]:
    """Like `read_snapshot`, on a state in which no rescoring is unfinished, so that old and new scores never mix.

    Continues an unfinished rescoring first, and raises UnavailableError if that takes more than MAX_WAIT_SECONDS.
    """
    if is_in_snapshot():
        yield
        return
    deadline = time.monotonic() + MAX_WAIT_SECONDS
    while True:
        with read_snapshot():
            if not fetch_rows(_UNFINISHED_SQL, [workspace.pk]):
                yield
                return
        rescore_stale_runs(workspace, deadline)


def rescore_stale_runs(workspace: Workspace, deadline: float | None = None) -> None:
    """Rescore until no run of the workspace is stale. `deadline` is on the monotonic clock."""

    def check_deadline(*progress: int) -> None:
        if deadline is not None and time.monotonic() >= deadline:
            raise UnavailableError("the workspace's runs are being rescored after a change; try again shortly")

    lock = _locks_by_workspace.setdefault(workspace.pk, RLock())
    while not lock.acquire(timeout=0.1):
        check_deadline()
    try:
        while dataset := _find_stale_dataset(workspace):
            stale_runs = filter_stale_runs(dataset)
            if (run_count := stale_runs.count()) > MAX_BATCH_RUNS:
                logger.warning("Rescoring %d runs of dataset %d", run_count, dataset.pk)
            rescore_runs(workspace, stale_runs, check_deadline)
    finally:
        lock.release()


def _find_stale_dataset(workspace: Workspace) -> Dataset | None:
    with lock_workspace(workspace):
        return next(filter(refresh_dataset_rules, workspace.datasets.filter(needs_rescoring=True)), None)


def rescore_runs(
    workspace: Workspace,
    queryset: QuerySet[Scorecard],
    report_progress: Callable[[int, int], None] = lambda completed_count, total_count: None,
) -> int:
    """Rescore the finished runs in `queryset`, and return how many changed."""
    # Read the ids first, so that each batch is an index lookup instead of another scan.
    finished_runs = queryset.filter(workspace=workspace).exclude(status=RunStatus.RUNNING)
    attempt_counts = sorted(finished_runs.values_list("pk", "attempt_count"))
    completed_count = changed_count = 0
    for scorecard_ids in _split_into_batches(attempt_counts):
        changed_count += _rescore_batch(workspace, scorecard_ids)
        completed_count += len(scorecard_ids)
        report_progress(completed_count, len(attempt_counts))
    return changed_count


def _split_into_batches(attempt_counts: Sequence[tuple[int, int]]) -> Iterator[list[int]]:
    batch: list[int] = []
    batch_attempt_count = 0
    for scorecard_id, attempt_count in attempt_counts:
        batch.append(scorecard_id)
        batch_attempt_count += attempt_count
        if len(batch) == MAX_BATCH_RUNS or batch_attempt_count >= MAX_BATCH_ATTEMPTS:
            yield batch
            batch, batch_attempt_count = [], 0
    if batch:
        yield batch


class _Rescoring(NamedTuple):
    scorecard: Scorecard
    context: ScoringContext
    scored_run: ScoredRun
    repriced_records: list[AttemptRecord]


def _rescore_batch(workspace: Workspace, scorecard_ids: list[int]) -> int:
    results: dict[int, _Rescoring] = {}
    with read_snapshot():
        for scorecard in Scorecard.objects.filter(pk__in=scorecard_ids).select_related("group"):
            result = _score_stored_run(scorecard)
            if not has_current_scores(scorecard, result.scored_run, result.context.model_resolver):
                results[scorecard.pk] = result
    if not results:
        return 0
    with lock_workspace(workspace):
        # Skip a run whose rules, fields or attempts changed meanwhile: the write that changed them rescores it.
        updates = []
        for current in Scorecard.objects.filter(pk__in=results).select_related("group"):
            scorecard, context, scored_run, repriced_records = results[current.pk]
            if (
                _get_scoring_state(current) == _get_scoring_state(scorecard)
                and load_scoring_context(current) == context
            ):
                save_records(current, repriced_records)
                updates.append((current, scored_run))
        save_rescored_runs(updates, result.context.model_resolver)
    return len(updates)


def _get_scoring_state(scorecard: Scorecard) -> tuple[object, ...]:
    return scorecard.scored_roster_digest, scorecard.edits, scorecard.repricing


def _score_stored_run(scorecard: Scorecard) -> _Rescoring:
    header, context = load_current_header(scorecard), load_scoring_context(scorecard)
    header.restored = None  # resolve the models again, instead of keeping those of the export
    records, repriced_records = [], []
    if scorecard.repricing:
        keep_list_price = scorecard.repricing == Repricing.PRIVATE
        for stored, trace in iterate_attempts(scorecard):
            record = reprice_attempt(
                stored, trace, header.harness, context.price_table, keep_list_price=keep_list_price
            )
            records.append(record)
            if record != stored:
                repriced_records.append(record)
    elif not scorecard.summary_only:
        records = load_records(scorecard)
    error = scorecard.error if scorecard.status == RunStatus.FAILED else None
    scored_run = score_run(header, records, context, reported_summary=list_reported_metrics(scorecard), error=error)
    return _Rescoring(scorecard, context, scored_run, repriced_records)
