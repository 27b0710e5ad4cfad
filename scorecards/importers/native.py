"""Everdict's own JSON: the body of an ingest request, an array or JSON Lines of them, or an export."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from typing import IO, Any, NamedTuple

from everdict.core.errors import InvalidInputError, Problem, prefix_errors
from everdict.core.limits import LIMITS
from everdict.core.serialization import decode_json, encode_json
from everdict.core.utils import compute_digest
from scorecards.domain.validation import convert_request, decode_request, number_trials, validate_run_content
from scorecards.importers.base import ImportItem, ImportOptions, ParsedRun
from scorecards.importers.source import Source
from scorecards.schemas.datasets import DatasetSettings
from scorecards.schemas.export import RecordBatch
from scorecards.schemas.ingest import EXPORT_VERSION, AttemptRequest, RunRequest

_DATASET_PREFIX = b'{"dataset":'
_RUN_PREFIX = b'{"run":'
_RECORDS_PREFIX = b'{"records":'
_END_PREFIX = b'{"end":'


class NativeImporter:
    def can_read(self, source: Source) -> bool:
        if source.is_export:
            return True
        document = source.first_record or source.json
        return _is_run(document[0] if isinstance(document, list) and document else document)

    def read_runs(self, source: Source, options: ImportOptions) -> Iterator[ImportItem]:
        if source.is_export:
            yield from _read_export(source)
        elif isinstance(source.json, dict):
            yield _build_parsed_run(source.json)
        elif source.first_record:
            yield from _read_documents(source.read_json_lines(), "line")
        else:
            yield from _read_documents(enumerate(source.json, 1), "run")


def _is_run(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    spec_count = sum(isinstance(document.get(key), dict) for key in ("dataset", "harness"))
    has_content = any(isinstance(document.get(key), list) for key in ("traces", "summary"))
    if spec_count == 2 or (spec_count == 1 and has_content):
        return True
    match document.get("traces"):
        case [{"caseId": _}, *_]:
            return True
    return False


def _read_documents(documents: Iterable[tuple[int, Any]], position_label: str) -> Iterator[ImportItem]:
    for position, document in documents:
        try:
            yield _build_parsed_run(document)
        except Problem as error:
            yield InvalidInputError(f"{position_label} {position}: {error.message}")


def _build_parsed_run(document: Any) -> ParsedRun:
    content_digest = compute_digest(encode_json(document))
    # The import options may supply a missing dataset or harness, so validate with a placeholder id.
    missing_keys = [key for key in ("dataset", "harness") if isinstance(document, dict) and key not in document]
    if missing_keys:
        document = document | {key: {"id": "?"} for key in missing_keys}
    run = convert_request(document, RunRequest)
    for key in missing_keys:
        getattr(run, key).id = ""
    validate_run_content(run)
    attempts = list(number_trials(run.attempts or []))
    is_content_addressed = run.source_id is None
    run.attempts = None
    run.source_id = run.source_id or f"everdict:{content_digest}"
    # As in REST, a metric without a stated direction has none.
    scores = [
        *(run.summary or ()),
        *(run.run_scores or ()),
        *(score for item in attempts for score in item.scores or ()),
    ]
    metrics = {score.metric for score in scores}
    return ParsedRun(run, attempts, is_content_addressed=is_content_addressed, higher_is_better_metrics=metrics)


class _ExportLine(NamedTuple):
    section_index: int  # a section is a dataset, a batch of records, or a run with its attempts
    number: int
    data: bytes

    def decode[T](self, schema: type[T]) -> T:
        with prefix_errors(f"line {self.number}"):
            return decode_request(self.data, schema)

    def decode_field[T](self, name: str, schema: type[T]) -> T:
        return self.decode(dict[str, schema])[name]  # type: ignore[valid-type]


def _read_export(source: Source) -> Iterator[ImportItem]:
    _validate_export(source)
    with source.open() as file:
        for _, lines in groupby(_read_export_lines(file), attrgetter("section_index")):
            first_line = next(lines)
            if first_line.data.startswith(_DATASET_PREFIX):
                yield first_line.decode_field("dataset", DatasetSettings)
            elif first_line.data.startswith(_RECORDS_PREFIX):
                yield first_line.decode_field("records", RecordBatch)
            elif first_line.data.startswith(_RUN_PREFIX):
                attempts = (line.decode(AttemptRequest) for line in lines)
                yield ParsedRun(first_line.decode_field("run", RunRequest), attempts)


def _validate_export(source: Source) -> None:
    """Check the version and the end marker, so that no run is restored without its last attempts."""
    with source.open() as file:
        lines = _read_export_lines(file)
        last_line = next(lines)
        version = decode_json(last_line.data, dict[str, int]).get("everdictExport")
        if version not in range(1, EXPORT_VERSION + 1):
            raise InvalidInputError(
                f"is an export in format {version}, but this version of Everdict reads formats 1 to {EXPORT_VERSION}; "
                "upgrade Everdict"
            )
        for line in lines:
            last_line = line
    if not (last_line.data.startswith(_END_PREFIX) and last_line.data.rstrip().endswith(b"}")):
        raise InvalidInputError("the export is truncated: its last line is missing")


def _read_export_lines(file: IO[bytes]) -> Iterator[_ExportLine]:
    """Yield the non-blank lines. A line must fit in a request body, which also bounds the memory that it takes."""
    section_index = 0
    for line_number, line in enumerate(iter(lambda: file.readline(LIMITS.body_bytes + 1), b""), 1):
        LIMITS.enforce_limit("body_bytes", len(line), f"the size of line {line_number}")
        if line.startswith((_RUN_PREFIX, _DATASET_PREFIX, _RECORDS_PREFIX, _END_PREFIX)):
            section_index += 1
        if line.strip():
            yield _ExportLine(section_index, line_number, line)
