"""No write shrinks a run without `replace`, and an acknowledged attempt is stored once, in its own run."""

import pytest

from tests.support.factories import build_attempt, build_llm_call, build_run_payload

STORED = build_run_payload("1" * 10, sourceId="nightly")
UNSCORED = build_attempt("c009", None, failure={"blame": "infrastructure"})
LESSER_COPIES = {
    "failed or is unfinished": build_run_payload("1" * 10, error="crashed"),
    "has 10 attempts, and this copy has 9": build_run_payload("0" * 9),
    "has 10 cases, and this copy has 5": build_run_payload([[True, False]] * 5),
    "scored 10 cases, and this copy scored 2": build_run_payload([True, True] + [None] * 8),
}


def send_whole_run(api, payload, **params):
    return api.post("scorecards/ingest", payload, **params)


def open_live_run(api, payload, **params):
    header = {name: value for name, value in payload.items() if name not in ("traces", "error")}
    return api.post("scorecards", header | {"sourceDigest": "changed"}, **params)


def send_live_run(api, payload, finish_body=None, **params):
    run_id = open_live_run(api, payload, **params).json()["id"]
    assert api.post(f"scorecards/{run_id}/results", {"traces": payload["traces"]}).status_code == 200
    return api.post(f"scorecards/{run_id}/finish", {"error": payload.get("error")} | (finish_body or {}))


@pytest.mark.parametrize("send_run", [send_whole_run, send_live_run])
@pytest.mark.parametrize("reason", LESSER_COPIES)
def test_lesser_copy_keeps_the_stored_run_unless_replace_is_set(api, send_run, reason):
    stored, copy = api.ingest(STORED), LESSER_COPIES[reason] | {"sourceId": "nightly"}
    response = send_run(api, copy)
    assert (response.status_code, response.headers["Everdict-Outcome"]) == (200, "kept")
    assert reason in response.headers["Everdict-Reason"]
    assert api.get(f"scorecards/{stored['id']}") == stored

    response = send_run(api, copy, replace=True)
    assert response.headers["Everdict-Outcome"] == "replaced"
    assert api.get(f"scorecards/{stored['id']}") == response.json() != stored


def test_summary_replaces_attempts_only_with_replace(api):
    api.ingest(STORED)
    summary = build_run_payload(sourceId="nightly", summary=[{"metric": "ok", "count": 10, "passRate": 0.5}])
    assert "only a summary" in send_whole_run(api, summary).headers["Everdict-Reason"]
    assert send_whole_run(api, summary, replace=True).json()["summaryOnly"]


def test_corrected_copy_of_the_same_size_replaces_the_stored_run(api):
    stored = api.ingest(STORED)
    corrected = build_run_payload("0" * 9, sourceId="nightly")
    corrected["traces"].append(UNSCORED)
    response = send_whole_run(api, corrected)
    assert (response.headers["Everdict-Outcome"], response.json()["id"]) == ("replaced", stored["id"])


@pytest.mark.parametrize(("discard_copy", "attempt_counts"), [(False, [2, 10]), (True, [10])])
def test_lesser_live_run_is_stored_separately_unless_discarded(api, discard_copy, attempt_counts):
    api.ingest(STORED)
    send_live_run(api, build_run_payload("00", sourceId="nightly"), {"discardCopy": discard_copy})
    assert sorted(run["attempts"] for run in api.list_runs()) == attempt_counts


def test_whole_run_does_not_destroy_a_more_complete_live_run(api):
    run_id = open_live_run(api, STORED).json()["id"]
    api.post(f"scorecards/{run_id}/results", {"traces": STORED["traces"]})
    assert (
        "has 10 attempts" in send_whole_run(api, build_run_payload("1", sourceId="nightly")).headers["Everdict-Reason"]
    )


@pytest.mark.parametrize("has_finished_run", [False, True])
def test_second_job_cannot_open_a_running_source(api, has_finished_run):
    if has_finished_run:
        api.ingest(STORED)
    first = open_live_run(api, build_run_payload(version="1", sourceId="nightly"))
    second = open_live_run(api, build_run_payload(version="2", sourceId="nightly"))
    assert (first.json()["status"], second.status_code) == ("running", 409)
    assert first.json()["id"] in second.json()["message"]


def test_displaced_job_cannot_append_to_its_replacement(api):
    first = open_live_run(api, build_run_payload(version="1", sourceId="nightly")).json()
    second = open_live_run(api, build_run_payload(version="2", sourceId="nightly"), replace=True).json()
    assert api.post(f"scorecards/{first['id']}/results", {"traces": [build_attempt("a")]}).status_code == 404
    assert [(run["id"], run["attempts"]) for run in api.list_runs()] == [(second["id"], 0)]


