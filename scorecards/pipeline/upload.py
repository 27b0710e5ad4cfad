"""Sends one run to a backend: in one request if it is small, otherwise as a resumable live run."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from tempfile import SpooledTemporaryFile
from typing import IO

from everdict.core.errors import Problem
from everdict.core.limits import LIMITS
from everdict.core.serialization import encode_json
from everdict.core.utils import compute_digest
from scorecards.domain.validation import encode_attempt_line, extract_header, number_trials
from scorecards.pipeline.backends import Backend
from scorecards.schemas.ingest import AttemptRequest, FinishRequest, RunRequest
from scorecards.schemas.runs import IngestParams, RunStatus
from scorecards.services.writes import IngestResult

MAX_CHUNK_BYTES = 8 * 2**20


def upload_run(
    backend: Backend, run: RunRequest, attempts: Iterable[AttemptRequest], params: IngestParams
) -> IngestResult:
    if run.summary is not None:
        return backend.ingest_run(encode_json(run), params)
    chunk_bytes = min(MAX_CHUNK_BYTES, LIMITS.body_bytes // 2)
    # Spool first, so that an error late in the source is found before anything is stored.
    with SpooledTemporaryFile(chunk_bytes) as spool:
        content_hash = _write_attempts(attempts, spool)
        is_small = spool.tell() <= chunk_bytes
        spool.seek(0)
        if is_small and not _is_restored_live_run(run):
            return backend.ingest_run(b'%s,"traces":[%s]}' % (encode_json(run)[:-1], b",".join(spool)), params)
        return _upload_in_chunks(backend, run, params, content_hash, _split_into_chunks(spool, chunk_bytes))


def _is_restored_live_run(run: RunRequest) -> bool:
    return run.restored is not None and run.restored.running


def _upload_in_chunks(
    backend: Backend, run: RunRequest, params: IngestParams, content_hash: bytes, chunks: Iterable[list[bytes]]
) -> IngestResult:
    header = extract_header(run)
    if not run.restored:  # a restored run has its own digest, and its header is stored unchanged
        header.source_digest = compute_digest(content_hash, encode_json(run.error))
    opened = backend.open_live_run(encode_json(header), params)
    if opened.run.status != RunStatus.RUNNING or opened.outcome == "kept":
        return opened
    try:
        for lines in chunks:
            backend.append_attempts(opened.run.id, b'{"traces":[%s]}' % b",".join(lines))
        if _is_restored_live_run(run):
            return opened
        finish_request = FinishRequest(run.error, discard_copy=True)
        finished = backend.finish_live_run(opened.run.id, finish_request, replace=params.replace)
    except Problem as error:
        if error.status in (400, 413):  # after any other error, importing again resumes the upload
            with suppress(Problem):
                backend.delete_live_run(opened.run.id)
        raise
    if finished.outcome == "kept":
        return finished
    return IngestResult(finished.run, "replaced" if "replaced" in (opened.outcome, finished.outcome) else "created")


def _write_attempts(attempts: Iterable[AttemptRequest], spool: IO[bytes]) -> bytes:
    """Write one attempt per line, and return their hash. Trials are numbered here, across all chunks."""
    hasher = hashlib.sha256()
    for attempt in number_trials(attempts):
        line = encode_attempt_line(attempt) + b"\n"
        LIMITS.enforce_limit("body_bytes", len(line), f"the size of case {attempt.case_id!r}")
        hasher.update(line)
        spool.write(line)
    return hasher.digest()


def _split_into_chunks(lines: Iterable[bytes], max_bytes: int) -> Iterator[list[bytes]]:
    chunk: list[bytes] = []
    chunk_bytes = 0
    for line in lines:
        if chunk and chunk_bytes + len(line) > max_bytes:
            yield chunk
            chunk, chunk_bytes = [], 0
        chunk.append(line)
        chunk_bytes += len(line)
    if chunk:
        yield chunk
