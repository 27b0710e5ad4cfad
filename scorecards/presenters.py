"""Text forms of runs and scores, shared by pages, commands and the admin site."""

from collections.abc import Mapping
from typing import Any

from everdict.core.formatting import UNKNOWN_VALUE, format_metric_value, format_quantity, mark_estimate
from scorecards.domain.model_ids import UNKNOWN_MODEL
from scorecards.domain.scoring import select_case_metric
from scorecards.domain.statistics import find_representative_metric
from scorecards.schemas.edits import ModelPrice
from scorecards.schemas.runs import MetricSummary, Reliability, RunResponse, RunStatus


def format_score(summary: MetricSummary | None) -> str:
    """Format the pass rate if there is one, otherwise the mean."""
    if summary is None:
        return UNKNOWN_VALUE
    text = format_metric_value(summary.get_score(summary.scale), summary.metric, summary.scale)
    return mark_estimate(text, summary.estimated)


def format_score_with_count(summary: MetricSummary) -> str:
    """Format the score, and the number of cases behind it."""
    return f"{format_score(summary)} on {format_quantity(summary.get_case_count(summary.scale), 'case')}"


def format_run_score(run: RunResponse, metric: str | None) -> str:
    """Format `metric` as the run's own value.

    Usage that is known for too few cases is unknown. A rate over fewer cases than the mean includes its case count.
    """
    summary = find_representative_metric(run.summary, metric, run.cases)
    return format_score_with_count(summary) if summary and summary.unflagged else format_score(summary)


def format_reliability(reliability: Reliability, case_count: int) -> str:
    """Include the number of cases with at least k trials if it is less than `case_count`."""
    k = reliability.k
    rates = f"pass@{k} {reliability.pass_at_k:.1%} · pass^{k} {reliability.pass_all_k:.1%}"
    if 0 < reliability.cases < case_count:  # 0 in summaries that were stored without the count
        rates += f" on {format_quantity(reliability.cases, 'case')}"
    return f"{rates} · {reliability.flaky:,} flaky"


def format_failure_counts(failures: Mapping[Any, int]) -> str:
    return ", ".join(format_quantity(count, f"{blame} failure") for blame, count in failures.items())


def format_model(model: str | None, is_multi_model: bool) -> str:
    return "system" if is_multi_model else model or UNKNOWN_MODEL


def format_run(run: RunResponse) -> str:
    """Describe a run in one line."""
    if run.status != RunStatus.SUCCEEDED:
        result = str(run.status)
    elif summary := run.headline_summary:
        result = f"{summary.metric} {format_score_with_count(summary)}"
    else:
        result = "no score"
    if (
        run.status == RunStatus.SUCCEEDED
        and (case_metric := select_case_metric(run.summary, run.headline)) != run.headline
    ):
        result += f" ({case_metric} {format_score(run.find_metric(case_metric))})"
    parts = [run.dataset.id, str(run.harness), format_model(run.model, run.harness.multi_model), result]
    return " · ".join([*parts, "summary only"] if run.summary_only else parts)


def format_prices(price: ModelPrice | None) -> list[str]:
    """Return the input, output, cached input and cache write prices."""
    amounts = (price.input, price.output, price.cached_input, price.cache_write) if price else (None,) * 4
    return ["–" if amount is None else _format_price(amount) for amount in amounts]


def _format_price(amount: float) -> str:
    """Show cents, and any further digits that the price has."""
    return f"${amount:,.2f}" if amount == round(amount, 2) else f"${amount:,.10g}"


def format_change_value(value: object) -> str:
    """Format the old or new value of a change."""
    if isinstance(value, dict):
        return ", ".join(f"{name} {item}" for name, item in value.items() if item is not None)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "(none)" if value is None else str(value)
