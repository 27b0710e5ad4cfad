"""A dataset's attempts as flat rows: all of them as a stream, or one page."""

from collections.abc import Iterator
from dataclasses import dataclass

from everdict.core.errors import NotFoundError
from everdict.core.serialization import decode_json, encode_json
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.attempt_rows import AttemptChunk, RowBuilder
from leaderboard.schemas.attempts import AttemptFilterParams, AttemptPageParams, AttemptPageResponse, AttemptRow
from leaderboard.schemas.common import ExcludedCounts
from leaderboard.services.attempt_scan import AttemptScan
from scorecards.domain.columns import MISSING_CODE
from scorecards.schemas.attempts import AttemptRecord
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.attempts import load_encoded_attempts

MAX_FAILURE_LENGTH = 1000

_STREAM_CHUNK_SIZE = 500


@dataclass
class AttemptStream:
    column_names: list[str]
    batches: Iterator[list[AttemptRow]]  # read from the database on demand
    excluded: ExcludedCounts
    excluded_case_count: int


def open_attempt_stream(workspace: Workspace, params: AttemptFilterParams) -> AttemptStream:
    """A stream has no `emptyReason`, so filters that select no run or no case raise NotFoundError."""
    with read_current_scores(workspace):
        scan = AttemptScan(workspace, params)
        builder = RowBuilder(scan.metrics, scan.case_tags)
    if scan.empty_reason:
        raise NotFoundError(scan.empty_reason)
    batches = (_build_rows(builder, chunk) for chunk in scan.iterate_chunks(_STREAM_CHUNK_SIZE))
    return AttemptStream(builder.column_names, batches, scan.excluded, scan.scope.excluded_case_count)


def list_attempt_rows(
    workspace: Workspace, params: AttemptPageParams, max_bytes: int | None = None
) -> AttemptPageResponse:
    """The page ends at `params.limit` rows, at the time limit, or before its rows exceed `max_bytes` as JSON."""
    with read_current_scores(workspace):
        scan = AttemptScan(workspace, params)
        rows, cursor = _read_page(scan, params, max_bytes)
    return AttemptPageResponse(**scan.get_response_fields(), results=rows, next=cursor)


def _read_page(
    scan: AttemptScan, params: AttemptPageParams, max_bytes: int | None
) -> tuple[list[AttemptRow], str | None]:
    builder, size_bytes = RowBuilder(scan.metrics, scan.case_tags), 0
    rows: list[AttemptRow] = []
    for chunk_index, chunk in enumerate(scan.iterate_chunks(params.limit + 1, params.cursor)):
        if chunk_index and scan.is_past_deadline:
            return rows, chunk.get_cursor(chunk.start_index)
        for index, row in zip(chunk.indices.tolist(), _build_rows(builder, chunk), strict=True):
            size_bytes += len(encode_json(row)) + 1
            if len(rows) == params.limit or (rows and max_bytes and size_bytes > max_bytes):
                return rows, chunk.get_cursor(index)
            rows.append(row)
    return rows, None


def _build_rows(builder: RowBuilder, chunk: AttemptChunk) -> list[AttemptRow]:
    case_ids = MASKER.mask_names([case_id for case_id, _ in chunk.list_keys(chunk.indices)])
    return builder.build_rows(chunk, case_ids, _load_failure_messages(chunk))


def _load_failure_messages(chunk: AttemptChunk) -> dict[int, str]:
    """Return masked messages by attempt index. They are the only part of a row that the score table lacks."""
    indices = chunk.indices[chunk.table.blames[chunk.indices] != MISSING_CODE]
    index_by_key = dict(zip(chunk.list_keys(indices), indices.tolist(), strict=True))
    messages = {}
    for key, (record_json, _) in load_encoded_attempts(chunk.scorecard_pk, index_by_key, with_traces=False).items():
        failure = decode_json(record_json, AttemptRecord).failure
        if failure and failure.message:
            # UTF-8 cannot encode a lone surrogate.
            message = MASKER.mask_text(failure.message)[:MAX_FAILURE_LENGTH].encode(errors="replace").decode()
            messages[index_by_key[key]] = message
    return messages
