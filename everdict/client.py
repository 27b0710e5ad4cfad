"""A client for an Everdict server. It needs no database and no Django settings.

with Client("https://evals.example.com").record("pinch@1", "codex@0.42", model="gpt-5") as run:
    for case in cases:
        run.add(case.id, {"tests_pass": solve(case)})
"""

import gzip
import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from threading import Lock
from types import TracebackType
from typing import Any, Literal, Self, TypedDict, Unpack
from uuid import uuid4

import httpx2
import msgspec

from everdict.core.errors import AuthenticationError, InvalidInputError, Problem, UnavailableError
from everdict.core.retries import RETRYABLE_STATUS_CODES, RetryableError, call_with_retries
from everdict.core.serialization import decode_json, encode_json, parse_json
from everdict.core.trials import TrialAllocator
from everdict.core.utils import split_version

__all__ = ["Client", "LiveRun", "Problem"]

JSONObject = dict[str, Any]

logger = logging.getLogger(__name__)

_STREAM_CONTENT_TYPES = ("application/x-ndjson", "text/csv")
_MIN_GZIP_BYTES = 4096
_MAX_RETRY_DELAY_SECONDS = 8


class Usage(TypedDict, total=False):
    inputTokens: int
    cachedInputTokens: int
    cacheWriteTokens: int
    cacheWrite1hTokens: int
    outputTokens: int
    reasoningTokens: int
    usd: float
    seconds: float
    provider: str
    serviceTier: str


class Failure(TypedDict, total=False):
    blame: Literal["agent", "infrastructure", "grader"]
    message: str


class AttemptFields(TypedDict, total=False):
    trial: int
    usage: Usage
    trace: Sequence[Mapping[str, Any]]
    failure: Failure
    rating: Literal["flawless", "great", "passable", "scuffed", "broken"]
    tags: Mapping[str, str]


class Client:
    """`url` and `key` default to EVERDICT_URL and EVERDICT_KEY. An error response raises `Problem`."""

    def __init__(self, url: str | None = None, key: str | None = None, *, retries: int = 6) -> None:
        self.url = (url or os.environ.get("EVERDICT_URL", "")).rstrip("/")
        key = (key or os.environ.get("EVERDICT_KEY", "")).strip()
        if not self.url.startswith(("http://", "https://")):
            raise InvalidInputError("the server URL must start with http:// or https://")
        if not (key and key.isascii() and key.isprintable()):
            raise AuthenticationError("set EVERDICT_KEY to an API key from the workspace's settings")
        self.retries = retries
        self._http = httpx2.Client(headers={"Authorization": f"Bearer {key}"}, timeout=httpx2.Timeout(300, connect=10))

    def close(self) -> None:
        self._http.close()

    def request(
        self, method: str, path: str, body: bytes = b"", params: Mapping[str, Any] | None = None
    ) -> httpx2.Response:
        """Send a request under /api. Retries share one idempotency key, so they never duplicate a write."""
        headers = {"Content-Type": "application/json", "Idempotency-Key": str(uuid4())} if body else {}
        if len(body) > _MIN_GZIP_BYTES:
            body, headers["Content-Encoding"] = gzip.compress(body, 1), "gzip"

        return self._send(method, path, content=body, headers=headers, params=params)

    @contextmanager
    def stream(self, path: str, params: Mapping[str, Any]) -> Iterator[httpx2.Response]:
        """Send a GET under /api, and yield the response before its body is read. Only that start is retried."""
        try:
            with closing(self._send("GET", path, is_stream=True, params=params)) as response:
                yield response
        except httpx2.TransportError as error:
            raise UnavailableError(f"the response from {self.url} is incomplete: {error}") from None

    def _send(self, method: str, path: str, *, is_stream: bool = False, **options: Any) -> httpx2.Response:
        def send_request() -> httpx2.Response:
            url = f"{self.url}/api/{path}"
            if is_stream:
                response = self._http.send(self._http.build_request(method, url, **options), stream=True)
            else:
                response = self._http.request(method, url, **options)
            content_types = _STREAM_CONTENT_TYPES if is_stream else "application/json"
            has_expected_type = response.headers.get("Content-Type", "").startswith(content_types)
            if response.is_success and (response.status_code == 204 or has_expected_type):
                return response
            response.read()
            error = _parse_error(response)
            if response.status_code in RETRYABLE_STATUS_CODES:
                raise RetryableError(error.message, response.headers.get("Retry-After"))
            raise error

        delays = (min(0.25 * (2**retry - 1), _MAX_RETRY_DELAY_SECONDS) for retry in range(1, self.retries + 1))
        try:
            return call_with_retries(send_request, delays)
        except httpx2.InvalidURL as error:
            raise InvalidInputError(f"{self.url} is not a valid URL: {error}") from None
        except RetryableError as error:
            raise UnavailableError(f"no response from {self.url}: {error}") from None

    def get(self, path: str, **params: Any) -> JSONObject:
        """Send a query with REST's parameters: `get("scorecards/leaderboard", dataset="pinch")`."""
        return decode_json(self.request("GET", path, params=params).content, JSONObject)

    def post(self, path: str, body: Mapping[str, Any]) -> JSONObject:
        return decode_json(self.request("POST", path, encode_json(body)).content, JSONObject)

    def list_attempts(self, dataset: str, **params: Any) -> Iterator[JSONObject]:
        """Yield a flat row for each attempt, with REST's parameters: `pandas.DataFrame(list_attempts("pinch"))`."""
        decoder, remainder = msgspec.json.Decoder(), b""
        with self.stream("attempts", params | {"dataset": dataset, "format": "jsonl"}) as response:
            if excluded := response.headers.get("Everdict-Excluded"):
                logger.warning("Excluded from the attempts of %s: %s", dataset, excluded)
            for chunk in response.iter_bytes():
                lines, _, remainder = (remainder + chunk).rpartition(b"\n")
                yield from decoder.decode_lines(lines)
        if remainder:
            raise UnavailableError(f"the response from {self.url} ends inside a row")

    def get_plan(self, dataset: str, **params: Any) -> JSONObject:
        """Return the cases, trials and cost that detect a change: `get_plan("pinch", detect="3%")`."""
        return self.get("scorecards/plan", dataset=dataset, **params)

    def record(
        self,
        dataset: str,
        harness: str,
        *,
        model: str | None = None,
        variant: str | None = None,
        size: int | None = None,
        **fields: Any,
    ) -> LiveRun:
        """Open a live run. `dataset` and `harness` are `id[@version]`, and `fields` use REST's names.

        For example: `metadata={"branch": "main"}`, `note="first run"`, or `hidden=True` to keep it off leaderboards.
        """
        dataset_id, dataset_version = split_version(dataset)
        harness_id, harness_version = split_version(harness)
        header = {
            "dataset": {"id": dataset_id, "version": dataset_version, "size": size},
            "harness": {"id": harness_id, "version": harness_version, "model": model, "variant": variant},
        }
        return LiveRun(self, self.post("scorecards", header | fields))


