from datetime import UTC, datetime

import pytest

from tests.importers.harbor_jobs import build_step, build_trajectory
from tests.importers.helpers import (
    TOKEN_FIELDS,
    dump_stored_runs,
    get_attempt,
    get_only_run,
    get_parse_error,
    list_attempts,
    list_reported_costs,
    parse_run,
    sum_usage,
    write_file,
)


def build_delegating_step(**reference):
    return build_step("delegating", observation={"results": [{"subagent_trajectory_ref": [reference]}]})


def test_published_trajectories_match_their_recorded_totals(samples, api, everdict):
    assert "(see --dataset)" in everdict("ingest", samples / "harbor/atif").stderr
    result = everdict("ingest", samples / "harbor/atif", "--dataset", "tb")
    attempts = [attempt for run in api.list_runs() for attempt in list_attempts(api, run)]
    assert result.stdout.endswith("3 imported\n")
    assert "so they were added" in result.stderr
    assert {attempt["caseId"]: sum_usage([attempt], *TOKEN_FIELDS) for attempt in attempts} == {
        "configure-git-webserver": (41141 + 354463, 354463, 2147),
        "regex-log": (19770 + 18864, 18864, 20730),
        "write-compressor": (38976 + 284, 284, 7741),
        "adaptive-rejection-sampler": (859051, 790408, 29156),
        "terminus_2_hello-world-context-summarization-linear-history": (7802, 0, 1030),
    }
    assert sorted(list_reported_costs(attempts)) == pytest.approx([0.0298, 0.9318], abs=5e-5)


def test_steps_become_trace_events(tmp_path):
    user_step = {"source": "user", "message": "fix it", "timestamp": "2026-03-01T10:00:00Z"}
    agent_step = build_step(
        [{"type": "text", "text": "looking"}, {"type": "image", "source": {"path": "a.png"}}],
        (100, 20, 10, 0.25),
        timestamp="2026-03-01T10:00:02Z",
        model_name="m-1-0301",
        reasoning_effort="high",
        reasoning_content="hm",
        tool_calls=[{"tool_call_id": "c1", "function_name": "sh", "arguments": {"command": "ls"}}],
        observation={"results": [{"source_call_id": "c1", "content": "a.png"}]},
    )
    step_without_call = {"source": "agent", "message": "", "model_name": "m-1", "llm_call_count": 0}
    path = write_file(tmp_path / "fix.json", build_trajectory(user_step, agent_step, step_without_call))
    parsed = parse_run(path, dataset="d")
    cost = {"inputTokens": 100, "cachedInputTokens": 20, "outputTokens": 10, "usd": 0.25}
    assert (parsed.run.harness.variant, parsed.run.created_at) == ("high", datetime(2026, 3, 1, 10, tzinfo=UTC))
    assert [attempt.case_id for attempt in parsed.attempts] == ["fix"]
    assert parsed.get_trace() == [
        {"t": 0, "kind": "message", "role": "user", "text": "fix it"},
        {"t": 2000, "kind": "llm_call", "model": "m-1-0301", "cost": cost},
        {"t": 2000, "kind": "message", "role": "reasoning", "text": "hm"},
        {"t": 2000, "kind": "message", "role": "assistant", "text": "looking\n[image]"},
        {"t": 2000, "kind": "tool_call", "id": "c1", "name": "sh", "args": {"command": "ls"}},
        {"t": 2000, "kind": "tool_result", "id": "c1", "output": "a.png"},
    ]


@pytest.mark.parametrize("continuation_total", [100, 200], ids=["separate totals", "cumulative totals"])
def test_continuation_is_counted_once_whichever_file_is_imported(continuation_total, tmp_path, api, everdict):
    first = build_trajectory(build_step("one"), continued_trajectory_ref="trajectory.cont-1.json")
    continuation = build_trajectory(
        build_step("one", is_copied_context=True), build_step("two"), continued_trajectory_ref="trajectory.json"
    )
    directory = tmp_path / "fix__abc/agent"
    segments = [("trajectory.json", first, 100), ("trajectory.cont-1.json", continuation, continuation_total)]
    for name, trajectory, total in segments:
        final_metrics = {"total_prompt_tokens": total, "total_cost_usd": total / 100}
        write_file(directory / name, trajectory | {"final_metrics": final_metrics})
    result = everdict("ingest", tmp_path, directory, *directory.iterdir(), "--dataset", "d")
    usage = get_attempt(api, get_only_run(api), "fix")["usage"]
    assert result.stdout.endswith("1 imported, 3 unchanged\n")
    assert (usage["inputTokens"], usage["usd"], usage["calls"]) == (200, 2, {"m-1": 2})


def test_subagents_are_included_in_trace_and_usage(tmp_path):
    main = build_trajectory(
        build_delegating_step(trajectory_id="inner"),
        build_delegating_step(trajectory_path="helper.json"),
        subagent_trajectories=[build_trajectory(build_step("embedded"), model="m-2", trajectory_id="inner")],
    )
    write_file(tmp_path / "main.json", main | {"final_metrics": {"total_prompt_tokens": 200}})
    write_file(tmp_path / "helper.json", build_trajectory(build_step("from a file"), model="m-3"))
    parsed = parse_run(tmp_path, dataset="d")
    (usage,) = parsed.list_usages()
    subagent_texts = [event["text"] for event in parsed.get_trace() if "text" in event and "subagent" in event]
    assert parsed.attempts[0].case_id == "main"
    assert (usage.input_tokens, usage.calls) == (400, {"m-1": 2, "m-2": 1, "m-3": 1})
    assert subagent_texts == ["embedded", "from a file"]


def test_reference_outside_the_directory_is_not_followed(tmp_path, api, everdict):
    outside_path = write_file(tmp_path / "private.json", build_trajectory(build_step("canary")))
    step = build_delegating_step(trajectory_path=str(outside_path))
    path = write_file(tmp_path / "run/main.json", build_trajectory(step, continued_trajectory_ref="../private.json"))
    assert "2 of the referenced trajectories are missing" in everdict("ingest", path, "--dataset", "d").stderr
    stored = dump_stored_runs(api)
    assert "delegating" in stored
    assert "canary" not in stored


def test_step_with_unknown_source_is_rejected(tmp_path):
    error = get_parse_error(write_file(tmp_path / "a.json", build_trajectory(build_step(source="Agent"))), dataset="d")
    assert "steps[0].source: " in error.message
    assert "'Agent'" in error.message
