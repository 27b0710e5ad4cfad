"""Pages that list, show and delete runs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args
from uuid import UUID

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from everdict.core.errors import FieldError
from everdict.core.formatting import format_attempt_value, format_usd
from everdict.core.masking import has_placeholder
from everdict.core.params import parse_params
from everdict.web.filter_bar import InputFilter, MultiSelectFilter, SelectFilter, build_filter_bar
from everdict.web.shortcuts import render_page, workspace_view
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor, select_masker
from scorecards.domain.edit_fields import parse_metadata
from scorecards.domain.statistics import find_representative_metric
from scorecards.schemas.attempts import AttemptListParams, AttemptOutcome, AttemptResponse, ModelUsage
from scorecards.schemas.ingest import DERIVED_METRICS
from scorecards.schemas.runs import Reliability, RunListParams, RunParams, RunResponse, RunStatus
from scorecards.services.attempts import RunWithScores, load_attempt_page, load_run_with_scores
from scorecards.services.datasets import list_dataset_names
from scorecards.services.rescoring import read_current_scores
from scorecards.services.runs import delete_runs, get_run, list_harness_ids, list_model_keys, list_runs
from scorecards.web.changes import build_changes_context
from scorecards.web.edit_forms import RunEditForm

MAX_METRIC_COLUMNS = 8

_STATUS_OPTIONS: dict[str, str] = {"": "Any"} | {
    status.value: status.value for status in (RunStatus.SUCCEEDED, RunStatus.RUNNING, RunStatus.FAILED)
}
_HIDDEN_OPTIONS = {"": "Any", "false": "Shown", "true": "Hidden"}
_OUTCOME_OPTIONS = {"": "All"} | {outcome: outcome for outcome in get_args(AttemptOutcome)}


@dataclass
class DatasetTable:
    """One harness's runs on a dataset."""

    dataset_name: str
    metrics: list[str]
    runs: list[RunResponse]


@dataclass
class SortableColumn:
    name: str
    aria_sort: str  # empty unless the table is sorted by this column
    next_sort: str  # the `sort` parameter of the heading's link


@workspace_view()
def run_list_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    workspace = actor.workspace
    params = parse_params(RunListParams, request.GET)
    metadata_filters = _build_metadata_filters(params.metadata)
    is_valid = not any(isinstance(item, InputFilter) and item.error for item in metadata_filters)
    filters = (
        MultiSelectFilter("dataset", "Dataset", list_dataset_names(workspace), params.dataset),
        MultiSelectFilter("harness", "Harness", sorted(list_harness_ids(workspace)), params.harness),
        MultiSelectFilter("model", "Model", list_model_keys(workspace), params.model),
        SelectFilter("status", "Status", _STATUS_OPTIONS, params.status),
        SelectFilter(
            "hidden", "Visibility", _HIDDEN_OPTIONS, None if params.hidden is None else str(params.hidden).lower()
        ),
        *metadata_filters,
        InputFilter("from", "From", "date", params.since),
        InputFilter("to", "To", "date", params.until),
    )
    context = {
        "filter_bar": build_filter_bar(request, filters),
        "page": list_runs(workspace, params) if is_valid else None,
        "is_filtered": params != RunListParams(),
    }
    return render_page(request, actor, "scorecards/run_list.html", context)


@workspace_view()
def runs_by_harness_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Show one harness's runs, with a table per dataset. The default is the most recently run harness."""
    harness_ids = list_harness_ids(actor.workspace)
    params = parse_params(RunListParams, request.GET)
    params.harness = (params.harness or harness_ids)[:1]
    page = list_runs(actor.workspace, params)
    runs_by_dataset: defaultdict[str, list[RunResponse]] = defaultdict(list)
    for run in page.results:
        runs_by_dataset[run.dataset.id].append(run)
    filter_bar = None
    if harness_ids:
        harness_filter = SelectFilter("harness", "Harness", sorted(harness_ids), params.harness[0])
        filter_bar = build_filter_bar(request, [harness_filter])
    context = {
        "filter_bar": filter_bar,
        "tables": [_build_dataset_table(name, runs) for name, runs in sorted(runs_by_dataset.items())],
        "page": page,
    }
    return render_page(request, actor, "scorecards/runs_by_harness.html", context)


