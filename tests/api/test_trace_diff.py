"""Two attempts at one case, aligned by tool call."""

import html
import re

import pytest

from tests.support.factories import build_attempt, build_run_payload
from tests.support.regressions import BROKEN_IDS, DECODE_ERROR, build_step, ingest_regression


def get_trace_diff(api, **params):
    return api.get("scorecards/trace-diff", **params)


def test_first_difference_is_the_failing_call(api):
    diff = get_trace_diff(api, **ingest_regression(api), caseId=BROKEN_IDS[0])
    assert [step["status"] for step in diff["steps"]] == ["same", "same", "same", "different_result"]
    assert (diff["firstDifference"], diff["firstNewError"], diff["next"]) == (3, 3, None)
    assert diff["steps"][3]["newError"] == f"apply_patch: {DECODE_ERROR.format(30)}"
    assert [event["body"] for event in diff["steps"][3]["baseline"]] == ["fix.patch", "applied"]
    assert diff["candidate"]["scores"][0]["detail"] == "Expected: 42\nAnswer: none"


def test_page_of_steps_starts_at_a_late_first_difference(api):
    sides = ingest_regression(api) | {"caseId": BROKEN_IDS[0], "limit": 2}
    assert [step["index"] for step in get_trace_diff(api, **sides)["steps"]] == [3]
    page = get_trace_diff(api, **sides, offset=0)
    assert ([step["index"] for step in page["steps"]], page["next"]) == ([0, 1], 2)


def test_error_label_selects_the_step_among_other_new_errors(api):
    traces = (
        build_step("bash"),
        [*build_step("bash", output="no such file", ok=False), *build_step("edit", output="bad line 7", ok=False)],
    )
    baseline, candidate = (
        api.ingest(build_run_payload(traces=[build_attempt("a", trace=item)]))["id"] for item in traces
    )
    params = {"baseline": baseline, "candidate": candidate, "caseId": "a", "limit": 1}
    assert get_trace_diff(api, **params)["firstNewError"] == 0
    diff = get_trace_diff(api, **params, error="edit: bad line 312")
    assert (diff["firstDifference"], diff["firstNewError"], diff["steps"][0]["newError"]) == (0, 1, "edit: bad line 7")


def test_default_trials_show_the_change_and_others_can_be_selected(api):
    baseline, candidate = (
        api.ingest(build_run_payload([flags]))["id"] for flags in ([False, True, True], [True, False, False])
    )
    params = {"baseline": baseline, "candidate": candidate, "caseId": "c000"}
    diff = get_trace_diff(api, **params)
    assert (diff["baseline"]["verdict"], diff["candidate"]["verdict"]) == (True, False)
    assert get_trace_diff(api, **params, candidateTrial=0)["candidate"]["verdict"] is True
    assert api.request("GET", "scorecards/trace-diff", **params, candidateTrial=3).status_code == 404


@pytest.mark.parametrize("traces", [(None, None), (None, build_step("bash", ok=False))])
def test_missing_trace_is_not_a_difference(api, traces):
    baseline, candidate = (
        api.ingest(build_run_payload(traces=[build_attempt("a", trace=item)]))["id"] for item in traces
    )
    diff = get_trace_diff(api, baseline=baseline, candidate=candidate, caseId="a")
    assert (diff["firstDifference"], diff["firstNewError"], diff["baseline"]["eventCount"]) == (None, None, None)


@pytest.mark.parametrize("is_pooled", [False, True], ids=["trials", "pooled runs"])
def test_finding_link_opens_the_attempt_with_an_intermittent_error(api, sign_in, is_pooled):
    def ingest_side(is_broken):
        attempts_by_trial = [
            [
                build_attempt(f"c{index}", not is_broken, trace=build_step("edit", output=output, ok=output == "done"))
                for index in range(12)
            ]
            for output in ("done", "KeyError: path" if is_broken else "done", "done")
        ]
        runs = attempts_by_trial if is_pooled else [[attempt for trial in attempts_by_trial for attempt in trial]]
        return ",".join(api.ingest(build_run_payload(traces=attempts))["id"] for attempts in runs)

    sides = {"baseline": ingest_side(False), "candidate": ingest_side(True)}
    viewer = sign_in("viewer")
    page = viewer.get("/acme/scorecards/compare", sides).text
    path = html.unescape(re.search(r'href="([^"]*trace-diff[^"]*error=[^"]*)"', page)[1])
    assert viewer.get(path).context["diff"].steps[0].new_error == "edit: KeyError: path"
    assert get_trace_diff(api, **sides, caseId="c0", error="edit: another error")["firstNewError"] is None
