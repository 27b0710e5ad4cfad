"""Finds the rows in a JSON document: in a list or a map, at any depth, below the fields that describe their run."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from everdict.core.errors import InvalidInputError
from scorecards.domain.model_ids import has_known_family
from scorecards.importers.metric_names import is_evaluation_metric, is_usage_metric
from scorecards.importers.table.cells import is_date
from scorecards.importers.table.columns import parse_heading, to_key
from scorecards.importers.table.records import (
    UNPREFIXED_KEYS,
    Cells,
    flatten_record,
    has_case_title,
    has_result,
    has_verdict,
)
from scorecards.importers.table.verdicts import parse_verdict

# The titles of the columns that come from the document's structure.
KEY_TITLE = "(key)"  # the key of a row in a map
GROUP_TITLE = "(group)"  # the key or name of one of several lists of rows
POSITION_TITLE = "(position)"  # the position of the object that contains the rows
# Titles that name a variant if a case has a row for each of their values.
VARIANT_KEYS = {
    "method", "mode", "strategy", "condition", "arm", "system", "setup", "approach", "pipeline", "provider", "policy",
    "technique", "retriever", "prompttype", "promptname", "promptvariant", "promptstrategy", "configname", "backend",
    "architecture", "framework", "engine", "treatment", "setting", "profile",
}  # fmt: skip
INPUT_KEYS = ("question", "query", "userquery", "userinput", "input", "prompt", "instruction")

_CASE_LIST_KEY = re.compile(
    r"(per|by)?(test|eval)?(case|task|sample|question|instance|problem|example|scenario|item|query|querie)s?"
    r"(results|details|scores)?"
)
_ROW_LIST_KEY = re.compile(r".*results|rows|records|details|data|evals|evaluations|tests|entries|outcomes")
_TRIAL_LIST_KEY = re.compile(r"trials|runs|attempts|samples|results|repeats|repetitions|epochs|rollouts|models")
# Parts of one attempt, and aggregates over many.
_EXCLUDED_KEY = re.compile(
    r"checks|assertions|criteria|choices|options|steps|turns|messages|toolcalls|sources|citations|chunks|contexts|"
    r"expectations|retrieved.*|"
    r"thresholds|gates|.*(summary|aggregates?|totals|stats|breakdown)|categories|.*(by|per)(category|difficulty|type|tag)"
)
_FAILURE_LIST_KEY = re.compile(r"(fail|error|miss|worst|wrong|incorrect|regression).*")
_PASS_LIST_KEY = re.compile(r"(pass|success|correct).*")
_DESCRIPTION_KEYS = {"config", "configuration", "meta", "metadata", "settings", "params", "run", "info", "summary"}
_RUN_ROLES = {
    "dataset", "dataset_version", "size", "harness", "harness_version", "model", "variant", "run", "judge", "setting",
    "date",
}  # fmt: skip
_MAX_DEPTH = 5
_SAMPLE_SIZE = 20


class AmbiguousRowsError(InvalidInputError):
    """A document has several lists of results with different columns."""


class Record(NamedTuple):
    line_number: int  # for a JSON document, the row's position
    cells: Cells


class RowFinder:
    def __init__(self, column_roles: Sequence[tuple[str, str]] = ()) -> None:
        """`column_roles` are the user's (role, title) pairs, which make a list of any objects a list of rows."""
        self._list_keys = {to_key(title.rpartition(".")[2]) for role, title in column_roles if role == "rows"}
        self._run_keys = {to_key(title) for role, title in column_roles if role in _RUN_ROLES}
        self._result_keys = {to_key(title) for role, title in column_roles if role in ("passed", "score", "metric")}
        self._has_key_case = any(role == "case" and to_key(title) == "key" for role, title in column_roles)

    def find_in_document(self, document: Any) -> list[Record]:
        if isinstance(document, list) and all(isinstance(item, dict) for item in document):
            return self.find_in_lines(list(enumerate(document, 1)))
        if isinstance(document, dict) and _is_single_row(document):
            return []
        return [Record(position, cells) for position, cells in enumerate(self._read_value(document, "", 0), 1)]

    def find_in_lines(self, lines: Sequence[tuple[int, Any]]) -> list[Record]:
        """Each line is a row, or contains rows."""
        for line_number, item in lines:
            if not isinstance(item, dict):
                raise InvalidInputError(f"line {line_number} is not an object")
        return self._read_items(lines, 0)

    def _read_items(self, items: Sequence[tuple[int, dict[str, Any]]], depth: int) -> list[Record]:
        sample = [self._read_nested_rows(item, depth) for _, item in items[:_SAMPLE_SIZE]]
        if 2 * sum(map(bool, sample)) < len(sample):
            return _merge_description_records([Record(number, flatten_record(item)) for number, item in items])
        records: list[Record] = []
        for index, (number, item) in enumerate(items):
            rows = sample[index] if index < len(sample) else self._read_nested_rows(item, depth)
            if not rows and has_case_title(item, is_specific=True):  # a case that failed before its first trial
                rows = [flatten_record(item)]
            position = {POSITION_TITLE: str(number)} if len(items) > 1 else {}
            records += (Record(number, position | cells) for cells in rows)
        return records

    def _read_nested_rows(self, item: dict[str, Any], depth: int) -> list[Cells]:
        """Return the rows inside an item of a list, or none if the item is itself a row."""
        scalars = _select_scalars(item)
        if has_verdict(scalars) and has_case_title(scalars):
            return []
        if has_case_title(scalars) and not has_result(scalars) and (trials := self._read_trials(item, depth)):
            return trials
        has_input = any(to_key(title) in INPUT_KEYS for title in scalars)
        is_row_like = has_input or has_verdict(scalars) or (has_case_title(scalars) and has_result(scalars))
        members = {
            key: value
            for key, value in item.items()
            if self._is_case_list_key(key)
            or (not is_row_like and self._is_row_list_key(key))
            or (
                not is_row_like
                and isinstance(value, list)
                and not has_case_title(scalars)
                and key not in UNPREFIXED_KEYS
            )
        }
        rows = self._read_members(members, depth)
        if not rows or has_case_title(scalars, is_specific=True):
            return []
        name = next((scalars[key] for key in ("name", "label", "task", "category") if key in scalars), None)
        return self._inherit(item, rows if name is None else [{GROUP_TITLE: name} | cells for cells in rows])

    def _read_trials(self, item: dict[str, Any], depth: int) -> list[Cells]:
        for key, value in item.items():
            if isinstance(value, list) and _TRIAL_LIST_KEY.fullmatch(to_key(key)):
                rows = self._read_list(value, depth + 1) or _read_scalar_list(value, is_numeric_allowed=False)
                is_case = has_case_title(item, is_specific=True) or to_key(key) not in ("results", "samples")
                if rows and (is_case or not has_case_title(rows[0])):
                    cells = _select_scalars(item)
                    # The usage of the whole case is not that of each trial.
                    shared = {title: cell for title, cell in cells.items() if not is_usage_metric(title)}
                    case = {title: cell for title, cell in cells.items() if has_case_title([title])}
                    return [shared | row | case for row in rows]
        return []

    def _read_value(self, value: Any, key: str, depth: int) -> list[Cells]:
        if depth > _MAX_DEPTH or not value:
            return []
        if isinstance(value, list):
            return self._read_list(value, depth, is_selected=to_key(key) in self._list_keys)
        return self._read_object(value, key, depth) if isinstance(value, dict) else []

    def _read_list(self, items: list[Any], depth: int, *, is_selected: bool = False) -> list[Cells]:
        if all(isinstance(item, list) for item in items):  # one list per trial
            return [cells for item in items for cells in self._read_value(item, "", depth + 1)]
        if not all(isinstance(item, dict) for item in items):
            return []
        rows = [record.cells for record in self._read_items(list(enumerate(items, 1)), depth + 1)]
        return rows if is_selected or any(map(self._has_result, rows)) else []

    def _read_object(self, members: dict[str, Any], key: str, depth: int) -> list[Cells]:
        is_map = not any(self._is_row_list_key(name) or to_key(name) in _DESCRIPTION_KEYS for name in members)
        if rows := _read_id_lists(members):
            return self._inherit(members, rows)
        if is_map and (rows := self._read_map(members, key, is_nested_allowed=False)):
            return rows
        if rows := self._read_members(members, depth):
            return self._inherit(members, rows)
        return self._read_map(members, key, is_nested_allowed=True) if is_map else []

    def _read_map(self, members: dict[str, Any], key: str, *, is_nested_allowed: bool) -> list[Cells]:
        """Read a map from case id to a row, a result or a list of results."""
        is_case_map = self._has_key_case or self._is_case_list_key(key)
        has_ids = is_case_map or _is_id_list(members)
        values = list(members.values())
        if all(isinstance(value, dict) for value in values):
            sample = values[:_SAMPLE_SIZE]
            if any(map(_has_nested_rows, sample)):
                return []
            rows = [flatten_record(value) if is_nested_allowed else _select_scalars(value) for value in sample]
            # A map of numbers with other keys is usually a summary by model or category.
            is_row = self._has_result if has_ids or has_case_title(rows[0], is_specific=True) else has_verdict
            if 2 * sum(map(is_row, rows)) <= len(rows) or (len(values) == 1 and not has_ids):
                return []
            return [{KEY_TITLE: name} | flatten_record(value) for name, value in members.items()]
        if not (has_ids or self._is_row_list_key(key)) or len(members) < 2:
            return []
        is_numeric_allowed = is_case_map or (has_ids and (self._is_row_list_key(key) or key == "scores"))
        rows = []
        for name, value in members.items():
            trials = value if isinstance(value, list) else [value]
            if not (cells := _read_scalar_list(trials, is_numeric_allowed=is_numeric_allowed)):
                return []
            rows += ({KEY_TITLE: name} | trial for trial in cells)
        return rows if any(map(has_result, rows)) else []

    def _read_members(self, members: Mapping[str, Any], depth: int) -> list[Cells]:
        """Return the rows of the member that has them, or of all members if they are groups of similar rows."""
        selected = {key: value for key, value in members.items() if to_key(key) in self._list_keys}
        has_passes = any(
            _PASS_LIST_KEY.fullmatch(key) and isinstance(value, list) and all(isinstance(item, dict) for item in value)
            for key, value in members.items()
        )
        candidates = selected or {
            key: value
            for key, value in members.items()
            if not _EXCLUDED_KEY.fullmatch(to_key(key)) and (has_passes or not _FAILURE_LIST_KEY.fullmatch(key))
        }
        tables = {key: rows for key, value in candidates.items() if (rows := self._read_value(value, key, depth + 1))}
        tables = {key: rows for key, rows in tables.items() if self._is_row_list_key(key)} or tables
        tables = {key: rows for key, rows in tables.items() if _has_case(rows[0])} or tables
        is_map = len(tables) == len(members) and _is_id_list(tables)
        if len(tables) <= 1 and not is_map:
            return next(iter(tables.values()), [])
        return _merge_tables(tables)

    def _inherit(self, parent: dict[str, Any], rows: list[Cells]) -> list[Cells]:
        """Add to each row the fields of `parent` that describe a run, unless the rows have their own."""
        fields: Cells = {}
        for key, value in parent.items():
            if isinstance(value, dict) and to_key(key) in _DESCRIPTION_KEYS:
                fields |= _select_scalars(value)
            elif isinstance(value, dict) and parse_heading(key).role in ("model", "harness", "dataset", "judge"):
                names = (value.get(name) for name in ("model" if key == "judge" else "id", "name"))
                fields[key] = next((name for name in names if isinstance(name, str)), "")
        fields |= _select_scalars(parent)
        row_roles = {parse_heading(title).role for title in rows[0]} - {"setting", "other"}
        has_harness = any(parse_heading(title).role == "harness" for title in fields)
        inherited = {
            title: cell
            for title, cell in fields.items()
            if to_key(title) in self._run_keys
            or (parse_heading(title).role not in row_roles and _is_run_field(title, cell, has_harness=has_harness))
        }
        return [inherited | cells for cells in rows] if inherited else rows

    def _has_result(self, cells: Cells) -> bool:
        return has_result(cells) or any(to_key(title) in self._result_keys for title in cells)

    def _is_case_list_key(self, key: str) -> bool:
        return to_key(key) in self._list_keys or bool(_CASE_LIST_KEY.fullmatch(to_key(key)))

    def _is_row_list_key(self, key: str) -> bool:
        return self._is_case_list_key(key) or bool(_ROW_LIST_KEY.fullmatch(to_key(key)))


