"""The schedule and forecast of a live run, and the run that stops on a forecast."""

import json

import pytest

from tests.support.factories import build_attempt, build_run_payload

BASELINE_SCORES = [index % 10 < 7 for index in range(200)]
CASE_IDS = [f"c{index:03}" for index in range(200)]
BASELINE = dict(zip(CASE_IDS, BASELINE_SCORES, strict=True))
ALL_FAILED = dict.fromkeys(CASE_IDS, False)


class LiveRun:
    def __init__(self, api, header=None, **options):
        header = {"dataset": {"id": "pinch", "version": "1"}, "harness": {"id": "codex", "version": "2"}} | (
            header or {}
        )
        self.api, self.options = api, {"baseline": "codex@1", "seed": 1} | options
        self.id = api.post("scorecards", header).json()["id"]

    def post(self, action, body):
        response = self.api.post(f"scorecards/{self.id}/{action}", body)
        assert response.status_code == 200, response.content
        return response.json()

    def get_schedule(self):
        return self.post("schedule", self.options)

    def get_forecast(self):
        return self.api.get(f"scorecards/{self.id}/forecast", **self.options)

    def append_cases(self, case_ids, scores):
        self.post("results", {"traces": [build_attempt(case_id, scores[case_id]) for case_id in case_ids]})

    def run_until_stop(self, scores):
        """Return the last forecast."""
        order = self.get_schedule()["cases"]
        for start in range(0, len(order), 10):
            self.append_cases(order[start : start + 10], scores)
            if (forecast := self.get_forecast())["stop"]:
                break
        self.post("finish", {"earlyStop": forecast["earlyStop"]})
        return forecast


@pytest.fixture
def baseline_id(api):
    return api.ingest(build_run_payload(BASELINE_SCORES, version="1"))["id"]


def list_rules(gate):
    return [failure["rule"] for failure in gate["failures"]]


def test_regression_stops_early_and_is_not_ranked(api, baseline_id):
    run = LiveRun(api)
    forecast = run.run_until_stop(ALL_FAILED)
    assert (forecast["stop"], forecast["completedCases"], forecast["totalCases"]) == (True, 20, 200)
    assert (list_rules(forecast["gate"]), forecast["gate"]["exitCode"]) == (["regressed"], 1)
    assert forecast["threshold"] <= forecast["gate"]["forecast"]["probability"] < 1
    assert forecast["gate"]["failures"][0]["message"].endswith("probability 99.9%")
    assert api.get(f"scorecards/{run.id}")["stoppedEarly"]
    assert api.get_row_values("rank", "partial") == [(1, False), (None, True)]


def test_cases_come_from_request_then_roster_then_baseline(api, baseline_id):
    assert sorted(LiveRun(api).get_schedule()["cases"]) == CASE_IDS
    roster = {"dataset": {"id": "pinch", "version": "1", "cases": [*CASE_IDS, "new"]}}
    assert LiveRun(api, roster).get_schedule()["cases"][-1] == "new"  # the comparison does not use it
    subset = LiveRun(api, runCase=CASE_IDS[:50], case=CASE_IDS[:50]).get_schedule()
    assert (sorted(subset["cases"]), subset["canStopEarly"]) == (CASE_IDS[:50], True)


def test_only_the_completed_prefix_counts(api, baseline_id):
    run = LiveRun(api)
    order = run.get_schedule()["cases"]
    run.append_cases(order[:15] + order[16:100], ALL_FAILED)
    assert [run.get_forecast()[name] for name in ("completedCases", "stop")] == [10, False]
    run.append_cases(order[15:16], ALL_FAILED)
    assert [run.get_forecast()[name] for name in ("completedCases", "stop")] == [100, True]


def test_order_does_not_change_when_runs_are_added(api, baseline_id):
    api.ingest(build_run_payload([index % 3 > 0 for index in range(200)], "earlier"))
    run = LiveRun(api, seed=None)
    schedule = run.get_schedule()
    api.ingest(build_run_payload([index % 2 > 0 for index in range(200)], "later"))
    assert (run.get_schedule(), schedule["historyRuns"]) == (schedule, 1)


