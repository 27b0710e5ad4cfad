"""Scores over time, with one series per pair."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import batched
from typing import NamedTuple
from uuid import UUID

import numpy as np

from everdict.core.errors import FieldError, NotFoundError
from everdict.core.params import parse_datetime
from everdict.workspaces.models import Workspace
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.series import RunsByPair, SeriesRun, build_series_label, get_series_recency_key
from leaderboard.domain.significance import PairedDifferences
from leaderboard.domain.summaries import PairKey, RunSummary, select_model_names
from leaderboard.domain.verdicts import classify_change, has_enough_shared_cases
from leaderboard.schemas.trend import TrendParams, TrendPoint, TrendResponse, TrendSeries
from leaderboard.storage.model_changes import load_model_changes
from leaderboard.storage.runs import load_runs_by_id, load_score_matrix, to_run_summary
from leaderboard.storage.scope import load_scope
from leaderboard.storage.series import SeriesLoader
from scorecards.schemas.runs import RunStatus
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.runs import get_scorecard

_BATCH_SCORE_COUNT = 100_000  # scores per batch of comparisons: few enough to stay in the CPU cache
_MAX_MATRIX_CELLS = 20 * _BATCH_SCORE_COUNT


class Baseline(NamedTuple):
    run: RunSummary
    dataset_version: str


class PointComparison(NamedTuple):
    baseline_id: UUID | None = None
    delta: float | None = None
    has_regressed: bool = False


def get_trend(workspace: Workspace, params: TrendParams) -> TrendResponse:
    with read_current_scores(workspace):
        return build_trend(load_scope(workspace, params), params, _load_fixed_baseline(workspace, params))


def build_trend(
    scope: DatasetScope, params: TrendParams, fixed_baseline: Baseline | None = None, spec: ScoreSpec | None = None
) -> TrendResponse:
    """Call it in the snapshot that loaded `scope`. By default, the displayed runs decide `spec`."""
    since, until = parse_datetime("from", params.since), parse_datetime("to", params.until, end_of_day=True)
    loader = SeriesLoader(scope, lambda run: run.find_metric(scope.metric) is not None)
    displayed_by_pair, preceding_by_pair = _load_series(loader, params, since, until)
    preceding_by_pair = {
        pair_key: _skip_partial_baseline(scope, item, params, since) for pair_key, item in preceding_by_pair.items()
    }
    displayed_runs = [series_run for series_runs in displayed_by_pair.values() for series_run in series_runs]
    changed_from = _load_changed_from(scope, displayed_runs)
    run_pairs = [
        (baseline, series_run)
        for pair_key, series_runs in displayed_by_pair.items()
        for series_run, pair_baseline in _pair_with_baselines(preceding_by_pair.get(pair_key), series_runs, params)
        if (baseline := fixed_baseline or _choose_baseline(pair_baseline, changed_from.get(series_run.run.id), params))
        and baseline.run.id != series_run.run.id
    ]
    summaries = (series_run.run.find_metric(scope.metric) for series_run in displayed_runs)
    spec = spec or ScoreSpec.from_summaries(scope.metric, summaries, scope.config.directions)
    comparisons = _compare_with_baselines(run_pairs, spec)
    previous_models = {run_id: baseline.run.primary_model for run_id, baseline in changed_from.items()}
    model_names = select_model_names((runs[-1].group, runs[-1].run) for runs in displayed_by_pair.values())
    series = [
        TrendSeries(
            **build_series_label(series_runs[-1].group, model_names),
            points=[
                _build_point(
                    item, spec, comparisons.get(item.run.id, PointComparison()), previous_models.get(item.run.id)
                )
                for item in series_runs
            ],
        )
        for series_runs in displayed_by_pair.values()
    ]
    return TrendResponse(
        dataset=params.dataset,
        dataset_version=scope.version,
        metric=spec.metric,
        scale=spec.scale,
        lower_is_better=spec.lower_is_better,
        baseline=params.baseline,
        excluded=loader.excluded,
        excluded_cases=scope.excluded_case_count,
        empty_reason=None if series else scope.empty_reason or "No run in this period has the metric.",
        series=sorted(series, key=lambda item: (item.label.casefold(), item.key)),
    )


def _load_series(
    loader: SeriesLoader, params: TrendParams, since: datetime | None, until: datetime | None
) -> tuple[RunsByPair, dict[PairKey, SeriesRun]]:
    """Return the displayed runs, and the baseline of each pair's first one, which `last` and `from` may hide."""
    bounds = {"created_at__gte": since, "created_at__lte": until}
    time_filters = {lookup: timestamp for lookup, timestamp in bounds.items() if timestamp}
    if params.last == "all":
        displayed, preceding = loader.load_runs("all", "newest", time_filters), {}
    else:
        newest = loader.load_runs(params.last + 1, "newest", time_filters)
        displayed = {pair_key: runs[-params.last :] for pair_key, runs in newest.items()}
        preceding = {pair_key: runs for pair_key, runs in newest.items() if len(runs) > params.last}
    if params.baseline == "first" and preceding:
        preceding = loader.load_runs(1, "oldest", time_filters)
    elif params.baseline == "previous" and since:
        preceding = loader.load_runs(1, "newest", {"created_at__lt": since}) | preceding
    return displayed, {pair_key: runs[0] for pair_key, runs in preceding.items()}


