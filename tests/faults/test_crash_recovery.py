"""Servers and commands that are killed with SIGKILL while they write."""

import itertools
import json
import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.faults.helpers import CASE_COUNT, assert_database_is_consistent, build_traced_run, list_all_runs
from tests.support.postgres import find_free_port
from tests.support.servers import kill_process_group

pytestmark = pytest.mark.long

KILL_COUNT = 50
WRITER_COUNT = 4


class RetryingWriter:
    """Records runs until it is stopped, and retries each request until the server responds. Threads share it."""

    def __init__(self, http):
        self.http = http
        self.stop_event = threading.Event()
        self.acknowledged_run_ids = {}  # by run index
        self.transport_error_types = []
        self._run_indices = itertools.count()

    def write_runs(self):
        while not self.stop_event.is_set():
            run_index = next(self._run_indices)
            send_run = self._ingest_run if run_index % 3 else self._record_live_run
            self.acknowledged_run_ids[run_index] = send_run(build_traced_run(run_index), str(run_index))["id"]

    def wait_for_acknowledgment(self, timeout=30):
        initial_count, deadline = len(self.acknowledged_run_ids), time.monotonic() + timeout
        while len(self.acknowledged_run_ids) == initial_count and time.monotonic() < deadline:
            time.sleep(0.01)
        assert len(self.acknowledged_run_ids) > initial_count, f"no run was acknowledged within {timeout} seconds"

    def _ingest_run(self, payload, idempotency_key):
        return self._post_with_retries("scorecards/ingest", payload, idempotency_key)

    def _record_live_run(self, payload, idempotency_key):
        attempts = payload.pop("traces")
        run_id = self._post_with_retries("scorecards", payload, idempotency_key)["id"]
        for batch in itertools.batched(attempts, CASE_COUNT // 2):
            self._post_with_retries(f"scorecards/{run_id}/results", {"traces": batch}, idempotency_key)
        return self._post_with_retries(f"scorecards/{run_id}/finish", {}, idempotency_key)

    def _post_with_retries(self, path, body, idempotency_key):
        headers = {"Idempotency-Key": idempotency_key}
        for _ in range(2000):
            try:
                return self.http.post(path, json=body, headers=headers).raise_for_status().json()
            except httpx2.TransportError as error:
                self.transport_error_types.append(type(error))
                time.sleep(0.05)
        raise AssertionError(f"no response to POST {path}: the server did not restart")


def test_killing_server_during_ingest_loses_and_duplicates_no_run(site):
    key, port, rng = site.create_key(), find_free_port(), random.Random(0)
    http = httpx2.Client(
        base_url=f"http://127.0.0.1:{port}/api/", headers={"Authorization": f"Bearer {key}"}, timeout=60
    )
    writer = RetryingWriter(http)

    with http, ThreadPoolExecutor(WRITER_COUNT) as executor:
        futures = [executor.submit(writer.write_runs) for _ in range(WRITER_COUNT)]
        try:
            for _ in range(KILL_COUNT):
                with site.run_server(port=port):  # leaving the block kills the server
                    writer.wait_for_acknowledgment()
                    time.sleep(rng.uniform(0, 0.2))
        finally:
            writer.stop_event.set()
        with site.run_server(port=port):
            for future in futures:
                future.result()
            runs = list_all_runs(http)

    interrupted_count = sum(error_type is not httpx2.ConnectError for error_type in writer.transport_error_types)
    assert interrupted_count >= KILL_COUNT, "too few requests were in progress when the server was killed"
    stored_run_ids = sorted((int(run["controls"]["index"]), run["id"]) for run in runs)
    assert stored_run_ids == sorted(writer.acknowledged_run_ids.items())
    assert {(run["status"], run["attempts"]) for run in runs} == {("succeeded", CASE_COUNT)}
    assert_database_is_consistent(site)


def kill_until_complete(site, *arguments, after_kill):
    """Run a command repeatedly, and kill it after a longer timeout each time, until it completes."""
    for kill_count in range(200):
        process = site.start_command(*arguments, stdout=subprocess.DEVNULL)
        try:
            exit_code = process.wait(0.4 + 0.07 * kill_count)
        except subprocess.TimeoutExpired:
            kill_process_group(process)
            after_kill()
        else:
            assert exit_code == 0
            assert kill_count > 1, f"{arguments[0]} completed too soon to be interrupted"
            return
    raise AssertionError(f"{arguments[0]} did not complete")


def test_killed_import_export_and_backfill_complete_when_rerun(site, tmp_path):
    payloads = [build_traced_run(0, case_count=600, text="y" * 50_000), *map(build_traced_run, range(1, 300))]
    (tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, payloads)))

    site.run_command("workspace", "create", "default")  # test_migration_crash.py covers a kill during the first start
    kill_until_complete(site, "ingest", "runs.jsonl", after_kill=lambda: assert_database_is_consistent(site))
    assert site.run_command("ingest", "runs.jsonl").endswith("\n300 unchanged\n")

    site.run_command("export", "all.jsonl")
    expected_export = (tmp_path / "all.jsonl").read_bytes()

    def assert_export_is_unchanged():
        assert (tmp_path / "all.jsonl").read_bytes() == expected_export

    kill_until_complete(site, "export", "all.jsonl", after_kill=assert_export_is_unchanged)
    assert_export_is_unchanged()

    site.env["EVERDICT_MODEL_VENDORS"] = "acme"
    kill_until_complete(site, "backfill_models", "--recompute", after_kill=lambda: assert_database_is_consistent(site))
    assert site.run_command("backfill_models", "--recompute") == "default: scanned 300, updated 0\n"
    leaderboard = json.loads(site.run_command("leaderboard", "pinch", "--json", "--model", "m1"))
    assert sum(row["runs"] for row in leaderboard["rows"]) == 100
