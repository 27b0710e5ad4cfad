import json

import pytest

from tests.importers.helpers import (
    get_attempt,
    get_only_run,
    get_parse_error,
    list_attempts,
    parse_run,
    parse_runs,
    to_json_lines,
    write_file,
)
from tests.importers.spans import (
    build_agent,
    build_chat,
    build_document,
    build_span,
    build_tool,
    build_trace,
    build_usage,
    to_key_values,
)
from tests.support.factories import get_metric_summary


@pytest.fixture
def write_documents(tmp_path):
    return lambda *documents: write_file(tmp_path / "traces.json", to_json_lines(documents))


@pytest.fixture
def parse_spans(write_documents):
    return lambda *spans: parse_run(write_documents(build_document(list(spans))))


def count_usage(parsed):
    """Return the model calls, input tokens and output tokens of the run's only attempt."""
    (usage,) = parsed.list_usages()
    return sum((usage.calls or {}).values()), usage.input_tokens, usage.output_tokens


@pytest.mark.parametrize(
    ("name", "model", "expected_counts", "tool_call_count"),
    [
        ("kagent/tempo_export_with_batches", "gpt-4.1-mini-2025-04-14", (2, 4648, 129), 1),
        ("agent-prism/rag_earnings_agent", "gpt-3.5-turbo", (1, 629, 19), 0),
        ("strands-flat-spans/pydantic_ai_live_spans", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", (2, 1251, 78), 1),
        ("strands-flat-spans/openai_agents_genai_live_spans", "gpt-4o-mini-2024-07-18", (8, 1870, 253), 5),
        ("strands-flat-spans/openai_agents_openinference_live_spans", "gpt-4o-mini-2024-07-18", (5, 1228, 194), 4),
    ],
)
def test_published_trace_matches_its_totals(samples, api, everdict, name, model, expected_counts, tool_call_count):
    arguments = ("ingest", samples / f"otlp/{name}.json", "--dataset", "pinch", "--harness", "bot")
    assert everdict(*arguments).exit_code == 0
    run = get_only_run(api)
    (case_id,) = [attempt["caseId"] for attempt in list_attempts(api, run)]
    attempt = get_attempt(api, run, case_id)
    usage = attempt["usage"]
    assert (sum(usage["calls"].values()), usage["inputTokens"], usage["outputTokens"]) == expected_counts
    assert usage["toolCalls"] == tool_call_count
    assert (run["models"]["observed"], run["models"]["drift"]) == ([model], False)
    assert {"user", "assistant"} <= {event.get("role") for event in attempt["trace"]}
    assert len(case_id) == 32
    assert everdict(*arguments).stdout.endswith("1 unchanged\n")


def test_traces_are_stored_as_one_run_with_cases_and_trials(api, everdict, write_documents):
    second_document = build_document([*build_trace(2, "a", False), *build_trace(3, "b")])
    result = everdict("ingest", write_documents(build_document(build_trace(1, "a")), second_document))
    run = get_only_run(api)
    assert result.stderr == ""
    assert (run["dataset"]["version"], run["createdAt"]) == ("1", "2026-03-04T05:06:07Z")
    assert (run["harness"]["id"], run["harness"]["version"], run["harness"]["model"]) == ("bot", "2", "gpt-4o")
    assert (run["cases"], run["attempts"]) == (2, 3)
    assert get_metric_summary(run)["passRate"] == 0.75
    assert get_metric_summary(run, "seconds")["mean"] == 5


# Each span is (id, parent id, attributes), below an agent span with id 1. Then the expected result of `count_usage`.
USAGE_CASES = {
    "nested wrappers": (
        [(2, 1, build_usage(9, 1)), (3, 2, build_chat(9, 1)), (4, 3, {}), (5, 4, build_chat(9, 1))],
        (1, 9, 1),
    ),
    "parent has the sum": ([(2, 1, build_chat(12, 3)), (3, 2, build_chat(5, 1)), (4, 2, build_chat(7, 2))], (2, 12, 3)),
    "only the wrapper has usage": ([(2, 1, build_chat(9, 1)), (3, 2, build_chat())], (1, 9, 1)),
    "one call lacks usage": (
        [(2, 1, build_agent() | build_usage(20, 4)), (3, 2, build_chat()), (4, 2, build_chat(7, 2))],
        (2, 20, 4),
    ),
    "only a total": ([(2, 1, build_agent() | build_usage(20, 4))], (0, 20, 4)),
    "call inside a tool": ([(2, 1, build_chat(9, 1)), (3, 2, build_tool()), (4, 3, build_chat(5, 2))], (2, 14, 3)),
    "two equal calls": ([(2, 1, build_chat(9, 1)), (3, 1, build_chat(9, 1))], (2, 18, 2)),
    "same response id": (
        [(span_id, 1, build_chat(9, 1) | {"gen_ai.response.id": "r"}) for span_id in (2, 3)],
        (1, 9, 1),
    ),
    "span sent twice": ([(2, 1, build_chat(9, 1)), (2, 1, build_chat(9, 1))], (1, 9, 1)),
    "zeros are unknown": ([(2, 1, build_chat(0, 0))], (1, None, None)),
    "embedding": (
        [(2, 1, build_chat(9, 1)), (3, 1, {"gen_ai.operation.name": "embeddings"} | build_usage(50, 0))],
        (1, 9, 1),
    ),
}


@pytest.mark.parametrize("name", USAGE_CASES)
def test_usage_is_counted_once(parse_spans, name):
    spans, expected_counts = USAGE_CASES[name]
    parsed = parse_spans(build_span(1, None, build_agent()), *(build_span(*arguments) for arguments in spans))
    assert count_usage(parsed) == expected_counts


def test_call_without_usage_is_reported(parse_spans):
    parsed = parse_spans(*build_trace(1, "a"), build_span(3, 1, build_chat()))
    assert "some model calls report no usage" in parsed.warning_text


def test_excluded_cached_tokens_are_added_and_zero_cost_is_unknown(parse_spans):
    attributes = build_chat(10, 5, "homemade") | {
        "gen_ai.usage.cache_read_input_tokens": 900,
        "gen_ai.usage.cache_creation_input_tokens": 50,
        "llm.cost.total": 0,
    }
    (usage,) = parse_spans(build_span(1, None, build_agent()), build_span(2, 1, attributes)).list_usages()
    assert (usage.input_tokens, usage.cached_input_tokens, usage.usd) == (960, 900, None)


def test_evaluator_calls_and_duration_are_excluded_from_usage(parse_spans):
    evaluation = {"evaluations.0.evaluation.name": "tone", "evaluations.0.evaluation.score": 0.25}
    parsed = parse_spans(
        build_span(1, None, {"everdict.case_id": "a"}, seconds=60),
        build_span(2, 1, build_chat(9, 1), seconds=4),
        build_span(3, 1, {"openinference.span.kind": "EVALUATOR"} | evaluation, start_second=10, seconds=50),
        build_span(4, 3, build_chat(500, 50, "gpt-5"), start_second=10),
    )
    (values,) = parsed.list_values()
    assert count_usage(parsed) == (1, 9, 1)
    assert (values["seconds"], values["tone"]) == (4, 0.25)
    assert parsed.run.judge_model == "gpt-5"


def test_evaluations_are_read_from_events_and_log_records(write_documents):
    events = [
        ("gen_ai.evaluation.result", {"gen_ai.evaluation.name": "relevance", "gen_ai.evaluation.score.value": value})
        for value in (2, 4)
    ]
    root = build_span(1, None, {"test.case.name": "a"}, events=events)
    attributes = to_key_values({"gen_ai.evaluation.name": "safe", "gen_ai.evaluation.score.label": "FAIL"})
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"traceId": root["traceId"], "attributes": attributes}]}]}]}
    parsed = parse_run(write_documents(logs, build_document([root])))
    assert parsed.attempts[0].case_id == "a"
    assert parsed.list_passed() == [False]
    assert parsed.list_values() == [{"relevance": 3, "safe": 0, "seconds": 1}]


