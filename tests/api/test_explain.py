"""The findings of a comparison."""

import json

import pytest
from scipy.stats import binomtest

from tests.support.factories import build_attempt, build_llm_call, build_run_payload
from tests.support.regressions import (
    BROKEN_IDS,
    CASE_IDS,
    DECODE_ERROR,
    build_step,
    build_traced_run,
    ingest_regression,
)

SCATTERED_IDS = sorted(CASE_IDS[::4])


def get_explanation(api, baseline, candidate, **params):
    """Each side is a run payload, or a function that returns a case's attempt."""
    baseline_id, candidate_id = (
        api.ingest(build_run_payload(traces=list(map(side, CASE_IDS))) if callable(side) else side)["id"]
        for side in (baseline, candidate)
    )
    return api.get("scorecards/explain", baseline=baseline_id, candidate=candidate_id, **params)


def list_labels(explanation):
    return [finding["label"] for finding in explanation["findings"]]


def test_new_error_and_its_slice_are_found(api):
    sides = ingest_regression(api)
    explanation = api.get("scorecards/explain", **sides)

    error, repository = explanation["findings"]
    assert (error["kind"], error["label"]) == ("error", f"apply_patch: {DECODE_ERROR.format(30)}")
    assert (error["baselineCount"], error["candidateCount"], error["caseIds"]) == (0, 12, BROKEN_IDS)
    assert error["p"] == pytest.approx(explanation["testCount"] * binomtest(12, 12, alternative="greater").pvalue)
    assert (repository["label"], repository["baselineCount"], repository["candidateCount"]) == ("prefix:sympy", 15, 3)
    assert repository["description"] == "Fell from 15 to 3 of 15 cases. The score on the other 45 cases did not change."
    assert "not a proven cause" in explanation["summary"]
    assert api.post("scorecards/explain", sides).json() == explanation

    assert api.get("scorecards/diff", **sides)["explanation"] is None
    for path in ("scorecards/diff", "scorecards/gate"):
        assert api.get(path, **sides, explain="true")["explanation"]["findings"] == explanation["findings"]


def test_findings_are_ordered_by_regressed_cases(api):
    def build_candidate(case_id):
        message = "out of memory" if case_id in SCATTERED_IDS[:7] else "timed out"
        failure = {"blame": "agent", "message": message} if case_id in SCATTERED_IDS else None
        errors = [] if failure else [{"kind": "error", "message": "rate limited"}]
        return build_attempt(case_id, not failure, failure=failure, trace=build_step("a") + errors)

    explanation = get_explanation(api, lambda case_id: build_attempt(case_id, trace=build_step("a")), build_candidate)
    errors = [(item["label"], len(item["caseIds"])) for item in explanation["findings"] if item["kind"] == "error"]
    assert errors == [("timed out", 8), ("out of memory", 7), ("rate limited", 0)]


def test_runs_without_traces_get_slices_and_a_reported_tag_names_them(api):
    def build_side(broken_ids):
        return lambda case_id: build_attempt(case_id, case_id not in broken_ids, tags={"repo": case_id[:-3]})

    explanation = get_explanation(api, build_side([]), build_side(BROKEN_IDS))
    assert list_labels(explanation) == ["repo:sympy"]
    assert "A trace is missing in every pair" in explanation["notes"][0]


def test_slice_of_lower_is_better_mean_is_found(api):
    def build_side(increase):
        def build_case(case_id):
            value = int(case_id[-2:]) + (increase * (10 if case_id.startswith("flask") else 1))
            return build_attempt(case_id, scores=[{"metric": "steps", "value": value, "lowerIsBetter": True}])

        return build_case

    (finding,) = get_explanation(api, build_side(0), build_side(1))["findings"]
    assert (finding["label"], finding["baselineCount"]) == ("prefix:flask", None)
    assert finding["description"].startswith("Rose from 17.000 to 27.000 on 15 cases")


def test_uniform_loss_has_no_finding(api):
    explanation = get_explanation(api, build_attempt, lambda case_id: build_attempt(case_id, case_id in CASE_IDS[::3]))
    assert (explanation["verdict"], explanation["findings"]) == ("regressed", [])
    assert explanation["summary"].startswith("No finding")
    assert len(explanation["unexplainedCaseIds"]) == explanation["regressedCases"] == 40


