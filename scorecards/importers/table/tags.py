"""Converts a table's descriptive text columns to tags."""

from scorecards.importers.metric_names import split_words
from scorecards.importers.table.case_column import OUTPUT_WORDS
from scorecards.importers.table.columns import Column, Table
from scorecards.importers.table.documents import POSITION_TITLE
from scorecards.importers.tags import build_tags, select_tag_keys
from scorecards.schemas.ingest import AttemptRequest


def select_tag_columns(table: Table, metric_columns: set[Column]) -> list[Column]:
    """Return the assigned tag columns, and the text columns that divide the cases into a few groups."""
    case_ids = table.get_column("case").cells
    columns = table.list_columns("tag")
    for column in table.list_columns("other", "case"):
        is_output = not OUTPUT_WORDS.isdisjoint(split_words(column.title))
        if column in metric_columns or is_output or column.title == POSITION_TITLE or column.cells is case_ids:
            continue
        cells_by_case = dict(zip(case_ids, column.cells, strict=True))
        is_case_property = all(cells_by_case[case] == cell for case, cell in zip(case_ids, column.cells, strict=True))
        if is_case_property and select_tag_keys({case: {"": cell} for case, cell in cells_by_case.items()}):
            columns.append(column)
    return columns


def set_tags(attempt: AttemptRequest, tag_columns: list[Column], row_index: int) -> None:
    attempt.tags = build_tags({column.heading.name.strip("()"): column.cells[row_index] for column in tag_columns})
