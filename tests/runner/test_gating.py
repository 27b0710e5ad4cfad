"""--baseline and --early-stop."""

import random

import pytest

from tests.importers.helpers import write_file
from tests.runner.helpers import build_cases

AGENT = ["sh", "-c", 'test "$0" = pass || { sleep "$1"; exit 1; }', "{input}"]


def build_outcome_cases(outcomes):
    cases = build_cases(len(outcomes))
    return [case | {"input": "pass" if passed else "fail"} for case, passed in zip(cases, outcomes, strict=True)]


@pytest.fixture
def run_outcomes(run_cases):
    def run_agent(outcomes, *options, harness="agent@2", failure_seconds=0):
        return run_cases(build_outcome_cases(outcomes), [*AGENT, failure_seconds], *options, harness=harness)

    return run_agent


def test_gate_result_and_exit_code_equal_those_of_gate(run_outcomes, api):
    baseline_id = run_outcomes([True] * 20, harness="agent@1").report["scorecardId"]
    result = run_outcomes([False, True] * 10, "--baseline", "agent")  # the selector also matches the new run
    expected = api.get("scorecards/gate", baseline=baseline_id, candidate=result.report["scorecardId"])["gate"]
    assert (result.exit_code, result.report["gate"], result.report["stoppedEarly"]) == (1, expected, False)
    assert run_outcomes([False, True] * 10, "--baseline", baseline_id, "--allow", "regressed").exit_code == 0


def test_subset_is_gated_on_its_cases_and_not_ranked(run_outcomes, api, tmp_path):
    run_outcomes([True] * 40, harness="agent@1")
    subset_path = write_file(tmp_path / "subset.txt", "c000\nc001\nc002\n")
    result = run_outcomes([True] * 3 + [False] * 37, "--baseline", "agent@1", "--cases", subset_path)
    assert (result.exit_code, result.report["attemptCount"]) == (0, 3)
    assert [row["rank"] for row in api.get_leaderboard("d")["rows"]] == [1, None]


def test_run_page_gets_the_forecast_parameters(run_outcomes, sign_in):
    run_outcomes([True] * 10, harness="agent@1")
    run_id = run_outcomes([True] * 10, "--baseline", "agent@1", "--early-stop").report["scorecardId"]
    assert "From the first 10 of 10 cases" in sign_in("viewer").get(f"/acme/scorecards/{run_id}/forecast").text


def test_stopped_run_has_forecast_and_no_rank(run_outcomes, api):
    run_outcomes([True] * 100, harness="agent@1")
    options = ["--baseline", "agent@1", "--early-stop", "--seed", 1]
    result = run_outcomes([False, True] * 50, *options)

    assert (result.exit_code, result.report["stoppedEarly"], result.report["attemptCount"]) == (1, True, 20)
    assert result.report["gate"]["forecast"]["probability"] >= 0.99
    assert [row["rank"] for row in api.get_leaderboard("d")["rows"]] == [1, None]
    repeated = run_outcomes([False, True] * 50, *options, "--resume", result.report["scorecardId"])
    assert (repeated.exit_code, repeated.report["gate"]) == (1, result.report["gate"])


def test_repeated_stopped_run_has_the_result_of_gate_under_other_options(run_outcomes, api):
    outcomes = [True, True, False] * 30
    baseline_id = run_outcomes(outcomes, harness="agent@1").report["scorecardId"]
    stopped = run_outcomes(outcomes, "--baseline", "agent@1", "--early-stop", "--seed", 1).report
    assert stopped["stoppedEarly"] and stopped["gate"]["passed"]
    other_id = run_outcomes(outcomes, "--jobs", 4, harness="agent@3").report["scorecardId"]
    for baseline, max_loss in ((baseline_id, "0.1%"), (other_id, "10%")):
        result = run_outcomes(
            outcomes, "--resume", stopped["scorecardId"], "--baseline", baseline, "--max-loss", max_loss
        )
        expected = api.get("scorecards/gate", baseline=baseline, candidate=stopped["scorecardId"], maxLoss=max_loss)
        assert (result.exit_code, result.report["gate"], result.report["stopReason"]) == (
            3,
            expected["gate"],
            "forecast",
        )


def test_failed_required_case_stops_run(run_outcomes, tmp_path):
    run_outcomes([True] * 30, harness="agent@1")
    options = ["--baseline", "agent@1", "--early-stop", "--must-pass", write_file(tmp_path / "required.txt", "c029")]
    result = run_outcomes([True] * 29 + [False], *options)
    assert (result.exit_code, result.report["attemptCount"]) == (1, 1)


def test_run_without_valid_forecast_runs_in_full_and_says_why(run_outcomes):
    run_outcomes([True] * 25, harness="agent@1")
    result = run_outcomes([False] * 25, "--baseline", "agent@1", "--early-stop", "--trials", 2)
    assert (result.exit_code, result.report["attemptCount"], result.report["stoppedEarly"]) == (1, 50, False)
    assert "Every case must run: the run has several trials" in result.stderr


@pytest.mark.parametrize("candidate_count", [3, pytest.param(15, marks=pytest.mark.long)])
def test_slow_failures_with_eight_jobs_do_not_lower_agreement(run_outcomes, candidate_count):
    generator = random.Random(0)
    baseline = [generator.random() < 0.8 for _ in range(80)]
    run_outcomes(baseline, "--jobs", 4, harness="agent@1")
    agreement_counts, stopped_counts = {1: 0, 8: 0}, {1: 0, 8: 0}
    for seed in range(candidate_count):
        break_rate = (0.4, 0.03, 0.2)[seed % 3]
        outcomes = [generator.random() > break_rate if passed else generator.random() < 0.2 for passed in baseline]
        options = ["--baseline", "agent@1", "--hidden"]
        full_gate = run_outcomes(outcomes, *options, "--jobs", 4).report["gate"]
        for job_count, failure_seconds in ((1, 0), (8, 0.1)):  # with one job, durations cannot change the order
            early_options = [*options, "--early-stop", "--seed", seed, "--jobs", job_count]
            report = run_outcomes(outcomes, *early_options, failure_seconds=failure_seconds).report
            agreement_counts[job_count] += report["gate"]["passed"] == full_gate["passed"]
            stopped_counts[job_count] += report["stoppedEarly"]
    assert agreement_counts[8] >= agreement_counts[1] >= 0.9 * candidate_count
    assert stopped_counts[8] > 0
