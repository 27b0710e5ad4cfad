"""Each gate rule, through the command. REST returns the same decision."""

import json

import pytest

from tests.support.factories import build_attempt, build_llm_call, build_run_payload

SELECTORS = ("codex@1", "codex@2", "--dataset", "pinch")


@pytest.fixture
def run_gate(everdict):
    """Return a function that runs the gate and returns its exit code and its failures by rule."""

    def run_command(*options, sides=SELECTORS):
        result = everdict("gate", *sides, "--json", *options)
        assert result.exit_code != 2, result.stderr
        gate = json.loads(result.stdout)["gate"]
        assert (gate["passed"], gate["exitCode"]) == (result.exit_code == 0, result.exit_code)
        return result.exit_code, {failure["rule"]: failure["message"] for failure in gate["failures"]}

    return run_command


@pytest.fixture
def ingest_sides(api):
    def ingest_runs(baseline, candidate, **fields):
        return [
            api.ingest(build_run_payload(scores, version=version, **fields))
            for version, scores in (("1", baseline), ("2", candidate))
        ]

    return ingest_runs


@pytest.fixture
def case_file(tmp_path):
    def write_case_ids(*indices):
        (path := tmp_path / "cases.txt").write_text("".join(f"c{index:03}\n" for index in indices))
        return path

    return write_case_ids


@pytest.mark.parametrize(
    ("baseline", "candidate", "exit_code", "rules"),
    [
        ("1" * 15, "1" * 10 + "0" * 5, 3, ["max_loss"]),
        ("1" * 5 + "0" * 10, "0" * 15, 3, ["max_loss"]),
        ("1" * 15, "1" * 9 + "0" * 6, 1, ["regressed"]),
        ("1" * 20, "1" * 18 + "0" * 2, 0, []),  # exactly the limit of 10 points
        ("0" * 15, "1" * 5 + "0" * 10, 0, []),
        ([10.0, 10.0, 10.0], [1.0, 10.0, 11.0], 3, ["max_loss"]),
        ([10.0, 10.0, 10.0], [6.0, 10.0, 11.0], 0, []),
    ],
)
def test_default_rules_block_a_large_loss(ingest_sides, run_gate, baseline, candidate, exit_code, rules):
    ingest_sides(baseline, candidate)
    actual_exit_code, failures = run_gate()
    assert (actual_exit_code, list(failures)) == (exit_code, rules)


def test_max_loss_option_and_allow_change_the_decision(ingest_sides, run_gate, everdict):
    ingest_sides("1" * 15, "1" * 10 + "0" * 5)
    assert run_gate("--max-loss", "40%") == run_gate("--max-loss", "0.4") == run_gate("--allow", "max_loss") == (0, {})
    assert list(run_gate("--allow", "max_loss", "--strict")[1]) == ["strict"]
    assert (
        "max_loss (allowed): the result is inconclusive" in everdict("gate", *SELECTORS, "--allow", "max_loss").stdout
    )


@pytest.mark.parametrize(
    ("history_count", "failure_count", "is_blocked"),
    [(10, 2, True), (9, 2, False), (10, 1, False), (4, 3, False), (5, 3, True)],
)
def test_stable_cases_blocks_new_failures(api, run_gate, history_count, failure_count, is_blocked):
    for _ in range(history_count):
        api.ingest(build_run_payload("1" * 40, version="1"))
    api.ingest(build_run_payload("0" * failure_count + "1" * (40 - failure_count), version="2"))
    exit_code, failures = run_gate()
    assert (exit_code, list(failures)) == ((1, ["stable_cases"]) if is_blocked else (0, []))
    if (history_count, failure_count) == (10, 2):
        assert failures["stable_cases"].endswith("last 10 runs (p = 0.00826): c000, c001")


def test_stable_cases_ignores_known_flaky_cases(api, run_gate):
    for index in range(10):
        api.ingest(build_run_payload(("00" if index == 3 else "11") + "1" * 38, version="1"))
    api.ingest(build_run_payload("00" + "1" * 38, version="2"))
    assert run_gate() == (0, {})


