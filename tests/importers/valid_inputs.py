"""A small, valid input of each format, for the fuzzer to corrupt."""

import json
from pathlib import Path

from tests.importers.agent_logs import CLAUDE_STREAM, CODEX_EXEC, CODEX_ROLLOUT
from tests.importers.deepeval_runs import build_case, build_evaluation, build_trace
from tests.importers.harbor_jobs import (
    build_step,
    build_tb_trial,
    build_trajectory,
    build_trial,
    build_version_2_records,
    build_version_2_step,
    write_job,
    write_tb_run,
    write_version_2,
)
from tests.importers.helpers import write_file
from tests.importers.inspect_logs import build_eval_score, build_model_event, build_sample, write_log
from tests.importers.lm_eval_outputs import build_record, write_output
from tests.importers.promptfoo_files import build_output, build_result
from tests.importers.spans import (
    build_agent,
    build_chat,
    build_document,
    build_mlflow_spans,
    build_mlflow_trace,
    build_span,
    build_tool,
)
from tests.importers.tables import CLEAN_CSV, EQUIVALENT_FILES, JSON_RECORDS
from tests.support.factories import build_attempt, build_llm_call, build_run_payload


def build_full_trajectory():
    observation = {"content": "ok", "subagent_trajectory_ref": [{"trajectory_id": "in", "trajectory_path": "x.json"}]}
    call = {"tool_call_id": "1", "function_name": "sh", "arguments": {"a": "long-secret"}}
    tool_step = build_step(
        timestamp="2026-03-01T10:00:00Z",
        reasoning_effort="low",
        tool_calls=[call],
        observation={"results": [observation]},
    )
    return build_trajectory(
        tool_step,
        build_step(timestamp="2026-03-01T10:00:09Z"),
        final_metrics={"total_prompt_tokens": 200, "total_cost_usd": 1},
        subagent_trajectories=[build_trajectory(build_step(), trajectory_id="in")],
        continued_trajectory_ref="trajectory.json",
    )


def write_harbor(directory):
    agent = {"kwargs": {"version": "1", "reasoning": {"effort": "low"}}, "env": {"A": "long-secret"}}
    multi_step_trial = build_trial("b", None, error="Timeout", agent=agent, step_results=[{"step_name": "one"}])
    write_job(
        directory,
        [build_trial("a", agent=agent, trajectory=build_full_trajectory()), multi_step_trial],
        mean=0.5,
        n_attempts=1,
    )


def write_atif(directory):
    write_file(directory / "a__1/agent/trajectory.json", build_full_trajectory())


def write_atif_2(directory):
    action = {
        "action_id": "1",
        "name": "sh",
        "output": [{"type": "text", "text": "ok"}],
        "metrics": {"input_tokens": 5},
    }
    records = build_version_2_records(
        "main", build_version_2_step(actions=[action]), final_metrics={"total_cost_usd": 1}
    )
    records += build_version_2_records(
        "child", build_version_2_step(), parent_trajectory_id="main", parent_action_id="1"
    )
    write_version_2(directory / "a.atif.jsonl", records)


def write_terminal_bench(directory):
    write_tb_run(
        directory, [build_tb_trial("a", True), build_tb_trial("b", None)], listed_count=1, agent_kwargs={"version": "1"}
    )


def write_inspect(directory, name="log.json", with_samples=True):
    tool = {"event": "tool", "id": "c", "function": "f", "arguments": {"x": 1}, "result": "r", "events": []}
    samples = [
        build_sample(1, {"a": "C"}, solver_events=[build_model_event(), tool], scorer_events=[build_model_event()]),
        build_sample(2, "I", 2),
    ]
    spec = {"config": {"epochs": 2}, "task_args": {"a": 1}, "model_roles": {"grader": {"model": "acme/judge"}}}
    stats = {"model_usage": {"acme/m-1": {"input_tokens": 1, "output_tokens": 1, "total_cost": 1}}}
    directory.mkdir()
    write_log(
        directory / name,
        samples if with_samples else [],
        build_eval_score(0.5, scored_samples=2),
        spec=spec,
        stats=stats,
    )


def write_inspect_zip(directory):
    write_inspect(directory, "log.eval")


def write_inspect_header(directory):
    write_inspect(directory, with_samples=False)


def write_lm_eval(directory, with_samples=True):
    task_config = {
        "filter_list": [{"name": "none"}],
        "metric_list": [{"metric": "acc", "aggregation": "mean"}],
        "generation_kwargs": {"temperature": 0},
    }
    records = [build_record(index, acc=index % 2) for index in range(4)] if with_samples else None
    write_output(
        directory,
        {"acc,none": 0.5, "acc_stderr,none": 0.2},
        records,
        task_config=task_config,
        group_subtasks={"sums": []},
    )


def write_lm_eval_summary(directory):
    write_lm_eval(directory, with_samples=False)


def build_promptfoo_output():
    results = [build_result(namedScores={"tone": 1}), build_result("b", False, prompt_index=1, failureReason=2)]
    counts = {"testPassCount": 1, "testFailCount": 0}
    return build_output(
        results,
        prompts=[{"label": "Answer {{q}}", "raw": "Answer {{q}}", "metrics": counts}],
        providers=[{"id": "openai:gpt-4o", "config": {"temperature": 0, "tools": [1]}}, {"openai:gpt-4o": {}}],
        tests=[{"vars": {"q": "b"}, "metadata": {"case_id": "b"}}],
    )