def test_gate_of_a_stopped_run_is_labeled_as_a_forecast(api, baseline_id, everdict, sign_in):
    run = LiveRun(api)
    forecast = run.run_until_stop(BASELINE)
    assert forecast["gate"]["passed"] and forecast["stop"]
    assert api.get("scorecards/gate", baseline=baseline_id, candidate=run.id)["gate"] == forecast["gate"]
    label = f"(forecast from {forecast['completedCases']} cases, probability 99."
    for options in ([], ["--markdown"]):
        result = everdict("gate", "codex@1", "codex@2", "--dataset", "pinch", *options)
        assert result.exit_code == 0 and f"gate passed {label}" in result.stdout
    client = sign_in("viewer")
    assert label in client.get("/acme/scorecards/compare", {"baseline": baseline_id, "candidate": run.id}).text
    assert "Forecast: the gate passes" in client.get(f"/acme/scorecards/{run.id}/forecast").text


@pytest.mark.parametrize(("min_probability", "expected_rules"), [(0.99, []), (0.9, ["candidate_unfinished"])])
def test_gate_accepts_a_stopped_run_from_99_percent(api, baseline_id, min_probability, expected_rules):
    run = LiveRun(api)
    order = run.get_schedule()["cases"]
    for count in range(10, len(order), 10):
        run.append_cases(order[count - 10 : count], BASELINE)
        if (forecast := run.get_forecast())["passProbability"] >= min_probability:
            break
    assert not forecast["stop"]
    early_stop = {"passed": True, "probability": 0.995, "completedCases": count, "baselineIds": [baseline_id]}
    run.post("finish", {"earlyStop": early_stop | {"cases": order}})
    gate = api.get("scorecards/gate", baseline=baseline_id, candidate=run.id)["gate"]
    assert [rule for rule in list_rules(gate) if rule == "candidate_unfinished"] == expected_rules
    assert gate["passed"] == (not expected_rules)


def test_stopped_run_does_not_pass_a_gate_that_it_was_not_forecast_for(api, baseline_id):
    run = LiveRun(api)
    unattempted_case = run.run_until_stop(BASELINE)["earlyStop"]["cases"][-1]
    other_id = api.ingest(build_run_payload(BASELINE_SCORES, "other"))["id"]
    for options in ({"baseline": other_id}, {"mustPass": unattempted_case}, {"maxIncrease": "usd=20%"}):
        gate = api.get("scorecards/gate", **{"baseline": baseline_id, "candidate": run.id} | options)["gate"]
        assert "candidate_unfinished" in list_rules(gate) and gate["forecast"] is None


@pytest.mark.parametrize(
    "header", [{}, {"unlisted": "failed", "dataset": {"id": "pinch", "version": "1", "cases": CASE_IDS}}]
)
def test_run_that_stopped_above_90_percent_is_never_ranked(api, other_api, baseline_id, everdict, tmp_path, header):
    run = LiveRun(api, header)
    run.append_cases(CASE_IDS[:195], BASELINE)
    early_stop = {
        "passed": True,
        "probability": 1,
        "completedCases": 190,
        "baselineIds": [baseline_id],
        "cases": CASE_IDS,
    }
    assert run.post("finish", {"earlyStop": early_stop})["cases"] == 195
    assert api.post("scorecards/backfill-models", recompute="true").status_code == 200
    assert everdict("export", tmp_path / "export.jsonl.gz", "--workspace", "acme").exit_code == 0
    assert everdict("ingest", tmp_path / "export.jsonl.gz", "--workspace", "rival").exit_code == 0
    for client in (api, other_api):
        for window in ("latest", "best", "mean"):
            assert client.get_row_values("rank", "partial", window=window) == [(1, False), (None, True)]
    assert LiveRun(api, baseline="codex").get_schedule()["baselineIds"] == [baseline_id]


def test_run_that_completed_after_its_decision_is_ranked(api, baseline_id):
    run = LiveRun(api)
    order = run.get_schedule()["cases"]
    run.append_cases(order[:20], ALL_FAILED)
    early_stop = run.get_forecast()["earlyStop"]
    run.append_cases(order[20:], ALL_FAILED)
    assert not run.post("finish", {"earlyStop": early_stop})["stoppedEarly"]


def test_required_cases_run_first_and_a_failure_is_certain(api, baseline_id):
    run = LiveRun(api, mustPass=["c150", "c009"])
    assert sorted(run.get_schedule()["cases"][:2]) == ["c009", "c150"]
    run.append_cases(["c009"], BASELINE)
    forecast = run.get_forecast()
    assert (forecast["stop"], forecast["probability"], list_rules(forecast["gate"])) == (True, 1, ["must_pass"])
    run.options["allow"] = "must_pass"
    assert not run.get_forecast()["stop"]


