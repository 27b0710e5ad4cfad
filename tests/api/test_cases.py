import numpy as np
import pytest

from leaderboard.domain.cases import RowScores, average_rows, find_suspect_cases
from leaderboard.domain.tags import merge_case_tags
from leaderboard.services import cases as cases_service
from tests.support.factories import build_attempt, build_run_payload

SECRET = "sk-proj-" + "a1B2c3D4" * 4


def get_cases(api, dataset="pinch", **params):
    return api.get("scorecards/cases", dataset=dataset, **params)


def list_case_values(response, *fields):
    return [tuple(case[field] for field in fields) for case in response["cases"]]


def simulate_rows(rng, row_count, case_count, slope, trial_count=1, missing_rate=0):
    """A row's chance to pass grows with its skill at the rate `slope`, which can differ by case."""
    logits = slope * rng.normal(size=(row_count, 1)) + rng.normal(scale=1.5, size=case_count)
    means = rng.binomial(trial_count, 1 / (1 + np.exp(-logits))) / trial_count
    means[rng.random(means.shape) < missing_rate] = np.nan
    return [RowScores(np.arange(case_count), row) for row in means]


def test_cases_have_score_cost_and_status(api):
    api.ingest(build_run_payload([True, False, [True, False], None, True], "a", usage={"usd": 1}))
    api.ingest(build_run_payload([True, False, True, None, False], "b", usage={"usd": 3}))
    api.ingest(build_run_payload(harness="total", summary=[{"metric": "ok", "count": 5, "passRate": 0.4}]))

    response = get_cases(api, matrix=True)
    assert list_case_values(response, "caseId", "score", "usd", "status") == [
        ("c001", 0, 2, "never_solved"),
        ("c004", 0.5, 2, None),
        ("c002", 0.75, 2, "flaky"),
        ("c000", 1, 2, "always_solved"),
        ("c003", None, 2, "errored"),
    ]
    assert response["counts"] == {"never_solved": 1, "always_solved": 1, "errored": 1, "suspect": 0, "flaky": 1}
    assert (response["rows"], response["summaryOnlyRows"]) == (2, 1)
    assert [(row["harness"]["id"], row["cells"]) for row in response["matrix"]["rows"]] == [
        ("a", "0949?"),
        ("b", "0099?"),
    ]
    assert list_case_values(get_cases(api, status="flaky"), "caseId") == [("c002",)]
    page = get_cases(api, limit=2, offset=2, sort="case")
    assert list_case_values(page, "caseId") == [("c002",), ("c003",)]
    assert "offset=4" in page["next"]


def test_true_flag_is_failure_if_lower_is_better(api):
    api.ingest(build_run_payload("10"))
    api.request("PATCH", "datasets/pinch", {"lowerIsBetter": {"ok": True}})
    response = get_cases(api, matrix=True)
    assert list_case_values(response, "caseId", "status") == [("c000", "never_solved"), ("c001", "always_solved")]
    assert response["matrix"]["rows"][0]["cells"] == "09"


def test_solved_counts_are_unknown_without_pass_rate(api):
    api.ingest(build_run_payload([0.2, 7.0]))
    assert get_cases(api)["counts"]["never_solved"] is None
    assert get_cases(api, status="never_solved")["cases"] == []


def test_large_matrix_has_every_nth_case(api, monkeypatch):
    monkeypatch.setattr(cases_service, "MAX_MATRIX_CELLS", 2)
    api.ingest(build_run_payload("0011"))
    matrix = get_cases(api, matrix=True)["matrix"]
    assert (matrix["step"], matrix["caseIds"], matrix["rows"][0]["cells"]) == (2, ["c000", "c002"], "09")


