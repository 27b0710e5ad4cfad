import html
import json
import re

import numpy as np
import pytest
from scipy import stats

from tests.support.factories import build_attempt, build_run_payload
from tests.support.suites import create_release_suite

COMPARE_FIELDS = ("delta", "interval", "p", "verdict", "sharedCases", "unscoredCases", "confounds")
SUMMARY = [{"metric": "ok", "count": 10, "passRate": 1}]


@pytest.fixture
def ingest(api):
    def ingest_run(scores, harness, dataset="pinch", model="m1", dataset_version="1", **fields):
        dataset_ref = {"id": dataset, "version": dataset_version}
        return api.ingest(build_run_payload(scores, harness, model=model, dataset=dataset_ref, **fields))["id"]

    return ingest_run


def get_versus(api, baseline="a", candidate="b", **params):
    return api.get("scorecards/versus", baseline=baseline, candidate=candidate, **params)


def get_error(api, **params):
    response = api.request("GET", "scorecards/versus", **{"baseline": "a", "candidate": "b"} | params)
    return response.status_code, response.json()["message"]


@pytest.mark.parametrize("window", ["latest", "mean"])
def test_cells_equal_compare(api, ingest, window):
    generator = np.random.default_rng(0)
    for dataset, model in (("pinch", "m1"), ("pinch", "m2"), ("other", "m1")):
        for harness, usd in (("a", 1), ("a", 2), ("b", 4), ("b", 8)):
            scores = (generator.random(30) < 0.6).tolist()
            ingest(scores, harness, dataset, model, usage={"usd": usd}, controls={"timeout": harness})
    cells = get_versus(api, window=window)["cells"]
    assert [(cell["dataset"], cell["model"]) for cell in cells] == [("other", "m1"), ("pinch", "m1"), ("pinch", "m2")]
    for cell in cells:
        params = {"dataset": cell["dataset"], "model": cell["model"], "window": window}
        expected = api.get("scorecards/diff", baseline="a", candidate="b", **params)
        assert [cell[field] for field in COMPARE_FIELDS] == [expected[field] for field in COMPARE_FIELDS]
        assert cell["usd"] in expected["metrics"]


def test_overall_averages_models_within_a_case_and_then_datasets_by_weight(api, ingest):
    generator, deltas = np.random.default_rng(1), {}
    for dataset, shape in (("pinch", (2, 2, 40)), ("other", (1, 2, 15))):
        runs = generator.random(shape) < 0.5
        deltas[dataset] = (runs[:, 1].astype(float) - runs[:, 0]).mean(0)
        for index, (before, after) in enumerate(runs.tolist()):
            ingest(before, "a", dataset, f"m{index}")
            ingest(after, "b", dataset, f"m{index}")
    create_release_suite([{"id": "pinch", "weight": 3}, {"id": "other"}])

    versus = get_versus(api, suite="release")
    expected = stats.ttest_ind(0.75 * deltas["pinch"], -0.25 * deltas["other"], equal_var=False)
    assert versus["delta"] == pytest.approx(0.75 * deltas["pinch"].mean() + 0.25 * deltas["other"].mean())
    assert [versus["p"], *versus["interval"]] == pytest.approx([expected.pvalue, *expected.confidence_interval()])
    assert (versus["sharedCases"], [dataset["weight"] for dataset in versus["datasets"]]) == (55, [0.75, 0.25])
    assert get_versus(api, dataset="other")["delta"] == pytest.approx(deltas["other"].mean())


def test_repeating_a_result_with_more_models_adds_no_evidence(api, ingest):
    p_values = []
    for model in ("m1", "m2", "m3"):
        ingest("1111100000" * 2, "a", model=model)
        ingest("1110000001" * 2, "b", model=model)
        p_values.append(get_versus(api)["p"])
    assert p_values[1] == pytest.approx(p_values[2])


