"""Two aligned traces as lines of text."""

from collections.abc import Iterator

from everdict.core.formatting import format_attempt_value, format_identifier, format_quantity
from leaderboard.schemas.explain import TraceDiffResponse, TraceSide, TraceStep
from scorecards.presenters import format_model
from scorecards.schemas.events import EventRow
from scorecards.schemas.ingest import Score


def describe_trace_diff(diff: TraceDiffResponse) -> str:
    untraced = [name for name in ("baseline", "candidate") if not getattr(diff, name).event_count]
    if untraced:
        return "Neither attempt has a trace." if len(untraced) == 2 else f"The {untraced[0]} has no trace."
    if diff.first_difference is None:
        return f"The traces have the same tool calls and results in {format_quantity(diff.step_count, 'step')}."
    return f"The traces first differ at step {diff.first_difference + 1:,} of {diff.step_count:,}."


def format_score(score: Score) -> str:
    """A flag is worded as submitted, because a true flag of a lower-is-better metric is not a success."""
    if score.value is None and score.passed is not None:
        return "yes" if score.passed else "no"
    return format_attempt_value(score.value, score.metric)


def iterate_trace_diff_lines(diff: TraceDiffResponse) -> Iterator[str]:
    """The lines are not sanitized."""
    yield f"{diff.case_id}: {describe_trace_diff(diff)}"
    yield from _iterate_side_lines("- baseline", diff.baseline)
    yield from _iterate_side_lines("+ candidate", diff.candidate)
    for step in diff.steps:
        yield from _iterate_step_lines(step)
    if diff.next is not None:
        yield from ("", f"{format_quantity(diff.step_count - diff.next, 'more step')}: --offset {diff.next}")


def _iterate_side_lines(title: str, side: TraceSide) -> Iterator[str]:
    yield ""
    yield f"{title}: {side.harness} with {format_model(side.model, side.harness.multi_model)}, trial {side.trial}"
    if side.failure:
        yield f"    {side.failure.blame} failure: {side.failure.message or ''}"
    for score in side.scores:
        yield f"    {score.metric}: {format_score(score)}"
        yield from (f"      {line}" for line in (score.detail or "").splitlines())


def _iterate_step_lines(step: TraceStep) -> Iterator[str]:
    yield ""
    yield f"step {step.index + 1}: {format_identifier(step.status)}"
    if step.new_error:
        yield f"! new error: {step.new_error}"
    sides = {" ": step.candidate} if step.status == "same" else {"-": step.baseline, "+": step.candidate}
    for marker, events in sides.items():
        yield from (f"{marker} {_format_event(event)}" for event in events)


def _format_event(event: EventRow) -> str:
    return " ".join(filter(None, (f"[{event.kind}{', failed' * event.is_failure}]", event.title, event.preview)))
