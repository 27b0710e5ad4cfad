import pytest

from tests.support.factories import build_attempt, build_llm_call, build_run_payload, build_trials

WINDOWS = ["latest", "best", "mean"]


def ingest_runs(api, *payloads):
    """Return the ids of the new runs."""
    return [api.ingest(payload)["id"] for payload in payloads]


def build_summary_only_run(pass_rate, case_count=10, **fields):
    return build_run_payload(summary=[{"metric": "ok", "count": case_count, "passRate": pass_rate}], **fields)


@pytest.mark.parametrize(
    "params", [{}, {"dataset": "d", "window": "x"}, {"dataset": "d", "ranges": "x"}, {"dataset": "d", "by": "x"}]
)
def test_invalid_params_are_rejected(api, params):
    assert api.request("GET", "scorecards/leaderboard", **params).status_code == 400


def test_unknown_dataset_has_no_rows(api):
    assert api.get_leaderboard("unknown", ranges="true", window="mean")["rows"] == []


def test_tied_rows_share_rank_and_sort_newest_first(api):
    ingest_runs(
        api,
        build_run_payload([0.1 + 0.2], "old", day=1),
        build_run_payload([0.3], "new", day=2),
        build_run_payload([0.2], "low", day=3),
    )
    assert api.get_row_values("rank", "harness") == [(1, "new"), (1, "old"), (3, "low")]


def test_rows_group_by_harness_version_variant_and_model_key(api):
    ingest_runs(
        api,
        build_run_payload(model="gpt-5"),
        build_run_payload(model="openai/GPT-5"),
        build_run_payload(model="gpt-5", version="2"),
        build_run_payload(model="gpt-5", variant="high"),
        build_run_payload(),
    )
    assert sorted(api.get_row_values("runs")) == [1, 1, 1, 2]
    assert sorted(api.get_row_values("runs", by="pair")) == [1, 1, 3]
    assert api.get_row_values("model", model="unknown") == [None]


def test_window_selects_latest_best_or_pooled_runs(api):
    best_id, latest_id, _ = ingest_runs(
        api, build_run_payload("1110", day=1), build_run_payload("1000", day=3), build_run_payload("1100", day=2)
    )
    fields = "score", "scorecardId", "runs"
    assert api.get_row_values(*fields, window="latest") == [(0.25, latest_id, 3)]
    assert api.get_row_values(*fields, window="best") == [(0.75, best_id, 3)]
    assert api.get_row_values(*fields, window="mean") == [(0.5, latest_id, 3)]
    assert api.get_row_values("reliability", window="mean")[0]["flakyCases"] == ["c001", "c002"]


def test_mean_window_pools_runs_as_trials(api):
    scores = build_trials(5, 5, 4, 3, 0, 0, 5, 1, 2, 5)
    ingest_runs(api, *(build_run_payload([trials[trial] for trials in scores]) for trial in range(5)))
    api.ingest(build_summary_only_run(0))
    assert api.get_row_values("score", "interval", window="mean") == [(0.6, pytest.approx([0.3462, 0.8095], abs=5e-5))]


def test_pool_cache_is_invalidated_by_ingest_and_delete(api):
    first_id, _ = ingest_runs(api, build_run_payload("11"), build_run_payload("00"))
    assert api.get_row_values("score", window="mean") == [0.5]
    ingest_runs(api, build_run_payload("00"), build_run_payload("00"))
    assert api.get_row_values("score", window="mean") == [0.25]
    api.request("DELETE", f"scorecards/{first_id}")
    assert api.get_row_values("score", window="mean") == [0]


def test_pools_with_different_cases_align_scores_and_costs_by_case(api):
    for scores, usd in (("1" * 19, 1), ("1" * 20, 3)):
        api.ingest(build_run_payload(scores, "pooled", usage={"usd": usd}))
    ingest_runs(api, build_run_payload("0" * 21, "single"), *[build_run_payload("1" * 19 + "0", "close")] * 2)
    assert api.get_row_values("harness", "rankRange", "usd", window="mean", ranges="true") == [
        ("pooled", [1, 2], 2.05),
        ("close", [1, 2], None),
        ("single", [3, 3], None),
    ]


def test_summary_only_runs_are_pooled_when_row_has_no_other_runs(api):
    ingest_runs(api, build_summary_only_run(0.2), build_summary_only_run(0.6))
    assert api.get_row_values("score", "cases", "summaryOnly", window="mean") == [(0.4, 10, True)]


def test_cost_metric_ranks_lowest_first(api):
    ingest_runs(
        api,
        build_run_payload(harness="a", usage={"usd": 2}),
        build_run_payload(harness="b", usage={"usd": 1}, day=1),
        build_run_payload(harness="b", usage={"usd": 5}, day=2),
    )
    assert api.get_row_values("harness", metric="usd") == ["a", "b"]
    assert api.get_row_values("harness", "score", metric="usd", window="best") == [("b", 1), ("a", 2)]


def test_scale_is_pass_rate_only_if_every_row_has_one(api):
    attempt = {"caseId": "c000", "scores": [{"metric": "ok", "value": 7, "pass": True}]}
    ingest_runs(api, build_run_payload(traces=[attempt], harness="with-pass"), build_run_payload([5.0], "value-only"))
    assert api.get_row_values("score") == [7, 5]
    assert api.get_row_values("score", harness="with-pass") == [1]