def _skip_partial_baseline(
    scope: DatasetScope, baseline: SeriesRun, params: TrendParams, since: datetime | None
) -> SeriesRun:
    """Return the complete run of the same pair that replaces a partial `baseline`, if there is one."""
    if not baseline.is_partial:
        return baseline
    pair_key = baseline.group.pair_key
    groups = {group.id: group for group in scope.groups if group.pair_key == pair_key}
    scale = ScoreSpec.from_summaries(scope.metric, [baseline.run.find_metric(scope.metric)], {}).scale
    loader = SeriesLoader(
        replace(scope, groups=list(groups.values())),
        lambda run: bool(run.find_metric(scope.metric)) and not scope.is_partial_run(groups[run.group_id], run, scale),
    )
    if params.baseline == "first":
        runs = loader.load_runs(1, "oldest", {"created_at__gte": since} if since else None)
    else:
        runs = loader.load_runs(1, "newest", {"created_at__lte": baseline.run.created_at})
    return runs.get(pair_key, [baseline])[0]


def _load_changed_from(scope: DatasetScope, series_runs: list[SeriesRun]) -> dict[int, Baseline]:
    """Return the harness's previous run for each of `series_runs` whose model changed."""
    changes = load_model_changes(scope)
    previous_ids = {item.run.id: changes[item.run.id] for item in series_runs if item.run.id in changes}
    runs_by_id = load_runs_by_id(set(previous_ids.values()))
    versions = {group.id: group.dataset_version for group in scope.all_groups}
    return {
        run_id: Baseline(runs_by_id[previous_id], versions[runs_by_id[previous_id].group_id])
        for run_id, previous_id in previous_ids.items()
    }


def _load_fixed_baseline(workspace: Workspace, params: TrendParams) -> Baseline | None:
    if params.baseline in ("first", "previous"):
        return None
    try:
        scorecard = get_scorecard(workspace, UUID(params.baseline))
    except ValueError:
        raise FieldError("baseline", "must be first, previous or a scorecard id") from None
    except NotFoundError:
        raise NotFoundError(f"baseline: scorecard {params.baseline} not found", field="baseline") from None
    if scorecard.dataset != params.dataset or scorecard.status != RunStatus.SUCCEEDED:
        raise FieldError("baseline", "must be a run of this dataset that succeeded")
    return Baseline(to_run_summary(scorecard), scorecard.dataset_version)


def _pair_with_baselines(
    preceding: SeriesRun | None, displayed: list[SeriesRun], params: TrendParams
) -> Iterator[tuple[SeriesRun, Baseline | None]]:
    """Yield each run with the first or the previous run of its own pair. A complete run takes precedence."""
    is_before = preceding is not None and get_series_recency_key(preceding) < get_series_recency_key(displayed[0])
    baseline = preceding if is_before else None
    for series_run in displayed:
        is_replaced = baseline is None or (baseline.is_partial and not series_run.is_partial)
        yield series_run, _to_baseline(baseline) if baseline and not is_replaced else None
        if is_replaced or (params.baseline == "previous" and baseline and baseline.is_partial == series_run.is_partial):
            baseline = series_run


