"""Finds the column that identifies a table's cases, and the columns that explain why a case has several rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from everdict.core.errors import InvalidInputError
from everdict.core.limits import LIMITS
from scorecards.domain.model_ids import has_known_family
from scorecards.importers.metric_names import split_words
from scorecards.importers.table.cells import is_number, list_distinct_cells
from scorecards.importers.table.columns import GENERIC_CASE_RANK, Column, Table, to_key
from scorecards.importers.table.documents import GROUP_TITLE, INPUT_KEYS, KEY_TITLE, POSITION_TITLE, VARIANT_KEYS
from scorecards.importers.table.verdicts import parse_verdict

LABEL_ROLES = ("dataset", "dataset_version", "harness", "harness_version", "model", "variant", "run")
# A title with one of these words describes what the agent did, so it cannot identify a case or a variant.
OUTPUT_WORDS = frozenset({
    "answer", "output", "response", "reply", "prediction", "predicted", "pred", "actual", "generated", "completion",
    "got", "result", "reason", "reasoning", "error", "failure", "status", "trace", "session", "request", "uuid", "log",
    "note", "notes", "comment", "decision", "grade", "verdict", "stop", "finish", "feedback", "message", "time", "at",
})  # fmt: skip
_NON_CASE_WORDS = OUTPUT_WORDS | {
    "expected", "gold", "reference", "truth", "target", "label", "category", "difficulty", "type", "split", "group",
    "position", "subject", "domain", "language", "metric", "model", "seed", "year", "commit", "checkpoint", "class",
}  # fmt: skip
_INDEX_KEYS = ("index", "idx", "row", "no", "i", "n", "num", "number", "q", "")
_AGGREGATE_WORDS = {"avg", "average", "mean", "std", "median", "n", "count", "samples", "support"}
_SETTING_KEYS = {"k", "topk", "chunksize", "shots", "nshots", "numshots", "nshot", "fewshot", "budget"}
_BOOLEAN_SETTING_WORDS = {"use", "with", "without", "enable", "enabled", "disable", "disabled"}
_RUN_NAME = re.compile(r"(run|trial|rep|repeat|seed|epoch|attempt)?[ _-]?\d+", re.IGNORECASE)


def assign_case_column(table: Table) -> Column:
    """Return the case column, and change the roles in place so that it is the first with the role "case"."""
    _ignore_row_ids(table)
    columns = [column for column in table.list_columns("case") if any(column.cells) or column.heading.rank < 0]
    is_generic = not columns or columns[0].heading.rank >= GENERIC_CASE_RANK
    key_column = next((column for column in table.list_columns("other") if column.title == KEY_TITLE), None)
    if key_column and is_generic:
        selected = key_column
    elif columns and not (is_generic and _has_long_cells(columns[0])):
        selected = _skip_row_number(table, columns)
    else:
        selected = _infer_case_column(table, columns)
    if key_column and key_column is not selected:
        key_column.set_role("ignored")
    _select_case_column(table, selected)
    return selected


def _skip_row_number(table: Table, columns: list[Column]) -> Column:
    """An `id` that differs in every row is not the case if the table's runs share the values of a `task`."""
    first, *others = columns
    if first.heading.name != "id" or first.heading.origin == "option" or not _is_unique([first]):
        return first
    key_columns = _list_key_columns(table)
    shared = (column for column in others if all(column.cells) and 2 * _count_keys([column]) <= table.row_count)
    return next((column for column in shared if _is_unique([column, *key_columns])), first)


def _select_case_column(table: Table, selected: Column) -> None:
    for column in table.list_columns("case"):
        has_priority = selected.heading.role != "case" or column.heading.rank < selected.heading.rank
        if column is not selected and (has_priority or column.heading.origin == "inferred"):
            column.set_role("other")
    if selected.heading.role != "case":
        selected.set_role("case")


def _ignore_row_ids(table: Table) -> None:
    """A `run_id` that differs in every row identifies an attempt, and not a run."""
    column = table.find_column("run")
    if column and column.heading.origin != "option" and 2 < table.row_count == len(set(column.cells)):
        case_column = table.find_column("case")
        if case_column is None or len(set(case_column.cells)) > 1:
            column.set_role("ignored")


