"""Pivots a long-form table, which has one row per attempt and metric, to one row per attempt."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from everdict.core.limits import LIMITS
from scorecards.importers.table.columns import Column, Heading, Table, parse_heading, validate_cell_count

# The columns that together identify an attempt.
_KEY_ROLES = (
    "case", "trial", "dataset", "dataset_version", "harness", "harness_version", "model", "variant", "run", "setting",
)  # fmt: skip
# A metric that is named like a column of one of these roles takes that role.
_METRIC_ROLES = (
    "usd", "tokens", "input_tokens", "cached_input_tokens", "output_tokens", "reasoning_tokens", "seconds",
    "cache_write_tokens", "passed", "score", "rating",
)  # fmt: skip
# The rows of one attempt must agree in these columns.
_SINGLE_VALUE_ROLES = (*_METRIC_ROLES, "blame")


@dataclass
class RowMapping:
    """Maps the rows of the long table to attempts, which are the rows of the pivoted table."""

    attempt_indices: list[int]  # for each long row
    line_numbers: list[int]  # for each attempt, of its first long row

    def build_empty_column(self, title: str, heading: Heading) -> Column:
        return Column(title, heading, [""] * len(self.line_numbers), self.line_numbers.copy())

    def select_cells(self, source: Column, row_indices: list[int], heading: Heading) -> Column:
        """Return a pivoted column with the cells of `source` in `row_indices`, at most one of which is per attempt."""
        column = self.build_empty_column(source.title, heading)
        for row_index in row_indices:
            attempt_index = self.attempt_indices[row_index]
            column.cells[attempt_index] = source.cells[row_index]
            column.line_numbers[attempt_index] = source.line_numbers[row_index]
        return column


def pivot_long_table(table: Table) -> Table:
    """Return `table` with one column per metric, or unchanged if it is not in long form."""
    metric_column, passed_column = table.find_column("metric_name"), table.find_column("passed")
    value_column = table.find_column("value") or table.find_column("score") or passed_column
    if metric_column is None or value_column is None:
        return table
    metrics = _parse_metric_names(metric_column)
    mapping = _map_rows_to_attempts(table, metric_column, metrics)
    rows_by_metric: defaultdict[str, list[int]] = defaultdict(list)
    for row_index, metric in enumerate(metrics):
        rows_by_metric[metric].append(row_index)
    validate_cell_count(len(mapping.line_numbers), len(rows_by_metric))

    columns = []
    for row_indices in rows_by_metric.values():
        heading = _build_metric_heading(metric_column.cells[row_indices[0]], value_column)
        column = mapping.select_cells(value_column, row_indices, heading)
        if passed_column and passed_column is not value_column:
            column.passed_column = mapping.select_cells(passed_column, row_indices, passed_column.heading)
        columns.append(column)
    for column in table.columns:
        is_replaced_by_metric = column.heading.name in rows_by_metric and column.heading.role not in _KEY_ROLES
        if column not in (metric_column, value_column, passed_column) and not is_replaced_by_metric:
            columns.append(_merge_attempt_cells(column, mapping))
    return replace(table, columns=columns, line_numbers=mapping.line_numbers)


def _parse_metric_names(metric_column: Column) -> list[str]:
    if "" in metric_column.cells:
        raise metric_column.build_cell_error("", "is not a metric name; fill it in")
    metrics = [parse_heading(cell).name for cell in metric_column.cells]
    LIMITS.enforce_limit("metrics", len(set(metrics)), "the number of metrics")
    return metrics


def _map_rows_to_attempts(table: Table, metric_column: Column, metrics: list[str]) -> RowMapping:
    """Without a trial column, the nth row of a case and metric belongs to the nth attempt at that case."""
    has_trials = table.find_column("trial") is not None
    keys = zip(*(column.cells for column in table.list_columns(*_KEY_ROLES)), strict=True)
    row_counts: Counter[tuple[tuple[str, ...], str]] = Counter()
    attempt_indices: dict[tuple[tuple[str, ...], int], int] = {}
    mapping = RowMapping([], [])
    for row_index, (key, metric) in enumerate(zip(keys, metrics, strict=True)):
        occurrence = row_counts[key, metric]
        row_counts[key, metric] += 1
        if has_trials and occurrence > 0:
            raise metric_column.build_row_error(row_index, "appears twice for one case and trial")
        if (key, occurrence) not in attempt_indices:
            attempt_indices[key, occurrence] = len(attempt_indices)
            mapping.line_numbers.append(table.line_numbers[row_index])
        mapping.attempt_indices.append(attempt_indices[key, occurrence])
    return mapping


def _build_metric_heading(metric_title: str, value_column: Column) -> Heading:
    heading = parse_heading(metric_title)
    role = heading.role if heading.role in _METRIC_ROLES else "value"
    return heading._replace(role=role, unit=heading.unit or value_column.heading.unit)


def _merge_attempt_cells(source: Column, mapping: RowMapping) -> Column:
    """Pivot a column that describes the whole attempt. Its value can be on any or all of the attempt's rows."""
    column = mapping.build_empty_column(source.title, source.heading)
    for row_index, (cell, attempt_index) in enumerate(zip(source.cells, mapping.attempt_indices, strict=True)):
        if not cell or cell == column.cells[attempt_index]:
            continue
        if not column.cells[attempt_index]:
            column.cells[attempt_index] = cell
            column.line_numbers[attempt_index] = source.line_numbers[row_index]
        elif source.heading.role in _SINGLE_VALUE_ROLES:
            reason = f"differs from line {column.line_numbers[attempt_index]} of the same attempt; specify it once"
            raise source.build_row_error(row_index, reason)
        elif source.heading.role in ("other", "outcome"):  # it varies by metric, so it is not a metric itself
            column.heading = column.heading._replace(role="ignored")
    return column
