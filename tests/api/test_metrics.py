from leaderboard.services import metrics as metrics_service
from tests.support.factories import build_attempt, build_llm_call, build_run_payload


def get_metrics(api, **params):
    return api.get("scorecards/metrics", dataset="pinch", **params)


def get_cost_box_plot(api, **params):
    return get_metrics(api, **params)["series"][0]["usd"]


def build_run_with_costs(*costs, **fields):
    attempts = [build_attempt(f"c{index}", usage={"usd": usd}) for index, usd in enumerate(costs)]
    return build_run_payload(traces=attempts, **fields)


def test_series_group_by_pair_across_versions_and_orchestrators(api):
    api.ingest(build_run_payload(model="gpt-5", version="1"))
    api.ingest(build_run_payload(model="openai/gpt-5", orchestrator="x"))
    api.ingest(build_run_payload(model="gpt-5", harness="pi", variant="high"))
    assert [
        (series["label"], series["provider"], series["runs"], series["usd"]) for series in get_metrics(api)["series"]
    ] == [("gpt-5 · codex", "openai", 2, None), ("gpt-5 · pi · high", "openai", 1, None)]


def test_box_plot_respects_unit_case_and_last_params(api):
    api.ingest(build_run_with_costs(1, 2, 9, day=1))
    api.ingest(build_run_with_costs(3, 3, 3, day=2))
    api.ingest(build_run_with_costs(50, day=3))  # partial

    assert get_cost_box_plot(api) == {"n": 6, "mean": 3.5, "min": 1, "q1": 2.25, "median": 3, "q3": 3, "max": 9}
    for params, expected in (({"unit": "scorecard"}, (2, 3, 4)), ({"case": "c2"}, (2, 3, 9)), ({"last": 1}, (3, 3, 3))):
        box_plot = get_cost_box_plot(api, **params)
        assert (box_plot["n"], box_plot["min"], box_plot["max"]) == expected, params
    assert get_metrics(api)["excluded"]["partial"] == 1
    assert get_metrics(api, case="absent")["series"] == []


def test_last_skips_newer_partial_runs(api):
    api.ingest(build_run_with_costs(7, 7, 7, day=1))
    for _ in range(20):
        api.ingest(build_run_with_costs(1, day=2))
    assert get_cost_box_plot(api, last=1)["mean"] == 7


def test_summary_only_runs_are_excluded_when_unit_is_attempt(api):
    api.ingest(build_run_payload(summary=[{"metric": "ok", "count": 5, "passRate": 0.4}]))
    metrics = get_metrics(api)
    assert metrics["series"] == []
    assert metrics["excluded"]["summaryOnly"] == 1
    assert get_metrics(api, unit="scorecard")["series"][0]["points"]["mean"] == 0.4


def test_best_order_is_per_chart_with_ties_broken_by_points_and_nulls_last(api):
    for harness, score, usd, rating in (
        ("a", 1.0, None, None),
        ("b", 2.0, 5, "great"),
        ("c", 3.0, 5, "broken"),
        ("d", 0.0, 1, "flawless"),
    ):
        attempt = build_attempt("c", score, usage={"usd": usd}, rating=rating)
        api.ingest(build_run_payload(harness=harness, traces=[attempt]))

    def join_harness_ids(series_keys):
        return "".join(series_key[0] for series_key in series_keys)

    orders = get_metrics(api)["orders"]
    assert join_harness_ids(orders["alphabetical"]) == "abcd"
    assert {chart: join_harness_ids(series_keys) for chart, series_keys in orders["best"].items()} == {
        "ratings": "dbca",
        "points": "cbad",
        "tokens": "cbad",
        "usd": "dcba",
        "seconds": "cbad",
    }


def test_unrated_runs_report_outcome_counts(api):
    api.ingest(build_run_payload([True, True, False] * 4 + [None]))
    metrics = get_metrics(api)
    assert not metrics["rated"]
    assert metrics["series"][0]["outcomes"] == {"passed": 8, "failed": 4, "unscored": 1}


def test_data_point_identifies_its_attempt(api):
    run = api.ingest(build_run_with_costs(*range(101)))
    assert get_metrics(api, dots="usd", case="c7")["series"][0]["dots"]["usd"] == [
        {"value": 7, "scorecardId": run["id"], "createdAt": run["createdAt"], "caseId": "c7", "trial": 0}
    ]


def test_data_points_over_limit_are_sampled_evenly(api, monkeypatch):
    api.ingest(build_run_with_costs(*range(101)))
    monkeypatch.setattr(metrics_service, "MAX_DATA_POINTS", 6)
    metrics = get_metrics(api, dots="usd")
    assert metrics["dots"]["usd"] == {"shown": 5, "total": 101, "sampled": True}
    assert sorted(point["value"] for point in metrics["series"][0]["dots"]["usd"]) == [0, 25, 50, 75, 100]


def test_multi_model_runs_group_by_harness_with_usage_by_model(api):
    tokens = {"inputTokens": 8, "outputTokens": 2}
    attempts = [
        build_attempt("a", trace=[build_llm_call("x", usd=1, **tokens), build_llm_call("y", usd=4, **tokens)]),
        build_attempt("b", trace=[build_llm_call("x", usd=3, **tokens)]),
    ]
    api.ingest(build_run_payload(harness="gg", traces=attempts))

    metrics = get_metrics(api)
    assert metrics["series"] == []
    assert metrics["excluded"]["systems"] == 1

    (series,) = get_metrics(api, systems="only")["series"]
    assert (series["label"], series["model"], series["usd"]["mean"]) == ("gg", None, 4)
    assert series["byModel"] == [{"model": "x", "tokens": 10, "usd": 2}, {"model": "y", "tokens": 5, "usd": 2}]
