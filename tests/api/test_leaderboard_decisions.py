"""Rank ranges, best value, filters and marks: the parts of a leaderboard that a decision rests on."""

import pytest

from tests.support.factories import build_attempt, build_run_payload, build_trials


def test_best_value_is_near_the_top_and_not_shown_to_be_worse(api):
    # With 20 cases, none of these rows differs significantly from the leader.
    for harness, pass_count, usd in (("leader", 20, 9), ("close", 19, 5), ("distant", 17, 1)):
        api.ingest(build_run_payload("1" * pass_count + "0" * (20 - pass_count), harness, usage={"usd": usd}))
    rows = api.get_row_values("harness", "rankRange", "bestValue", ranges=True)
    assert rows == [("leader", [1, 3], False), ("close", [1, 3], True), ("distant", [1, 3], False)]


def test_there_is_no_best_value_if_no_eligible_row_has_a_cost(api):
    api.ingest(build_run_payload("1" * 300, "leader"))
    api.ingest(build_run_payload("1" * 288 + "0" * 12, "beaten", usage={"usd": 1}))
    assert api.get_row_values("bestValue", ranges=True) == [False, False]


def test_swe_bench_verified_reference_values(api, everdict, samples):
    everdict("ingest", samples / "swebench/site", samples / "swebench/experiments")
    rows = api.get_leaderboard("swe-bench-verified", ranges=True)["rows"]
    (best_value,) = (row for row in rows if row["bestValue"])
    assert (best_value["harness"]["id"], best_value["model"]) == ("mini-swe-agent", "gemini-3-pro-preview")
    assert "gpt-5-2025-08-07" in api.get_row_values("model", dataset="swe-bench-verified", model="gpt-5")

    for row in rows:
        if row["summaryOnly"]:
            api.request("DELETE", f"scorecards/{row['scorecardId']}")
    rank_ranges = api.get_row_values("rankRange", dataset="swe-bench-verified", ranges=True)
    assert (len(rank_ranges), rank_ranges[0]) == (36, [1, 8])
    assert sum(worst - best + 1 for best, worst in rank_ranges) / 36 == pytest.approx(8.1, abs=0.05)
    result = everdict("compare", "mini-swe-agent@1.15.0", "mini-swe-agent@1.7.0", "--dataset", "swe-bench-verified")
    assert (result.exit_code, "matches several models" in result.stderr) == (2, True)


def test_undated_model_filter_selects_its_snapshots(api):
    for model in ("gpt-5", "gpt-5-2025-08-07", "gpt-5-2026-01-01", "gpt-5-mini-2025-08-07"):
        api.ingest(build_run_payload(model=model))
    expected = {"gpt-5", "gpt-5-2025-08-07", "gpt-5-2026-01-01"}
    assert set(api.get_row_values("model", model="openai/GPT-5")) == expected
    assert {run["harness"]["model"] for run in api.list_runs(model="gpt-5")} == expected
    assert api.get_row_values("model", model="gpt-5-2025-08-07") == ["gpt-5-2025-08-07"]


def test_one_model_key_has_one_display_name(api):
    for harness, model in (("a", "openai/gpt-4.1"), ("b", "gpt-4.1"), ("c", "gpt-4.1")):
        api.ingest(build_run_payload(harness=harness, model=model))
    assert set(api.get_row_values("model")) == {"gpt-4.1"}
    for path in ("scorecards/trend", "scorecards/metrics"):
        assert {series["model"] for series in api.get(path, dataset="pinch")["series"]} == {"gpt-4.1"}


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"dataset": "pinhc"}, "There is no dataset named pinhc. The closest names are: pinch."),
        ({"datasetVersion": "9"}, "Version 9 has no run that succeeded. The versions with runs are: 1."),
        ({"harness": "codex", "model": "other"}, "No run matches the filter on model (other)."),
        ({"harness": "gg"}, "All matching runs are multi-model runs, which are excluded."),
        ({}, None),
    ],
)
def test_empty_result_names_its_cause(api, params, reason):
    api.ingest(build_run_payload(model="m"))
    api.ingest(build_run_payload(harness="gg"))
    for name in ("leaderboard", "trend", "metrics"):
        assert (
            api.get(f"scorecards/{name}", **{"dataset": "pinch", "systems": "exclude"} | params)["emptyReason"]
            == reason
        )


def test_empty_result_names_the_pin(api, everdict):
    api.ingest(build_run_payload())
    api.request("PATCH", "datasets/pinch", {"pinnedVersion": "2"})
    assert "The pinned version, 2, has no run that succeeded." in everdict("leaderboard", "pinch").stdout


def test_rows_are_marked_when_judges_differ(api):
    api.ingest(build_run_payload("11", "a", judgeModel="strict"))
    api.ingest(build_run_payload("10", "b", judgeModel="openai/strict"))
    assert api.get_row_values("mixedJudges") == [False, False]
    api.ingest(build_run_payload("10", "b", judgeModel="lenient", day=1))
    assert api.get_row_values("mixedJudges") == [False, False]
    rows = api.get_row_values("judgeModels", "mixedJudges", window="mean")
    assert rows == [(["strict"], True), (["lenient", "strict"], True)]


def test_k_defaults_to_the_most_common_trial_count(api):
    api.ingest(build_run_payload([*build_trials(3, 3, 5), [False]]))
    (default,), (chosen,), (too_large,) = (api.get_row_values("reliability", k=k) for k in ("", 2, 6))
    assert (default["k"], default["cases"], default["passAtK"], default["passAllK"]) == (5, 3, 1, pytest.approx(1 / 3))
    assert (chosen["k"], chosen["passAtK"], chosen["passAllK"]) == pytest.approx((2, 2.8 / 3, 1.6 / 3))
    assert too_large is None
    assert api.get_row_values("reliability", k=5) == [default]


def test_usage_known_for_few_cases_is_unknown_in_a_comparison(api):
    sparse = build_run_payload("1" * 20)
    sparse["traces"][0] = build_attempt("c000", usage={"usd": 50})
    comparison = api.ingest_and_compare(build_run_payload("1" * 20, usage={"usd": 1}), sparse)
    (cost,) = (delta for delta in comparison["metrics"] if delta["metric"] == "usd")
    assert (cost["baseline"], cost["candidate"], cost["delta"]) == (1, None, None)
