"""Large inputs whose memory use must follow their own size, under a cap of 2 GB."""

import gzip
import json
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.factories import build_attempt, build_run_payload

pytestmark = [pytest.mark.long, pytest.mark.skipif(sys.platform != "linux", reason="prlimit requires Linux")]

MEGABYTE = 2**20


@pytest.fixture
def capped_server(site):
    key = site.create_key()
    with site.run_server() as server, server.create_client(key) as http:
        psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_DATA, (2048 * MEGABYTE,) * 2)
        http.timeout = 300
        yield server, http


def get_peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def test_500_rows_without_a_common_case_take_under_400_mb(capped_server):
    server, http = capped_server
    for row_index in range(500):
        attempts = [build_attempt(f"{row_index}-{index}", index < row_index) for index in range(500)]
        http.post("scorecards/ingest", json=build_run_payload(harness=f"h{row_index}", traces=attempts))
    for path, params in (("leaderboard", {}), ("leaderboard", {"window": "mean", "k": 1}), ("overview", {})):
        rows = http.get(f"scorecards/{path}", params={"dataset": "pinch", "ranges": True} | params).json()["rows"]
        assert (len(rows), rows[0]["rankRange"][0], rows[-1]["rankRange"][1]) == (500, 1, 500)
    for path in ("trend", "metrics", "effects", "cases"):
        assert http.get(f"scorecards/{path}", params={"dataset": "pinch"}).status_code in (200, 413), path
    assert get_peak_memory(server) < 400 * MEGABYTE


def test_500_sparse_metrics_of_200_000_attempts_are_stored_sparsely(site, capped_server):
    server, http = capped_server
    attempts = [build_attempt(index, 0.5, f"m{index % 500}") for index in range(200_000)]
    run = http.post("scorecards/ingest", json=build_run_payload(traces=attempts)).json()
    assert {summary["count"] for summary in run["summary"]} == {400}
    assert http.get(f"scorecards/{run['id']}/results").json()["count"] == 200_000
    assert get_peak_memory(server) < 500 * MEGABYTE
    script = "from scorecards.models import RunBlob; print(sum(len(blob.data) for blob in RunBlob.objects.all()))"
    assert int(site.run_command("shell", "-v0", "-c", script)) < 4 * MEGABYTE


@pytest.mark.parametrize("filler", [b" ", b"\n"], ids=["one line", "many lines"])
def test_gzip_file_of_1_8_gib_is_rejected_and_the_next_file_is_imported(site, tmp_path, filler):
    (tmp_path / "large.json.gz").write_bytes(gzip.compress(b"[{") + gzip.compress((b" " * 1023 + filler) * 2**16) * 29)
    (tmp_path / "small.json").write_text(json.dumps(build_run_payload()))
    site.program = ["prlimit", f"--data={2048 * MEGABYTE}", *site.program]
    output = site.run_command("ingest", "large.json.gz", "small.json", exit_code=1)
    assert "EVERDICT_MAX_FILE_BYTES" in output
    assert "1 refused, 1 imported" in output
