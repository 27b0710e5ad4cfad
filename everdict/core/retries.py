"""The retry loop for outbound HTTP requests."""

import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx2

from everdict.core.utils import make_aware

RETRYABLE_STATUS_CODES = frozenset({429, 502, 503, 504})
MAX_RETRY_AFTER_SECONDS = 120


class RetryableError(Exception):
    """A request failed in a way that a later one may not. `retry_after` is the response's Retry-After header."""

    def __init__(self, message: str, retry_after: str | None = None) -> None:
        super().__init__(message)
        self.min_delay_seconds = _parse_retry_after(retry_after or "")


def _parse_retry_after(value: str) -> float:
    """Return the delay for a number of seconds or an HTTP date, and 0 for any other value."""
    if value.isdecimal():
        return float(value)
    try:
        return (make_aware(parsedate_to_datetime(value)) - datetime.now(UTC)).total_seconds()
    except ValueError, OverflowError:
        return 0


def call_with_retries[T](send_request: Callable[[], T], delays: Iterable[float]) -> T:
    """Call `send_request`, and again after each of `delays` (in seconds) while it fails with a retryable error.

    A longer Retry-After overrides the delay. Raises the last failure as a `RetryableError`.
    """
    cause, min_delay = "", 0.0
    for delay in (0, *delays):
        if min_delay > MAX_RETRY_AFTER_SECONDS:
            raise RetryableError(f"{cause}; Retry-After is {min_delay:.0f} seconds")
        time.sleep(max(delay, min_delay))
        try:
            return send_request()
        except (httpx2.TransportError, RetryableError) as error:
            cause = str(error) or type(error).__name__
            min_delay = error.min_delay_seconds if isinstance(error, RetryableError) else 0
    raise RetryableError(cause)