@workspace_view()
def run_detail_view(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponse:
    params = parse_params(AttemptListParams, request.GET)
    with read_current_scores(actor.workspace):
        run_with_scores = load_run_with_scores(actor.workspace, run_id, select_masker(actor, params.reveal))
        page = load_attempt_page(run_with_scores, params)
    run, scorecard = run_with_scores.run, run_with_scores.scorecard
    metrics = _select_metric_columns([summary.metric for summary in run.summary if not summary.run_level], run.headline)
    inverted_metrics = _list_inverted_metrics(run_with_scores)
    call_counts = Counter(run.models.calls if run.models else {})
    filters = (
        SelectFilter("outcome", "Outcome", _OUTCOME_OPTIONS, params.outcome),
        InputFilter("search", "Case", "search", params.search),
    )
    context = {
        "run": run,
        "controls": sorted(run.controls.items()),
        "usage_by_model": _list_usage_by_model(run, scorecard.usage_by_model),
        "inverted_metrics": inverted_metrics,
        "reliability": _find_reliability(run, inverted_metrics),
        "observed_models": [(model, count, count / call_counts.total()) for model, count in call_counts.most_common()],
        "metadata": sorted(run.metadata.items()),
        "has_trials": run.attempts > run.cases + run.off_roster_cases,
        "can_delete": actor.can_modify(scorecard.owner),
        "filter_bar": build_filter_bar(request, filters),
        "case_column": _build_sortable_column("case", params.sort),
        "metric_columns": [_build_sortable_column(metric, params.sort) for metric in metrics],
        "attempt_rows": [(attempt, [_format_cell(attempt, metric) for metric in metrics]) for attempt in page.results],
        "page": page,
        "offset": params.offset,
        "is_revealed": params.reveal,
        "has_masked_text": has_placeholder(run, [(attempt.case_id, attempt.failure) for attempt in page.results]),
        "previous_offset": max(params.offset - params.limit, 0),
    }
    if actor.can_modify(scorecard.owner):
        # The form always holds masked text, which is what its view compares a submission with.
        context["form"] = RunEditForm(get_run(actor.workspace, RunParams(run_id)) if params.reveal else run)
    context |= build_changes_context(actor, "run", str(run_id))
    return render_page(request, actor, "scorecards/run_detail.html", context)


@workspace_view(Role.MEMBER, ("POST",))
def run_delete_view(request: HttpRequest, actor: Actor, run_id: UUID) -> HttpResponse:
    delete_runs(actor, [run_id])
    messages.success(request, "Run deleted.")
    return redirect("scorecards", actor.workspace.slug)


def _build_metadata_filters(items: list[str]) -> list[InputFilter | MultiSelectFilter]:
    """Return a text field for one item. The several items of a URL become checkboxes."""
    if len(items) > 1:
        return [MultiSelectFilter("metadata", "Metadata", items, items)]
    text_filter = InputFilter("metadata", "Metadata", "search", "".join(items), "branch=main")
    try:
        parse_metadata(items)
    except FieldError as error:
        text_filter.error = error.reason
    return [text_filter]


def _list_inverted_metrics(run_with_scores: RunWithScores) -> list[str]:
    """Return the lower-is-better yes/no metrics, whose true flag is a failure."""
    return [
        summary.metric
        for summary in run_with_scores.run.summary
        if summary.has_pass_rate
        and not summary.has_own_values
        and summary.metric in run_with_scores.lower_is_better_metrics
    ]


def _find_reliability(run: RunResponse, inverted_metrics: list[str]) -> Reliability | None:
    reliability = run.headline_summary.reliability if run.headline_summary else None
    return reliability.invert() if reliability and run.headline in inverted_metrics else reliability


def _list_usage_by_model(
    run: RunResponse, usage_by_model: Sequence[ModelUsage] | None
) -> list[tuple[str | None, float | None, float | None]]:
    """Return (model, usd, tokens). Usage that is known for too few of the run's cases is None."""
    has_usd, has_tokens = (find_representative_metric(run.summary, metric, run.cases) for metric in ("usd", "tokens"))
    return [
        (usage.model, usage.usd if has_usd else None, usage.tokens if has_tokens else None)
        for usage in usage_by_model or ()
        if has_usd or has_tokens
    ]


def _build_dataset_table(dataset_name: str, runs: list[RunResponse]) -> DatasetTable:
    scored_metrics = [summary.metric for run in runs for summary in run.summary if summary.count]
    metrics = _select_metric_columns(scored_metrics, runs[0].headline)
    return DatasetTable(dataset_name, metrics, runs)


def _select_metric_columns(metrics: list[str], headline: str | None) -> list[str]:
    """Return at most MAX_METRIC_COLUMNS distinct metrics: the headline first, and all derived metrics last."""
    ordered_metrics = [headline, *metrics] if headline and headline in metrics else metrics
    submitted_metrics = [metric for metric in dict.fromkeys(ordered_metrics) if metric not in DERIVED_METRICS]
    derived_metrics = [metric for metric in DERIVED_METRICS if metric in metrics]
    return submitted_metrics[: MAX_METRIC_COLUMNS - len(derived_metrics)] + derived_metrics


def _build_sortable_column(name: str, current_sort: str) -> SortableColumn:
    if current_sort == name:
        return SortableColumn(name, "ascending", f"-{name}")
    return SortableColumn(name, "descending" if current_sort == f"-{name}" else "", name)


def _format_cell(attempt: AttemptResponse, metric: str) -> str:
    value = attempt.values[metric]
    return format_usd(value, attempt.usage.estimated) if metric == "usd" else format_attempt_value(value, metric)
