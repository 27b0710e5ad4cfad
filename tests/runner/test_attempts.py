"""How one attempt is executed and scored."""

import json
import os
import sys
import tracemalloc

import pytest

from runner import processes
from tests.importers.helpers import write_file
from tests.runner.helpers import is_running, read_lines, wait_until


def get_verdicts(attempts):
    return {case_id: attempt["verdict"] for case_id, attempt in attempts.items()}


def test_check_decides_before_expected_and_expected_before_exit_code(run_cases, get_attempts):
    cases = [
        {"id": "check passes", "input": "echo a; touch b; exit 1", "expected": "z", "check": "test -f b && grep -q a"},
        {"id": "check fails", "input": "echo a", "expected": "a", "check": ["false"]},
        {"id": "output equal", "input": "echo ' 5 '; exit 1", "expected": 5},
        {"id": "output differs", "input": "echo 6", "expected": 5},
        {"id": "empty output differs", "input": "echo 6", "expected": ""},
        {"id": "exit 0", "input": "true", "tags": {"topic": "t"}},
        {"id": "exit 7", "input": "echo first >&2; echo KeyError >&2; exit 7"},
        {"id": "no grader", "input": "true", "check": ["no-such-grader"]},
        {"id": "no solution", "input": "true", "check": ["./solution"]},
    ]
    attempts = get_attempts(run_cases(cases, ["sh"], "--jobs", 3, "--metric", "solved"))

    passing = {"check passes", "output equal", "exit 0"}
    assert get_verdicts(attempts) == {case["id"]: case["id"] in passing for case in cases} | {"no grader": None}
    assert attempts["exit 7"]["failure"] == {"blame": "agent", "message": "exit status 7: KeyError"}
    assert attempts["no grader"]["failure"]["blame"] == "grader"
    assert attempts["output differs"]["scores"] == [
        {"metric": "solved", "pass": False, "detail": "expected: 5\noutput: 6"}
    ]
    assert attempts["exit 0"]["usage"].keys() == {"seconds"}


def test_case_text_never_becomes_command_or_check_argument(run_cases, get_attempts, tmp_path):
    marker = tmp_path / "marker"
    texts = [f"$(touch {marker})", f"'; touch {marker} #", f"`touch {marker}`", "--version", "{id} {model} \\1"]
    cases = [{"id": text, "input": text, "expected": f"<{text}><m>"} for text in texts]
    cases += [
        {"id": f"{text} shell", "input": text, "check": "test $# = 0 && echo {input} {id} | grep -qx '.input. .id.'"}
        for text in texts
    ]
    cases.append({"id": "list", "input": "--version", "check": ["cat", "{input}"]})  # `cat --version` would pass

    attempts = get_attempts(run_cases(cases, ["printf", "<%s>", "{input}", "{model}"], "--model", "m"))

    assert get_verdicts(attempts) == {case["id"]: case["id"] != "list" for case in cases}
    assert not marker.exists()
    assert "program must not contain" in run_cases(cases, ["{input}"]).stderr


def test_separator_and_options_after_it_reach_the_harness(run_cases, get_attempts):
    cases = [{"id": "a", "input": "x", "expected": "--jobs --help -- x"}]
    assert get_attempts(run_cases(cases, ["echo", "--jobs", "--help", "--", "{input}"]))["a"]["verdict"]


def test_harness_and_check_receive_no_credentials(run_cases, get_attempts, monkeypatch):
    for name in ("EVERDICT_KEY", "DATABASE_URL", "EVERDICT_SECRET_KEY", "OTEL_EXPORTER_OTLP_HEADERS"):
        monkeypatch.setenv(name, "withheld-value")
    monkeypatch.setenv("MODEL_SETTING", "inherited-value")
    script = 'env | grep -q inherited-value && ! env | grep -q withheld-value && test "$EVERDICT_CASE_ID" = $0'
    cases = [{"id": "harness"}, {"id": "check", "check": ["sh", "-c", script, "check"]}]
    assert get_verdicts(get_attempts(run_cases(cases, ["sh", "-c", script, "{id}"]))) == {
        "check": True,
        "harness": True,
    }


def test_each_attempt_has_its_own_copy_of_files(run_cases, api, tmp_path):
    original = write_file(tmp_path / "repository/src/a.txt", "A")
    (tmp_path / "repository/link").symlink_to("src/a.txt")
    cases = [
        {"id": "directory", "files": "repository", "input": "link", "expected": "A"},
        {"id": "list", "files": ["repository/src/a.txt"], "input": "repository/src/a.txt", "expected": "A"},
        {"id": "inline", "files": {"x/b.txt": "B"}, "input": "x/b.txt", "expected": "B"},
    ]
    script = 'cat "$0"; echo changed >> "$0"; pwd >> "$1"'
    run_cases(cases, ["sh", "-c", script, "{input}", tmp_path / "directories"], "--trials", 2)

    assert api.get_leaderboard("d")["rows"][0]["score"] == 1
    assert original.read_text() == "A"
    directories = set(read_lines(tmp_path / "directories"))
    assert len(directories) == 6
    assert not any(map(os.path.exists, directories))


