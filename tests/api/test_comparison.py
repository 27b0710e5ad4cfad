import random
from uuid import uuid4

import pytest

from tests.support.factories import build_attempt, build_run_payload, build_trials


def list_case_ids(changes):
    return [change["caseId"] for change in changes]


def test_regression_reports_delta_cases_and_changed_fields(api):
    comparison = api.ingest_and_compare(
        build_run_payload("1" * 19 + "0", version="1", model="a"),
        build_run_payload("0" * 10 + "1" * 10, version="2", model="b"),
    )
    assert (comparison["verdict"], comparison["delta"], comparison["sharedCases"]) == ("regressed", -0.45, 20)
    assert comparison["summary"].startswith(
        "The candidate regressed: ok went from 95.0% to 50.0% on 20 cases (-45.0 pts"
    )
    assert len(comparison["regressions"]) == 10
    assert list_case_ids(comparison["improvements"]) == ["c019"]
    assert [(change["field"], change["baseline"], change["candidate"]) for change in comparison["changed"]] == [
        ("version", "1", "2"),
        ("model", "a", "b"),
    ]


def test_multiple_run_ids_are_pooled_as_trials(api):
    baseline, candidate = (
        [build_run_payload([trials[trial] for trials in scores]) for trial in range(5)]
        for scores in (build_trials(5, 5, 4, 3, 0, 0, 5, 1, 2, 5), build_trials(5, 4, 4, 1, 0, 0, 3, 0, 2, 4))
    )
    comparison = api.ingest_and_compare(baseline, candidate)
    assert comparison["delta"] == pytest.approx(-0.14, abs=5e-5)
    assert comparison["interval"] == pytest.approx([-0.2578, -0.0222], abs=5e-5)
    assert comparison["p"] == pytest.approx(0.0248, abs=5e-5)


def test_attempt_order_does_not_affect_result(api):
    rng = random.Random(1)
    payloads = [
        build_run_payload(
            traces=[build_attempt(case_id, rng.random(), trial=trial) for case_id in range(30) for trial in range(3)]
        )
        for _ in range(2)
    ]
    shuffled_payloads = [payload | {"traces": rng.sample(payload["traces"], 90)} for payload in payloads]
    expected, actual = api.ingest_and_compare(*payloads), api.ingest_and_compare(*shuffled_payloads)
    for field in ("delta", "interval", "p", "metrics"):
        assert actual[field] == expected[field], field


def test_consistent_regressions_sort_before_flaky_cases(api):
    comparison = api.ingest_and_compare(
        build_run_payload(build_trials(3, 3, 5, 5)), build_run_payload(build_trials(2, 1, 3, 0))
    )
    assert list_case_ids(comparison["regressions"]) == ["c003", "c002", "c001", "c000"]

    # A flaky case links to one attempt that passed and one that failed.
    flaky_case = comparison["regressions"][-1]
    attempts = [
        api.get(f"scorecards/{side['scorecardId']}/attempt", caseId="c000", trial=side["trial"])
        for side in (flaky_case["baseline"], flaky_case["candidate"])
    ]
    assert [attempt["verdict"] for attempt in attempts] == [True, False]


def test_lower_cost_is_improvement(api):
    comparison = api.ingest_and_compare(
        build_run_payload("1" * 12, usage={"usd": 2}), build_run_payload("1" * 12, usage={"usd": 1}), metric="usd"
    )
    assert (comparison["verdict"], comparison["delta"]) == ("improved", -1)
    assert len(comparison["improvements"]) == 12


def test_differing_orchestrator_and_controls_are_confounds(api):
    comparison = api.ingest_and_compare(
        build_run_payload(judgeModel="gpt-5", controls={"timeout": 60}),
        build_run_payload(judgeModel="openai/gpt-5", orchestrator="loop"),
    )
    assert comparison["confounds"] == [
        {"field": "orchestrator", "baseline": "one-shot", "candidate": "loop"},
        {"field": "timeout", "baseline": "60", "candidate": None},
    ]


def test_metric_missing_from_one_side_has_no_delta(api):
    cost = api.ingest_and_compare(build_run_payload(usage={"usd": 2}), build_run_payload())["metrics"][1]
    assert (cost["metric"], cost["baseline"], cost["candidate"], cost["delta"]) == ("usd", 2, None, None)


@pytest.mark.parametrize(
    ("candidate", "expected_reason", "expected_delta"),
    [
        (build_run_payload("0" * 10, dataset={"id": "pinch", "version": "2"}), "different datasets or versions", -1),
        (build_run_payload("1" * 10, metric="zzz"), "no score for ok", None),
        (build_run_payload([None] * 10), "no score for ok", None),
        (build_run_payload(summary=[{"metric": "ok", "count": 10, "passRate": 1}]), "summary-only run", None),
        (build_run_payload("0" * 8), "only 8 of 10", -1),
        (build_run_payload(traces=[build_attempt("unshared")]), "only 0 of 10", None),
        (build_run_payload(traces=[], error="crashed"), "failed", None),
    ],
)
def test_not_comparable_verdict_includes_reason(api, candidate, expected_reason, expected_delta):
    comparison = api.ingest_and_compare(build_run_payload("1" * 10), candidate)
    assert comparison["verdict"] == "not_comparable"
    assert comparison["delta"] == expected_delta
    assert expected_reason in comparison["reason"]


def test_missing_and_unscored_cases_are_listed(api):
    comparison = api.ingest_and_compare(
        build_run_payload([True, True, None]),
        build_run_payload(traces=[build_attempt("c001"), build_attempt("c002"), build_attempt("new")]),
    )
    assert comparison["missing"] == {"baselineOnly": ["c000"], "candidateOnly": ["new"], "unscored": ["c002"]}


@pytest.mark.parametrize(("scores", "expected_verdict"), [([0.5], "inconclusive"), ([0.5] * 10, "no_worse")])
def test_identical_scores_have_no_interval_or_detectable_effect(api, scores, expected_verdict):
    comparison = api.ingest_and_compare(build_run_payload(scores), build_run_payload(scores))
    assert (comparison["verdict"], comparison["delta"], comparison["p"]) == (expected_verdict, 0, 1)
    assert comparison["interval"] is None
    assert comparison["detectable"] is None


def test_inconclusive_summary_reports_detectable_effect_and_required_cases(api):
    comparison = api.ingest_and_compare(build_run_payload("1100" * 5), build_run_payload("1010" * 4 + "1000"))
    assert "could have detected a change of 43.0 pts" in comparison["summary"]
    assert "cases would settle it" in comparison["summary"]


def test_invalid_params_and_unknown_run_ids_are_rejected(api, other_api):
    run_id, other_workspace_run_id = (client.ingest(build_run_payload())["id"] for client in (api, other_api))

    def get_status(candidate, **params):
        return api.request("GET", "scorecards/diff", baseline=run_id, candidate=candidate, **params).status_code

    assert get_status("x") == 400
    assert get_status("") == 400
    assert get_status(run_id, margin="nan") == 400
    assert get_status(uuid4()) == 404
    assert get_status(other_workspace_run_id) == 404
