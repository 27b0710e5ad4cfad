"""Error signatures, trace alignment, and the error rates of findings."""

import random

import pytest

from bench.explain_error_rates import AGENTS, simulate_rate
from leaderboard.domain.trace_alignment import MAX_MATCHED_STEPS, align_traces
from scorecards.domain.error_signatures import AttemptError, compute_signature
from tests.support.regressions import build_step


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("cause", ["error", "slice"])
def test_planted_cause_is_the_first_finding(agent, cause):
    assert simulate_rate(agent, cause, 40) >= 0.9


@pytest.mark.parametrize("agent", AGENTS)
def test_two_runs_of_one_agent_rarely_have_a_finding(agent):
    assert simulate_rate(agent, None, 120) <= 0.05


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("timed out after 900.0 seconds", "timed out after 12 seconds", True),
        ("KeyError: 'name'", 'KeyError: "it"', True),
        ("can't open src/a.py: it's locked", "can't open C:\\b\\c.txt: it's locked", True),
        ("request req_a8Xk failed", "request deadbeef-aaaa-bbbb-cccc-abcdefabcdef failed", True),
        ("collecting\nValueError: x.py\n1 failed", "starting\nValueError: y.py\n2 failed", True),
        ("KeyError: 'name'", "ValueError: 'name'", False),
        ("Http2Error", "S3Error", False),
        ("can't read it's data", "can't write it's data", False),
        ('{"error": "disk full"}', '{"error": "no network"}', False),
    ],
)
def test_signature_masks_only_variable_parts(first, second, is_same):
    assert (compute_signature(AttemptError("", first)) == compute_signature(AttemptError("", second))) == is_same


def build_trace(calls):
    """Each word of `calls` is a tool's one-letter name followed by its arguments."""
    return [event for call in calls.split() for event in build_step(call[0], call[1:])]


@pytest.mark.parametrize(
    ("baseline", "candidate", "expected_statuses"),
    [
        ("a b c", "a x b c", "same candidate_only same same"),
        ("a b c", "a c", "same baseline_only same"),
        ("a b1 c", "a x b2 c", "same candidate_only different_call same"),
        ("a b", "a x a b", "same candidate_only candidate_only same"),
    ],
)
def test_traces_align_by_tool_call(baseline, candidate, expected_statuses):
    steps = align_traces(build_trace(baseline), build_trace(candidate))
    assert [step.status for step in steps] == expected_statuses.split()


def test_results_of_parallel_calls_stay_with_their_calls():
    first, second = build_step("a", output="1", call_id="x"), build_step("b", output="2", call_id="y")
    steps = align_traces([*first, *second], [first[0], second[0], second[1], first[1]])
    assert [(step.status, step.candidate.event_indices) for step in steps] == [("same", [0, 3]), ("same", [1, 2])]


@pytest.mark.parametrize("call_count", [5, 3 * MAX_MATCHED_STEPS])
def test_alignment_keeps_every_event_in_order(call_count):
    generator = random.Random(call_count)
    traces = [
        build_trace(" ".join(generator.choices(["a", "b1", "b2", "c"], k=call_count + extra))) for extra in (0, 9)
    ]
    steps = align_traces(*traces)
    for side, trace in zip(("baseline", "candidate"), traces, strict=True):
        indices = [index for step in steps if getattr(step, side) for index in getattr(step, side).event_indices]
        assert indices == list(range(len(trace)))
