import math
import random
from datetime import UTC, datetime, timedelta

import pytest
from pytest import approx

from tests.support.factories import build_run_payload

CELL_FIELDS = ("rank", "score", "interval", "scorecardId", "cases", "partial", "summaryOnly", "usd")


@pytest.fixture
def ingest(api):
    def ingest_run(dataset, harness, scores, usd=None, **fields):
        fields.setdefault("dataset", {"id": dataset, "version": fields.pop("dataset_version", "1")})
        return api.ingest(build_run_payload(scores, harness, usage=usd and {"usd": usd}, **fields))

    return ingest_run


def build_flags(pass_count, case_count=100):
    return "1" * pass_count + "0" * (case_count - pass_count)


def get_overview(api, **params):
    return api.get("scorecards/overview", **params)


def get_suite_overview(api, *entries):
    api.request("DELETE", "suites/s")
    assert api.post("suites", {"name": "s", "datasets": entries}).status_code == 201
    return api.request("GET", "scorecards/overview", suite="s").json()


def get_values(overview, field):
    return {row["harness"]["id"]: row[field] for row in overview["rows"]}


def format_days_ago(day_count):
    return (datetime.now(UTC) - timedelta(days=day_count)).isoformat()


@pytest.mark.parametrize(
    "params", [{}, {"window": "best"}, {"window": "mean"}, {"by": "pair"}, {"model": "m1"}, {"harness": "h0"}]
)
def test_each_cell_equals_its_leaderboard_row(api, ingest, params):
    rng = random.Random(1)
    for index in range(40):
        dataset, case_count = rng.choice("abc"), rng.choice([20, 20, 20, 8])
        scores = [rng.random() if dataset == "c" else [rng.random() < 0.6] * 2 for _ in range(case_count)]
        labels = {"model": f"m{index % 2}", "version": rng.choice("12"), "day": 1 + index % 28}
        ingest(dataset, f"h{index % 3}", scores, rng.choice([None, 0.5]), **labels)
    ingest("a", "published", (), model="m1", summary=[{"metric": "ok", "count": 20, "passRate": 0.5}])

    overview = get_overview(api, dataset=["a", "b", "c"], **params)
    for dataset in overview["datasets"]:
        leaderboard = api.get_leaderboard(dataset["id"], **params)
        cells = [(row, row["cells"][dataset["id"]]) for row in overview["rows"] if dataset["id"] in row["cells"]]
        actual = {
            (row["harness"]["id"], cell["harnessVersion"], row["model"]): [cell[field] for field in CELL_FIELDS]
            for row, cell in cells
        }
        assert actual == {
            (row["harness"]["id"], row["harness"]["version"], row["model"]): [row[field] for field in CELL_FIELDS]
            for row in leaderboard["rows"]
        }
        assert (dataset["excluded"], dataset["scale"]) == (leaderboard["excluded"], leaderboard["scale"])


def test_overall_score_cost_and_interval_are_weighted(api, ingest):
    ingest("a", "x", build_flags(240, 400), usd=1)
    ingest("b", "x", build_flags(120, 300), usd=5)
    (row,) = get_suite_overview(api, {"id": "a", "weight": 3}, {"id": "b"})["rows"]
    half_width = 1.96 * math.sqrt(0.75**2 * 0.24 / 400 + 0.25**2 * 0.24 / 300)
    assert (row["score"], row["usd"]) == (approx(0.55), approx(2))
    assert row["interval"] == approx([0.55 - half_width, 0.55 + half_width], abs=0.001)


def test_unknown_cost_or_interval_of_one_cell_makes_the_overall_one_unknown(api, ingest):
    ingest("a", "x", "10", usd=1)
    ingest("b", "x", (), summary=[{"metric": "ok", "count": 20, "mean": 0.7}])
    (row,) = get_overview(api, dataset=["a", "b"])["rows"]
    assert (row["rank"], row["score"], row["interval"], row["usd"]) == (1, approx(0.6), None, None)
    assert not row["bestValue"]


@pytest.mark.parametrize("hard_scores", [None, "1" * 10, [None] * 100], ids=["no run", "partial run", "unscored run"])
def test_skipping_the_worst_dataset_cannot_gain_a_rank(api, ingest, hard_scores):
    for harness in ("first", "second"):
        ingest("easy", harness, build_flags(80), usd=1)
        ingest("hard", harness, build_flags(20), usd=1)
    ingest("easy", "skipper", build_flags(100), usd=0.01)
    if hard_scores:
        ingest("hard", "skipper", hard_scores, usd=0.01)
    overview = get_overview(api, dataset=["easy", "hard"])
    assert get_values(overview, "rank") == {"first": 1, "second": 1, "skipper": None}
    skipper = overview["rows"][-1]
    assert [skipper[field] for field in ("score", "interval", "rankRange", "usd")] == [None] * 4
    assert (skipper["bestValue"], skipper["frontier"], skipper["cells"]["easy"]["score"]) == (False, False, 1)


