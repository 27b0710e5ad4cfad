import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults.helpers import assert_database_is_consistent, build_traced_run, list_all_runs
from tests.support.factories import build_attempt, build_run_payload

WRITER_COUNT = 16


@pytest.fixture
def http(site):
    """A client of a server with two workers. Teardown checks the server's log and database."""
    key = site.create_key()
    with site.run_server("--workers", 2) as server, server.create_client(key) as client:
        yield client
    assert "Error" not in server.log_path.read_text()
    assert_database_is_consistent(site)


def run_concurrently(function):
    """Call `function(writer_index)` from WRITER_COUNT threads at once, and return the results."""
    barrier = threading.Barrier(WRITER_COUNT)

    def call_after_barrier(writer_index):
        barrier.wait()
        return function(writer_index)

    with ThreadPoolExecutor(WRITER_COUNT) as executor:
        return list(executor.map(call_after_barrier, range(WRITER_COUNT)))


def count_statuses(responses):
    return dict(Counter(response.status_code for response in responses))


def test_concurrent_conflicting_writes_are_serialized(http):
    def post_concurrently(path, build_body, headers=None):
        return run_concurrently(lambda index: http.post(path, json=build_body(index), headers=headers))

    # The same idempotency key and the same body.
    responses = post_concurrently("scorecards/ingest", lambda _: build_run_payload(), {"Idempotency-Key": "first"})
    assert count_statuses(responses) == {201: 1, 200: 15}
    assert len({response.json()["id"] for response in responses}) == 1

    # The same idempotency key and different bodies.
    responses = post_concurrently("scorecards/ingest", build_traced_run, {"Idempotency-Key": "second"})
    assert count_statuses(responses) == {201: 1, 409: 15}

    # The same source id and different bodies.
    responses = post_concurrently("scorecards/ingest", lambda index: build_traced_run(index, sourceId="s"))
    assert count_statuses(responses) == {201: 1, 200: 15}

    # Different rosters for a new dataset.
    responses = post_concurrently(
        "scorecards/ingest",
        lambda index: build_run_payload(traces=[build_attempt(index)], dataset={"id": "new", "cases": [index]}),
    )
    assert count_statuses(responses) == {201: 1, 400: 15}

    # Appending to one live run, then finishing it as both succeeded and failed.
    run_id = http.post("scorecards", json={"dataset": {"id": "live"}, "harness": {"id": "h"}}).json()["id"]
    responses = post_concurrently(f"scorecards/{run_id}/results", lambda index: {"traces": [build_attempt(index)]})
    assert count_statuses(responses) == {200: 16}
    responses = post_concurrently(f"scorecards/{run_id}/finish", lambda index: {"error": "x" if index % 2 else None})
    assert count_statuses(responses) == {200: 8, 409: 8}

    assert http.get(f"scorecards/{run_id}").json()["cases"] == 16
    assert len(list_all_runs(http)) == 5


@pytest.mark.long
def test_reads_during_concurrent_writes_all_succeed(http):
    writes_finished = threading.Event()
    read_paths = [
        "scorecards/leaderboard?dataset=pinch&ranges=true",
        "scorecards/leaderboard?dataset=pinch&window=mean",
        "scorecards/trend?dataset=pinch",
        "scorecards/metrics?dataset=pinch",
    ]

    def collect_read_statuses(path):
        statuses = set()
        while not writes_finished.is_set():
            statuses.add(http.get(path).status_code)
        return statuses

    def write_runs(writer_index):
        """Ingest 25 runs and delete 5 of them. The first writer also runs a backfill."""
        for step in range(25):
            run = http.post("scorecards/ingest", json=build_traced_run(writer_index + step)).raise_for_status().json()
            if step % 5 == 0:
                http.delete(f"scorecards/{run['id']}").raise_for_status()
            if writer_index == 0 and step % 10 == 0:
                http.post("scorecards/backfill-models?recompute=true").raise_for_status()

    with ThreadPoolExecutor(len(read_paths)) as executor:
        readers = [executor.submit(collect_read_statuses, path) for path in read_paths]
        try:
            run_concurrently(write_runs)
        finally:
            writes_finished.set()

    assert [reader.result() for reader in readers] == [{200}] * len(read_paths)
    rows = http.get("scorecards/leaderboard?dataset=pinch").json()["rows"]
    assert sum(row["runs"] for row in rows) == WRITER_COUNT * 20