def test_partial_run_is_shown_only_if_row_has_no_complete_run(api):
    ingest_runs(
        api,
        build_run_payload("1000000000", "a", day=1),
        build_run_payload("11", "a", day=2),
        build_run_payload("000000000", "b"),
        build_run_payload("1", "c"),
        build_run_payload([1.0] * 10, "d", metric="other"),
    )
    for window in WINDOWS:
        assert api.get_row_values("harness", "rank", "partial", "score", window=window) == [
            ("a", 1, False, 0.1),
            ("b", 2, False, 0),
            ("c", None, True, 1),
            ("d", None, False, None),
        ]
    assert api.get_leaderboard()["excluded"]["partial"] == 1
    assert api.get_row_values("cases", "rank", harness="a", partial="include") == [(10, 1), (2, None)]
    assert api.get_row_values("partial", harness="c") == [True]


def test_one_large_run_does_not_make_other_runs_partial(api):
    ingest_runs(api, build_run_payload("10", "a"), build_run_payload("11", "b"), build_run_payload("1" * 50, "large"))
    assert api.get_row_values("partial") == [False] * 3


def test_run_below_its_declared_dataset_size_is_partial(api):
    api.ingest(build_run_payload("11", dataset={"id": "pinch", "size": 100}))
    assert api.get_row_values("partial") == [True]


def test_usage_known_for_under_90_percent_of_cases_is_null(api):
    for harness, priced_count in (("a", 9), ("b", 8)):
        attempts = [build_attempt(index, usage={"usd": 2} if index < priced_count else None) for index in range(10)]
        api.ingest(build_run_payload(harness=harness, traces=attempts))
    assert sorted(api.get_row_values("harness", "usd")) == [("a", 2), ("b", None)]


def test_multi_model_runs_are_excluded_by_default_and_have_no_model(api):
    api.ingest(build_run_payload(model="m"))
    api.ingest(build_run_payload(harness="gg", traces=[build_attempt("c000", trace=[build_llm_call("m")])]))
    assert api.get_row_values("harness") == ["codex"]
    assert api.get_leaderboard()["excluded"]["systems"] == 1
    assert api.get_row_values("harness", "model", systems="only") == [("gg", None)]
    assert len(api.get_row_values("rank", systems="include")) == 2


def test_default_version_is_pinned_then_most_rows_then_newest(api):
    ingest_runs(api, build_run_payload(day=1), build_run_payload(dataset={"id": "pinch", "version": "2"}, day=2))
    assert api.get_leaderboard()["datasetVersion"] == "2"

    api.ingest(build_run_payload(harness="b", day=1))
    assert api.get_leaderboard()["datasetVersion"] == "1"

    api.request("PATCH", "datasets/pinch", {"pinnedVersion": "2"})
    assert api.get_leaderboard()["datasetVersion"] == "2"
    assert api.get_leaderboard()["excluded"]["otherVersions"] == 2
    assert sorted(api.get_row_values("runs", datasetVersion="all")) == [1, 2]


def test_default_metric_is_headline_of_most_rows(api):
    ingest_runs(api, *[build_run_payload(metric="a")] * 3, build_run_payload(harness="b", metric="z"))
    assert api.get_leaderboard()["metric"] == "a"

    api.ingest(build_run_payload(harness="c", metric="z"))
    leaderboard = api.get_leaderboard()
    assert leaderboard["metric"] == "z"
    assert leaderboard["metrics"] == ["a", "z"]


def test_default_metric_prefers_scores_to_usage(api):
    ingest_runs(api, *(build_run_payload([None], harness, usage={"usd": 1}) for harness in "ab"))
    assert api.get_leaderboard()["metric"] == "usd"
    api.ingest(build_run_payload(metric="z"))
    assert api.get_leaderboard()["metric"] == "z"


def test_judge_filter_selects_runs_within_row(api):
    api.ingest(build_run_payload("1", judgeModel="gpt-5", day=1))
    api.ingest(build_run_payload("0", judgeModel="other", day=2))
    assert api.get_row_values("score", "runs") == [(0, 2)]
    assert api.get_row_values("score", "runs", judgeModel="openai/gpt-5") == [(1, 1)]


def test_rows_have_rank_range_best_value_and_frontier(api):
    for harness, pass_count, usd in (("leader", 30, 9), ("cheaper", 29, 2), ("dominated", 28, 3), ("cheapest", 5, 1)):
        api.ingest(build_run_payload([index < pass_count for index in range(40)], harness, usage={"usd": usd}))
    api.ingest(build_summary_only_run(0.1, case_count=40, harness="summary-only"))
    api.ingest(build_run_payload("1", "partial", usage={"usd": 0}))
    assert api.get_row_values("harness", "rankRange", "bestValue", "frontier", ranges="true") == [
        ("leader", [1, 3], False, True),
        ("cheaper", [1, 3], True, True),
        ("dominated", [1, 3], False, False),
        ("cheapest", [4, 5], False, True),
        ("summary-only", [4, 5], False, False),
        ("partial", None, False, False),
    ]
    assert api.get_row_values("usdPerSolved")[0] == 12
    assert "rankRange" not in api.get_leaderboard()["rows"][0]


def test_outlier_run_does_not_change_other_rank_ranges(api):
    for harness, base_score in (("first", 2), ("second", 1), ("outlier", -1e90)):
        api.ingest(build_run_payload([base_score * (1 + index / 50) for index in range(20)], harness))
    assert api.get_row_values("rankRange", ranges="true") == [[1, 1], [2, 2], [3, 3]]


@pytest.mark.parametrize(
    "payload", [build_run_payload(), build_run_payload(summary=[{"metric": "ok", "count": 5, "mean": 2}])]
)
def test_single_row_has_rank_range_of_one(api, payload):
    api.ingest(payload)
    assert api.get_row_values("rankRange", ranges="true") == [[1, 1]]