@pytest.mark.parametrize(
    ("before", "after", "expected_label", "expected_counts"),
    [
        (
            {"trace": [build_llm_call("large")]},
            {"trace": [build_llm_call("mini")]},
            "started calling model mini",
            (0, 15),
        ),
        ({"trace": build_step("test")}, {"trace": build_step("edit")}, "stopped calling tool test", (15, 0)),
        ({"usage": {"seconds": 10}}, {"usage": {"seconds": 14}}, "longer duration", (150, 210)),
    ],
)
def test_changed_behavior_is_found(api, before, after, expected_label, expected_counts):
    def build_candidate(case_id):
        return build_attempt(case_id, False, **after) if case_id in SCATTERED_IDS else build_attempt(case_id, **before)

    findings = get_explanation(api, lambda case_id: build_attempt(case_id, **before), build_candidate)["findings"]
    finding = next(finding for finding in findings if finding["label"] == expected_label)
    assert (finding["baselineCount"], finding["candidateCount"], finding["caseIds"]) == (
        *expected_counts,
        SCATTERED_IDS,
    )


def test_one_change_in_several_measures_is_one_finding(api):
    def build_side(failed_ids):
        def build_case(case_id):
            size = 10 if case_id in failed_ids else 1
            usage = {"seconds": size, "inputTokens": size, "outputTokens": size}
            return build_attempt(case_id, size == 1, usage=usage, trace=build_step("bash") * size)

        return build_case

    assert [item["kind"] for item in get_explanation(api, build_side([]), build_side(SCATTERED_IDS))["findings"]] == [
        "behavior"
    ]


def test_tag_restricts_the_findings(api):
    sides = ingest_regression(api)
    assert api.get("scorecards/explain", **sides, tag="prefix:flask")["findings"] == []
    assert [item["kind"] for item in api.get("scorecards/explain", **sides, tag="prefix:sympy")["findings"]] == [
        "error"
    ]


def test_longer_failures_of_one_agent_are_not_a_finding(api):
    def build_side(failed_ids):
        return lambda case_id: build_attempt(
            case_id, case_id not in failed_ids, usage={"seconds": 100 if case_id in failed_ids else 10}
        )

    assert get_explanation(api, build_side(CASE_IDS[1::4]), build_side(SCATTERED_IDS))["findings"] == []


def test_errors_are_not_new_if_the_baseline_has_no_traces(api):
    assert list_labels(get_explanation(api, build_attempt, build_traced_run("2", BROKEN_IDS))) == ["prefix:sympy"]


def test_more_trials_do_not_make_an_error_more_frequent(api):
    def build_run(trial_count):
        error = [{"kind": "error", "message": "rate limited"}]
        attempts = [
            build_attempt(case_id, trace=error if (index + trial) % 4 == 0 else build_step("bash"))
            for index, case_id in enumerate(CASE_IDS)
            for trial in range(trial_count)
        ]
        return build_run_payload(traces=attempts)

    explanation = get_explanation(api, build_run(1), build_run(4))
    assert explanation["findings"] == []
    assert "leaves out 180 older attempts" in explanation["notes"][0]


def test_outage_is_found_although_its_cases_are_unscored(api):
    def build_candidate(case_id):
        if case_id in SCATTERED_IDS:
            return build_attempt(case_id, None, failure={"blame": "infrastructure", "message": "no sandbox"})
        return build_attempt(case_id)

    (finding,) = get_explanation(api, build_attempt, build_candidate)["findings"]
    assert (finding["label"], finding["caseIds"], finding["otherCaseIds"]) == ("no sandbox", [], SCATTERED_IDS)


def test_unlisted_case_is_not_an_error(api):
    def build_run(case_ids):
        dataset = {"id": "pinch", "cases": CASE_IDS}
        return build_run_payload(dataset=dataset, unlisted="failed", traces=list(map(build_attempt, case_ids)))

    explanation = get_explanation(api, build_run(CASE_IDS), build_run(CASE_IDS[::2]))
    assert (explanation["regressedCases"], explanation["findings"]) == (30, [])


