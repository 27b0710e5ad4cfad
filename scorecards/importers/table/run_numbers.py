"""Decides whether a `run` column of 1, 2, 3 numbers the trials of one evaluation."""

from datetime import timedelta

from scorecards.importers.table.case_column import has_repeats
from scorecards.importers.table.cells import parse_date_column
from scorecards.importers.table.columns import Column, Table
from scorecards.importers.table.documents import POSITION_TITLE
from scorecards.importers.table.verdicts import parse_verdict

_TITLE = "run"
_MAX_DATE_RANGE = timedelta(hours=12)  # nightly runs are further apart


def assign_run_numbers_as_trials(table: Table) -> None:
    """Change the role of the `run` column in place, if its runs repeat the same cases under the same conditions."""
    column = table.find_column("run")
    if column is None or (column.heading.name, column.heading.origin) != (_TITLE, "title"):
        return
    if table.find_column("trial") or not _is_consecutive(column) or has_repeats(table):
        return
    heading = column.heading
    column.set_role("ignored")
    if has_repeats(table) and not _has_distant_dates(table) and not _has_run_property(table, column):
        column.set_role("trial")
    else:
        column.heading = heading


def find_run_number_column(table: Table) -> Column | None:
    """Return the column that `assign_run_numbers_as_trials` changed."""
    column = table.find_column("trial")
    return column if column and (column.heading.name, column.heading.origin) == (_TITLE, "inferred") else None


def _is_consecutive(column: Column) -> bool:
    cells = set(column.cells)
    return any(cells == {str(start + index) for index in range(len(cells))} for start in (0, 1))


def _has_distant_dates(table: Table) -> bool:
    column = table.find_column("date")
    dates = list(filter(None, parse_date_column(column))) if column else []
    return bool(dates) and max(dates) - min(dates) > _MAX_DATE_RANGE


def _has_run_property(table: Table, run_column: Column) -> bool:
    """Return whether a column such as `commit` has one value in each run, and differs between runs."""
    run_count = len(set(run_column.cells))
    for column in table.list_columns("other", "ignored", "tag", "judge"):
        if column is run_column or column.heading.name == "seed" or column.title == POSITION_TITLE:
            continue
        cells = set(column.cells)
        is_verdict = all(parse_verdict(cell) is not None or cell in ("0", "1") for cell in cells)
        if (
            len(cells) > 1
            and not is_verdict
            and len(set(zip(run_column.cells, column.cells, strict=True))) == run_count
        ):
            return True
    return False
