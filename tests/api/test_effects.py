import json

import numpy as np
import pytest
import statsmodels.formula.api as formulas
from pandas import DataFrame
from scipy import stats

from tests.support.factories import build_run_payload

PAIRS = [("a", "m1"), ("a", "m2"), ("a", "m3"), ("b", "m1"), ("b", "m2"), ("c", "m1"), ("c", "m3")]
SUMMARY = [{"metric": "ok", "count": 10, "passRate": 1}]


def get_effects(api, **params):
    return api.get("scorecards/effects", dataset="pinch", **params)


def index_effects(effects):
    return {item["id"]: item for item in (*effects["harnesses"], *effects["models"])}


def ingest_pass_counts(api, *cells, **fields):
    """Each cell is a harness, a model and its number of passes in 10 cases."""
    for harness, model, pass_count in cells:
        api.ingest(build_run_payload(("1" * pass_count).ljust(10, "0"), harness, model=model, **fields))


def test_swe_bench_verified_reference_values(api, everdict, samples):
    everdict("ingest", samples / "swebench/site", samples / "swebench/experiments")
    effects = api.get("scorecards/effects", dataset="swe-bench-verified")
    assert effects["cellCount"] == 34
    assert effects["reference"] == {"harness": "mini-swe-agent", "model": "claude-sonnet-4-20250514"}
    by_id = index_effects(effects)
    for name, expected in {
        "openhands": [0.0854, 0.0634, 0.1073],
        "swe-agent": [0.0277, -0.0012, 0.0567],
        "gemini-3-pro-preview": [0.1037, 0.0728, 0.1346],
    }.items():
        assert [by_id[name]["effect"], *by_id[name]["interval"]] == pytest.approx(expected, abs=5e-5)
    assert by_id["gpt-5-nano-2025-08-07"]["effect"] == pytest.approx(-0.2903, abs=5e-5)


def test_fit_and_predictions_match_statsmodels(api):
    scores = np.random.default_rng(1).normal(5, 2, (len(PAIRS), 12))
    for (harness, model), row in zip(PAIRS, scores, strict=True):
        api.ingest(build_run_payload(row.tolist(), harness, model=model))

    def fit_scores(values):
        return formulas.ols(
            "y ~ harness + model", DataFrame(PAIRS, columns=["harness", "model"]).assign(y=values)
        ).fit()

    effects, fit = get_effects(api), fit_scores(scores.mean(1))
    case_fits = DataFrame([fit_scores(column).params for column in scores.T])
    assert [effects["intercept"], effects["residual"]] == pytest.approx([fit.params["Intercept"], fit.scale**0.5])
    for term in fit.params.index[1:]:
        effect = index_effects(effects)[term.partition("[T.")[2].rstrip("]")]
        assert effect["effect"] == pytest.approx(fit.params[term])
        assert effect["interval"] == pytest.approx(list(stats.ttest_1samp(case_fits[term], 0).confidence_interval()))

    untested = DataFrame(effects["untested"])
    expected = fit.get_prediction(untested).summary_frame()
    assert set(zip(untested["harness"], untested["model"], strict=True)) == {("b", "m3"), ("c", "m2")}
    assert list(untested["predicted"]) == pytest.approx(sorted(expected["mean"], reverse=True))
    assert np.array(list(untested["interval"])) == pytest.approx(expected[["obs_ci_lower", "obs_ci_upper"]].to_numpy())


def test_cell_is_the_newest_complete_run_with_attempts(api):
    ingest_pass_counts(api, ("a", "m1", 1), version="1", day=1)
    ingest_pass_counts(api, ("a", "m1", 4), ("b", "m1", 6), version="2", day=2)
    ingest_pass_counts(api, ("a", "m2", 5), ("a", None, 9), version="1", day=2)
    api.ingest(build_run_payload("11", "a", model="m1", version="2", day=3))
    api.ingest(build_run_payload(harness="a", model="m1", version="3", day=4, summary=SUMMARY))
    api.ingest(build_run_payload(harness="b", model="m2", summary=SUMMARY))
    api.ingest(build_run_payload("11", "c", model="m1"))

    effects = get_effects(api)
    assert {key: item["effect"] for key, item in index_effects(effects).items()} == {
        "a": 0,
        "b": 0.2,
        "m1": 0,
        "m2": 0.1,
    }
    assert index_effects(effects)["a"]["versions"] == ["1", "2"]
    assert effects["excludedPairs"] == {"unknownModel": 1, "summaryOnly": 1, "partial": 1, "unscored": 0}
    assert (effects["residual"], effects["untested"]) == (None, [])  # b ran m2, though without attempts


