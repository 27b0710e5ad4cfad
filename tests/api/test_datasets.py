from tests.support.factories import build_attempt, build_run_payload, get_metric_summary

CASE_IDS = ["c000", "c001", "c002", "c003"]


def build_dataset(case_ids):
    return {"id": "pinch", "version": "1", "cases": case_ids}


def build_latency_run(harness, latency, lower_is_better=None, **fields):
    score = {"metric": "latency", "value": latency, "lowerIsBetter": lower_is_better}
    return build_run_payload(harness=harness, traces=[{"caseId": "a", "scores": [score]}], **fields)


def get_rosters(api):
    return api.get("datasets/pinch")["rosters"]


def test_first_declared_case_list_becomes_roster(api):
    api.ingest(build_run_payload("1111", dataset=build_dataset(CASE_IDS)))
    api.ingest(build_run_payload("1", dataset=build_dataset(["c000"])))
    assert get_rosters(api) == {"1": CASE_IDS}
    assert "'unknown-case'" in api.get_ingest_error(build_run_payload(traces=[build_attempt("unknown-case")]))
    assert get_metric_summary(api.ingest(build_run_payload("1", unlisted="failed")))["passRate"] == 0.25


def test_first_reported_direction_applies_until_admin_overrides_it(api):
    api.ingest(build_latency_run("slow", 9, lower_is_better=True))
    api.ingest(build_latency_run("fast", 1))
    assert api.get_row_values("harness") == ["fast", "slow"]
    assert "lowerIsBetter" in api.get_ingest_error(build_latency_run("other", 5, lower_is_better=False))

    api.request("PATCH", "datasets/pinch", {"lowerIsBetter": {"latency": False}})
    assert api.get_row_values("harness") == ["slow", "fast"]


def test_deleting_last_declaring_run_reverts_direction_and_roster(api):
    api.ingest(build_latency_run("a", 1))
    first_run, second_run = (
        api.ingest(build_latency_run(harness, 9, lower_is_better=True, dataset=build_dataset(["a"])))
        for harness in "bc"
    )

    api.request("DELETE", f"scorecards/{first_run['id']}")
    assert api.get_leaderboard()["lowerIsBetter"] is True
    assert get_rosters(api) == {"1": ["a"]}

    api.request("DELETE", f"scorecards/{second_run['id']}")
    assert api.get_leaderboard()["lowerIsBetter"] is False
    assert get_rosters(api) == {}


def test_replacement_can_change_rules_declared_by_replaced_run(api):
    api.ingest(build_latency_run("a", 1, lower_is_better=True, sourceId="s", dataset=build_dataset(["a"])))
    api.ingest(build_latency_run("a", 1, lower_is_better=False, sourceId="s", dataset=build_dataset(["a", "b"])))
    assert api.get_leaderboard()["lowerIsBetter"] is False
    assert get_rosters(api) == {"1": ["a", "b"]}


def test_admin_roster_marks_runs_partial_without_changing_scores(api):
    run = api.ingest(build_run_payload("10"))
    api.request("PATCH", "datasets/pinch", {"rosters": {"1": CASE_IDS}})
    assert api.get_row_values("score", "partial") == [(0.5, True)]
    assert api.list_runs() == [run]

    api.request("DELETE", f"scorecards/{run['id']}")
    assert api.get("datasets/pinch")["versions"] == [
        {"version": "1", "runs": 0, "groups": 0, "rosterSize": 4, "excludedCases": {}}
    ]


def test_defining_dataset_again_keeps_existing_settings(api):
    for version in "12":
        api.post("datasets", {"id": "org/name", "pinnedVersion": version, "rosters": {"1": [version]}})
    dataset = api.get("datasets/org/name")
    assert dataset["pinnedVersion"] == "1"
    assert dataset["rosters"] == {"1": ["1"]}
