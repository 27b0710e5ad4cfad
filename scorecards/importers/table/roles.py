"""Settles the role of each column, from the user's options, the titles and the cells."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches

from everdict.core.errors import InvalidInputError
from scorecards.importers.table.case_column import assign_case_column, has_repeats, separate_repeated_cases
from scorecards.importers.table.cells import is_date, is_missing, is_number, list_distinct_cells
from scorecards.importers.table.columns import COLUMN_ROLES, Column, Table, parse_heading, to_key
from scorecards.importers.table.records import TOKEN_ROLES
from scorecards.importers.table.run_numbers import assign_run_numbers_as_trials
from scorecards.importers.table.totals import remove_totals
from scorecards.importers.table.verdicts import is_unfinished, parse_verdict

MULTI_COLUMN_ROLES = {"passed", "score", "metric", "status", "setting", "tag", "variant", "error", "ignored", "rows"}
_COUNT_ROLES = (*TOKEN_ROLES, "tokens", "trial")
_OPTION_RANK_OFFSET = -1000
_DURATION_SUFFIX = re.compile(r"(?:[\W_]|(?<=[a-z])(?=[A-Z]))(?i:(ms|min|minutes|h))\W?$")
_MAX_LISTED_TITLES = 20


def assign_roles(table: Table, column_roles: Sequence[tuple[str, str]], *, is_one_dataset: bool = False) -> None:
    """Change `table` in place, so that it has a case column, and no totals rows or empty columns."""
    _apply_options(table, column_roles)
    _correct_titled_roles(table)
    _validate_inferred_roles(table)
    case_column = assign_case_column(table)
    remove_totals(table, case_column)
    table.columns = [
        column
        for column in table.columns
        if column is case_column or column.heading.role == "error" or any(column.cells)
    ]
    name_counts = Counter(column.heading.name for column in table.columns if column.heading.role != "ignored")
    if duplicates := [name for name, count in name_counts.items() if count > 1]:
        raise InvalidInputError(f"two columns are named {duplicates[0][:60]!r}; rename or remove one")
    if is_one_dataset:
        _merge_subsets(table, case_column)
    if table.is_json:
        _fill_omitted_labels(table)
    separate_repeated_cases(table)
    trial_column = table.find_column("trial")
    if trial_column and trial_column.heading.origin == "inferred" and has_repeats(table):
        trial_column.set_role("ignored")  # an index that restarts with each invocation
    assign_run_numbers_as_trials(table)


def format_titles(titles: Sequence[str]) -> str:
    listed = ", ".join(title[:40] for title in titles[:_MAX_LISTED_TITLES])
    return listed + (", …" if len(titles) > _MAX_LISTED_TITLES else "")


def find_titled_column(columns: Sequence[Column], title: str) -> Column | None:
    """Match `title` exactly, or else ignoring letter case, punctuation, a unit, or a prefix such as `scores.`."""
    key = to_key(re.sub(r"^(scores|metrics|usage)\.", "", title))
    matches = [column for column in columns if column.title == title]
    matches += (column for column in columns if key and key in (to_key(column.title), to_key(column.heading.name)))
    return next(iter(matches), None)


def validate_roles(column_roles: Sequence[tuple[str, str]]) -> None:
    for role, count in Counter(role for role, _ in set(column_roles)).items():
        if role not in COLUMN_ROLES:
            suggestions = get_close_matches(role, COLUMN_ROLES, n=1)
            hint = f"did you mean {suggestions[0]}?" if suggestions else f"the roles are {', '.join(COLUMN_ROLES)}"
            raise InvalidInputError(f"{role[:60]!r} is not a column role; {hint}", options=["columns"])
        if count > 1 and role not in MULTI_COLUMN_ROLES:
            raise InvalidInputError(f"the role {role} is assigned to {count} columns; choose one", options=["columns"])


def _apply_options(table: Table, column_roles: Sequence[tuple[str, str]]) -> None:
    for role, title in column_roles:
        if role == "rows":
            continue
        column = find_titled_column(table.columns, title)
        if column is None:
            message = f"no column is named {title[:60]!r}; the columns are {format_titles(table.titles)}"
            raise InvalidInputError(message, options=["columns"])
        heading = column.heading
        if heading.origin == "option" and heading.role != role:
            message = f"column {column.title[:60]!r} is assigned both {heading.role} and {role}; choose one"
            raise InvalidInputError(message, options=["columns"])
        if heading.role != role:
            suffix = _DURATION_SUFFIX.search(column.title) if role == "seconds" else None
            heading = heading._replace(rank=0, unit=suffix[1].lower() if suffix else heading.unit)
        column.heading = heading._replace(role=role, rank=heading.rank + _OPTION_RANK_OFFSET, origin="option")


def _correct_titled_roles(table: Table) -> None:
    """A `judge` can hold the verdict, and a `correct` the expected answer."""
    for column in table.list_columns("judge", "passed"):
        cells = list_distinct_cells(column)
        if column.heading.origin != "title" or not cells:
            continue
        verdict_count = sum(parse_verdict(cell) is not None for cell in cells)
        is_text = 2 * verdict_count < len(cells) and not any(map(is_number, cells))
        if column.heading.role == "judge" and verdict_count == len(cells):
            column.set_role("outcome")
        elif column.heading.name == "correct" and is_text and len(table.list_columns("passed", "score")) > 1:
            column.set_role("ignored")


def _validate_inferred_roles(table: Table) -> None:
    """Make a column an ordinary one if its inferred role is taken by another column, or does not fit its cells."""
    for column in table.columns:
        if column.heading.origin == "inferred" and column.heading.role != "case" and not _fits_role(table, column):
            column.set_role("other")
    has_titled_result = any(
        column.heading.origin != "inferred" and any(column.cells) for column in table.list_columns("passed", "score")
    )
    for role in {column.heading.role for column in table.columns} - {"case", "other", "ignored", "error", "status"}:
        first, *others = table.list_columns(role)
        # Such as retrieval.passed and generation.passed, of which neither is the whole.
        is_tied = bool(others) and others[0].heading.rank == first.heading.rank
        is_secondary = role in ("passed", "score", "outcome") and has_titled_result and "." in first.title
        for column in [first, *others] if is_tied or is_secondary else others:
            if column.heading.origin == "inferred":
                column.set_role("other")


def _fits_role(table: Table, column: Column) -> bool:
    role, cells = column.heading.role, list_distinct_cells(column)
    if role in _COUNT_ROLES:
        return all(re.fullmatch(r"\d{1,15}(\.0)?", cell) for cell in cells)
    if role == "seconds":
        cells = [re.sub(r" ?(ms|s)$", "", cell) for cell in cells]
    if role in ("usd", "seconds", "score"):
        return all(is_number(cell) and (role == "score" or not cell.startswith("-")) for cell in cells)
    if role in ("passed", "outcome"):
        return all(parse_verdict(cell) is not None or is_unfinished(cell) or cell in ("0", "1") for cell in cells)
    if role == "date":
        return all(map(is_date, cells))
    if role in ("model", "harness", "dataset"):
        return not any(map(is_missing, column.cells)) or (table.is_json and len(cells) == 1)
    return role != "blame" and (role != "error" or not any(map(is_number, cells)))


def _merge_subsets(table: Table, case_column: Column) -> None:
    """If the user names one dataset, a `suite` column whose values have no case in common names its subsets."""
    for column in table.list_columns("dataset"):
        pair_count = len(set(zip(column.cells, case_column.cells, strict=True)))
        is_disjoint = len(set(column.cells)) > 1 and pair_count == len(set(case_column.cells))
        if is_disjoint and column.heading.origin != "option":
            column.set_role("tag")


def _fill_omitted_labels(table: Table) -> None:
    """The JSON record of a failed attempt often lacks the model. If all other records agree, it has theirs."""
    columns = [column for role in ("dataset", "harness", "model") if (column := table.find_column(role))]
    values = [set(column.cells) - {""} for column in columns]
    if all(len(names) == 1 for names in values):
        for column, (name,) in zip(columns, values, strict=True):
            column.cells = [name] * table.row_count


def get_titled_role(column: Column) -> str:
    """Return the role that `TITLES_BY_ROLE` alone gives `column`."""
    heading = parse_heading(column.title)
    return heading.role if heading.origin == "title" else "other"
