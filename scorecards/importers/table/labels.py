"""Divides a table's rows into runs, by their labels and settings."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from everdict.core.utils import split_version, to_text
from scorecards.importers.table.case_column import LABEL_ROLES
from scorecards.importers.table.cells import normalize_names
from scorecards.importers.table.columns import Column, Table
from scorecards.schemas.ingest import HarnessSpec


class RunLabels(NamedTuple):
    """The values that the rows of one run share: `LABEL_ROLES`, then the settings. They are hashed in this order."""

    dataset: str
    dataset_version: str
    harness: str
    harness_version: str
    model: str
    variant: str
    run: str
    settings: tuple[tuple[str, str], ...]


def group_rows_by_run(table: Table) -> dict[RunLabels, list[int]]:
    label_cells = [_read_labels(table, role) for role in LABEL_ROLES]
    setting_columns = sorted(table.list_columns("setting"), key=lambda column: column.heading.name)
    # Group by the raw cells first, so that settings are normalized once per group and not once per row.
    rows_by_cells: defaultdict[tuple[str, ...], list[int]] = defaultdict(list)
    for row_index, cells in enumerate(zip(*label_cells, *(column.cells for column in setting_columns), strict=True)):
        rows_by_cells[cells].append(row_index)

    rows_by_run: defaultdict[RunLabels, list[int]] = defaultdict(list)
    for cells, row_indices in rows_by_cells.items():
        setting_cells = zip(setting_columns, cells[len(LABEL_ROLES) :], strict=True)
        settings = tuple((column.heading.name, _normalize_setting(cell)) for column, cell in setting_cells if cell)
        rows_by_run[RunLabels._make([*cells[: len(LABEL_ROLES)], settings])] += row_indices
    _validate_labels(table, rows_by_run)
    return rows_by_run


def _read_labels(table: Table, role: str) -> list[str]:
    """Each role is read from its first column, but every inferred or assigned variant column is part of the variant."""
    columns = table.list_columns(role)
    columns[1:] = [column for column in columns[1:] if role == "variant" and column.heading.origin != "title"]
    if len(columns) <= 1:
        return _unify_letter_case(columns[0]) if columns else [""] * table.row_count
    return [", ".join(filter(None, names)) for names in zip(*map(_unify_letter_case, columns), strict=True)]


def _validate_labels(table: Table, rows_by_run: Mapping[RunLabels, list[int]]) -> None:
    """Reject blank labels. A spreadsheet saves merged cells as one value and then blanks, which would split a run."""
    harnesses_with_model = {labels.harness for labels in rows_by_run if labels.model}
    for labels, row_indices in rows_by_run.items():
        for role in ("dataset", "harness", "model"):
            column = table.find_column(role)
            if column and not getattr(labels, role) and (role != "model" or labels.harness in harnesses_with_model):
                reason = f"omits the {role}, which other rows specify; fill in every row"
                raise column.build_row_error(row_indices[0], reason)


def _unify_letter_case(column: Column) -> list[str]:
    """Replace names that differ only in letter case, such as Codex and codex, with the most common spelling."""
    names = normalize_names(column)
    counts = Counter(names)
    # In ascending order, so that the most common spelling is assigned last.
    spellings = {name.casefold(): name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return [spellings[name.casefold()] for name in names]


def _normalize_setting(cell: str) -> str:
    """Return "0.7" for each of 0.70, 0,7 and 0.7. Text that is not a number is unchanged."""
    has_decimal_comma = cell.startswith(("0,", "1,")) and len(cell) < 5
    try:
        return to_text(float(cell.replace(",", ".") if has_decimal_comma else cell))
    except ValueError:
        return cell


def build_harnesses(run_labels: list[RunLabels]) -> dict[RunLabels, HarnessSpec]:
    """If runs differ only in their settings, the settings that differ are added to the variant."""
    shared_settings: dict[RunLabels, set[tuple[str, str]]] = {}
    for labels in run_labels:
        key = labels._replace(run="", settings=())
        shared_settings.setdefault(key, set(labels.settings)).intersection_update(labels.settings)
    harnesses = {}
    for labels in run_labels:
        shared = shared_settings[labels._replace(run="", settings=())]
        distinct_settings = [f"{name}={value}" for name, value in labels.settings if (name, value) not in shared]
        variant = ", ".join(filter(None, [labels.variant, *distinct_settings]))
        harness_id, version = split_version(labels.harness)
        harnesses[labels] = HarnessSpec(
            harness_id, labels.harness_version or version, labels.model or None, variant or None
        )
    return harnesses
