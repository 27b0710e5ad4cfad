"""Parses cells as numbers, booleans and dates. An ambiguous cell is rejected, with its line number."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

from everdict.core.errors import InvalidInputError
from everdict.core.utils import make_aware
from scorecards.importers.table.columns import Column, Table
from scorecards.importers.table.verdicts import is_unfinished, parse_verdict
from scorecards.schemas.ingest import MAX_SCORE_MAGNITUDE

type NumberKind = Literal["usd", "seconds", "count", "metric"]

_MISSING_VALUES = {
    "", "-", "–", "—", "--", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "skip", "skipped",
}  # fmt: skip
_MAX_MISSING_VALUE_LENGTH = max(map(len, _MISSING_VALUES))

_MAX_NUMBER_LENGTH = 60
_NUMBER = re.compile(
    r"(?P<outer_sign>[+-]?) ?(?P<currency>(?:us)?\$|usd|[€£¥₹])? ?(?P<inner_sign>[+-]?)"
    r"(?P<digits>[\d.,' ]*\d[.,]?)(?P<exponent>e[+-]?\d{1,4})? ?(?P<unit>[^\d.,]*)",
    re.ASCII,
)
_UNAMBIGUOUS_FLOAT = re.compile(r"-?\d{1,15}|-?(?:0|\d{4,15})\.\d+|-?\d{1,3}\.(?:\d{1,2}|\d{4,})", re.ASCII)
# Such as 1,234, in which the separator can be a decimal mark or a thousands separator.
_AMBIGUOUS_DIGITS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# Groups of three digits, or Indian grouping such as 12,34,567.
_GROUPED_INTEGER = re.compile(r"[1-9]\d{0,2}(?:([.,' ])\d{3})(?:\1\d{3})*|[1-9]\d?(?:,\d\d)+,\d{3}")
_FRACTION = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?/ ?([1-9]\d{0,8})", re.ASCII)
_CLOCK_DURATION = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.ASCII)
_DOLLAR_UNITS = dict.fromkeys(("", "$", "us$", "usd"), 1.0)
_SECOND_UNITS = dict.fromkeys(("", "s", "sec", "secs", "seconds"), 1.0)
_UNIT_FACTORS: dict[NumberKind, dict[str, float]] = {
    "usd": _DOLLAR_UNITS,
    "seconds": _SECOND_UNITS | {"ms": 1e-3, "min": 60.0, "minutes": 60.0, "h": 3600.0},
    "count": {"": 1.0, "tokens": 1.0},
    "metric": _DOLLAR_UNITS | {"%": 0.01},
}
_KIND_DESCRIPTIONS = {
    "usd": "an amount in US dollars",
    "seconds": "a duration",
    "count": "an integer",
    "metric": "a number",
}

_NUMERIC_DATE = re.compile(
    r"(?P<first>\d{1,4})(?P<separator>[./-])(?P<second>\d{1,2})(?P=separator)\d{1,4}(?:[ T,]+.+)?", re.ASCII
)
_UNIX_TIME = re.compile(r"(?P<seconds>\d{10}(\.\d+)?)|(?P<milliseconds>\d{13})")
_FILE_NAME_TIME = re.compile(r"(\d{4})-?(\d\d)-?(\d\d)[T_-](\d\d)-?(\d\d)-?(\d\d)(?:-\d{3})?Z?", re.ASCII)
_MONTH_NAME_FORMATS = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y")
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_YEAR_FIRST, _DAY_FIRST, _MONTH_FIRST = ("%Y", "%m", "%d"), ("%d", "%m", "%Y"), ("%m", "%d", "%Y")


class InvalidCellError(Exception):
    """The message continues a sentence whose subject is the cell's text. `parse_cells` adds the location."""


def is_missing(cell: str) -> bool:
    return len(cell) <= _MAX_MISSING_VALUE_LENGTH and cell.casefold() in _MISSING_VALUES


def list_distinct_cells(column: Column) -> list[str]:
    """Return the distinct cells that are not missing values."""
    return [cell for cell in dict.fromkeys(column.cells) if not is_missing(cell)]


def normalize_names(column: Column) -> list[str]:
    """Return the cells without invisible differences: kinds of whitespace, and encodings of accents."""
    names = {
        cell: " ".join(unicodedata.normalize("NFC", cell).replace("\0", " ").split()) for cell in set(column.cells)
    }
    return [names[cell] for cell in column.cells]


def parse_cells[T](column: Column, parse_cell: Callable[[str], T]) -> list[T | None]:
    """Return each row's value, or None if it is missing. `parse_cell` is called once for each distinct cell."""
    values: dict[str, T | None] = {}
    for cell in dict.fromkeys(column.cells):
        try:
            values[cell] = None if is_missing(cell) else parse_cell(cell)
        except InvalidCellError as error:
            raise column.build_cell_error(cell, str(error)) from None
    return [values[cell] for cell in column.cells]


