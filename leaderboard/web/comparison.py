"""The compare page."""

from dataclasses import replace
from statistics import median_high
from typing import Any
from urllib.parse import urlencode

from django.conf import settings
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from everdict.core.errors import FieldError, InvalidInputError, NotFoundError
from everdict.core.params import parse_params
from everdict.core.utils import split_version
from everdict.web.filter_bar import Filter, InputFilter, SelectFilter, build_filter_bar
from everdict.web.shortcuts import render_page, workspace_view
from everdict.workspaces.models import Workspace
from everdict.workspaces.services.access import Actor
from leaderboard.domain.confounds import find_closest_baseline
from leaderboard.domain.forecast_text import format_forecast_label
from leaderboard.domain.verdicts import DEFAULT_MARGINS
from leaderboard.presenters.findings import has_explanation
from leaderboard.presenters.labels import format_side, list_comparison_notes
from leaderboard.presenters.links import ComparisonLinks
from leaderboard.presenters.markdown import render_markdown
from leaderboard.schemas.comparison import ComparisonParams, ComparisonResponse
from leaderboard.schemas.gate import GateParams, GateResponse
from leaderboard.services.gate import get_gate
from leaderboard.services.sides import get_side_run, parse_side_ids
from leaderboard.web.case_tables import build_case_tables, build_finding_rows
from scorecards.conf import get_model_resolver
from scorecards.domain.statistics import has_min_coverage
from scorecards.presenters import format_model, format_run_score
from scorecards.schemas.runs import HarnessRef, RunListParams, RunParams, RunResponse, RunStatus
from scorecards.services.datasets import find_latest_dataset_name, list_dataset_names
from scorecards.services.runs import get_run, list_runs

MAX_CASE_ROWS = 100  # per group of a table, unless the `all` parameter is present
MAX_RUN_OPTIONS = 100
MAX_SUGGESTED_SELECTORS = 10

_SIDES = ("baseline", "candidate")
_WINDOW_OPTIONS = {"latest": "Selected runs", "mean": "All runs, pooled"}
# If one of these is rejected, the page falls back on its default and says so beside the field.
_FALLBACK_MESSAGES = {"margin": "The default margin is used.", "window": "The selected runs are compared."}
_THRESHOLD_PARAMS = ("margin", "maxLoss")  # in the unit of one metric of one dataset
_THRESHOLD_SCOPE_PARAM = "thresholdScope"  # the dataset and metric that the filter bar was rendered for
_MARGIN_UNITS = {"usd": "$", "tokens": "tokens", "seconds": "seconds"}


@workspace_view()
def comparison_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Compare `baseline` with `candidate`. A side that the URL omits defaults to one of the dataset's recent runs."""
    workspace = actor.workspace
    if "run" in request.GET:
        return _redirect_selected_rows(request, workspace)
    if _THRESHOLD_SCOPE_PARAM in request.GET:
        return _redirect_filter_submission(request)
    raw_params = request.GET.copy()
    raw_params.setdefault("explain", "true")
    dataset_option = raw_params.get("dataset") or find_latest_dataset_name(workspace) or ""
    try:
        requested_run, has_selector = _find_requested_run(workspace, raw_params)
    except (NotFoundError, FieldError) as error:
        return _render_selector_error(request, actor, dataset_option, error)
    dataset_name = requested_run.dataset.id if requested_run else dataset_option
    dataset_option = dataset_option if has_selector else dataset_name
    recent_runs = _list_recent_runs(workspace, dataset_name or None)
    complete_runs = _exclude_partial_runs(recent_runs)
    requested_id = str(requested_run.id) if requested_run else None
    if not raw_params.get("candidate") and (candidate := _find_default_candidate(complete_runs, requested_id)):
        raw_params["candidate"] = str(candidate.id)
    if not raw_params.get("baseline") and (baseline := _find_default_baseline(complete_runs, requested_run)):
        raw_params["baseline"] = str(baseline.id)

    context: dict[str, Any] = {"dataset_name": dataset_name}
    filters: list[Filter] = [SelectFilter("dataset", "Dataset", list_dataset_names(workspace), dataset_option)]
    extra_params = {}
    if raw_params.get("baseline") and raw_params.get("candidate"):
        try:
            params, comparison, field_errors = _get_gate_with_fallbacks(workspace, raw_params)
        except InvalidInputError as error:  # such as an ambiguous selector, which selecting a run resolves
            context["error"] = error.message
            filters += _build_side_filters(raw_params, None, recent_runs)
        else:
            filters += _build_side_filters(raw_params, comparison, recent_runs)
            filters += _build_option_filters(raw_params, comparison, params, field_errors)
            extra_params[_THRESHOLD_SCOPE_PARAM] = _format_threshold_scope(dataset_option, comparison.metric)
            context |= _build_comparison_context(workspace, params, comparison, show_all="all" in raw_params)
    if dataset_name:
        context["filter_bar"] = build_filter_bar(request, filters, extra_params)
    return render_page(request, actor, "leaderboard/comparison.html", context, 400 if "error" in context else 200)


