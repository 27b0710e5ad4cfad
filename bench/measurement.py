"""The HTTP client and the measurement functions used for both Everdict and MLflow."""

import http.client
import statistics
import threading
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import msgspec
import psutil

ITERATION_COUNT = 10  # including one warm-up
MAX_IDLE_SECONDS = 2  # servers close a connection that is idle for a few seconds
REQUEST_TIMEOUT_SECONDS = 1800
START_TIMEOUT_SECONDS = 180


class HttpClient:
    """A low-overhead client with one persistent connection per thread."""

    def __init__(self, url: str, headers: dict[str, str] | None = None) -> None:
        self._host = urlsplit(url).netloc
        self._headers = {"Content-Type": "application/json"} | (headers or {})
        self._local = threading.local()

    def request(
        self, method: str, path: str, body: bytes | None = None, headers: dict[str, str] | None = None
    ) -> bytes:
        """Return the response body. Raise RuntimeError unless the status is 2xx."""
        if time.monotonic() - getattr(self._local, "last_used_at", 0) > MAX_IDLE_SECONDS:
            self._local.connection = http.client.HTTPConnection(self._host, timeout=REQUEST_TIMEOUT_SECONDS)
        self._local.connection.request(method, path, body, self._headers | (headers or {}))
        response = self._local.connection.getresponse()
        content: bytes = response.read()
        self._local.last_used_at = time.monotonic()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path[:200]}: {response.status} {content[:500]!r}")
        return content

    def get(self, path: str) -> Any:
        return msgspec.json.decode(self.request("GET", path))

    def post(self, path: str, body: Any) -> Any:
        encoded_body = body if isinstance(body, bytes) else msgspec.json.encode(body)
        return msgspec.json.decode(self.request("POST", path, encoded_body))


def measure_seconds(operation: Callable[[], object]) -> float:
    started_at = time.perf_counter()
    operation()
    return time.perf_counter() - started_at


def measure_median_seconds(operation: Callable[[], object], setup: Callable[[int], object] | None = None) -> float:
    """Return the median duration of `operation`, excluding a warm-up. Untimed `setup(iteration)` runs first."""
    durations = []
    for iteration in range(ITERATION_COUNT):
        if setup:
            setup(iteration)
        durations.append(measure_seconds(operation))
    return statistics.median(durations[1:])


def measure_ingest[Request, Response](
    ingest: Callable[[Request], Response], build_request: Callable[[int], Request]
) -> tuple[float, list[Response]]:
    """Return the median duration of `ingest`, excluding a warm-up, and every response. `build_request` is untimed."""
    durations = []
    responses = []
    for iteration in range(ITERATION_COUNT):
        request = build_request(iteration)
        started_at = time.perf_counter()
        responses.append(ingest(request))
        durations.append(time.perf_counter() - started_at)
    return statistics.median(durations[1:]), responses


def measure_memory(pid: int) -> float:
    """Return the proportional set size of a process and its descendants, in bytes."""
    parent = psutil.Process(pid)
    return float(sum(process.memory_full_info().pss for process in (parent, *parent.children(recursive=True))))


def wait_until_ready(send_request: Callable[[], object]) -> None:
    """Retry `send_request` until it stops raising OSError."""
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while True:
        try:
            send_request()
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.005)
