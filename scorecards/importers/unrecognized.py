"""Explains why no importer reads a file."""

import re

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import InvalidJSONError
from scorecards.importers.source import Source
from scorecards.importers.table.detection import has_result_rows, read_sample
from scorecards.importers.table.roles import format_titles

_COMMENT_PREFIXES = (b"#", b"//", b"/*", b"*", b"<!--")
_FENCE_PREFIXES = (b"```", b"~~~")
_JSON_START = re.compile(rb'\{\s*("|$)|\[\s*(\{|$)')
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_MAX_PREAMBLE_LINES = 20
_KINDS_BY_SIGNATURE = {
    b"PAR1": "a Parquet file; convert it to CSV or JSON Lines",
    b"SQLite format 3": "a SQLite database; export its results as CSV",
    b"\xd0\xcf\x11\xe0": 'an Excel workbook; save it as "CSV UTF-8"',
    b"%PDF": "a PDF document",
    b"<": "XML or HTML",
    b"|": "a Markdown table; save it as CSV",
}


def find_text_before_json(source: Source) -> InvalidInputError | None:
    """Return the error for JSON that starts below a comment, a Markdown fence or a line of log output."""
    if source.is_dir or source.is_json or source.is_zip:
        return None
    lines = source.head.removeprefix(_BYTE_ORDER_MARK).splitlines()[:_MAX_PREAMBLE_LINES]
    preamble: list[tuple[int, bytes]] = []
    for line_number, line in enumerate(map(bytes.strip, lines), 1):
        if preamble and _JSON_START.match(line):
            first_number, first_line = preamble[0]
            message = f"line {first_number} is {_describe_line(first_line)}, and the JSON starts at line {line_number}"
            return InvalidInputError(f"{message}; remove the lines around the JSON", line=first_number)
        if line and not line.startswith(_COMMENT_PREFIXES) and re.search(rb'[,;\t].*"|[,;\t]\S', line):
            return None  # a CSV row, whose quoted cell can contain JSON
        if line:
            preamble.append((line_number, line))
    return None


def _describe_line(line: bytes) -> str:
    if line.startswith(_FENCE_PREFIXES):
        return "a Markdown fence"
    return "a comment" if line.startswith(_COMMENT_PREFIXES) else "text"


def is_commented_configuration(source: Source, error: Exception) -> bool:
    """Return whether `error` is at a comment inside a JSON object, which files such as tsconfig.json permit."""
    if not isinstance(error, InvalidJSONError) or "line" not in error.data:
        return False
    line = b"".join(source.head.splitlines()[error.data["line"] - 1 :][:1])
    return bool(re.search(rb"(^|\s)(//|/\*)", line))


def build_unrecognized_error(source: Source) -> InvalidInputError:
    sample = read_sample(source)
    is_text = b"\0" not in source.head and all(map(str.isprintable, sample.titles if sample else ()))
    kind = next((kind for signature, kind in _KINDS_BY_SIGNATURE.items() if source.head.startswith(signature)), None)
    is_one_object = isinstance(source.json, dict) and (sample is None or sample.row_count == 1)
    if sample and is_text and not kind and not is_one_object:
        cause = (
            "no column contains the case ids; assign one the role case"
            if has_result_rows(sample)
            else "no column contains a result; assign one the role passed or score"
        )
        message = f"is a table with the columns {format_titles(sample.titles)}, but {cause}"
        return InvalidInputError(message, options=["columns"], columns=sample.titles)
    return InvalidInputError(f"is not in a supported format: it is {kind or _describe_content(source, is_text)}")


def _describe_content(source: Source, is_text: bool) -> str:
    if not source.is_json:
        return "text that is neither JSON nor a table with a header" if is_text else "binary data"
    if source.first_record is not None:
        kind, item = "JSON Lines", source.first_record
    elif isinstance(source.json, list):
        kind, item = "a JSON array", next(iter(source.json), None)
    else:
        kind, item = "a JSON object", source.json
    if isinstance(item, dict) and item:
        return f"{kind} with the keys {format_titles(list(item))}, and no per-case results"
    return f"{kind} with no per-case results"
