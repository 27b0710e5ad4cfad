import random

import pytest

from tests.support.factories import build_attempt, build_run_payload

ROW_FIELDS = ("harness", "rank", "rankRange", "score", "interval", "cases", "usd", "reliability")


def build_tagged_payload(harness, day=1, prefixes=("auth", "math"), **fields):
    rng = random.Random(f"{harness}{day}")
    attempts = [
        build_attempt(f"{prefix}-{index}", rng.random() < 0.6, usage={"usd": index}, tags={"level": str(index % 3)})
        for prefix in prefixes
        for index in range(12)
        for _ in range(2)
    ]
    return build_run_payload(harness=harness, day=day, traces=attempts, **fields)


@pytest.mark.parametrize("window", ["latest", "mean"])
def test_slice_equals_leaderboard_of_only_those_cases(api, other_api, window):
    for harness in "abc":
        for day in (1, 2):
            api.ingest(build_tagged_payload(harness, day))
            other_api.ingest(build_tagged_payload(harness, day, ["auth"]))

    sliced = api.get_row_values(*ROW_FIELDS, window=window, ranges=True, tag="prefix:auth")
    assert sliced == other_api.get_row_values(*ROW_FIELDS, window=window, ranges=True)
    leaderboard = api.get_leaderboard(window=window, groupBy="prefix")
    assert leaderboard["grouping"]["groups"] == [{"value": "auth", "cases": 12}, {"value": "math", "cases": 12}]
    groups = {row["harness"]["id"]: row["groups"][0] for row in leaderboard["rows"]}
    assert [(groups[row[0]]["score"], groups[row[0]]["interval"]) for row in sliced] == [row[3:5] for row in sliced]


def test_values_of_one_key_are_alternatives(api):
    api.ingest(build_tagged_payload("a"))
    assert api.get_leaderboard(tag=["level:0", "level:1", "prefix:math"])["slice"]["cases"] == 8


def test_tags_apply_to_runs_that_did_not_report_them(api):
    api.ingest(build_tagged_payload("a"))
    untagged = build_tagged_payload("b")
    untagged["traces"] = [attempt | {"tags": None} for attempt in untagged["traces"]]
    run_id = api.ingest(untagged)["id"]
    assert api.get_row_values("cases", harness="b", tag="level:0") == [8]
    assert api.get("scorecards/diff", baseline=run_id, candidate=run_id, tag="level:0")["sharedCases"] == 8


def test_row_that_lacks_most_of_slice_is_not_ranked(api):
    for harness, math_count in (("a", 3), ("b", 3), ("c", 1)):
        case_ids = [f"auth-{index}" for index in range(40)] + [f"math-{index}" for index in range(math_count)]
        api.ingest(build_run_payload(harness=harness, traces=[build_attempt(case_id) for case_id in case_ids]))
    api.ingest(build_run_payload(harness="total", summary=[{"metric": "ok", "count": 43, "passRate": 0.4}]))
    assert api.get_row_values("harness", "rank", tag="prefix:math") == [("b", 1), ("a", 1), ("c", None)]
    assert api.get_leaderboard(tag="prefix:math")["slice"]["summaryOnlyRows"] == 1


def test_unknown_tag_names_known_ones(api):
    run_id = api.ingest(build_tagged_payload("a"))["id"]
    assert api.get_leaderboard(tag="prefix:mth")["emptyReason"].endswith("The values of prefix are: auth, math.")
    for path, params, expected in (
        ("leaderboard", {"groupBy": "lvl"}, "The tag keys are: level, prefix."),
        ("leaderboard", {"tag": "auth"}, "write key:value"),
        ("gate", {"baseline": run_id, "candidate": run_id, "tag": "level:9"}, "The values of level are: 0, 1, 2."),
    ):
        response = api.request("GET", f"scorecards/{path}", dataset="pinch", **params)
        assert response.status_code == 400
        assert expected in response.json()["message"]


def test_gate_applies_to_slice_of_hidden_run(api, everdict):
    baseline, candidate = build_tagged_payload("a"), build_tagged_payload("a", hidden=True)
    for attempt in candidate["traces"]:
        attempt["scores"][0]["pass"] &= attempt["caseId"].startswith("auth")
    run_ids = [api.ingest(payload)["id"] for payload in (baseline, candidate)]

    assert everdict("gate", *run_ids, "--tag", "prefix:math").exit_code == 1
    result = everdict("gate", *run_ids, "--tag", "prefix:auth")
    assert result.exit_code == 0
    assert "Only the cases tagged prefix:auth." in result.stdout