def test_dataset_without_runs_leaves_every_row_unranked(api, ingest):
    ingest("alpha", "x", "10")
    overview = get_overview(api, dataset=["alpha", "alpah"])
    assert get_values(overview, "rank") == {"x": None}
    assert overview["datasets"][1]["emptyReason"] == "There is no dataset named alpah. The closest names are: alpha."


def test_metric_outside_the_common_scale_needs_a_range(api, ingest):
    ingest("a", "x", "1100")
    ingest("essays", "x", [6.0, 8.0], metric="quality")
    ingest("essays", "low", [0.2, 0.4], metric="quality")
    for params in ({}, {"harness": "low"}):  # a filter cannot make the metric look like one in 0-1
        response = api.request("GET", "scorecards/overview", dataset=["a", "essays"], **params)
        assert response.status_code == 400
        assert "dataset essays: metric quality is not between 0 and 1" in response.json()["message"]

    row = get_suite_overview(api, {"id": "a"}, {"id": "essays", "range": [2, 10]})["rows"][0]
    assert (row["score"], row["cells"]["essays"]["score"]) == (approx((0.5 + 5 / 8) / 2), 7)


def test_lower_is_better_metric_needs_a_descending_range(api, ingest):
    for harness, usd in (("cheap", 0.1), ("costly", 0.9)):
        ingest("a", harness, build_flags(50))
        ingest("b", harness, build_flags(50), usd=usd)
    entry = {"id": "b", "metric": "usd"}
    assert "metric usd is lower-is-better" in get_suite_overview(api, {"id": "a"}, entry)["message"]
    assert "must be [1, 0]" in get_suite_overview(api, {"id": "a"}, entry | {"range": [0, 1]})["message"]
    overview = get_suite_overview(api, {"id": "a"}, entry | {"range": [1, 0]})
    assert get_values(overview, "score") == {"cheap": approx(0.7), "costly": approx(0.3)}
    assert get_values(overview, "rankRange") == {"cheap": [1, 1], "costly": [2, 2]}


def test_overview_of_one_dataset_equals_its_leaderboard(api, ingest):
    for harness, pass_count, usd in (("a", 70, 3), ("b", 67, 1), ("c", 40, 0.1), ("d", 40, None)):
        ingest("pinch", harness, build_flags(pass_count), usd)
    fields = ("harness", "model", "rank", "score", "interval", "rankRange", "bestValue", "frontier", "usd")
    actual, expected = (
        [[row[field] for field in fields] for row in response["rows"]]
        for response in (get_overview(api, dataset="pinch"), api.get_leaderboard(ranges="true"))
    )
    assert actual == expected


def test_rank_range_combines_paired_evidence_across_datasets(api, ingest):
    for dataset in "abcd":
        ingest(dataset, "better", build_flags(53), usd=2)
        ingest(dataset, "cheaper", build_flags(50), usd=1)
    single = get_overview(api, dataset="a")
    assert get_values(single, "rankRange") == {"better": [1, 2], "cheaper": [1, 2]}
    assert get_values(single, "bestValue") == {"better": False, "cheaper": True}
    # Twelve cases differ in one direction, though the two intervals overlap.
    combined = get_overview(api, dataset=list("abcd"))
    assert get_values(combined, "rankRange") == {"better": [1, 1], "cheaper": [2, 2]}
    assert get_values(combined, "bestValue") == {"better": True, "cheaper": False}
    assert get_values(get_overview(api, ranges="false"), "rankRange") == {"better": None, "cheaper": None}


def test_best_value_must_be_within_five_points_even_without_evidence(api, ingest):
    for dataset in "ab":
        ingest(dataset, "top", "1110", usd=2)
        ingest(dataset, "cheap", "1100", usd=1)
    overview = get_overview(api)
    assert get_values(overview, "rankRange") == {"top": [1, 2], "cheap": [1, 2]}
    assert get_values(overview, "bestValue") == {"top": True, "cheap": False}