def test_must_pass_blocks_a_failed_or_missing_case(ingest_sides, run_gate, case_file):
    ingest_sides("0" + "1" * 19, "0" + "1" * 19)
    assert run_gate("--must-pass", case_file(1, 2)) == (0, {})
    exit_code, failures = run_gate("--must-pass", case_file(0, 1, 99))
    assert exit_code == 1
    assert failures["must_pass"] == "1 required case failed: c000; 1 required case missing or without a pass flag: c099"


def test_must_pass_follows_the_direction_of_a_yes_no_metric(api, ingest_sides, run_gate, case_file):
    ingest_sides("1" + "0" * 19, "1" + "0" * 19)
    api.request("PATCH", "datasets/pinch", {"lowerIsBetter": {"ok": True}})
    assert [run_gate("--must-pass", case_file(index))[0] for index in (0, 1)] == [1, 0]


def test_max_increase_blocks_a_larger_or_unknown_value(api, run_gate, everdict):
    for version, usd in (("1", 1), ("2", 1.3)):
        api.ingest(build_run_payload("1" * 20, version=version, usage={"usd": usd}))
    assert run_gate("--max-increase", "usd=30%") == (0, {})
    exit_code, failures = run_gate("--max-increase", "usd=20%", "--max-increase", "seconds=0.5")
    assert exit_code == 1
    assert failures["max_increase"] == (
        "usd rose from $1.0000 to $1.3000 (+30.0%), over the limit of 20%; "
        "seconds is unknown: both sides have it for 0 of 20 shared cases"
    )
    for limit, message in (("ok=5%", "higher is better"), ("usd=20", "write 20% or 0.2"), ("20%", "METRIC=LIMIT")):
        assert message in everdict("gate", *SELECTORS, "--max-increase", limit).stderr


def test_unscored_cases_block_with_their_count(api, run_gate, everdict):
    api.ingest(build_run_payload("1" * 1000, version="1"))
    candidate = build_run_payload("1" * 900, version="2")
    candidate["traces"] += [
        build_attempt(f"c{index}", None, failure={"blame": "infrastructure"}) for index in range(900, 1000)
    ]
    api.ingest(candidate)
    exit_code, failures = run_gate()
    assert (exit_code, list(failures)) == (3, ["unscored"])
    assert "100 cases" in failures["unscored"]
    assert "Unscored in the candidate: 100 cases. Margin: 2.0 pts." in everdict("gate", *SELECTORS).stdout


def test_few_unscored_cases_pass(ingest_sides, run_gate):
    ingest_sides("1" * 100, [True] * 98 + [None] * 2)
    assert run_gate() == (0, {})


@pytest.mark.parametrize("options", [(), ("--model", "gpt-5")])
@pytest.mark.parametrize("status", ["failed", "running"])
def test_unfinished_newest_candidate_blocks(api, ingest_sides, run_gate, status, options):
    attempts = [build_attempt(f"c{index:03}", trace=[build_llm_call("gpt-5-2025-08-07")]) for index in range(20)]
    ingest_sides("", "", traces=attempts, model="gpt-5")
    assert run_gate(*options) == (0, {})
    header = {"dataset": {"id": "pinch", "version": "1"}, "harness": {"id": "codex", "version": "2", "model": "gpt-5"}}
    run_id = api.post("scorecards", header).json()["id"]
    if status == "failed":
        api.post(f"scorecards/{run_id}/finish", {"error": "out of memory"})
    exit_code, failures = run_gate(*options)
    assert (exit_code, list(failures)) == (3, ["candidate_unfinished"])
    assert run_id in failures["candidate_unfinished"]


def test_candidate_that_only_failed_blocks(api, run_gate):
    api.ingest(build_run_payload("1" * 20, version="1"))
    api.ingest(build_run_payload("1", version="2", error="crashed"))
    exit_code, failures = run_gate()
    assert (exit_code, {"candidate_unfinished", "not_comparable"} <= failures.keys()) == (3, True)


def test_exit_code_1_wins_over_3(api, ingest_sides, run_gate):
    ingest_sides("1" * 20, "0" * 20)
    api.ingest(build_run_payload("1", version="2", error="crashed"))
    exit_code, failures = run_gate()
    assert (exit_code, list(failures)) == (1, ["regressed", "candidate_unfinished"])