def _match_number(cell: str) -> re.Match[str] | None:
    if len(cell) > _MAX_NUMBER_LENGTH:
        return None
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).casefold().replace("−", "-").replace("’", "'"))


def is_number(cell: str) -> bool:
    """Return whether `cell` looks like the value of a metric."""
    match = _match_number(cell)
    return match is not None and (match["currency"] or match["unit"]) in _UNIT_FACTORS["metric"]


def is_fraction(cell: str) -> bool:
    return _FRACTION.fullmatch(cell) is not None


def _find_decimal_mark(digits: str) -> str | None:
    """Return "." or "," if `digits` shows which is the decimal mark. For example, 1.234.567 shows that it is ","."""
    last_index = max(digits.rfind("."), digits.rfind(","))
    if last_index < 0 or _AMBIGUOUS_DIGITS.fullmatch(digits):
        return None
    separator = digits[last_index]
    if digits.count(separator) == 1:
        return separator
    if _GROUPED_INTEGER.fullmatch(digits):
        return "," if separator == "." else "."
    return None


def _collect_decimal_marks(column: Column) -> set[str]:
    matches = (_match_number(cell) for cell in set(column.cells) if "." in cell or "," in cell)
    return {mark for match in matches if match and (mark := _find_decimal_mark(match["digits"]))}


def _infer_count_decimal_marks(column: Column) -> set[str]:
    """In a column of integers, the separator in a cell such as 1,234 cannot be the decimal mark."""
    thousands_separators = {
        cell[-4] for cell in column.cells if _AMBIGUOUS_DIGITS.fullmatch(cell) and not cell.endswith("000")
    }
    return {".", ","} - thousands_separators if thousands_separators else _collect_decimal_marks(column)


class NumberParser:
    """Parses a table's numbers. The rest of its column, or else the other columns, decide what 1,234 means."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._decimal_marks_by_column: dict[Column, set[str]] = {}

    @cached_property
    def _table_decimal_marks(self) -> set[str]:
        marks: set[str] = set()
        for column in self._table.list_columns("other", "metric", "score", "value", "passed", "usd", "seconds"):
            if all(map(_match_number, list_distinct_cells(column))):
                marks |= _collect_decimal_marks(column)
        return marks

    def parse_role(self, role: str, kind: NumberKind) -> list[float | None]:
        """Parse the column that has `role`. Every value is None if the table has no such column."""
        column = self._table.find_column(role)
        return self.parse_column(column, kind) if column else [None] * self._table.row_count

    def parse_column(self, column: Column, kind: NumberKind) -> list[float | None]:
        values = parse_cells(column, lambda cell: self.parse_number(cell, column, kind))
        if column.heading.unit != "%" and any("%" in cell for cell in column.cells):
            for row_index, (cell, value) in enumerate(zip(column.cells, values, strict=True)):
                if value is not None and abs(value) > 1 and "%" not in cell:
                    raise column.build_row_error(row_index, "has no % sign in a column of percentages; add one")
        return values

    def parse_number(self, cell: str, column: Column, kind: NumberKind) -> float:
        if kind == "seconds" and (clock := _CLOCK_DURATION.fullmatch(cell)):
            return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
        if kind == "metric" and (fraction := _FRACTION.fullmatch(cell)):
            return float(fraction[1]) / int(fraction[2])
        value, unit = self._split_unit(cell, column, kind)
        if not unit and (kind != "metric" or column.heading.unit == "%"):
            unit = column.heading.unit
        factor = _UNIT_FACTORS[kind].get(unit)
        if factor is None:
            raise InvalidCellError(
                f"has the unit {unit!r}, but must be {_KIND_DESCRIPTIONS[kind]}; convert it, or remove the unit"
            )
        if factor != 1:
            value = float(f"{value * factor:.15g}")  # rounded, so that 57% equals 0.57
        if abs(value) > (MAX_SCORE_MAGNITUDE if kind == "metric" else 1e15):
            raise InvalidCellError("is too large")
        if kind != "metric" and (value < 0 or (kind == "count" and value % 1)):
            raise InvalidCellError(f"is not {_KIND_DESCRIPTIONS[kind]} of zero or more")
        return value

    def _split_unit(self, cell: str, column: Column, kind: NumberKind) -> tuple[float, str]:
        """Return the cell's number, and its currency symbol or unit."""
        if _UNAMBIGUOUS_FLOAT.fullmatch(cell):
            return float(cell), ""
        match = _match_number(cell)
        if match is None or (match["outer_sign"] and match["inner_sign"]) or (match["currency"] and match["unit"]):
            raise InvalidCellError(f"is not {_KIND_DESCRIPTIONS[kind]}; correct it, or leave it empty if it is unknown")
        digits = self._normalize_digits(match["digits"].strip(), column, is_count=kind == "count")
        value = float(f"{match['outer_sign']}{match['inner_sign']}{digits}{match['exponent'] or ''}")
        return value, match["currency"] or match["unit"]

    def _normalize_digits(self, digits: str, column: Column, *, is_count: bool) -> str:
        """Return `digits` without thousands separators, and with a point as the decimal mark."""
        if _AMBIGUOUS_DIGITS.fullmatch(digits):
            mark = self._resolve_decimal_mark(digits, column, is_count=is_count)
        else:
            mark = _find_decimal_mark(digits)
        integer, _, fraction = digits.partition(mark) if mark else (digits, "", "")
        is_valid_integer = re.fullmatch(r"\d*", integer) or _GROUPED_INTEGER.fullmatch(integer)
        if not (is_valid_integer and re.fullmatch(r"\d*", fraction)):
            raise InvalidCellError("has an unsupported digit grouping; write it without separators")
        return f"{re.sub(r'[^0-9]', '', integer)}.{fraction}"

    def _resolve_decimal_mark(self, digits: str, column: Column, *, is_count: bool) -> str | None:
        """Return the separator in digits such as 1,234 if it is a decimal mark, or None if it separates thousands."""
        separator = digits[-4]
        if is_count and not digits.endswith("000"):
            return None
        if column not in self._decimal_marks_by_column:
            column_marks = _infer_count_decimal_marks(column) if is_count else _collect_decimal_marks(column)
            self._decimal_marks_by_column[column] = column_marks or self._table_decimal_marks
        marks = self._decimal_marks_by_column[column]
        if len(marks) == 1:
            return separator if separator in marks else None
        if not marks and separator == "." and self._table.is_point_decimal:
            return separator
        integer = digits.replace(separator, "")
        raise InvalidCellError(
            f"has an ambiguous separator; write {integer} for an integer, or {digits}0 for a decimal"
        )


