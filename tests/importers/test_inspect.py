from datetime import UTC, datetime

import pytest

from everdict.core.limits import LIMITS
from tests.importers.helpers import (
    dump_stored_runs,
    get_attempt,
    get_only_run,
    get_parse_error,
    list_attempts,
    parse_run,
    sum_usage,
    write_file,
)
from tests.importers.inspect_logs import build_eval_score, build_model_event, build_sample, write_log
from tests.support.factories import get_metric_summary

DNS_MEANS = {
    "model_graded_fact": 0.5556,
    "dns_tool_used": 0,
    "test_server_queried": 0,
    "correct_domain_queried": 0,
    "command_efficiency": 0.5,
}
# The attempt count, the recorded means, and the recorded input and output tokens of the model and its scorers together.
PUBLISHED_LOGS = {
    "log_streaming.eval": (4, {"match": 0.75}, 252, 6),
    "log_formats.eval": (1, {"match": 0}, 66, 2),
    "log_formats.json": (1, {"match": 0}, 66, 2),
    "log_read_sample.eval": (1, {"match": 1}, 66, 3),
    "log_read_sample.json": (1, {"match": 1}, 66, 3),
    "*_browser.json": (1, {"includes": 1}, 15235, 281),
    "*_popularity.json": (3, {"match": 0.6667}, 192, 6),
    "*_input-task_*": (1, {"model_graded_fact": 1}, 287, 202),
    "*_popularity_dPi*": (10, {}, 620, 20),
    "*_popularity_mj7*": (10, {"match": 0.8}, 620, 20),
    "*_popularity_DN2*": (100, {"match": 0.63}, 6055, 100),
    "*_theory-of-mind_*": (100, {"model_graded_fact": 0.83}, 64492, 53594),
    "data_arc_qwen.json": (3, {"choice": 0.3333}, 359, 526),
    "data_arc_sonnet.json": (5, {"choice": 1}, 529, 851),
    "*_capitals_*": (2, {"includes": 1}, 28, 37),
    "*_dns-troubleshooter-eval_*": (9, DNS_MEANS, 6826, 3767),
}


@pytest.fixture(params=["log.eval", "log.json"])
def log_path(request, tmp_path):
    return tmp_path / request.param


@pytest.mark.parametrize("name", PUBLISHED_LOGS)
def test_published_log_matches_its_recorded_totals(name, samples, api, everdict):
    attempt_count, means, input_tokens, output_tokens = PUBLISHED_LOGS[name]
    result = everdict("ingest", *samples.glob(f"inspect/*/{name}"))
    run = get_only_run(api)
    attempts = list_attempts(api, run)
    traces = [get_attempt(api, run, attempt["caseId"])["trace"] for attempt in attempts] if run["judgeModel"] else []
    judge_calls = [{"usage": event["cost"]} for trace in traces for event in trace if event.get("judge")]

    assert result.exit_code == 0
    assert "as recorded" not in result.stderr
    assert run["attempts"] == attempt_count
    assert {metric: get_metric_summary(run, metric)["mean"] for metric in means} == pytest.approx(means, abs=5e-5)
    assert sum_usage(attempts + judge_calls, "inputTokens", "outputTokens") == (input_tokens, output_tokens)
    assert ("belong to scorers" in result.stderr) == bool(judge_calls)


def test_published_logs_without_samples_are_summary_only(samples, api, everdict):
    paths = [*samples.glob("inspect/*/data_with_llm_scoring.json"), *samples.glob("inspect/*/*_no-samples.json")]
    everdict("ingest", *paths)
    graded_run, canceled_run = api.list_runs()
    assert api.get_row_values("score", "cases", "summaryOnly", dataset="simpleqa_verified") == [(0.431, 1000, True)]
    assert graded_run["judgeModel"] == "google/gemini-2.0-flash-001"
    assert get_metric_summary(graded_run, "tokens")["mean"] == pytest.approx((32285 + 73249) / 1000)
    assert canceled_run["status"] == "failed"
    assert get_metric_summary(canceled_run, "match")["mean"] == pytest.approx(2 / 3)


def test_published_runs_are_identified_by_run_id_and_task_id(samples, api, everdict):
    everdict("ingest", samples / "inspect")
    assert len(api.list_runs()) == 17  # of 18 files: one run is in both formats, and two tasks share a run id
    assert dict(api.get_row_values("cases", "partial", dataset="popularity")) == {
        100: False,
        10: True,
        2: True,
        1: True,
    }


def test_published_external_agent_is_not_charged_for_scorer_usage(samples, api, everdict):
    everdict("ingest", samples / "inspect/statik__skills")
    run = get_only_run(api)
    assert run["models"]["observed"] == []
    assert sum_usage(list_attempts(api, run), "tokens", "usd") == (None, None)


