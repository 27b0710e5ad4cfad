"""Runs the real Codex CLI and Claude Code, and a real OpenTelemetry exporter. Their only server is on 127.0.0.1."""

import os

import msgspec
import pytest

from tests.conftest import require_dependency
from tests.importers.helpers import parse_runs, write_file
from tests.runner.mock_model import CACHED_TOKENS, INPUT_TOKENS, OUTPUT_TOKENS, run_model_server

pytestmark = pytest.mark.peers

CASES = [
    {"id": "copy", "input": "RUN cp a.txt b.txt END", "files": {"a.txt": "A"}, "check": "grep -q A b.txt"},
    {"id": "wrong-file", "input": "RUN touch c.txt END", "check": "test -f b.txt"},
    {"id": "answer", "input": "RUN echo hello END", "expected": "done"},
]
CODEX_CONFIG = """
model_provider = "mock"
approval_policy = "never"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel = {{exporter = "none", trace_exporter = "none", metrics_exporter = "none"}}

[features]
api_key_model_discovery = false
apps = false
daemon_auto_start = false
daemon_updates = false
enable_request_compression = false
model_catalog_lookup = false
plugins = false
remote_plugin = false
statsig_gates = false
unbounded_connection_retries = false

[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0
"""
CLAUDE_CODE_VARIABLES = {
    "ANTHROPIC_API_KEY": "mock",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_TELEMETRY": "1",
}
EXPORT_SPAN = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
attributes = {"gen_ai.operation.name": "chat", "gen_ai.response.model": "gpt-5", "gen_ai.usage.input_tokens": 7}
provider.get_tracer("agent").start_span("chat", attributes=attributes).end()
"""


@pytest.fixture
def model_url():
    with run_model_server() as url:
        yield url


@pytest.fixture
def prepare_peer(tmp_path, monkeypatch):
    """Return a function that gets a program's path, and removes the inherited environment."""

    def get_program(variable, **variables):
        program = os.environ.get(variable)
        require_dependency(program, f"{variable} does not name an executable")
        for name in os.environ.keys() - {"PATH"}:
            monkeypatch.delenv(name)
        for name, value in (variables | {"HOME": tmp_path}).items():
            monkeypatch.setenv(name, str(value))
        return program

    return get_program


def assert_usage(usage):
    counts = [usage[name] for name in ("inputTokens", "cachedInputTokens", "outputTokens", "toolCalls")]
    assert counts == [2 * INPUT_TOKENS, 2 * CACHED_TOKENS, 2 * OUTPUT_TOKENS, 1]


def assert_row(api, model):
    (row,) = api.get_leaderboard("d")["rows"]
    (run,) = api.list_runs()
    means = {summary["metric"]: summary["mean"] for summary in run["summary"]}
    assert (row["score"], row["tokens"], means["tool_calls"]) == (pytest.approx(2 / 3), 2100, 1)
    assert row["usd"] > 0
    assert run["models"]["observed"] == [model]


def assert_imported_logs(paths):
    results = [result for path in paths for result in parse_runs(path, dataset="d")]
    usages = [msgspec.to_builtins(usage) for result in results for usage in result.list_usages()]
    assert len(usages) == len(CASES)
    for usage in usages:
        assert_usage(usage)


def build_logging_command(log_directory, *command):
    """Also write the harness's output to a file for each case."""
    log_directory.mkdir()
    return ["sh", "-c", '"$@" | tee "$0/$EVERDICT_CASE_ID.jsonl"', log_directory, *command]


def test_codex(run_cases, get_attempts, api, prepare_peer, model_url, tmp_path):
    codex_home = write_file(tmp_path / "codex/config.toml", CODEX_CONFIG.format(url=model_url)).parent
    codex = prepare_peer("CODEX", CODEX_HOME=codex_home)
    options = ["--json", "--strict-config", "--skip-git-repo-check", "--sandbox", "danger-full-access"]
    command = build_logging_command(tmp_path / "logs", codex, "exec", *options, "--model", "{model}", "-")

    result = run_cases(CASES, command, "--model", "gpt-5", "--timeout", 120)

    for attempt in get_attempts(result).values():
        assert_usage(attempt["usage"])
    assert_row(api, "gpt-5")
    assert_imported_logs([tmp_path / "logs"])
    assert_imported_logs([codex_home / "sessions"])


def test_claude_code(run_cases, get_attempts, api, prepare_peer, model_url, tmp_path):
    model, config_directory = "claude-sonnet-4-5-20250929", tmp_path / "claude"
    claude = prepare_peer(
        "CLAUDE_CODE", CLAUDE_CONFIG_DIR=config_directory, ANTHROPIC_BASE_URL=model_url, **CLAUDE_CODE_VARIABLES
    )
    options = ["--print", "--bare", "--output-format", "stream-json", "--verbose", "--allowedTools", "Bash"]
    command = build_logging_command(tmp_path / "logs", claude, *options, "--model", "{model}")

    result = run_cases(CASES, command, "--model", model, "--timeout", 120)

    for attempt in get_attempts(result).values():
        assert_usage(attempt["usage"])
    assert_row(api, model)
    assert_imported_logs([tmp_path / "logs"])
    assert_imported_logs(config_directory.glob("projects/*/*.jsonl"))


def test_opentelemetry_sdk_finds_endpoint(run_cases, get_attempts, prepare_peer):
    usage = get_attempts(run_cases([{"id": "a"}], [prepare_peer("PEERS_PYTHON"), "-c", EXPORT_SPAN]))["a"]["usage"]
    assert (usage["inputTokens"], usage["calls"]) == (7, {"gpt-5": 1})
