import json

import pytest

from tests.support.factories import build_run_payload


@pytest.fixture
def suite(api):
    for dataset, harness, scores in (("a", "x", "1110"), ("b", "x", "1000"), ("a", "y", "1111")):
        api.ingest(build_run_payload(scores, harness, model="m", usage={"usd": 0.5}, dataset={"id": dataset}))
    return api.post("suites", {"name": "release", "datasets": [{"id": "a", "weight": 3}, {"id": "b"}]}).json()


@pytest.mark.parametrize(
    ("arguments", "params"),
    [(["a", "b"], {"dataset": ["a", "b"]}), (["--suite", "release"], {"suite": "release"}), ([], {})],
)
def test_json_equals_rest_response(api, suite, everdict, arguments, params):
    assert json.loads(everdict("leaderboard", *arguments, "--json").stdout) == api.get("scorecards/overview", **params)


def test_text_leads_with_the_best_row(suite, everdict):
    lines = [" ".join(line.split()) for line in everdict("leaderboard", "--suite", "release").stdout.splitlines()]
    assert lines[0] == "Best: x with m, 62.5% at $0.5000 per case"
    assert lines[3] == "rank harness model overall 95% interval cost per case a b"
    assert lines[4].endswith("$0.5000 75.0% 25.0% best value")
    assert lines[5] == "– y m – – – 100.0% – 1 of 2 datasets"


def test_text_names_each_leader_without_a_complete_row(suite, everdict):
    output = everdict("leaderboard", "a", "missing").stdout
    assert "Best on a: y with m, 100.0%" in output
    assert "missing: There is no dataset named missing." in output


def test_option_of_one_dataset_is_rejected(suite, everdict):
    result = everdict("leaderboard", "a", "b", "--k", "2")
    assert (result.exit_code, result.stderr) == (1, "--k: applies only to the leaderboard of one dataset\n")


def test_suite_survives_export_and_restore(api, suite, other_api, everdict, tmp_path):
    api.post("suites", {"name": "all", "datasets": [{"id": "a", "version": "1", "metric": "usd", "range": [2, 0]}]})
    assert everdict("export", tmp_path / "export.jsonl", "--workspace", "acme").exit_code == 0
    for _ in range(2):  # a second restore adds nothing
        assert everdict("ingest", tmp_path / "export.jsonl", "--workspace", "rival").exit_code == 0
        assert other_api.get("suites") == api.get("suites")
    scores = [row["score"] for row in other_api.get("scorecards/overview", suite="release")["rows"]]
    assert scores == [0.625, None]


def test_restore_keeps_a_stored_suite_of_the_same_name(api, suite, other_api):
    stored = other_api.post("suites", {"name": "release", "datasets": [{"id": "c"}]}).json()
    assert other_api.post("restore", {"type": "suites", "items": [suite]}).status_code == 200
    assert other_api.get("suites")["results"] == [stored]
