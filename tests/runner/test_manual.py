"""Runs the commands of docs/running.md."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import PROJECT_ROOT
from tests.importers.helpers import write_file

MANUAL = (PROJECT_ROOT / "docs/running.md").read_text()


def list_scripts(heading):
    return re.findall(r"```sh\n(.*?)```", MANUAL.partition(heading)[2].partition("\n## ")[0], re.DOTALL)


@pytest.fixture
def run_script(site, tmp_path):
    programs = {
        "everdict": f'exec {sys.executable} -m everdict "$@"',
        "python3": f'exec {sys.executable} -S "$@"',
        "gh": f'cp "$5" {tmp_path}/posted-$3.md',
    }
    for name, command in programs.items():
        write_file(tmp_path / "bin" / name, f"#!/bin/sh\n{command}\n").chmod(0o755)
    shutil.copytree(PROJECT_ROOT / "examples", tmp_path / "examples")

    def run_in_shell(script, directory=tmp_path, **variables):
        environment = site.env | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"} | variables
        command = ["sh", "-e", "-c", script]
        return subprocess.run(command, check=False, cwd=directory, env=environment, capture_output=True, text=True)

    return run_in_shell


def test_example_shows_run_regression_and_early_stop(run_script):
    (script,) = list_scripts("# Running an evaluation")
    first, second, third = results = [run_script(command) for command in re.split(r"(?<!\\)\n", script.strip())]

    assert [result.returncode for result in results] == [0, 1, 1], first.stderr
    assert "120/120 attempts · 91.7% passed" in first.stdout
    assert "gate blocked\n  regressed:" in second.stdout
    assert "quotient" in second.stdout
    assert re.search(r"Forecast from \d\d of 120 cases: the gate blocks", third.stdout)


def test_ci_recipe_posts_gate_result_and_hides_pull_request(site, run_script, tmp_path):
    main_script, pull_request_script = list_scripts("## In CI")
    repository, key = tmp_path / "examples", site.create_key("member")
    with site.run_server() as server, server.create_client(key) as http:
        variables = {"EVERDICT_URL": server.url, "EVERDICT_KEY": key, "BRANCH": "feature", "PULL_REQUEST": "7"}
        result = run_script(main_script, repository, COMMIT="aaa111", **variables)
        assert result.returncode == 0, result.stderr
        agent_path = repository / "agent.py"
        agent_path.write_text(agent_path.read_text().replace("operator.truediv", "operator.floordiv"))

        result = run_script(pull_request_script, repository, COMMIT="bbb222", **variables)

        assert result.returncode == 1, result.stderr
        candidate, _ = http.get("scorecards").json()["results"]
        assert (candidate["hidden"], candidate["metadata"]) == (True, {"branch": "feature", "commit": "bbb222"})
        comment = (tmp_path / "posted-7.md").read_text()
        assert comment.startswith("### Everdict gate blocked")
        assert f"({server.url}/default/scorecards/{candidate['id']})" in comment
