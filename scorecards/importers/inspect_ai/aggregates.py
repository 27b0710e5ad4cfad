"""Maps each aggregate that Inspect recorded to a per-case metric, or else to a run score."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from statistics import fmean

from scorecards.importers.inspect_ai.results import Aggregate, SampleReductions, build_reduced_name, is_mean_reducer
from scorecards.importers.inspect_ai.scores import parse_score_value, split_score_value
from scorecards.schemas.ingest import ReportedMetric

type CaseValues = dict[str, float]

_MAX_RUN_SCORES = 50


@dataclass
class RunMetrics:
    headline: str | None = None
    # Metrics that have one value per case, which each of its epochs gets.
    case_metrics: dict[str, CaseValues] = field(default_factory=dict)
    run_scores: list[ReportedMetric] = field(default_factory=list)
    recorded_means: dict[str, float] = field(default_factory=dict)
    # For a metric that is computed from another one and has its direction: that metric.
    source_metrics: dict[str, str] = field(default_factory=dict)


class EpochValues:
    """The scored values of a log, by metric and case."""

    def __init__(self) -> None:
        self._values: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add_value(self, metric: str, case_id: str, value: float) -> None:
        self._values[metric][case_id].append(value)

    def compute_case_means(self) -> dict[str, CaseValues]:
        return {
            metric: {case_id: fmean(values) for case_id, values in values_by_case.items()}
            for metric, values_by_case in self._values.items()
        }


def build_run_metrics(
    aggregates: list[Aggregate],
    reductions: Iterable[SampleReductions],
    case_means: dict[str, CaseValues],
    case_ids: Collection[str],
    *,
    is_complete: bool,
) -> RunMetrics:
    """`aggregates` starts with the headline. `is_complete` says that the cases have every score that Inspect used."""
    metrics = RunMetrics()
    _add_reduced_metrics(metrics, reductions, case_ids)
    values_by_metric = case_means | metrics.case_metrics
    for index, aggregate in enumerate(aggregates):
        if index and aggregate.is_group_value:  # the group is a tag of the case
            continue
        name, values = aggregate.metric, values_by_metric.get(aggregate.metric)
        if values and (_has_mean(values, aggregate.value) or (aggregate.is_mean and not is_complete)):
            metrics.recorded_means[name] = aggregate.value
        elif len(metrics.run_scores) < _MAX_RUN_SCORES:
            if values:
                name = f"{name}.{aggregate.key}" if aggregate.is_mean else f"{name}.overall"
            if not index and (values := _find_equivalent_values(aggregate, values_by_metric)):
                metrics.case_metrics[name] = values
            else:
                case_count = max(min(aggregate.score.scored_samples or len(case_ids), len(case_ids)), 1)
                metrics.run_scores.append(ReportedMetric(name, case_count, aggregate.value, aggregate.pass_rate))
        if aggregate.is_averaged:
            metrics.source_metrics[name] = aggregate.score.epoch_metric
        metrics.headline = metrics.headline or name
    return metrics


def _add_reduced_metrics(
    metrics: RunMetrics, reductions: Iterable[SampleReductions], case_ids: Collection[str]
) -> None:
    for reduction in reductions:
        if is_mean_reducer(reduction.reducer):
            continue
        for sample in reduction.samples:
            for metric, raw_value in split_score_value(reduction.scorer, sample.value).items():
                value, case_id = parse_score_value(metric, raw_value, is_averaged=False), str(sample.sample_id)
                if value is not None and case_id in case_ids:
                    name = build_reduced_name(metric, reduction.reducer)
                    metrics.case_metrics.setdefault(name, {})[case_id] = value
                    metrics.source_metrics[name] = metric


def _has_mean(values: CaseValues, mean: float) -> bool:
    return math.isclose(fmean(values.values()), mean, rel_tol=1e-6, abs_tol=1e-9)


def _find_equivalent_values(aggregate: Aggregate, values_by_metric: dict[str, CaseValues]) -> CaseValues | None:
    """Many custom metrics are the mean of a scorer's value or of one key. Per-case values allow a paired comparison."""
    score = aggregate.score
    candidates = [
        values
        for metric, values in values_by_metric.items()
        if (metric == score.metric or (is_mean_reducer(score.reducer) and metric.startswith(f"{score.metric}.")))
        and _has_mean(values, aggregate.value)
    ]
    return candidates[0] if candidates and all(values == candidates[0] for values in candidates) else None
