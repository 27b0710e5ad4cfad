import json

import pytest

from tests.importers.helpers import get_attempt, get_only_run, parse_run, write_file
from tests.importers.valid_inputs import FILE_CONTENTS, write_mini_swe_agent
from tests.support.factories import get_metric_summary

VERIFIED = "swe-bench-verified"
SITE_FILE = "swebench/site/data/leaderboards.json"


@pytest.fixture
def published_runs(samples, api, everdict):
    """Import the site's file and then the submissions. Return the Verified runs by directory name."""
    site_result = everdict("ingest", samples / SITE_FILE)
    submissions_result = everdict("ingest", samples / "swebench/experiments")
    assert (site_result.exit_code, submissions_result.exit_code) == (0, 0)
    assert site_result.stdout.endswith("278 imported\n")
    assert submissions_result.stdout.endswith("23 replaced\n")
    assert "details give 10.2% but the published score is 52.8%" in site_result.stderr
    return {run["sourceId"].split(":")[2]: run for run in api.list_runs(dataset=VERIFIED)}


@pytest.fixture
def roster_path(tmp_path):
    return write_file(tmp_path / "cases.txt", "\ufeffa\r\nb\r\n\r\nc\r\nd\r\n")


def write_submission(directory, resolved_ids):
    write_file(directory / "metadata.yml", "info: {name: Fixer v2 + M}\ntags: {model: m-1}")
    write_file(directory / "results/results.json", {"resolved": resolved_ids})


def test_verified_leaderboard_matches_the_published_one(samples, published_runs, api, everdict):
    site_entries = json.loads((samples / SITE_FILE).read_bytes())["leaderboards"][2]["results"]
    expected_percents = {entry["folder"]: entry["resolved"] for entry in site_entries} | {
        "20250726_mini-v1.0.0_claude-sonnet-4-20250514": 64.8,
        "20250720_mini-v0.0.0-Llama-4-Maverick-17B-Instruct": 21,
    }
    leaderboard = api.get_leaderboard(VERIFIED, systems="include")
    rows_by_id = {row["scorecardId"]: row for row in leaderboard["rows"]}
    rows = {name: rows_by_id[run["id"]] for name, run in published_runs.items()}

    assert len(leaderboard["rows"]) == 151
    assert {name: row["score"] * 100 for name, row in rows.items()} == pytest.approx(expected_percents)
    assert rows["20250807_mini-v1.7.0_gpt-5"]["usd"] == pytest.approx(0.2804, abs=5e-5)
    assert rows["20250726_mini-v1.0.0_gemini-2.0-flash"]["usd"] is None
    assert rows["20250930_zai_glm4-6"]["model"] == "zai-org/GLM-4.6"
    assert rows["20250612_trae"]["system"]
    assert not rows["20241016_composio_swekit"]["system"]
    assert published_runs["20250612_trae"]["id"] not in api.get_row_values("scorecardId", dataset=VERIFIED)
    assert json.loads(everdict("leaderboard", VERIFIED, "--systems", "include", "--json").stdout) == leaderboard

    second_import = everdict("ingest", samples / SITE_FILE, samples / "swebench/experiments")
    assert second_import.stdout.splitlines()[-1] in ("278 unchanged, 23 kept", "23 kept, 278 unchanged")


def test_published_trajectories_are_a_partial_run_that_does_not_hide_the_full_run(
    samples, published_runs, api, everdict
):
    assert everdict("ingest", samples / "swebench/mini-swe-agent", "--dataset", VERIFIED).exit_code == 0
    (run,) = [run for run in api.list_runs(dataset=VERIFIED) if run["cases"] == 6]
    assert run["models"]["observed"] == ["google/gemini-3-pro-preview"]
    assert run["models"]["calls"] == {"google/gemini-3-pro-preview": 106}
    attempt = get_attempt(api, run, "django__django-16255")
    assert (attempt["usage"]["inputTokens"], attempt["usage"]["outputTokens"], attempt["verdict"]) == (
        61068,
        2317,
        True,
    )
    assert attempt["usage"]["usd"] == pytest.approx(0.089348, abs=1e-6)

    leaderboard = api.get_leaderboard(VERIFIED, model="gemini-3-pro-preview")
    assert [(row["score"], row["runs"]) for row in leaderboard["rows"]] == [(0.742, 2)]
    assert leaderboard["excluded"]["partial"] == 1


