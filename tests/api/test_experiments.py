import pytest

from tests.support.factories import build_attempt, build_run_payload

EXPERIMENT = {
    "name": "Ship it?",
    "dataset": "pinch",
    "arms": [{"harness": "codex", "version": "1"}, {"harness": "gg"}],
}


def test_arm_results_match_comparison_and_metrics_endpoints(api):
    baseline_ids = []
    for extra_cost in (0, 1):
        attempts = [build_attempt(index, usage={"usd": index + extra_cost}) for index in range(12)]
        baseline_ids.append(api.ingest(build_run_payload(version="1", traces=attempts))["id"])
    api.ingest(build_run_payload("0", version="1"))  # partial
    failed_attempts = [build_attempt(index, False) for index in range(12)]
    candidate_id = api.ingest(build_run_payload(harness="gg", orchestrator="swarm", traces=failed_attempts))["id"]

    experiment = api.post("experiments", EXPERIMENT).json()

    baseline_arm, candidate_arm = experiment["arms"]
    assert experiment["datasetVersion"] == "1"
    assert (baseline_arm["runs"], baseline_arm["leftOut"], baseline_arm["score"]) == (2, 1, 1)
    assert candidate_arm["score"] == 0
    assert candidate_arm["comparison"] == api.get(
        "scorecards/diff", baseline=",".join(baseline_ids), candidate=candidate_id
    )
    low, high = baseline_arm["usd"].pop("medianInterval")
    assert low < 6 < high
    assert baseline_arm["usd"] == api.get("scorecards/metrics", dataset="pinch")["series"][0]["usd"]
    assert experiment["confounds"] == [
        {"arm": 1, "scorecardId": candidate_id, "control": "orchestrator", "expected": "one-shot", "actual": "swarm"}
    ]


def test_run_that_violates_control_is_confound(api):
    api.ingest(build_run_payload(version="1", controls={"timeout": 60}))
    experiment = api.post("experiments", EXPERIMENT | {"controls": {"timeout": 30}}).json()
    (confound,) = experiment["confounds"]
    assert (confound["control"], confound["expected"], confound["actual"]) == ("timeout", "30", "60")
    empty_arm = experiment["arms"][1]
    assert (empty_arm["runs"], empty_arm["comparison"]) == (0, None)


def test_member_can_update_replace_and_delete_experiment(member_api):
    path = f"experiments/{member_api.post('experiments', EXPERIMENT).json()['id']}"
    assert member_api.request("PATCH", path, {"name": "Renamed"}).json()["arms"][0]["label"] == "codex@1"
    assert member_api.get("experiments")["results"][0]["name"] == "Renamed"
    assert member_api.request("PUT", path, EXPERIMENT | {"dataset": "other"}).json()["dataset"] == "other"
    assert member_api.request("DELETE", path).status_code == 204
    assert member_api.get("experiments")["results"] == []


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("arms", EXPERIMENT["arms"][:1]),
        ("arms", [{"harness": "codex"}, {"harness": "\n"}]),
        ("name", " "),
        ("dataset", " "),
        ("datasetVersion", "all"),
    ],
)
def test_invalid_experiment_error_names_field(api, field, value):
    assert api.post("experiments", EXPERIMENT | {field: value}).json()["data"]["field"] == field