def test_messages_and_tool_spans_become_trace_events(parse_spans):
    inputs = [{"role": "user", "parts": [{"type": "text", "content": "Weather?"}]}]
    outputs = [{"role": "assistant", "parts": [{"type": "text", "content": "No idea"}]}]
    tool = build_tool() | {"gen_ai.tool.call.id": "c", "gen_ai.tool.call.arguments": "Oslo"}
    second_call = build_chat(9, 1) | {"gen_ai.input.messages": inputs, "gen_ai.output.messages": outputs}
    parsed = parse_spans(
        build_span(1, None, build_agent(), seconds=3),
        build_span(2, 1, build_chat(9, 1) | {"gen_ai.input.messages": json.dumps(inputs)}),
        build_span(3, 1, tool, start_second=1, error="down"),
        build_span(4, 1, second_call, start_second=3),
    )
    assert [event for event in parsed.get_trace() if event["kind"] != "llm_call"] == [
        {"t": 0, "kind": "message", "role": "user", "text": "Weather?"},
        {"t": 1000, "kind": "tool_call", "id": "c", "name": "search", "args": "Oslo"},
        {"t": 2000, "kind": "tool_result", "id": "c", "ok": False, "output": "down"},
        {"t": 4000, "kind": "message", "role": "assistant", "text": "No idea"},
    ]
    assert parsed.list_blames() == [None]


