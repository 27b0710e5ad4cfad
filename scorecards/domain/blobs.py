"""The blobs of a run: its header, and one blob per column of its score table. The names are stored."""

from collections.abc import Collection, Mapping, Sequence
from compression.zstd import decompress

from everdict.core.compression import compress_bytes
from everdict.core.serialization import decode_json, encode_json
from scorecards.domain.columns import AttemptKeys, ScoreTable, decode_column, pack_codes, unpack_codes
from scorecards.schemas.attempts import AttemptRecord
from scorecards.schemas.ingest import RunHeader

HEADER_BLOB = "header"
KEYS_BLOB = "keys"
RATINGS_BLOB = "ratings"
BLAMES_BLOB = "blames"
INPUTS_BLOB = "inputs"  # only if the attempts have input digests
TAGS_BLOB = "tags"  # only if they have tags


def get_metric_blob_name(metric: str) -> str:
    return f"metric:{metric}"


def encode_header(header: RunHeader) -> dict[str, bytes]:
    return {HEADER_BLOB: compress_bytes(encode_json(header))}


def decode_header(blob: bytes) -> RunHeader:
    return decode_json(decompress(blob), RunHeader)


def encode_case_details(records: Sequence[AttemptRecord]) -> dict[str, bytes]:
    details = {
        INPUTS_BLOB: {record.case_id: record.input_digest for record in records if record.input_digest},
        TAGS_BLOB: {record.case_id: record.tags for record in records if record.tags},
    }
    return {name: compress_bytes(encode_json(by_case)) for name, by_case in details.items() if by_case}


def decode_tags(blob: bytes) -> dict[str, dict[str, str]]:
    """Return the tags by case id."""
    return decode_json(decompress(blob), dict[str, dict[str, str]])


def decode_input_digests(blob: bytes) -> dict[str, str]:
    """Return the digests by case id."""
    return decode_json(decompress(blob), dict[str, str])


def encode_score_table(table: ScoreTable) -> dict[str, bytes]:
    return {
        KEYS_BLOB: table.keys.to_bytes(),
        RATINGS_BLOB: pack_codes(table.ratings),
        BLAMES_BLOB: pack_codes(table.blames),
    } | {get_metric_blob_name(metric): column.to_bytes() for metric, column in table.columns.items()}


def decode_score_table(blobs: Mapping[str, bytes], metrics: Collection[str]) -> ScoreTable:
    keys = AttemptKeys.from_bytes(blobs[KEYS_BLOB])
    return ScoreTable(
        keys,
        {metric: decode_column(blobs[get_metric_blob_name(metric)]) for metric in metrics},
        unpack_codes(blobs[RATINGS_BLOB], len(keys.trials)),
        unpack_codes(blobs[BLAMES_BLOB], len(keys.trials)),
    )
