"""Chooses the headline among a table's metrics."""

import math
from collections.abc import Sequence

from everdict.core.errors import InvalidInputError
from scorecards.importers.metric_names import (
    TOTAL_WORDS,
    build_ambiguous_headline_error,
    choose_headline,
    infer_lower_is_better,
    is_descriptive_metric,
    is_headline_name,
    is_usage_metric,
    split_words,
)
from scorecards.importers.table.attempts import MetricColumn
from scorecards.importers.table.cells import is_missing
from scorecards.importers.table.columns import Table
from scorecards.importers.table.roles import find_titled_column, format_titles
from scorecards.schemas.ingest import DERIVED_METRICS

_VERDICT_WORDS = {"pass", "passed", "correct", "match", "em", "ok", "success", "resolved", "solved", "hit"}
_SCALE_MAXIMUMS = (1, 10, 100)


def select_headline(table: Table, metrics: Sequence[MetricColumn], title: str | None) -> str | None:
    """`metrics` are in order of their roles' priority, and `title` is the user's choice."""
    if title:
        return _find_metric_name(table, metrics, title)
    metrics = [metric for metric in metrics if not _is_execution_flag(table, metric, metrics)]
    assigned = [metric for metric in metrics if metric.column.heading.origin == "option"]
    for candidates in (assigned, metrics):
        for metric in candidates:
            role = metric.column.heading.role
            if role in ("passed", "score") or (role == "outcome" and metric.is_verdict):
                return metric.name
    if any(_is_rubric_total(metric, metrics) for metric in metrics):
        return "total"
    candidates_by_spelling = {metric.spelling: metric for metric in assigned or metrics}
    spelling = choose_headline({spelling: _is_verdict(metric) for spelling, metric in candidates_by_spelling.items()})
    if spelling is None:
        return None
    headline = candidates_by_spelling[spelling]
    if len(aspects := _list_rubric_aspects(headline, assigned or metrics)) > 1:
        raise build_ambiguous_headline_error([metric.spelling for metric in aspects])
    return headline.name


def _list_rubric_aspects(headline: MetricColumn, metrics: Sequence[MetricColumn]) -> list[MetricColumn]:
    """Return the metrics that grade on the scale of `headline`, unless it is a verdict or a general score.

    `fact_recall` is not preferable to `tone` only because the word "recall" is known.
    """
    is_general = is_headline_name(headline.spelling) or not TOTAL_WORDS.isdisjoint(split_words(headline.spelling))
    if is_general or _is_verdict(headline):
        return []
    scale = _find_scale(headline)
    return [
        metric
        for metric in metrics
        if not (_is_verdict(metric) or is_usage_metric(metric.spelling) or is_descriptive_metric(metric.spelling))
        and not infer_lower_is_better(metric.spelling)
        and _find_scale(metric) == scale
    ]


def _find_scale(metric: MetricColumn) -> int | None:
    max_value = max(filter(None, metric.values), default=0)
    return next((scale for scale in _SCALE_MAXIMUMS if max_value <= scale), None)


def _is_execution_flag(table: Table, flag: MetricColumn, metrics: Sequence[MetricColumn]) -> bool:
    """Return whether a `success` only says that a row has no error, while another metric grades those rows."""
    error_column = table.find_column("error")
    is_success = not {"success", "succeeded", "ok"}.isdisjoint(split_words(flag.spelling))
    if not (is_success and error_column) or flag.column.heading.origin == "option":
        return False
    if any(passed != is_missing(cell) for passed, cell in zip(flag.passed, error_column.cells, strict=True)):
        return False
    row_indices = [index for index, passed in enumerate(flag.passed) if passed]
    return any(
        len({(other.values[index], other.passed[index]) for index in row_indices}) > 1
        for other in metrics
        if is_headline_name(other.spelling)
    )


def _is_verdict(metric: MetricColumn) -> bool:
    """A verdict can also be written as 0 and 1."""
    has_verdict_word = not _VERDICT_WORDS.isdisjoint(split_words(metric.spelling))
    return metric.is_verdict or (has_verdict_word and set(metric.values) <= {0, 1, None})


def _is_rubric_total(total: MetricColumn, metrics: Sequence[MetricColumn]) -> bool:
    """A `total` can also be a number of tests. It is a score if it is the sum of the other scores."""
    if total.name != "total":
        return False
    parts = [
        metric.values
        for metric in metrics
        if not (metric is total or infer_lower_is_better(metric.spelling) or is_descriptive_metric(metric.spelling))
    ]
    rows = zip(total.values, *parts, strict=True)
    return len(parts) > 2 and all(math.isclose(value or 0, sum(filter(None, row))) for value, *row in rows)


def _find_metric_name(table: Table, metrics: Sequence[MetricColumn], title: str) -> str:
    column = find_titled_column([metric.column for metric in metrics], title)
    if column is not None:
        return next(metric.name for metric in metrics if metric.column is column)
    usage_column = find_titled_column(table.list_columns(*DERIVED_METRICS), title)
    if usage_column or title in DERIVED_METRICS:
        return usage_column.heading.role if usage_column else title
    names = [metric.name for metric in metrics]
    message = f"the headline {title[:60]!r} is not a metric of the table, which has {format_titles(names) or 'none'}"
    raise InvalidInputError(message, options=["headline"], metrics=names)