def test_excluded_cases_take_no_part(api):
    sides = ingest_regression(api)
    excluded = dict.fromkeys(BROKEN_IDS[:3], "broken test")
    assert api.request("PATCH", "datasets/pinch", {"excludedCases": excluded}).status_code == 200

    error = api.get("scorecards/explain", **sides)["findings"][0]
    assert (error["candidateCount"], error["caseIds"]) == (9, BROKEN_IDS[3:])
    assert error["label"].endswith("position 33")
    assert api.request("GET", "scorecards/trace-diff", **sides, caseId=BROKEN_IDS[0]).status_code == 404
    assert api.get("scorecards/explain", **sides, case=CASE_IDS[:30])["findings"] == []


def test_summary_only_and_running_runs_have_no_finding(api):
    baseline = api.ingest(build_traced_run("1"))["id"]
    summary_only = api.ingest(build_run_payload(summary=[{"metric": "ok", "count": 60, "passRate": 0.5}]))
    running = api.post("scorecards", {"dataset": {"id": "pinch", "version": "1"}, "harness": {"id": "live"}}).json()
    for run in (summary_only, running):
        explanation = api.get("scorecards/explain", baseline=baseline, candidate=run["id"])
        assert (explanation["verdict"], explanation["findings"]) == ("not_comparable", [])


def test_events_with_unusual_values_are_read(api):
    trace = [
        {"kind": "tool_call", "id": [1], "name": {"a": 1}, "args": float("nan")},
        {"kind": "tool_result", "id": {}, "ok": False, "output": {"code": 1, "stderr": ["disk error \ud800"]}},
        {"kind": "error"},
    ]
    baseline = api.ingest(build_traced_run("1"))["id"]
    candidate = api.ingest(build_run_payload(traces=[build_attempt(case_id, trace=trace) for case_id in CASE_IDS]))[
        "id"
    ]
    labels = list_labels(api.get("scorecards/explain", baseline=baseline, candidate=candidate))
    assert sorted(label[:12].strip() for label in labels)[0] == "(no message)"
    assert any(label.startswith("disk error") for label in labels)
    assert api.get("scorecards/trace-diff", baseline=baseline, candidate=candidate, caseId=CASE_IDS[0])["stepCount"]


def test_terminal_bench_findings_match_the_files(api, everdict, samples):
    jobs = [max((samples / "harbor/wolfbench").glob(f"{name}/*")) for name in ("*claude-opus-4-6", "ha-gpt-5.4")]
    everdict("ingest", *jobs)
    run_ids = {run["harness"]["id"] == "hermes": run["id"] for run in api.list_runs()}
    finding = api.get("scorecards/explain", baseline=run_ids[False], candidate=run_ids[True])["findings"][0]

    trials = [json.loads(path.read_text()) for path in jobs[1].glob("*/result.json")]
    crashed = [trial for trial in trials if "NonZeroAgentExitCodeError" in str(trial["exception_info"])]
    assert finding["label"].startswith("NonZeroAgentExitCodeError")
    assert sorted(finding["caseIds"] + finding["otherCaseIds"]) == sorted(trial["task_name"] for trial in crashed)


def test_swebench_findings_match_the_files(api, everdict, samples):
    names = "20250522_sweagent_claude-4-sonnet-20250514", "20240620_sweagent_claude3.5sonnet"
    directories = [samples / "swebench/experiments/evaluation/verified" / name for name in names]
    roster = samples / "swebench/extracted/verified_instance_ids.txt"
    assert everdict("ingest", *directories, "--cases", roster).exit_code == 0
    baseline, candidate = (run["id"] for run in api.list_runs())
    findings = api.get("scorecards/explain", baseline=baseline, candidate=candidate)["findings"]

    before, after = (
        {
            case_id
            for case_id in json.loads((path / "results/results.json").read_text())["resolved"]
            if "sphinx" in case_id
        }
        for path in directories
    )
    (finding,) = (finding for finding in findings if finding["kind"] == "slice")
    assert (finding["baselineCount"], finding["candidateCount"]) == (len(before), len(after))
    assert finding["caseIds"] == sorted(before - after)
