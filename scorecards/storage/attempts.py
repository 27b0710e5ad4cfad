"""Reads and writes the attempt table."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from compression.zstd import decompress
from itertools import batched

from django.db import connection

from everdict.core.serialization import decode_json, encode_json
from everdict.db import MAX_IN_LIST_SIZE, fetch_rows, format_placeholders, insert_rows
from scorecards.domain.attempts import PreparedAttempt
from scorecards.models import Attempt, Scorecard
from scorecards.schemas.attempts import AttemptRecord

type AttemptKey = tuple[str, int]  # (case id, trial)

_COLUMN_TYPES = {"scorecard_id": "int8", "case_id": "text", "trial": "int4", "result": "text", "trace": "bytea"}
_TRACE_BATCH_SIZE = 200


def save_attempts(scorecard: Scorecard, attempts: Sequence[PreparedAttempt]) -> None:
    if attempts:
        scorecard_id = scorecard.pk
        rows = [(scorecard_id, record.case_id, record.trial, text, trace) for record, text, trace in attempts]
        insert_rows(Attempt, _COLUMN_TYPES, rows)


def save_records(scorecard: Scorecard, records: Sequence[AttemptRecord]) -> None:
    """Replace the records of stored attempts."""
    sql = f"UPDATE {Attempt._meta.db_table} SET result = %s WHERE scorecard_id = %s AND case_id = %s AND trial = %s"
    with connection.cursor() as cursor:
        cursor.executemany(
            sql, [(encode_json(record).decode(), scorecard.pk, record.case_id, record.trial) for record in records]
        )


def delete_attempts(scorecard: Scorecard, case_ids: Iterable[str]) -> None:
    for batch in batched(case_ids, MAX_IN_LIST_SIZE):
        scorecard.attempts.filter(case_id__in=batch).delete()


def load_records(scorecard: Scorecard) -> list[AttemptRecord]:
    """Return all of a run's records in order of submission."""
    rows = sorted(scorecard.attempts.values_list("pk", "record"))
    return decode_json(f"[{','.join(text for _, text in rows)}]", list[AttemptRecord])


def load_records_by_key(scorecard: Scorecard, keys: Sequence[AttemptKey]) -> list[AttemptRecord]:
    attempts = scorecard.attempts.filter(
        case_id__in={case_id for case_id, _ in keys}, trial__in={trial for _, trial in keys}
    )
    texts = {(case_id, trial): text for case_id, trial, text in attempts.values_list("case_id", "trial", "record")}
    return [decode_json(texts[key], AttemptRecord) for key in keys]


def load_encoded_attempts(
    scorecard_pk: int, keys: Collection[AttemptKey], *, with_traces: bool
) -> dict[AttemptKey, tuple[str, bytes | None]]:
    """Return the record's JSON and the compressed trace of each of `keys` that exists. Pass a few hundred at most."""
    if not keys:
        return {}
    case_ids, trials = (set(values) for values in zip(*keys, strict=True))
    sql = (
        f"SELECT case_id, trial, result, {'trace' if with_traces else 'NULL'} FROM {Attempt._meta.db_table} "
        f"WHERE scorecard_id = %s AND case_id IN ({format_placeholders(len(case_ids))}) AND trial BETWEEN %s AND %s"
    )
    rows = fetch_rows(sql, [scorecard_pk, *case_ids, min(trials), max(trials)])
    attempts = {(case_id, trial): (text, trace) for case_id, trial, text, trace in rows}
    return {key: attempts[key] for key in keys if key in attempts}


def load_attempt_keys(scorecard: Scorecard, case_ids: Iterable[str]) -> set[AttemptKey]:
    return {
        key
        for batch in batched(case_ids, MAX_IN_LIST_SIZE)
        for key in scorecard.attempts.filter(case_id__in=batch).values_list("case_id", "trial")
    }


def load_attempt(scorecard: Scorecard, case_id: str, trial: int) -> tuple[AttemptRecord, bytes]:
    """Return the record and the trace's JSON, which is empty if there is no trace."""
    return _decode_attempt(*scorecard.attempts.values_list("record", "trace").get(case_id=case_id, trial=trial))


def iterate_attempts(scorecard: Scorecard) -> Iterator[tuple[AttemptRecord, bytes]]:
    """Yield each attempt as `load_attempt` returns it, in order of submission and with bounded memory."""
    attempt_ids = sorted(scorecard.attempts.values_list("pk", flat=True)) if scorecard.attempt_count else []
    for batch in batched(attempt_ids, _TRACE_BATCH_SIZE):
        for text, trace in Attempt.objects.filter(pk__in=batch).order_by("pk").values_list("record", "trace"):
            yield _decode_attempt(text, trace)


def _decode_attempt(text: str, trace: bytes | memoryview | None) -> tuple[AttemptRecord, bytes]:
    return decode_json(text, AttemptRecord), decompress(trace) if trace else b""