def test_summary_only_rows_are_tested_unpaired(api, ingest):
    for dataset in "ab":
        ingest(dataset, "measured", build_flags(50))
        for harness, rate in (("near", 0.53), ("far", 0.9)):
            ingest(dataset, harness, (), summary=[{"metric": "ok", "count": 100, "passRate": rate}])
    assert get_values(get_overview(api), "rankRange") == {"far": [1, 1], "near": [2, 3], "measured": [2, 3]}


def test_default_selects_the_most_run_datasets_and_counts_the_rest(api, ingest):
    assert (get_overview(api)["datasets"], get_overview(api)["rows"]) == ([], [])
    for harness in "xyz":
        ingest("essays", harness, [6.0, 8.0], metric="quality")
    alone = get_overview(api)
    assert (alone["metric"], alone["scale"], alone["rows"][0]["score"]) == ("quality", "mean", 7)

    for dataset in "abcdefgg":
        ingest(dataset, "w", "10")
    for params in ({}, {"harness": "w"}):
        overview = get_overview(api, **params)
        assert [dataset["id"] for dataset in overview["datasets"]] == list("gabcd")
        assert overview["omitted"] == {"needsRange": ["essays"], "lessRun": 2}


def test_entry_selects_its_version(api, ingest):
    ingest("a", "x", "11", dataset_version="1", day=1)
    ingest("a", "x", "10", dataset_version="2", day=2)
    assert get_values(get_overview(api, dataset="a"), "score") == {"x": 0.5}
    assert get_values(get_overview(api, dataset="a@1"), "score") == {"x": 1}
    assert get_values(get_suite_overview(api, {"id": "a", "version": "1"}), "score") == {"x": 1}


def test_regression_is_listed_until_it_is_old_or_recovered(api, ingest):
    ingest("a", "old", build_flags(80), createdAt=format_days_ago(50))
    ingest("a", "old", build_flags(40), createdAt=format_days_ago(40))
    baseline = ingest("a", "x", build_flags(80), createdAt=format_days_ago(45))
    assert get_overview(api)["regressions"] == []

    candidate = ingest("a", "x", build_flags(60), createdAt=format_days_ago(3))
    ingest("a", "x", build_flags(61), createdAt=format_days_ago(2))
    (regression,) = get_overview(api)["regressions"]
    assert (regression["baselineId"], regression["scorecardId"]) == (baseline["id"], candidate["id"])
    assert regression["delta"] == approx(-0.2)
    assert get_overview(api, harness="old")["regressions"] == []

    ingest("a", "x", build_flags(78), createdAt=format_days_ago(1))
    assert get_overview(api)["regressions"] == []


@pytest.mark.parametrize(
    ("params", "expected_status", "expected_message"),
    [
        ({"suite": "relase"}, 404, "suite 'relase' not found; the closest names are: release"),
        ({"suite": "release", "dataset": "a"}, 400, "suite: cannot be combined with dataset"),
        ({"dataset": ["a@1", "a@2"]}, 400, "dataset[1]: dataset a is listed more than once"),
    ],
)
def test_invalid_selection_is_rejected(api, params, expected_status, expected_message):
    api.post("suites", {"name": "release", "datasets": [{"id": "a"}]})
    response = api.request("GET", "scorecards/overview", **params)
    assert (response.status_code, response.json()["message"]) == (expected_status, expected_message)


def test_hiding_a_run_removes_its_cell_and_its_regression(api, ingest):
    ingest("a", "x", build_flags(80), createdAt=format_days_ago(2))
    run = ingest("a", "x", build_flags(40), createdAt=format_days_ago(1))
    assert len(get_overview(api)["regressions"]) == 1
    assert api.request("PATCH", f"scorecards/{run['id']}", {"hidden": True}).status_code == 200
    overview = get_overview(api)
    assert (get_values(overview, "score"), overview["regressions"]) == ({"x": 0.8}, [])
    assert overview["datasets"][0]["excluded"]["hidden"] == 1


def test_write_to_one_harness_keeps_the_cached_regressions_of_the_others(api):
    def ingest_and_list_harnesses(scores, harness, variant=None):
        api.ingest(build_run_payload(scores * 20, harness, variant=variant))
        regressions = api.get("scorecards/overview")["regressions"]
        return [(item["harness"]["id"], item["harness"]["variant"]) for item in regressions]

    for harness, variant in (("a", None), ("a", "fast"), ("b", None)):
        assert ingest_and_list_harnesses("1", harness, variant) == []
    assert ingest_and_list_harnesses("0", "a") == [("a", None)]
    assert ingest_and_list_harnesses("0", "a", "fast") == [("a", "fast"), ("a", None)]
    assert ingest_and_list_harnesses("1", "a") == [("a", "fast")]
