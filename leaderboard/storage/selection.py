"""Selects the runs that represent each leaderboard row."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from operator import attrgetter

from leaderboard.domain.pools import Pool
from leaderboard.domain.ranking import RowSelection
from leaderboard.domain.scope import DatasetScope, RowCandidate, build_row_candidates
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import GroupSummary, RunSummary
from leaderboard.schemas.common import ExcludedCounts, Window
from leaderboard.storage.pool_cache import PoolRequest, load_pools
from leaderboard.storage.runs import load_runs_by_id
from leaderboard.storage.scope import load_aggregates


@dataclass
class Selection:
    entries: list[RowSelection]
    spec: ScoreSpec
    excluded: ExcludedCounts


def get_row_key_function(by: str) -> Callable[[GroupSummary], Hashable]:
    """`by` is the leaderboard's parameter."""
    return attrgetter("pair_key" if by == "pair" else "row_key")


def select_runs(
    scope: DatasetScope,
    window: Window,
    get_row_key: Callable[[GroupSummary], Hashable],
    *,
    include_superseded: bool = False,
    prefer_attempts: bool = False,
) -> Selection:
    """`include_superseded` adds an entry for the partial runs of each row that also has a complete run.

    With `prefer_attempts`, a summary-only run represents a row only if no run with attempts has the metric.
    """
    aggregates = load_aggregates(scope, scope.metric)
    if prefer_attempts:
        aggregates = {key: [item for item in items if not item.summary_only] for key, items in aggregates.items()}
    rows, spec = build_row_candidates(scope, aggregates, get_row_key, window)
    candidates = list(rows.values())
    superseded_run_count = sum(candidate.superseded_run_count for candidate in candidates)
    if include_superseded:
        candidates += [RowCandidate(row.groups, partial=row.partial) for row in candidates if row.superseded_run_count]
        superseded_run_count = 0
    if window == "mean":
        pools = load_pools(scope, [PoolRequest(row.groups, not row.complete, spec.scale) for row in candidates])
    else:
        pools = [Pool.from_run(run) for run in _load_single_runs(candidates, window, spec)]

    groups_by_id = {group.id: group for group in scope.groups}
    entries = []
    for index, (candidate, pool) in enumerate(zip(candidates, pools, strict=True)):
        group, summary = groups_by_id[pool.newest_run.group_id], pool.find_metric(scope.metric)
        # Partial runs of different cases can add up to a complete pool.
        case_count = summary.get_case_count(spec.scale) if summary else pool.case_count
        is_partial = (
            index >= len(rows)
            or (not candidate.complete and any(run.stopped_early for run in pool.runs))
            or (
                not candidate.complete
                and scope.is_partial(group, pool.newest_run.dataset_size, case_count, pool.newest_run.summary_only)
            )
        )
        entries.append(RowSelection(pool, group, sum(member.run_count for member in candidate.groups), is_partial))
    return Selection(entries, spec, scope.build_excluded_counts(superseded_run_count))


def _load_single_runs(candidates: list[RowCandidate], window: Window, spec: ScoreSpec) -> list[RunSummary]:
    # Each of these fields of MetricAggregate is a tuple that ends with the scorecard's primary key.
    if window == "latest":
        get_run_key = attrgetter("newest")
    elif spec.lower_is_better:
        get_run_key = attrgetter("lowest_mean")  # the mean of a yes/no metric is its rate
    else:
        get_run_key = attrgetter("highest_pass_rate" if spec.scale == "passRate" else "highest_mean")
    scorecard_ids = []
    for candidate in candidates:
        aggregates = candidate.list_scale_sources(window) if spec.scale == "passRate" else candidate.scored
        scorecard_ids.append(max(map(get_run_key, aggregates))[-1] if aggregates else candidate.groups[-1].newest_id)
    runs_by_id = load_runs_by_id(scorecard_ids)
    return [runs_by_id[scorecard_id] for scorecard_id in scorecard_ids]
