"""Keeps the run group tables consistent with the runs. Callers hold the workspace lock."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from django.db.models import FETCH_RAISE, Max, QuerySet

from everdict.core.serialization import encode_json
from everdict.core.utils import compute_digest, to_microseconds
from everdict.db import fetch_rows, insert_rows
from everdict.workspaces.models import Workspace
from scorecards.domain.aggregates import (
    ALL_RUNS_METRIC,
    AggregateRepair,
    MetricAggregate,
    RecencyKey,
    add_run,
    decode_aggregates,
    encode_aggregates,
    subtract_run,
)
from scorecards.domain.model_ids import UNKNOWN_MODEL, ModelResolver
from scorecards.models import GroupMetric, RunGroup, Scorecard
from scorecards.schemas.ingest import DERIVED_METRICS
from scorecards.schemas.runs import MetricSummary

type AggregatesByMetric = defaultdict[str, list[MetricAggregate]]

_AGGREGATES_SQL = "SELECT metric, tallies FROM scorecards_standing WHERE group_id = %s"
_FIRST_PAGE_SIZE, _MAX_PAGE_SIZE = 8, 2000
_AGGREGATED_FIELDS = (
    "created_at",
    "case_count",
    "off_roster_case_count",
    "dataset_size",
    "summary_only",
    "stopped_early",
    "summary",
    "headline",
)


def _build_group_key(scorecard: Scorecard, resolver: ModelResolver) -> dict[str, str | bool]:
    # The values are hashed in this order into the stored `key_hash`.
    key: dict[str, str | bool] = {
        "dataset_version": scorecard.dataset_version,
        "harness_id": scorecard.harness_id,
        "harness_version": scorecard.harness_version,
        "variant": scorecard.variant,
        "model_key": scorecard.model_key,
        "is_multi_model": scorecard.is_multi_model,
        "judge_key": resolver.get_key(scorecard.judge_model),
    }
    return key | {"hidden": True} if scorecard.hidden else key


def _hash_group_key(key: dict[str, str | bool]) -> str:
    return compute_digest(encode_json(list(key.values())))


def get_or_create_group(dataset_id: int, scorecard: Scorecard, resolver: ModelResolver) -> RunGroup:
    key = _build_group_key(scorecard, resolver)
    return RunGroup.objects.get_or_create(dataset_id=dataset_id, key_hash=_hash_group_key(key), defaults=key)[0]


def is_in_current_group(scorecard: Scorecard, resolver: ModelResolver) -> bool:
    return scorecard.group is None or scorecard.group.key_hash == _hash_group_key(_build_group_key(scorecard, resolver))


def add_runs(group: RunGroup, scorecards: Iterable[Scorecard]) -> None:
    _save_aggregates(group, _load_aggregates(group), added=scorecards)


def move_runs(removed: Sequence[Scorecard], added: Sequence[Scorecard] = ()) -> None:
    """Update the groups after runs were deleted, rescored or regrouped, and delete the groups that are empty.

    `removed` holds the runs as they were counted, and `added` as they are now stored.
    """
    changes: defaultdict[int, tuple[list[Scorecard], list[Scorecard]]] = defaultdict(lambda: ([], []))
    for index, scorecards in enumerate((removed, added)):
        for scorecard in scorecards:
            if scorecard.group_id:
                changes[scorecard.group_id][index].append(scorecard)
    for group in RunGroup.objects.filter(pk__in=changes):
        group_removed, group_added = changes[group.pk]
        aggregates = _load_aggregates(group)
        for scorecard in group_removed:
            for metric, run in _iterate_run_aggregates(scorecard):
                subtract_run(aggregates[metric], run)
        aggregates = defaultdict(list, {metric: items for metric, items in aggregates.items() if items})
        if group_removed:
            _repair_group(group, aggregates, {run.pk for run in group_removed}, {run.pk for run in group_added})
        _save_aggregates(group, aggregates, added=group_added)


def _repair_group(group: RunGroup, aggregates: AggregatesByMetric, removed_ids: set[int], added_ids: set[int]) -> None:
    """Replace the references to removed runs. This usually reads only the group's newest few runs."""
    repairs = {
        (metric, aggregate.key): AggregateRepair(aggregate, removed_ids)
        for metric, items in aggregates.items()
        for aggregate in items
    }
    if group.newest_id in removed_ids:
        group.newest_at = group.newest_id = 0
    scorecards = Scorecard.objects.filter(group=group).only(*_AGGREGATED_FIELDS).fetch_mode(FETCH_RAISE)
    remaining_runs = (run for run in _iterate_newest_first(scorecards) if run.pk not in added_ids)
    while not (group.newest_id and all(repair.is_complete for repair in repairs.values())):
        if (scorecard := next(remaining_runs, None)) is None:
            return
        _update_newest_run(group, scorecard)
        for metric, run in _iterate_run_aggregates(scorecard):
            repairs[metric, run.key].add_run(run)