def test_allowed_rule_does_not_block_the_forecast(api, baseline_id):
    gate = LiveRun(api, allow=["regressed"]).run_until_stop(ALL_FAILED)["gate"]
    assert gate["passed"] and [failure["rule"] for failure in gate["allowed"]] == ["regressed"]


def test_stable_cases_rule_is_forecast(api):
    for day in range(1, 11):
        api.ingest(build_run_payload(BASELINE_SCORES, version="1", day=day))
    # Gains cancel the losses, so the verdict is not `regressed`.
    scores = BASELINE | {case_id: not BASELINE[case_id] for case_id in CASE_IDS[::10] + CASE_IDS[9::10]}
    forecast = LiveRun(api, allow=["regressed", "max_loss"]).run_until_stop(scores)
    assert forecast["stop"] and list_rules(forecast["gate"]) == ["stable_cases"]


@pytest.mark.parametrize(
    ("baseline_scores", "options", "expected_reason"),
    [
        ([index / 200 for index in range(200)], {}, "ok is not a binary metric"),
        ([[True, False]] * 200, {}, "the baseline has several trials"),
        (BASELINE_SCORES, {"trials": 2}, "the run has several trials"),
        (BASELINE_SCORES, {"window": "mean"}, "`window=mean`"),
        (BASELINE_SCORES, {"tag": ["repo:a"]}, "`tag`"),
        (BASELINE_SCORES, {"maxIncrease": ["usd=20%"]}, "`max_increase`"),
        (BASELINE_SCORES, {"runCase": CASE_IDS[:100]}, "not comparable"),
        (BASELINE_SCORES, {"runCase": ["other"]}, "not comparable"),
        (BASELINE_SCORES, {"metric": "other"}, "no per-case scores"),
    ],
)
def test_gate_that_cannot_be_forecast_runs_in_full(api, baseline_scores, options, expected_reason):
    api.ingest(build_run_payload(baseline_scores, version="1"))
    run = LiveRun(api, **options)
    schedule = run.get_schedule()
    run.append_cases(schedule["cases"][:40], ALL_FAILED | {"other": False})
    forecast = run.get_forecast()
    assert expected_reason in schedule["reason"] and schedule["reason"] in forecast["summary"]
    assert (forecast["stop"], forecast["canStopEarly"], forecast["probability"]) == (False, False, None)


@pytest.mark.parametrize(
    ("scores", "unscored_count", "expected_rules"),
    [(BASELINE, 1, []), (ALL_FAILED, 1, ["regressed"]), (BASELINE, 25, ["not_comparable", "unscored"])],
)
def test_run_with_unscored_cases_stops_with_the_full_runs_result(
    api, baseline_id, scores, unscored_count, expected_rules
):
    run = LiveRun(api)
    scores = scores | dict.fromkeys(run.get_schedule()["cases"][:unscored_count])
    forecast = run.run_until_stop(scores)
    assert forecast["stop"] and sorted(list_rules(forecast["gate"])) == expected_rules
    assert api.get("scorecards/gate", baseline=baseline_id, candidate=run.id)["gate"] == forecast["gate"]
    full_id = api.ingest(build_run_payload(list(scores.values()), version="3"))["id"]
    full_gate = api.get("scorecards/gate", baseline=baseline_id, candidate=full_id)["gate"]
    assert sorted(list_rules(full_gate)) == expected_rules


def test_omitted_cases_count_for_the_unscored_rule(api, baseline_id):
    forecast = LiveRun(api, runCase=CASE_IDS[:185]).run_until_stop(BASELINE)
    assert forecast["stop"] and list_rules(forecast["gate"]) == ["unscored"]


def test_commands_and_panel_show_the_live_forecast(api, baseline_id, everdict, sign_in):
    run = LiveRun(api, {"forecast": {"baseline": "codex@1", "seed": 1}})
    order, client = everdict("schedule", run.id, "codex@1", "--seed", 1).stdout.split(), sign_in("viewer")
    assert order == run.get_schedule()["cases"]
    run.append_cases(order[:10], BASELINE)
    assert json.loads(everdict("forecast", run.id, "codex@1", "--seed", 1, "--json").stdout) == run.get_forecast()
    assert "Forecast from 10 of 200 cases" in everdict("forecast", run.id, "codex@1", "--seed", 1).stdout
    panel_url = f"/acme/scorecards/{run.id}/forecast"
    assert panel_url in client.get(f"/acme/scorecards/{run.id}").text
    assert "From the first 10 of 200 cases" in client.get(panel_url).text
    assert "&lt;b&gt; has no run" in client.get(panel_url, {"baseline": "<b>"}).text
