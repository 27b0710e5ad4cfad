"""The named scores, blame, usage and case identity of promptfoo's output."""

import json

import pytest

from scorecards.importers.promptfoo import case_ids, importer
from tests.importers.helpers import get_only_run, parse_run, write_file
from tests.importers.promptfoo_files import build_output, build_result

TOKENS = {"total": 1_100_000, "prompt": 1_000_000, "completion": 100_000}


@pytest.fixture
def parse_results(tmp_path):
    return lambda *results, **fields: parse_run(write_file(tmp_path / "out.json", build_output(results, **fields)))


def build_named_result(question, name, value, assertion_count, *, has_weights=True, **assertion_fields):
    grading = {"componentResults": [{"assertion": {"metric": name} | assertion_fields}] * assertion_count}
    name = name.replace("{{ q }}", question)
    if has_weights:
        grading["namedScoreWeights"] = {name: assertion_count}
    return build_result(question, namedScores={name: value}, gradingResult=grading)


def build_variable_result(value):
    return build_result(vars={"_word": value}, testCase={"description": "greet", "vars": {"_word": value}})


def test_named_score_is_the_mean_over_assertions_next_to_the_mean_over_tests(parse_results):
    parsed = parse_results(build_named_result("a", "tone", 1, 3), build_named_result("b", "tone", 0, 1))
    assert (parsed.get_summary("tone").mean, parsed.get_summary("tone").run_level) == (0.75, True)
    assert parsed.get_summary("tone.per_test").mean == 0.5


def test_summed_named_score_is_divided_by_its_assertion_count(parse_results):
    results = [build_named_result(name, "tone", total, 3, has_weights=False) for name, total in (("a", 3), ("b", 2))]
    metrics = {"namedScores": {"tone": 5}, "namedScoresCount": {"tone": 6}}
    parsed = parse_results(*results, prompts=[{"label": "Answer {{q}}", "metrics": metrics}])
    assert (parsed.get_summary("tone").mean, parsed.get_summary("tone").run_level) == (pytest.approx(5 / 6), False)
    assert parsed.warnings == []


def test_templated_metric_name_is_rendered_to_count_its_assertions(parse_results):
    parsed = parse_results(build_named_result("a", "tone {{ q }}", 1, 2, has_weights=False))
    assert parsed.get_summary("tone a").mean == 0.5


def test_derived_metric_is_a_run_score(parse_results):
    prompts = [{"label": "Answer {{q}}", "metrics": {"namedScores": {"f1": 0.4}}}]
    parsed = parse_results(build_result(), prompts=prompts, derivedMetrics=[{"name": "f1", "value": "2 / 5"}])
    assert (parsed.get_summary("f1").mean, parsed.get_summary("f1").run_level) == (0.4, True)


@pytest.mark.parametrize(("weight", "is_lower_better"), [(1, None), (0, True)])
def test_assertion_is_higher_is_better_unless_it_only_measures(weight, is_lower_better, parse_results):
    score = parse_results(build_named_result("a", "toxicity", 1, 1, weight=weight)).attempts[0].scores[-1]
    assert (score.metric, score.lower_is_better) == ("toxicity", is_lower_better)


@pytest.mark.parametrize(
    ("provider", "error", "blame"),
    [
        ("file://agent.py", "KeyError: 'answer'", "agent"),
        ("file://agent.js", "Evaluation timed out after 5ms\n    at evaluator.js: error", "agent"),
        ("file://agent.py", "RateLimitError: slow down", "infrastructure"),
        ("file://agent.py", "Evaluation exceeded max duration of 5ms", "infrastructure"),
        ("https://bot.example", "TypeError: fetch failed", "infrastructure"),
        ("openai:gpt-4o", "API error: 400 This model's maximum context length is 8192 tokens", "agent"),
        ("openai:gpt-4o", "API error: 404", "infrastructure"),
    ],
)
def test_agents_error_is_a_fail_and_an_outage_is_unscored(provider, error, blame, parse_results):
    failed = build_result("b", False, provider=provider, failureReason=2, error=error, response=None)
    parsed = parse_results(build_result("a", provider=provider), failed)
    assert parsed.list_blames() == [None, blame]
    assert parsed.get_summary("pass").pass_rate == (0.5 if blame == "agent" else 1)


