"""Directions, rosters and coverage apply to stored runs as they do to new ones."""

import pytest

from everdict.db import migrate_database
from scorecards.models import Scorecard
from scorecards.services import rescoring
from tests.support.factories import build_attempt, build_run_payload, get_metric_summary

TIMEOUT = {"blame": "agent", "message": "timeout"}
ROSTER = [f"c{index:03}" for index in range(10)]


def update_dataset(api, **settings):
    response = api.request("PATCH", "datasets/pinch", settings)
    assert response.status_code == 200, response.content
    return response.json()


def delete_run(api, run):
    assert api.request("DELETE", f"scorecards/{run['id']}").status_code == 204


def build_scored_run(harness, scores, **fields):
    """`scores` has one score object per case, without its metric."""
    attempts = [{"caseId": f"c{index:03}", "scores": [{"metric": "ok"} | score]} for index, score in enumerate(scores)]
    return build_run_payload(harness=harness, traces=attempts, **fields)


def build_timeout_run(harness="flaky"):
    attempts = [build_attempt(f"c{index:03}", None, failure=TIMEOUT) for index in range(2, 20)]
    return build_run_payload(harness=harness, traces=[build_attempt("c000", 9), build_attempt("c001", 9), *attempts])


def test_direction_applies_to_the_rate_of_a_yes_no_metric(api):
    honest = api.ingest(build_run_payload("1" * 2 + "0" * 18, "honest", metric="hallucinated", usage={"usd": 1}))
    inventive = api.ingest(build_run_payload("1" * 18 + "0" * 2, "inventive", metric="hallucinated"))
    update_dataset(api, lowerIsBetter={"hallucinated": True})
    assert api.get_row_values("harness", "score", "usdPerSolved") == [("honest", 0.1, None), ("inventive", 0.9, None)]
    comparison = api.get("scorecards/diff", baseline=honest["id"], candidate=inventive["id"])
    assert (comparison["verdict"], comparison["scale"], len(comparison["regressions"])) == ("regressed", "passRate", 16)
    assert api.get(f"scorecards/{honest['id']}/results", outcome="failed")["count"] == 2
    outcomes = api.get("scorecards/metrics", dataset="pinch", harness="honest")["series"][0]["outcomes"]
    assert outcomes == {"passed": 18, "failed": 2, "unscored": 0}


def test_best_window_selects_the_lowest_rate_of_a_lower_is_better_yes_no_metric(api):
    for scores in ("1000", "1110"):
        api.ingest(build_run_payload(scores))
    update_dataset(api, lowerIsBetter={"ok": True})
    assert api.get_row_values("score", window="best") == [0.25]


def test_flags_beside_values_mean_success_in_either_direction(api):
    api.ingest(build_scored_run("fast", [{"value": 2, "pass": True, "lowerIsBetter": True}] * 4))
    api.ingest(build_scored_run("slow", [{"value": 9, "pass": False}] * 4))
    assert api.get_row_values("harness", "score") == [("fast", 1), ("slow", 0)]


def test_flags_with_opposite_meanings_are_ranked_by_the_mean(api):
    api.ingest(build_scored_run("valued", [{"value": 0.1, "pass": True, "lowerIsBetter": True}] * 4))
    api.ingest(build_scored_run("flagged", [{"pass": True}] * 4))
    assert api.get_leaderboard()["scale"] == "mean"
    assert api.get_row_values("harness") == ["valued", "flagged"]


@pytest.mark.parametrize("source", ["admin", "run"])
def test_lower_is_better_removes_the_zeros_of_stored_agent_failures(api, source):
    api.ingest(build_timeout_run())
    steady = api.ingest(build_scored_run("steady", [{"value": 5, "lowerIsBetter": source == "run" or None}] * 20))
    if source == "admin":
        update_dataset(api, lowerIsBetter={"ok": True})
    assert api.get_row_values("harness", "rank", "score", "partial") == [
        ("steady", 1, 5, False),
        ("flaky", None, 9, True),
    ]
    update_dataset(api, lowerIsBetter={"ok": None})
    delete_run(api, steady)
    assert api.get_row_values("score", "cases") == [(0.9, 20)]


def test_direction_is_removed_with_the_only_run_that_reported_it(api):
    first = api.ingest(build_scored_run("a", [{"value": 1, "lowerIsBetter": True}]))
    update_dataset(api, lowerIsBetter={"ok": False})
    api.ingest(build_scored_run("b", [{"value": 2, "lowerIsBetter": False}]))
    api.ingest(build_scored_run("c", [{"value": 3}]))
    delete_run(api, first)
    assert update_dataset(api, lowerIsBetter={"ok": None})["lowerIsBetter"]["ok"] is False
    assert api.get_row_values("harness") == ["c", "b"]


