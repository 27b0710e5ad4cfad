"""Validates, prices and encodes attempts for storage."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import structs

from everdict.core.compression import compress_bytes
from everdict.core.errors import FieldError
from everdict.core.serialization import Name, convert_value, encode_json
from everdict.core.trials import TrialAllocator
from scorecards.domain.pricing import PriceTable
from scorecards.domain.traces import TraceEvent, parse_events
from scorecards.domain.usage import compute_reported_usage_by_model, compute_usage, compute_usage_by_model
from scorecards.domain.validation import number_trials
from scorecards.schemas.attempts import AttemptRecord, ComputedUsage
from scorecards.schemas.ingest import (
    AttemptRequest,
    HarnessSpec,
    Usage,
)


class PreparedAttempt(NamedTuple):
    """An attempt that is validated, priced and encoded for storage."""

    record: AttemptRecord
    record_json: str
    compressed_trace: bytes | None = None


def is_multi_model(harness: HarnessSpec) -> bool:
    return bool(harness.multi_model) or harness.id == "gg"


def prepare_attempts(attempts: list[AttemptRequest], harness: HarnessSpec, prices: PriceTable) -> list[PreparedAttempt]:
    prepared_attempts = []
    valid_models: set[str] = set()
    for index, attempt in enumerate(number_trials(attempts)):
        path, scores, trace = f"traces[{index}]", attempt.scores or [], bytes(attempt.trace)
        if len(scores) > 1 and len({score.metric for score in scores}) < len(scores):
            metric = Counter(score.metric for score in scores).most_common(1)[0][0]
            raise FieldError(f"{path}.scores", f"case {attempt.case_id!r} has the metric {metric!r} twice")
        events = parse_events(trace, f"{path}.trace")
        usage = _compute_attempt_usage(attempt.usage, events, harness, prices.list_table, path)
        if usage.calls and not valid_models.issuperset(usage.calls):
            valid_models.update(convert_value(model, Name, path=f"{path}.trace[].model") for model in usage.calls)
        if attempt.estimated_usd is not None and (usage.estimated or usage.usd is None):
            usage.usd, usage.estimated = attempt.estimated_usd, True
        record = AttemptRecord(
            str(attempt.case_id),
            attempt.trial or 0,
            usage,
            scores,
            attempt.usage,
            attempt.failure,
            attempt.rating,
            attempt.input_digest,
            attempt.tags or None,
        )
        if prices.list_table is not prices:
            record = _apply_model_settings(record, events, harness, prices)
        compressed_trace = None if events is None else compress_bytes(trace)
        prepared_attempts.append(PreparedAttempt(record, encode_json(record).decode(), compressed_trace))
    return prepared_attempts


def _compute_attempt_usage(
    reported: Usage | None, events: list[TraceEvent] | None, harness: HarnessSpec, prices: PriceTable, path: str = ""
) -> ComputedUsage:
    has_multiple_models = is_multi_model(harness)
    default_model = None if has_multiple_models else harness.model
    usage = compute_usage(reported, events, default_model, prices, path)
    if reported and reported.by_model:
        usage.by_model = compute_reported_usage_by_model(reported, default_model, prices)
    elif has_multiple_models and events:
        usage.by_model = compute_usage_by_model(events, prices)
    return usage


def _apply_model_settings(
    record: AttemptRecord, events: list[TraceEvent] | None, harness: HarnessSpec, prices: PriceTable
) -> AttemptRecord:
    """`record` has list prices. They are kept, because they cannot be computed again once the list has changed."""
    list_usage, usage = (
        _compute_attempt_usage(record.reported_usage, events, harness, table) for table in (prices.list_table, prices)
    )
    if usage == list_usage:
        return record
    return structs.replace(record, computed_usage=usage, list_price_usage=record.computed_usage)


def reprice_attempt(
    record: AttemptRecord, trace: bytes, harness: HarnessSpec, prices: PriceTable, *, keep_list_price: bool
) -> AttemptRecord:
    """Return a stored attempt with the cost that the current model settings give it."""
    events = parse_events(trace, "trace")
    if keep_list_price:
        list_usage = record.list_price_usage or record.computed_usage
    else:
        list_usage = _compute_attempt_usage(record.reported_usage, events, harness, prices.list_table)
    record = structs.replace(record, computed_usage=list_usage, list_price_usage=None)
    return record if prices.list_table is prices else _apply_model_settings(record, events, harness, prices)


def assign_free_trials(
    attempts: Sequence[PreparedAttempt], has_trial: Sequence[bool], stored_keys: Iterable[tuple[str, int]]
) -> list[PreparedAttempt]:
    """Renumber the attempts that were sent without a trial, so that they follow the (case, trial) `stored_keys`."""
    allocator = TrialAllocator()
    sent_keys = [(item.record.case_id, item.record.trial) for item in itertools.compress(attempts, has_trial)]
    for case_id, trial in (*stored_keys, *sent_keys):
        allocator.reserve_trial(case_id, trial)
    numbered = []
    for attempt, is_numbered in zip(attempts, has_trial, strict=True):
        if is_numbered:
            numbered.append(attempt)
        else:
            record = structs.replace(attempt.record, trial=allocator.allocate_trial(attempt.record.case_id))
            numbered.append(PreparedAttempt(record, encode_json(record).decode(), attempt.compressed_trace))
    return numbered