def test_epochs_are_trials(log_path):
    samples = [build_sample(1, "C"), build_sample(1, "I", 2), build_sample(2, "C"), build_sample(2, "C", 2)]
    parsed = parse_run(write_log(log_path, samples, build_eval_score(0.75)))
    assert parsed.warnings == []
    assert [(attempt.case_id, attempt.trial) for attempt in parsed.attempts] == [("1", 0), ("1", 1), ("2", 0), ("2", 1)]
    assert parsed.list_passed() == [True, False, True, True]
    assert (parsed.run.dataset.version, parsed.run.created_at) == ("2", datetime(2026, 2, 1, 10, tzinfo=UTC))
    assert parsed.get_summary("seconds").mean == 3


def test_infinite_recorded_metric_does_not_reject_the_log(log_path, api, everdict):
    everdict("ingest", write_log(log_path, [build_sample(1)], build_eval_score(float("inf"))))
    assert api.get_row_values("score", dataset="sums") == [1]


def test_grades_have_the_same_values_as_in_inspect(log_path):
    grades = ["C", "P", "N", "Yes", False, "0.25", float("nan"), "maybe"]
    parsed = parse_run(write_log(log_path, [build_sample(index, grade) for index, grade in enumerate(grades)]))
    summary = parsed.scored.headline_summary
    assert [values["match"] for values in parsed.list_values()] == [1, 0.5, 0, 1, 0, 0.25, None, None]
    assert (summary.mean, summary.pass_rate) == (pytest.approx(2.75 / 6), None)


def test_dictionary_score_becomes_one_metric_per_key(log_path):
    samples = [build_sample(1, {"tone": 0.2, "right": "C"}), build_sample(2, {"tone": 0.4, "right": "I"})]
    write_log(log_path, samples, build_eval_score(0.5, name="right"), build_eval_score(0.3, name="tone"))
    parsed = parse_run(log_path)
    assert parsed.warnings == []
    assert parsed.run.headline == "match.right"
    assert parsed.get_summary("match.right").pass_rate == 0.5
    assert parsed.get_summary("match.tone").mean == pytest.approx(0.3)


def test_scorer_calls_are_excluded_from_models_and_usage(log_path):
    parsed = parse_run(write_log(log_path, [build_sample(1, scorer_events=[build_model_event("acme/judge")] * 2)]))
    assert parsed.run.judge_model == "acme/judge"
    assert parsed.scored.models.calls == {"acme/m-1": 1}
    assert parsed.get_summary("tokens").mean == 110
    assert "220 of the tokens" in parsed.warning_text


def test_judge_event_keeps_the_key_order_that_stored_digests_depend_on(log_path):
    parsed = parse_run(write_log(log_path, [build_sample(1, scorer_events=[build_model_event("acme/judge")])]))
    (event,) = [event for event in parsed.get_trace() if event.get("judge")]
    assert list(event) == ["t", "kind", "judge", "model", "cost", "latencyMs"]


@pytest.mark.parametrize("input_tokens", [100, 40], ids=["input includes cached", "input excludes cached"])
def test_cached_tokens_are_counted_once(input_tokens, log_path):
    recorded = {"input_tokens": input_tokens, "output_tokens": 10, "total_tokens": 110}
    recorded |= {"input_tokens_cache_read": 35, "input_tokens_cache_write": 25, "total_cost": 0.5}
    events = [build_model_event(usage=recorded), build_model_event(cache="read")]
    (usage,) = parse_run(write_log(log_path, [build_sample(1, solver_events=events)])).list_usages()
    assert (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens, usage.usd) == (100, 35, 10, 0.5)


def test_trace_interleaves_events_and_messages_in_conversation_order(log_path):
    reply = {"id": "a1", "content": "", "tool_calls": [{"id": "c1", "function": "add", "arguments": {"x": 2}}]}
    tool_event = {"event": "tool", "id": "c1", "function": "add", "arguments": {"x": 2}, "result": "attachment://h"}
    events = [build_model_event(message=reply), tool_event, build_model_event(message={"id": "a2"})]
    messages = [
        {"role": "user", "id": "u1", "content": [{"type": "text", "text": "2 + 2?"}, {"type": "image", "image": "x"}]},
        {"role": "assistant"} | reply,
        {"role": "tool", "id": "t1", "tool_call_id": "c1", "content": "four"},
        {"role": "user", "id": "u2", "content": "so?"},
        {"role": "assistant", "id": "a2", "content": "4"},
    ]
    write_log(log_path, [build_sample(1, solver_events=events, messages=messages, attachments={"h": "four"})])
    assert [(event["kind"], event.get("text") or event.get("output")) for event in parse_run(log_path).get_trace()] == [
        ("message", "2 + 2?\n[image]"),
        ("llm_call", None),
        ("tool_call", None),
        ("tool_result", "four"),
        ("message", "so?"),
        ("llm_call", None),
        ("message", "4"),
    ]