@pytest.mark.parametrize(
    "output",
    [
        [{"text": "Looking"}, {"functionCall": {"name": "lookup", "args": {"q": 1}}}],
        {"content": "", "tool_calls": [{"function": {"name": "lookup", "arguments": {"q": 1}}}]},
        [{"toolUse": {"toolUseId": "c1", "name": "lookup", "input": {"q": 1}}}],
        'Looking\n\n{"type":"tool_use","id":"c1","name":"lookup","input":{"q":1}}',
    ],
    ids=["Gemini", "Ollama", "Bedrock", "Anthropic"],
)
def test_tool_call_of_each_provider_is_counted(output, parse_results):
    parsed = parse_results(build_result(response={"output": output}))
    assert parsed.get_summary("tool_calls").mean == 1
    assert (parsed.get_trace()[-1]["name"], parsed.get_trace()[-1]["args"]) == ("lookup", {"q": 1})


@pytest.mark.parametrize(
    ("provider_id", "config", "expected_usd"),
    [
        ("openai:chat:gpt-5", {}, 2.25),
        ("openai:chat:gpt-5", {"service_tier": "priority"}, 4.5),
        ("ollama:chat:deepseek-r1", {}, None),
        ("ollama:chat:deepseek-r1:8b", {}, None),
        ("openai:chat:deepseek-r1", {"apiBaseUrl": "http://127.0.0.1:1234/v1"}, None),
        ("groq:llama-3.3-70b-versatile", {}, 0.669),
    ],
)
def test_price_depends_on_the_seller_and_service_tier(provider_id, config, expected_usd, parse_results):
    result = build_result(provider=provider_id, cost=0, response={"output": "4", "tokenUsage": TOKENS})
    (usage,) = parse_results(result, providers=[{"id": provider_id, "config": config}]).list_usages()
    assert usage.usd == pytest.approx(expected_usd)


def test_cache_writes_are_estimated_at_their_own_price(parse_results):
    tokens = {"prompt": 100_010, "completion": 100, "completionDetails": {"cacheCreationInputTokens": 100_000}}
    result = build_result(
        provider="anthropic:claude-sonnet-4-5", cost=0, response={"output": "4", "tokenUsage": tokens}
    )
    assert parse_results(result).get_summary("usd").mean == pytest.approx(0.37653)


@pytest.mark.parametrize(("fields", "expected_seconds"), [({"latencyMs": 215}, 0.215), ({}, None)])
def test_cached_response_has_only_the_original_latency_and_no_cost(fields, expected_seconds, parse_results):
    response = {"output": "4", "cached": True, "tokenUsage": {"prompt": 0, "completion": 0, "cached": 12, "total": 12}}
    parsed = parse_results(build_result(response=response | fields, cost=0, latencyMs=3))
    (usage,) = parsed.list_usages()
    assert (usage.seconds, usage.usd, parsed.get_summary("tokens").mean) == (expected_seconds, None, 12)


def test_tests_that_differ_in_an_underscore_variable_are_two_cases(parse_results):
    assert parse_results(build_variable_result("one"), build_variable_result("two")).scored.cases == 2


def test_run_whose_derived_dataset_id_changes_is_replaced(tmp_path, monkeypatch, api, everdict):
    lines = "\n".join(json.dumps(build_variable_result(value)) for value in ("one", "two"))
    path = write_file(tmp_path / "out.jsonl", lines)
    with monkeypatch.context() as patch:
        former_rule = case_ids.is_former_test_variable
        patch.setattr(importer, "build_case_ids", lambda results, *_: case_ids.build_case_ids(results, former_rule))
        everdict("ingest", path)
    former_run = get_only_run(api)
    everdict("ingest", path)
    run = get_only_run(api)
    assert (run["id"], former_run["cases"], run["cases"]) == (former_run["id"], 1, 2)


def test_test_metadata_that_groups_cases_becomes_tags(parse_results):
    results = [
        build_result(testCase={"vars": {"q": index}, "metadata": {"level": level}})
        for index, level in enumerate(["easy", "easy", "hard", "hard"])
    ]
    assert [attempt.tags["level"] for attempt in parse_results(*results).attempts] == ["easy", "easy", "hard", "hard"]


def test_positional_case_has_a_digest_of_its_assertions(parse_results):
    results = [build_result(test_index=index, vars={}, testCase={"assert": [{"value": index}]}) for index in range(2)]
    first, second = (attempt.input_digest for attempt in parse_results(*results).attempts)
    assert None not in (first, second)
    assert first != second
