import json

import pytest

from leaderboard.schemas.common import NO_VARIANT
from tests.support.factories import build_run_payload
from tests.support.suites import create_release_suite

ARGUMENTS = ("gate", "codex@1", "codex@2", "--suite", "release")
CLEAN = "1" * 100
NOISY_BASELINE, NOISY_CANDIDATE = "10" * 50, "01" * 50


def build_failures(count, case_count=100):
    return ("0" * count).ljust(case_count, "1")


@pytest.fixture
def ingest(api):
    def ingest_run(dataset, version, scores, **fields):
        return api.ingest(build_run_payload(scores, version=version, dataset={"id": dataset}, **fields))

    return ingest_run


@pytest.fixture
def create_suite(ingest):
    """Return a function that takes each dataset's baseline and candidate scores, or None for a side without a run."""

    def create_datasets(*datasets, **fields):
        for index, sides in enumerate(datasets):
            for version, scores in zip("12", sides, strict=True):
                if scores:
                    ingest(f"d{index}", version, scores, **fields)
        create_release_suite([{"id": f"d{index}"} for index in range(len(datasets))])

    return create_datasets


@pytest.fixture
def run_gate(everdict):
    """Return a function that returns the exit code, and each failure's rule and the start of its message."""

    def run_command(*options):
        result = everdict(*ARGUMENTS, "--json", *options)
        assert result.exit_code != 2, result.stderr
        failures = json.loads(result.stdout)["gate"]["failures"]
        return result.exit_code, [(failure["rule"], failure["message"].partition(":")[0]) for failure in failures]

    return run_command


def test_small_losses_on_every_dataset_block_overall(create_suite, run_gate):
    create_suite(*[(CLEAN, build_failures(3))] * 3)
    assert run_gate() == (1, [("regressed", "overall")])
    assert run_gate("--allow", "regressed") == (0, [])


def test_gain_on_one_dataset_does_not_hide_a_regression_on_another(create_suite, run_gate):
    create_suite((CLEAN, build_failures(10)), (build_failures(40), CLEAN))
    assert run_gate() == (1, [("regressed", "d0")])


def test_regression_that_holm_correction_rejects_is_a_warning(create_suite, run_gate, everdict):
    create_suite((CLEAN, build_failures(6, 100)), (NOISY_BASELINE, NOISY_CANDIDATE))
    assert run_gate() == (0, [])
    assert "regressed (within chance for this suite): d0: " in everdict(*ARGUMENTS).stdout
    assert run_gate("--max-loss", "5%") == (3, [("max_loss", "d0")])
    assert run_gate("--strict") == (3, [("strict", "overall"), ("strict", "d0"), ("strict", "d1")])


def test_default_loss_limit_applies_to_the_overall_result(create_suite, run_gate):
    create_suite(*[("1" * 6 + "0" * 4, "0" * 6 + "1" * 4)] * 2)
    assert run_gate() == (3, [("max_loss", "overall")])


def test_missing_dataset_blocks(create_suite, run_gate):
    create_suite((CLEAN, CLEAN), (CLEAN, None), (None, CLEAN), (None, None))
    exit_code, failures = run_gate()
    assert (exit_code, [rule for rule, _ in failures]) == (3, ["missing_dataset", "not_comparable", "missing_dataset"])
    assert run_gate("--allow", "missing_dataset", "--allow", "not_comparable") == (0, [])


def test_candidate_without_any_run_blocks_even_if_missing_datasets_are_allowed(create_suite, run_gate):
    create_suite((CLEAN, None))
    exit_code, failures = run_gate("--allow", "missing_dataset")
    assert (exit_code, [rule for rule, _ in failures]) == (3, ["not_comparable"])


def test_partial_or_unfinished_candidate_blocks(api, create_suite, run_gate):
    create_suite((CLEAN, "1" * 10), (CLEAN, CLEAN))
    api.post("scorecards", {"dataset": {"id": "d1"}, "harness": {"id": "codex", "version": "2"}})
    exit_code, failures = run_gate("--allow", "unscored")
    assert (exit_code, failures) == (3, [("not_comparable", "d0"), ("candidate_unfinished", "d1")])


def test_unscored_cases_count_over_the_whole_suite(create_suite, run_gate):
    create_suite(*[(CLEAN, [None] * 3 + [True] * 97)] * 3)
    exit_code, failures = run_gate()
    assert (exit_code, [rule for rule, _ in failures]) == (3, ["unscored"])


