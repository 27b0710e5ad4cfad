"""Removes the rows of a table that summarize the others."""

import re

from everdict.core.errors import InvalidInputError
from scorecards.importers.table.columns import Column, Table
from scorecards.importers.values import is_pass_fail_word

FOOTER_LABEL = re.compile(
    r"(?:(?:grand )?totals?|sum|summe|gesamt|average|avg|mean|overall|summary)(?: ?\(.*\))?:?", re.IGNORECASE
)
_SUBTOTAL_LABEL = re.compile(r"(?:grand |sub-?)?totals?:?", re.IGNORECASE)


def remove_totals(table: Table, case_column: Column) -> None:
    """Remove the totals rows in place, and record their line numbers."""
    data_indices: list[int] = []
    for row_index in reversed(range(table.row_count)):
        if _is_totals_row(table, row_index, case_column.cells[row_index], is_footer=not data_indices):
            table.total_line_numbers.insert(0, table.line_numbers[row_index])
        else:
            data_indices.append(row_index)
    if not data_indices:
        raise InvalidInputError("the table has no rows below its header")
    if table.total_line_numbers:
        data_indices.reverse()
        table.line_numbers = [table.line_numbers[index] for index in data_indices]
        for column in table.columns:
            column.cells, column.line_numbers = [column.cells[index] for index in data_indices], table.line_numbers


def _is_totals_row(table: Table, row_index: int, case_cell: str, *, is_footer: bool) -> bool:
    """A case can be named "sum", so such a label marks a total only below the last data row."""
    cells = (column.cells[row_index] for column in table.columns)
    if not case_cell:
        return any(map(FOOTER_LABEL.fullmatch, cells))
    label_pattern = FOOTER_LABEL if is_footer else _SUBTOTAL_LABEL
    return bool(label_pattern.fullmatch(case_cell)) and not any(map(is_pass_fail_word, cells))
