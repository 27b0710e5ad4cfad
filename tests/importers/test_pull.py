import gzip
import json
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import pytest

from everdict.core.limits import LIMITS
from scorecards.pipeline import trace_client
from tests.conftest import require_dependency
from tests.importers.helpers import get_attempt, get_only_run, list_attempts
from tests.importers.spans import build_document, build_mlflow_spans, build_trace
from tests.support.factories import get_metric_summary

ARGUMENTS = ("--dataset", "pinch", "--harness", "bot")
MLFLOW_SPANS_PATH = "/ajax-api/2.0/mlflow/get-trace-artifact?request_id="


class TraceRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        response = self.server.responses.get(self.path, 404)
        if isinstance(response, list):
            response = response.pop(0)
        self.send_response(response if isinstance(response, int) else 200)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(gzip.compress(response if isinstance(response, bytes) else json.dumps(response).encode()))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def trace_server():
    """`responses` maps a path to a JSON document, bytes, a status code, or a list of these to return in order."""
    with ThreadingHTTPServer(("127.0.0.1", 0), TraceRequestHandler) as server:
        server.host = f"127.0.0.1:{server.server_port}"
        server.url = f"http://{server.host}"
        server.url_pattern = f"{server.url}/traces/{{id}}"
        server.requests = []
        server.responses = {
            "/traces/1": build_document(build_trace(1, "a")),
            "/traces/2": build_document(build_trace(2, "b", False)),
        }
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_traces_are_one_run_in_any_order(trace_server, api, everdict, tmp_path):
    assert everdict("pull", "--otlp", trace_server.url_pattern, 1, 2).exit_code == 0
    assert api.get_row_values("harness", "model", "score", "tokens") == [("bot", "gpt-4o", 0.5, 110)]
    (tmp_path / "ids").write_text("\ufeff2\r\n\r\n1\r\n1\r\n")
    result = everdict("pull", "--otlp", trace_server.url_pattern, "--ids", tmp_path / "ids")
    assert result.stdout.endswith("1 unchanged\n")


def test_unscored_copy_replaces_stored_run_only_on_request(trace_server, api, everdict):
    arguments = ("pull", "--otlp", trace_server.url_pattern, 1)
    everdict(*arguments)
    trace_server.responses["/traces/1"] = build_document(build_trace(1, "a", None))
    assert "(see --replace)" in everdict(*arguments).stderr
    assert everdict(*arguments, "--replace").stdout.endswith("1 replaced\n")


def test_trace_id_is_url_encoded_and_may_have_a_case_id(trace_server, api, everdict):
    trace_server.responses["/traces/a%2F..%3Fb%3D%3D"] = {"trace": build_document(build_trace(1, "a"))}
    assert everdict("pull", "--otlp", trace_server.url_pattern, "login=a/..?b==").exit_code == 0
    assert list_attempts(api, get_only_run(api))[0]["caseId"] == "login"


def test_request_is_retried_after_503(trace_server, api, everdict):
    trace_server.responses["/traces/1"] = [503, trace_server.responses["/traces/1"]]
    assert everdict("pull", "--otlp", trace_server.url_pattern, 1).exit_code == 0
    assert len(trace_server.requests) == 2