def _build_comparison_context(
    workspace: Workspace, params: GateParams, comparison: GateResponse, *, show_all: bool
) -> dict[str, Any]:
    links = ComparisonLinks("", workspace.slug, params, comparison)
    public_links = replace(links, base_url=settings.EVERDICT_PUBLIC_URL) if settings.EVERDICT_PUBLIC_URL else None
    return {
        "params": params,
        "comparison": comparison,
        "explanation": comparison.explanation if has_explanation(comparison) else None,
        "finding_rows": build_finding_rows(links),
        "notes": list_comparison_notes(comparison, f"the window “{_WINDOW_OPTIONS['mean']}”"),
        "plan_query": _build_plan_query(comparison, params),
        "forecast_label": format_forecast_label(comparison.gate),
        "markdown": render_markdown(comparison, public_links),
        "case_tables": build_case_tables(links, None if show_all else MAX_CASE_ROWS),
        "missing_cases": _list_missing_cases(comparison),
    }


def _render_selector_error(
    request: HttpRequest, actor: Actor, dataset_option: str, error: NotFoundError | FieldError
) -> HttpResponse:
    """Show the error with the selectors and the runs that the dataset has."""
    dataset_name = split_version(dataset_option)[0]
    recent_runs = _list_recent_runs(actor.workspace, dataset_name or None)
    selectors = dict.fromkeys(
        str(HarnessRef(id=run.harness.id, version=run.harness.version, variant=None)) for run in recent_runs
    )
    filters = [
        SelectFilter("dataset", "Dataset", list_dataset_names(actor.workspace), dataset_option),
        *_build_side_filters(request.GET, None, recent_runs),
    ]
    context = {
        "dataset_name": dataset_name,
        "error": error.message,
        "selectors": list(selectors)[:MAX_SUGGESTED_SELECTORS],
        "filter_bar": build_filter_bar(request, filters),
    }
    return render_page(request, actor, "leaderboard/comparison.html", context, error.status)


def build_comparison_url(workspace: Workspace, baseline_ids: str, candidate_ids: str, metric: str | None) -> str:
    """Each side is comma-separated run ids. The commas are not escaped, to keep the URL of two large pools short."""
    query = {"baseline": baseline_ids, "candidate": candidate_ids}
    if metric:
        query["metric"] = metric
    return f"{reverse('compare', args=[workspace.slug])}?{urlencode(query, safe=',')}"


def _redirect_selected_rows(request: HttpRequest, workspace: Workspace) -> HttpResponse:
    """Redirect two `run` parameters, from a table's checkboxes, to their comparison. The older is the baseline."""
    sides = request.GET.getlist("run")
    if len(sides) != 2:
        raise FieldError("run", "select exactly two rows")
    baseline, candidate = sorted(sides, key=lambda side_ids: _get_last_run(workspace, "run", side_ids).created_at)
    tag_query = "".join(f"&{urlencode({'tag': tag})}" for tag in request.GET.getlist("tag"))
    return redirect(build_comparison_url(workspace, baseline, candidate, request.GET.get("metric")) + tag_query)


def _format_threshold_scope(dataset: str | None, metric: str | None) -> str:
    return urlencode({"dataset": dataset or "", "metric": metric or ""})


def _redirect_filter_submission(request: HttpRequest) -> HttpResponse:
    """Drop the thresholds if the filter bar changed the dataset or the metric, because their unit may differ."""
    query = request.GET.copy()
    if query.pop(_THRESHOLD_SCOPE_PARAM) != [_format_threshold_scope(query.get("dataset"), query.get("metric"))]:
        for name in _THRESHOLD_PARAMS:
            query.pop(name, None)
    return redirect(f"{request.path}?{query.urlencode(safe=',')}")


def _get_gate_with_fallbacks(
    workspace: Workspace, raw_params: QueryDict
) -> tuple[GateParams, GateResponse, dict[str, str]]:
    """Also return a message for each parameter in `_FALLBACK_MESSAGES` that was rejected and therefore ignored."""
    raw_params = raw_params.copy()
    field_errors: dict[str, str] = {}
    while True:
        try:
            params = parse_params(GateParams, raw_params)
            return params, get_gate(workspace, params), field_errors
        except FieldError as error:
            if error.field not in _FALLBACK_MESSAGES or error.field not in raw_params:
                raise
            del raw_params[error.field]
            field_errors[error.field] = f"{error.field.title()}: {error.reason}. {_FALLBACK_MESSAGES[error.field]}"


