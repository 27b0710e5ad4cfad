import json
import shutil
import tracemalloc
from datetime import UTC, datetime

import pytest

from scorecards.schemas.attempts import ComputedUsage
from tests.importers.harbor_jobs import build_step, build_trajectory, build_trial, write_job
from tests.importers.helpers import (
    TOKEN_FIELDS,
    dump_stored_runs,
    get_only_run,
    get_parse_error,
    list_attempts,
    list_reported_costs,
    parse_run,
    parse_runs,
    sum_usage,
    write_file,
)
from tests.support.factories import get_metric_summary

# Passed trials, passed trials with an exception, the recorded input, cached and output tokens, and the cost.
WOLFBENCH_JOBS = {
    "cc-claude-opus-4-6/2026-03-07__11-53-41": (60, 2, 104546892, 104487283, 1439981, None),
    "cc-claude-opus-4-6/2026-03-07__13-18-04": (53, 1, 94495256, 94387271, 1162864, None),
    "cc-claude-opus-4-6/2026-03-07__14-27-20": (52, 0, 84542459, 84495427, 1200834, None),
    "cc-claude-opus-4-6/2026-03-07__15-47-43": (56, 2, 97965421, 97898285, 1639316, None),
    "cc-claude-opus-4-6/2026-03-07__16-53-01": (60, 2, 111175316, 111116626, 1223205, None),
    "t2-claude-opus-4-6/2026-03-08__14-26-47": (67, 1, 79423592, 75744105, 1386457, 94.74),
    "t2-claude-opus-4-6/2026-03-09__03-07-46": (61, 0, 78355902, 74597796, 1442126, 96.11),
    "t2-claude-opus-4-6/2026-03-09__04-13-08": (63, 1, 89792846, 85835428, 1652038, 108.17),
    "t2-claude-opus-4-6/2026-03-09__05-53-48": (64, 1, 77649665, 73838738, 1519941, 98.01),
    "t2-claude-opus-4-6/2026-03-09__07-00-25": (62, 1, 75175976, 71235675, 1566364, 98.64),
    "oc-claude-opus-4-6/2026-03-08__00-37-06": (52, 3, 2094, 83403062, 1260477, None),
    "oc-claude-opus-4-6/2026-03-08__01-44-38": (52, 4, 1931, 73765077, 1258025, None),
    "wb-ca-opus/2026-04-17__21-15-50": (54, 0, 48094399, 46233893, 918023, None),
    "t2-gpt-5.4/2026-03-07__18-57-25": (42, 2, 399403385, 376119168, 982162, 166.97),
    "ha-gpt-5.4/2026-04-01__14-44-55": (57, 5, 2675851, 61775104, 847326, None),
}


@pytest.mark.parametrize("name", WOLFBENCH_JOBS)
def test_published_job_matches_its_recorded_totals(name, samples, api, everdict):
    pass_count, errored_pass_count, input_tokens, cached_tokens, output_tokens, usd = WOLFBENCH_JOBS[name]
    directory = samples / "harbor/wolfbench" / name
    result = everdict("ingest", directory)
    run = get_only_run(api)
    attempts = list_attempts(api, run)
    failed_attempts = [attempt for attempt in attempts if attempt["failure"]]
    (recorded,) = json.loads((directory / "result.json").read_bytes())["stats"]["evals"].values()
    input_excludes_cached = cached_tokens > input_tokens
    expected_input = input_tokens + cached_tokens if input_excludes_cached else input_tokens
    costs = list_reported_costs(attempts)

    assert result.exit_code == 0
    assert "as recorded" not in result.stderr
    assert get_metric_summary(run, "reward")["passRate"] == pytest.approx(pass_count / 89)
    unrewarded_attempts = [
        item for item in failed_attempts if not item["scores"] or item["failure"]["blame"] != "agent"
    ]
    assert len(attempts) - len(unrewarded_attempts) == recorded["n_trials"]
    assert len(failed_attempts) == recorded["n_errors"]
    assert sum(bool(attempt["verdict"]) for attempt in failed_attempts) == errored_pass_count
    assert sum_usage(attempts, *TOKEN_FIELDS) == (expected_input, cached_tokens, output_tokens)
    assert ("so they were added" in result.stderr) == input_excludes_cached
    if usd is None:
        assert costs == []
    else:
        assert sum(costs) == pytest.approx(usd, abs=0.005)


