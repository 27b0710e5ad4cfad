"""The client's retries, against a mock transport."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx2
import pytest

from everdict.client import Client, Problem

JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.fixture
def send_query(monkeypatch):
    """Return a function that sends a query that gets `response` and then a success. It returns the delays."""

    def send_with_response(response):
        responses, delays = iter([response, httpx2.Response(200, json={"ok": True})]), []
        monkeypatch.setattr("everdict.core.retries.time.sleep", delays.append)
        monkeypatch.setattr(httpx2.Client, "request", lambda _, method, url, **__: attach_request(next(responses), url))
        assert Client("http://127.0.0.1", "key").get("scorecards") == {"ok": True}
        return delays[1:]

    return send_with_response


def attach_request(response, url):
    response.request = httpx2.Request("GET", url)
    return response


@pytest.mark.parametrize(("retry_after", "expected_delay"), [("30", 30), ("0", 0.25), ("-1", 0.25), ("soon", 0.25)])
def test_client_waits_for_retry_after(send_query, retry_after, expected_delay):
    assert send_query(httpx2.Response(429, headers={"Retry-After": retry_after})) == [expected_delay]


def test_retry_after_can_be_a_date(send_query):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=60), usegmt=True)
    assert send_query(httpx2.Response(503, headers={"Retry-After": date})) == [pytest.approx(60, abs=10)]


def test_client_stops_if_retry_after_exceeds_the_limit(send_query):
    with pytest.raises(Problem, match="Retry-After is 3600 seconds"):
        send_query(httpx2.Response(429, headers={"Retry-After": "3600"}))


@pytest.mark.parametrize("body", [b"", b"<html>", b"{}"])
def test_client_retries_502_with_an_invalid_json_body(send_query, body):
    assert send_query(httpx2.Response(502, headers=JSON_HEADERS, content=body)) == [0.25]