def test_unconnected_cells_are_listed_and_predictions_stay_within_a_rate(api):
    ingest_pass_counts(api, ("x", "m9", 5), ("a", "m1", 2), ("a", "m2", 8), ("b", "m1", 9))
    effects = get_effects(api)
    assert [(cell["harness"]["id"], cell["model"], cell["score"]) for cell in effects["unconnected"]] == [
        ("x", "m9", 0.5)
    ]
    assert effects["untested"] == [{"harness": "b", "model": "m2", "predicted": 1, "interval": None}]


def test_reference_can_be_selected(api):
    ingest_pass_counts(api, ("a", "m1", 2), ("a", "GPT-5-2025-08-07", 8), ("b", "m1", 5))
    effects = get_effects(api, referenceHarness="b", referenceModel="gpt-5")
    assert [(item["id"], item["effect"]) for item in effects["harnesses"]] == [("b", 0), ("a", -0.3)]
    assert [(item["name"], item["effect"]) for item in effects["models"]] == [("GPT-5-2025-08-07", 0), ("m1", -0.6)]
    response = api.request("GET", "scorecards/effects", dataset="pinch", referenceHarness="z")
    assert (response.status_code, response.json()["message"]) == (
        400,
        "referenceHarness: must be one of those in the fit: a, b",
    )


def test_lower_is_better_sorts_the_lowest_first(api):
    for harness, model, usd in (("a", "m1", 4), ("a", "m2", 3), ("a", "m3", 9), ("b", "m1", 2)):
        ingest_pass_counts(api, (harness, model, 5), usage={"usd": usd})
    effects = get_effects(api, metric="usd")
    assert list(index_effects(effects)) == ["b", "a", "m2", "m1", "m3"]
    assert [(pair["model"], pair["predicted"]) for pair in effects["untested"]] == [("m2", 1), ("m3", 7)]


def test_other_workspace_has_no_effects(api, other_api):
    ingest_pass_counts(api, ("a", "m1", 2), ("a", "m2", 8))
    effects = get_effects(other_api)
    assert (effects["cells"], effects["emptyReason"]) == ([], "There is no dataset named pinch.")


def test_command_prints_effects_and_the_rest_response(api, everdict):
    ingest_pass_counts(api, ("a", "m1", 2), ("a", "m2", 5), ("b", "m1", 4))
    text = " ".join(everdict("effects", "pinch").stdout.split())
    assert "The model moves the score by up to 30.0 pts, and the harness by up to 20.0 pts." in text
    assert "untested harness model predicted 95% prediction interval b m2 70.0%" in text
    assert json.loads(everdict("effects", "pinch", "--json").stdout) == get_effects(api)
    assert "--reference-model: must be" in everdict("effects", "pinch", "--reference-model", "m7").stderr


def test_page_leads_with_effects_and_ignores_a_reference_outside_the_fit(api, sign_in):
    ingest_pass_counts(api, ("<a>", "m1", 2), ("<a>", "m2", 5), ("b", "m1", 4))
    page = sign_in("viewer").get("/acme/scorecards/leaderboard", {"view": "grid", "referenceModel": "removed"}).text
    assert page.index("interval-plot") < page.index("Worth running next") < page.index("Measured scores")
    assert "+30.0 pts" in page
    assert "<a>" not in page


def test_shared_page_masks_credentials_in_effects(api, sign_in):
    secret = "sk-ant-api03-" + "Zq7Lm2Xw9Kd4" * 4
    ingest_pass_counts(
        api, ("a", "m1", 2), ("a", f"m2 {secret}", 5), (f"b {secret}", "m1", 4), (f"c {secret}", secret, 4)
    )
    page = sign_in("admin").get("/acme/settings/sharing/preview/leaderboard", {"dataset": "pinch", "view": "grid"}).text
    assert "Worth running next" in page
    assert "zq7lm2xw9kd4" not in page.lower()
