"""Prices, blame, headlines and tags from span attributes, and the files that SDKs write."""

import itertools
import json

import pytest

from tests.importers.helpers import get_parse_error, parse_path, parse_run, to_json_lines, write_file
from tests.importers.peer_scripts import run_peer_script
from tests.importers.spans import (
    build_agent,
    build_chat,
    build_console_output,
    build_document,
    build_mlflow_trace,
    build_span,
)

CASE = {"everdict.case_id": "a"}


@pytest.fixture
def write_spans(tmp_path):
    return lambda *spans: write_file(tmp_path / "traces.json", build_document(list(spans)))


def get_result(parsed):
    return parsed.scored.headline_summary.pass_rate, parsed.scored.cases, parsed.get_summary("tokens").mean


@pytest.mark.parametrize(
    ("model", "attributes", "expected_usd"),
    [
        ("gpt-5", {"gen_ai.provider.name": "openai"}, 0.225),
        ("gpt-5", {"openai.response.service_tier": "priority"}, 0.45),
        ("gpt-5", {"openai.request.service_tier": "priority", "openai.response.service_tier": "default"}, 0.225),
        ("gpt-5", {"llm.cost.prompt": 1.0, "llm.cost.completion": 2.0}, 3),
        ("gpt-5", {"llm.cost.prompt": 1.0, "llm.cost.completion": 2.0, "llm.cost.total": 3.5}, 3.5),
        ("openai/gpt-oss-120b", {"gen_ai.provider.name": "groq"}, 0.021),
        ("openai/gpt-oss-120b", {"gen_ai.system": "openai", "server.address": "api.groq.com"}, 0.021),
        ("deepseek-r1:8b", {"gen_ai.provider.name": "ollama"}, None),
        ("gpt-oss-120b", {"llm.provider": "vllm"}, None),
        ("gpt-oss-120b", {"gen_ai.system": "openai", "server.port": 11434}, None),
        ("claude-sonnet-4-5", {"gen_ai.usage.cache_creation.input_tokens": 100_000}, 0.525),
    ],
)
def test_cost_is_the_stated_one_or_the_sellers_price(write_spans, model, attributes, expected_usd):
    call = build_chat(100_000, 10_000, model) | attributes
    (usage,) = parse_run(write_spans(build_span(1, None, build_agent()), build_span(2, 1, call))).list_usages()
    assert usage.usd == pytest.approx(expected_usd)


@pytest.mark.parametrize(
    ("token_counts", "expected_tokens"),
    [
        ([(100, 10)] * 3, 110),
        ([(100, 1), (100, 10), (100, 4)], 110),
        ([(100, 10), (None, None)], 110),
        ([(100, 10), (200, 10)], 320),
    ],
)
def test_consecutive_spans_of_one_response_are_counted_once(write_spans, token_counts, expected_tokens):
    calls = [
        build_span(2 + index, 1, build_chat(*counts) | {"gen_ai.response.id": "r"}, start_second=2 * index)
        for index, counts in enumerate(token_counts)
    ]
    assert parse_run(write_spans(build_span(1, None, build_agent()), *calls)).list_usages()[0].tokens == expected_tokens


def test_session_evaluation_and_tags_are_read(write_spans):
    evaluation = {"session.evaluations.0.evaluation.name": "ok", "session.evaluations.0.evaluation.score": 1.0}
    parsed = parse_run(write_spans(build_span(1, None, CASE | evaluation | {"everdict.tag.topic": "billing"})))
    assert (parsed.scored.headline, parsed.scored.headline_summary.mean) == ("ok", 1)
    assert parsed.attempts[0].tags == {"topic": "billing"}


def test_outage_and_judge_error_are_not_agent_failures(write_spans):
    path = write_spans(
        build_span(1, None, build_agent("a")),
        build_span(1, None, {"everdict.case_id": "b", "error.type": "RateLimitError"}, trace_id=2, error="slow down"),
        build_span(1, None, {"everdict.case_id": "c"}, trace_id=3, error="KeyError"),
        build_span(2, 1, {"everdict.judge": True}, trace_id=3, error="KeyError"),
        build_span(1, None, {"everdict.case_id": "d"}, trace_id=4, error="KeyError"),
    )
    parsed = parse_run(path)
    assert parsed.list_blames() == [None, "infrastructure", "grader", "agent"]
    assert parsed.list_passed() == [True, None, None, False]


def test_headline_is_chosen_by_name_or_requested(write_spans):
    path = write_spans(
        build_span(1, None, CASE | {"everdict.score.hallucinated": True, "everdict.score.solved": False})
    )
    assert parse_run(path).scored.headline == "solved"
    path = write_spans(build_span(1, None, CASE | {"everdict.score.style": 1, "everdict.score.tone": 2}))
    assert get_parse_error(path).options == ("headline",)
    assert parse_run(path, headline="tone").scored.headline == "tone"


def test_console_output_is_read_among_other_output(tmp_path):
    output = build_console_output()
    log_attributes = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.value": 3}
    log_record = json.dumps({"body": None, "attributes": log_attributes, "trace_id": "0x1", "span_id": "0x1"}, indent=4)
    path = write_file(tmp_path / "stdout.txt", f"Starting\n{output}{log_record}\nDone\n")
    parsed = parse_run(path, dataset="d")
    assert (get_result(parsed), parsed.get_summary("tone").mean) == ((0.5, 2, 110), 3)
    write_file(path, output[:-20])
    assert "the span that starts here is truncated" in get_parse_error(path, dataset="d").message


def test_console_output_with_a_corrupted_line_is_imported_or_rejected(tmp_path):
    lines = build_console_output().splitlines()
    for index, replacement in itertools.product(range(len(lines)), ("", "{", "}", "text")):
        path = write_file(tmp_path / "stdout.txt", "\n".join([*lines[:index], replacement, *lines[index + 1 :]]))
        results, errors = parse_path(path, dataset="d", harness="h")
        assert bool(results) != bool(errors), (index, replacement)


@pytest.mark.parametrize("serialize", [json.dumps, to_json_lines])
def test_serialized_mlflow_traces_are_read(tmp_path, serialize):
    path = write_file(tmp_path / "traces.json", serialize([build_mlflow_trace("a"), build_mlflow_trace("b", "no")]))
    assert get_result(parse_run(path, dataset="d", harness="h")) == (0.5, 2, 34)


def test_unfinished_mlflow_trace_is_rejected(tmp_path):
    path = write_file(tmp_path / "trace.json", build_mlflow_trace("a", state="IN_PROGRESS"))
    assert get_parse_error(path).message == "trace tr-a is still in progress"


@pytest.mark.peers
def test_real_console_exporter_output_is_read(tmp_path):
    path = write_file(tmp_path / "stdout.txt", run_peer_script("otlp_console_peer.py", tmp_path))
    assert get_result(parse_run(path)) == (0.5, 2, 110)


@pytest.mark.peers
def test_real_serialized_mlflow_traces_are_read(tmp_path):
    run_peer_script("mlflow_json_peer.py", tmp_path)
    assert get_result(parse_run(tmp_path / "traces.jsonl", dataset="d", harness="h")) == (0.5, 2, 110)
