import pytest

from tests.importers.harbor_jobs import (
    build_step,
    build_trajectory,
    build_trial,
    build_version_2_records,
    build_version_2_step,
    write_job,
    write_version_2,
)
from tests.importers.helpers import get_parse_error, parse_run, write_file


def test_trial_gets_trace_observed_model_and_drift(tmp_path):
    write_job(tmp_path, [build_trial("a", agent={"model_name": "openai/gpt-5"})])
    records = build_version_2_records("main", build_version_2_step("fixed"), model="gpt-5-mini")
    write_version_2(tmp_path / "a__0000/agent/trajectory.atif.jsonl", records)
    parsed = parse_run(tmp_path)
    assert [event.get("text") for event in parsed.get_trace()] == [None, "fixed"]
    assert (parsed.scored.models.observed, parsed.scored.models.drift) == (["gpt-5-mini"], True)


@pytest.mark.parametrize("name", ["regex.atif.jsonl", "regex__x1/agent/trajectory.atif.jsonl"])
def test_standalone_file_and_its_directory_are_one_attempt(tmp_path, name):
    path = write_version_2(tmp_path / name, build_version_2_records("main", build_version_2_step()))
    for source in (path, tmp_path):
        parsed = parse_run(source, dataset="bench")
        assert (parsed.run.harness.id, parsed.run.harness.model) == ("fixer", "m-1")
        assert [(attempt.case_id, attempt.usage.input_tokens) for attempt in parsed.attempts] == [("regex", 100)]


def test_actions_subagents_and_forks_are_counted_once(tmp_path):
    actions = [
        {"action_id": "1", "name": "delegate", "output": [{"type": "text", "text": "delegated"}]},
        {"action_id": "2", "name": "fetch", "errored": True, "error": {"message": "404"}},
        {"action_id": "3", "name": "note", "type": "internal", "metrics": {"input_tokens": 7, "output_tokens": 0}},
    ]
    content = [{"type": "reasoning", "reasoning": {"text": "plan"}}, {"type": "action", "action_id": "1"}]
    first_step = build_version_2_step(actions=actions, content=content)
    child = {"parent_trajectory_id": "main", "parent_reason": "subagent", "parent_action_id": "1"}
    copied_step = first_step | {"original_trajectory_id": "main"}
    records = [
        *build_version_2_records("main", first_step, build_version_2_step("last")),
        *build_version_2_records("child", build_version_2_step("inner"), model="m-2", **child),
        *build_version_2_records(
            "fork", copied_step, build_version_2_step("again"), parent_trajectory_id="main", parent_reason="fork"
        ),
        {"type": "extension", "extension": {"namespace": "x", "data": {}}},
    ]
    parsed = parse_run(write_version_2(tmp_path / "a.atif.jsonl", records), dataset="bench")
    (usage,), trace = parsed.list_usages(), parsed.get_trace()
    assert (usage.tokens, usage.tool_calls, usage.calls) == (447, 2, {"m-1": 4, "m-2": 1})
    messages = [(event["text"], "subagent" in event) for event in trace if event["kind"] == "message"]
    assert messages == [("plan", False), ("inner", True), ("last", False), ("again", False)]
    results = [(event["output"], event.get("ok")) for event in trace if event["kind"] == "tool_result"]
    assert results == [("delegated", None), ("404", False)]


def test_trajectory_in_several_formats_is_read_once(tmp_path):
    write_file(tmp_path / "trajectory.json", build_trajectory(build_step()))
    write_version_2(tmp_path / "trajectory.atif.jsonl", build_version_2_records("main", build_version_2_step()))
    events_path = write_version_2(tmp_path / "trajectory.atif-e.jsonl", [{"type": "event"}], "events")
    from_directory, from_events = (parse_run(path, dataset="bench") for path in (tmp_path, events_path))
    assert len(from_directory.attempts) == 1
    assert from_events.run.source_id == from_directory.run.source_id


@pytest.mark.parametrize(
    ("records", "expected_message"),
    [
        ([{"type": "event"}], "is an ATIF event stream; convert it with `atif convert"),
        (build_version_2_records("a", parent_trajectory_id="a"), "has no top-level trajectory"),
        (build_version_2_records("a", {"source": 1}), "line 3: step.source"),
        (build_version_2_records("a") + build_version_2_records("b", {"source": "user"})[1:], "trajectory 'b'"),
    ],
)
def test_rejection_names_the_cause(tmp_path, records, expected_message):
    assert expected_message in get_parse_error(write_version_2(tmp_path / "a.jsonl", records), dataset="bench").message
