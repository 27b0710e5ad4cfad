"""Loads each pair's newest or oldest runs, without the partial runs that a complete run supersedes."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from datetime import datetime
from operator import attrgetter

from leaderboard.domain.scope import DatasetScope, build_row_candidates
from leaderboard.domain.series import RunsByPair, SeriesRun, get_series_recency_key
from leaderboard.domain.summaries import GroupSummary, RunSummary
from leaderboard.schemas.common import RunLimit
from leaderboard.storage.runs import HistoryEnd, load_group_runs, take_from_end
from leaderboard.storage.scope import load_aggregates

_READ_GROWTH_FACTOR = 8


class SeriesLoader:
    """Loads the runs for which `is_usable` is true."""

    def __init__(self, scope: DatasetScope, is_usable: Callable[[RunSummary], bool]) -> None:
        self._scope, self._is_usable = scope, is_usable
        aggregates = load_aggregates(scope, scope.metric)
        self._rows, self.spec = build_row_candidates(scope, aggregates, attrgetter("row_key"), "mean")
        self.excluded = scope.build_excluded_counts(sum(row.superseded_run_count for row in self._rows.values()))

    def load_runs(
        self, limit: RunLimit, end: HistoryEnd, time_filters: Mapping[str, datetime] | None = None
    ) -> RunsByPair:
        """`time_filters` are lookups on `created_at`."""
        runs_by_pair: RunsByPair = defaultdict(list)
        for group, series_runs in self._load_by_group(limit, end, time_filters).items():
            if series_runs:
                runs_by_pair[group.pair_key] += series_runs
        for pair_key, series_runs in runs_by_pair.items():
            series_runs.sort(key=get_series_recency_key)
            runs_by_pair[pair_key] = series_runs if limit == "all" else take_from_end(series_runs, limit, end)
        return dict(runs_by_pair)

    def _load_by_group(
        self, limit: RunLimit, end: HistoryEnd, time_filters: Mapping[str, datetime] | None
    ) -> dict[GroupSummary, list[SeriesRun]]:
        groups = self._scope.groups
        if limit == "all":
            runs_by_group = load_group_runs(groups, time_filters=time_filters)
            return {group: self._filter_runs(group, runs_by_group[group.id]) for group in groups}
        # Read slightly more than `limit`, and read further only in groups where too many runs were filtered out.
        result: dict[GroupSummary, list[SeriesRun]] = {}
        read_count = limit + 1
        while groups:
            runs_by_group = load_group_runs(groups, read_count, end, time_filters)
            result |= {group: self._filter_runs(group, runs_by_group[group.id]) for group in groups}
            groups = [
                group for group in groups if len(result[group]) < limit and len(runs_by_group[group.id]) == read_count
            ]
            read_count *= _READ_GROWTH_FACTOR
        return result

    def _filter_runs(self, group: GroupSummary, runs: list[RunSummary]) -> list[SeriesRun]:
        series_runs = [
            SeriesRun(run, group, self._scope.is_partial_run(group, run, self.spec.scale))
            for run in filter(self._is_usable, runs)
        ]
        if self._rows[group.row_key].complete:
            return [series_run for series_run in series_runs if not series_run.is_partial]
        return series_runs