def _has_nested_rows(item: dict[str, Any]) -> bool:
    list_keys = [to_key(key) for key, value in item.items() if isinstance(value, list)]
    return any(_CASE_LIST_KEY.fullmatch(key) or _TRIAL_LIST_KEY.fullmatch(key) or key == "passed" for key in list_keys)


def _select_scalars(item: Mapping[str, Any]) -> Cells:
    return flatten_record({key: value for key, value in item.items() if not isinstance(value, dict | list)})


def _is_single_row(document: dict[str, Any]) -> bool:
    """The lists in the result of one case are its tests or steps."""
    scalars = _select_scalars(document)
    return has_case_title(scalars, is_specific=True) and has_result(scalars)


def _has_case(cells: Cells) -> bool:
    return KEY_TITLE in cells or has_case_title(cells)


def _is_id_list(keys: Collection[str]) -> bool:
    """Return whether the keys are numbered, as `q1` and `django-1234` are. Models and metrics can be numbered too."""
    return bool(keys) and all(
        re.search(r"\d", key)
        and not (is_evaluation_metric(key) or has_known_family(key) or re.fullmatch(r"p\d\d", key))
        for key in islice(keys, _SAMPLE_SIZE)
    )


def _is_run_field(title: str, cell: str, *, has_harness: bool) -> bool:
    role = parse_heading(title).role
    if not cell or cell in ("true", "false"):
        return False
    if role == "date":
        return is_date(cell)
    if title == "version":  # otherwise it is usually the version of the file's schema
        return has_harness
    return role in _RUN_ROLES or to_key(title) in VARIANT_KEYS