def test_pull_fails_after_three_retryable_errors(trace_server, api, everdict, monkeypatch):
    monkeypatch.setattr(trace_client, "RETRY_DELAYS_SECONDS", (0, 0))
    trace_server.responses["/traces/1"] = 503
    result = everdict("pull", "--otlp", trace_server.url_pattern, 1)
    assert result.exit_code == 1
    assert f"trace 1: 3 requests to {trace_server.host} failed: HTTP 503" in result.stderr
    assert len(trace_server.requests) == 3


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (404, "not found on {host} (HTTP 404)"),
        (401, "{host} returned HTTP 401; credentials are required"),
        (302, "{host} returned HTTP 302; redirects are not followed"),
        (b"<html>", "not valid JSON"),
        ({"resourceSpans": []}, "the response contains no spans"),
        (build_document([*build_trace(2, "b"), *build_trace(3, "c")]), "the response contains 2 traces; expected one"),
        pytest.param(b" " * 200_000, "the response's size exceeds the limit of 100,000", id="too large"),
    ],
)
def test_nothing_is_stored_if_one_trace_fails(trace_server, api, everdict, monkeypatch, response, reason):
    monkeypatch.setattr(LIMITS, "body_bytes", 100_000)
    trace_server.responses["/traces/2"] = response
    result = everdict("pull", "--otlp", trace_server.url_pattern.replace("//", "//me:hunter2@"), 1, 2)
    assert result.exit_code == 1
    assert f"trace 2: {reason.format(host=trace_server.host)}" in result.stderr
    assert "hunter2" not in result.stderr
    assert api.list_runs() == []
    assert {path for path, _ in trace_server.requests} == {"/traces/1", "/traces/2"}


def test_invalid_arguments_are_rejected_before_any_request(trace_server, everdict):
    for arguments, reason in [
        (["--otlp", trace_server.url, 1], "--otlp must contain {id}"),
        (["--otlp", trace_server.url_pattern], "specify at least one trace id"),
        (["--otlp", trace_server.url_pattern, ".."], "'..' is not a trace id"),
        (["--otlp", trace_server.url_pattern, "--header", "token", 1], "--header must have the form"),
        (["--mlflow", "sqlite:///mlflow.db", 1], "must start with http"),
    ]:
        result = everdict("pull", *arguments)
        assert result.exit_code == 1
        assert reason in result.stderr
    assert trace_server.requests == []


def test_mlflow_assessments_become_scores(trace_server, api, everdict, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "mine")
    judge = {"source_type": "LLM_JUDGE", "source_id": "openai:/gpt-5"}
    assessments = [
        {"assessment_name": "correct", "feedback": {"value": "no"}, "valid": False},
        {"assessment_name": "correct", "feedback": {"value": "yes"}, "rationale": "It adds up", "source": judge},
        {"assessment_name": "style", "feedback": {"value": {"tone": 4}}},
        {"assessment_name": "safe", "feedback": {"error": {"error_message": "the judge is down"}}},
        {"assessment_name": "expected", "expectation": {"value": 7}},
    ]
    info = {"state": "OK", "tags": {"everdict.case_id": "a"}, "assessments": assessments}
    trace_server.responses = {
        "/api/3.0/mlflow/traces/tr-1": {"trace": {"trace_info": info}},
        f"{MLFLOW_SPANS_PATH}tr-1": build_mlflow_spans(),
    }
    assert everdict("pull", "--mlflow", f"{trace_server.url}/", "tr-1", *ARGUMENTS).exit_code == 0
    run = get_only_run(api)
    attempt = get_attempt(api, run, "a")
    assert [attempt["values"].get(name) for name in ("correct", "style.tone", "safe", "expected")] == [1, 4, None, None]
    assert (attempt["scores"][0]["detail"], attempt["values"]["tokens"]) == ("It adds up", 34)
    assert (run["judgeModel"], run["models"]["primary"]) == ("gpt-5", "gpt-4o-2024-08-06")
    assert {headers["Authorization"] for _, headers in trace_server.requests} == {"Bearer mine"}


def test_mlflow_2_trace_is_rejected_until_it_is_finished(trace_server, api, everdict):
    info = {"status": "IN_PROGRESS", "tags": [{"key": "everdict.score.ok", "value": "True"}]}
    trace_server.responses = {
        "/api/2.0/mlflow/traces/7/info": {"trace_info": info},
        f"{MLFLOW_SPANS_PATH}7": build_mlflow_spans(),
    }
    assert "trace 7: is still in progress" in everdict("pull", "--mlflow", trace_server.url, 7, *ARGUMENTS).stderr
    info["status"] = "OK"
    everdict("pull", "--mlflow", trace_server.url, 7, *ARGUMENTS)
    assert api.get_row_values("score", "seconds") == [(1, 3)]


