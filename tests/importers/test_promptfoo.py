import json
from datetime import UTC, datetime

import pytest

from scorecards.importers.promptfoo.providers import parse_model_id
from tests.importers.helpers import (
    get_only_run,
    get_parse_error,
    list_attempts,
    list_reported_costs,
    parse_run,
    to_json_lines,
    write_file,
)
from tests.importers.promptfoo_files import build_output, build_result
from tests.support.factories import get_metric_summary


@pytest.fixture
def write_output(tmp_path):
    return lambda content: write_file(tmp_path / "results.json", content)


@pytest.mark.parametrize(
    ("provider_id", "model"),
    [
        ("openai:chat:gpt-4o", "gpt-4o"),
        ("openai:responses:o3", "o3"),
        ("openai:chat:ft:gpt-4o:acme:7", "ft:gpt-4o:acme:7"),
        ("openai:codex-mini-latest", "codex-mini-latest"),
        ("anthropic:messages:claude-sonnet-4-5", "claude-sonnet-4-5"),
        ("ollama:chat:qwen3:8b", "qwen3:8b"),
        ("bedrock:converse:us.anthropic.claude-sonnet-4-v1:0", "us.anthropic.claude-sonnet-4-v1:0"),
        ("cloudflare-gateway:openai:gpt-4o", "gpt-4o"),
        ("amazon/nova-pro-v1", "amazon/nova-pro-v1"),
        ("openai:chat", None),
        ("anthropic:claude-agent-sdk", None),
        ("file://agents/bot.py:call", None),
        ("agents/bot.js", None),
        ("https://bot.example/chat", None),
        ("echo", None),
    ],
)
def test_model_id_is_parsed_from_provider_id(provider_id, model):
    assert parse_model_id(provider_id) == model


@pytest.mark.parametrize(
    ("name", "run_count", "pass_count", "fail_count", "tokens", "usd"),
    [
        ("llmmath/multiplication.json", 52, 178, 186, 78017, 0),
        ("examples/simple-cli/output.json", 2, 8, 0, 190, 0.00006),
        ("examples/node-package/output.json", 8, 8, 8, 339, 0.0003235),
        ("examples/js-config/output.json", 2, 8, 0, 206, 0),
    ],
)
def test_published_file_matches_its_recorded_totals(
    samples, api, everdict, name, run_count, pass_count, fail_count, tokens, usd
):
    result = everdict("ingest", samples / "promptfoo" / name)
    assert result.stdout.endswith(f"{run_count} imported\n")
    assert "shares a row" not in result.stderr
    mismatches = [line.partition(" total ")[2] for line in result.stderr.splitlines() if "as recorded" in line]
    assert mismatches == (["206, not 0 as recorded without cached ones"] if "js-config" in name else [])
    attempts = [attempt for run in api.list_runs() for attempt in list_attempts(api, run)]
    outcomes, costs = [attempt["verdict"] for attempt in attempts], list_reported_costs(attempts)
    assert (outcomes.count(True), outcomes.count(False)) == (pass_count, fail_count)
    assert not any(attempt["failure"] for attempt in attempts)
    assert sum(attempt["values"].get("tokens") or 0 for attempt in attempts) == tokens
    assert sum(costs) == pytest.approx(usd)
    assert 0 not in costs
    assert everdict("ingest", samples / "promptfoo" / name).stdout.endswith(f"{run_count} unchanged\n")


def test_published_providers_are_ranked_by_model_id(samples, api, everdict):
    everdict("ingest", samples / "promptfoo/llmmath", "--dataset", "pinch")
    rows = {row["model"]: row for row in api.get_leaderboard()["rows"]}
    assert len(rows) == 52
    assert (rows["o3"]["score"], rows["openai/o3-mini"]["score"]) == pytest.approx((6 / 7, 5 / 7))
    assert (rows["o3"]["usd"], rows["o3"]["seconds"]) == (None, None)  # its responses came from the cache
    assert rows["x-ai/grok-3-beta"]["seconds"] == pytest.approx(11.022 / 7)


def test_result_becomes_an_attempt(write_output):
    tokens = {"total": 130, "prompt": 100, "completion": 5, "completionDetails": {"reasoning": 25}}
    tool_calls = [{"type": "function", "id": "c1", "function": {"name": "add", "arguments": "{}"}}]
    result = build_result(
        score=0.75,
        testCase={"vars": {"q": "2+2"}, "options": {"provider": "openai:chat:gpt-4.1"}},
        response={"output": tool_calls, "tokenUsage": tokens},
        namedScores={"tone": 0.5, "tokens": 1},
    )
    parsed = parse_run(write_output(build_output([result])))
    (usage,) = parsed.list_usages()
    assert (parsed.run.harness.id, parsed.run.harness.version) == ("promptfoo", "0.121.0")
    assert (parsed.run.created_at, parsed.run.judge_model) == (datetime(2026, 3, 4, 5, 6, 7, tzinfo=UTC), "gpt-4.1")
    scores = {"pass": 1, "score": 0.75, "tone": 0.5, "assert.tokens": 1}
    assert parsed.list_values() == [scores | {"usd": 0.002, "tokens": 130, "seconds": 1.5, "tool_calls": 1}]
    assert (usage.output_tokens, usage.reasoning_tokens) == (30, 25)