def build_otlp_document():
    messages = [{"role": "assistant", "parts": [{"type": "tool_call", "name": "f"}, {"type": "text", "content": "hi"}]}]
    flat_attributes = {
        "llm.output_messages.0.message.tool_calls.0.tool_call.id": "c",
        "llm.invocation_parameters": "{}",
    }
    evaluation = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.value": 0.5}
    trace = [
        build_span(1, None, build_agent() | {"everdict.trial": 1}, events=[("gen_ai.evaluation.result", evaluation)]),
        build_span(2, 1, build_chat(9, 1) | {"gen_ai.output.messages": messages, "llm.cost.total": 0.1}),
        build_span(3, 2, build_chat(9, 1) | flat_attributes),
        build_span(4, 1, build_tool() | {"output.value": "4"}, error="down"),
    ]
    return build_document(trace, {"everdict.dataset_size": 3})


def write_submission(directory):
    write_file(
        directory / "20260101_mini-v1.0_m/metadata.yaml",
        {"info": {"name": "A + M"}, "tags": {"model": ["https://x.example/m"]}},
    )
    write_file(
        directory / "20260101_mini-v1.0_m/per_instance_details.json",
        {"a": {"resolved": True, "cost": 1, "api_calls": 2}},
    )


def write_mini_swe_agent(directory):
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 1}, "cost": 1}
    reply = {"response": {"model": "m", "created": 1_700_000_000, "usage": usage}, "actions": [{"command": "ls"}]}
    config = {"model": {"model_name": "m", "model_kwargs": {"reasoning_effort": "low"}}, "agent": {"step_limit": 9}}
    info = {
        "exit_status": "Submitted",
        "mini_version": "2",
        "model_stats": {"instance_cost": 1, "api_calls": 1},
        "config": config,
    }
    messages = [{"role": "assistant", "content": [{"text": "hi"}], "extra": reply}, {"role": "tool", "content": "ok"}]
    write_file(
        directory / "a/a.traj.json", {"info": info, "messages": messages, "trajectory_format": "mini-swe-agent-1.1"}
    )
    write_file(
        directory / "logs/a/report.json",
        {"a": {"resolved": True, "tests_status": {"T": {"success": [], "failure": ["t"]}}}},
    )


_SITE_ENTRY = {"name": "A + M", "folder": "20260101_mini-v1.0_m", "resolved": 0.3, "tags": ["Model: m"], "cost": 1}
_TRACED_ATTEMPT = build_attempt(
    "a", trace=[build_llm_call("gpt-5", inputTokens=9, outputTokens=1)], usage={"seconds": 1}, rating="great"
)
FILE_CONTENTS = {
    "run.json": build_run_payload(
        traces=[_TRACED_ATTEMPT],
        day=1,
        controls={"a": 1},
        dataset={"id": "d", "cases": ["a", "b"]},
        unlisted="failed",
    ),
    "export.jsonl": (Path(__file__).parents[1] / "commands/export-format-1.jsonl").read_text(),
    "site.json": {
        "leaderboards": [
            {"name": "Lite", "results": [_SITE_ENTRY | {"per_instance_details": {"a": {"resolved": True}}}]}
        ]
    },
    "report.json": {"total_instances": 2, "resolved_ids": ["a"], "submitted_ids": ["a", "b"], "error_ids": ["b"]},
    "promptfoo.json": build_promptfoo_output(),
    "promptfoo-rows.jsonl": "\n".join(map(json.dumps, build_promptfoo_output()["results"]["results"])),
    "otlp.json": [build_otlp_document()],
    "flat-spans.json": build_mlflow_spans(),
    "mlflow-trace.json": build_mlflow_trace("a"),
    "details.json": {"a": {"resolved": True, "cost": 1, "api_calls": 2}},
    "deepeval.json": build_evaluation(
        build_case("a", trace=build_trace(), tags=["t"], metadata={"topic": "x"}, tokenCost=1),
        build_case("b", 0, toolsCalled=[{"name": "f", "output": 1}]),
        hyperparameters={"model": "m", "temperature": "0"},
    ),
    "codex-exec.jsonl": "\n".join(map(json.dumps, CODEX_EXEC)),
    "codex-rollout.jsonl": "\n".join(map(json.dumps, CODEX_ROLLOUT)),
    "claude-code.jsonl": "\n".join(map(json.dumps, CLAUDE_STREAM)),
    "records.jsonl": "\n".join(map(json.dumps, JSON_RECORDS)),
    "clean.csv": CLEAN_CSV,
    "long.csv": "case,trial,model,metric,value,pass,cost\na,1,m,x,0.5,yes,1\na,1,m,y,2,,1\nb,1,m,x,0,no,2\n",
    "semicolons.csv": EQUIVALENT_FILES["semicolons and decimal commas"],
}
# Each function writes one input into the directory that it is given.
INPUT_WRITERS = {
    "harbor": write_harbor,
    "atif": write_atif,
    "atif_2": write_atif_2,
    "terminal_bench": write_terminal_bench,
    "inspect": write_inspect,
    "inspect_zip": write_inspect_zip,
    "inspect_header": write_inspect_header,
    "lm_eval": write_lm_eval,
    "lm_eval_summary": write_lm_eval_summary,
    "submission": write_submission,
    "mini_swe_agent": write_mini_swe_agent,
} | {name: lambda directory, name=name: write_file(directory / name, FILE_CONTENTS[name]) for name in FILE_CONTENTS}
