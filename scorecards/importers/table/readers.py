"""Reads a table from CSV, TSV or JSON records, skipping title lines and blank rows."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from everdict.core.errors import InvalidInputError
from everdict.core.limits import LIMITS
from scorecards.importers.table.cells import is_number
from scorecards.importers.table.columns import Column, Table, parse_heading, validate_cell_count
from scorecards.importers.table.documents import Record
from scorecards.importers.table.totals import FOOTER_LABEL

type Row = tuple[int, list[str]]  # a line number and the cells

_MAX_HEADER_LINE = 50
_DATA_CELL = re.compile(r"true|false|[01]|-?\d*\.\d+", re.IGNORECASE)


class CsvHeader(NamedTuple):
    line_index: int
    delimiter: str
    titles: list[str]


def find_csv_header(text: str) -> CsvHeader | None:
    """Return the line and delimiter that give the most known roles. A later line needs a case or result column."""
    best_header, best_score, has_results = None, (False, -1, 0), False
    for line_index, line in enumerate(islice(io.StringIO(text, newline=""), _MAX_HEADER_LINE)):
        for delimiter in ",;\t":
            cells = next(csv.reader([line[:65_536]], delimiter=delimiter), [])
            titles = [cell.strip().strip('"') for cell in cells]
            headings = [parse_heading(title) for title in titles if title]
            roles = {heading.role for heading in headings if heading.origin == "title"} - {"other", "ignored"}
            score = ("case" in roles, len(roles), len(headings))
            if len(headings) < 2 or score <= best_score:
                continue
            is_result_header = not roles.isdisjoint(("passed", "score", "outcome"))
            # A data row can contain words such as "test" and "pass".
            is_data = any(map(_DATA_CELL.fullmatch, titles)) or (has_results and len(headings) <= best_score[2])
            if line_index == 0 or (("case" in roles or is_result_header) and not is_data):
                best_header, best_score = CsvHeader(line_index, delimiter, titles), score
                has_results = is_result_header and not any(map(is_number, titles))
    return best_header


def iterate_csv_rows(text: str, header: CsvHeader, *, strict: bool = True) -> Iterator[Row]:
    """Yield the header row, and each row after it."""
    # A cell can contain a whole transcript, which exceeds the default limit.
    csv.field_size_limit(max(csv.field_size_limit(), min(LIMITS.body_bytes, 2**31 - 1)))
    lines = islice(io.StringIO(text, newline=""), header.line_index, None)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=strict)
    line_number = header.line_index + 1
    try:
        for cells in reader:
            yield line_number, [cell.strip() for cell in cells]
            line_number = header.line_index + reader.line_num + 1
    except csv.Error as error:
        raise InvalidInputError(f"line {line_number}: a quotation mark is unclosed or misplaced ({error})") from None


def read_csv_table(data: bytes) -> Table:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f'line {line_number} is not UTF-8 text; save the file as "CSV UTF-8"') from None
    header = find_csv_header(text)
    if header is None:
        raise InvalidInputError('no header row was found; save the file as "CSV UTF-8"')
    csv_rows = iterate_csv_rows(text, header)
    _, titles = next(csv_rows)
    column_count = max((index + 1 for index, title in enumerate(titles) if title), default=0)
    rows: list[Row] = []
    for line_number, cells in csv_rows:
        is_comment = len(cells) == 1 and cells[0].startswith(("#", "```"))
        if not any(cells) or cells == titles or is_comment:  # concatenated files repeat the header
            continue
        has_extra_cells = any(cells[column_count:])
        if has_extra_cells or (len(cells) < column_count and not FOOTER_LABEL.fullmatch(cells[0])):
            hint = f"quote any cell that contains {header.delimiter!r}" if has_extra_cells else "it may be truncated"
            later_cell_counts = [len(later_cells) for _, later_cells in csv_rows if any(later_cells)]
            if rows and len(later_cell_counts) > 1 and set(later_cell_counts) == {len(cells)}:
                hint = "the columns change there, so move the rows from that line on to a file with its own header"
            raise InvalidInputError(
                f"line {line_number} has {len(cells)} cells, but the header has {column_count}; {hint}"
            )
        rows.append((line_number, cells[:column_count] + [""] * (column_count - len(cells))))
    return build_table(titles[:column_count], rows, is_point_decimal=header.delimiter != ";")


def read_json_table(records: Iterable[Record]) -> Table:
    records = [record for record in records if record.cells]
    titles: dict[str, None] = {}  # an ordered set
    for row_count, record in enumerate(records, 1):
        if not record.cells.keys() <= titles.keys():
            titles |= dict.fromkeys(record.cells)
            validate_cell_count(row_count, len(titles))
    validate_cell_count(len(records), len(titles))
    if not records:
        raise InvalidInputError("the file has no rows")
    line_numbers = [record.line_number for record in records]
    columns = [
        Column(title, parse_heading(title), [cells.get(title, "") for _, cells in records], line_numbers)
        for title in titles
    ]
    return Table(columns, line_numbers, is_json=True)


def build_table(titles: list[str], rows: list[Row], *, is_point_decimal: bool = True) -> Table:
    if not rows:
        raise InvalidInputError("the table has no rows below its header")
    line_numbers = [line_number for line_number, _ in rows]
    columns = [
        Column(title, parse_heading(title), [cells[index] for _, cells in rows], line_numbers)
        for index, title in enumerate(titles)
    ]
    return Table(columns, line_numbers, is_point_decimal)