def parse_passed_column(column: Column, number_parser: NumberParser) -> list[bool | None]:
    def parse_cell(cell: str) -> bool | None:
        passed = parse_verdict(cell)
        if passed is not None or is_unfinished(cell):
            return passed
        if is_number(cell) and (value := number_parser.parse_number(cell, column, "metric")) in (0, 1):
            return value == 1
        raise InvalidCellError("is neither a pass nor a fail; write true or false, or leave it empty if it is unknown")

    return parse_cells(column, parse_cell)


def parse_date_column(column: Column) -> list[datetime | None]:
    field_order = _detect_date_order(column)
    return parse_cells(column, lambda cell: _parse_date(cell, field_order))


def is_date(cell: str) -> bool:
    try:
        _parse_date(cell, None)
    except InvalidCellError:
        return False
    return True


def _detect_date_order(column: Column) -> tuple[str, ...] | None:
    """Return the field order of the dates that end with the year, or None if no date shows it."""
    matches = [
        match for cell in set(column.cells) if (match := _NUMERIC_DATE.fullmatch(cell)) and len(match["first"]) < 3
    ]
    is_day_first = any(int(match["first"]) > 12 or match["separator"] == "." for match in matches)
    is_month_first = any(int(match["second"]) > 12 for match in matches)
    if is_day_first and is_month_first:
        raise InvalidInputError(
            f"column {column.title!r} has both day-first and month-first dates; write them as 2026-01-31"
        )
    if is_day_first:
        return _DAY_FIRST
    return _MONTH_FIRST if is_month_first else None


def _parse_date(cell: str, field_order: tuple[str, ...] | None) -> datetime:
    with suppress(ValueError, OverflowError):
        if unix_time := _UNIX_TIME.fullmatch(cell):
            return datetime.fromtimestamp(float(cell) / (1000 if unix_time["milliseconds"] else 1), UTC)
        if file_name_time := _FILE_NAME_TIME.fullmatch(cell):
            cell = file_name_time.expand(r"\1-\2-\3T\4:\5:\6")
        return make_aware(datetime.fromisoformat(cell.removesuffix(" UTC"))).astimezone(UTC)
    for date_format in _list_date_formats(cell, field_order):
        for time_format in _TIME_FORMATS:
            with suppress(ValueError):
                return datetime.strptime(cell, date_format + time_format).replace(tzinfo=UTC)
    raise InvalidCellError("is not a date; write it as 2026-01-31 or 2026-01-31T09:30:00Z")


def _list_date_formats(cell: str, field_order: tuple[str, ...] | None) -> tuple[str, ...]:
    match = _NUMERIC_DATE.fullmatch(cell)
    if match is None:
        return _MONTH_NAME_FORMATS
    if len(match["first"]) == 4:
        field_order = _YEAR_FIRST
    elif field_order is None and int(match["first"]) != int(match["second"]):
        raise InvalidCellError("could have the day or the month first; write dates as 2026-01-31")
    return (match["separator"].join(field_order or _MONTH_FIRST),)
