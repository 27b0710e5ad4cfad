import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.conftest import require_dependency
from tests.importers.helpers import get_attempt, list_attempts
from tests.support.factories import get_metric_summary

pytestmark = pytest.mark.peers


@pytest.mark.parametrize("log_format", ["eval", "json"])
def test_logs_written_by_real_inspect_are_imported(log_format, tmp_path, api, everdict):
    python = os.environ.get("PEERS_PYTHON")
    require_dependency(python, "PEERS_PYTHON does not name an interpreter that has inspect-ai")
    command = [python, "-P", Path(__file__).with_name("inspect_peer.py"), tmp_path / "logs", log_format]
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment, timeout=300)
    result = everdict("ingest", tmp_path / "logs")
    (run,), (failed_run,) = api.list_runs(dataset="sums"), api.list_runs(dataset="broken")

    assert result.exit_code == 0
    assert "as recorded" not in result.stderr
    assert (run["cases"], run["attempts"], run["dataset"]["size"], run["headline"]) == (3, 6, 4, "match")
    means = {"match": 2 / 3, "model_graded_qa": 1, "shape.short": 1, "shape.tone": 0.25, "tokens": 220, "tool_calls": 1}
    assert {metric: get_metric_summary(run, metric)["mean"] for metric in means} == pytest.approx(means)
    assert run["judgeModel"] == "mockllm/judge"
    assert (run["models"]["calls"], run["models"]["drift"]) == ({"mockllm/model": 12}, False)
    trace = get_attempt(api, run, 1)["trace"]
    kinds = [event["kind"] for event in trace if event["kind"] != "message"]
    assert kinds == ["llm_call", "tool_call", "tool_result", "llm_call", "llm_call"]
    assert [event["output"] for event in trace if event["kind"] == "tool_result"] == ["4" * 200]
    assert failed_run["status"] == "failed"
    assert "no sandbox" in failed_run["error"]
    assert list_attempts(api, failed_run)[0]["failure"]["blame"] == "infrastructure"

    runs = {run["dataset"]["id"]: run for run in api.list_runs() if run["status"] == "succeeded"}
    headlines = {task: get_metric_summary(run, run["headline"]) for task, run in runs.items()}
    expected_values = json.loads(output.splitlines()[-1])
    assert {task: summary["mean"] for task, summary in headlines.items()} == pytest.approx(expected_values)
    run_level_tasks = {task for task, summary in headlines.items() if summary.get("runLevel")}
    assert run_level_tasks == {"by-group", "custom", "categories"}
    assert runs["by-sample"]["headline"] == "lookup"
    assert runs["roles"]["models"]["calls"] == {"mockllm/model": 2}
