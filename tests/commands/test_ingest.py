import gzip
import itertools
import json

import pytest

from everdict.core.errors import UnavailableError
from everdict.core.limits import LIMITS
from scorecards.models import Scorecard
from scorecards.pipeline import upload
from scorecards.pipeline.backends import LocalBackend
from tests.support.factories import build_run_payload, get_metric_summary


@pytest.fixture
def write_run_file(tmp_path):
    """Return a function that writes bytes or a JSON value to run.json, and returns the path."""

    def write_file(content):
        path = tmp_path / "run.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return write_file


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(upload, "MAX_CHUNK_BYTES", 300)


def encode_json_lines(values):
    return "\n".join(map(json.dumps, values))


def test_same_run_in_any_encoding_is_imported_once(api, everdict, write_run_file):
    text = json.dumps(build_run_payload("10"), indent=1)
    contents = [
        text.encode(),
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
        gzip.compress(text.encode()),
    ]
    outcomes = [everdict("ingest", write_run_file(content)).stdout.split()[0] for content in contents]
    assert outcomes == ["imported", "unchanged", "unchanged", "unchanged"]
    assert api.get_row_values("score", "runs") == [(0.5, 1)]


@pytest.mark.parametrize("encode", [json.dumps, encode_json_lines])
def test_invalid_run_in_multi_run_file_is_reported_and_others_are_imported(api, everdict, write_run_file, encode):
    payloads = [build_run_payload("1"), build_run_payload(day=99), build_run_payload("0")]
    result = everdict("ingest", write_run_file(encode(payloads).encode()))
    assert result.exit_code == 1
    assert " 2: createdAt" in result.stderr
    assert len(api.list_runs()) == 2


def test_options_supply_missing_dataset_and_harness(api, everdict, write_run_file):
    path = write_run_file({"traces": build_run_payload()["traces"]})
    assert "(see --dataset and --harness)" in everdict("ingest", path).stderr

    for harness in ("@acme/agent@2", "other"):
        everdict("ingest", path, "--dataset", "pinch@3", "--harness", harness, "--model", "m", "--variant", "v")
    assert [(run["dataset"]["version"], *run["harness"].values()) for run in api.list_runs()] == [
        ("3", "other", "unversioned", "v", "m", False),
        ("3", "@acme/agent", "2", "v", "m", False),
    ]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        pytest.param(b"", "is empty", id="empty"),
        pytest.param(b'{"dataset": {"id": "pi', "not valid JSON", id="truncated JSON"),
        pytest.param(b'{"hello": 1}', "not in a supported format", id="unknown JSON"),
        pytest.param(b"\x00\x01\x02\xfe", "not in a supported format", id="binary"),
        pytest.param(b"PK\x03\x04 truncated", "cannot be read", id="truncated zip"),
        pytest.param(
            gzip.compress(json.dumps(build_run_payload()).encode())[:-20], "cannot be read", id="truncated gzip"
        ),
        pytest.param(b"[" * 100_000, "JSON nesting", id="deep nesting"),
    ],
)
def test_invalid_file_is_reported_in_one_line(everdict, write_run_file, content, expected_message):
    result = everdict("ingest", write_run_file(content))
    error_line, total_line = result.stderr.splitlines()
    assert result.exit_code == 1
    assert "run.json" in error_line
    assert expected_message in error_line
    assert total_line == "1 refused"


def test_missing_path_and_directory_without_results_are_rejected(everdict, tmp_path):
    result = everdict("ingest", tmp_path / "absent", tmp_path)
    assert "absent: cannot be read: No such file" in result.stderr
    assert "contains no results" in result.stderr


def test_gzip_file_over_archive_limit_is_rejected(everdict, write_run_file, monkeypatch):
    monkeypatch.setattr(LIMITS, "archive_bytes", 100_000)
    path = write_run_file(gzip.compress(b"[" + b" " * 200_000))
    assert "EVERDICT_MAX_ARCHIVE_BYTES" in everdict("ingest", path).stderr


def test_dry_run_prints_score_and_stores_nothing(everdict, write_run_file):
    result = everdict("ingest", write_run_file(build_run_payload("10")), "--dry-run")
    assert "ok 50.0% on 2 cases" in result.stdout
    assert not Scorecard.objects.exists()


def test_different_controls_in_same_row_print_warning(api, everdict, write_run_file):
    def ingest_with_timeout(timeout, *options):
        return everdict("ingest", write_run_file(build_run_payload(controls={"timeout": timeout})), *options)

    ingest_with_timeout(1)
    assert "timeout differs; a variant separates them (see --variant)" in ingest_with_timeout(2).stderr
    assert ingest_with_timeout(3, "--variant", "slow").stderr == ""


def test_interrupted_chunked_upload_resumes(api, everdict, write_run_file, small_chunks, monkeypatch):
    path = write_run_file(build_run_payload([[True, False]] * 20, sourceId="s"))
    append_attempts, call_numbers = LocalBackend.append_attempts, itertools.count(1)

    def fail_third_append(*args):
        if next(call_numbers) == 3:
            raise UnavailableError("connection lost")
        append_attempts(*args)

    monkeypatch.setattr(LocalBackend, "append_attempts", fail_third_append)
    assert everdict("ingest", path).exit_code == 1
    assert api.list_runs()[0]["status"] == "running"

    assert [everdict("ingest", path).stdout.split()[0] for _ in range(2)] == ["imported", "unchanged"]
    (run,) = api.list_runs()
    assert (run["status"], run["attempts"], get_metric_summary(run)["passRate"]) == ("succeeded", 40, 0.5)

    result = everdict("ingest", write_run_file(build_run_payload("1" * 20, sourceId="s")))
    assert (result.stdout.split()[:2], api.list_runs()) == (["kept", run["id"]], [run])
    result = everdict("ingest", write_run_file(build_run_payload([[True, True]] * 20, sourceId="s")))
    assert result.stdout.split()[:2] == ["replaced", run["id"]]


def test_invalid_last_chunk_stores_nothing(api, everdict, write_run_file, small_chunks):
    original = api.ingest(build_run_payload("1" * 20, sourceId="s"))
    payload = build_run_payload("0" * 20, sourceId="s")
    payload["traces"][-1]["usage"] = {"inputTokens": 1, "cachedInputTokens": 2}
    assert "cachedInputTokens" in everdict("ingest", write_run_file(payload)).stderr
    assert api.list_runs() == [original]
    assert Scorecard.objects.count() == 1


def test_workspace_option_is_required_with_multiple_workspaces(workspace, other_api, everdict, write_run_file):
    path = write_run_file(build_run_payload())
    assert "--workspace: acme, rival" in everdict("ingest", path).stderr
    assert everdict("ingest", path, "--workspace", "rival").exit_code == 0
    assert len(other_api.list_runs()) == 1
