import csv
import io
import json
import tracemalloc

from tests.support.factories import build_attempt, build_run_payload

SECRET = "sk-proj-" + "a1B2c3D4" * 4


def read_rows(api, **params):
    return [
        json.loads(line) for line in api.request("GET", "attempts", dataset="pinch", **params).getvalue().splitlines()
    ]


def test_rows_are_flat_and_have_same_keys(api):
    failure = {"blame": "infrastructure", "message": "disk full \ud800"}
    api.ingest(build_run_payload(traces=[build_attempt("a", None, failure=failure)], day=1))
    attempt = build_attempt("a", usage={"usd": 0.5, "seconds": 2}, tags={"level": "easy"}, rating="great")
    run = api.ingest(build_run_payload(traces=[attempt], model="m", version="2", day=2))

    newest, oldest = read_rows(api)
    assert newest == {
        "scorecardId": run["id"], "createdAt": "2026-01-02T12:00:00+00:00", "dataset": "pinch", "datasetVersion": "1",
        "harness": "codex", "harnessVersion": "2", "variant": None, "model": "m", "system": False, "estimated": False,
        "caseId": "a", "trial": 0, "passed": True, "score": 1, "usd": 0.5, "tokens": None, "seconds": 2,
        "toolCalls": None, "rating": "great", "blame": None, "failure": None, "metric.ok": 1, "tag.level": "easy",
    }  # fmt: skip
    assert oldest.keys() == newest.keys()
    assert (oldest["passed"], oldest["usd"], oldest["failure"]) == (None, None, "disk full ?")
    assert read_rows(api, outcome="errored") == [oldest]
    assert api.get(f"scorecards/{run['id']}/attempt", caseId="a")["tags"] == {"level": "easy"}


def test_csv_cells_stay_text_with_credentials_masked(api, everdict):
    failure = {"blame": "agent", "message": f'@x,"y"\n{SECRET}'}
    attempt = build_attempt("=1+1", -2.0, failure=failure, tags={"a": "+b", "url": SECRET})
    api.ingest(build_run_payload(traces=[attempt, build_attempt(SECRET, 1.0)], harness="-h"))

    text = api.request("GET", "attempts", dataset="pinch", format="csv").getvalue().decode()
    row, _ = csv.DictReader(io.StringIO(text))
    assert (row["caseId"], row["harness"], row["tag.a"], row["score"], row["usd"]) == (
        "'=1+1",
        "'-h",
        "'+b",
        "-2.0",
        "",
    )
    assert row["failure"].startswith('\'@x,"y"\n[masked:')
    assert "a1B2" not in text + str(read_rows(api))
    assert everdict("attempts", "pinch", "--format", "csv").stdout == text


def test_hidden_runs_and_excluded_cases_are_counted(api):
    api.ingest(build_run_payload("10"))
    api.ingest(build_run_payload("10", hidden=True))
    api.request("PATCH", "datasets/pinch", {"excludedCases": {"c001": "broken"}})
    assert [row["caseId"] for row in read_rows(api)] == ["c000"]
    assert api.request("GET", "attempts", dataset="pinch")["Everdict-Excluded"] == "hidden=1, cases=1"


def test_memory_does_not_grow_with_run_count(api):
    def measure_peak_bytes(added_run_count):
        for _ in range(added_run_count):
            api.ingest(build_run_payload("10" * 50))
        response = api.request("GET", "attempts", dataset="pinch")
        tracemalloc.start()
        row_count = sum(chunk.count(b"\n") for chunk in response.streaming_content)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return row_count, peak_bytes

    (small_count, small_peak), (large_count, large_peak) = measure_peak_bytes(50), measure_peak_bytes(100)
    assert (small_count, large_count) == (5000, 15_000)
    assert large_peak < 1.5 * small_peak
