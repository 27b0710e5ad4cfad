import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.conftest import require_dependency
from tests.importers.helpers import parse_runs, write_file

pytestmark = pytest.mark.peers

# By a part of the request's path: a reply with one tool call, 1,000 input tokens and 100 output tokens.
MOCK_RESPONSES = {
    "/chat/completions": {
        "choices": [
            {
                "message": {
                    "tool_calls": [{"id": "c", "type": "function", "function": {"name": "lookup", "arguments": "{}"}}]
                }
            }
        ],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
    },
    "/responses": {
        "status": "completed",
        "output": [
            {"type": "function_call", "call_id": "c", "name": "lookup", "arguments": '{"q":1}', "status": "completed"}
        ],
        "usage": {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100},
    },
    "/messages": {
        "content": [{"type": "text", "text": "Wait"}, {"type": "tool_use", "id": "c", "name": "lookup", "input": {}}],
        "usage": {
            "input_tokens": 100,
            "cache_read_input_tokens": 400,
            "cache_creation_input_tokens": 500,
            "output_tokens": 100,
        },
    },
    ":generateContent": {
        "candidates": [{"content": {"parts": [{"functionCall": {"name": "lookup", "args": {}}}]}}],
        "usageMetadata": {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100},
    },
    "/api/chat": {
        "message": {"content": "", "tool_calls": [{"function": {"name": "lookup", "arguments": {}}}]},
        "done": True,
        "prompt_eval_count": 1000,
        "eval_count": 100,
    },
}


class MockModelHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = json.dumps(next(response for path, response in MOCK_RESPONSES.items() if path in self.path)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def mock_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), MockModelHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def run_promptfoo(directory, config, mock_url):
    """Return the imported runs, and the metrics that promptfoo recorded for each."""
    executable = os.environ.get("PROMPTFOO")
    require_dependency(executable, "PROMPTFOO does not name a promptfoo executable")
    config_path = write_file(directory / "config.json", {"description": "peer", "prompts": ["Say {{_word}}"]} | config)
    # promptfoo reports that telemetry is disabled. The mock server is its proxy, and rejects that request.
    environment = dict.fromkeys(("https_proxy", "HTTPS_PROXY", "OLLAMA_BASE_URL"), mock_url)
    environment |= {"no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
    environment |= {
        f"PROMPTFOO_DISABLE_{name}": "1" for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    }
    environment |= {"PROMPTFOO_CONFIG_DIR": str(directory / "home"), "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0"}
    command = [executable, "eval", "--config", config_path, "--output", directory / "out.json", "--no-table"]
    subprocess.run(command, check=True, cwd=directory, env=os.environ | environment, timeout=60)
    prompts = json.loads((directory / "out.json").read_bytes())["results"]["prompts"]
    return parse_runs(directory / "out.json"), [prompt["metrics"] for prompt in prompts]


def build_assertion(text, metric, **fields):
    return {"type": "contains", "value": text, "metric": metric} | fields


def test_scores_equal_those_of_real_promptfoo(tmp_path, mock_url):
    write_file(
        tmp_path / "agent.cjs",
        """module.exports = class {
          id() { return "file://agent.cjs"; }
          async callApi(prompt) { if (prompt.includes("crash")) throw new Error("no plan"); return { output: prompt }; }
        };""",
    )
    tone_assertions = [build_assertion("one", "tone", weight=2), build_assertion("x", "tone")]
    assertion_set = {"type": "assert-set", "metric": "toxicity", "assert": [build_assertion("Say", "tone")]}
    tests = [
        {"vars": {"_word": "one"}, "assert": [*tone_assertions, build_assertion("x", "toxicity")]},
        {"vars": {"_word": "two"}, "assert": [assertion_set]},
    ]
    config = {"providers": ["file://agent.cjs"], "derivedMetrics": [{"name": "double", "value": "tone * 2"}]}
    (parsed,), (recorded,) = run_promptfoo(tmp_path, config | {"tests": tests}, mock_url)
    expected = {
        name: total / recorded["namedScoreWeights"].get(name, 1) for name, total in recorded["namedScores"].items()
    }
    assert expected == {"tone": 0.75, "toxicity": 0.5, "double": 6}
    assert {name: parsed.get_summary(name).mean for name in expected} == pytest.approx(expected)
    assert (parsed.scored.cases, parsed.warnings) == (2, [])
    assert not any(score.lower_is_better for attempt in parsed.attempts for score in attempt.scores)

    (parsed,), (recorded,) = run_promptfoo(
        tmp_path, config | {"tests": [*tests, {"vars": {"_word": "crash"}}]}, mock_url
    )
    assert (recorded["testPassCount"], recorded["testFailCount"], recorded["testErrorCount"]) == (1, 1, 1)
    assert (parsed.get_summary("pass").pass_rate, parsed.scored.failures) == (pytest.approx(1 / 3), {"agent": 1})


def test_usage_equals_that_of_real_promptfoo(tmp_path, mock_url):
    provider_ids = [
        "openai:chat:gpt-5",
        "openai:responses:gpt-5",
        "anthropic:claude-sonnet-4-5",
        "google:gemini-2.5-pro",
    ]
    providers = [{"id": name, "config": {"apiBaseUrl": mock_url, "apiKey": "mock"}} for name in provider_ids]
    config = {"providers": [*providers, "ollama:chat:deepseek-r1"], "tests": [{"vars": {"_word": "one"}}]}
    runs, recorded = run_promptfoo(tmp_path, config, mock_url)
    usages = [run.list_usages()[0] for run in runs]
    assert [usage.tokens for usage in usages] == [metrics["tokenUsage"]["total"] for metrics in recorded] == [1100] * 5
    assert [usage.usd for usage in usages] == [metrics["cost"] or None for metrics in recorded]
    assert [usage.tool_calls for usage in usages] == [1] * 5
    assert (usages[2].cache_write_tokens, usages[4].usd) == (500, None)