def _read_scalar_list(values: list[Any], *, is_numeric_allowed: bool) -> list[Cells]:
    """Return one row for each value, or none unless every value is a verdict, a permitted number or null."""
    rows = []
    for value in values:
        is_verdict = isinstance(value, bool) or (isinstance(value, str) and parse_verdict(value) is not None)
        if not (value is None or is_verdict or (is_numeric_allowed and isinstance(value, int | float))):
            return []
        rows.append(flatten_record({"passed" if is_verdict or value is None else "score": value}))
    return rows


def _read_id_lists(members: dict[str, Any]) -> list[Cells]:
    """Read an object that lists the ids of its passed cases and of its failed cases."""
    id_lists = {
        key: value
        for key, value in members.items()
        if isinstance(value, list) and all(isinstance(item, str) for item in value)
    }
    if not {"passed", "failed"} <= id_lists.keys():
        return []
    statuses = ("passed", "failed", "skipped", "errored")
    return [{"case": case_id, "passed": status} for status in statuses for case_id in id_lists.get(status, ())]


def _merge_tables(tables: dict[str, list[Cells]]) -> list[Cells]:
    """The keys of `tables` are case ids if the rows are trials or variants of a case, and otherwise name groups."""
    first_rows = [rows[0] for rows in tables.values()]
    result_titles = [{title for title, cell in cells.items() if has_result({title: cell})} for cells in first_rows]
    if any(titles and result_titles[0] and titles.isdisjoint(result_titles[0]) for titles in result_titles):
        raise AmbiguousRowsError(
            f"several lists could be the rows: {', '.join(islice(tables, 8))}; assign one the role rows",
            options=["columns"],
            columns=list(tables),
        )
    rows = [(key, cells) for key, table in tables.items() for cells in table]
    has_more_groups = len(tables) > max(map(len, tables.values()))
    if has_more_groups and all(KEY_TITLE in cells for _, cells in rows):
        if len({cells[KEY_TITLE] for _, cells in rows}) < len(tables):
            return [cells | {KEY_TITLE: key, GROUP_TITLE: cells[KEY_TITLE]} for key, cells in rows]
    elif not any(map(_has_case, first_rows)) and (has_more_groups or not _has_shared_text(tables)):
        return [{KEY_TITLE: key} | cells for key, cells in rows]
    return [cells | {GROUP_TITLE: "/".join(filter(None, (key, cells.get(GROUP_TITLE))))} for key, cells in rows]


def _has_shared_text(tables: dict[str, list[Cells]]) -> bool:
    """Return whether a text column identifies the same rows in every table, as a case id would."""
    first, *others = tables.values()
    for title in first[0]:
        values = {cells.get(title) for cells in first}
        is_text = parse_heading(title).role in ("other", "ignored") and not has_result({title: first[0][title]})
        is_unique = len(values) == len(first) > 1
        if is_text and is_unique and all({cells.get(title) for cells in rows} == values for rows in others):
            return True
    return False


def _merge_description_records(records: list[Record]) -> list[Record]:
    """A first or last record without the case id and with other keys describes the run, as a header or a summary."""
    if len(records) < 3 or not has_case_title(middle := records[len(records) // 2].cells):
        return records
    fields: Cells = {}
    for index in (-1, 0):
        cells = records[index].cells
        if not has_case_title(cells.keys() & middle.keys()) and cells.keys() - middle.keys():
            fields |= {title: cell for title, cell in cells.items() if _is_run_field(title, cell, has_harness=False)}
            records.pop(index)
    return [Record(number, fields | cells) for number, cells in records] if fields else records
