"""Reads and writes the blob table."""

from collections.abc import Collection, Iterable, Mapping
from itertools import batched

from everdict.db import MAX_IN_LIST_SIZE, fetch_rows, format_placeholders, insert_rows
from scorecards.domain.blobs import (
    BLAMES_BLOB,
    HEADER_BLOB,
    KEYS_BLOB,
    RATINGS_BLOB,
    decode_header,
    decode_score_table,
    get_metric_blob_name,
)
from scorecards.domain.columns import ScoreTable
from scorecards.models import RunBlob, Scorecard
from scorecards.schemas.ingest import RunHeader


def save_blobs(scorecard: Scorecard, blobs: Mapping[str, bytes]) -> None:
    rows = [(scorecard.pk, name, data) for name, data in blobs.items()]
    insert_rows(RunBlob, {"scorecard_id": "int8", "name": "text", "data": "bytea"}, rows)


def load_blobs(scorecard_ids: Iterable[int], names: Collection[str]) -> dict[tuple[int, str], bytes]:
    """Return the blobs that exist, by (scorecard pk, name)."""
    blobs: dict[tuple[int, str], bytes] = {}
    if not names:
        return blobs
    for batch in batched(scorecard_ids, MAX_IN_LIST_SIZE):
        sql = (
            f"SELECT scorecard_id, name, data FROM {RunBlob._meta.db_table} "
            f"WHERE scorecard_id IN ({format_placeholders(len(batch))}) AND name IN ({format_placeholders(len(names))})"
        )
        blobs |= {(scorecard_id, name): data for scorecard_id, name, data in fetch_rows(sql, [*batch, *names])}
    return blobs


def load_header(scorecard: Scorecard) -> RunHeader:
    return decode_header(load_header_blob(scorecard))


def load_header_blob(scorecard: Scorecard) -> bytes:
    return load_blobs([scorecard.pk], [HEADER_BLOB])[scorecard.pk, HEADER_BLOB]


def load_score_table(scorecard: Scorecard) -> ScoreTable:
    metrics = [summary.metric for summary in scorecard.summary]
    blobs = load_blobs([scorecard.pk], [KEYS_BLOB, RATINGS_BLOB, BLAMES_BLOB, *map(get_metric_blob_name, metrics)])
    return decode_score_table({name: data for (_, name), data in blobs.items()}, metrics)
