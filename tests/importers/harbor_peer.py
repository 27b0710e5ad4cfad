"""Writes a job with Harbor's own models, metrics and ATIF converter. Runs in the interpreter that has Harbor.

Arguments: the job's directory, and a JSON object with the other arguments of `write_job`.
"""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock
from uuid import uuid4

# Harbor is installed without the dependencies of these modules, which writing a job's files never calls.
for module in ("harbor_client", "harbor.tasks.client", "harbor.environments.factory"):
    sys.modules[module] = MagicMock()

from harbor.job_plan import JobPlan  # noqa: E402
from harbor.metrics.factory import MetricFactory  # noqa: E402
from harbor.models.job.config import JobConfig  # noqa: E402
from harbor.models.job.result import JobResult  # noqa: E402
from harbor.models.trajectories import Trajectory  # noqa: E402
from harbor.models.trial.config import TrialConfig  # noqa: E402
from harbor.models.trial.error_policy import ERROR_POLICIES  # noqa: E402
from harbor.models.trial.result import TrialResult  # noqa: E402
from harbor.utils.atif_conversion import write_converted_v2  # noqa: E402
from harbor.utils.trajectory_utils import compute_model_usage  # noqa: E402

NOW = datetime.now(UTC)
AGENT = {"name": "fixer", "model_name": "openai/gpt-5"}
TRAJECTORY = Trajectory(
    session_id="s-1",
    agent={"name": "fixer", "version": "1.0", "model_name": "gpt-5"},
    steps=[
        {"step_id": 1, "source": "user", "message": "List the files."},
        {
            "step_id": 2,
            "source": "agent",
            "message": "Listing.",
            "tool_calls": [{"tool_call_id": "c", "function_name": "sh", "arguments": {"command": "ls"}}],
            "observation": {"results": [{"source_call_id": "c", "content": "a.txt"}]},
            "metrics": {"prompt_tokens": 1000, "cached_tokens": 400, "completion_tokens": 100},
        },
    ],
)


def write_trial(directory, job_id, task, rewards, exception_type):
    config = TrialConfig(task={"name": f"demo/{task}", "ref": "1"}, agent=AGENT, job_id=job_id)
    usage = compute_model_usage(TRAJECTORY)
    exception = {"exception_message": "", "exception_traceback": "", "occurred_at": NOW}
    result = TrialResult(
        task_name=task,
        trial_name=config.trial_name,
        trial_uri=directory.as_uri(),
        task_id=config.task.get_task_id(),
        source="demo/bench",
        task_checksum=task,
        config=config,
        agent_info={"name": "fixer", "version": "1.0", "model_info": {"name": "gpt-5", "provider": "openai"}},
        agent_result=usage["gpt-5"].model_dump() | {"model_usage": usage},
        verifier_result=rewards and {"rewards": rewards},
        exception_info=exception_type and exception | {"exception_type": exception_type},
        started_at=NOW,
        agent_execution={"started_at": NOW, "finished_at": NOW},
    )
    trajectory_path = directory / config.trial_name / "agent/trajectory.json"
    trajectory_path.parent.mkdir(parents=True)
    trajectory_path.write_text(json.dumps(TRAJECTORY.to_json_dict()))
    write_converted_v2(trajectory_path)
    trajectory_path.unlink()
    (directory / config.trial_name / "result.json").write_text(result.model_dump_json())
    return result


def write_job(directory, trials, metrics):
    """`trials` is a list of [task, rewards, exception type], or "every exception"."""
    if trials == "every exception":
        trials = [(name, {"reward": index % 2}, name) for index, name in enumerate(ERROR_POLICIES)]
    config = JobConfig(
        n_samples=len(trials) // len({task for task, *_ in trials}),
        agents=[AGENT],
        datasets=[{"name": "demo/bench", "ref": "1"}],
        metrics=[{"type": metric} for metric in metrics],
    )
    job_id = uuid4()
    results = [write_trial(directory, job_id, *trial) for trial in trials]
    plan = SimpleNamespace(
        metrics={"demo/bench": [MetricFactory.create_metric(metric.type) for metric in config.metrics]},
        evals_key_for_result=JobPlan.evals_key_for_result,
    )
    stats = JobPlan.aggregate_stats(plan, results, n_total_trials=len(results))
    result = JobResult(id=job_id, started_at=NOW, finished_at=NOW, n_total_trials=len(results), stats=stats)
    (directory / "config.json").write_text(config.model_dump_json())
    (directory / "result.json").write_text(result.model_dump_json())


if __name__ == "__main__":
    write_job(Path(sys.argv[1]), **json.loads(sys.argv[2]))