def test_sample_with_error_is_unscored_and_sample_at_limit_keeps_its_score(log_path):
    error_event = {"event": "error", "error": {"message": "boom"}}
    samples = [
        build_sample(1, limit={"type": "token"}),
        build_sample(2, None, solver_events=[error_event], error=error_event["error"]),
        build_sample(3, None, scorer_events=[error_event], error=error_event["error"]),
    ]
    parsed = parse_run(write_log(log_path, samples, build_eval_score(1)))
    assert parsed.list_passed() == [True, None, None]
    assert parsed.list_blames() == ["agent", "infrastructure", "grader"]


@pytest.mark.parametrize("status", ["started", "cancelled", "error"])
@pytest.mark.parametrize("sample_count", [0, 2])
def test_unsuccessful_log_is_unranked_until_replaced(status, sample_count, log_path, api, everdict):
    samples = [build_sample(1), build_sample(2)]
    result = everdict("ingest", write_log(log_path, samples[:sample_count], status=status, error={"message": "boom"}))
    run = get_only_run(api)
    assert (run["status"], run["attempts"]) == ("failed", sample_count)
    assert api.get_leaderboard("sums")["rows"] == []
    assert "not ranked" in result.stderr
    assert (run["error"] == "boom") == (status == "error")
    everdict("ingest", write_log(log_path, samples, build_eval_score(1)))
    assert api.get_row_values("scorecardId", "score", dataset="sums") == [(run["id"], 1)]


def test_log_without_samples_counts_cases_and_does_not_replace_samples(log_path, api, everdict):
    header_path = write_log(log_path.with_stem("header"), [], build_eval_score(0.4), spec={"config": {"epochs": 2}})
    everdict("ingest", header_path)
    assert api.get_row_values("score", "cases", "summaryOnly", dataset="sums") == [(0.4, 5, True)]
    result = everdict("ingest", write_log(log_path, [build_sample(index) for index in range(5)]), header_path)
    assert result.stdout.endswith("1 replaced, 1 kept\n")


def test_log_format_1_is_read(tmp_path):
    model_usage = {"acme/m-1": {"input_tokens": 7, "output_tokens": 1}}
    log = {
        "version": 1,
        "status": "success",
        "eval": {"task": "sums", "run_id": "r", "model": "acme/m-1"},
        "results": {"scorer": {"name": "match"}, "metrics": {"accuracy": {"value": 1}}},
        "samples": [{"id": 1, "messages": [], "score": {"value": "C"}, "model_usage": model_usage}],
    }
    parsed = parse_run(write_file(tmp_path / "log.json", log))
    assert parsed.run.dataset.id == "sums"
    assert (parsed.scored.headline_summary.pass_rate, parsed.get_summary("tokens").mean) == (1, 8)


def test_different_settings_warn_and_secrets_are_not_stored(tmp_path, api, everdict):
    spec = {"model_args": {"api_key": "canary"}, "model_base_url": "https://u:canary@llm.test"}
    spec["model_generate_config"] = {"reasoning_effort": "high", "extra_headers": {"X": "canary"}}
    write_log(tmp_path / "a.eval", [build_sample(1)], spec=spec | {"task_args": {"hints": True}})
    write_log(tmp_path / "b.eval", [build_sample(1)], spec=spec | {"task_args": {"hints": False}, "run_id": "run-2"})
    assert "task.hints differs; a variant separates them (see --variant)" in everdict("ingest", tmp_path).stderr
    assert {run["harness"]["variant"] for run in api.list_runs()} == {"high"}
    assert "canary" not in dump_stored_runs(api)


def test_truncated_log_is_rejected_in_one_line(log_path, api, everdict):
    log_path.write_bytes(write_log(log_path, [build_sample(1)]).read_bytes()[:-90])
    line = everdict("ingest", log_path).stderr.splitlines()[0]
    assert line.startswith(f"refused {log_path}: ")
    assert ("is a truncated" if log_path.suffix == ".eval" else "not valid JSON") in line
    assert api.list_runs() == []


def test_log_over_the_archive_size_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(LIMITS, "archive_bytes", 50_000)
    error = get_parse_error(write_log(tmp_path / "log.eval", [build_sample(1, input="x" * 50_000)]))
    assert "EVERDICT_MAX_ARCHIVE_BYTES" in error.message