def test_cases_option_gates_a_small_run_against_a_large_baseline(api, run_gate, case_file, everdict):
    api.ingest(build_run_payload("1" * 20 + "0" * 280, version="1", usage={"usd": 1}))
    api.ingest(build_run_payload("1" * 12 + "0" * 8, version="2", usage={"usd": 1}))
    assert "not_comparable" in run_gate()[1]
    assert run_gate("--cases", case_file(*range(12))) == (0, {})
    assert list(run_gate("--cases", case_file(*range(20)))[1]) == ["regressed"]
    assert "not_comparable" in run_gate("--cases", case_file(*range(30)))[1]
    comparison = json.loads(everdict("compare", *SELECTORS, "--json", "--cases", case_file(*range(20))).stdout)
    assert [(delta["baseline"], delta["candidate"]) for delta in comparison["metrics"]] == [(1, 0.6), (1, 1)]
    assert "lists no cases" in everdict("gate", *SELECTORS, "--cases", case_file()).stderr


def test_window_mean_pools_complete_runs(api, ingest_sides, everdict):
    ingest_sides("1" * 20, "0" * 20)
    ingest_sides("1" * 20, "1" * 20)
    latest = everdict("gate", *SELECTORS)
    assert latest.exit_code == 0
    assert "The candidate has 1 other run; --window mean pools the complete ones." in latest.stdout
    api.ingest(build_run_payload("0", version="1"))
    pooled = json.loads(everdict("gate", *SELECTORS, "--window", "mean", "--json").stdout)
    assert (pooled["verdict"], pooled["delta"], len(pooled["baseline"]["scorecardIds"])) == ("regressed", -0.5, 2)


@pytest.mark.parametrize("command", ["compare", "gate"])
def test_ambiguous_selector_is_an_error_that_lists_the_matches(api, everdict, command):
    api.ingest(build_run_payload("1" * 20, version="1", model="large"))
    for model in ("small", "medium"):
        api.ingest(build_run_payload("0" * 20, version="2", model=model))
    result = everdict(command, *SELECTORS)
    assert result.exit_code == 2
    assert "codex@2 matches several models or variants: medium, small" in result.stderr
    api.ingest(build_run_payload("1" * 20, version="2", model="large", day=1))
    assert json.loads(everdict(command, *SELECTORS, "--json").stdout)["candidate"]["model"] == "large"


@pytest.mark.parametrize("option", ["--margin", "--max-loss"])
def test_bare_percentage_is_rejected_for_a_rate(ingest_sides, everdict, option):
    ingest_sides("1" * 20, "1" * 20)
    result = everdict("gate", *SELECTORS, option, "3")
    assert result.exit_code == 2
    assert "write 3% or 0.03" in result.stderr
    for value in ("0,05", "-1", "nan"):
        assert "such as 2% or 0.02" in everdict("gate", *SELECTORS, f"{option}={value}").stderr


def test_margin_percentage_is_points_of_a_rate_and_relative_for_a_mean(api):
    rates = [build_run_payload("10" * 10)] * 2
    means = [build_run_payload([50.0] * 20, metric="points")] * 2
    assert [api.ingest_and_compare(*rates, margin=margin)["margin"] for margin in ("2%", "0.02")] == [0.02, 0.02]
    assert [api.ingest_and_compare(*means, margin=margin)["margin"] for margin in ("2%", "3")] == [1, 3]


def test_no_worse_states_the_loss_that_the_interval_allows(api):
    small, large = (api.ingest_and_compare(*[build_run_payload("1" * count)] * 2) for count in (15, 1000))
    assert small["summary"].endswith("No case regressed, but the interval allows a loss of up to 20.4 pts.")
    assert (large["verdict"], "allows a loss" in large["summary"]) == ("no_worse", False)


def test_every_interface_leads_with_the_same_decision(api, ingest_sides, everdict):
    ingest_sides("1" * 15, "1" * 10 + "0" * 5)
    response = json.loads(everdict("gate", *SELECTORS, "--json").stdout)
    params = {"baseline": "codex@1", "candidate": "codex@2", "dataset": "pinch"}
    assert api.get("scorecards/gate", **params) == api.post("scorecards/gate", params).json() == response
    message = response["gate"]["failures"][0]["message"]
    assert everdict("gate", *SELECTORS).stdout.startswith(f"gate blocked\n  max_loss: {message}\n")
    markdown = everdict("gate", *SELECTORS, "--markdown").stdout
    assert markdown.startswith(f"### Everdict gate blocked: max_loss\n\n- **max_loss:** `{message}`\n")


