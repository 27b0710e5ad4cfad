"""Decides whether a file is a table of per-case results."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from everdict.core.errors import InvalidInputError
from scorecards.importers.source import Source
from scorecards.importers.table.case_column import is_summary
from scorecards.importers.table.cells import is_number
from scorecards.importers.table.columns import Table, parse_heading
from scorecards.importers.table.documents import Record, RowFinder
from scorecards.importers.table.readers import build_table, find_csv_header, iterate_csv_rows, read_json_table
from scorecards.importers.table.records import has_case_title, has_result
from scorecards.importers.table.roles import assign_roles
from scorecards.importers.values import is_pass_fail_word

# These keys identify the records of other tools, which also have ids and numbers.
_OTHER_FORMAT_KEYS = {
    "doc_hash", "filtered_resps", "resps", "gradingResult", "testCase", "span_id", "spanId", "trial_uri",
}  # fmt: skip
_SAMPLE_SIZE = 200


def find_records(
    source: Source, column_roles: Sequence[tuple[str, str]] = (), *, max_count: int | None = None
) -> list[Record]:
    """Return the rows of a JSON source, from its first `max_count` lines or items."""
    finder = RowFinder(column_roles)
    if source.first_record is not None:
        return finder.find_in_lines(list(islice(source.read_json_lines(), max_count)))
    document = source.json
    records = finder.find_in_document(document[:max_count] if isinstance(document, list) else document)
    if not records and isinstance(document, dict) and b"\n" not in source.data.strip():
        return finder.find_in_lines([(1, document)])  # a single object is a row only as one line of JSON Lines
    return records


def read_sample(source: Source, column_roles: Sequence[tuple[str, str]] = ()) -> Table | None:
    """Return the first rows of `source`, or None if it does not consist of rows and columns."""
    if source.is_dir or source.is_zip:
        return None
    if not source.is_json:
        return _read_csv_sample(source)
    first_item = _get_first_item(source)
    if isinstance(first_item, dict) and not _OTHER_FORMAT_KEYS.isdisjoint(first_item):
        return None
    if source.first_record is not None and not isinstance(first_item, dict):
        return None
    records = find_records(source, column_roles, max_count=_SAMPLE_SIZE)[:_SAMPLE_SIZE]
    return read_json_table(records) if any(record.cells for record in records) else None


def _get_first_item(source: Source) -> Any:
    if source.first_record is not None:
        return source.first_record
    return source.json[0] if isinstance(source.json, list) and source.json else source.json


def _read_csv_sample(source: Source) -> Table | None:
    # Decode leniently, so that a table in another encoding is rejected with the reason, and not skipped.
    text = source.head.replace(b"\0", b"").decode("utf-8-sig", errors="ignore")
    header = find_csv_header(text)
    if header is None:
        return None
    padding = [""] * len(header.titles)
    rows = islice(iterate_csv_rows(text, header, strict=False), 1, _SAMPLE_SIZE)
    padded_rows = [(line_number, cells + padding) for line_number, cells in rows if any(cells)]
    return build_table(header.titles, padded_rows or [(0, padding)])


def _iterate_rows(table: Table) -> Iterator[dict[str, str]]:
    for row_index in range(table.row_count):
        yield {column.title: column.cells[row_index] for column in table.columns}


def has_result_rows(table: Table) -> bool:
    return any(map(has_result, _iterate_rows(table)))


def is_result_table(sample: Table) -> bool:
    titles = sample.titles
    if has_case_title(titles, is_specific=True):
        is_titled = not sample.is_json and bool(sample.list_columns("passed", "score"))
        return is_titled or any(has_result(row) or _has_possible_result(row) for row in _iterate_rows(sample))
    if not has_result_rows(sample):
        return False
    if case_column := sample.find_column("case"):
        is_method_list = case_column.heading.name == "name" and not sample.list_columns("passed", "score")
        return not (is_method_list and is_summary(sample))
    try:
        assign_roles(sample, ())
    except InvalidInputError:
        return False
    return sample.row_count > 1


def _has_possible_result(row: Mapping[str, str]) -> bool:
    """Next to a specific case title, any number can be a result."""
    for title, cell in row.items():
        heading = parse_heading(title)
        is_value = "." not in title and (is_number(cell) or is_pass_fail_word(cell))
        if heading.role == "rating" or (is_value and heading.role in ("other", "outcome", "value", "usd", "seconds")):
            return True
    return False
