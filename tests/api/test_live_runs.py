import pytest

from everdict.core.limits import LIMITS
from tests.api.helpers import LiveRunClient
from tests.support.factories import build_attempt, build_llm_call, build_run_payload, get_metric_summary


def test_finished_live_run_equals_run_ingested_in_one_request(api):
    attempts = [
        build_attempt("b", False, trace=[build_llm_call("m", usd=1)]),
        build_attempt("a", None, failure={"blame": "agent"}),
        build_attempt("b", trial=1),
    ]
    live_run = LiveRunClient(api, day=1)
    assert live_run.open_response.status_code == 201
    for attempt in attempts:
        live_run.append_attempts(attempt)

    (running_run,) = api.list_runs()
    assert (running_run["status"], running_run["cases"]) == ("running", 2)
    assert api.get_row_values("rank") == []
    assert api.get(f"{live_run.path}/results", outcome="failed")["count"] == 2

    finished_run = live_run.finish().json()
    ingested_run = api.ingest(build_run_payload(day=1, traces=attempts))
    ignored_fields = {"id": None, "receivedAt": None}
    assert finished_run | ignored_fields == ingested_run | ignored_fields


def test_open_append_and_finish_are_idempotent_even_after_finish(api):
    finished_runs = []
    for _ in range(2):
        live_run = LiveRunClient(api, sourceId="s")
        assert live_run.append_attempts(build_attempt("a")).status_code == 200
        assert live_run.append_attempts(build_attempt("a")).status_code == 200
        finished_runs += [live_run.finish().json(), live_run.finish().json()]
    (run,) = api.list_runs()
    assert finished_runs == [run] * 4
    assert run["attempts"] == 1


def test_conflicting_attempt_is_rejected_and_stores_nothing(api):
    live_run = LiveRunClient(api)
    live_run.append_attempts(build_attempt("a", trace=[{"kind": "x", "t": 1}]))
    # The order of JSON keys is not a difference.
    assert live_run.append_attempts(build_attempt("a", trace=[{"t": 1, "kind": "x"}])).status_code == 200
    assert live_run.append_attempts(build_attempt("b"), build_attempt("a", trace=[{"kind": "y"}])).status_code == 409
    assert live_run.finish().json()["attempts"] == 1
    assert live_run.append_attempts(build_attempt("c")).status_code == 409
    assert live_run.finish(error="late").status_code == 409


def test_failed_run_keeps_attempts_and_is_not_ranked(api):
    live_run = LiveRunClient(api)
    live_run.append_attempts(build_attempt("a"))
    run = live_run.finish(error="out of\0 memory\ud800").json()
    assert (run["status"], run["attempts"]) == ("failed", 1)
    assert run["error"].startswith("out of")
    assert api.get_row_values("rank") == []


def test_original_run_stays_visible_until_replacement_finishes(api):
    original = api.ingest(build_run_payload("00", sourceId="s"))
    replacement = LiveRunClient(api, sourceId="s")
    replacement.append_attempts(build_attempt("c000"), build_attempt("c001"))
    assert api.list_runs() == [original]
    assert api.get_row_values("score") == [0]

    assert replacement.finish().json()["id"] == original["id"]
    assert len(api.list_runs()) == 1
    assert api.get_row_values("score", "runs") == [(1, 1)]


def test_deleted_or_failed_replacement_keeps_original_run(api):
    original = api.ingest(build_run_payload(day=2, sourceId="s"))
    assert api.request("DELETE", LiveRunClient(api, sourceId="s").path, onlyRunning="true").status_code == 204
    assert api.list_runs() == [original]

    failed_run = LiveRunClient(api, day=1, sourceId="s").finish(error="crashed").json()
    assert api.list_runs() == [original, failed_run]


def test_member_cannot_write_to_run_of_other_owner(api, member_api):
    live_run = LiveRunClient(api)
    live_run.api = member_api
    assert live_run.append_attempts(build_attempt("a")).status_code == 403
    assert live_run.finish().status_code == 403


def test_finish_records_unlisted_cases_as_failed(api):
    live_run = LiveRunClient(api, dataset={"id": "pinch", "cases": ["a", "b"]}, unlisted="failed")
    assert "'z'" in live_run.append_attempts(build_attempt("z")).json()["message"]
    live_run.append_attempts(build_attempt("a"))
    assert get_metric_summary(live_run.finish().json())["passRate"] == 0.5


def test_finish_can_correct_headline(api):
    live_run = LiveRunClient(api, headline="typo")
    live_run.append_attempts(build_attempt("a"))
    assert live_run.finish().status_code == 400
    assert live_run.finish(headline="ok").status_code == 200


@pytest.mark.parametrize("limit_name", ["attempts", "metrics"])
def test_limits_apply_across_requests(api, monkeypatch, limit_name):
    monkeypatch.setattr(LIMITS, limit_name, 2)
    live_run = LiveRunClient(api)
    responses = [live_run.append_attempts(build_attempt(name, metric=name)) for name in "abc"]
    assert [response.status_code for response in responses] == [200, 200, 413]
    assert live_run.finish().json()["attempts"] == 2