def test_remote_pull_sends_each_credential_only_to_its_own_server(trace_server, site):
    key = site.create_key()
    with site.run_server() as server, server.create_client(key) as http:
        site.env |= {"EVERDICT_KEY": key, "EVERDICT_TRACE_TOKEN": "theirs", "EVERDICT_HOME": str(site.home / "client")}
        site.run_command(
            "pull", "--otlp", trace_server.url_pattern, "--header", "X-Tenant: acme", "--url", server.url, 1, 2
        )
        (run,) = http.get("scorecards").json()["results"]
    sent_headers = {(headers["Authorization"], headers["X-Tenant"]) for _, headers in trace_server.requests}
    assert get_metric_summary(run)["passRate"] == 0.5
    assert sent_headers == {("Bearer theirs", "acme")}
    assert key not in str(trace_server.requests)


LOG_TRACES_SCRIPT = """
import mlflow

mlflow.set_experiment("pinch")
traces = {}
for case, correct in [("add", True), ("divide", False)]:
    with mlflow.start_span("agent", span_type="AGENT") as root:
        mlflow.update_current_trace(tags={"everdict.case_id": case})
        with mlflow.start_span("ask", span_type="CHAT_MODEL") as call:
            call.set_inputs({"model": "gpt-4o", "messages": [{"role": "user", "content": case}]})
            call.set_outputs({"choices": [{"message": {"role": "assistant", "content": "4"}}]})
            call.set_attribute("mlflow.chat.tokenUsage", {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12})
        with mlflow.start_span("calculator", span_type="TOOL") as tool:
            tool.set_inputs({"a": 2})
            tool.set_outputs("4")
    traces[root.trace_id] = correct
mlflow.flush_trace_async_logging()
for trace, correct in traces.items():
    first = mlflow.log_feedback(trace_id=trace, name="correct", value=not correct)
    mlflow.override_feedback(trace_id=trace, assessment_id=first.assessment_id, value=correct)
    mlflow.log_expectation(trace_id=trace, name="answer", value=4)
    print(trace)
"""


def wait_until_healthy(process, url):
    deadline = time.monotonic() + 300
    while True:
        with suppress(httpx2.TransportError):
            httpx2.get(f"{url}/health", timeout=60)
            return
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.fixture
def mlflow_server(tmp_path):
    """Start a real tracking server. Return its URL, and a function that runs a script against it."""
    python = os.environ.get("PEERS_PYTHON")
    require_dependency(python, "PEERS_PYTHON does not name an interpreter that has MLflow")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    offline_env = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true", "MLFLOW_MODEL_CATALOG_URI": ""}
    env = os.environ | offline_env | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    arguments = f"-m mlflow server --host 127.0.0.1 --port {port} --workers 1 --backend-store-uri sqlite:///mlflow.db"
    process = subprocess.Popen([python, *arguments.split()], env=env, cwd=tmp_path, start_new_session=True)

    def run_script(script):
        script_env = env | {"MLFLOW_TRACKING_URI": url}
        return subprocess.check_output([python, "-c", script], env=script_env, cwd=tmp_path, text=True, timeout=300)

    try:
        wait_until_healthy(process, url)
        yield url, run_script
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.peers
def test_traces_are_pulled_from_real_mlflow(mlflow_server, api, everdict):
    url, run_script = mlflow_server
    trace_ids = run_script(LOG_TRACES_SCRIPT).split()[-2:]
    result = everdict("pull", "--mlflow", url, *trace_ids, *ARGUMENTS)
    assert (result.exit_code, result.stderr) == (0, "")
    assert api.get_row_values("model", "score", "cases", "tokens") == [("gpt-4o", 0.5, 2, 12)]
    attempt = get_attempt(api, get_only_run(api), "add")
    assert attempt["verdict"] is True
    assert "answer" not in attempt["values"]
    kinds = sorted(event["kind"] for event in attempt["trace"])
    assert kinds == ["llm_call", "message", "message", "tool_call", "tool_result"]
    assert "trace tr-0: not found on 127.0.0.1" in everdict("pull", "--mlflow", url, "tr-0", *ARGUMENTS).stderr
