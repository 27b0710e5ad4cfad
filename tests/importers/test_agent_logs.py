import pytest

from tests.importers.agent_logs import (
    CLAUDE_MODEL,
    CLAUDE_STREAM,
    CLAUDE_TRANSCRIPT,
    CODEX_EXEC,
    CODEX_ROLLOUT,
    build_codex_usage,
)
from tests.importers.helpers import get_parse_error, parse_run, parse_runs, to_json_lines, write_file
from tests.importers.tables import CLEAN_CSV

LOGS = {
    "codex exec": (CODEX_EXEC, "codex", []),
    "codex rollout": (CODEX_ROLLOUT, "codex", ["gpt-5"]),
    "earlier codex rollout": (
        [record for record in CODEX_ROLLOUT if record["type"] != "token_usage_record"],
        "codex",
        ["gpt-5"],
    ),
    "claude stream": (CLAUDE_STREAM, "claude-code", [CLAUDE_MODEL]),
    "claude transcript": (CLAUDE_TRANSCRIPT, "claude-code", [CLAUDE_MODEL]),
}


def parse_log(tmp_path, records, suffix=""):
    return parse_run(write_file(tmp_path / "case-1.jsonl", to_json_lines(records) + suffix), dataset="d")


@pytest.mark.parametrize(("records", "harness", "models"), LOGS.values(), ids=LOGS)
def test_repeated_usage_counts_once(tmp_path, records, harness, models):
    result = parse_log(tmp_path, records, suffix='warning: slow\n{"type": "incomplete')

    (usage,) = result.list_usages()
    assert (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens, usage.tool_calls) == (2000, 800, 100, 1)
    assert (result.run.harness.id, result.scored.models.observed) == (harness, models)
    assert result.attempts[0].case_id == "case-1"
    events = {event["kind"]: event for event in result.get_trace()}
    assert (events["tool_result"]["ok"], events["tool_result"]["output"]) == (False, "denied")
    assert events["message"]["text"] == "done"
    assert "error" not in events


def test_resumed_codex_thread_counts_its_last_total_and_other_threads_add(tmp_path):
    resumed = [CODEX_EXEC[0], {"type": "turn.completed", "usage": build_codex_usage(3)}]
    other = [{"type": "thread.started", "thread_id": "other"}, *CODEX_EXEC[1:]]
    (usage,) = parse_log(tmp_path, CODEX_EXEC + resumed + other).list_usages()
    assert (usage.input_tokens, usage.tool_calls) == (5000, 2)


def test_codex_input_includes_cache_writes(tmp_path):
    turn = {"type": "turn.completed", "usage": build_codex_usage(1) | {"cache_write_input_tokens": 100}}
    (usage,) = parse_log(tmp_path, [CODEX_EXEC[0], turn]).list_usages()
    assert (usage.input_tokens, usage.cache_write_tokens) == (1000, 100)


def test_claude_cost_is_reported_with_result_and_unknown_without(tmp_path):
    for records in (CLAUDE_STREAM, CLAUDE_STREAM[-1:]):
        (usage,) = parse_log(tmp_path, records).list_usages()
        assert (usage.usd, usage.estimated) == (0.25, False)
    (usage,) = parse_log(tmp_path, CLAUDE_STREAM[:-1]).list_usages()
    assert (usage.input_tokens, usage.output_tokens, usage.usd) == (2000, None, None)


def test_failed_turn_is_blamed_by_its_message(tmp_path):
    codex_log = [CODEX_EXEC[0], {"type": "turn.failed", "error": {"message": "429 Too Many Requests"}}]
    assert parse_log(tmp_path, codex_log).list_blames() == ["infrastructure"]
    synthetic = {"type": "assistant", "message": {"model": "<synthetic>", "content": "Prompt is too long"}}
    result = {"type": "result", "is_error": True, "result": "Prompt is too long"}
    claude_run = parse_log(tmp_path, [CLAUDE_STREAM[0], synthetic, result])
    assert (claude_run.list_blames(), claude_run.scored.models.observed) == (["agent"], [])


def test_directory_has_one_run_for_each_harness_and_hides_no_other_results(tmp_path):
    for name, records in (("a", CODEX_EXEC), ("b", CODEX_EXEC), ("c", CLAUDE_STREAM)):
        write_file(tmp_path / f"{name}.jsonl", to_json_lines(records))
    runs = parse_runs(tmp_path, dataset="d")
    assert [(run.run.harness.id, len(run.attempts)) for run in runs] == [("codex", 2), ("claude-code", 1)]
    write_file(tmp_path / "scores.csv", CLEAN_CSV)
    assert any(run.attempts[0].scores for run in parse_runs(tmp_path, dataset="d", harness="h"))


def test_invalid_record_is_named(tmp_path):
    path = write_file(tmp_path / "a.jsonl", to_json_lines([CODEX_EXEC[0], {"type": "turn.completed", "usage": 3}]))
    assert "line 2: usage: must be" in get_parse_error(path, dataset="d").message
