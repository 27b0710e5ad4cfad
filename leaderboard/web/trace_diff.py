"""The page that shows two attempts at one case side by side."""

from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from everdict.core.params import parse_params
from everdict.web.shortcuts import render_page, workspace_view
from everdict.workspaces.services.access import Actor
from leaderboard.presenters.trace_diff import describe_trace_diff, format_score
from leaderboard.schemas.explain import TraceDiffParams, TraceSide, TraceStep
from leaderboard.services.explain import get_trace_diff
from scorecards.schemas.events import EventRow

MAX_TRIAL_LINKS = 20
MAX_INLINE_LENGTH = 30  # a shorter text fits in an event's preview

_PAGE_PARAMS = ("caseId", "error", "baselineTrial", "candidateTrial", "offset", "limit", "maxLength")


@workspace_view()
def trace_diff_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    params = parse_params(TraceDiffParams, request.GET)
    diff, slug = get_trace_diff(actor.workspace, params), actor.workspace.slug
    indices = [step.index for step in diff.steps]

    def build_url(**changes: int | None) -> str:
        query = request.GET.copy()
        query["caseId"] = diff.case_id  # masked
        for name, value in changes.items():
            query.setlist(name, [] if value is None else [str(value)])
        return f"?{query.urlencode()}"

    def find_step_url(index: int | None) -> str | None:
        return None if index is None else f"{'' if index in indices else build_url(offset=index)}#step-{index + 1}"

    def build_side(name: str, side: TraceSide) -> dict[str, object]:
        attempt_query = {"caseId": diff.case_id, "trial": str(side.trial)}
        return {
            "title": name.title(),
            "attempt": side,
            "url": reverse("attempt", args=[slug, side.scorecard_id], query=attempt_query),
            "scores": [(score, format_score(score)) for score in side.scores],
            "trial_urls": [
                (trial, build_url(offset=None, **{f"{name}Trial": trial})) for trial in side.trials[:MAX_TRIAL_LINKS]
            ],
        }

    comparison_query = {name: values for name, values in request.GET.lists() if name not in _PAGE_PARAMS}
    focused_indices = diff.first_difference, diff.first_new_error
    start = indices[0] if indices else diff.step_count
    context = {
        "dataset_name": diff.dataset,
        "diff": diff,
        "summary": describe_trace_diff(diff),
        "sides": [build_side("baseline", diff.baseline), build_side("candidate", diff.candidate)],
        "steps": [(step, _list_step_sides(step, step.index in focused_indices)) for step in diff.steps],
        "comparison_url": reverse("compare", args=[slug], query=comparison_query),
        "first_difference_url": find_step_url(diff.first_difference),
        "first_new_error_url": find_step_url(diff.first_new_error),
        "previous_url": build_url(offset=max(start - params.limit, 0)) if start else None,
        "next_url": None if diff.next is None else build_url(offset=diff.next),
    }
    return render_page(request, actor, "leaderboard/trace_diff.html", context)


def _list_step_sides(step: TraceStep, is_focused: bool) -> list[tuple[str, list[tuple[EventRow, bool]]]]:
    """Return each side's title, and its events with whether each is expanded."""
    has_call = any(event.kind == "tool call" for event in (*step.baseline, *step.candidate))

    def is_expanded(event: EventRow) -> bool:
        is_compared = not has_call or event.is_failure or event.kind in ("tool call", "tool result")
        return is_focused and is_compared and len(event.body) > MAX_INLINE_LENGTH

    return [
        (title, [(event, is_expanded(event)) for event in events])
        for title, events in (("Baseline", step.baseline), ("Candidate", step.candidate))
    ]