def _to_baseline(series_run: SeriesRun) -> Baseline:
    return Baseline(series_run.run, series_run.group.dataset_version)


def _choose_baseline(in_pair: Baseline | None, changed_from: Baseline | None, params: TrendParams) -> Baseline | None:
    """Where the model changed, the harness's previous run is in another pair."""
    if params.baseline == "previous":
        return changed_from or in_pair
    return in_pair or changed_from


def _compare_with_baselines(run_pairs: list[tuple[Baseline, SeriesRun]], spec: ScoreSpec) -> dict[int, PointComparison]:
    """Return the results by the candidate's scorecard primary key."""
    comparisons, paired = {}, []
    for baseline, candidate in run_pairs:
        if baseline.run.summary_only or candidate.run.summary_only:
            before, after = (_get_score(run, spec) for run in (baseline.run, candidate.run))
            delta = None if before is None or after is None else after - before
            comparisons[candidate.run.id] = PointComparison(baseline.run.uuid, delta)
        else:
            paired.append((baseline, candidate))
    max_case_count = max((candidate.run.case_count for _, candidate in paired), default=1)
    for batch in batched(paired, max(4, _BATCH_SCORE_COUNT // max_case_count)):
        comparisons |= _run_paired_tests(batch, spec)
    return comparisons


def _get_score(run: RunSummary, spec: ScoreSpec) -> float | None:
    summary = run.find_metric(spec.metric)
    return summary.get_score(spec.scale) if summary else None


def _run_paired_tests(run_pairs: Sequence[tuple[Baseline, SeriesRun]], spec: ScoreSpec) -> dict[int, PointComparison]:
    runs = {run.id: run for baseline, candidate in run_pairs for run in (baseline.run, candidate.run)}
    matrix = load_score_matrix(list(runs.values()), [spec.metric])
    if len(run_pairs) > 1 and len(run_pairs) * len(matrix.case_ids) > _MAX_MATRIX_CELLS:  # few shared cases
        middle = len(run_pairs) // 2
        return _run_paired_tests(run_pairs[:middle], spec) | _run_paired_tests(run_pairs[middle:], spec)
    case_means = matrix.compute_pool_means([[run] for run in runs.values()], spec)
    row_by_id = {scorecard_id: row for row, scorecard_id in enumerate(runs)}
    before, after = np.array([(row_by_id[baseline.run.id], row_by_id[item.run.id]) for baseline, item in run_pairs]).T
    differences = PairedDifferences.from_pairs(case_means.means[before], case_means.means[after])
    is_binary = case_means.is_binary
    columns = differences.count, differences.mean, differences.compute_p_values(is_binary[before] & is_binary[after])
    comparisons = {}
    for (baseline, candidate), shared_count, delta, p_value in zip(
        run_pairs, *(column.tolist() for column in columns), strict=True
    ):
        has_regressed = (
            classify_change(delta, p_value, spec) == "regressed"
            and baseline.dataset_version == candidate.group.dataset_version
            and has_enough_shared_cases(shared_count, baseline.run.case_count, candidate.run.case_count)
        )
        comparisons[candidate.run.id] = PointComparison(
            baseline.run.uuid, delta if shared_count else None, has_regressed
        )
    return comparisons


def _build_point(
    series_run: SeriesRun, spec: ScoreSpec, comparison: PointComparison, previous_model: str | None
) -> TrendPoint:
    summary = series_run.run.find_metric(spec.metric)
    assert summary
    return TrendPoint(
        scorecard_id=series_run.run.uuid,
        harness=series_run.group.harness,
        created_at=series_run.run.created_at.astimezone(UTC),
        score=summary.get_score(spec.scale),
        interval=summary.get_interval(spec.scale),
        partial=series_run.is_partial,
        estimated=summary.estimated,
        baseline_id=comparison.baseline_id,
        delta_vs_baseline=comparison.delta,
        regressed=comparison.has_regressed,
        model_changed_from=previous_model,
    )