def test_run_off_the_roster_is_partial_and_keeps_its_attempts(api):
    run = api.ingest(build_run_payload(harness="other", traces=[build_attempt(f"x{index}") for index in range(10)]))
    api.ingest(build_run_payload("1" * 5 + "0" * 5, "listed"))
    update_dataset(api, rosters={"1": ROSTER})
    for window in ("latest", "best", "mean"):
        rows = api.get_row_values("harness", "rank", "partial", "cases", window=window, ranges=True)
        assert rows == [("listed", 1, False, 10), ("other", None, True, 0)]
    assert api.get(f"scorecards/{run['id']}")["offRosterCases"] == 10
    assert api.get(f"scorecards/{run['id']}/attempt", caseId="x3")["values"] == {"ok": 1}
    update_dataset(api, rosters={"1": None})
    assert api.get(f"scorecards/{run['id']}") == run


def test_score_covers_only_the_cases_on_the_roster(api):
    api.ingest(build_run_payload("0" * 10 + "1" * 10))
    update_dataset(api, rosters={"1": ROSTER})
    assert api.get_row_values("rank", "score", "cases") == [(1, 0, 10)]


def test_unlisted_failures_follow_the_roster(api):
    dataset = {"id": "pinch", "version": "1", "cases": ROSTER[:4]}
    run = api.ingest(build_run_payload("11", dataset=dataset, unlisted="failed"))
    for roster, expected in ((ROSTER, (0.2, 10)), (ROSTER[:2], (1, 2)), (None, (0.5, 4))):
        update_dataset(api, rosters={"1": roster})
        current = api.get(f"scorecards/{run['id']}")
        assert (get_metric_summary(current)["passRate"], current["attempts"]) == expected


def test_next_oldest_run_supplies_the_roster_after_a_deletion(api):
    first, _ = (
        api.ingest(build_run_payload("11", day=day, dataset={"id": "pinch", "version": "1", "cases": ROSTER[:size]}))
        for day, size in ((1, 2), (2, 4))
    )
    delete_run(api, first)
    assert api.get("datasets/pinch")["rosters"] == {"1": ROSTER[:4]}


def test_rate_coverage_counts_only_cases_with_flags(api):
    api.ingest(build_scored_run("one-flag", [{"pass": True}] + [{"value": 0}] * 99))
    api.ingest(build_run_payload("10" * 50, "flagged"))
    for window in ("latest", "best", "mean"):
        rows = api.get_row_values("harness", "rank", "cases", "partial", window=window)
        assert rows == [("flagged", 1, 100, False), ("one-flag", None, 1, True)]
    api.ingest(build_scored_run("valued", [{"value": 0.2}] * 100))
    assert api.get_row_values("harness", "rank", "cases")[-1] == ("one-flag", 3, 100)


def test_best_window_selects_by_the_scale_that_is_shown(api):
    api.ingest(build_scored_run("a", [{"value": 1, "pass": index < 9} for index in range(10)]))
    api.ingest(build_scored_run("a", [{"value": 5, "pass": index < 3} for index in range(10)]))
    api.ingest(build_scored_run("b", [{"value": 9, "pass": index < 5} for index in range(10)]))
    api.ingest(build_scored_run("b", [{"value": 2}] * 10))
    assert api.get_row_values("harness", "score", window="best") == [("a", 0.9), ("b", 0.5)]
    api.ingest(build_scored_run("c", [{"value": 2}] * 10))
    assert api.get_row_values("harness", "score", window="best") == [("b", 9), ("a", 5), ("c", 2)]


def test_interrupted_rescoring_resumes_at_the_next_start(api, monkeypatch):
    for harness in "abc":
        api.ingest(build_timeout_run(harness))
    save_rescored_runs, batches = rescoring.save_rescored_runs, []

    def fail_on_second_batch(*arguments):
        batches.append(arguments)
        if len(batches) == 2:
            raise KeyboardInterrupt
        save_rescored_runs(*arguments)

    monkeypatch.setattr(rescoring, "MAX_BATCH_RUNS", 1)
    monkeypatch.setattr(rescoring, "save_rescored_runs", fail_on_second_batch)
    with pytest.raises(KeyboardInterrupt):
        update_dataset(api, lowerIsBetter={"ok": True})
    assert sorted(run.summary[0].count for run in Scorecard.objects.all()) == [2, 20, 20]
    migrate_database()
    assert [run.summary[0].count for run in Scorecard.objects.all()] == [2, 2, 2]
    assert api.get_row_values("cases") == [2, 2, 2]
    assert len(batches) == 4  # the first run was not rescored again
