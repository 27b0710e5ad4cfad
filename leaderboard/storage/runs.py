"""Loads runs and their score columns. Primary keys passed here must come from the workspace's own groups or runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import batched
from typing import Literal
from uuid import UUID

from django.db.models import OuterRef, Q, QuerySet, Subquery

from everdict.db import MAX_IN_LIST_SIZE, RowReader
from everdict.workspaces.models import Workspace
from leaderboard.domain.score_matrix import ScoreMatrix
from leaderboard.domain.summaries import GroupSummary, RunSummary, get_recency_key
from scorecards.domain.blobs import KEYS_BLOB, get_metric_blob_name
from scorecards.domain.columns import AttemptKeys
from scorecards.models import RunGroup, Scorecard
from scorecards.schemas.attempts import ModelUsage
from scorecards.storage.blobs import load_blobs
from scorecards.storage.runs import SCORECARD_READER, ScorecardValues

type HistoryEnd = Literal["newest", "oldest"]

_MAX_RANGES_PER_QUERY = 400  # SQLite limits the depth of an expression to 1,000
_SUMMARY_READER = RowReader(Scorecard, RunSummary)


def to_run_summary(scorecard: Scorecard | ScorecardValues) -> RunSummary:
    return RunSummary._make(getattr(scorecard, name) for name in RunSummary._fields)


def _load_summaries(queryset: QuerySet[Scorecard]) -> Iterable[RunSummary]:
    return map(RunSummary._make, queryset.values_list(*RunSummary._fields))


def load_runs_by_id(scorecard_ids: Iterable[int]) -> dict[int, RunSummary]:
    return {run.id: run for run in _SUMMARY_READER.fetch_in("id", scorecard_ids)}


def load_scorecards_by_uuid(workspace: Workspace, uuids: Iterable[UUID]) -> list[ScorecardValues]:
    hex_ids = (uuid.hex for uuid in uuids)  # the spelling that both databases accept
    return SCORECARD_READER.fetch_in("uuid", hex_ids, "workspace_id = %s AND NOT staged", [workspace.pk])


def load_group_runs(
    groups: Sequence[GroupSummary],
    limit: int | None = None,
    end: HistoryEnd = "newest",
    time_filters: Mapping[str, datetime] | None = None,
) -> defaultdict[int, list[RunSummary]]:
    """Return each group's runs by group id, oldest first. `limit` keeps that many from `end`."""
    runs_by_group: defaultdict[int, list[RunSummary]] = defaultdict(list)
    queryset = Scorecard.objects.filter(**(time_filters or {}))
    for condition in _build_group_conditions(queryset, groups, limit, end):
        for run in sorted(_load_summaries(queryset.filter(condition)), key=get_recency_key):
            runs_by_group[run.group_id].append(run)
    if limit is not None:  # runs with the cutoff's timestamp can exceed the limit
        for group_id, runs in runs_by_group.items():
            runs_by_group[group_id] = take_from_end(runs, limit, end)
    return runs_by_group


def take_from_end[T](oldest_first: list[T], limit: int, end: HistoryEnd) -> list[T]:
    return oldest_first[-limit:] if end == "newest" else oldest_first[:limit]


def _build_group_conditions(
    queryset: QuerySet[Scorecard], groups: Sequence[GroupSummary], limit: int | None, end: HistoryEnd
) -> Iterator[Q]:
    """Select an index range of each group that has more than `limit` runs, and all runs of the other groups."""
    cutoffs: dict[int, datetime] = {}
    ordering, lookup = ("-created_at", "created_at__gte") if end == "newest" else ("created_at", "created_at__lte")
    if limit is not None:
        group_runs = queryset.filter(group=OuterRef("pk")).order_by(ordering)
        cutoff_query = Subquery(group_runs.values("created_at")[limit - 1 : limit])
        for group_ids in batched((group.id for group in groups if group.run_count > limit), MAX_IN_LIST_SIZE):
            rows = RunGroup.objects.filter(pk__in=group_ids).values_list("pk", cutoff_query)
            cutoffs |= {group_id: cutoff for group_id, cutoff in rows if cutoff}
    for group_ids in batched((group.id for group in groups if group.id not in cutoffs), MAX_IN_LIST_SIZE):
        yield Q(group_id__in=group_ids)
    for batch in batched(cutoffs.items(), _MAX_RANGES_PER_QUERY):
        yield Q(*(Q(("group_id", group_id), (lookup, cutoff)) for group_id, cutoff in batch), _connector=Q.OR)


def load_score_matrix(
    runs: Sequence[RunSummary], metrics: Collection[str | None], *, extra_blobs: Sequence[str] = ()
) -> ScoreMatrix:
    scorecard_ids = [run.id for run in runs if not run.summary_only]
    representative_ids = {run.attempt_keys_hash: run.id for run in runs if not run.summary_only}
    names = [get_metric_blob_name(metric) for metric in metrics if metric] + [*extra_blobs]
    if len(scorecard_ids) <= 2 * len(representative_ids):
        blobs = load_blobs(scorecard_ids, [*names, KEYS_BLOB])
    else:  # most runs have identical keys, so a second query reads less
        blobs = load_blobs(scorecard_ids, names) | load_blobs(representative_ids.values(), [KEYS_BLOB])
    keys_by_hash = {
        keys_hash: AttemptKeys.from_bytes(blobs[scorecard_id, KEYS_BLOB])
        for keys_hash, scorecard_id in representative_ids.items()
    }
    return ScoreMatrix(keys_by_hash, blobs)


def load_usage_by_model(scorecard_ids: Iterable[int]) -> dict[int, list[ModelUsage]]:
    return {
        scorecard_id: breakdown
        for batch in batched(scorecard_ids, MAX_IN_LIST_SIZE)
        for scorecard_id, breakdown in Scorecard.objects.filter(pk__in=batch).values_list("pk", "usage_by_model")
        if breakdown
    }