def test_hidden_runs_and_excluded_cases_are_counted(api, other_api):
    api.ingest(build_run_payload("100"))
    api.ingest(build_run_payload("011", "hidden", hidden=True))
    api.request("PATCH", "datasets/pinch", {"excludedCases": {"c002": "broken"}})

    response = get_cases(api)
    assert list_case_values(response, "caseId", "score") == [("c001", 0), ("c000", 1)]
    assert (response["excluded"]["hidden"], response["excludedCases"]) == (1, 1)
    assert api.request("GET", "scorecards/case", dataset="pinch", caseId="c002").status_code == 404
    assert get_cases(other_api)["emptyReason"] == "There is no dataset named pinch."


def test_case_lists_attempts_of_all_runs_newest_first(api):
    for day, scores in enumerate(("10", "00", "1"), 1):
        api.ingest(build_run_payload(scores, day=day))
    response = api.get("scorecards/case", dataset="pinch", caseId="c000", limit=2)
    following = api.get("scorecards/case", dataset="pinch", caseId="c000", cursor=response["next"])
    assert [row["passed"] for row in response["attempts"] + following["attempts"]] == [True, False, True]
    assert following["next"] is None


def test_credentials_in_case_ids_and_tags_cannot_be_guessed(api):
    attempts = [build_attempt(f"{SECRET}/{index}", tags={"api_key": "hunter2", "url": SECRET}) for index in range(2)]
    api.ingest(build_run_payload(traces=attempts))

    response = get_cases(api, matrix=True)
    assert "a1B2" not in str(response)
    assert "hunter2" not in str(response)
    for params in ({"search": "a1B2"}, {"tag": "api_key:hunter2"}, {"tag": f"prefix:{SECRET}"}):
        assert get_cases(api, **params)["cases"] == []
    masked_id = response["cases"][0]["caseId"]
    assert [row["caseId"] for row in api.get("scorecards/case", dataset="pinch", caseId=masked_id)["attempts"]] == [
        masked_id
    ]


def test_prefix_must_be_shared():
    case_ids = ["scikit-learn__scikit-learn-1", "scikit-learn__scikit-learn-22", "math/7", "math/x", "auth-101", "q"]
    prefixes = [tags.get("prefix") for tags in merge_case_tags([], case_ids).values()]
    assert prefixes == [*["scikit-learn__scikit-learn"] * 2, "math", "math", None, None]


def test_case_that_only_weak_rows_pass_is_suspect(api):
    for skill in range(20):
        api.ingest(build_run_payload([skill < 8, *(case < 2 * skill for case in range(40))], f"h{skill}"))
    assert list_case_values(get_cases(api, status="suspect"), "caseId", "status") == [("c000", "suspect")]


@pytest.mark.parametrize(
    ("row_count", "case_count", "slope", "options"),
    [
        (40, 300, 1, {}),
        (40, 300, 0, {}),  # all rows are equally strong
        (100, 200, np.arange(200) % 2, {}),  # half of the cases are noise
        (8, 5, 0, {}),
        (30, 100, np.arange(100) % 2, {"trial_count": 5, "missing_rate": 0.3}),
    ],
)
def test_suspect_flags_at_most_5_percent_of_datasets_without_one(row_count, case_count, slope, options):
    rng, flagged = np.random.default_rng(0), []
    for _ in range(200):
        rows = simulate_rows(rng, row_count, case_count, slope, **options)
        flagged.append(find_suspect_cases(rows, average_rows(rows, case_count).means, sign=1).any())
    assert np.mean(flagged) <= 0.05


def test_swebench_verified_has_reference_counts(api, everdict, samples):
    everdict("ingest", samples / "swebench/site", samples / "swebench/experiments")
    counts = get_cases(api, "swe-bench-verified")["counts"]
    assert (counts["never_solved"], counts["always_solved"]) == (56, 9)
    (sympy_case, *_) = get_cases(api, "swe-bench-verified", tag="prefix:sympy__sympy")["cases"]
    assert sympy_case["caseId"].startswith("sympy__sympy-")


def test_cases_command_prints_statuses_and_attempts(api, everdict):
    run = api.ingest(build_run_payload("10"))
    assert "2 cases, 1 never solved, 1 always solved" in everdict("cases", "pinch").stdout
    assert run["id"] in everdict("cases", "pinch", "--case", "c000").stdout