def test_clean_datasets_do_not_weaken_stable_cases(create_suite, ingest, run_gate):
    for dataset in ("d0", "d1"):
        for day in range(1, 10):
            ingest(dataset, "1", "1" * 30, day=day)
    create_suite(("1" * 30, build_failures(2, 30)), ("1" * 30, "1" * 30))
    assert run_gate() == (1, [("stable_cases", "d0")])


def test_required_cases_apply_to_the_datasets_that_have_them(create_suite, run_gate, tmp_path):
    create_suite(("1" * 20, "1" * 20), (build_failures(1), build_failures(1)))
    for case_id, expected in (
        ("c050", []),
        ("c000", [("must_pass", "d1")]),
        ("typo", [("must_pass", "every dataset")]),
    ):
        (path := tmp_path / "required.txt").write_text(case_id)
        assert run_gate("--must-pass", path)[1] == expected


def test_cost_limit_applies_to_each_dataset(create_suite, ingest, run_gate):
    create_suite((CLEAN, CLEAN), (CLEAN, None), usage={"usd": 1})
    ingest("d1", "2", CLEAN, usage={"usd": 2})
    assert run_gate("--max-increase", "usd=20%") == (1, [("max_increase", "d1")])


def test_every_shared_model_is_gated_as_in_head_to_head(api, create_suite, ingest):
    create_suite((CLEAN, CLEAN), (CLEAN, CLEAN), model="m1")
    ingest("d0", "1", CLEAN, model="m2")
    ingest("d0", "2", build_failures(20), model="m2")
    ingest("d0", "1", CLEAN, model="m3")
    params = {"baseline": "codex@1", "candidate": "codex@2", "suite": "release"}
    gate, versus = (api.get(f"scorecards/{path}", **params) for path in ("gate", "versus"))
    for field in ("delta", "interval", "p", "verdict", "datasets", "cells"):
        assert gate[field] == versus[field]
    assert (gate["gate"]["exitCode"], len(gate["cells"])) == (1, 3)
    assert [item["reason"] for item in gate["unmatched"]] == ["the candidate has no run with m3"]
    assert api.post("scorecards/gate", params).json() == gate


def test_range_sets_the_direction(ingest, run_gate):
    for version, offset in (("1", 10), ("2", 30)):
        ingest("speed", version, [offset + index * int(version) for index in range(12)], metric="latency")
    create_release_suite([{"id": "speed", "range": [100, 0]}])
    assert run_gate() == (1, [("regressed", "speed")])


def test_text_and_markdown_lead_with_the_decision(create_suite, everdict):
    create_suite((CLEAN, build_failures(10)), (CLEAN, CLEAN))
    assert everdict(*ARGUMENTS).stdout.startswith(
        "gate blocked\n  regressed: overall: the candidate is worse by 5.0 pts"
    )
    markdown = everdict(*ARGUMENTS, "--markdown").stdout
    assert markdown.startswith("### Everdict gate blocked: regressed\n")
    assert "| `d0` | `unknown` | -10.0 pts |" in markdown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--dataset", "d0"), "--dataset: cannot be combined with a suite"),
        (("--max-loss", "5"), "--max-loss: 5 would mean 500%"),
        (("--max-increase", "usd"), "--max-increase: "),
        (("--suite", "relase"), "the closest names are: release"),
    ],
)
def test_error_names_the_option(create_suite, everdict, options, message):
    create_suite((CLEAN, CLEAN))
    result = everdict(*ARGUMENTS, *options)
    assert result.exit_code == 2
    assert message in result.stderr


def test_viewer_can_gate_and_another_workspace_cannot(create_suite, other_api, sign_in):
    create_suite((CLEAN, CLEAN))
    params = {"baseline": "codex@1", "candidate": "codex@2", "suite": "release"}
    assert sign_in("viewer").get("/api/scorecards/gate", params | {"workspace": "acme"}).json()["gate"]["passed"]
    assert other_api.request("GET", "scorecards/gate", **params).status_code == 404
    create_release_suite([{"id": "d0"}], "rival")
    assert other_api.get("scorecards/gate", **params)["cells"] == []


def test_hidden_candidate_is_selected_by_metadata(api, create_suite, ingest):
    create_suite((CLEAN, None), (CLEAN, None), metadata={"branch": "main"})
    ingest("d0", "1", build_failures(20), metadata={"branch": "fix"}, hidden=True)
    sides = {"baseline": "codex", "candidate": "codex", "baselineMetadata": "branch:main"}
    gate = api.get("scorecards/gate", suite="release", candidateMetadata="branch:fix", **sides)["gate"]
    assert [failure["rule"] for failure in gate["failures"]] == ["regressed", "missing_dataset"]


