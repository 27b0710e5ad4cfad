"""Pools for `window=mean`. Building one reads a row's whole history, so it is cached until the row changes."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from leaderboard.domain.pools import Pool, build_pool, needs_columns, select_poolable_runs
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.summaries import GroupSummary, RunSummary, get_recency_key
from leaderboard.storage.lru_cache import LRUCache
from leaderboard.storage.runs import load_group_runs, load_score_matrix
from scorecards.schemas.ingest import USAGE_METRICS
from scorecards.schemas.runs import Scale

_MAX_BATCH_ATTEMPTS = 1_000_000
_MAX_BATCH_POOLS = 100
_BYTES_PER_POOL, _BYTES_PER_RUN, _BYTES_PER_CASE = 2000, 450, 100

_pool_cache: LRUCache[Pool] = LRUCache(max_bytes=96 * 2**20)


class PoolRequest(NamedTuple):
    groups: Sequence[GroupSummary]
    is_partial: bool  # whether to pool the groups' partial runs or their complete runs
    scale: Scale  # decides which runs are partial

    def build_cache_key(self, scope: DatasetScope) -> Hashable:
        return scope.metric, self.scale, self.is_partial, scope.build_cache_key(self.groups)


def load_pools(scope: DatasetScope, requests: Sequence[PoolRequest]) -> list[Pool]:
    keys = [request.build_cache_key(scope) for request in requests]
    pools = {index: pool for index, key in enumerate(keys) if (pool := _pool_cache.get(key))}
    for batch in _split_into_batches({index: request for index, request in enumerate(requests) if index not in pools}):
        for index, pool in zip(batch, _build_pools(scope, [requests[index] for index in batch]), strict=True):
            size_bytes = _BYTES_PER_POOL + _BYTES_PER_RUN * len(pool.runs) + _BYTES_PER_CASE * len(pool.case_ids)
            _pool_cache.put(keys[index], pool, size_bytes)
            pools[index] = pool
    return [pools[index] for index in range(len(requests))]


def _split_into_batches(requests: dict[int, PoolRequest]) -> Iterator[list[int]]:
    """Yield the keys of `requests` in batches that bound memory use."""
    batch: list[int] = []
    attempt_count = 0
    for index, request in requests.items():
        batch.append(index)
        attempt_count += sum(group.run_count * group.max_case_count for group in request.groups)
        if attempt_count > _MAX_BATCH_ATTEMPTS or len(batch) == _MAX_BATCH_POOLS:
            yield batch
            batch, attempt_count = [], 0
    if batch:
        yield batch


def _build_pools(scope: DatasetScope, requests: list[PoolRequest]) -> Iterator[Pool]:
    metric = scope.metric or ""
    runs_by_group = load_group_runs(
        list({group.id: group for request in requests for group in request.groups}.values())
    )
    run_lists = [_select_pool_runs(scope, request, runs_by_group) for request in requests]
    multi_run_lists = [runs for runs in run_lists if len(runs) > 1]
    usage_metrics = [name for name in USAGE_METRICS if any(needs_columns(runs, name) for runs in multi_run_lists)]
    matrix = load_score_matrix([run for runs in multi_run_lists for run in runs], [metric, *usage_metrics])
    for runs in run_lists:
        pool = build_pool(runs, matrix, metric, USAGE_METRICS)
        if len(pool.runs_with_attempts) > 1:
            pool.case_ids, pool.case_means = matrix.compute_own_means(runs, metric)
        # Only the newest run's details are shown, so the cache omits those of the others.
        pool.runs = [*(run._replace(summary=(), models=None) for run in runs[:-1]), runs[-1]]
        yield pool


def _select_pool_runs(
    scope: DatasetScope, request: PoolRequest, runs_by_group: Mapping[int, list[RunSummary]]
) -> Sequence[RunSummary]:
    """A row in which no run has the metric is represented by its newest run."""
    eligible = [
        run
        for group in request.groups
        for run in runs_by_group[group.id]
        if run.find_metric(scope.metric) and scope.is_partial_run(group, run, request.scale) == request.is_partial
    ]
    return select_poolable_runs(sorted(eligible, key=get_recency_key) or runs_by_group[request.groups[-1].id][-1:])
