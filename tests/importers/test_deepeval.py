import json

import pytest

from tests.importers.deepeval_runs import build_case, build_evaluation, build_trace
from tests.importers.helpers import get_parse_error, parse_run, write_file
from tests.importers.peer_scripts import run_peer_script

ARGUMENTS = ("--dataset", "d", "--harness", "h")
ERROR_RESULT = {"name": "Answer Relevancy", "success": False, "error": "invalid JSON"}


@pytest.fixture
def parse_cases(tmp_path):
    def parse_evaluation(*cases, **fields):
        return parse_run(
            write_file(tmp_path / "run.json", build_evaluation(*cases, **fields)), dataset="d", harness="h"
        )

    return parse_evaluation


def test_headline_is_the_pass_rate_and_usage_excludes_the_judge(parse_cases):
    usage = {"tokenCost": 0.5, "evaluationCost": 9, "completionTime": 2, "runDuration": 60}
    parsed = parse_cases(
        build_case("a", 0.75, tags=["smoke"], **usage),
        build_case("b", 0.25, actualOutput="Paris", expectedOutput="Oslo"),
        hyperparameters={"Model": "gpt-5", "temperature": "0.2", "api_key": "hidden"},
    )
    assert (parsed.scored.headline, parsed.scored.headline_summary.pass_rate, parsed.warnings) == ("success", 0.5, [])
    assert parsed.list_values()[0] == {"success": 1, "Answer Relevancy": 0.75, "usd": 0.5, "seconds": 2}
    run = parsed.run
    assert (run.harness.model, run.judge_model, run.controls) == ("gpt-5", "judge", {"temperature": "0.2"})
    assert parsed.attempts[0].tags == {"smoke": "true"}
    assert parsed.attempts[1].scores[0].detail == "Input: About b?\nOutput: Paris\nExpected: Oslo"


def test_files_of_one_run_are_one_run_and_an_overwritten_file_is_another(tmp_path, api, everdict):
    evaluation = build_evaluation(build_case("a"), runDuration=1)
    latest_path = write_file(tmp_path / ".latest_test_run.json", {"testRunData": evaluation})
    everdict("ingest", latest_path, write_file(tmp_path / "test_run_20260304_050607.json", evaluation), *ARGUMENTS)
    assert [run["createdAt"] for run in api.list_runs()] == ["2026-03-04T05:06:07Z"]
    write_file(latest_path, {"testRunData": build_evaluation(build_case("a", 0), runDuration=2)})
    assert everdict("ingest", latest_path, *ARGUMENTS).exit_code == 0
    assert len(api.list_runs()) == 2


@pytest.mark.parametrize(("success", "expected_lower_is_better"), [(True, True), (False, None)])
def test_direction_follows_the_threshold(parse_cases, success, expected_lower_is_better):
    score = parse_cases(build_case("a", 0.1, "Hallucination", success)).attempts[0].scores[1]
    assert (score.value, score.lower_is_better) == (0.1, expected_lower_is_better)
    assert score.passed is (None if expected_lower_is_better else False)


def test_metric_error_fails_the_case_and_is_blamed_on_the_grader(parse_cases):
    errored_case = build_case("b", success=False, metricsData=[ERROR_RESULT])
    parsed = parse_cases(build_case("a"), errored_case)
    assert (parsed.list_passed(), parsed.list_blames()) == ([True, False], [None, "grader"])
    assert parsed.get_summary("Answer Relevancy").count == 1
    assert parse_cases(errored_case).list_passed() == [None]


def test_equal_names_are_trials_only_if_their_inputs_are_equal(parse_cases):
    parsed = parse_cases(*(build_case("test_answer", input=text) for text in ("one", "one", "two")))
    assert (parsed.scored.cases, parsed.scored.attempts) == (2, 3)


def test_spans_give_usage_tool_calls_and_scores(parse_cases):
    parsed = parse_cases(build_case("a", trace=build_trace(), toolsCalled=[{"name": "search"}]))
    (values,) = parsed.list_values()
    assert [values[metric] for metric in ("tokens", "tool_calls", "seconds", "Tool Use")] == [1100, 1, 2, 0.25]


def test_conversation_becomes_a_trace(parse_cases):
    turns = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello", "toolsCalled": [{"name": "f"}]},
    ]
    parsed = parse_cases(conversationalTestCases=[{"name": "chat", "success": True, "turns": turns}])
    assert [event["kind"] for event in parsed.get_trace()] == ["message", "tool_call", "message"]
    assert parsed.list_passed() == [True]


def test_link_file_is_rejected_with_the_file_to_import(tmp_path):
    assert ".latest_run_full.json" in get_parse_error(write_file(tmp_path / "run.json", {"testRunLink": "x"})).message


@pytest.mark.peers
def test_real_test_run_gives_deepevals_figures(tmp_path):
    run_peer_script("deepeval_peer.py", tmp_path)
    (path,) = (tmp_path / "results").glob("*.json")
    recorded = json.loads(path.read_text())
    paths = (path, tmp_path / ".deepeval/.latest_test_run.json", tmp_path / ".deepeval/.latest_run_full.json")
    parsed, *copies = [parse_run(path, dataset="d", harness="h") for path in paths]
    assert {copy.run.source_id for copy in copies} == {parsed.run.source_id}
    assert parsed.scored.headline_summary.pass_rate == recorded["testPassed"] / 4 == 0.5
    scores = recorded["metricsScores"][0]["scores"]
    assert parsed.get_summary("Bias").mean == pytest.approx(sum(scores) / len(scores))
    assert not parsed.attempts[0].scores[1].lower_is_better
    assert parsed.list_blames() == [None, None, None, "grader"]
    assert [parsed.get_summary(metric).mean for metric in ("usd", "seconds", "tool_calls")] == [0.25, 2, 1]
    assert (parsed.run.harness.model, parsed.run.judge_model) == ("gpt-5", "mock-judge")
