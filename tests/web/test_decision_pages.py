"""What the pages say about gates, ranks, coverage and experiments."""

import csv
import html
import io
import json
import re
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from tests.support.factories import build_attempt, build_llm_call, build_run_payload, build_trials
from tests.web.test_pages import BASE_URL, get_chart_data, get_page_text


@pytest.fixture
def viewer(sign_in):
    return sign_in("viewer")


def ingest_sides(api, baseline_scores, candidate_scores, **fields):
    """Record versions 1 and 2 of one harness, and return the path of their comparison."""
    baseline = api.ingest(build_run_payload(baseline_scores, version="1", day=1, **fields))
    candidate = api.ingest(build_run_payload(candidate_scores, version="2", day=2, **fields))
    return f"compare?baseline={baseline['id']}&candidate={candidate['id']}"


def update_dataset(api, **changes):
    assert api.request("PATCH", "datasets/pinch", changes).status_code == 200


def create_experiment(api, arms, **fields):
    """Return the path of the new experiment's page."""
    response = api.post("experiments", {"name": "Plan", "dataset": "pinch", "arms": arms} | fields)
    assert response.status_code == 201, response.content
    return f"experiments/{response.json()['id']}"


def test_compare_leads_with_gate_and_copies_its_markdown(api, viewer, everdict):
    path = ingest_sides(api, "1" * 15, "1" * 10 + "0" * 5)
    text = get_page_text(viewer, path)
    assert "Gate blocked max_loss : the result is inconclusive, and the observed loss of 33.3 pts" in text
    assert text.index("Gate blocked") < text.index("Inconclusive The result is inconclusive")
    assert "Unscored in the candidate: 0 cases. Margin: 2.0 pts." in text
    copied = html.unescape(re.search(r'data-copy="([^"]+)"', viewer.get(BASE_URL + path).text)[1])
    assert copied == everdict("gate", "codex@1", "codex@2", "--dataset", "pinch", "--markdown").stdout.rstrip("\n")
    assert "Gate passed max_loss (allowed)" in get_page_text(viewer, path + "&allow=max_loss")


def test_compare_offers_pooling_of_other_runs(api, viewer):
    path = ingest_sides(api, "1" * 12, "1" * 12)
    api.ingest(build_run_payload("1" * 12, version="1", day=3))
    text = get_page_text(viewer, path)
    assert "Gate passed No rule blocks this candidate." in text
    assert "The baseline has 1 other run; the window “All runs, pooled” pools the complete ones." in text
    assert "2 runs pooled" in get_page_text(viewer, path + "&window=mean")


def test_compare_within_one_row_rejects_pooling_beside_the_field(api, viewer):
    for day in (1, 2, 3):
        api.ingest(build_run_payload("10", day=day))
    assert "pools the complete ones" not in get_page_text(viewer, "compare")
    text = get_page_text(viewer, "compare?window=mean")
    assert "Window: both sides are in one leaderboard row" in text
    assert "Gate passed" in text


@pytest.mark.parametrize(
    "query",
    [
        "dataset=pinch&baseline=codex@1&candidate=codex@2",
        "dataset=pinch@1&baseline=codex@1&candidate=codex@2",
        "dataset=pinch&baseline=codex@1",
        "dataset=pinch&candidate=codex@2",
    ],
)
def test_compare_accepts_selectors_and_cases(api, viewer, query):
    ingest_sides(api, "1111", "0011")
    assert "from 100.0% to 50.0% on 4 cases" in get_page_text(viewer, f"compare?{query}")
    text = get_page_text(viewer, f"compare?{query}&case=c000&case=c001")
    assert "from 100.0% to 0.0% on 2 cases" in text
    assert "Restricted to 2 cases" in text


def test_compare_lists_matches_of_ambiguous_selector_and_keeps_filters(api, viewer):
    for version, model in (("1", "a"), ("1", "b"), ("2", "c")):
        api.ingest(build_run_payload(version=version, model=model))
    response = viewer.get(BASE_URL + "compare?dataset=pinch&baseline=codex@1&candidate=codex@2")
    assert response.status_code == 400
    assert "matches several models or variants: a, b" in response.text
    assert 'id="filter-baseline"' in response.text


@pytest.mark.parametrize(("margin", "expected_error"), [("2", "write 2% or 0.02"), ("0,05", "invalid value")])
def test_rejected_margin_is_reported_beside_the_field(api, viewer, margin, expected_error):
    response = viewer.get(f"{BASE_URL}{ingest_sides(api, '10', '10')}&margin={margin}")
    assert expected_error in re.search(r'id="filter-margin-error"[^>]*>([^<]+)', response.text)[1]
    for expected in (f'value="{margin}"', 'aria-invalid="true"', 'id="filter-candidate"', "Margin: 2.0 pts"):
        assert expected in response.text


def test_margin_field_shows_unit(api, viewer):
    path = ingest_sides(api, "10", "10", usage={"usd": 1})
    assert "Margin (2% is 2 pts)" in get_page_text(viewer, path)
    assert "Margin (% of baseline, or $)" in get_page_text(viewer, path + "&metric=usd")


