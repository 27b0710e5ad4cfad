"""The page of one attempt: its scores, and a filtered page of its trace."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any
from uuid import UUID

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from msgspec import Meta

from everdict.core.formatting import format_attempt_value
from everdict.core.masking import has_placeholder
from everdict.core.params import QueryParams, parse_params
from everdict.core.serialization import Label
from everdict.masking import MASKER
from everdict.web.filter_bar import InputFilter, SelectFilter, build_filter_bar
from everdict.web.shortcuts import render_page, workspace_view
from everdict.workspaces.services.access import Actor, select_masker
from scorecards.domain.event_rows import Event, build_event_row
from scorecards.schemas.attempts import AttemptParams, AttemptResponse
from scorecards.schemas.ingest import DERIVED_METRICS, Score
from scorecards.services.attempts import get_attempt

EVENTS_PER_PAGE = 200
MAX_KIND_OPTIONS = 50


class TraceParams(QueryParams):
    kind: Label | None = None
    search: Label | None = None
    page: Annotated[int, Meta(ge=1)] | None = None
    event: Annotated[int, Meta(ge=1)] | None = None  # the position of an event to expand


@dataclass
class ScoreRow:
    metric: str
    text: str
    submitted: Score | None
    is_imputed: bool  # the attempt has no such score, and an agent failure counts as 0


@workspace_view()
def attempt_detail_view(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponse:
    attempt_params = parse_params(AttemptParams, request.GET)
    run, attempt = get_attempt(actor.workspace, run_id, attempt_params, select_masker(actor, attempt_params.reveal))
    params = parse_params(TraceParams, request.GET)
    events = attempt.trace or []
    matches = _filter_events(events, params)
    event_index = next((index for index, (number, _) in enumerate(matches) if number == params.event), 0)
    page = Paginator(matches, EVENTS_PER_PAGE).get_page(params.page or event_index // EVENTS_PER_PAGE + 1)
    filters = (
        SelectFilter("kind", "Events", _build_kind_options(events), params.kind),
        InputFilter("search", "Search", "search", params.search),
    )
    slug = actor.workspace.slug
    case_id = MASKER.mask_name(attempt.case_id)  # keeps a revealed credential out of URLs
    dataset_query = {"dataset": run.dataset.id, "datasetVersion": run.dataset.version}
    json_query = {"workspace": slug, "caseId": case_id, "trial": str(attempt.trial)}
    if attempt_params.reveal:
        json_query["reveal"] = "true"
    event_rows = [build_event_row(number, event) for number, event in page]
    context = {
        "run": run,
        "attempt": attempt,
        "case_metrics_url": reverse("metrics", args=[slug], query=dataset_query | {"case": case_id}),
        "case_url": reverse(
            "case",
            args=[slug],
            query=dataset_query | {"caseId": case_id, "systems": "include" if run.harness.multi_model else "exclude"},
        ),
        "open_event": params.event,
        "json_url": reverse("api-scorecard-attempt", args=[run.id], query=json_query),
        "score_rows": _build_score_rows(attempt),
        "filter_bar": build_filter_bar(request, filters),
        "page": page,
        "event_rows": event_rows,
        "is_revealed": attempt_params.reveal,
        "has_masked_text": has_placeholder(attempt.case_id, attempt.scores, attempt.failure, attempt.tags, event_rows),
    }
    return render_page(request, actor, "scorecards/attempt_detail.html", context)


def _build_score_rows(attempt: AttemptResponse) -> list[ScoreRow]:
    """Derived metrics are omitted unless they were submitted, because the page shows them as usage."""
    submitted_scores = {score.metric: score for score in attempt.scores}
    return [
        ScoreRow(
            metric=metric,
            text=format_attempt_value(value, metric),
            submitted=submitted_scores.get(metric),
            is_imputed=metric not in submitted_scores and value is not None,
        )
        for metric, value in attempt.values.items()
        if metric in submitted_scores or metric not in DERIVED_METRICS
    ]


def _build_kind_options(events: list[Event]) -> dict[str, str]:
    kind_counts = Counter(event["kind"] for event in events).most_common(MAX_KIND_OPTIONS)
    return {"": f"All ({len(events):,})"} | {kind: f"{kind} ({count:,})" for kind, count in kind_counts}


def _filter_events(events: list[Event], params: TraceParams) -> list[tuple[int, Event]]:
    """Return the matching events, each with its 1-based position in the trace."""
    matches = [(number, event) for number, event in enumerate(events, 1) if params.kind in (None, event["kind"])]
    if params.search:
        # Events are searched as JSON, so the search text needs the same escaping, without its enclosing quotes.
        search_text = _to_search_text(params.search)[1:-1]
        matches = [(number, event) for number, event in matches if search_text in _to_search_text(event)]
    return matches


def _to_search_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).casefold()
