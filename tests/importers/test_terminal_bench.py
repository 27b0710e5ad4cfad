import shutil

import pytest

from tests.importers.harbor_jobs import build_tb_trial, write_tb_run
from tests.importers.helpers import dump_stored_runs, get_only_run, get_parse_error, parse_run
from tests.support.factories import get_metric_summary


def test_run_is_stored_with_its_accuracy_and_without_secrets(tmp_path, api, everdict):
    trials = [
        build_tb_trial("a", True),
        build_tb_trial("a", True, 2, failure_mode="agent_timeout"),
        build_tb_trial("b", False),
        build_tb_trial("b", True, 2),
    ]
    settings = {"reasoning_effort": "low", "api_key": "canary"}
    result = everdict("ingest", write_tb_run(tmp_path, trials, n_attempts=2, agent_kwargs=settings))
    run = get_only_run(api)
    assert result.stderr == ""
    assert "canary" not in dump_stored_runs(api)
    assert run["dataset"] == {"id": "core", "version": "0.1.1", "size": 2}
    assert (run["harness"]["id"], run["harness"]["variant"]) == ("terminus", "low")
    assert run["models"]["primary"] == "acme/m-1"
    assert [get_metric_summary(run, metric)["mean"] for metric in ("resolved", "tokens", "seconds")] == [0.75, 110, 20]


def test_trial_whose_agent_never_started_is_unscored(tmp_path):
    trials = [
        build_tb_trial("a", True, total_input_tokens=0, total_output_tokens=0),
        build_tb_trial("b", None, failure_mode="test_timeout"),
        build_tb_trial("c", None, failure_mode="unknown_agent_error", agent_started_at=None),
        build_tb_trial("d", False, failure_mode="agent_installation_failed"),
    ]
    parsed = parse_run(write_tb_run(tmp_path, trials))
    assert parsed.list_passed() == [True, False, None, None]
    assert parsed.list_blames() == [None, "grader", "infrastructure", "infrastructure"]
    assert parsed.list_usages()[0].tokens is None
    assert "resolved is 0.5000 here and 0.2500 as recorded: Terminal-Bench counts 2 trials" in parsed.warning_text


def test_interrupted_run_is_partial_and_is_replaced_when_resumed(tmp_path, api, everdict):
    trials = [build_tb_trial(task, task != "b") for task in "abcd"]
    write_tb_run(tmp_path, trials[:2], listed_count=1, dataset_size=4)
    assert "finished 2 of 4" in everdict("ingest", tmp_path).stderr
    assert api.get_row_values("score", "partial", dataset="core") == [(0.5, True)]
    everdict("ingest", write_tb_run(tmp_path, trials, uuid="u-2"))
    assert api.get_row_values("score", "partial", "runs", dataset="core") == [(0.75, False, 1)]


def test_run_with_task_filter_has_no_dataset_size(tmp_path):
    parsed = parse_run(write_tb_run(tmp_path, [build_tb_trial("a", True)], arguments=["run", "--task-id", "a"]))
    (warning,) = parsed.warnings
    assert "covers a subset of core" in warning.message
    assert warning.options == ("cases",)
    assert parsed.scored.dataset.size is None


def test_directory_and_its_top_level_files_are_the_same_run(tmp_path, api, everdict):
    write_tb_run(tmp_path, [build_tb_trial("a", True)])
    result = everdict("ingest", tmp_path, tmp_path / "results.json", tmp_path / "run_metadata.json")
    assert result.stdout.endswith("2 unchanged\n")


def test_trial_file_and_copied_results_file_are_rejected(tmp_path):
    directory = write_tb_run(tmp_path / "run", [build_tb_trial("a", True)])
    assert "import the run's directory" in get_parse_error(*directory.glob("a/*/results.json")).message
    shutil.copy(directory / "results.json", tmp_path)
    assert get_parse_error(tmp_path / "results.json").options == ("dataset", "harness")


def test_run_without_any_test_result_is_unscored(tmp_path):
    trials = [
        build_tb_trial("a", None, failure_mode="test_timeout"),
        build_tb_trial("b", None, failure_mode="parse_error"),
    ]
    parsed = parse_run(write_tb_run(tmp_path, trials))
    assert (parsed.list_passed(), parsed.list_blames()) == ([None, None], ["grader", "grader"])


def test_directory_without_metadata_is_one_run(tmp_path, api, everdict):
    directory = write_tb_run(tmp_path / "run", [build_tb_trial("a", True), build_tb_trial("b", False)])
    (directory / "run_metadata.json").unlink()
    copied_results = shutil.copy(directory / "results.json", tmp_path / "copy.json")
    assert get_parse_error(directory).options == ("dataset", "harness")
    assert everdict("ingest", directory, copied_results, "--dataset", "core", "--harness", "mine").exit_code == 0
    assert get_metric_summary(get_only_run(api), "resolved")["passRate"] == 0.5


@pytest.mark.parametrize(
    ("agent", "options", "expected_run_counts"),
    [("mine", [], [1, 1]), ("mine", ["--model", "m-1"], [2]), ("oracle", [], [2])],
)
def test_runs_of_unnamed_models_have_separate_rows(tmp_path, api, everdict, agent, options, expected_run_counts):
    for name, resolved in (("large", True), ("small", False)):
        write_tb_run(tmp_path / name, [build_tb_trial("a", resolved)], run_id=name, agent_name=agent, model_name=None)
    for _ in range(2):
        everdict("ingest", tmp_path, *options)
        assert [row["runs"] for row in api.get_leaderboard("core", window="mean")["rows"]] == expected_run_counts
