"""Runs `true` once for each sample with Inspect AI: `python inspect_commands.py SAMPLE_COUNT JOB_COUNT`."""

import sys
from typing import Any

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import solver
from inspect_ai.util import subprocess


def run_command() -> Any:
    async def solve(state: Any, generate: Any) -> Any:
        state.metadata["passed"] = (await subprocess(["true"])).success  # without the overhead of a sandbox
        return state

    return solve


def score_exit_code() -> Any:
    async def score(state: Any, target: Any) -> Any:
        return Score(value=state.metadata["passed"])

    return score


sample_count, job_count = map(int, sys.argv[1:])
samples = [Sample("", id=index + 1) for index in range(sample_count)]
task = Task(samples, solver=solver(run_command)(), scorer=scorer(metrics=[accuracy()])(score_exit_code)())
(log,) = eval(task, model="mockllm/model", display="none", max_samples=job_count, max_subprocesses=job_count)
if log.status != "success" or log.results.completed_samples != sample_count:
    sys.exit(f"Inspect's evaluation failed: {log.error}")
