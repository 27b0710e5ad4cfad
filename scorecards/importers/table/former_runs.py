"""Reads a run as the first importer did, from the titles alone, so that the run that it stored can be recognized."""

from contextlib import suppress

from msgspec import structs

from everdict.core.errors import InvalidInputError
from scorecards.domain.validation import number_trials
from scorecards.importers.table.attempts import parse_case_ids
from scorecards.importers.table.case_column import LABEL_ROLES
from scorecards.importers.table.cells import InvalidCellError, NumberParser, normalize_names
from scorecards.importers.table.columns import Column, Table, parse_heading
from scorecards.importers.table.roles import get_titled_role
from scorecards.importers.values import parse_passed
from scorecards.schemas.ingest import AttemptRequest, Score


def list_former_attempts(table: Table, attempts: list[AttemptRequest], row_indices: list[int]) -> list[AttemptRequest]:
    """Return the attempts of the former run that had the rows at `row_indices`, with a score for every column.

    That run has more rows if a column that is now a label had no role.
    """
    columns_by_role: dict[str, Column] = {}
    for column in sorted(table.columns, key=lambda column: -parse_heading(column.title).rank):
        columns_by_role[get_titled_role(column)] = column
    if "case" not in columns_by_role:
        return []
    label_columns = [columns_by_role[role] for role in LABEL_ROLES if role in columns_by_role]
    label_columns += [column for column in table.columns if get_titled_role(column) == "setting"]
    # A label that was already read has the same value in every row of the run, up to its spelling.
    former_indices = list(range(table.row_count))
    for column in label_columns:
        names = [name.casefold() for name in normalize_names(column)]
        has_same_role = column.heading.role == get_titled_role(column)
        run_names = {names[index] for index in (row_indices if has_same_role else row_indices[:1])}
        former_indices = [index for index in former_indices if names[index] in run_names]
    try:
        case_ids = parse_case_ids(columns_by_role["case"])
    except InvalidInputError:
        return []
    number_parser = NumberParser(table)
    former_attempts = []
    for index in former_indices:
        attempt = attempts[index]
        scores = {column.heading.name: _parse_score(column, index, number_parser) for column in table.columns}
        scores |= {score.metric: score for score in attempt.scores or () if score.metric != "tokens"}
        trial = attempt.trial if "trial" in columns_by_role else None
        former_attempts.append(
            structs.replace(attempt, case_id=case_ids[index], trial=trial, scores=[*scores.values()])
        )
    with suppress(InvalidInputError):  # the first importer rejected a repeated case and trial
        return list(number_trials(former_attempts))
    return []


def _parse_score(column: Column, row_index: int, number_parser: NumberParser) -> Score:
    cell = column.cells[row_index]
    with suppress(InvalidCellError):
        return Score(column.heading.name, number_parser.parse_number(cell, column, "metric"))
    return Score(column.heading.name, None, parse_passed(cell))
