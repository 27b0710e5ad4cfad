"""Parsing of ingest requests, and the validation rules that need no database."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import UNSET, Raw, Struct, field, structs

from everdict.core.errors import FieldError
from everdict.core.limits import LIMITS
from everdict.core.serialization import Name, convert_value, decode_json, encode_json
from everdict.core.trials import TrialAllocator
from everdict.core.utils import make_aware, to_text
from scorecards.schemas.ingest import (
    AttemptRequest,
    DatasetSpec,
    HarnessSpec,
    ReportedMetric,
    RestoreInfo,
    RunHeader,
    RunRequest,
)

_MIN_PRECOUNT_BYTES = 8 * 2**20


class _SkippedAttempt(Struct, gc=False):
    pass


class _AttemptOutline(Struct):
    attempts: list[_SkippedAttempt] | None = field(default=None, name="traces")


def parse_run(body: bytes) -> RunRequest:
    """Decode, normalize and validate the body of an ingest request."""
    run = normalize_header(decode_request(body, RunRequest))
    validate_header(run)
    validate_run_content(run)
    if run.restored and run.restored.replaces_digest is not None:
        raise FieldError("restored.replacesDigest", "is only for opening a live run")
    return run


def parse_header(body: bytes) -> RunHeader:
    """Decode, normalize and validate the body that opens a live run."""
    header = normalize_header(decode_json(body, RunHeader))
    validate_header(header)
    return header


def decode_request[T](data: bytes, schema: type[T]) -> T:
    """Decode JSON that is an attempt or contains attempts. Traces stay raw JSON, because they are only stored."""
    if len(data) > _MIN_PRECOUNT_BYTES and data.count(b'"caseId"') > LIMITS.attempts:
        # Count before decoding: millions of attempts would take gigabytes before they were rejected.
        attempt_count = len(decode_json(data, _AttemptOutline).attempts or ())
        LIMITS.enforce_limit("attempts", attempt_count, "the number of attempts")
    return decode_json(data, schema, preprocess=_encode_traces_in_place)


def convert_request[T](document: Any, schema: type[T]) -> T:
    """Like `decode_request`, for JSON that is already parsed. Modifies `document`."""
    return convert_value(_encode_traces_in_place(document), schema)


def _encode_traces_in_place(document: Any) -> Any:
    if not isinstance(document, dict):
        return document
    attempts = document.get("traces")
    for attempt in attempts if isinstance(attempts, list) else [document]:
        if isinstance(attempt, dict) and "trace" in attempt:
            attempt["trace"] = encode_trace(attempt["trace"])
    return document


def encode_trace(events: Any) -> Raw:
    try:
        return Raw(encode_json(events))
    except RecursionError:
        raise LIMITS.build_limit_error("json_depth", "JSON nesting") from None


def encode_attempt_line(attempt: AttemptRequest) -> bytes:
    """Encode `attempt` as one line of JSON. The trace is inserted without being parsed."""
    line = encode_json(structs.replace(attempt, trace=UNSET))
    if not attempt.trace:
        return line
    return b'%s,"trace":%s}' % (line[:-1], bytes(attempt.trace).replace(b"\n", b" ").replace(b"\r", b" "))


def extract_header(run: RunHeader) -> RunHeader:
    """Return a copy of `run` without the fields that `RunRequest` adds."""
    return RunHeader(**{name: getattr(run, name) for name in RunHeader.__struct_fields__})


def normalize_header[H: RunHeader](header: H) -> H:
    """Strip whitespace from names, which would otherwise create a second dataset or row that looks the same."""
    harness = _strip_id_and_version(header.harness)
    harness.variant = harness.variant and harness.variant.strip()
    return structs.replace(header, dataset=_strip_id_and_version(header.dataset), harness=harness)


def _strip_id_and_version[S: (DatasetSpec, HarnessSpec)](spec: S) -> S:
    return structs.replace(spec, id=spec.id.strip(), version=spec.version and spec.version.strip())


def parse_metadata_item(field: str, text: str) -> tuple[str, str]:
    """Split `KEY:VALUE` or `KEY=VALUE`."""
    if (match := re.fullmatch(r"([^:=]+)[:=](.*)", text, re.DOTALL)) is None:
        raise FieldError(field, f"invalid value {text!r}; write KEY=VALUE or KEY:VALUE, such as branch=main")
    return match[1].strip(), match[2].strip()


def validate_header(header: RunHeader) -> None:
    for path, identifier in (("dataset.id", header.dataset.id), ("harness.id", header.harness.id)):
        if not identifier:
            raise FieldError(path, "must not be blank")
    validate_dataset_version("dataset.version", header.dataset.version)
    _validate_version("harness.version", header.harness.version)
    if header.created_at:
        if header.created_at.year < 1970:
            raise FieldError("createdAt", "must not be before 1970")
        if make_aware(header.created_at) > datetime.now(UTC) + timedelta(days=1):
            raise FieldError("createdAt", "must not be more than a day in the future")
    if header.restored:
        _validate_restore_info(header.restored)
    if header.dataset.cases is not None:
        normalize_roster("dataset.cases", header.dataset.cases)
    if key := next((key for key in header.metadata or () if not {":", "="}.isdisjoint(key)), None):
        raise FieldError("metadata", f"the key {key!r} must not contain a colon or an equals sign")
    if header.run_scores:
        _validate_reported_metrics("runScores", header.run_scores)


def _validate_restore_info(restored: RestoreInfo) -> None:
    if not 1970 <= restored.received_at.year < 9999:
        raise FieldError("restored.receivedAt", "must be between the years 1970 and 9998")
    if restored.replaces_digest is not None and not restored.running:
        raise FieldError("restored.replacesDigest", "is only for a run that is still running")


def _validate_version(path: str, version: str | None) -> None:
    if (version or "").lower() == "latest":
        raise FieldError(path, '"latest" is not allowed; specify a fixed version, such as "1.3"')


def validate_dataset_version(path: str, version: str | None) -> None:
    _validate_version(path, version)
    if version == "all":
        raise FieldError(path, '"all" is reserved for queries over every version; use another name')


def normalize_roster(path: str, case_ids: Iterable[str | int]) -> list[str]:
    """Return the distinct case ids as sorted text."""
    roster = _sort_case_ids(case_ids)
    if not roster:
        raise FieldError(path, "must list at least one case")
    LIMITS.enforce_limit("attempts", len(roster), f"{path}: the number of cases")
    return roster


def get_declared_case_ids(header: RunHeader) -> list[str] | None:
    return None if header.dataset.cases is None else _sort_case_ids(header.dataset.cases)


def _sort_case_ids(case_ids: Iterable[str | int]) -> list[str]:
    return sorted({to_text(case_id) for case_id in case_ids})


def validate_run_content(run: RunRequest) -> None:
    """Require either attempts or a valid summary."""
    if (run.attempts is None) == (run.summary is None):
        raise FieldError("traces", "send either traces or summary")
    if run.summary is None:
        return
    if not run.summary:
        raise FieldError("summary", "must not be empty")
    if run.run_scores:
        raise FieldError("runScores", "is for a run with traces; add these scores to summary")
    _validate_reported_metrics("summary", run.summary)


def _validate_reported_metrics(path: str, reported_metrics: list[ReportedMetric]) -> None:
    LIMITS.enforce_limit("metrics", len(reported_metrics), "the number of metrics")
    for index, reported in enumerate(reported_metrics):
        if reported.mean is None and reported.pass_rate is None:
            raise FieldError(f"{path}[{index}]", "requires mean or passRate")
    metric, count = Counter(reported.metric for reported in reported_metrics).most_common(1)[0]
    if count > 1:
        raise FieldError(path, f"has the metric {metric!r} twice")


def validate_metric_names(metrics: Iterable[str]) -> None:
    """Reject two spellings of one name, which would split a metric's cases between two scores."""
    spellings: dict[str, str] = {}
    for metric in sorted(metrics):
        if (other := spellings.setdefault(metric.strip().casefold(), metric)) != metric:
            raise FieldError("metric", f"{other!r} and {metric!r} differ only in letter case or spaces; use one name")