@pytest.mark.parametrize(
    "files",
    ["..", "/a", ["../a"], ["a/../../b"], {"../a": ""}, {"/a": ""}, ["up"], "escaping", "absolute", ["missing"]],
    ids=str,
)
def test_files_outside_their_directory_are_rejected(run_cases, api, tmp_path, files):
    (tmp_path / "up").symlink_to("..")
    for name, target in (("escaping", "../cases.jsonl"), ("absolute", tmp_path / "absolute/a")):
        write_file(tmp_path / name / "a", "")
        (tmp_path / name / "link").symlink_to(target)
    result = run_cases([{"id": "a", "files": files}], ["true"])
    assert result.exit_code == 2
    assert "cases.jsonl: line 1: files: " in result.stderr
    assert api.list_runs() == []


def test_script_is_found_in_current_directory_unless_case_provides_it(run_cases, get_attempts, tmp_path, monkeypatch):
    monkeypatch.chdir(write_file(tmp_path / "agent.sh", "echo mine").parent)
    cases = [{"id": "a", "expected": "mine"}, {"id": "b", "files": {"agent.sh": "echo its"}, "expected": "its"}]
    assert get_verdicts(get_attempts(run_cases(cases, ["sh", "agent.sh"]))) == {"a": True, "b": True}


def test_timeout_and_exit_leave_no_process(run_cases, get_attempts, tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "TERMINATION_GRACE_SECONDS", 0.2)
    pid_path = tmp_path / "pids"
    record = f"echo $! $$ >> {pid_path}"
    new_session = f"{sys.executable} -S -c 'import os, time; os.setsid(); time.sleep(60)'"
    cases = [
        {"id": "ignores SIGTERM", "input": f"trap '' TERM; sleep 60 & {record}; wait"},
        {"id": "new session", "input": f"{new_session} & {record}; wait"},
        {"id": "closed output", "input": f"exec >&- 2>&-; sleep 60 & {record}; wait"},
        {"id": "slow check", "input": "true", "check": f"sleep 60 & {record}; wait"},
        {"id": "background", "input": f"sleep 60 & {record}"},
    ]
    attempts = get_attempts(run_cases(cases, ["sh", "-c", "{input}"], "--timeout", 1, "--jobs", 5))

    assert get_verdicts(attempts) == {case["id"]: case["id"] == "background" for case in cases}
    assert attempts["new session"]["failure"] == {"blame": "agent", "message": "timed out after 1 s"}
    assert len(read_lines(pid_path)) == 10
    wait_until(lambda: not any(map(is_running, read_lines(pid_path))), timeout_seconds=5)


def test_large_and_binary_output_is_bounded(run_cases, get_attempts, monkeypatch):
    monkeypatch.setattr(processes, "MAX_STDOUT_BYTES", 2**18)
    script = "echo first; head -c 100000000 /dev/zero; head -c 9000000 /dev/urandom >&2; printf '\\377last'"
    cases = [{"id": "a", "input": "unread" * 100_000, "check": "tail -c 4 | grep -q last"}]
    run_cases([{"id": "a"}], ["true"])  # so that imports are not measured
    tracemalloc.start()
    result = run_cases(cases, ["sh", "-c", script])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    attempt = get_attempts(result)["a"]
    assert attempt["verdict"] is True
    assert "output: first" in attempt["scores"][0]["detail"]
    assert len(json.dumps(attempt)) < 60_000
    assert peak_bytes < 20 * 2**20


def test_command_that_cannot_start_fails_run(run_cases, api):
    result = run_cases([{"id": "a"}, {"id": "b"}], ["no-such-agent"])
    (run,) = api.list_runs()
    assert (result.exit_code, run["status"], run["attempts"]) == (2, "failed", 0)
    assert run["error"] == "cannot start 'no-such-agent' for case 'a': No such file or directory"


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        ([], [], "lists no cases"),
        ([{"input": "x"}], [], "line 1: id: is required"),
        ([{"id": 1}, {"id": "1"}], [], "line 2: id: '1' appears twice"),
        ([{"id": "a", "answer": "x"}], [], "answer: is not a known field"),
        ([{"id": "a", "check": []}], [], "line 1: check: "),
        ([{"id": "a", "input": "\0"}], [], "cannot contain NUL"),
        pytest.param(
            [{"id": "a"}, {"id": "b", "input": "é" * 2**16}],
            [],
            "case 'b': an argument has 131,072 bytes",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's"),
        ),
        ([{"id": "a"}], ["--shard", "0/3"], "must be I/N"),
        ([{"id": "a"}], ["--shard", "1/3"], "requires the same --source-id"),
        ([{"id": "a"}], ["--timeout", "nan"], "must be a positive number"),
        ([{"id": "a"}], ["--early-stop"], "requires --baseline"),
        ([{"id": "a"}], ["--max-loss", "2%"], "--max-loss: requires --baseline"),
        ([{"id": "a"}], ["--baseline", "missing"], "missing has no run"),
        ([{"id": "off-roster"}], [], "is not on the roster of d@1"),
    ],
)
def test_invalid_input_is_rejected_before_any_attempt(run_cases, api, tmp_path, cases, options, message):
    api.post("datasets", {"id": "d", "rosters": {"1": ["a"]}})
    result = run_cases(cases, ["touch", tmp_path / "marker", "{input}"], *options)
    assert result.exit_code
    assert message in result.stderr
    assert not (tmp_path / "marker").exists()
    assert api.list_runs() == []