def test_dataset_of_one_case_cannot_decide_the_overall_verdict(api, ingest):
    for harness, tiny_scores in (("a", "1"), ("b", "0")):
        ingest(tiny_scores, harness, "tiny")
        ingest("1" * 50, harness)
    assert get_versus(api)["verdict"] == "inconclusive"


def test_unmatched_and_incomparable_runs_are_listed_and_not_in_the_overall_result(api, ingest):
    ingest("1" * 10, "a", day=1)
    ingest("1" * 9 + "0", "b", day=1)
    ingest("0", "b", day=2)  # partial
    ingest("0" * 10, "a", model="m2")
    ingest("", "b", model="m2", summary=SUMMARY)
    ingest("0" * 10, "a", model="m3")
    ingest("1" * 10, "b", "other")
    versus = get_versus(api)
    assert versus["delta"] == pytest.approx(-0.1)
    assert versus["cells"][1]["reason"] == "the candidate is a summary-only run, without per-case results"
    assert [(item["dataset"], item["model"], item["reason"]) for item in versus["unmatched"]] == [
        ("other", "m1", "the baseline has no run on this dataset"),
        ("pinch", "m3", "the candidate has no run with this model"),
    ]


def test_models_can_differ_between_the_sides(api, ingest):
    for harness, model, scores in (("a", "m1", "1000"), ("a", "m2", "1100"), ("b", "m3", "1111")):
        ingest(scores, harness, model=model)
    assert (get_versus(api)["verdict"], get_versus(api)["delta"]) == ("not_comparable", None)
    assert get_versus(api, baselineModel="m1", candidateModel="m3")["delta"] == 0.75
    assert get_versus(api, candidate="a", baselineModel="m1", candidateModel="m2")["delta"] == 0.25


def test_versions_and_variants_select_the_runs(api, ingest):
    for version, variant, scores in (("1", "low", "0000"), ("1", "high", "1100"), ("2", "high", "1110")):
        ingest(scores, "a", version=version, variant=variant)
    for baseline in ("a@1", "a"):
        versus = get_versus(api, baseline, "a@2")
        assert (versus["delta"], [item["harness"]["variant"] for item in versus["unmatched"]]) == (0.25, ["low"])


def test_shared_dataset_version_is_used_if_the_default_lacks_a_side(api, ingest):
    for harness in "acd":
        ingest("11", harness, dataset_version="2")
    ingest("10", "a")
    ingest("11", "b")
    assert [(cell["datasetVersion"], cell["delta"]) for cell in get_versus(api)["cells"]] == [("1", 0.5)]
    assert get_versus(api, dataset="pinch@2")["cells"] == []


def test_scales_never_mix(api, ingest):
    for harness, latencies in (("a", [10, 30]), ("b", [20, 60])):
        ingest("10", harness)
        ingest(latencies, harness, "speed", metric="latency")
    status, message = get_error(api, dataset=["pinch", "speed"])
    assert (status, "latency" in message, "range" in message) == (400, True, True)

    versus = get_versus(api)
    assert (versus["delta"], [dataset["weight"] for dataset in versus["datasets"]]) == (0, [1, 0])
    create_release_suite([{"id": "pinch"}, {"id": "speed", "range": [100, 0]}])
    versus = get_versus(api, suite="release")
    assert [versus["baselineScore"], versus["candidateScore"], versus["delta"]] == pytest.approx([0.65, 0.55, -0.1])
    assert versus["cells"][1]["lowerIsBetter"]


def test_invalid_sides_are_errors(api, other_api, ingest):
    ingest("1", "a")
    ingest("1", "b")
    create_release_suite([{"id": "pinch"}])
    assert get_error(api, candidate="b@9") == (404, "harness b@9 has no run")
    assert get_error(api, candidate="a")[0] == 400
    assert get_error(other_api) == (404, "harness a has no run")
    assert get_error(other_api, suite="release") == (404, "suite 'release' not found")


