"""The output of the Python SDK's console exporters: indented JSON objects, among the program's other output."""

import re
from collections.abc import Iterator
from typing import Any

from everdict.core.errors import InvalidInputError, prefix_errors
from everdict.core.serialization import InvalidJSONError, parse_json
from scorecards.importers.base import ImportItem, ImportOptions
from scorecards.importers.otlp.importer import OtlpImporter
from scorecards.importers.otlp.spans import SpanCollector, contains_spans
from scorecards.importers.source import Source

_SPAN_START = re.compile(rb'^\{\r?\n +"name": .*\n +"context": \{\s+"trace_id": "0x', re.MULTILINE)


class ConsoleSpansImporter:
    def can_read(self, source: Source) -> bool:
        return not source.is_zip and _SPAN_START.search(source.head) is not None

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        collector = SpanCollector()
        for line_number, document in _iterate_records(source):
            with prefix_errors(f"line {line_number}"):
                if contains_spans(document):
                    collector.add_document(document)
                elif "body" in document:
                    collector.add_log_record(document, "")
        yield from OtlpImporter().read_traces(collector.list_traces(), options)


def _iterate_records(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each top-level object that has a trace id, with the number of its first line."""
    lines: list[bytes] = []
    start_line_number = 0
    with source.open() as file:
        for line_number, line in enumerate(file, 1):
            if line.rstrip() == b"{":
                _validate_no_open_record(lines, start_line_number)
                lines, start_line_number = [line], line_number
            elif lines:
                lines.append(line)
                if line.rstrip() == b"}":
                    text, lines = b"".join(lines), []
                    if b'"trace_id"' in text:
                        yield start_line_number, _parse_record(text, start_line_number)
    _validate_no_open_record(lines, start_line_number)


def _parse_record(text: bytes, start_line_number: int) -> Any:
    try:
        return parse_json(text)
    except InvalidJSONError as error:
        raise InvalidInputError(f"line {start_line_number + error.data.get('line', 1) - 1}: {error.reason}") from None


def _validate_no_open_record(lines: list[bytes], start_line_number: int) -> None:
    if any(b'"trace_id"' in line for line in lines):
        raise InvalidInputError(f"line {start_line_number}: the span that starts here is truncated")
