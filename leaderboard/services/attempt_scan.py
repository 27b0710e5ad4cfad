"""Reads the attempts that a query selects, newest run first, with bounded memory."""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from everdict.core.errors import FieldError, NotFoundError
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.attempt_rows import AttemptChunk, AttemptCursor
from leaderboard.domain.tags import CaseTags, describe_unmatched_tags, select_tagged_cases
from leaderboard.schemas.attempts import AttemptFilterParams
from leaderboard.schemas.common import ExcludedCounts
from leaderboard.storage.attempts import load_run_batch, load_score_tables
from leaderboard.storage.runs import load_scorecards_by_uuid, to_run_summary
from leaderboard.storage.scope import load_scope
from leaderboard.storage.tags import load_scope_tags
from scorecards.domain.columns import ScoreTable
from scorecards.domain.outcomes import build_outcome_mask, get_verdict_column
from scorecards.domain.scoring import select_case_metric
from scorecards.models import Scorecard
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.runs import ScorecardValues, to_run_response

PAGE_TIME_LIMIT_SECONDS = 2.0


class AttemptScan:
    """Create it inside a snapshot. Outside one, each batch of runs has its own, so a slow reader holds none."""

    def __init__(self, workspace: Workspace, params: AttemptFilterParams) -> None:
        self._workspace, self._params = workspace, params
        self.scope = scope = load_scope(workspace, params)
        self._named_runs = _load_named_runs(workspace, params)
        if self._named_runs:
            self._queryset = Scorecard.objects.filter(pk__in=[run.id for run in self._named_runs])
        else:
            self._queryset = Scorecard.objects.filter(group_id__in=[group.id for group in scope.groups])
        self._tagged_case_ids = select_tagged_cases(self.case_tags, params.tag) if params.tag else None
        self.metrics = sorted({*scope.metrics, *(item.metric for run in self._named_runs for item in run.summary)})
        self.excluded = ExcludedCounts() if self._named_runs else scope.build_excluded_counts(0)
        self.empty_reason = None if self._named_runs else scope.empty_reason
        if params.metric and self.metrics and params.metric not in self.metrics:
            raise FieldError("metric", f"no run has {params.metric!r}; the metrics are: {', '.join(self.metrics)}")
        if self._tagged_case_ids == set():
            self.empty_reason = self.empty_reason or describe_unmatched_tags(self.case_tags, params.tag)
        self._deadline = time.monotonic() + PAGE_TIME_LIMIT_SECONDS

    @cached_property
    def case_tags(self) -> CaseTags:
        return load_scope_tags(self.scope, [to_run_summary(run) for run in self._named_runs])

    @property
    def is_past_deadline(self) -> bool:
        return time.monotonic() >= self._deadline

    def get_response_fields(self) -> dict[str, Any]:
        """Return the fields of `AttemptScanResponse`, except `next`."""
        return {
            "dataset": self._params.dataset,
            "dataset_version": self.scope.version,
            "excluded": self.excluded,
            "excluded_cases": self.scope.excluded_case_count,
            "empty_reason": self.empty_reason,
        }

    def iterate_chunks(self, chunk_size: int, cursor_text: str | None = None) -> Iterator[AttemptChunk]:
        """Yield at least one chunk for each run, so that a caller can stop between runs without a selected attempt."""
        cursor = start = AttemptCursor.parse(cursor_text) if cursor_text else None
        while not self.empty_reason:
            with read_current_scores(self._workspace):
                scorecards = load_run_batch(self._queryset, cursor)
                tables = load_score_tables(scorecards)
            if not scorecards:
                return
            for scorecard, table in zip(scorecards, tables, strict=True):
                start_index = start.attempt_index if start and start.scorecard_pk == scorecard.id else 0
                yield from self._split_run(scorecard, table, start_index, chunk_size)
            cursor = AttemptCursor(scorecards[-1].created_at, scorecards[-1].id - 1, 0)

    def _split_run(
        self, scorecard: ScorecardValues, table: ScoreTable, start_index: int, chunk_size: int
    ) -> Iterator[AttemptChunk]:
        run, keys = to_run_response(scorecard), table.keys
        metric = self._params.metric or select_case_metric(run.summary, self.scope.metric or run.headline)
        is_lower_better = self.scope.config.directions.get(metric or "", False)
        headline = get_verdict_column(table, run.find_metric(metric), is_lower_better)
        mask = build_outcome_mask(table, headline, self._params.outcome)
        listed_ids = set(MASKER.unmask_names(self._params.case, keys.case_ids)) or None
        for case_ids in (listed_ids, self._tagged_case_ids):
            if case_ids is not None:
                mask &= np.array([case_id in case_ids for case_id in keys.case_ids], bool)[keys.case_indices]
        indices = np.flatnonzero(mask)
        indices = indices[indices >= start_index]
        for offset in range(0, len(indices) or 1, chunk_size):
            chunk_start = int(indices[offset]) if offset else start_index
            yield AttemptChunk(scorecard.id, run, table, headline, indices[offset : offset + chunk_size], chunk_start)


def _load_named_runs(workspace: Workspace, params: AttemptFilterParams) -> list[ScorecardValues]:
    runs = {run.uuid: run for run in load_scorecards_by_uuid(workspace, params.scorecard_id)}
    for run_id in params.scorecard_id:
        if run_id not in runs or runs[run_id].dataset != params.dataset:
            raise NotFoundError(f"scorecard {run_id} not found in the dataset {params.dataset}")
        if not runs[run_id].attempt_keys_hash:
            raise FieldError("scorecardId", f"{run_id} is still running, or has no per-case results")
    return list(runs.values())
