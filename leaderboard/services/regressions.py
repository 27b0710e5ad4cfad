"""Lists a dataset's recent regressions, as its trend marks them."""

from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from operator import attrgetter

from msgspec.structs import asdict

from everdict.core.serialization import encode_json
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import GroupSummary
from leaderboard.schemas.common import DatasetParams
from leaderboard.schemas.overview import REGRESSION_DAYS, Regression
from leaderboard.schemas.trend import TrendParams, TrendResponse, TrendSeries
from leaderboard.services.trend import build_trend
from leaderboard.storage.lru_cache import LRUCache

type HarnessKey = tuple[str, str]  # (harness id, variant)

_get_harness_key = attrgetter("harness_id", "variant")

_RUNS_PER_PAIR = 5
_BYTES_PER_GROUP, _BYTES_PER_REGRESSION = 200, 500

_regression_cache: LRUCache[list[Regression]] = LRUCache(max_bytes=8 * 2**20)


def list_regressions(scope: DatasetScope, spec: ScoreSpec, params: DatasetParams) -> list[Regression]:
    """Call it in the snapshot that loaded `scope` from `params`."""
    since = datetime.combine(datetime.now(UTC) - timedelta(days=REGRESSION_DAYS), time.min, UTC)
    trend_params = TrendParams(**asdict(params), since=since.isoformat(), last=_RUNS_PER_PAIR)
    query_key = scope.version, spec, scope.resolver, encode_json([scope.config.directions, trend_params])
    recent_harnesses = {_get_harness_key(group) for group in scope.groups if group.newest_at >= since.timestamp() * 1e6}
    # A model change compares a run with one that the filters may exclude, so a key covers all of a harness's groups.
    groups_by_harness: dict[HarnessKey, list[GroupSummary]] = {harness: [] for harness in sorted(recent_harnesses)}
    for group in scope.all_groups:
        if (harness := _get_harness_key(group)) in groups_by_harness:
            groups_by_harness[harness].append(group)
    cache_keys = {harness: (scope.build_cache_key(groups), query_key) for harness, groups in groups_by_harness.items()}
    results = {harness: _regression_cache.get(cache_key) for harness, cache_key in cache_keys.items()}
    if stale_harnesses := {harness for harness, regressions in results.items() if regressions is None}:
        stale_groups = [group for group in scope.groups if _get_harness_key(group) in stale_harnesses]
        trend = build_trend(replace(scope, groups=stale_groups), trend_params, spec=spec)
        found = [regression for series in trend.series if (regression := _find_regression(trend, series))]
        for harness in stale_harnesses:
            regressions = [item for item in found if (item.harness.id, item.harness.variant or "") == harness]
            size_bytes = _BYTES_PER_GROUP * len(groups_by_harness[harness]) + _BYTES_PER_REGRESSION * len(regressions)
            _regression_cache.put(cache_keys[harness], regressions, size_bytes)
            results[harness] = regressions
    return [regression for regressions in results.values() for regression in regressions or ()]


def _find_regression(trend: TrendResponse, series: TrendSeries) -> Regression | None:
    """Return the pair's newest regression, unless its newest run has recovered at least half of the loss."""
    points = [point for point in series.points if not point.partial]
    point = next((point for point in reversed(points) if point.regressed), None)
    if point is None:
        return None
    assert point.baseline_id and point.delta_vs_baseline
    recovered_fraction = ((point.score or 0) - (points[-1].score or 0)) / point.delta_vs_baseline
    if recovered_fraction >= 0.5:
        return None
    return Regression(
        dataset=trend.dataset,
        harness=point.harness,
        model=series.model,
        system=series.system,
        scorecard_id=point.scorecard_id,
        baseline_id=point.baseline_id,
        created_at=point.created_at,
        delta=point.delta_vs_baseline,
    )