def test_case_ids_ignore_test_order_and_runtime_variables(write_output):
    def parse_case_ids(*results):
        return [attempt.case_id for attempt in parse_run(write_output(build_output(list(results)))).attempts]

    case_ids = parse_case_ids(build_result("a"), build_result("b", False, test_index=1))
    test_case = {"vars": {"_conversation": [1], "sessionId": "s9", "q": "a"}}
    assert parse_case_ids(build_result("b"), build_result("a", test_index=1, testCase=test_case)) == case_ids
    assert [case_id[:3] for case_id in case_ids] == ["a #", "b #"]


def test_repeats_are_trials_and_different_assertions_are_different_cases(write_output):
    stricter_test = {"vars": {"q": "b"}, "assert": [{"type": "equals", "value": "4"}]}
    results = [
        build_result("a", False, test_index=1),
        build_result("a"),
        build_result("b", test_index=2),
        build_result("b", test_index=3, testCase=stricter_test),
    ]
    parsed = parse_run(write_output(build_output(results)))
    assert [attempt.trial for attempt in parsed.attempts[:2]] == [0, 1]
    assert parsed.list_passed()[:2] == [True, False]
    assert (parsed.scored.cases, parsed.scored.attempts) == (3, 4)
    assert "0.8333 here and 0.7500 as recorded: some tests were repeated more often" in parsed.warning_text


def test_errors_are_unscored_and_the_mismatch_is_reported(write_output):
    provider_error = build_result(
        "b", False, failureReason=2, error="429", response={"error": "429"}, gradingResult=None
    )
    grader_error = build_result("c", False, failureReason=2, error="the judge is down")
    results = [build_result("a"), provider_error, grader_error, build_result("d", False)]
    parsed = parse_run(write_output(build_output(results)))
    summary = parsed.get_summary("pass")
    assert parsed.list_blames() == [None, "infrastructure", "grader", None]
    assert (summary.pass_rate, summary.unscored) == (0.5, 2)
    warning = "pass is 0.5000 here and 0.2500 as recorded: promptfoo counts 2 provider or grader errors"
    assert warning in parsed.warning_text


def test_model_configured_twice_gets_two_variants_and_secrets_are_not_stored(api, everdict, write_output):
    providers = [
        {"id": "openai:chat:gpt-4o", "config": {"temperature": value, "apiKey": "hunter2"}} for value in (0, 0.9)
    ]
    url = "https://me:hunter2@bot.example/hunter2?key=hunter2"
    results = [build_result(), build_result(success=False, prompt_index=1), build_result(provider=url, prompt_index=2)]
    everdict("ingest", write_output(build_output(results, providers=[*providers, url])))
    pass_rates = {run["harness"]["variant"]: get_metric_summary(run, "pass")["passRate"] for run in api.list_runs()}
    assert pass_rates["Answer {{q}} · temperature=0"] == 1
    assert pass_rates["Answer {{q}} · temperature=0.9"] == 0
    assert any(variant.startswith("bot.example #") for variant in pass_rates)
    assert "hunter2" not in json.dumps(api.list_runs())


def test_prompt_edited_under_the_same_label_is_reported(api, everdict, write_output):
    results = [build_result(prompt="terse")]
    everdict("ingest", write_output(build_output(results, "eval-1", prompts=[{"label": "terse", "raw": "Be brief"}])))
    path = write_output(build_output(results, "eval-2", prompts=[{"label": "terse", "raw": "Be curt"}]))
    assert "whose prompt differs; a variant separates them (see --variant)" in everdict("ingest", path).stderr


def test_model_override_is_rejected_for_file_with_two_models(everdict, write_output):
    path = write_output(build_output([build_result(), build_result(provider="openai:o3", prompt_index=1)]))
    result = everdict("ingest", path, "--model", "mine")
    assert result.exit_code == 1
    assert "the file compares 2 models" in result.stderr
    assert "(see --model)" in result.stderr


def test_filtered_run_is_partial(api, everdict, write_output):
    tests = [{"vars": {"q": str(index)}} for index in range(10)]
    everdict("ingest", write_output(build_output([build_result("0")], tests=tests)))
    assert get_only_run(api)["dataset"]["size"] == 10
    assert api.get_row_values("partial", dataset="sums") == [True]


@pytest.mark.parametrize("line_count", [1, 3])
def test_json_lines_are_read(write_output, line_count):
    lines = to_json_lines(build_result(str(index), test_index=index) for index in range(line_count))
    parsed = parse_run(write_output(lines), dataset="pinch")
    assert (parsed.run.harness.id, parsed.scored.model, parsed.scored.cases) == ("promptfoo", "gpt-4o", line_count)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (build_output([build_result(), build_result(latencyMs="slow")]), "results.results[1].latencyMs: must be"),
        (to_json_lines([build_result(), build_result(score=[])]), "line 2: score: must be"),
        ({"version": 2, "results": [], "stats": {}}, "has no results"),
        (json.dumps(build_output([build_result()]))[:300], "not valid JSON"),
    ],
    ids=["invalid field", "invalid line", "no results", "truncated"],
)
def test_invalid_file_is_rejected_with_its_reason(write_output, content, reason):
    assert reason in get_parse_error(write_output(content)).message