def _iterate_newest_first(scorecards: QuerySet[Scorecard]) -> Iterator[Scorecard]:
    page_size, older = _FIRST_PAGE_SIZE, scorecards
    while page := list(older.order_by("-created_at", "-pk")[:page_size]):
        yield from page
        last = page[-1]
        older = scorecards.filter(created_at__lte=last.created_at).exclude(created_at=last.created_at, pk__gte=last.pk)
        page_size = min(4 * page_size, _MAX_PAGE_SIZE)


def _update_newest_run(group: RunGroup, scorecard: Scorecard) -> None:
    if _get_recency_key(scorecard) > (group.newest_at, group.newest_id):
        group.newest_at, group.newest_id = _get_recency_key(scorecard)
        # A run with only usage metrics does not influence the leaderboard's default metric.
        has_scores = any(summary.metric not in DERIVED_METRICS for summary in scorecard.summary)
        group.headline = scorecard.headline if has_scores else ""


def list_harness_ids(workspace: Workspace) -> list[str]:
    """Return the most recently run harness first."""
    rows = RunGroup.objects.filter(dataset__workspace=workspace).values_list("harness_id")
    return [harness_id for harness_id, _ in rows.annotate(newest=Max("newest_at")).order_by("-newest")]


def list_model_keys(workspace: Workspace) -> list[str]:
    groups = RunGroup.objects.filter(dataset__workspace=workspace, is_multi_model=False)
    return sorted({key or UNKNOWN_MODEL for key in groups.values_list("model_key", flat=True).distinct()})


def _generate_revision() -> int:
    return secrets.randbits(63)


def _get_recency_key(scorecard: Scorecard) -> RecencyKey:
    return to_microseconds(scorecard.created_at), scorecard.pk


def _iterate_run_aggregates(scorecard: Scorecard) -> Iterator[tuple[str, MetricAggregate]]:
    recency = _get_recency_key(scorecard)
    all_runs = MetricSummary(metric=ALL_RUNS_METRIC, count=scorecard.case_count, mean=None, pass_rate=None, unscored=0)
    for summary in (all_runs, *scorecard.summary):
        # A run with no case on the roster has no score, but still counts as a partial run.
        if summary.count or scorecard.off_roster_case_count:
            yield (
                summary.metric,
                MetricAggregate.from_run(
                    summary, scorecard.dataset_size, scorecard.summary_only, recency, scorecard.stopped_early
                ),
            )


def _load_aggregates(group: RunGroup) -> AggregatesByMetric:
    rows = fetch_rows(_AGGREGATES_SQL, [group.pk]) if group.run_count else ()
    return defaultdict(list, {metric: decode_aggregates(data) for metric, data in rows})


def _save_aggregates(group: RunGroup, aggregates: AggregatesByMetric, added: Iterable[Scorecard] = ()) -> None:
    """Store `aggregates` plus the runs in `added` as the group's state."""
    for scorecard in added:
        for metric, run in _iterate_run_aggregates(scorecard):
            add_run(aggregates[metric], run)
        _update_newest_run(group, scorecard)
    if not aggregates:
        group.delete()
        return
    if group.run_count:
        GroupMetric.objects.filter(group=group).delete()
    rows = [(group.pk, metric, encode_aggregates(items)) for metric, items in aggregates.items()]
    insert_rows(GroupMetric, {"group_id": "int8", "metric": "text", "tallies": "bytea"}, rows)
    group.run_count = sum(aggregate.run_count for aggregate in aggregates[ALL_RUNS_METRIC])
    group.max_case_count = max(
        (aggregate.scored_case_count for aggregate in aggregates[ALL_RUNS_METRIC] if not aggregate.stopped_early),
        default=0,
    )
    group.metrics = encode_json(sorted(aggregates.keys() - {ALL_RUNS_METRIC})).decode()
    group.revision = _generate_revision()
    group.save(
        update_fields=["run_count", "max_case_count", "newest_at", "newest_id", "headline", "metrics", "revision"]
    )