def test_published_jobs_match_reference_leaderboard_and_comparison(samples, api, everdict):
    assert everdict("ingest", samples / "harbor/wolfbench").stdout.endswith("15 imported\n")
    leaderboard = api.get_leaderboard("terminal-bench", window="mean", model="claude-opus-4-6")
    rows = {row["harness"]["id"]: row for row in leaderboard["rows"]}
    terminus, claude = rows["terminus-2"], rows["claude-code"]
    assert leaderboard["datasetVersion"] == "2.0"
    assert [terminus["score"], *terminus["interval"]] == pytest.approx([0.7124, 0.6258, 0.7857], abs=5e-5)
    assert terminus["usd"] == pytest.approx(1.1138, abs=5e-5)
    assert [claude["score"], *claude["interval"]] == pytest.approx([0.6315, 0.5438, 0.7113], abs=5e-5)

    baseline_runs = api.list_runs(harness="claude-code", model="claude-opus-4-6")
    candidate_runs = api.list_runs(harness="terminus-2", model="claude-opus-4-6")
    assert get_metric_summary(baseline_runs[0], "usd")["estimated"]
    assert not get_metric_summary(candidate_runs[0], "usd")["estimated"]
    comparison = api.get(
        "scorecards/diff",
        baseline=",".join(run["id"] for run in baseline_runs),
        candidate=",".join(run["id"] for run in candidate_runs),
    )
    assert comparison["verdict"] == "improved"
    assert [comparison["delta"], *comparison["interval"]] == pytest.approx([0.0809, 0.0064, 0.1554], abs=5e-5)
    assert comparison["p"] == pytest.approx(0.0337, abs=5e-5)


def test_published_custom_agent_gets_model_and_usage_from_trajectories(samples, api, everdict):
    everdict("ingest", samples / "harbor/predev")
    run = get_only_run(api)
    attempts = list_attempts(api, run)
    assert (run["harness"]["id"], run["models"]["primary"]) == ("predev-auto", "claude-sonnet-4-6")
    assert get_metric_summary(run, "reward")["passRate"] == pytest.approx(50 / 89)
    assert [attempt["verdict"] for attempt in attempts if attempt["failure"]].count(True) == 4
    assert sum(bool(attempt["failure"]) for attempt in attempts) == 24
    assert {
        attempt["caseId"]: (usage["inputTokens"], usage["outputTokens"], round(usage["usd"], 4))
        for attempt in attempts
        if "usd" in (usage := attempt["usage"])
    } == {
        "kv-store-grpc": (144689, 5158, 0.782),
        "modernize-scientific-stack": (112040, 6610, 0.8359),
        "regex-log": (194083, 10346, 1.3054),
        "pypi-server": (158308, 6433, 1.1324),
        "mteb-retrieve": (216750, 7675, 1.3276),
    }


def test_published_local_tasks_with_different_job_names_warn_of_shared_row(samples, api, everdict):
    assert everdict("ingest", samples / "harbor/codex").stderr.count("(see --variant)") == 3
    runs = {(run["dataset"]["id"], run["controls"]["job"]): run for run in api.list_runs()}
    assert {(run["harness"]["version"], run["models"]["primary"]) for run in runs.values()} == {
        ("unversioned", "gpt-5.2")
    }
    assert {
        key: (get_metric_summary(run, "reward")["mean"], *sum_usage(list_attempts(api, run), *TOKEN_FIELDS))
        for key, run in runs.items()
    } == {
        ("adaptive-cruise-control", "with-skills"): (0, 1177284, 1144960, 36029),
        ("adaptive-cruise-control", "without-skills"): (0, None, None, None),
        ("hvac-control", "with-skills"): (1, 959175, 892416, 29404),
        ("hvac-control", "without-skills"): (0, 855277, 827904, 27985),
        ("smart-intersection-traffic-controller", "with-skills"): (1, 1314910, 1277440, 61465),
        ("smart-intersection-traffic-controller", "without-skills"): (1, 4880437, 4825472, 95370),
    }


@pytest.mark.parametrize("setting", ["n_samples", "n_attempts"])
def test_repeated_tasks_are_trials(tmp_path, setting):
    trials = [build_trial("a"), build_trial("a", 0), build_trial("b"), build_trial("b")]
    parsed = parse_run(write_job(tmp_path, trials, mean=0.75, **{setting: 2}))
    assert parsed.warnings == []
    assert (parsed.scored.cases, parsed.scored.attempts, parsed.run.dataset.size) == (2, 4, 2)
    assert parsed.run.created_at == datetime(2026, 3, 1, 10, tzinfo=UTC)
    means = [parsed.get_summary(metric).mean for metric in ("reward", "seconds", "usd", "tokens")]
    assert means == [0.75, 30, 0.5, 110]