def _find_requested_run(workspace: Workspace, raw_params: QueryDict) -> tuple[RunResponse | None, bool]:
    """Return a run of the first side that the URL gives, and whether either is given as `harness[@version]`."""
    sides = [side for side in _SIDES if raw_params.get(side)]
    if not sides:
        return None, False
    # Each side is resolved alone, so an omitted side can have any valid value.
    values = {name: items for name, items in raw_params.lists() if name not in _FALLBACK_MESSAGES}
    params = parse_params(ComparisonParams, values | {side: raw_params.get(side) or "-" for side in _SIDES})
    run_ids, selector_flags = zip(*(get_side_run(workspace, side, params) for side in sides), strict=True)
    return get_run(workspace, RunParams(id=run_ids[0])), any(selector_flags)


def _get_last_run(workspace: Workspace, field: str, side_ids: str) -> RunResponse:
    """Return the last run in the comma-separated `side_ids`. `field` names the parameter in errors."""
    return get_run(workspace, RunParams(id=parse_side_ids(field, side_ids)[-1]))


def _list_recent_runs(workspace: Workspace, dataset_name: str | None) -> list[RunResponse]:
    """Return the newest succeeded runs that have attempts."""
    raw_params = {"dataset": dataset_name, "status": RunStatus.SUCCEEDED, "limit": MAX_RUN_OPTIONS}
    return [
        run for run in list_runs(workspace, parse_params(RunListParams, raw_params)).results if not run.summary_only
    ]


def _build_plan_query(comparison: GateResponse, params: GateParams) -> str:
    dataset = comparison.baseline.dataset
    query = {
        "dataset": dataset.id,
        "datasetVersion": dataset.version,
        "metric": comparison.metric,
        "detect": params.margin,
    }
    return urlencode({name: value for name, value in query.items() if value})


def _exclude_partial_runs(runs: list[RunResponse]) -> list[RunResponse]:
    """Exclude runs with far fewer cases than the median, such as smoke tests, which would not be comparable."""
    if not (runs := [run for run in runs if not run.stopped_early]):
        return []
    median_case_count = median_high(run.cases for run in runs)
    return [run for run in runs if has_min_coverage(run.cases, median_case_count)]


def _find_default_candidate(runs: list[RunResponse], baseline_ids: str | None) -> RunResponse | None:
    """Return the newest run other than the baseline, or the baseline if it is the only run."""
    if not runs:
        return None
    return next((run for run in runs if str(run.id) != baseline_ids), runs[0])


def _find_default_baseline(runs: list[RunResponse], candidate: RunResponse | None) -> RunResponse | None:
    """Return the run that best matches `candidate` (by default the newest run), preferring earlier runs."""
    if not runs:
        return None
    candidate = candidate or runs[0]
    other_runs = [run for run in runs if run.id != candidate.id]
    if not other_runs:
        return None
    earlier_runs = [run for run in other_runs if run.created_at <= candidate.created_at]
    return find_closest_baseline(candidate, earlier_runs or other_runs, get_model_resolver())


def _build_side_filters(
    raw_params: QueryDict, comparison: ComparisonResponse | None, recent_runs: list[RunResponse]
) -> list[Filter]:
    run_options = {str(run.id): _format_run_option(run) for run in recent_runs}
    filters: list[Filter] = []
    for side in _SIDES:
        # A side that is a selector, a pool or an older run is not in `recent_runs`, so it needs its own option.
        value = raw_params.get(side, "")
        label = format_side(getattr(comparison, side)) if comparison else value
        filters.append(SelectFilter(side, side.title(), {value: label} | run_options, value))
    return filters


def _build_option_filters(
    raw_params: QueryDict, comparison: ComparisonResponse, params: GateParams, field_errors: dict[str, str]
) -> list[Filter]:
    if comparison.scale == "passRate":
        margin_unit = "2% is 2 pts"
    else:
        margin_unit = f"% of baseline, or {_MARGIN_UNITS.get(comparison.metric or '', 'value')}"
    return [
        SelectFilter("metric", "Metric", [delta.metric for delta in comparison.metrics], comparison.metric),
        SelectFilter("window", "Window", _WINDOW_OPTIONS, params.window, error=field_errors.get("window", "")),
        InputFilter(
            "margin",
            f"Margin ({margin_unit})",
            "text",
            raw_params.get("margin"),
            placeholder=f"{DEFAULT_MARGINS[comparison.scale].value:.0%}",
            error=field_errors.get("margin", ""),
        ),
    ]


def _format_run_option(run: RunResponse) -> str:
    model = format_model(run.model, run.harness.multi_model)
    return f"{run.created_at:%Y-%m-%d} · {run.harness} · {model} · {format_run_score(run, run.headline)}"


def _list_missing_cases(comparison: ComparisonResponse) -> list[tuple[str, list[str]]]:
    """Return each reason for which cases were not compared, with their ids."""
    case_ids_by_reason = {
        "Only in the baseline": comparison.missing.baseline_only,
        "Only in the candidate": comparison.missing.candidate_only,
        "Unscored on at least one side": comparison.missing.unscored,
    }
    return [(reason, case_ids) for reason, case_ids in case_ids_by_reason.items() if case_ids]
