"""Traces and usage from the harness, and the limit on their cost."""

import gzip
import json
import sys

import httpx2
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from runner import otlp_receiver
from runner.traces import read_harness_trace
from tests.importers.agent_logs import CLAUDE_MODEL, CLAUDE_STREAM, CODEX_EXEC, CODEX_ROLLOUT, THREAD_ID
from tests.importers.helpers import to_json_lines, write_file
from tests.runner.helpers import build_cases

WRITE_TRACE = ["sh", "-c", 'cat > "$EVERDICT_TRACE_FILE"']
EXPORT_SPANS = """
import os, sys, urllib.request
url = os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] + "/v1/traces"
request = urllib.request.Request(url, sys.stdin.buffer.read(), {"Content-Type": "application/json"})
urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
"""


def build_trajectory(model="gpt-5", **metrics):
    step = {"source": "agent", "model_name": model, "message": "m", "metrics": metrics}
    return {"schema_version": "ATIF-v1.7", "agent": {"name": "a"}, "steps": [step]}


def build_otlp_document(input_tokens):
    """Two model calls, in separate traces."""
    attributes = [
        {"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}},
        {"key": "gen_ai.response.model", "value": {"stringValue": "gpt-5"}},
        {"key": "gen_ai.usage.input_tokens", "value": {"intValue": input_tokens}},
    ]
    spans = [{"traceId": digit * 32, "spanId": digit * 16, "attributes": attributes} for digit in "12"]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def test_agent_log_gives_output_usage_and_model(run_cases, get_attempts, api, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    write_file(tmp_path / f"sessions/2026/03/01/rollout-2026-{THREAD_ID}.jsonl", to_json_lines(CODEX_ROLLOUT))
    ephemeral_log = [{"type": "thread.started", "thread_id": "*"}, *CODEX_EXEC[1:]]
    outage_log = [ephemeral_log[0], {"type": "turn.failed", "error": {"message": "503 Service Unavailable"}}]
    logs = {"codex": CODEX_EXEC, "ephemeral": ephemeral_log, "claude": CLAUDE_STREAM, "outage": outage_log}
    cases = [{"id": name, "input": to_json_lines(records), "expected": "done"} for name, records in logs.items()]

    attempts = get_attempts(run_cases(cases, ["cat"]))

    outage = attempts.pop("outage")
    assert (outage["verdict"], outage["failure"]["blame"]) == (None, "infrastructure")
    for attempt in attempts.values():
        assert (attempt["verdict"], attempt["usage"]["tokens"], attempt["usage"]["toolCalls"]) == (True, 2100, 1)
    calls = {name: attempt["usage"].get("calls") for name, attempt in attempts.items()}
    assert calls == {"codex": {"gpt-5": 2}, "ephemeral": None, "claude": {CLAUDE_MODEL: 2}}


def test_atif_file_gives_usage_and_invalid_one_keeps_score(run_cases, get_attempts):
    cases = [
        {"id": "valid", "input": build_trajectory(prompt_tokens=10, completion_tokens=2)},
        {"id": "not JSON", "input": "{"},
        {"id": "rejected model", "input": build_trajectory("m" * 300, prompt_tokens=10)},
    ]
    result = run_cases(cases, WRITE_TRACE)

    attempts = get_attempts(result)
    assert {name: (item["verdict"], item["usage"].get("tokens")) for name, item in attempts.items()} == {
        "valid": (True, 12),
        "not JSON": (True, None),
        "rejected model": (True, None),
    }
    log = to_json_lines([CLAUDE_STREAM[-1] | {"modelUsage": {"m" * 300: {"inputTokens": 1}}}])
    assert get_attempts(run_cases([{"id": "a", "input": log, "expected": "done"}], ["cat"]))["a"]["verdict"]
    assert "warning: 2 traces could not be read in full; case 'not JSON': $EVERDICT_TRACE_FILE" in result.stderr


def test_parallel_attempts_receive_only_their_own_spans(run_cases, get_attempts):
    cases = [{"id": str(count), "input": build_otlp_document(count)} for count in (10, 20, 30)]
    attempts = get_attempts(run_cases(cases, [sys.executable, "-S", "-c", EXPORT_SPANS], "--jobs", 3))
    assert {name: item["usage"]["inputTokens"] for name, item in attempts.items()} == {"10": 20, "20": 40, "30": 60}


def test_receiver_reads_chunked_gzip_protobuf_and_rejects_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr(otlp_receiver, "MAX_TRACE_BYTES", 2000)
    request = ExportTraceServiceRequest()
    span = request.resource_spans.add().scope_spans.add().spans.add(trace_id=b"t" * 16, span_id=b"s" * 8)
    span.attributes.add(key="gen_ai.usage.input_tokens").value.int_value = 7
    body = gzip.compress(request.SerializeToString())
    with (
        otlp_receiver.run_otlp_receiver() as receiver,
        receiver.open_inbox() as inbox,
        httpx2.Client(headers={"Content-Encoding": "gzip"}, trust_env=False) as client,
    ):
        assert client.post(f"{inbox.url}/v1/traces", content=iter([body[:9], body[9:]])).status_code == 200
        assert client.post(f"{inbox.url}/v1/metrics", content=body).status_code == 200
        assert client.post(f"{inbox.url}0/v1/traces").status_code == 404
        (event,) = json.loads(bytes(read_harness_trace(tmp_path / "none", None, inbox).trace))
        assert event["cost"] == {"inputTokens": 7}
        for content, message in ((b"\xff", "parsing"), (b"\0" * 3000, "exceeds")):
            assert client.post(f"{inbox.url}/v1/traces", content=gzip.compress(content)).status_code == 400
            assert message in inbox.error


def test_max_usd_stops_run_and_resume_counts_stored_cost(run_cases, api):
    api.request("PATCH", "models", {"prices": {"private-1": {"input": 1, "output": 1}}})
    trajectory = build_trajectory("private-1", prompt_tokens=900_000, completion_tokens=100_000)  # $1
    cases = [case | {"input": trajectory} for case in build_cases(8)]

    result = run_cases(cases, WRITE_TRACE, "--max-usd", 3)
    assert (result.exit_code, result.report["attemptCount"], result.report["stopReason"]) == (3, 3, "max_usd")
    assert "reached the --max-usd limit of $3.00" in result.stderr

    resume = ["--resume", result.report["scorecardId"]]
    assert run_cases(cases, WRITE_TRACE, "--max-usd", 5, *resume).report["attemptCount"] == 5
    result = run_cases(cases, WRITE_TRACE, "--max-usd", 8, *resume)
    assert (result.exit_code, result.report["status"]) == (0, "succeeded")


@pytest.mark.parametrize(
    ("priced_count", "attempt_count", "message"),
    [(0, 3, "the cost is unknown, so --max-usd cannot be enforced"), (1, 4, "cost unknown for 3 attempts")],
)
def test_max_usd_says_that_cost_is_unknown(run_cases, priced_count, attempt_count, message):
    cases = [
        case | {"input": build_trajectory("unpriced", prompt_tokens=1, cost_usd=1 if index < priced_count else None)}
        for index, case in enumerate(build_cases(8))
    ]
    result = run_cases(cases, WRITE_TRACE, "--max-usd", 4)
    assert (result.exit_code, result.report["attemptCount"]) == (3, attempt_count)
    assert message in result.stderr
    resumed = run_cases(cases, WRITE_TRACE, "--max-usd", 5, "--resume", result.report["scorecardId"])
    assert resumed.report["attemptCount"] > attempt_count