def _has_long_cells(column: Column) -> bool:
    return any(len(cell) > LIMITS.name_length for cell in column.cells)


def _infer_case_column(table: Table, titled_columns: list[Column]) -> Column:
    """Prefer an id, then the input, then other text, and last a row number, which changes if cases are added."""
    candidates = [
        (rank, column)
        for column in table.list_columns("other", "ignored")
        if all(column.cells[:-1]) and (rank := _rank_case_candidate(column)) is not None
    ]
    candidates.sort(key=lambda item: item[0])
    key_columns = [*_list_key_columns(table), *_list_variant_columns(table)]
    unique = [(rank, column) for rank, column in candidates if _is_unique([column, *key_columns])]
    if titled_columns:
        return next((column for rank, column in unique if rank == 0), titled_columns[0])
    if not is_summary(table):
        # Each case can have several rows, as trials. A per-row id is then unique, but the input is not.
        repeated = [column for rank, column in candidates if rank <= 1 and len(set(column.cells)) > 1]
        inputs = [column for rank, column in candidates if rank == 1 and column in repeated]
        dataset_columns = [column for column in table.list_columns("dataset") if len(set(column.cells)) > 1]
        repeated.sort(key=lambda column: -len(set(column.cells)))
        unique_ids = [column for rank, column in unique if rank == 0]
        other_columns = [column for _, column in unique] + repeated
        if table.find_column("trial") or any(_has_verdict_cells(column) for column in table.list_columns("passed")):
            other_columns += [column for _, column in candidates if _is_grid(column)] + dataset_columns
        if selected := next(iter(unique_ids + inputs + other_columns), None):
            return selected
    raise InvalidInputError("no column contains the case ids; assign one the role case", options=["columns"])


def _rank_case_candidate(column: Column) -> int | None:
    key, words = to_key(column.title), split_words(column.title)
    cells = list_distinct_cells(column)
    if not cells or key in VARIANT_KEYS or not _NON_CASE_WORDS.isdisjoint(words):
        return None
    if words[-1:] in (("id",), ("key",), ("uid",), ("slug",)):
        return 0
    if to_key(column.title.rpartition(".")[2]) in INPUT_KEYS:
        return 1
    if all(cell.isdigit() for cell in cells):
        is_index = key in _INDEX_KEYS or words[-1:] in (("index",), ("idx",), ("number",), ("num",), ("no",))
        return 3 if is_index or key.startswith("unnamed") else None
    is_text = not any(is_number(cell) or parse_verdict(cell) is not None for cell in cells[:2])
    return 2 if is_text and not all(map(has_known_family, cells)) else None


def _has_verdict_cells(column: Column) -> bool:
    cells = list_distinct_cells(column)
    return bool(cells) and all(parse_verdict(cell) is not None or cell in ("0", "1") for cell in cells)


def is_summary(table: Table) -> bool:
    """Return whether the rows look like aggregates, such as one row per method with `n` and `mean_score`."""
    if any(map(_has_verdict_cells, table.list_columns("passed", "outcome"))):
        return False
    if any(to_key(column.title) in INPUT_KEYS for column in table.columns):
        return False
    return any(
        not _AGGREGATE_WORDS.isdisjoint(words := split_words(column.title))
        or (not {"accuracy", "acc", "rate"}.isdisjoint(words) and not _has_verdict_cells(column))
        or (column.heading.role == "passed" and all(cell.isdigit() for cell in column.cells))
        for column in table.columns
    )


def _is_grid(column: Column) -> bool:
    """Return whether there are several values, each in about the same number of rows."""
    counts = Counter(column.cells).values()
    return len(counts) > 1 and 2 * min(counts) >= max(counts)


def _list_key_columns(table: Table) -> list[Column]:
    """Return the columns that, with the case, identify a row."""
    columns = [column for role in (*LABEL_ROLES, "trial", "metric_name") if (column := table.find_column(role))]
    return columns + table.list_columns("setting") + table.list_columns("variant")[1:]


