"""Interruptions and shards."""

import errno
import itertools
import json
import re
import signal
import subprocess
from collections import Counter

import pytest

from everdict.core.errors import UnavailableError
from runner.processes import ProcessRunner
from scorecards.pipeline.backends import LocalBackend
from tests.importers.helpers import to_json_lines, write_file
from tests.runner.helpers import build_cases, is_running, read_lines, wait_until
from tests.support.servers import Site

# The case named in the file `blocked` waits, with a child process, until that file is removed.
AGENT = """
if grep -qsx "$EVERDICT_CASE_ID" "$0/blocked"; then
  while [ -e "$0/blocked" ]; do sleep 0.05; done &
  echo $$ $! > "$0/pids"; wait; exit 1
fi
echo "$EVERDICT_CASE_ID" >> "$0/finished"
"""


def build_arguments(directory, *options):
    run_options = ["--dataset", "d@1", "--harness", "agent@1", "--json", *options]
    return ["run", directory / "cases.jsonl", *run_options, "--", "sh", "-c", AGENT, directory]


def start_blocked_run(site, directory, *options):
    site.env["TMPDIR"] = str(directory)
    process = site.start_command(*build_arguments(directory, *options), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    wait_until(lambda: read_lines(directory / "pids") or process.poll() is not None)
    return process


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda item: item.name)
def test_signal_loses_no_finished_attempt(site, tmp_path, signal_number):
    cases = build_cases(30)
    write_file(tmp_path / "cases.jsonl", to_json_lines(cases))
    write_file(tmp_path / "blocked", "c020")
    process = start_blocked_run(site, tmp_path)

    process.send_signal(signal_number)
    stdout, stderr = process.communicate(timeout=60)

    if signal_number != signal.SIGKILL:
        assert (process.returncode, json.loads(stdout)["attemptCount"]) == (128 + signal_number, 20)
        wait_until(lambda: not any(map(is_running, read_lines(tmp_path / "pids"))), timeout_seconds=5)
        assert not list(tmp_path.glob("everdict-*"))
    (tmp_path / "blocked").unlink()
    report = json.loads(site.run_command(*build_arguments(tmp_path, "--resume", re.match(r"Run (\S+)", stderr)[1])))
    assert (report["status"], report["attemptCount"]) == ("succeeded", 30)
    assert read_lines(tmp_path / "finished") == [case["id"] for case in cases]


def test_three_shards_fill_one_run_after_one_is_killed(site, tmp_path):
    cases, key = build_cases(60), site.create_key("member")
    write_file(tmp_path / "cases.jsonl", to_json_lines(cases))
    write_file(tmp_path / "blocked", "c031")  # in shard 2
    client_site = Site(tmp_path / "client", EVERDICT_KEY=key)
    with site.run_server() as server, server.create_client(key) as http:
        options = ["--url", server.url, "--source-id", "build-7", "--shard"]
        others = [
            client_site.start_command(*build_arguments(tmp_path, *options, shard, "--jobs", 2), stdout=subprocess.PIPE)
            for shard in ("1/3", "3/3")
        ]
        process = start_blocked_run(client_site, tmp_path, *options, "2/3")
        process.kill()
        process.communicate()
        assert [(json.loads(other.communicate()[0])["status"], other.returncode) for other in others] == [
            ("running", 0)
        ] * 2
        (tmp_path / "blocked").unlink()

        client_site.run_command(*build_arguments(tmp_path, *options, "2/3"))

        (run,) = http.get("scorecards").json()["results"]
        assert (run["status"], run["attempts"], run["summary"][0]["passRate"]) == ("succeeded", 60, 1)
    assert sorted(read_lines(tmp_path / "finished")) == [case["id"] for case in cases]
    assert not client_site.home.exists()


@pytest.mark.parametrize("order", list(itertools.permutations([1, 2, 3])), ids=str)
def test_last_shard_finishes_run_in_any_order(run_cases, api, tmp_path, order):
    def run_shard(number):
        options = ["--source-id", "s", "--shard", f"{number}/3", "--trials", 2]
        return run_cases(build_cases(7), ["sh", "-c", AGENT, tmp_path], *options).report["status"]

    assert [run_shard(number) for number in (order[0], *order, order[1])] == ["running"] * 3 + ["succeeded"] * 2
    assert [run["attempts"] for run in api.list_runs()] == [14]
    assert set(Counter(read_lines(tmp_path / "finished")).values()) == {2}


def test_attempts_that_finish_during_outage_are_stored_on_resume(run_cases, api, tmp_path, monkeypatch):
    def raise_error(*arguments):
        raise UnavailableError("no response")

    cases, command = [{"id": "a"}, {"id": "sk-ant-api03-" + "aB3" * 15}], ["sh", "-c", AGENT, tmp_path]
    with monkeypatch.context() as patch:
        patch.setattr(LocalBackend, "append_attempts", raise_error)
        result = run_cases(cases, command)
    (run,) = api.list_runs()
    assert (result.exit_code, run["attempts"]) == (2, 0)
    assert f"--resume {run['id']}" in result.stderr

    assert run_cases(cases, command, "--resume", run["id"]).report["status"] == "succeeded"
    assert len(read_lines(tmp_path / "finished")) == 2
    assert cases[1]["id"] not in json.dumps(api.get(f"scorecards/{run['id']}/progress"))


def test_resume_rejects_other_configuration_and_keeps_run_open(run_cases, api):
    cases = build_cases(4)
    run_id = run_cases(cases, ["true"], "--source-id", "s", "--shard", "1/2", "--trials", 2).report["scorecardId"]
    for other_cases, command, options, message in [
        (cases, "true", ["--trials", 2, "--model", "m"], "--model is m, but run"),
        (cases, "true", ["--trials", 2, "--timeout", 5], "--timeout is 5, but run"),
        (cases, "true", [], "has case 'c000', trial 1"),
        (cases[:3], "true", ["--trials", 2], "the file has 3 cases"),
        (cases, "no-such-agent", ["--trials", 2], "cannot start"),
    ]:
        assert message in run_cases(other_cases, [command], "--resume", run_id, *options).stderr
    assert run_cases(cases, ["true"], "--resume", run_id, "--trials", 2).report["attemptCount"] == 8


def test_shards_restart_failed_run(run_cases, api):
    def run_shard(shard, program):
        return run_cases(build_cases(4), [program], "--source-id", "s", "--shard", shard).exit_code

    assert [run_shard("1/2", "no-such-agent"), run_shard("2/2", "true"), run_shard("1/2", "true")] == [2, 0, 0]
    assert [(run["status"], run["attempts"]) for run in api.list_runs()] == [("succeeded", 4)]


def test_start_failure_after_an_attempt_fails_a_resumed_run(run_cases, api, tmp_path):
    cases, program = build_cases(4), tmp_path / "agent"
    run_id = run_cases(cases, ["true"], "--source-id", "s", "--shard", "1/2").report["scorecardId"]
    program.write_text('#!/bin/sh\nrm "$0"\n')
    program.chmod(0o700)
    assert run_cases(cases, [program], "--resume", run_id).exit_code == 2
    assert [(run["status"], run["attempts"]) for run in api.list_runs()] == [("failed", 3)]


def test_resource_exhaustion_keeps_run_open(run_cases, api, monkeypatch):
    def raise_error(*arguments):
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as patch:
        patch.setattr(ProcessRunner, "run_command", raise_error)
        assert run_cases(build_cases(2), ["true"]).exit_code == 2
    (run,) = api.list_runs()
    assert run_cases(build_cases(2), ["true"], "--resume", run["id"]).report["status"] == "succeeded"
