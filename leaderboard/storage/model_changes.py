"""Loads model changes from a harness's whole history on a dataset, so that no filter can add or hide one."""

from collections.abc import Iterator, Sequence
from itertools import batched

from django.db.models import Max, Min, QuerySet

from everdict.db import MAX_IN_LIST_SIZE
from leaderboard.domain.model_changes import (
    ModelPeriod,
    TimelineRun,
    could_have_changes,
    find_model_changes,
    is_sequential,
)
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.summaries import GroupSummary
from leaderboard.storage.lru_cache import LRUCache
from scorecards.models import Scorecard

_RUN_FIELDS = ("group_id", "declared_model", "dataset_size", "case_count")
_BYTES_PER_GROUP, _BYTES_PER_CHANGE = 200, 100

_change_cache: LRUCache[dict[int, int]] = LRUCache(max_bytes=8 * 2**20)


def load_model_changes(scope: DatasetScope) -> dict[int, int]:
    """Map scorecard primary keys to the run that each changed from. Only complete runs with an observed model count."""
    changes: dict[int, int] = {}
    for groups in _list_groups_by_harness(scope):
        cache_key = scope.build_cache_key(groups), scope.resolver
        if (harness_changes := _change_cache.get(cache_key)) is None:
            harness_changes = _load_harness_changes(scope, groups)
            size_bytes = _BYTES_PER_GROUP * len(groups) + _BYTES_PER_CHANGE * len(harness_changes)
            _change_cache.put(cache_key, harness_changes, size_bytes)
        changes |= harness_changes
    return changes


def _list_groups_by_harness(scope: DatasetScope) -> list[list[GroupSummary]]:
    """Return all groups of each selected harness and variant that has run more than one model."""
    groups_by_harness: dict[tuple[str, str], list[GroupSummary]] = {
        (group.harness_id, group.variant): [] for group in scope.groups
    }
    for group in scope.all_groups:
        if not group.is_multi_model and (group.harness_id, group.variant) in groups_by_harness:
            groups_by_harness[group.harness_id, group.variant].append(group)
    return [groups for groups in groups_by_harness.values() if len({group.model_key for group in groups}) > 1]


def _load_harness_changes(scope: DatasetScope, groups: Sequence[GroupSummary]) -> dict[int, int]:
    groups_by_id, get_key = {group.id: group for group in groups}, scope.resolver.get_key
    querysets = list(_filter_observed_runs(list(groups_by_id)))
    period_rows = (
        row
        for runs in querysets
        for row in runs.values_list(*_RUN_FIELDS).annotate(Min("created_at"), Max("created_at"))
    )
    periods = [
        ModelPeriod(get_key(declared_model), groups_by_id[group_id].model_key, first_at, last_at)
        for group_id, declared_model, dataset_size, case_count, first_at, last_at in period_rows
        if not scope.is_partial(groups_by_id[group_id], dataset_size, case_count, summary_only=False)
    ]
    if not could_have_changes(periods):
        return {}
    timeline_rows = sorted(row for runs in querysets for row in runs.values_list("created_at", "pk", *_RUN_FIELDS))
    timeline = [
        TimelineRun(scorecard_id, get_key(declared_model), groups_by_id[group_id].model_key)
        for _, scorecard_id, group_id, declared_model, dataset_size, case_count in timeline_rows
        if not scope.is_partial(groups_by_id[group_id], dataset_size, case_count, summary_only=False)
    ]
    return find_model_changes(timeline, has_sequential_models=is_sequential(periods))


def _filter_observed_runs(group_ids: Sequence[int]) -> Iterator[QuerySet[Scorecard]]:
    for batch in batched(group_ids, MAX_IN_LIST_SIZE):
        yield Scorecard.objects.filter(group_id__in=batch, stopped_early=False, models__observed__0__isnull=False)
