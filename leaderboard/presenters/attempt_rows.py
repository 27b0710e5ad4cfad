"""Encodes a stream of flat rows."""

import csv
import io
from collections.abc import Iterable, Iterator

import msgspec

from leaderboard.presenters.csv_export import escape_formula
from leaderboard.services.attempts import AttemptStream

CONTENT_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv; charset=utf-8"}


def encode_stream(stream: AttemptStream, file_format: str) -> Iterator[bytes]:
    """Each item is a number of whole rows."""
    if file_format == "jsonl":
        yield from map(msgspec.json.Encoder().encode_lines, filter(None, stream.batches))
        return
    yield _encode_csv([stream.column_names])
    for rows in filter(None, stream.batches):
        yield _encode_csv(row.values() for row in rows)


def _encode_csv(rows: Iterable[Iterable[object]]) -> bytes:
    output = io.StringIO()
    # Quotes keep a semicolon inside its cell, in locales where it is the delimiter. An unknown value has none.
    csv.writer(output, quoting=csv.QUOTE_STRINGS).writerows(map(escape_formula, row) for row in rows)
    return output.getvalue().encode()


def format_excluded_header(stream: AttemptStream) -> str:
    """Return the nonzero counts, as in `hidden=2, cases=1`. All but `cases` count runs."""
    counts = msgspec.to_builtins(stream.excluded) | {"cases": stream.excluded_case_count}
    return ", ".join(f"{name}={count}" for name, count in counts.items() if count)