def test_unfinished_job_is_partial_until_imported_again(tmp_path, api, everdict):
    write_job(tmp_path, [build_trial("a"), build_trial("b", None, error="CancelledError")], planned_count=4)
    assert "finished 2 of 4 trials" in everdict("ingest", tmp_path).stderr
    run_id = get_only_run(api)["id"]
    assert api.get_row_values("score", "partial", "rank", dataset="bench") == [(1, True, None)]

    write_job(tmp_path, [build_trial("a"), build_trial("b", 0), build_trial("c"), build_trial("d")])
    assert everdict("ingest", tmp_path).stdout.endswith("1 replaced\n")
    assert api.get_row_values("scorecardId", "score", "partial", dataset="bench") == [(run_id, 0.75, False)]
    assert everdict("ingest", tmp_path).stdout.endswith("1 unchanged\n")


def test_job_with_task_filter_is_partial(tmp_path, api, everdict):
    write_job(tmp_path / "whole", [build_trial(task, agent={"name": "other"}) for task in "abcd"], job_id="job-2")
    write_job(tmp_path / "subset", [build_trial("a")], datasets=[{"name": "bench", "version": "2.0", "n_tasks": 1}])
    warning = "covers a subset of bench and does not record the dataset's size (see --cases)"
    assert warning in everdict("ingest", tmp_path).stderr
    assert api.get_row_values("harness", "partial", dataset="bench") == [("other", False), ("fixer", True)]


def test_job_is_split_by_agent_configuration_and_dataset(tmp_path):
    agents = [{}, {"model_name": "acme/m-2"}, {"kwargs": {"reasoning_effort": "high"}}]
    trials = [
        build_trial(task, agent=agent, source=source)
        for agent in agents
        for task, source in [("a", "bench"), ("b", "bench"), ("c", "extra")]
    ]
    trials[1]["agent_info"]["version"] = "1.1"
    datasets = [{"name": "bench", "version": "2.0"}, {"path": "/data/extra"}]
    results = parse_runs(write_job(tmp_path, trials, agents=agents, datasets=datasets))
    assert len({parsed.run.source_id for parsed in results}) == len(results) == 6
    assert {(parsed.run.dataset.id, parsed.run.dataset.size, parsed.scored.cases) for parsed in results} == {
        ("bench", 2, 2),
        ("extra", 1, 1),
    }
    assert {(parsed.run.harness.model, parsed.run.harness.variant) for parsed in results} == {
        ("acme/m-1", None),
        ("acme/m-2", None),
        ("acme/m-1", "high"),
    }


def test_only_jobs_with_different_settings_warn_of_shared_row(tmp_path, api, everdict):
    for name, temperature in (("a", 0), ("b", 0), ("c", 1)):
        write_job(tmp_path / name, [build_trial("a", agent={"kwargs": {"temperature": temperature}})], job_id=name)
    assert everdict("ingest", tmp_path / "a", tmp_path / "b").stderr == ""
    warning = "agent.temperature differs; a variant separates them (see --variant)"
    assert warning in everdict("ingest", tmp_path / "c").stderr


def test_secrets_are_not_stored(tmp_path, api, everdict):
    settings = {
        "api_key": "canary-key-1",
        "api_base": "https://u:canary-2@llm.test",
        "note": "sk-canary3",
        "llm": {"extra_headers": {"X": "canary"}},
        "max_tokens": 9,
    }
    call = {"tool_call_id": "1", "function_name": "sh", "arguments": {"command": "echo canary-env-4"}}
    step = build_step("it is canary-env-4", tool_calls=[call], observation={"results": [{"content": "canary-env-5"}]})
    agent = {"kwargs": settings, "env": {"MODE": "canary-env-4"}}
    trial = build_trial("a", agent=agent, trajectory=build_trajectory(step))
    trial["config"]["environment"] = {"env": {"DB": "canary-env-5"}}
    trial["exception_info"] = {"exception_type": "Exit", "exception_message": "run --key canary-key-1 failed"}
    everdict("ingest", write_job(tmp_path, [trial]))
    stored = dump_stored_runs(api)
    assert "canary" not in stored
    assert "Exit: run --key [hidden] failed" in stored
    assert "echo [hidden]" in stored
    assert get_only_run(api)["controls"]["agent.max_tokens"] == "9"


def test_partial_credit_is_ranked_by_its_mean(tmp_path, api, everdict):
    trials = [build_trial("a", {"style": 1, "reward": 0.5}), build_trial("b", {"style": 0, "reward": 1})]
    everdict("ingest", write_job(tmp_path, trials))
    assert api.get_row_values("score", "passRate", dataset="bench") == [(0.75, None)]
    assert get_metric_summary(get_only_run(api), "style")["passRate"] == 0.5


