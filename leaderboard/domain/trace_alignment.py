"""Aligns two traces by tool call."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import zip_longest
from operator import attrgetter
from typing import Any

from leaderboard.schemas.explain import StepStatus
from scorecards.domain.error_signatures import (
    AttemptError,
    compute_signature,
    list_trace_errors,
    match_tool_results,
    matches_label,
    to_tool_events,
)
from scorecards.domain.event_rows import Event

MAX_LEADING_EVENTS = 20  # a longer sequence without a tool call is a step of its own
MAX_MATCHED_STEPS = 150  # per side and at a time, because matching takes up to cubic time


@dataclass
class Step:
    tool_name: str | None = None  # None if the step has no tool call
    call_key: str = ""  # the tool and its arguments
    event_indices: list[int] = field(default_factory=list)
    errors: list[AttemptError] = field(default_factory=list)


@dataclass
class AlignedStep:
    baseline: Step | None
    candidate: Step | None
    status: StepStatus
    new_error: AttemptError | None


type _StepPair = tuple[Step | None, Step | None]


def align_traces(
    baseline: Sequence[Event], candidate: Sequence[Event], error_label: str | None = None
) -> list[AlignedStep]:
    """Match equal calls first, then calls to the same tool.

    An error is new if it matches `error_label`, or by default if the baseline has a trace that lacks it.
    """
    baseline_steps, candidate_steps = split_steps(baseline), split_steps(candidate)
    known_signatures = {compute_signature(error) for step in baseline_steps for error in step.errors}

    def is_new(error: AttemptError) -> bool:
        if error_label:
            return matches_label(error, error_label)
        return bool(baseline) and compute_signature(error) not in known_signatures

    aligned = []
    for before, after in _match_in_windows(baseline_steps, candidate_steps):
        new_error = next(filter(is_new, after.errors), None) if after else None
        status: StepStatus
        if before is None or after is None:
            status = "baseline_only" if before else "candidate_only"
        elif before.call_key != after.call_key:
            status = "different_call"
        else:
            status = (
                "same" if _list_results(before, baseline) == _list_results(after, candidate) else "different_result"
            )
        aligned.append(AlignedStep(before, after, status, new_error))
    return aligned


def split_steps(events: Sequence[Event]) -> list[Step]:
    """A result belongs to the step of its call, even if other calls came between them."""
    tool_events = to_tool_events(events)
    call_indices = match_tool_results(tool_events)
    steps = [Step()]
    step_by_event: dict[int, Step] = {}
    for index, event in enumerate(tool_events):
        step = step_by_event[index] = step_by_event[call_indices[index]] if index in call_indices else steps[-1]
        step.event_indices.append(index)
        if event.kind == "tool_call":
            step.tool_name, step.call_key = event.tool_name, _to_key([event.name, events[index].get("args")])
        if steps[-1].tool_name is not None or len(steps[-1].event_indices) >= MAX_LEADING_EVENTS:
            steps.append(Step())
    for error in list_trace_errors(tool_events):
        assert error.event_index is not None
        step_by_event[error.event_index].errors.append(error)
    return [step for step in steps if step.event_indices]


def _to_key(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _list_results(step: Step, events: Sequence[Event]) -> list[str]:
    """The wording of messages varies between any two attempts, so it counts only in a step without a tool call."""
    kinds = ("tool_result", "error") if step.tool_name is not None else ("tool_result", "error", "message")
    return [
        _to_key([event.get("ok") is False, event.get("output"), event.get("message"), event.get("text")])
        for event in map(events.__getitem__, step.event_indices)
        if event["kind"] in kinds
    ]


def _match_in_windows(baseline: list[Step], candidate: list[Step]) -> Iterator[_StepPair]:
    while baseline or candidate:
        keys = [attrgetter("call_key"), attrgetter("tool_name")]
        pairs = list(_match_steps(baseline[:MAX_MATCHED_STEPS], candidate[:MAX_MATCHED_STEPS], keys))
        if max(len(baseline), len(candidate)) > MAX_MATCHED_STEPS:
            pairs = pairs[: MAX_MATCHED_STEPS // 2]  # the rest may match steps after the window
        yield from pairs
        baseline = baseline[sum(before is not None for before, _ in pairs) :]
        candidate = candidate[sum(after is not None for _, after in pairs) :]


def _match_steps(
    baseline: list[Step], candidate: list[Step], keys: Sequence[Callable[[Step], object]]
) -> Iterator[_StepPair]:
    """Match on the first of `keys`, and the steps between those matches on the others."""
    if not keys:
        yield from zip_longest(baseline, candidate)
        return
    before, after = (list(map(keys[0], steps)) for steps in (baseline, candidate))
    # An equal beginning is matched in place, even if a longer match exists elsewhere in a repetitive trace.
    shorter_length = min(len(before), len(after))
    start = next((index for index in range(shorter_length) if before[index] != after[index]), shorter_length)
    yield from zip(baseline[:start], candidate[:start], strict=True)
    baseline, candidate = baseline[start:], candidate[start:]
    matcher = SequenceMatcher(None, before[start:], after[start:], autojunk=False)
    for tag, before_start, before_end, after_start, after_end in matcher.get_opcodes():
        other_keys = keys[1:] if tag == "replace" else ()
        yield from _match_steps(baseline[before_start:before_end], candidate[after_start:after_end], other_keys)
