"""Work whose cost must follow its own size: sparse metrics, rows without shared cases, and deletion from a long row."""

import random

import pytest
from django.db.models.signals import post_init

from leaderboard.domain import score_matrix
from scorecards.domain import columns
from scorecards.models import RunBlob, Scorecard
from tests.support.factories import build_attempt, build_run_payload


def build_sparse_run(harness):
    generator = random.Random(harness)
    attempts = [
        build_attempt(f"c{index // 2:03}", generator.choice([True, False, 0.5]), f"m{index % 40}")
        for index in range(400)
    ]
    return build_run_payload(harness=harness, traces=[*attempts, build_attempt("z", None, failure={"blame": "agent"})])


def test_sparse_metrics_are_small_and_give_the_same_responses(api, other_api, monkeypatch):
    def fetch_responses(client):
        run_ids = [client.ingest(build_sparse_run(harness))["id"] for harness in "ab"]
        client.request("PATCH", "datasets/pinch", {"excludedCases": {"c001": "broken"}})
        comparison = client.get("scorecards/diff", baseline=run_ids[0], candidate=run_ids[1], metric="m7")
        return [
            [run["summary"] for run in client.list_runs()],
            client.get(f"scorecards/{run_ids[0]}/results", sort="-m3")["results"],
            [comparison[field] for field in ("delta", "p", "metrics")],
        ]

    actual = fetch_responses(api)
    assert max(len(blob.data) for blob in RunBlob.objects.filter(name__startswith="metric:")) < 100
    monkeypatch.setattr(columns, "_MIN_ATTEMPTS_PER_SPARSE_SCORE", 10**9)
    assert actual == fetch_responses(other_api)


def ingest_rows_with_own_cases(api):
    for row_index in range(12):
        case_ids = [
            *(f"own-{row_index}-{index}" for index in range(60)),
            *(f"pair-{row_index // 2}-{index}" for index in range(20)),
        ]
        for trial in range(2):
            attempts = [
                build_attempt(case_id, index % 12 <= row_index * (row_index % 2) + trial)
                for index, case_id in enumerate(case_ids)
            ]
            api.ingest(build_run_payload(harness=f"h{row_index}", traces=attempts))


@pytest.mark.parametrize("window", ["latest", "mean"])
def test_omitting_unshared_cases_changes_no_rank_range(api, monkeypatch, window):
    ingest_rows_with_own_cases(api)
    expected = api.get_leaderboard(ranges=True, window=window, k=1)
    assert len({tuple(row["rankRange"]) for row in expected["rows"]}) > 1
    monkeypatch.setattr(score_matrix, "_MIN_SPARSE_CELLS", 0)
    monkeypatch.setattr(score_matrix, "_MAX_SPARSE_CELLS", 2000)  # the whole table has 10,080
    assert api.get_leaderboard(ranges=True, window=window, k=1) == expected
    monkeypatch.setattr(score_matrix, "_MAX_SPARSE_CELLS", 10)
    monkeypatch.setattr(score_matrix, "_MAX_CELLS_PER_SCORE", 1)
    assert api.request("GET", "scorecards/leaderboard", dataset="pinch", ranges=True).status_code == 413


def test_deleting_the_newest_run_reads_few_other_runs(api):
    run_ids = [api.ingest(build_run_payload("1100" if day % 2 else "1000", day=day))["id"] for day in range(1, 29)]
    loaded_runs = []

    def record_run(instance, **kwargs):
        loaded_runs.append(instance)

    post_init.connect(record_run, Scorecard)
    try:
        api.request("DELETE", f"scorecards/{run_ids[-1]}")
    finally:
        post_init.disconnect(record_run, Scorecard)
    assert len(loaded_runs) <= 10
    assert api.get_row_values("scorecardId", "runs") == [(run_ids[-2], 27)]
