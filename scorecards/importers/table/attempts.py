"""Converts a table's rows to attempts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from everdict.core.errors import InvalidInputError
from everdict.core.limits import LIMITS
from everdict.core.utils import compute_digest
from scorecards.importers.base import Diagnostic
from scorecards.importers.blame import infer_blame
from scorecards.importers.metric_names import is_evaluation_metric
from scorecards.importers.table.cells import (
    InvalidCellError,
    NumberParser,
    is_fraction,
    is_missing,
    is_number,
    list_distinct_cells,
    normalize_names,
    parse_cells,
    parse_passed_column,
)
from scorecards.importers.table.columns import Column, Table, parse_heading
from scorecards.importers.table.documents import GROUP_TITLE, KEY_TITLE, POSITION_TITLE
from scorecards.importers.table.usage import USAGE_KINDS, parse_usages
from scorecards.importers.table.verdicts import is_abnormal_status, is_error_status, is_unfinished, parse_verdict
from scorecards.importers.values import is_pass_fail_word, parse_passed
from scorecards.schemas.ingest import BLAMES, RATINGS, AttemptRequest, Failure, Score

_MAX_TRIAL = 2**30
_DIGEST_LENGTH = 12


class MetricColumn(NamedTuple):
    column: Column
    values: Sequence[float | None]
    passed: Sequence[bool | None]

    @property
    def name(self) -> str:
        return "tokens" if self.column.heading.role == "tokens" else self.column.heading.name

    @property
    def spelling(self) -> str:
        return self.column.heading.spelling

    @property
    def is_verdict(self) -> bool:
        return any(passed is not None for passed in self.passed)

    def is_scored(self, row_index: int) -> bool:
        return self.values[row_index] is not None or self.passed[row_index] is not None


class ParsedAttempts(NamedTuple):
    attempts: list[AttemptRequest]  # one per row, with one score per metric
    metrics: list[MetricColumn]
    warnings: list[Diagnostic]


def build_attempts(table: Table) -> ParsedAttempts:
    number_parser = NumberParser(table)
    metrics, warnings = _parse_metrics(table, number_parser)
    if not metrics and not table.list_columns("rating", "tokens", *USAGE_KINDS):
        raise InvalidInputError("no column contains a result; assign one the role passed or score", options=["columns"])
    LIMITS.enforce_limit("metrics", len(metrics), "the number of metrics")
    missing = [None] * table.row_count
    case_ids, failures = parse_case_ids(table.get_column("case")), _parse_failures(table, metrics)
    usages, total_tokens = parse_usages(table, number_parser)
    if tokens_column := table.find_column("tokens"):
        metrics.append(MetricColumn(tokens_column, total_tokens, missing))
    trials = number_parser.parse_role("trial", "count")
    rating_column, detail_column = _find_rating_column(table), table.find_column("detail")
    ratings = _parse_choices(rating_column, RATINGS) if rating_column else missing

    attempts = []
    named_metrics = [(metric.name, metric.values, metric.passed) for metric in metrics]
    rows = zip(case_ids, trials, usages, failures, ratings, strict=True)
    for row_index, (case_id, trial, usage, failure, rating) in enumerate(rows):
        if trial is not None and trial > _MAX_TRIAL:
            raise table.get_column("trial").build_row_error(row_index, "is too large for a trial number")
        scores = [Score(name, values[row_index], passed[row_index]) for name, values, passed in named_metrics]
        if scores and detail_column:
            scores[0].detail = detail_column.cells[row_index] or None
        attempts.append(AttemptRequest(case_id, None if trial is None else int(trial), scores, usage, failure, rating))
    return ParsedAttempts(attempts, metrics, warnings)


def parse_case_ids(column: Column) -> list[str]:
    case_ids = normalize_names(column)
    if "" in case_ids:
        raise column.build_row_error(case_ids.index(""), "is not a case id; fill it in, or remove the row")
    if all(re.fullmatch(r"\d+(\.0)?", case_id) for case_id in case_ids):  # a data frame writes 7 as 7.0
        case_ids = [case_id.removesuffix(".0") for case_id in case_ids]
    return list(map(_shorten_case_id, case_ids))


def _shorten_case_id(case_id: str) -> str:
    """A long question is identified by its start and a hash of the whole."""
    if len(case_id) <= LIMITS.name_length:
        return case_id
    digest = compute_digest(case_id.encode(errors="backslashreplace"))[:_DIGEST_LENGTH]
    return f"{case_id[: LIMITS.name_length // 2]}… {digest}"


def _find_rating_column(table: Table) -> Column | None:
    """A numeric rating has an unknown scale, so it is an ordinary metric and is not returned."""
    column = table.find_column("rating")
    return column if column and not all(map(is_number, list_distinct_cells(column))) else None


def _parse_choices[T: str](column: Column, choices: tuple[T, ...]) -> list[T | None]:
    def parse_choice(cell: str) -> T:
        for choice in choices:
            if choice == cell.casefold():
                return choice
        raise InvalidCellError(f"is not one of {', '.join(choices)}")

    return parse_cells(column, parse_choice)


def _parse_metrics(table: Table, number_parser: NumberParser) -> tuple[list[MetricColumn], list[Diagnostic]]:
    """Parse the columns that are titled as results, and then every other column that mostly contains results."""
    candidates = [column for column in _list_candidate_columns(table) if _has_mostly_results(column)]
    result_columns = [*_list_passed_columns(table, candidates), *table.list_columns("score", "value", "metric")]
    metrics = [_parse_metric(column, number_parser) for column in result_columns]
    warnings = []
    for column in candidates:
        # The numbers in a nested object are often settings or internal state.
        is_incidental = column.heading.origin == "inferred" and "." in column.title and bool(result_columns)
        if column in result_columns or (is_incidental and not is_evaluation_metric(column.title)):
            continue
        try:
            metrics.append(_parse_metric(column, number_parser))
        except InvalidInputError as error:
            if not result_columns and (is_evaluation_metric(column.title) or len(candidates) == 1):
                raise
            warnings.append(Diagnostic(f"a column was omitted: {error.message}"))
    return metrics, warnings


def _list_passed_columns(table: Table, candidates: list[Column]) -> list[Column]:
    columns = table.list_columns("passed")
    has_titled_results = bool(columns or table.list_columns("score", "value", "metric"))
    has_other_results = has_titled_results or any(is_evaluation_metric(column.title) for column in candidates)
    for column in table.list_columns("outcome"):
        cells = list_distinct_cells(column)
        words = {cell.casefold() for cell in cells if parse_verdict(cell) is not None}
        is_status = _is_status(column)
        if any(
            parse_verdict(cell) is None and not is_unfinished(cell) and cell not in ("0", "1", "0.0", "1.0")
            for cell in cells
        ):
            # A `result` can be the agent's answer. Otherwise an unknown label is rejected, unless it is not needed.
            is_verdict = any(map(is_pass_fail_word, words)) and not has_titled_results
            is_verdict = is_verdict and not (has_other_results and (is_status or not words & {"pass", "passed"}))
        else:
            # Next to another result, a `status` of "ok" may only mean that the case ran.
            is_verdict = bool(words) and not (is_status and has_other_results and not words & {"pass", "passed"})
        if is_verdict:
            columns.append(column)
    return columns


def _is_status(column: Column) -> bool:
    return column.heading.name.rpartition(".")[2] == "status"


def _list_candidate_columns(table: Table) -> list[Column]:
    """Return the columns that are metrics if their content is."""
    structure_titles = (KEY_TITLE, GROUP_TITLE, POSITION_TITLE)
    columns = [
        column
        for column in table.list_columns("other")
        if column.title not in structure_titles and parse_heading(column.title).role != "case"
    ]
    columns += [column for column in table.list_columns("outcome") if not _is_status(column)]
    if _find_rating_column(table) is None:
        columns += table.list_columns("rating")
    return columns + [column for column in table.list_columns("error") if _is_numeric_error(column)]


def _has_mostly_results(column: Column) -> bool:
    """Return whether at least half of the cells that have a value are numbers, or pass or fail words."""
    cells = [cell for cell in column.cells if not is_missing(cell)]
    result_cells = {cell for cell in set(cells) if is_number(cell) or is_pass_fail_word(cell)}
    if is_evaluation_metric(column.title):
        result_cells.update(filter(is_fraction, cells))
    return bool(cells) and 2 * sum(cell in result_cells for cell in cells) >= len(cells)


def _is_numeric_error(column: Column) -> bool:
    """An `error` column with values such as 0.03 is a metric, and not a list of failures."""
    cells = list_distinct_cells(column)
    return all(map(is_number, cells)) and any(re.search(r"[.,]\d*[1-9]", cell) for cell in cells)


def _parse_metric(column: Column, number_parser: NumberParser) -> MetricColumn:
    """In a column with the role "passed", 0 and 1 mean fail and pass, unless it also has other numbers."""
    if column.passed_column:
        return _parse_long_form_metric(column, column.passed_column, number_parser)
    has_passed_role = column.heading.role == "passed"
    missing = [None] * len(column.cells)
    words = [cell for cell in list_distinct_cells(column) if not (is_number(cell) or is_fraction(cell))]
    if any(map(is_pass_fail_word, words)) or (words and column.heading.role in ("passed", "outcome")):
        return MetricColumn(column, missing, parse_passed_column(column, number_parser))
    values = number_parser.parse_column(column, "metric")
    if has_passed_role and set(values) <= {0, 1, None}:
        return MetricColumn(column, missing, [None if value is None else value == 1 for value in values])
    return MetricColumn(column, values, missing)


def _parse_long_form_metric(column: Column, passed_column: Column, number_parser: NumberParser) -> MetricColumn:
    """If the values are themselves pass or fail words, `passed_column` overrides them wherever it has a value."""
    if not any(map(is_pass_fail_word, list_distinct_cells(column))):
        passed = parse_passed_column(passed_column, number_parser)
        return MetricColumn(column, number_parser.parse_column(column, "metric"), passed)
    defaults, overrides = parse_passed_column(column, number_parser), parse_passed_column(passed_column, number_parser)
    passed = [default if override is None else override for default, override in zip(defaults, overrides, strict=True)]
    return MetricColumn(column, [None] * len(passed), passed)


def _parse_failures(table: Table, metrics: list[MetricColumn]) -> list[Failure | None]:
    statuses = _parse_failure_statuses(table, metrics)
    messages = statuses.copy()
    # In reverse, so that the first column that has a message provides it.
    for column in reversed(table.list_columns("error")):
        if not _is_numeric_error(column):
            for row_index, cell in enumerate(column.cells):
                messages[row_index] = cell if _is_error_message(cell) else messages[row_index]
    blame_column = table.find_column("blame")
    blames = _parse_choices(blame_column, BLAMES) if blame_column else [None] * table.row_count
    return [
        Failure(blame or infer_blame(f"{status or ''} {message}"), message) if blame or message else None
        for blame, status, message in zip(blames, statuses, messages, strict=True)
    ]


def _parse_failure_statuses(table: Table, metrics: list[MetricColumn]) -> list[str | None]:
    """Return each row's status if it is an error, or if it is not a success and the row has no result."""
    statuses: list[str | None] = [None] * table.row_count
    for column in table.list_columns("passed", "outcome", "status"):
        is_execution_status = _is_status(column) or column.heading.role == "status"
        is_metric = any(metric.column is column for metric in metrics)
        errors = set(filter(is_error_status, cells := list_distinct_cells(column)))
        abnormal = set(filter(is_abnormal_status, cells)) if is_execution_status and not is_metric else set()
        results = [metric for metric in metrics if is_evaluation_metric(metric.spelling)] or metrics
        for row_index, cell in enumerate(column.cells):
            if cell in errors or (cell in abnormal and results and not results[0].is_scored(row_index)):
                statuses[row_index] = cell.casefold()
    return statuses


def _is_error_message(cell: str) -> bool:
    """Tables write "no error" as an empty cell, 0, "ok" or a word such as "false"."""
    return not (is_missing(cell) or cell.casefold() in ("0", "0.0", "ok") or parse_passed(cell) is False)