def test_error_on_root_span_fails_the_case(parse_spans):
    failed_root = build_span(1, None, {"everdict.case_id": "b"}, trace_id=2, error="out of memory")
    parsed = parse_spans(*build_trace(1, "a"), failed_root)
    assert (parsed.scored.headline_summary.pass_rate, parsed.scored.cases) == (0.5, 2)


def test_trace_with_several_cases_is_split(api, everdict, write_documents):
    spans = [build_span(1, None, {"everdict.variant": "fast", "everdict.dataset_size": 10}, seconds=99)]
    spans += [build_span(10, 1, build_agent("a", True)), build_span(11, 10, build_chat(1, 1))]
    spans += [build_span(20, 1, build_agent("b", False)), build_span(21, 20, build_chat(2, 1))]
    everdict("ingest", write_documents(build_document(spans)))
    assert api.get_row_values("score", "cases", "tokens", "seconds", "partial") == [(0.5, 2, 2.5, 1, True)]
    assert get_only_run(api)["harness"]["variant"] == "fast"


def test_same_case_with_two_models_gives_two_runs(api, everdict, write_documents):
    document = build_document([*build_trace(1, "a"), *build_trace(2, "a", False, "gpt-5")])
    result = everdict("ingest", write_documents(document))
    assert api.get_row_values("model", "score") == [("gpt-4o", 1), ("gpt-5", 0)]
    assert "a declared model keeps one run (see --model)" in result.stderr


def test_varying_settings_and_ignored_traces_are_reported(parse_spans):
    attributes = build_agent("b") | build_chat(1, 1, "gpt-5") | {"gen_ai.request.temperature": 0.9}
    parsed = parse_spans(
        *build_trace(1, "a"),
        build_span(3, None, attributes, trace_id=2),
        build_span(1, None, {"http.route": "/healthz"}, trace_id=3),
    )
    assert "differ in model, temperature" in parsed.warning_text
    assert "ignored 1 trace with no agent" in parsed.warning_text
    assert parsed.scored.cases == 2


def test_override_that_merges_two_configurations_is_reported(write_documents):
    path = write_documents(
        build_document(build_trace(1, "a"), {"everdict.variant": "low"}),
        build_document(build_trace(2, "a"), {"everdict.variant": "high"}),
    )
    assert [parsed.warnings for parsed in parse_runs(path, harness="mine")] == [[], []]
    (warning,) = parse_runs(path, variant="mine")[0].warnings
    assert "the overrides put runs with different attributes in one row" in warning.message
    assert warning.options == ("variant",)


def test_run_with_run_id_is_replaced_when_it_gains_traces(api, everdict, write_documents):
    resource = {"everdict.run_id": "r"}
    everdict("ingest", write_documents(build_document(build_trace(1, "a"), resource)))
    result = everdict("ingest", write_documents(build_document([*build_trace(1, "a"), *build_trace(2, "b")], resource)))
    assert result.stdout.endswith("1 replaced\n")
    assert api.get_row_values("cases", "runs") == [(2, 1)]


def test_python_sdk_json_is_read(write_documents):
    span = {
        "name": "x",
        "context": {"trace_id": "0xAB", "span_id": "0x1"},
        "attributes": build_chat(9, 1),
        "start_time": "2026-03-04T05:06:07.000000Z",
        "end_time": "2026-03-04T05:06:09.500000Z",
        "resource": {"attributes": {"service.name": "bot"}},
    }
    parsed = parse_run(write_documents([span]), dataset="pinch")
    assert parsed.attempts[0].case_id == "ab"
    assert parsed.list_values()[0]["seconds"] == 2.5
    assert count_usage(parsed) == (1, 9, 1)


def test_tree_deeper_than_the_recursion_limit_is_read(parse_spans):
    nested_spans = [build_span(span_id, span_id - 1, build_chat(9, 1)) for span_id in range(2, 3000)]
    assert count_usage(parse_spans(build_span(1, None, build_agent()), *nested_spans)) == (1, 9, 1)


@pytest.mark.parametrize(
    ("spans", "reason"),
    [
        ([build_span(1, 2, build_chat()), build_span(2, 1)], "the parent ids of its spans form a cycle"),
        ([build_span(1, None, build_chat("many", 1))], "gen_ai.usage.input_tokens is 'many', which is not a valid"),
        ([build_span(1, None, build_agent(passed="good"))], "everdict.score.ok is 'good'; a score must be a number"),
        ([build_span(1) | {"attributes": [1]}], "resourceSpans[0].scopeSpans[0].spans[0].attributes: must be a list"),
        ([build_span(1) | {"startTimeUnixNano": "soon"}], "spans[0].startTimeUnixNano: must be"),
        ([build_span(1)], "no trace has a model call"),
    ],
)
def test_invalid_file_is_rejected_with_its_reason(write_documents, spans, reason):
    assert reason in get_parse_error(write_documents(build_document(spans))).message
