"""Compares Everdict's figures with those of jobs that Harbor's own code wrote."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.conftest import require_dependency
from tests.importers.helpers import parse_run

pytestmark = pytest.mark.peers


def run_harbor(directory, trials, metrics=("mean",)):
    """Return Everdict's reading of the job, and Harbor's statistics."""
    python = os.environ.get("HARBOR_PYTHON")
    require_dependency(python, "HARBOR_PYTHON does not name an interpreter that has harbor")
    arguments = [directory, json.dumps({"trials": trials, "metrics": metrics})]
    environment = os.environ | {"HARBOR_TELEMETRY": "off"}
    subprocess.run(
        [python, "-P", Path(__file__).with_name("harbor_peer.py"), *arguments], check=True, env=environment, timeout=120
    )
    return parse_run(directory), json.loads((directory / "result.json").read_bytes())["stats"]


def test_every_exception_type_is_scored_as_harbor_scores_it(tmp_path):
    parsed, stats = run_harbor(tmp_path, "every exception")
    (recorded,) = stats["evals"].values()
    summary = parsed.get_summary("reward")
    assert (summary.mean, summary.count) == pytest.approx((recorded["metrics"][0]["mean"], recorded["n_trials"]))
    assert [blame == "agent" for blame in parsed.list_blames()] == [
        passed is not None for passed in parsed.list_passed()
    ]
    usages = parsed.list_usages()
    assert sum(usage.tokens for usage in usages) == stats["n_input_tokens"] + stats["n_output_tokens"]
    assert {(usage.tool_calls, usage.cached_input_tokens) for usage in usages} == {(1, 400)}
    assert parsed.warnings == []


def test_samples_missing_rewards_and_other_metrics_match_harbor(tmp_path):
    rewards = [{"reward": 1, "style": 0.5}, {"reward": 1}, {"style": 0.25}, {"reward": 1, "style": 1}]
    trials = [(task, item, None) for task, item in zip("aabb", rewards, strict=True)]
    parsed, stats = run_harbor(tmp_path, trials, ["mean", "sum"])
    ((means, sums),) = (recorded["metrics"] for recorded in stats["evals"].values())
    assert {metric: parsed.get_summary(metric).mean for metric in means} == pytest.approx(means)
    assert {metric: parsed.get_summary(f"{metric}.sum").mean for metric in sums} == pytest.approx(sums)
    assert (parsed.run.dataset.size, parsed.scored.headline, parsed.warnings) == (2, "reward", [])
