"""How Harbor trials are scored, and who is blamed for their failures."""

import pytest

from tests.importers.harbor_jobs import build_trial, write_job
from tests.importers.helpers import get_parse_error, parse_run, write_file


def test_job_with_several_samples_is_complete_and_ranked(tmp_path, api, everdict):
    everdict("ingest", write_job(tmp_path, [build_trial(task) for task in "aaabbb"], n_samples=3, mean=1))
    assert api.get_row_values("score", "partial", "rank", dataset="bench") == [(1, False, 1)]


def test_regraded_job_does_not_count_samples_as_tasks(tmp_path):
    parsed = parse_run(write_job(tmp_path, [build_trial(task) for task in "aabb"], datasets=[], source_jobs=[{}]))
    assert (parsed.scored.cases, parsed.run.dataset.size) == (2, None)


def test_missing_reward_key_is_zero_unless_lower_is_better(tmp_path):
    trials = [build_trial("a", {"reward": 1, "style": 1, "errors": 4}), build_trial("b", {"style": 1})]
    parsed = parse_run(write_job(tmp_path, trials, recorded=[{"reward": 0.5, "style": 1, "errors": 2}]))
    summaries = [parsed.get_summary(metric) for metric in ("reward", "errors")]
    assert [(summary.mean, summary.count) for summary in summaries] == [(0.5, 2), (4, 1)]
    assert parsed.list_blames() == [None, None]
    (warning,) = parsed.warnings
    assert warning.message.startswith("errors is 4.0000 here and 2.0000 as recorded: Harbor counts a missing reward")


def test_trials_with_invalid_rewards_are_unscored_and_make_the_run_partial(tmp_path, api, everdict):
    trials = [
        build_trial("a", reward_valid=True),
        build_trial("b", 0, error="ApiRateLimitError", reward_valid=False),
        build_trial("c", None, error="AgentAuthenticationError", reward_valid=False),
        build_trial("d", None, error="DownloadVerifierDirError", reward_valid=False),
    ]
    assert "as recorded" not in everdict("ingest", write_job(tmp_path, trials, mean=1)).stderr
    assert api.get_row_values("score", "partial", dataset="bench") == [(1, True)]
    assert parse_run(tmp_path).list_passed() == [True, None, None, None]


@pytest.mark.parametrize(
    ("error", "reward", "reward_valid", "expected"),
    [
        ("AgentTimeoutError", 1, True, (True, "agent")),
        ("ContextWindowExceededError", 0, True, (False, "agent")),
        ("ApiRateLimitError", 0, True, (False, "infrastructure")),  # the job overrides Harbor's error policy
        ("BadRequestError", 0, False, (None, "infrastructure")),
        ("VerifierTimeoutError", None, False, (None, "grader")),
        ("AgentTimeoutError", None, False, (None, "grader")),
        (None, None, False, (None, "grader")),
        # Versions without `reward_valid` count every trial.
        ("VerifierTimeoutError", None, None, (False, "grader")),
        ("RewardFileNotFoundError", None, None, (False, "grader")),
        ("ApiOverloadedError", None, None, (False, "infrastructure")),
        ("AddTestsDirError", None, None, (False, "infrastructure")),
        ("AgentTimeoutError", None, None, (False, "agent")),
        ("KeyError", None, None, (False, "agent")),
        (None, None, None, (False, "grader")),
    ],
)
def test_score_and_blame_of_failed_trial(tmp_path, error, reward, reward_valid, expected):
    parsed = parse_run(
        write_job(tmp_path, [build_trial("a", reward, error=error, reward_valid=reward_valid), build_trial("b")])
    )
    assert (parsed.list_passed()[0], parsed.list_blames()[0]) == expected


def test_verifier_timeouts_of_older_job_count_as_zero_and_are_blamed_on_the_grader(tmp_path):
    trials = [
        build_trial("a"),
        build_trial("b"),
        *(build_trial(task, None, error="VerifierTimeoutError") for task in "cd"),
    ]
    parsed = parse_run(write_job(tmp_path, trials, mean=0.5))
    assert (parsed.get_summary("reward").pass_rate, parsed.warnings) == (0.5, [])
    assert parsed.list_blames() == [None, None, "grader", "grader"]


def test_older_job_leaves_trial_unscored_if_its_agent_never_started(tmp_path):
    trials = [build_trial("a"), build_trial("b", None, error="EnvironmentStartTimeoutError", has_started=False)]
    parsed = parse_run(write_job(tmp_path, trials, mean=0.5))
    assert (parsed.list_passed(), parsed.list_blames()) == ([True, None], [None, "infrastructure"])
    assert "reward is 1.0000 here and 0.5000 as recorded: Harbor counts 1 trial whose agent" in parsed.warning_text


def test_older_job_without_any_reward_is_unscored(tmp_path):
    parsed = parse_run(write_job(tmp_path, [build_trial("a", None, error="VerifierTimeoutError")], mean=0))
    assert parsed.list_passed() == [None]


def test_agent_output_in_an_exception_does_not_decide_the_blame(tmp_path):
    exception = {"exception_type": "NonZeroAgentExitCodeError", "exception_message": "curl: connection reset"}
    assert parse_run(write_job(tmp_path, [build_trial("a", 0, exception_info=exception)])).list_blames() == ["agent"]