def _list_variant_columns(table: Table) -> list[Column]:
    keys = VARIANT_KEYS | _SETTING_KEYS | {"group"}
    return [column for column in table.list_columns("other") if to_key(column.title) in keys]


def _count_keys(columns: Sequence[Column]) -> int:
    return len(set(zip(*(column.cells for column in columns), strict=True)))


def _is_unique(columns: Sequence[Column]) -> bool:
    return _count_keys(columns) == len(columns[0].cells)


def separate_repeated_cases(table: Table) -> None:
    """Give a role, in place, to each column that shows that the repeated rows of a case are not its trials."""
    for column in _list_variant_columns(table):
        if not has_repeats(table):
            return
        if _is_separator(table, column) and not (column.title == GROUP_TITLE and _find_finer_case_column(table)):
            column.set_role(_choose_separator_role(table, column))
    if has_repeats(table) and (finer_column := _find_finer_case_column(table)):
        table.get_column("case").set_role("other")
        _select_case_column(table, finer_column)
    for column in [*table.list_columns("other", "date"), *table.list_columns("case")[1:]]:
        if not has_repeats(table):
            return
        if column.heading.origin == "option" or not _is_partition(table, column):
            continue
        is_run = column.title == POSITION_TITLE or column.heading.role == "date"
        if is_run and not table.find_column("run"):
            table.columns.append(Column("", column.heading._replace(role="run"), column.cells, column.line_numbers))
        elif not is_run and (_is_label_text(column) or _is_boolean_setting(column)):
            column.set_role(_choose_separator_role(table, column))


def has_repeats(table: Table) -> bool:
    return not _is_unique([table.get_column("case"), *_list_key_columns(table)])


def _is_separator(table: Table, column: Column) -> bool:
    key_columns = [table.get_column("case"), *_list_key_columns(table)]
    return _count_keys([*key_columns, column]) > _count_keys(key_columns)


def _is_partition(table: Table, column: Column) -> bool:
    """Return whether each value of `column` has its own copy of most cases."""
    case_column = table.get_column("case")
    if not (all(column.cells) and _is_separator(table, column)):
        return False
    if column.title == POSITION_TITLE:
        return True
    cases_by_value = defaultdict(set)
    for value, case_id in zip(column.cells, case_column.cells, strict=True):
        cases_by_value[value].add(case_id)
    min_case_count = max(2, 0.8 * len(set(case_column.cells)))
    return min(map(len, cases_by_value.values())) >= min_case_count and _is_unique(
        [case_column, column, *_list_key_columns(table)]
    )


def _is_boolean_setting(column: Column) -> bool:
    return not _BOOLEAN_SETTING_WORDS.isdisjoint(split_words(column.title)) and _has_verdict_cells(column)


def _is_label_text(column: Column) -> bool:
    cells = list_distinct_cells(column)
    is_text = not any(is_number(cell) or parse_verdict(cell) is not None for cell in cells)
    return is_text and OUTPUT_WORDS.isdisjoint(split_words(column.title)) and not _has_long_cells(column)


def _choose_separator_role(table: Table, column: Column) -> str:
    cells = list_distinct_cells(column)
    if to_key(column.title) in _SETTING_KEYS or _is_boolean_setting(column):
        return "setting"
    if not table.find_column("model") and all(map(has_known_family, cells)):
        return "model"
    return "run" if not table.find_column("run") and all(map(_RUN_NAME.fullmatch, cells)) else "variant"


def _find_finer_case_column(table: Table) -> Column | None:
    """If a `task` or an `id` has several questions, it is a category or a position, and the question is the case."""
    case_column = table.get_column("case")
    if case_column.heading.rank < GENERIC_CASE_RANK or case_column.title == KEY_TITLE:
        return None
    for column in table.list_columns("case", "other"):
        is_input = to_key(column.title) in ("question", "query", "qid", "userinput")
        if is_input and column.heading.origin != "option" and all(column.cells) and _is_separator(table, column):
            return column
    return None