def test_zero_usage_is_unknown(tmp_path):
    parsed = parse_run(write_job(tmp_path, [build_trial("a", tokens=(0, 0, 0, 0.0))]))
    assert parsed.list_usages() == [ComputedUsage(seconds=30)]


def test_cached_tokens_are_added_to_every_trial_if_they_exceed_the_total_input(tmp_path):
    traced_trial = build_trial("b", tokens=(50, 20, 1), trajectory=build_trajectory(build_step(tokens=(50, 20, 1))))
    parsed = parse_run(write_job(tmp_path, [build_trial("a", tokens=(10, 900, 1)), traced_trial]))
    assert [usage.input_tokens for usage in parsed.list_usages()] == [910, 70]
    assert parsed.get_trace(1)[0]["cost"]["inputTokens"] == 70


def test_steps_of_multi_step_task_are_summed(tmp_path):
    steps = [build_trial("a") | {"step_name": name} for name in ("plan", "build")]
    write_job(tmp_path, [build_trial("a", agent_result=None, agent_execution=None, step_results=steps)])
    for name in ("plan", "build"):
        write_file(tmp_path / "a__0000/steps" / name / "agent/trajectory.json", build_trajectory(build_step(name)))
    parsed = parse_run(tmp_path)
    (usage,) = parsed.list_usages()
    assert (usage.tokens, usage.usd, usage.seconds) == (220, 1, 60)
    assert [event["text"] for event in parsed.get_trace() if "text" in event] == ["plan", "build"]


def test_job_with_disabled_verifier_has_no_failures(tmp_path):
    trial = build_trial("a", None)
    trial["config"]["verifier"] = {"disable": True}
    parsed = parse_run(write_job(tmp_path, [trial]))
    assert parsed.list_passed() == [None]
    assert parsed.attempts[0].failure is None


def test_truncated_result_is_rejected_and_truncated_trajectory_loses_only_its_trace(tmp_path, api, everdict):
    write_job(tmp_path, [build_trial("a"), build_trial("b"), build_trial("c", 0)])
    write_file(tmp_path / "a__0000/result.json", '{"trial_name": "a__0')
    write_file(tmp_path / "b__0001/agent/trajectory.json", '{"schema_version": "ATIF-v1.7", "st')
    result = everdict("ingest", tmp_path)
    assert result.exit_code == 1
    assert "a__0000/result.json: not valid JSON" in result.stderr
    assert "unreadable: b__0001/agent/trajectory.json: not valid JSON" in result.stderr
    assert api.get_row_values("score", "partial", dataset="bench") == [(0.5, True)]


def test_directory_top_level_files_and_zip_are_the_same_run(tmp_path, api, everdict):
    directory = write_job(tmp_path / "job", [build_trial("a"), build_trial("b")])
    archive = shutil.make_archive(tmp_path / "copy", "zip", directory)
    result = everdict("ingest", directory, directory / "result.json", directory / "config.json", archive)
    assert result.stdout.endswith("1 imported, 3 unchanged\n")


@pytest.mark.parametrize("trial_path", ["a__0000", "a__0000/result.json"])
def test_single_trial_inside_a_job_is_rejected(tmp_path, trial_path):
    directory = write_job(tmp_path / "job", [build_trial("a"), build_trial("b")])
    assert get_parse_error(directory / trial_path).message == "is one trial of a job; import the job's directory, job"


def test_files_copied_out_of_a_job_do_not_replace_it(tmp_path, api, everdict):
    directory = write_job(tmp_path / "job", [build_trial("a"), build_trial("b")])
    everdict("ingest", directory)
    everdict("ingest", shutil.copy(directory / "a__0000/result.json", tmp_path / "one.json"))
    assert sorted(run["cases"] for run in api.list_runs()) == [1, 2]
    result = everdict("ingest", shutil.copy(directory / "result.json", tmp_path))
    assert "including its trial directories" in result.stderr


def test_peak_memory_does_not_grow_with_trajectory_count(tmp_path, everdict):
    trajectory = build_trajectory(*[build_step("x" * 5000)] * 50)
    peak_bytes = []
    for trial_count in (120, 360):  # 30 and 90 MB
        trials = [build_trial(f"t{index}", trajectory=trajectory) for index in range(trial_count)]
        directory = write_job(tmp_path / str(trial_count), trials)
        tracemalloc.start()
        assert everdict("ingest", directory, "--dry-run").exit_code == 0
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[1] - peak_bytes[0] < 10 * 2**20