def test_multi_step_trial_is_blamed_on_the_exception_that_invalidated_it(tmp_path):
    steps = [build_trial("a", error=error) for error in ("AgentTimeoutError", "ApiOverloadedError")]
    parsed = parse_run(write_job(tmp_path, [build_trial("a", step_results=steps, reward_valid=False)]))
    assert parsed.attempts[0].failure.message == "ApiOverloadedError: it broke"


def test_mean_over_trials_is_shown_beside_mean_over_tasks(tmp_path):
    trials = [build_trial("a"), build_trial("a"), build_trial("b", 0), build_trial("b", None, reward_valid=False)]
    parsed = parse_run(write_job(tmp_path, trials, n_samples=2, mean=2 / 3))
    assert parsed.scored.headline == "reward"
    assert [parsed.get_summary(metric).mean for metric in ("reward", "reward.trial_mean")] == pytest.approx(
        [0.5, 2 / 3]
    )
    assert "different numbers of scored trials" in parsed.warning_text


@pytest.mark.parametrize(
    ("types", "recorded", "expected_headline", "expected_means"),
    [
        (["mean", "max"], [{"mean": 0.5}, {"max": 1}], "reward", {"reward": 0.5, "reward.max": 1}),
        (["min"], [{"min": 0}], "reward.min", {"reward": 0.5, "reward.min": 0}),
        ([], [{"weighted": 0.8}], "weighted", {"reward": 0.5, "weighted": 0.8}),  # the dataset's metric script
    ],
)
def test_other_job_metrics_are_run_scores(tmp_path, types, recorded, expected_headline, expected_means):
    metrics = [{"type": metric_type} for metric_type in types]
    parsed = parse_run(write_job(tmp_path, [build_trial("a"), build_trial("b", 0)], metrics=metrics, recorded=recorded))
    assert (parsed.scored.headline, parsed.warnings) == (expected_headline, [])
    assert {metric: parsed.get_summary(metric).mean for metric in expected_means} == expected_means


def test_headline_is_not_usage_and_is_requested_if_ambiguous(tmp_path):
    write_job(tmp_path / "clear", [build_trial("a", {"runtime_s": 12, "lint_errors": 3, "tests": 1})])
    parsed = parse_run(tmp_path / "clear")
    assert parsed.scored.headline == "tests"
    assert [score.lower_is_better for score in parsed.attempts[0].scores] == [True, True, None]
    write_job(tmp_path / "ambiguous", [build_trial("a", {"style": 0.2, "tone": 0.9})])
    assert get_parse_error(tmp_path / "ambiguous").options == ("headline",)
    assert parse_run(tmp_path / "ambiguous", headline="tone").scored.headline == "tone"


def test_jobs_of_unnamed_models_have_separate_rows(tmp_path, api, everdict):
    for name in ("large", "small"):
        trial = build_trial("a", agent={"model_name": None}, agent_info={"name": "fixer"})
        assert "(see --model)" in everdict("ingest", write_job(tmp_path / name, [trial], job_id=name)).stderr
    assert [row["runs"] for row in api.get_leaderboard("bench", window="mean")["rows"]] == [1, 1]


def test_failed_trial_shows_failed_tests_and_verifier_output(tmp_path):
    agent = {"env": {"DB": "canary-env"}}
    trials = [
        build_trial("a", 0, agent=agent),
        build_trial("b", agent=agent),
        build_trial("c", None, error="VerifierTimeoutError", reward_valid=False, agent=agent),
    ]
    tests = [{"name": "test_sum", "status": "failed", "message": "3 != 4"}, {"name": "test_io", "status": "passed"}]
    for directory in write_job(tmp_path, trials).glob("*__*"):
        write_file(directory / "verifier/ctrf.json", {"results": {"tests": tests}})
        write_file(directory / "verifier/test-stdout.txt", "x" * 100_000 + "\nconnected to canary-env")
    write_file(tmp_path / "c__0002/verifier/ctrf.json", '{"results": {"te')
    failed, passed, ungraded = parse_run(tmp_path).attempts
    assert failed.scores[0].detail.startswith("1 of 2 tests failed:\ntest_sum: 3 != 4\n\ntest-stdout.txt:\n…xxx")
    assert failed.scores[0].detail.endswith("connected to [hidden]")
    assert len(failed.scores[0].detail) < 4100
    assert passed.scores[0].detail is None
    assert ungraded.failure.message.startswith("VerifierTimeoutError: it broke\n\ntest-stdout.txt:\n")


def test_verifier_output_is_read_for_each_step_and_only_inside_the_trial(tmp_path):
    steps = [{"step_name": "plan"}, {"step_name": "build"}]
    directory = write_job(tmp_path / "job", [build_trial("a", 0, step_results=steps)]) / "a__0000/steps"
    write_file(directory / "build/verifier/test-stderr.txt", "no such target")
    (directory / "build/verifier/test-stdout.txt").symlink_to(write_file(tmp_path / "outside.txt", "private"))
    assert parse_run(tmp_path / "job").attempts[0].scores[0].detail == "Step build\ntest-stderr.txt:\nno such target"