@pytest.mark.parametrize(
    ("change", "expected_margin"), [({}, ["5%"]), ({"metric": "usd"}, None), ({"dataset": "other"}, None)]
)
def test_margin_does_not_carry_over_to_another_metric_or_dataset(api, viewer, change, expected_margin):
    path = ingest_sides(api, "10", "10", usage={"usd": 1})
    markup = viewer.get(BASE_URL + path).text
    fields = {name: html.unescape(value) for name, value in re.findall(r'"hidden" name="(\w+)" value="(.*?)"', markup)}
    fields |= {"dataset": "pinch", "metric": "ok", "margin": "5%"} | change
    response = viewer.get(f"{BASE_URL}{path}&{urlencode(fields)}")
    assert parse_qs(urlsplit(response["Location"]).query).get("margin") == expected_margin


def test_true_flag_of_lower_is_better_metric_is_not_a_pass(api, viewer):
    path = ingest_sides(api, "00", "10", metric="hallucinated")
    update_dataset(api, lowerIsBetter={"hallucinated": True})
    assert "Worse 1 case Case Baseline Candidate c000 no yes" in get_page_text(viewer, path)
    for view in ("table", "grid"):
        assert "lower is better" in get_page_text(viewer, f"leaderboard?view={view}")


def test_reliability_of_lower_is_better_metric_counts_false_flags_as_passes(api, viewer):
    scores = build_trials(0, 0, 0, 1, trial_count=2)
    comparison_path = ingest_sides(api, scores, scores, metric="hallucinated")
    update_dataset(api, lowerIsBetter={"hallucinated": True})
    experiment_path = create_experiment(api, [{"harness": "codex@1"}, {"harness": "codex@2"}])
    for path in (comparison_path, experiment_path, "leaderboard", "leaderboard?k=2"):
        assert "pass@2 100.0% · pass^2 75.0% · 1 flaky" in get_page_text(viewer, path), path
    run_text = get_page_text(viewer, api.list_runs()[0]["id"])
    assert "any of 2 trials 100.0% pass^2: all of 2 trials 75.0%" in run_text
    assert "Pass rate" not in run_text


def test_empty_pages_give_the_reason(api, viewer):
    api.ingest(build_run_payload())
    expected_reason = "No run matches the filter on harness (nope)."
    assert expected_reason in get_page_text(viewer, "leaderboard?harness=nope")
    assert "The closest names are: pinch." in get_page_text(viewer, "leaderboard?dataset=pinc")
    for path in ("trend", "metrics"):
        assert get_chart_data(viewer, f"{path}?harness=nope")["emptyReason"] == expected_reason


def test_leaderboard_names_judges_only_if_they_differ(api, viewer):
    api.ingest(build_run_payload(harness="a", judgeModel="strict"))
    assert "Judged by" not in get_page_text(viewer, "leaderboard")
    api.ingest(build_run_payload(harness="b", judgeModel="lenient"))
    text = get_page_text(viewer, "leaderboard")
    assert "mixed judges Judged by strict" in text
    assert "mixed judges Judged by lenient" in text


def test_k_filter_appears_with_trials_and_reports_coverage(api, viewer):
    api.ingest(build_run_payload("111", day=1))
    assert "k of pass@k" not in get_page_text(viewer, "leaderboard")
    run = api.ingest(build_run_payload([[True] * 3, [True, False, False], [True]], day=2))
    text = get_page_text(viewer, "leaderboard")
    assert "k of pass@k" in text
    assert "pass@3 100.0% · pass^3 50.0% on 2 cases" in text
    assert "pass@1 77.8% · pass^1 77.8% · 1 flaky" in get_page_text(viewer, "leaderboard?k=1")
    assert "No case has 9 trials" in get_page_text(viewer, "leaderboard?k=9")
    assert "pass@3 and pass^3 cover 2 of 3 cases" in get_page_text(viewer, run["id"])


@pytest.mark.parametrize(("scores", "expected_tolerance"), [("11", "5 points"), ([2.0, 3.0], "5%")])
def test_leaderboard_explains_rank_range_and_best_value(api, viewer, scores, expected_tolerance):
    api.ingest(build_run_payload(scores, usage={"usd": 1}))
    text = get_page_text(viewer, "leaderboard")
    assert "its 95% range: the ranks that tests of that row against every other row do not rule out" in text
    assert f"among those within {expected_tolerance} of the top score" in text


