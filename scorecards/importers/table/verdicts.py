"""The words in a table's verdict and status columns."""

import re
from functools import lru_cache

from scorecards.importers.values import parse_passed

_MAX_LENGTH = 40
_PASS_PHRASES = {"successful", "match", "exact match", "accepted", "verified", "fixed", "right"}
# A partial success is not a pass.
_FAIL_WORDS = {
    "fail", "failed", "failure", "wrong", "incorrect", "mismatch", "rejected", "partial", "partially", "false",
    "unsuccessful", "miss", "missed",
}  # fmt: skip
_ERROR_WORDS = {"error", "errored", "timeout", "timed", "crash", "crashed", "exception", "infra", "oom", "killed"}
_NOT_RUN_PHRASES = {
    "pending", "running", "queued", "not run", "not evaluated", "ungraded", "unscored", "unknown", "cancelled",
    "canceled", "excluded",
}  # fmt: skip
_FINISHED_PHRASES = {"complete", "completed", "done", "finished", "submitted", "graded", "scored", "evaluated"}


def _to_phrase(cell: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", cell.casefold())) if len(cell) <= _MAX_LENGTH else ""


@lru_cache(maxsize=4096)
def _parse_phrase(phrase: str) -> bool | None:
    if (passed := parse_passed(phrase)) is not None:
        return passed
    if phrase in _PASS_PHRASES:
        return True
    first_word, _, remainder = phrase.partition(" ")
    if first_word in ("not", "no") and _parse_phrase(remainder):
        return False
    words = phrase.split()
    is_failure = len(words) <= 3 and not _FAIL_WORDS.isdisjoint(words) and _ERROR_WORDS.isdisjoint(words)
    return False if is_failure else None


def parse_verdict(cell: str) -> bool | None:
    """Like `parse_passed`, but also reads labels such as `✅ PASS`, `not_resolved` and `wrong_answer`."""
    passed = parse_passed(cell) if len(cell) <= _MAX_LENGTH else None
    return _parse_phrase(_to_phrase(cell)) if passed is None else passed


def is_error_status(cell: str) -> bool:
    """Return whether `cell` says that the attempt ended before it had a result, as `timeout` and `api_error` do."""
    words = _to_phrase(cell).split()
    return len(words) <= 3 and "no" not in words and not _ERROR_WORDS.isdisjoint(words)


def is_unfinished(cell: str) -> bool:
    return is_error_status(cell) or _to_phrase(cell) in _NOT_RUN_PHRASES


def is_abnormal_status(cell: str) -> bool:
    """Return whether an execution status is anything but finished or not run, such as `failed` or `max_steps`."""
    phrase = _to_phrase(cell)
    is_normal = phrase in _FINISHED_PHRASES or phrase in _NOT_RUN_PHRASES or phrase.startswith("skip")
    return not (is_normal or parse_verdict(cell) or phrase.isdigit())