class LiveRun:
    """An open run. Leaving its `with` block finishes it, as failed if an exception was raised."""

    def __init__(self, client: Client, scorecard: JSONObject) -> None:
        self.client = client
        self.scorecard = scorecard
        self.id: str = scorecard["id"]
        self._trial_allocator = TrialAllocator()
        self._trial_lock = Lock()

    def add(self, case_id: str | int, scores: Mapping[str, Any] | None = None, **fields: Unpack[AttemptFields]) -> None:
        """Record one attempt. A score is a boolean, a number, or REST's score object. A repeated case is a trial."""
        with self._trial_lock:
            if "trial" in fields:
                self._trial_allocator.reserve_trial(str(case_id), fields["trial"])
            else:
                fields["trial"] = self._trial_allocator.allocate_trial(str(case_id))
        score_objects = [_build_score(metric, score) for metric, score in (scores or {}).items()]
        attempt = {"caseId": case_id, "scores": score_objects, **fields}
        self.client.post(f"scorecards/{self.id}/results", {"traces": [attempt]})

    def get_schedule(self, baseline: str, **options: Any) -> JSONObject:
        """Return the case order that allows an early stop. `options` use REST's names."""
        return self.client.post(f"scorecards/{self.id}/schedule", {"baseline": baseline, **options})

    def get_forecast(self, baseline: str, **options: Any) -> JSONObject:
        """If the forecast's `stop` is true, pass its `earlyStop` to `finish`."""
        return self.client.post(f"scorecards/{self.id}/forecast", {"baseline": baseline, **options})

    def finish(self, error: str | None = None, *, early_stop: JSONObject | None = None) -> JSONObject:
        body = {"error": error} | ({"earlyStop": early_stop} if early_stop else {})
        self.scorecard = self.client.post(f"scorecards/{self.id}/finish", body)
        self.id = self.scorecard["id"]  # it changes if the run did not replace a more complete one
        return self.scorecard

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, exc_type: type[BaseException] | None, exc_value: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self.scorecard["status"] != "running":
            return
        try:
            self.finish(f"{exc_type.__name__}: {exc_value}" if exc_type else None)
        except Problem as error:
            if exc_value is None:
                raise
            exc_value.add_note(f"The run could not be marked as failed: {error}")


def _build_score(metric: str, score: Any) -> JSONObject:
    if isinstance(score, Mapping):
        return {"metric": metric, **score}
    score = score.item() if hasattr(score, "item") else score  # a numpy scalar
    if score in (math.inf, -math.inf):
        raise InvalidInputError(f"the score {metric!r} must be a finite number")
    return {"metric": metric, "pass" if isinstance(score, bool) else "value": score}


def _is_json(response: httpx2.Response) -> bool:
    return response.headers.get("Content-Type", "").startswith("application/json")


def _parse_error(response: httpx2.Response) -> Problem:
    try:
        body = parse_json(response.content) if _is_json(response) else None
    except InvalidInputError:  # a proxy can label an empty or HTML body as JSON
        body = None
    if isinstance(body, dict) and {"code", "message", "data"} <= body.keys():
        error = Problem(body["message"])
        error.code, error.data = body["code"], body["data"]
    else:
        redirect = f" with a redirect to {response.headers['Location']}" if "Location" in response.headers else ""
        error = Problem(f"{response.url.host} returned HTTP {response.status_code}{redirect}, not an Everdict response")
    error.status = response.status_code
    return error