def test_run_off_the_roster_is_a_partial_row_without_a_score(api, viewer):
    api.ingest(build_run_payload("11", "ranked", usage={"usd": 1}))
    run = api.ingest(build_run_payload(harness="stray", traces=[build_attempt("x", usage={"usd": 1})]))
    update_dataset(api, rosters={"1": ["c000", "c001"]})
    assert "– stray unknown partial – – – – 0 1" in get_page_text(viewer, "leaderboard")
    for view in ("grid", "cost"):
        text = get_page_text(viewer, f"leaderboard?view={view}").partition("Harness × model")[2]
        assert "ranked" in text
        assert "stray" not in text
    _, row = csv.DictReader(io.StringIO(viewer.get(BASE_URL + "leaderboard.csv").content.decode("utf-8-sig")))
    assert (row["harness"], row["rank"], row["score"], row["partial"]) == ("stray", "", "", "True")
    assert "1 case of this run is excluded or not on the dataset's roster" in get_page_text(viewer, run["id"])
    assert "0 +1 off roster" in get_page_text(viewer, "")


@pytest.mark.parametrize(("known_count", "is_shown"), [(8, False), (9, True)])
def test_usage_of_too_few_cases_is_unknown(api, viewer, known_count, is_shown):
    trace = [build_llm_call("small", usd=0.5)]
    attempts = [build_attempt(f"c{index}", trace=trace if index < known_count else []) for index in range(10)]
    for day in (1, 2):
        run = api.ingest(build_run_payload(traces=attempts, day=day, headline="ok"))
    for path in ("", "by-harness", "compare", "leaderboard"):
        assert ("$0.5000" in get_page_text(viewer, path)) == is_shown, path
    text = get_page_text(viewer, run["id"])
    assert re.search(rf"usd – \$0.5000 .*? {known_count} of 10", text)
    assert is_shown or "Per attempt" not in text


def test_rate_over_fewer_cases_than_the_mean_shows_its_case_count(api, viewer, everdict, tmp_path):
    payload = build_run_payload([True, 0.0, 0.0])
    run = api.ingest(payload | {"createdAt": "2026-01-01T00:00:00Z"})
    path = tmp_path / "run.json"
    path.write_text(json.dumps(payload))
    assert "ok 100.0% on 1 case" in everdict("ingest", path).stdout
    for page_path in ("", "by-harness", "compare", run["id"]):
        assert "100.0% on 1 case" in get_page_text(viewer, page_path), page_path


def test_trend_page_compares_with_previous_run_and_never_with_itself(api, viewer):
    run_ids = [
        api.ingest(build_run_payload(traces=[build_attempt("a", trace=[build_llm_call(model)])], day=day))["id"]
        for day, model in enumerate(("big", "big", "small"), 1)
    ]
    assert '<option value="previous" selected>' in viewer.get(BASE_URL + "trend").text
    series = get_chart_data(viewer, "trend")["series"]
    baseline_ids = {point["scorecardId"]: point["baselineId"] for item in series for point in item["points"]}
    assert baseline_ids == dict(zip(run_ids, [None, *run_ids[:2]], strict=True))


def test_experiment_without_runs_has_no_version_and_claims_no_control(api, viewer):
    path = create_experiment(api, [{"harness": "a"}, {"harness": "b"}])
    assert "pinch · no metric yet · not checked: orchestrator" in get_page_text(viewer, path)
    assert "None" not in get_page_text(viewer, "experiments")


def test_experiment_separates_held_violated_and_unknown_controls(api, viewer):
    for harness, model in (("a", "big"), ("b", "small")):
        api.ingest(build_run_payload(harness=harness, model=model))
    path = create_experiment(api, [{"harness": "a"}, {"harness": "b"}], controls={"model": None, "timout": 5})
    text = get_page_text(viewer, path)
    assert "held constant: orchestrator · violated: model · not checked: timout = 5" in text
    assert "Unknown control: timout." in text
    assert "has timout" not in text


def test_experiment_explains_runs_that_an_arm_does_not_use(api, viewer):
    api.ingest(build_run_payload(harness="a", variant="high", model="big"))
    for day, model in enumerate(("small", "big"), 1):
        api.ingest(build_run_payload(harness="b", model=model, day=day))
    path = create_experiment(api, [{"harness": "a"}, {"harness": "a", "variant": "high"}, {"harness": "b"}])
    text = get_page_text(viewer, path)
    assert "Its runs are in arm 2: a run counts only in its most specific arm. None –" in text
    assert "Uses b · big. Also matches, but does not pool: small" in text


def test_dataset_settings_page_says_that_changes_rescore_runs(api, sign_in):
    api.ingest(build_run_payload())
    markup = sign_in("admin").get("/acme/settings/datasets?dataset=pinch").text
    assert "Changing a direction rescores the stored runs" in markup
    assert "removing a roster rescores the stored runs" in markup
    update_dataset(api, rosters={"1": ["c000"]})
    assert "roster" in api.get_ingest_error(build_run_payload("11"))


def test_published_run_with_usage_for_five_cases_has_no_cost(api, viewer, everdict, samples):
    assert everdict("ingest", samples / "harbor" / "predev").exit_code == 0
    (run,) = api.list_runs()
    for path in ("", "by-harness", "leaderboard", f"compare?baseline={run['id']}&candidate={run['id']}"):
        assert "$" not in get_page_text(viewer, path), path
    assert "5 of 89" in get_page_text(viewer, run["id"])
