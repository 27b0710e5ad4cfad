"""Searches the stored attempts of a dataset's runs. There is no index, so ingest does no work for it."""

from collections.abc import Iterator
from compression.zstd import decompress

from everdict.core.serialization import encode_json
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.attempt_rows import AttemptChunk
from leaderboard.domain.search import Match, TextSearch
from leaderboard.schemas.attempts import SearchParams, SearchResponse, SearchResult
from leaderboard.services.attempt_scan import AttemptScan
from scorecards.schemas.runs import HarnessRef
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.attempts import AttemptKey, load_encoded_attempts

_CHUNK_SIZE = 100


def search_attempts(workspace: Workspace, params: SearchParams, max_bytes: int | None = None) -> SearchResponse:
    """The page ends at `params.limit` results, at the time limit, or before its results exceed `max_bytes` as JSON."""
    search, cursor, searched_count, size_bytes = TextSearch(params.q, MASKER), None, 0, 0
    results: list[SearchResult] = []
    with read_current_scores(workspace):
        scan = AttemptScan(workspace, params)
        for step, (chunk, index, result) in enumerate(_iterate_results(scan, search, params.cursor)):
            size_bytes += len(encode_json(result)) + 1 if result else 0
            is_full = len(results) == params.limit or (results and max_bytes and size_bytes > max_bytes)
            if (result and is_full) or (step and scan.is_past_deadline):
                cursor = chunk.get_cursor(index)
                break
            searched_count += bool(len(chunk.indices))
            if result:
                results.append(result)
    return SearchResponse(
        **scan.get_response_fields(), q=params.q, searched_attempts=searched_count, results=results, next=cursor
    )


def _iterate_results(
    scan: AttemptScan, search: TextSearch, cursor: str | None
) -> Iterator[tuple[AttemptChunk, int, SearchResult | None]]:
    """Yield each attempt's chunk, index and result. A chunk without attempts is yielded once, without a result."""
    for chunk in scan.iterate_chunks(_CHUNK_SIZE, cursor):
        keys = chunk.list_keys(chunk.indices)
        if not keys:
            yield chunk, chunk.start_index, None
        attempts = load_encoded_attempts(chunk.scorecard_pk, keys, with_traces=True)
        for index, key, passed in zip(chunk.indices.tolist(), keys, chunk.list_verdicts(), strict=True):
            record_json, trace = attempts[key]
            matches = search.find_matches(record_json, decompress(trace) if trace else b"")
            yield chunk, index, _build_result(chunk, key, passed, matches) if matches else None


def _build_result(chunk: AttemptChunk, key: AttemptKey, passed: bool | None, matches: list[Match]) -> SearchResult:
    run, harness = chunk.run, chunk.run.harness
    return SearchResult(
        scorecard_id=run.id,
        created_at=run.created_at,
        harness=HarnessRef(id=harness.id, version=harness.version, variant=harness.variant),
        model=None if harness.multi_model else run.model,
        system=harness.multi_model,
        case_id=MASKER.mask_name(key[0]),
        trial=key[1],
        passed=passed,
        match_count=len(matches),
        **matches[0]._asdict(),
    )
