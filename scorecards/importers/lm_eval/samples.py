"""The samples file that lm-evaluation-harness writes for a task. It has one record per document and filter."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from everdict.core.errors import InvalidInputError
from everdict.core.serialization import InvalidJSONError, convert_value, parse_json
from scorecards.domain.validation import encode_trace
from scorecards.importers.base import TraceEvent, build_message_event
from scorecards.importers.case_tags import CaseTagCollector
from scorecards.importers.lm_eval.results import MetricKey
from scorecards.importers.source import Source
from scorecards.importers.values import to_score_value
from scorecards.schemas.ingest import AttemptRequest, Score

type DocumentId = int | str
type DocumentValues = dict[DocumentId, dict[MetricKey, float]]

_INPUT_DIGEST_LENGTH = 12
_SAMPLES_START = re.compile(rb'\W*"doc_id"\s*:\s*\d+\s*,\s*"doc"')


class SampleRecord(Struct):
    doc_id: int | str
    filter: str | None = None
    doc: Any = None
    doc_hash: Any = None
    target: Any = None
    arguments: dict[str, dict[str, Any]] | list[Any] | None = None
    resps: list[Any] = []

    def list_requests(self) -> list[Any]:
        """Return each request as a list of its arguments. Newer versions write objects instead of lists."""
        if isinstance(self.arguments, dict):
            return [list(request.values()) for request in self.arguments.values()]
        return self.arguments or []


def is_samples_file(source: Source) -> bool:
    if _SAMPLES_START.match(source.head):
        return True
    first_record = source.first_record if b'"filtered_resps"' in source.head else None
    return isinstance(first_record, dict) and "filtered_resps" in first_record


def read_document_values(
    path: Path, keys: list[MetricKey], filter_names: list[str], tags: CaseTagCollector
) -> DocumentValues:
    """Return each document's values for `keys`, and add its fields to `tags`.

    If the records name no filter, a document has one record for each of `filter_names`, in that order.
    """
    values_by_document: DocumentValues = {}
    record_counts: Counter[DocumentId] = Counter()
    for record, fields in _read_records(path):
        filter_name = record.filter or filter_names[record_counts[record.doc_id] % len(filter_names)]
        record_counts[record.doc_id] += 1
        tags.add_case(str(record.doc_id), record.doc)
        values = values_by_document.setdefault(record.doc_id, {})
        for key in keys:
            if key.filter_name == filter_name and (value := to_score_value(fields.get(key.metric))) is not None:
                values[key] = value
    return values_by_document


def read_attempts(
    path: Path, scores_by_document: dict[DocumentId, list[Score]], tags: CaseTagCollector
) -> Iterator[AttemptRequest]:
    """Yield one attempt per document, with the trace of its first record. Empties `scores_by_document`."""
    for record, _ in _read_records(path):
        scores = scores_by_document.pop(record.doc_id, None)
        if scores is None:
            continue
        if scores and record.target is not None:
            scores[0].detail = f"target: {record.target}"
        yield AttemptRequest(
            record.doc_id,
            scores=scores,
            trace=encode_trace(list(_build_events(record))),
            # `doc_id` is only a position in the dataset.
            input_digest=record.doc_hash[:_INPUT_DIGEST_LENGTH] if isinstance(record.doc_hash, str) else None,
            tags=tags.get_tags(str(record.doc_id)),
        )


def _read_records(path: Path) -> Iterator[tuple[SampleRecord, dict[str, Any]]]:
    """Yield each record, and all of its fields, among which are the metric values."""
    for index, (line_number, data) in enumerate(_split_records(path)):
        try:
            fields = {"doc_id": index} | convert_value(parse_json(data), dict[str, Any])
            record = convert_value(fields, SampleRecord)
        except InvalidInputError as error:
            reason = error.reason if isinstance(error, InvalidJSONError) else error.message
            raise InvalidInputError(f"{path.name}: line {line_number}: {reason}") from None
        yield record, fields


def _split_records(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yield each record's first line number and JSON. A record can span lines, up to the next unindented `{`."""
    first_line_number = 1
    lines: list[bytes] = []
    with Source(path).open() as file:
        for line_number, line in enumerate(file, 1):
            if lines and line.startswith(b"{"):
                yield first_line_number, b"".join(lines)
                lines = []
            if line.strip():
                if not lines:
                    first_line_number = line_number
                lines.append(line)
    if lines:
        yield first_line_number, b"".join(lines)


def _build_events(record: SampleRecord) -> Iterator[TraceEvent]:
    previous_prompt = None
    for request, response in zip(record.list_requests(), record.resps, strict=False):
        prompt, continuation = _split_request(request)
        if prompt != previous_prompt:
            previous_prompt = prompt
            yield build_message_event(0, "user", _join_text(prompt))
        if isinstance(continuation, str):  # the model scored a given continuation, and generated nothing
            yield {"t": 0, "kind": "choice", "text": continuation, "loglikelihood": _get_first_scalar(response)}
        else:
            for reply in response if isinstance(response, list) else [response]:
                yield build_message_event(0, "assistant", _join_text(reply))


def _split_request(request: Any) -> tuple[Any, Any]:
    """Return the prompt and the second argument, which is a continuation or the generation settings."""
    if not isinstance(request, list):
        return request, None
    return request[0] if request else None, request[1] if len(request) > 1 else None


def _get_first_scalar(value: Any) -> Any:
    while isinstance(value, list) and value:
        value = value[0]
    return value


def _join_text(value: Any) -> str:
    return "\n".join(map(str, value)) if isinstance(value, list) else str(value)
