"""Builders of small Harbor jobs, ATIF trajectories and Terminal-Bench runs."""

from tests.importers.helpers import to_json_lines, write_file


def build_step(text="done", tokens=(100, 0, 10), **fields):
    names = ("prompt_tokens", "cached_tokens", "completion_tokens", "cost_usd")
    return {"source": "agent", "message": text, "metrics": dict(zip(names, tokens, strict=False))} | fields


def build_trajectory(*steps, model="m-1", **fields):
    agent = {"name": "fixer", "version": "1.0", "model_name": model}
    return {"schema_version": "ATIF-v1.7", "session_id": "s-1", "agent": agent, "steps": list(steps)} | fields


def build_version_2_step(text="done", **fields):
    metrics = {"input_tokens": 100, "output_tokens": 10}
    return {"source": "agent", "content": [{"type": "text", "text": text}], "metrics": metrics} | fields


def build_version_2_records(trajectory_id, *steps, model="m-1", **fields):
    """Return the records of one trajectory of an ATIF 2 document."""
    envelope = {"session_id": "s-1", "trajectory_id": trajectory_id}
    header = {"agent": {"name": "fixer", "version": "1.0", "model": {"name": model}}} | fields
    return [
        {"type": "trajectory", **envelope, "trajectory": header},
        *({"type": "step", **envelope, "step": {"step_id": index} | step} for index, step in enumerate(steps, 1)),
    ]


def write_version_2(path, records, document_type="trajectories"):
    meta = {"type": "meta", "meta": {"schema_version": "ATIF-v2.0", "document_type": document_type}}
    return write_file(path, to_json_lines([meta, *records]))


def build_trial(
    task, reward=1, *, error=None, has_started=True, tokens=(100, 40, 10, 0.5), agent=None, source="bench", **fields
):
    agent = {"name": "fixer", "model_name": "acme/m-1", "kwargs": {}} | (agent or {})
    rewards = reward if isinstance(reward, dict) else {"reward": reward}
    names = ("n_input_tokens", "n_cache_tokens", "n_output_tokens", "cost_usd")
    execution = {"started_at": "2026-03-01T10:01:00Z", "finished_at": "2026-03-01T10:01:30Z"}
    return {
        "task_name": task,
        "source": source,
        "task_checksum": task,
        "config": {"task": {"git_commit_id": "abc"}, "agent": agent, "job_id": "job-1"},
        "agent_info": {"name": agent["name"], "version": "1.0", "model_info": {"name": "m-1", "provider": "acme"}},
        "agent_result": dict(zip(names, tokens, strict=False)),
        "verifier_result": None if reward is None else {"rewards": rewards},
        "exception_info": error and {"exception_type": error, "exception_message": "it broke"},
        "started_at": "2026-03-01T10:00:00Z",
        "finished_at": "2026-03-01T10:05:00Z",
        "agent_execution": execution if has_started else None,
    } | fields


def write_job(directory, trials, *, planned_count=None, mean=None, recorded=(), job_id="job-1", **config):
    """Write each trial's `trajectory` to its own file. A job with a `planned_count` is unfinished."""
    for index, trial in enumerate(trials):
        name = f"{trial['task_name']}__{index:04}"
        if "trajectory" in trial:
            write_file(directory / name / "agent/trajectory.json", trial["trajectory"])
        result = {key: value for key, value in trial.items() if key != "trajectory"}
        write_file(directory / name / "result.json", {"trial_name": name} | result)
    datasets = [{"name": "bench", "version": "2.0"}]
    write_file(directory / "config.json", {"job_name": directory.name, "agents": [{}], "datasets": datasets} | config)
    result = {
        "id": job_id,
        "started_at": "2026-03-01T11:00:00",
        "finished_at": None if planned_count else "2026-03-01T12:00:00",
        "n_total_trials": planned_count or len(trials),
        "stats": {"evals": {"fixer__m-1__bench": {"metrics": list(recorded) if mean is None else [{"mean": mean}]}}},
    }
    write_file(directory / "result.json", result)
    return directory


def build_tb_trial(task, resolved, attempt=1, **fields):
    return {
        "trial_name": f"{task}.{attempt}-of-2.nightly",
        "task_id": task,
        "is_resolved": resolved,
        "failure_mode": "unset",
        "parser_results": {"test_it": "passed" if resolved else "failed"},
        "total_input_tokens": 100,
        "total_output_tokens": 10,
        "agent_started_at": "2025-08-01T10:00:00+00:00",
        "agent_ended_at": "2025-08-01T10:00:20+00:00",
    } | fields


def write_tb_run(directory, trials, *, listed_count=None, arguments=(), **metadata):
    """Only the first `listed_count` trials are in the run's own results file."""
    for trial in trials:
        write_file(directory / trial["task_id"] / trial["trial_name"] / "results.json", trial)
    pass_count = sum(bool(trial["is_resolved"]) for trial in trials[:listed_count])
    results = {
        "id": "r-1",
        "results": trials[:listed_count],
        "n_resolved": pass_count,
        "accuracy": pass_count / len(trials[:listed_count]),
    }
    write_file(directory / "results.json", results)
    write_file(directory / "tb.lock", {"created_at": "2025-08-01T09:59:00", "invocation": {"args": list(arguments)}})
    default_metadata = {
        "run_id": "nightly",
        "uuid": "u-1",
        "dataset_name": "core",
        "dataset_version": "0.1.1",
        "dataset_size": len({trial["task_id"] for trial in trials}),
        "n_attempts": 1,
        "agent_name": "terminus",
        "model_name": "acme/m-1",
        "start_time": "2025-08-01T09:59:00+00:00",
    }
    write_file(directory / "run_metadata.json", default_metadata | metadata)
    return directory