@pytest.mark.parametrize(
    "newest_fields", [{}, {"traces": None, "summary": [{"metric": "ok", "count": 100, "mean": 0.1}]}]
)
def test_window_mean_does_not_omit_the_newest_candidate(api, ingest_sides, run_gate, newest_fields):
    ingest_sides("1" * 100, "1" * 100)
    api.ingest(build_run_payload("0" * 20, version="2") | newest_fields)
    assert "not_comparable" in run_gate("--window", "mean")[1]


def test_window_mean_with_cases_uses_the_newest_small_run(api, ingest_sides, run_gate, case_file):
    ingest_sides("1" * 100, "1" * 100)
    api.ingest(build_run_payload("0" * 20, version="2"))
    assert list(run_gate("--window", "mean", "--cases", case_file(*range(20)))[1]) == ["regressed"]


@pytest.mark.parametrize("other", [{"variant": "low"}, {"model": "small"}])
def test_run_of_another_pair_does_not_hide_a_failed_candidate(api, ingest_sides, run_gate, everdict, other):
    pair = {"model": "large", "variant": "high"}
    ingest_sides("1" * 20, "1" * 20, **pair)
    api.ingest(build_run_payload("1", version="2", error="crashed", **pair))
    api.ingest(build_run_payload("1" * 20, version="2", **pair | other))
    assert list(run_gate()[1]) == ["candidate_unfinished"]
    (note,) = (line for line in everdict("gate", *SELECTORS).stdout.splitlines() if line.startswith("Not compared"))
    assert next(iter(other.values())) in note


def test_runs_without_a_variant_can_be_selected(ingest_sides, run_gate):
    ingest_sides("1" * 20, "0" * 20)
    ingest_sides("1" * 20, "1" * 20, variant="low")
    assert [run_gate("--variant", variant)[0] for variant in ("(no variant)", "low")] == [1, 0]


def test_repeating_a_regression_does_not_make_it_history(api, run_gate):
    baseline_ids = [api.ingest(build_run_payload("1" * 40))["id"] for _ in range(10)]
    candidate_ids = [api.ingest(build_run_payload("00" + "1" * 38))["id"] for _ in range(2)]
    for candidate_id in candidate_ids:
        assert list(run_gate(sides=(baseline_ids[-1], candidate_id))[1]) == ["stable_cases"]


@pytest.mark.parametrize("steps", [10.0, 0.0])
def test_unscored_cases_block_on_a_lower_is_better_mean(api, ingest_sides, run_gate, steps):
    ingest_sides([steps] * 100, [steps] * 90 + [None] * 10)
    api.request("PATCH", "datasets/pinch", {"lowerIsBetter": {"ok": True}})
    assert list(run_gate()[1]) == ["unscored"]


def test_lost_trials_are_counted(api, everdict):
    api.ingest(build_run_payload("1" * 20, version="1"))
    candidate = build_run_payload("1" * 20, version="2")
    candidate["traces"] += [build_attempt("c000", None, failure={"blame": "infrastructure"})] * 4
    api.ingest(candidate)
    assert "Unscored in the candidate: 0 cases, 4 attempts." in everdict("gate", *SELECTORS).stdout


def test_repeated_max_increase_uses_the_lowest_limit(api, run_gate):
    for version, usd in (("1", 1), ("2", 1.3)):
        api.ingest(build_run_payload("1" * 20, version=version, usage={"usd": usd}))
    assert list(run_gate("--max-increase", "usd=10%", "--max-increase", "usd=50%")[1]) == ["max_increase"]


def test_invalid_options_name_their_cause(ingest_sides, everdict, case_file):
    ingest_sides("1" * 20, "1" * 20)
    for options, message in (
        (("--cases", case_file(*range(21))), "neither side attempted 1 listed case, such as c020"),
        (("--margin", "200%"), "at most 100%"),
        (("--dataset", "pinhc"), "The closest names are: pinch"),
    ):
        result = everdict("gate", *SELECTORS, *options)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