@pytest.mark.parametrize("dataset_count", [1, 2])
def test_gain_with_one_model_does_not_hide_a_regression_with_another(create_suite, ingest, run_gate, dataset_count):
    create_suite(*[(build_failures(20), CLEAN)] * dataset_count, model="m1")
    ingest("d0", "1", CLEAN, model="m2")
    ingest("d0", "2", build_failures(20), model="m2")
    assert run_gate() == (1, [("regressed", "d0 with m2")])


@pytest.mark.parametrize("selection", [{"dataset": "d0"}, {"suite": "release"}])
class TestOtherConfigurations:
    @pytest.fixture
    def list_rules(self, api, selection):
        create_release_suite([{"id": "d0"}])

        def list_blocking_rules(**params):
            response = api.get("scorecards/gate", baseline="codex@1", candidate="codex@2", **selection, **params)
            return [failure["rule"] for failure in response["gate"]["failures"]]

        return list_blocking_rules

    @pytest.mark.parametrize("other", [{"model": "o3"}, {"model": "gpt-5", "variant": "low"}])
    @pytest.mark.parametrize("is_running", [False, True])
    def test_unfinished_run_of_a_baseline_configuration_blocks(self, api, ingest, list_rules, other, is_running):
        ingest("d0", "1", CLEAN, model="gpt-5", day=1)
        ingest("d0", "1", CLEAN, **other, day=1)
        payload = build_run_payload("1", version="2", dataset={"id": "d0"}, day=2, **other)
        if is_running:
            api.post("scorecards", {name: value for name, value in payload.items() if name != "traces"})
        else:
            api.ingest(payload | {"error": "crashed"})
        ingest("d0", "2", CLEAN, model="gpt-5", day=3)
        assert list_rules() == ["candidate_unfinished"]
        assert list_rules(allow="candidate_unfinished") == []
        assert list_rules(model="gpt-5", variant=NO_VARIANT) == []

    def test_failure_before_a_successful_retry_does_not_block(self, ingest, list_rules):
        for model in ("gpt-5", "o3"):
            ingest("d0", "1", CLEAN, model=model, day=1)
        for model in (None, "gpt-5", "new-model"):
            ingest("d0", "2", "1", model=model, day=2, error="crashed")
        ingest("d0", "2", CLEAN, model="gpt-5", day=3)
        assert list_rules() == []
        ingest("d0", "2", "1", model="new-model", day=4, error="crashed")
        assert list_rules() == ["candidate_unfinished"]

    @pytest.mark.parametrize(
        ("baseline", "candidate", "lower_is_better", "expected"),
        [
            (0.8, 0.6, False, ["run_score"]),  # the limit for 100 cases is 2.576 * sqrt(0.5 / 100) = 0.182
            (0.8, 0.63, False, []),
            (30, 23, False, ["run_score"]),
            (30, 25, False, []),
            (10, 13, True, ["run_score"]),
            (10, 2, True, []),
        ],
    )
    def test_loss_of_a_run_level_headline_blocks(
        self, ingest, list_rules, baseline, candidate, lower_is_better, expected
    ):
        for version, mean in (("1", baseline), ("2", candidate)):
            score = {"metric": "corpus", "count": 100, "mean": mean, "lowerIsBetter": lower_is_better}
            ingest("d0", version, CLEAN, runScores=[score], headline="corpus")
        assert list_rules() == expected

    def test_history_has_only_runs_with_the_baseline_metadata(self, ingest, list_rules):
        for day in range(1, 11):
            ingest("d0", "1", "1" * 30, day=day, metadata={"branch": "main"})
        ingest("d0", "1", build_failures(2, 30), day=5, metadata={"branch": "fix"})
        ingest("d0", "2", build_failures(2, 30), day=12)
        assert list_rules() == []
        assert list_rules(baselineMetadata="branch:main") == ["stable_cases"]


@pytest.mark.parametrize("query", ["gate", "versus", "overview"])
def test_any_run_outside_the_unit_range_makes_a_dataset_need_a_range(api, create_suite, query):
    create_suite(([0.5, 0.9], [0.5, 0.9]), (CLEAN, CLEAN))
    api.ingest(build_run_payload([5.0, 9.0], "other", dataset={"id": "d0"}))
    sides = {} if query == "overview" else {"baseline": "codex@1", "candidate": "codex@2"}
    response = api.request("GET", f"scorecards/{query}", suite="release", **sides)
    assert (response.status_code, "dataset d0: metric ok is not between 0 and 1" in response.text) == (400, True)