def test_command_prints_a_table_markdown_and_the_rest_response(api, ingest, everdict):
    for dataset in ("pinch", "a|b"):
        ingest("1" * 10 + "0" * 10, "a", dataset)
        ingest("1" * 18 + "0" * 2, "b", dataset)
    text = " ".join(everdict("versus", "a", "b").stdout.split())
    assert text.startswith("improved: The candidate improved: the overall score went from 50.0% to 90.0% on 40 cases")
    assert "pinch m1 +40.0 pts" in text
    assert "| `a\N{BROKEN BAR}b` | `m1` | +40.0 pts |" in everdict("versus", "a", "b", "--markdown").stdout
    assert json.loads(everdict("versus", "a", "b", "--json").stdout) == get_versus(api)


def test_harness_page_leads_to_head_to_head_and_then_to_compare(ingest, sign_in):
    baseline_id = ingest("0" * 10, "<a>")
    ingest("1" * 10, "unrelated", model="m2")
    candidate_id = ingest("1" * 10, "b")
    viewer = sign_in("viewer")

    def follow_link(page, route):
        return viewer.get(
            html.unescape(re.search(rf'href="([^"]*/{route}\?(?:candidate|baseline)[^"]*)"', page.text)[1])
        )

    page = follow_link(viewer.get("/acme/scorecards/by-harness?harness=b"), "versus")
    assert "b is better than &lt;a&gt;" in page.text
    assert "<a>" not in page.text
    query = follow_link(page, "compare").wsgi_request.GET
    assert (query["baseline"], query["candidate"]) == (baseline_id, candidate_id)


def test_page_explains_why_it_is_empty(ingest, sign_in):
    viewer = sign_in("viewer")
    ingest("1", "a", version="1")
    assert "needs two harnesses or two versions" in viewer.get("/acme/scorecards/versus").text
    ingest("1", "a", version="2")
    assert "a@2 from a@1" in viewer.get("/acme/scorecards/versus").text
    response = viewer.get("/acme/scorecards/versus?baseline=a&candidate=z")
    assert (response.status_code, "harness z has no run" in response.text) == (404, True)


def test_score_of_the_whole_run_is_replaced_by_its_per_case_metric(api, ingest):
    for harness, scores in (("a", "1110"), ("b", "1100")):
        ingest(scores, harness, runScores=[{"metric": "grouped", "count": 4, "mean": 0.5}], headline="grouped")
    assert (get_versus(api)["metric"], get_versus(api)["delta"]) == ("ok", -0.25)
    assert "without per-case values" in get_versus(api, metric="grouped")["reason"]
    assert api.get("scorecards/effects", dataset="pinch")["excludedPairs"]["summaryOnly"] == 2


def test_equal_case_ids_with_different_inputs_are_not_comparable(api, ingest):
    for harness in "ab":
        ingest("", harness, traces=[build_attempt(str(index), inputDigest=f"{harness}{index}") for index in range(20)])
    assert "name different inputs" in get_versus(api)["reason"]


def test_unknown_models_are_paired_only_without_a_shared_known_model(api, ingest):
    ingest("00", "a", model=None)
    ingest("11", "b", model=None)
    assert get_versus(api)["delta"] == 1
    ingest("11", "a")
    ingest("10", "b")
    assert (get_versus(api)["delta"], len(get_versus(api)["unmatched"])) == (-0.5, 2)


def test_aliases_apply_and_hidden_runs_are_counted(api, ingest):
    ingest("10", "a", model="prod-eu")
    ingest("11", "b", model="gpt-5", day=1)
    ingest("00", "b", model="gpt-5", day=2, hidden=True)
    api.request("PATCH", "models", {"aliases": {"prod-eu": "gpt-5"}})
    versus = get_versus(api, baselineModel="prod-eu")
    assert (versus["delta"], versus["hiddenRuns"], versus["cells"][0]["sameModel"]) == (0.5, 1, True)
    assert api.get("scorecards/effects", dataset="pinch", referenceModel="prod-eu")["cellCount"] == 2