def test_published_runs_match_reference_comparisons(published_runs, api):
    gpt_5 = published_runs["20250807_mini-v1.7.0_gpt-5"]["id"]
    sonnet_4_5 = published_runs["20250929_mini-v1.13.3_sonnet-4-5-20250929"]["id"]
    sonnet_4 = published_runs["20250726_mini-v1.0.0_claude-sonnet-4-20250514"]["id"]
    improved = api.get("scorecards/diff", baseline=gpt_5, candidate=sonnet_4_5)
    assert improved["verdict"] == "improved"
    assert [improved["delta"], *improved["interval"]] == pytest.approx([0.056, 0.0215, 0.0904], abs=5e-5)
    assert improved["p"] == pytest.approx(0.00203, abs=5e-6)
    inconclusive = api.get("scorecards/diff", baseline=gpt_5, candidate=sonnet_4)
    assert inconclusive["verdict"] == "inconclusive"
    assert len(inconclusive["regressions"]) + len(inconclusive["improvements"]) == 81

    models = ["claude-sonnet-4-5-20250929", "gpt-5-2025-08-07", "claude-sonnet-4-20250514", "gpt-5-mini-2025-08-07"]
    ranges = api.get_row_values("rankRange", dataset=VERIFIED, harness="mini-swe-agent", model=models, ranges="true")
    assert ranges == [[1, 1], [2, 3], [2, 3], [4, 4]]


def test_published_report_is_scored_on_all_cases_unless_it_is_partial(samples, api, everdict):
    directory = samples / "swebench/run_evaluation"
    assert "(see --dataset and --harness)" in everdict("ingest", directory).stderr
    result = everdict("ingest", directory, "--dataset", VERIFIED, "--harness", "mine")
    scores = sorted((run["cases"], get_metric_summary(run, "resolved")["passRate"]) for run in api.list_runs())
    assert scores == [(100, 0.09), (500, 0.768)]
    assert "over all 500 it resolved 1.8%" in result.stderr


def test_submission_requires_a_roster_for_per_case_results(tmp_path, roster_path, api, everdict):
    write_submission(tmp_path / "lite/20260102_fixer", ["a"])
    result = everdict("ingest", tmp_path / "lite")
    assert result.exit_code == 0
    assert "--cases" in result.stderr
    assert [(run["summaryOnly"], run["cases"]) for run in api.list_runs()] == [(True, 300)]

    # This roster has 4 cases, so the total over 300 is the more complete result.
    assert everdict("ingest", tmp_path / "lite", "--cases", roster_path).stdout.endswith("1 kept\n")
    assert everdict("ingest", tmp_path / "lite", "--cases", roster_path, "--replace").exit_code == 0
    assert api.get_row_values("harness", "model", "score", dataset="swe-bench-lite") == [("fixer", "m-1", 0.25)]
    assert "resolved 25.0% on 4 cases" in everdict("ingest", tmp_path / "lite", "--dry-run").stdout


def test_submission_without_resolved_cases_scores_zero(tmp_path, roster_path, api, everdict):
    write_submission(tmp_path / "lite/20260102_fixer", [])
    everdict("ingest", tmp_path / "lite", "--cases", roster_path)
    assert api.get_row_values("passRate", "cases", dataset="swe-bench-lite") == [(0, 4)]


def test_submissions_with_same_version_and_model_get_separate_rows(tmp_path, roster_path, api, everdict):
    write_submission(tmp_path / "lite/20260102_mini-v1.2.0_low", ["a"])
    write_submission(tmp_path / "lite/20260103_mini-v1.2.0_high", ["a", "b"])
    arguments = ("ingest", tmp_path / "lite", "--cases", roster_path)
    everdict(*arguments)
    assert everdict(*arguments).stdout.endswith("2 unchanged\n")
    assert api.get_row_values("score", "runs", dataset="swe-bench-lite") == [(0.5, 1), (0.25, 1)]


def test_invalid_submission_is_rejected_by_name_and_others_are_imported(tmp_path, roster_path, api, everdict):
    write_submission(tmp_path / "lite/20260102_good", ["a"])
    write_submission(tmp_path / "lite/20260103_bad", ["a"])
    write_file(tmp_path / "lite/20260103_bad/results/results.json", '{"resolved": ["a"')
    result = everdict("ingest", tmp_path / "lite", "--cases", roster_path)
    assert result.exit_code == 1
    assert len(api.list_runs()) == 1
    assert "20260103_bad: results/results.json: not valid JSON" in result.stderr


def test_version_2_trajectory_has_tool_calls_and_score(tmp_path):
    write_mini_swe_agent(tmp_path)
    parsed = parse_run(tmp_path, dataset="d")
    assert [attempt.case_id for attempt in parsed.attempts] == ["a"]
    assert [event["kind"] for event in parsed.get_trace()] == ["llm_call", "message", "tool_call", "tool_result"]
    assert parsed.run.harness.variant == "low"
    assert parsed.list_passed() == [True]
    assert parsed.list_usages()[0].tokens == 11


def test_evaluation_failure_is_unresolved_and_blamed_on_infrastructure(tmp_path, api, everdict):
    write_file(tmp_path / "report.json", FILE_CONTENTS["report.json"] | {"infra_failure_ids": ["b"]})
    everdict("ingest", tmp_path, "--dataset", "d", "--harness", "h")
    (attempt,) = api.get(f"scorecards/{get_only_run(api)['id']}/results", outcome="failed")["results"]
    assert (attempt["caseId"], attempt["failure"]["blame"]) == ("b", "infrastructure")