def test_repeated_append_is_a_new_trial_only_under_a_new_idempotency_key(api):
    run_id = open_live_run(api, build_run_payload()).json()["id"]

    def append_attempt(key, passed=True):
        body = {"traces": [build_attempt("a", passed)]}
        return api.post(f"scorecards/{run_id}/results", body, headers={"Idempotency-Key": key} if key else {})

    assert [append_attempt(key).json()["attempts"] for key in ("1", "2", "2", "3", None)] == [1, 2, 2, 3, 3]
    assert append_attempt("3", passed=False).status_code == 409
    api.post(f"scorecards/{run_id}/finish")
    assert (append_attempt("3").status_code, append_attempt("4").status_code) == (200, 409)
    assert [attempt["trial"] for attempt in api.get(f"scorecards/{run_id}/results")["results"]] == [0, 1, 2]


def test_one_idempotency_key_can_be_sent_for_a_whole_live_run(api):
    header, headers = {name: value for name, value in STORED.items() if name != "traces"}, {"Idempotency-Key": "job"}
    for open_headers, error in ((headers, "crashed"), ({}, None)):
        run_id = api.post("scorecards", header, headers=open_headers).json()["id"]
        for case_id in "aab":
            api.post(f"scorecards/{run_id}/results", {"traces": [build_attempt(case_id)]}, headers=headers)
        run = api.post(f"scorecards/{run_id}/finish", {"error": error}, headers=headers).json()
        assert (run["id"], run["attempts"], run["error"]) == (run_id, 2, error)


def test_changed_content_from_one_origin_needs_a_decision(api):
    first = send_whole_run(api, build_run_payload("10", sourceId="hash-1"), origin="results.csv").json()
    corrected = build_run_payload("11", sourceId="hash-2")
    conflict = send_whole_run(api, corrected, origin="results.csv")
    assert (conflict.status_code, conflict.json()["data"]["options"]) == (409, ["replace", "keep_both"])
    assert send_whole_run(api, corrected, origin="results.csv", replace=True).json()["id"] == first["id"]
    assert send_whole_run(api, corrected, origin="results.csv").headers["Everdict-Outcome"] == "unchanged"
    rerun = build_run_payload("01", sourceId="hash-3")
    assert send_whole_run(api, rerun, origin="results.csv", keepBoth=True).status_code == 201


@pytest.mark.parametrize("send_run", [send_whole_run, send_live_run])
@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"trace": [build_llm_call("gpt-5")]}, "model calls"),
        ({"usage": {"usd": 1}}, "has 2 metrics, and this copy has 1"),
    ],
)
def test_copy_without_traces_or_a_metric_keeps_the_stored_run(api, send_run, fields, reason):
    stored = api.ingest(STORED | {"traces": [attempt | fields for attempt in STORED["traces"]]})
    assert reason in send_run(api, STORED).headers["Everdict-Reason"]
    assert api.get(f"scorecards/{stored['id']}") == stored


def test_whole_run_does_not_destroy_a_running_replacement(api):
    api.ingest(build_run_payload("11", sourceId="nightly"))
    run_id = open_live_run(api, STORED).json()["id"]
    api.post(f"scorecards/{run_id}/results", {"traces": STORED["traces"]})
    assert send_whole_run(api, build_run_payload("00", sourceId="nightly")).status_code == 409
    assert api.post(f"scorecards/{run_id}/finish").json()["attempts"] == 10


def test_failed_copy_does_not_replace_a_live_run(api):
    run_id = open_live_run(api, STORED).json()["id"]
    api.post(f"scorecards/{run_id}/results", {"traces": STORED["traces"]})
    assert "still running" in send_whole_run(api, STORED | {"error": "crashed"}).headers["Everdict-Reason"]


def test_kept_request_can_be_repeated_with_replace_under_the_same_key(api):
    api.ingest(STORED)
    smaller, headers = build_run_payload("0", sourceId="nightly"), {"Idempotency-Key": "1"}
    responses = [send_whole_run(api, smaller, headers=headers, replace=value) for value in (False, False, True)]
    assert [response.headers["Everdict-Outcome"] for response in responses] == ["kept", "kept", "replaced"]


@pytest.mark.parametrize("error", [None, "crashed"])
def test_retried_finish_returns_the_separately_stored_run(api, error):
    stored_id = api.ingest(STORED)["id"]
    open_live_run(api, STORED)
    api.post(f"scorecards/{stored_id}/results", {"traces": STORED["traces"][:1]})
    path, headers = f"scorecards/{stored_id}/finish", {"Idempotency-Key": "1"}
    first, retry = (api.post(path, {"error": error}, headers=headers).json() for _ in range(2))
    assert retry == first
    assert first["id"] != stored_id


def test_failed_live_run_can_be_rerun_with_the_same_fields(api):
    header = {name: value for name, value in STORED.items() if name != "traces"}
    for attempts, error in ((STORED["traces"][:2], "crashed"), (STORED["traces"], None)):
        run_id = api.post("scorecards", header).json()["id"]
        assert api.post("scorecards", header).json()["status"] == "running"
        api.post(f"scorecards/{run_id}/results", {"traces": attempts})
        api.post(f"scorecards/{run_id}/finish", {"error": error})
    assert [(run["status"], run["attempts"]) for run in api.list_runs()] == [("succeeded", 10)]
