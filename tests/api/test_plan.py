import json

import numpy as np
import pytest

from tests.support.factories import build_run_payload


def ingest_rows(api, *, trial_count, harnesses=("first", "second"), **fields):
    generator = np.random.default_rng(1)
    shared = generator.beta(0.7, 0.3, 200)
    for harness in harnesses:
        probabilities = np.where(generator.random(200) < 0.15, generator.beta(0.7, 0.3, 200), shared)
        scores = generator.random((200, trial_count)) < probabilities[:, None]
        api.ingest(build_run_payload(scores.tolist(), harness, **fields))


def get_plan(api, **params):
    return api.get("scorecards/plan", dataset="pinch", **params)


def test_plan_uses_the_fewest_trials_that_fit_the_dataset(api):
    ingest_rows(api, trial_count=3, usage={"usd": 0.5})
    plan = get_plan(api, detect="7%")
    assert plan["achievable"] and plan["trials"] > 1 and plan["cases"] <= plan["datasetCases"] == 200
    assert not any(option["fitsDataset"] for option in plan["options"] if option["trials"] < plan["trials"])
    assert plan["usd"] == pytest.approx(0.5 * plan["cases"] * plan["trials"])
    assert plan["trialVariance"] == pytest.approx(0.105, abs=0.025)  # E[p(1 - p)] of Beta(0.7, 0.3)


def test_no_number_of_trials_removes_the_variance_between_cases(api):
    ingest_rows(api, trial_count=3)
    plan = get_plan(api, detect="1%")
    assert (plan["achievable"], plan["cases"], plan["trials"]) == (False, None, None)
    assert plan["summary"].startswith("No number of trials is enough")


def test_unknown_cost_and_unknown_trial_variance_are_null(api):
    ingest_rows(api, trial_count=1)
    plan = get_plan(api, detect="20%")
    assert plan["trials"] == 1
    assert [plan[name] for name in ("usd", "usdPerAttempt", "trialVariance", "caseVariance")] == [None] * 4
    assert [option["usd"] for option in plan["options"]] == [None]
    assert get_plan(api, detect="1%")["achievable"] is None


def test_single_run_and_other_workspace_have_no_plan(api, other_api):
    ingest_rows(api, trial_count=1, harnesses=["first"])
    assert "needs two complete runs" in get_plan(api)["emptyReason"]
    assert (get_plan(other_api)["runs"], get_plan(other_api)["options"]) == (0, [])


def test_percentage_of_a_mean_is_relative(api):
    for harness, offset in (("first", 1), ("second", -1)):
        api.ingest(build_run_payload([10 + offset * (-1) ** index for index in range(200)], harness))
    plan = get_plan(api, detect="5%")
    assert (plan["detect"], plan["cases"]) == (0.5, 129)  # 0.25 standard deviations


def test_cases_needed_equals_the_plan_at_the_margin(api):
    ingest_rows(api, trial_count=1)
    comparison = api.get("scorecards/diff", baseline="first", candidate="second", dataset="pinch")
    assert comparison["casesNeeded"] == pytest.approx(get_plan(api)["options"][0]["cases"], abs=100)


@pytest.mark.parametrize("detect", ["0", "3", "-1%", "nan", "200%"])
def test_invalid_change_is_rejected(api, sign_in, detect):
    ingest_rows(api, trial_count=1)
    assert api.request("GET", "scorecards/plan", dataset="pinch", detect=detect).json()["data"]["field"] == "detect"
    assert "The default is used." in sign_in("viewer").get("/acme/scorecards/plan", {"detect": detect}).text


def test_command_and_page_show_the_same_plan(api, everdict, sign_in):
    ingest_rows(api, trial_count=3)
    plan, client = get_plan(api, detect="7%"), sign_in("viewer")
    assert json.loads(everdict("plan", "pinch", "--detect", "7%", "--json").stdout) == plan
    assert everdict("plan", "pinch", "--detect", "7%").stdout.startswith(plan["summary"])
    assert plan["summary"] in client.get("/acme/scorecards/plan", {"detect": "7%"}).text
    assert "/acme/scorecards/plan?dataset=pinch&amp;datasetVersion=1" in client.get("/acme/scorecards/compare").text


def test_dataset_can_include_its_version(api):
    for harness, period in (("first", 2), ("second", 3)):
        api.ingest(build_run_payload([index % period > 0 for index in range(30)], harness))
    plan = api.get("scorecards/plan", dataset="pinch@1")
    assert plan["options"] and plan == api.get("scorecards/plan", dataset="pinch", datasetVersion="1")
