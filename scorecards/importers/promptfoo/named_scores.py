"""promptfoo's named scores, which it averages over assertions and not over tests."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from scorecards.importers.promptfoo.attempts import PASS_METRIC
from scorecards.importers.promptfoo.schema import EvalConfig, EvalResult, GradingResult, PromptMetrics
from scorecards.importers.values import to_score_value
from scorecards.schemas.ingest import DERIVED_METRICS, ReportedMetric

type GradedResults = dict[int, tuple[str, EvalResult]]  # the case id and result, by attempt index

_RESERVED_METRICS = (PASS_METRIC, "score", *DERIVED_METRICS)
_TEMPLATE_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")


class WeightedValue(NamedTuple):
    value: float  # the mean over one result's assertions
    weight: float


@dataclass
class NamedScores:
    """The named scores of one column."""

    values_by_result: dict[int, dict[str, float]] = field(default_factory=dict)
    run_scores: list[ReportedMetric] = field(default_factory=list)
    recorded_means: dict[str, float] = field(default_factory=dict)
    assertion_metrics: set[str] = field(default_factory=set)  # those for which 1 is a pass


def build_named_scores(results: GradedResults, recorded: PromptMetrics | None, config: EvalConfig) -> NamedScores:
    named_scores, recorded = NamedScores(), recorded or PromptMetrics()
    values_by_name, assertion_names = _collect_values(results)

    derived_values = _get_derived_values(recorded, config) if results else {}
    for name, value in derived_values.items():
        named_scores.run_scores.append(ReportedMetric(_build_metric_name(name), _count_cases(results, results), value))
    for name, values in values_by_name.items():
        metric = case_metric = _build_metric_name(name)
        has_equal_weights = len({item.weight for item in values.values()}) == 1
        if name in derived_values or not has_equal_weights:
            case_metric = f"{metric}.per_test"
        if name not in derived_values:
            if not has_equal_weights and (mean := _compute_weighted_mean(list(values.values()))) is not None:
                named_scores.run_scores.append(ReportedMetric(metric, _count_cases(results, values), mean))
            if (recorded_mean := _find_recorded_mean(recorded, name)) is not None:
                named_scores.recorded_means[metric] = recorded_mean
        if name in assertion_names:
            named_scores.assertion_metrics |= {metric, case_metric}
        for index, item in values.items():
            named_scores.values_by_result.setdefault(index, {})[case_metric] = item.value
    return named_scores


def _collect_values(results: GradedResults) -> tuple[dict[str, dict[int, WeightedValue]], set[str]]:
    """Return each name's values by result index, and the names that belong to a pass-or-fail assertion."""
    values_by_name: defaultdict[str, dict[int, WeightedValue]] = defaultdict(dict)
    assertion_names: set[str] = set()
    for index, (_, result) in results.items():
        assertions = list(_iterate_named_assertions(result)) if result.named_scores else []
        # An assertion of weight 0 only measures something, such as a count of false positives.
        assertion_names.update(name for name, assertion in assertions if assertion.get("weight") != 0)
        for name, value in _iterate_weighted_values(result, [name for name, _ in assertions]):
            values_by_name[name][index] = value
    return values_by_name, assertion_names


def _build_metric_name(name: str) -> str:
    return f"assert.{name}" if name.casefold() in _RESERVED_METRICS else name


def _count_cases(results: GradedResults, indices: dict[int, Any]) -> int:
    return len({results[index][0] for index in indices})


def _iterate_named_assertions(result: EvalResult) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each graded assertion that has a `metric`, with that template rendered."""
    variables = result.vars or {}
    for component in (result.grading_result or GradingResult()).component_results or ():
        if component is None:
            continue
        assertion = component.assertion or (component.metadata or {}).get("assertionSet")
        if isinstance(assertion, dict) and isinstance(template := assertion.get("metric"), str):
            yield _TEMPLATE_VARIABLE.sub(lambda match: str(variables.get(match[1], "")), template), assertion


def _iterate_weighted_values(result: EvalResult, assertion_names: list[str]) -> Iterator[tuple[str, WeightedValue]]:
    """Versions that record no weights write the sum over the assertions, and later ones write the mean."""
    weights = (result.grading_result or GradingResult()).named_score_weights or {}
    for name, value in (result.named_scores or {}).items():
        if value is None:
            continue
        if name in weights:
            yield name, WeightedValue(value, weights[name] or 0)
        else:
            assertion_count = assertion_names.count(name) or 1
            yield name, WeightedValue(value / assertion_count, assertion_count)


def _compute_weighted_mean(values: list[WeightedValue]) -> float | None:
    total_weight = sum(item.weight for item in values)
    return to_score_value(sum(item.value * item.weight for item in values) / total_weight) if total_weight else None


def _find_recorded_mean(recorded: PromptMetrics, name: str) -> float | None:
    weights = (recorded.named_scores_count or {}) | (recorded.named_score_weights or {})
    total, weight = to_score_value((recorded.named_scores or {}).get(name)), to_score_value(weights.get(name))
    return total / weight if total is not None and weight else None


def _get_derived_values(recorded: PromptMetrics, config: EvalConfig) -> dict[str, float]:
    definitions = config.derived_metrics if isinstance(config.derived_metrics, list) else []
    names = [definition.get("name") for definition in definitions if isinstance(definition, dict)]
    return {
        name: value
        for name, raw_value in (recorded.named_scores or {}).items()
        if name in names and (value := to_score_value(raw_value)) is not None
    }