def number_trials(attempts: Iterable[AttemptRequest]) -> Iterator[AttemptRequest]:
    """Yield each attempt with its case id converted to text and its trial set, both in place.

    In a list, explicit trial numbers are reserved first. A stream cannot be read ahead, so an explicit number that
    was already allocated is rejected as a duplicate.
    """
    allocator = TrialAllocator()
    is_list = isinstance(attempts, list)
    if is_list:
        for index, attempt in enumerate(attempts):
            _register_attempt(allocator, index, attempt)
    for index, attempt in enumerate(attempts):
        if not is_list:
            _register_attempt(allocator, index, attempt)
        if attempt.trial is None:
            attempt.trial = allocator.allocate_trial(str(attempt.case_id))
        yield attempt


def _register_attempt(allocator: TrialAllocator, index: int, attempt: AttemptRequest) -> None:
    if index >= LIMITS.attempts:
        raise LIMITS.build_limit_error("attempts", "the number of attempts")
    if not isinstance(case_id := attempt.case_id, str):
        case_id = attempt.case_id = convert_value(to_text(case_id), Name, path=f"traces[{index}].caseId")
    if attempt.trial is not None and not allocator.reserve_trial(case_id, attempt.trial):
        reason = f"case {case_id!r}, trial {attempt.trial} appears twice"
        raise FieldError(f"traces[{index}].caseId", reason, caseId=case_id)
