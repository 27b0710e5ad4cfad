"""Scores of a whole run, input digests, failure counts, and the spelling of metric names."""

import pytest

from tests.support.factories import build_attempt, build_run_payload, get_metric_summary


def build_grouped_run(scores, value, **fields):
    run_scores = [{"metric": "grouped", "count": len(scores), "mean": value}]
    return build_run_payload(scores, runScores=run_scores, headline="grouped", **fields)


def test_run_score_is_ranked_beside_the_mean_over_cases(api, sign_in):
    run = api.ingest(build_grouped_run("1110", 0.5, harness="a"))
    api.ingest(build_grouped_run("1100", 0.6, harness="b"))
    assert (get_metric_summary(run, "grouped")["mean"], get_metric_summary(run)["passRate"]) == (0.5, 0.75)
    assert api.get_row_values("harness", "score", "interval", ranges=True) == [("b", 0.6, None), ("a", 0.5, None)]
    assert api.get(f"scorecards/{run['id']}/results", outcome="failed")["count"] == 1
    viewer = sign_in("viewer")
    assert "not a mean over cases" in viewer.get(f"/acme/scorecards/{run['id']}").text
    for page in ("leaderboard", "trend", "metrics", "compare"):
        assert viewer.get(f"/acme/scorecards/{page}").status_code == 200


def test_pooled_run_scores_are_averaged(api):
    api.ingest(build_grouped_run("1110", 0.5))
    api.ingest(build_grouped_run("1100", 0.7))
    assert api.get_row_values("score", window="mean") == [pytest.approx(0.6)]


def test_comparison_tests_the_per_case_metric_of_a_run_score(api):
    baseline, candidate = build_grouped_run("1" * 20, 1), build_grouped_run("0" * 20, 0, version="2")
    comparison = api.ingest_and_compare(baseline, candidate)
    assert (comparison["metric"], comparison["verdict"]) == ("ok", "regressed")
    assert "without per-case values" in api.ingest_and_compare(baseline, candidate, metric="grouped")["reason"]


def test_run_score_is_unknown_once_a_case_leaves_the_roster(api):
    run = api.ingest(build_grouped_run("1110", 0.5))
    api.request("PATCH", "datasets/pinch", {"rosters": {"1": ["c000", "c001"]}})
    assert get_metric_summary(api.get(f"scorecards/{run['id']}"), "grouped")["mean"] is None


@pytest.mark.parametrize(("changed_count", "expected_verdict"), [(20, "not_comparable"), (1, "no_worse")])
@pytest.mark.parametrize("params", [{}, {"case": [str(index) for index in range(15)]}])
def test_equal_ids_with_different_inputs_are_not_comparable(api, changed_count, expected_verdict, params):
    baseline, candidate = (
        build_run_payload(
            traces=[build_attempt(str(index), inputDigest=f"{index}-{index < count}") for index in range(20)]
        )
        for count in (0, changed_count)
    )
    comparison = api.ingest_and_compare(baseline, candidate, **params)
    assert comparison["verdict"] == expected_verdict
    assert ("20 of 20 shared case ids name different inputs" in comparison["summary"]) == (changed_count == 20)


def test_run_and_comparison_count_failures_by_blame(api, everdict, sign_in):
    attempts = [build_attempt(blame, False, failure={"blame": blame}) for blame in ("agent", "grader")]
    baseline, candidate = api.ingest(build_run_payload()), api.ingest(build_run_payload(traces=attempts))
    assert (baseline["failures"], candidate["failures"]) == ({}, {"agent": 1, "grader": 1})
    assert "1 agent failure, 1 grader failure" in sign_in("viewer").get(f"/acme/scorecards/{candidate['id']}").text
    assert "in the candidate: 1 grader failure" in everdict("compare", baseline["id"], candidate["id"]).stdout


def test_metric_names_that_differ_in_letter_case_are_rejected(api):
    attempts = [build_attempt("a", metric="OK"), build_attempt("b", False)]
    assert "'OK' and 'ok' differ only in letter case" in api.get_ingest_error(build_run_payload(traces=attempts))
    run_id = api.post("scorecards", {"dataset": {"id": "pinch"}, "harness": {"id": "a"}}).json()["id"]
    statuses = [api.post(f"scorecards/{run_id}/results", {"traces": [attempt]}).status_code for attempt in attempts]
    assert statuses == [200, 400]


@pytest.mark.parametrize(("scores", "expected_outcome"), [([True, None, None], "replaced"), ([True], "kept")])
def test_later_importer_can_find_fewer_scores_but_not_fewer_attempts(api, scores, expected_outcome):
    stored = api.ingest(build_run_payload("100", sourceId="job"))
    response = api.post("scorecards/ingest", build_run_payload(scores, sourceId="job"), importerVersion=1)
    assert (response.headers["Everdict-Outcome"], response.json()["id"]) == (expected_outcome, stored["id"])


def test_same_importer_cannot_find_fewer_scores(api):
    for scores, expected_outcome in (("100", "created"), ([True, None, None], "kept")):
        response = api.post("scorecards/ingest", build_run_payload(scores, sourceId="job"), importerVersion=1)
        assert response.headers["Everdict-Outcome"] == expected_outcome
