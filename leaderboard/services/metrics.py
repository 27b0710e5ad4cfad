"""Each pair's ratings, scores, tokens, cost and duration, aggregated and ordered for the charts."""

from msgspec import structs

from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.chart_series import PairValues, compute_chart_orders
from leaderboard.domain.distributions import compute_box_plot
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.series import SeriesRun, build_series_label
from leaderboard.domain.summaries import select_model_names
from leaderboard.schemas.metrics import (
    DataPoint,
    MetricsExcludedCounts,
    MetricsParams,
    MetricsResponse,
    PairMetrics,
    SampleInfo,
)
from leaderboard.storage.runs import load_score_matrix, load_usage_by_model
from leaderboard.storage.scope import load_aggregates, load_scope
from leaderboard.storage.series import SeriesLoader
from scorecards.conf import get_model_resolver
from scorecards.domain.aggregates import ALL_RUNS_METRIC
from scorecards.domain.blobs import RATINGS_BLOB
from scorecards.domain.usage import average_usage_by_model
from scorecards.schemas.attempts import ModelUsage
from scorecards.schemas.ingest import USAGE_METRICS
from scorecards.services.rescoring import read_current_scores

MAX_DATA_POINTS = 20_000


def get_metrics(workspace: Workspace, params: MetricsParams) -> MetricsResponse:
    needs_attempts = params.unit == "attempt" or params.case is not None
    with read_current_scores(workspace):
        scope = load_scope(workspace, params)
        loader = SeriesLoader(scope, lambda run: not (needs_attempts and run.summary_only))
        run_lists = list(loader.load_runs(params.last, "newest").values())
        all_runs = [series_run for series_runs in run_lists for series_run in series_runs]
        metrics = {scope.metric, *(USAGE_METRICS if needs_attempts else ())}
        matrix = load_score_matrix([item.run for item in all_runs], metrics, extra_blobs=[RATINGS_BLOB])
        usage_by_model = load_usage_by_model(item.run.id for item in all_runs if item.group.is_multi_model)
        summary_only_count = _count_summary_only_runs(scope) if needs_attempts else 0

    model_names = select_model_names((runs[-1].group, runs[-1].run) for runs in run_lists)
    case_id = params.case and MASKER.unmask_names([params.case], matrix.case_ids)[0]
    pairs: list[tuple[PairMetrics, PairValues]] = []
    for series_runs in run_lists:
        values = PairValues([item.run for item in series_runs], matrix, scope.metric, params.unit, case_id)
        if params.case is None or len(values.attempt_indices) > 0:
            pairs.append((_build_pair_metrics(series_runs, values, usage_by_model, model_names, loader.spec), values))
    samples: dict[str, SampleInfo] = {}
    for chart in dict.fromkeys(params.dots):
        total = sum(stats.n for pair, _ in pairs if (stats := getattr(pair, chart)))
        # Every pair keeps at least one data point, so those are subtracted from the limit.
        fraction = 1 if total <= MAX_DATA_POINTS else max(MAX_DATA_POINTS - len(pairs), 0) / total
        for pair, values in pairs:
            pair.dots[chart] = values.sample_data_points(chart, fraction)
        _mask_case_ids([point for pair, _ in pairs for point in pair.dots[chart]])
        samples[chart] = SampleInfo(
            shown=sum(len(pair.dots[chart]) for pair, _ in pairs), total=total, sampled=fraction < 1
        )

    series = sorted((pair for pair, _ in pairs), key=lambda pair: (pair.label.casefold(), pair.label, pair.key))
    has_ratings = any(any(pair.ratings.values()) for pair in series)
    spec = ScoreSpec.from_mean(scope.metric, scope.config.directions)
    return MetricsResponse(
        dataset=params.dataset,
        dataset_version=scope.version,
        metric=spec.metric,
        lower_is_better=spec.lower_is_better,
        case=case_id and MASKER.mask_name(case_id),
        unit=params.unit,
        last=params.last,
        rated=has_ratings,
        excluded=MetricsExcludedCounts(**structs.asdict(loader.excluded), summary_only=summary_only_count),
        excluded_cases=scope.excluded_case_count,
        empty_reason=None if series else scope.empty_reason or "No run matches these settings.",
        series=series,
        orders=compute_chart_orders(series, spec, has_ratings=has_ratings),
        dots=samples,
    )


def _mask_case_ids(points: list[DataPoint]) -> None:
    case_ids = list({point.case_id for point in points if point.case_id})
    masked_ids = dict(zip(case_ids, MASKER.mask_names(case_ids), strict=True))
    for point in points:
        point.case_id = point.case_id and masked_ids[point.case_id]


def _count_summary_only_runs(scope: DatasetScope) -> int:
    aggregate_lists = load_aggregates(scope, ALL_RUNS_METRIC).values()
    return sum(aggregate.run_count for items in aggregate_lists for aggregate in items if aggregate.summary_only)


def _build_pair_metrics(
    series_runs: list[SeriesRun],
    values: PairValues,
    usage_by_model: dict[int, list[ModelUsage]],
    model_names: dict[str, str | None],
    spec: ScoreSpec,
) -> PairMetrics:
    # The breakdown by model is stored per run, so it does not apply to a single case.
    breakdowns = [usage_by_model[run.id] for run in values.runs if run.id in usage_by_model and values.case_id is None]
    return PairMetrics(
        **build_series_label(series_runs[-1].group, model_names),
        runs=len(series_runs),
        partial=any(series_run.is_partial for series_run in series_runs),
        estimated=any(summary.estimated for run in values.runs if (summary := run.find_metric("usd"))),
        ratings=values.count_ratings(),
        outcomes=values.count_outcomes(is_inverted=spec.scale == "passRate" and spec.lower_is_better),
        points=compute_box_plot(values.get_values("points")),
        tokens=compute_box_plot(values.get_values("tokens")),
        usd=compute_box_plot(values.get_values("usd")),
        seconds=compute_box_plot(values.get_values("seconds")),
        by_model=average_usage_by_model(breakdowns, get_model_resolver()),
    )
