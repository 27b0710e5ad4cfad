"""The metrics and trend pages. Their scripts fetch the chart data from `data_url`."""

from django.http import HttpResponse, QueryDict
from django.urls import reverse

from everdict.core.params import parse_datetime, parse_params
from everdict.core.serialization import encode_json
from everdict.web.filter_bar import InputFilter, SelectFilter, build_filter_bar
from everdict.workspaces.models import Workspace
from leaderboard.schemas.metrics import MetricsParams
from leaderboard.schemas.trend import RECENT_RUN_COUNT, TrendParams
from leaderboard.services.metrics import get_metrics
from leaderboard.storage.scope import load_scope
from leaderboard.web.dataset_page import DatasetPageContext, build_group_filters, build_scope_filters

_CHART_TITLES = {
    "ratings": "Ratings",
    "points": "Points",
    "tokens": "Tokens",
    "usd": "Cost",
    "seconds": "Session duration",
}
_SCATTER_CHARTS = ("tokens", "usd", "seconds")  # the charts that can be displayed as a scatter plot
_UNIT_OPTIONS = {"attempt": "Attempt", "scorecard": "Run mean"}
_METRICS_LAST_OPTIONS = {"1": "1", "3": "3", "10": "10", "30": "30", "all": "All"}
_TREND_LAST_OPTIONS = {"10": "10", "50": "50", "200": "200", "all": "All"}
_BASELINE_OPTIONS = {"previous": "Previous run", "first": "First run"}


def render_metrics(page_context: DatasetPageContext) -> HttpResponse:
    raw_params = page_context.get_raw_params()
    params = parse_params(MetricsParams, raw_params)
    scope = load_scope(page_context.workspace, params)
    filters = (
        *build_scope_filters(page_context, scope),
        InputFilter("case", "Case", "search", params.case),
        SelectFilter("unit", "Data point", _UNIT_OPTIONS, params.unit),
        SelectFilter("last", "Newest runs", _METRICS_LAST_OPTIONS, str(params.last)),
        *build_group_filters(scope, params),
    )
    if page_context.share:
        data_url = f"{page_context.get_url('metrics-json')}?{raw_params.urlencode()}"
    else:
        data_url = _build_api_url("api-analysis-metrics", page_context.workspace, raw_params)
    active_scatter_charts = [name for name in _SCATTER_CHARTS if raw_params.get(f"{name}Display") == "scatter"]
    context = {
        "filter_bar": build_filter_bar(page_context.request, filters),
        "case_id": params.case,
        "chart_titles": _CHART_TITLES,
        "scatter_charts": _SCATTER_CHARTS,
        "data_url": data_url,
        "data_points_query": "".join(f"&dots={name}" for name in active_scatter_charts),
    }
    return page_context.render("leaderboard/metrics.html", context)


def render_metrics_json(page_context: DatasetPageContext) -> HttpResponse:
    """Return the metrics page's data to a visitor, who cannot call REST."""
    params = parse_params(MetricsParams, page_context.get_raw_params())
    metrics = page_context.redact_metrics(get_metrics(page_context.workspace, params))
    return HttpResponse(encode_json(metrics), "application/json")


def render_trend(page_context: DatasetPageContext) -> HttpResponse:
    raw_params = page_context.get_raw_params(last=str(RECENT_RUN_COUNT))
    params = parse_params(TrendParams, raw_params)
    since, until = parse_datetime("from", params.since), parse_datetime("to", params.until)
    scope = load_scope(page_context.workspace, params)
    filters = (
        *build_scope_filters(page_context, scope),
        SelectFilter("baseline", "Baseline", _BASELINE_OPTIONS, params.baseline),
        SelectFilter("last", "Newest runs", _TREND_LAST_OPTIONS, str(params.last)),
        *build_group_filters(scope, params),
        InputFilter("from", "From", "date", since.date() if since else None),
        InputFilter("to", "To", "date", until.date() if until else None),
    )
    context = {
        "filter_bar": build_filter_bar(page_context.request, filters),
        "baseline": params.baseline,
        "data_url": _build_api_url("api-analysis-trend", page_context.workspace, raw_params),
    }
    return page_context.render("leaderboard/trend.html", context)


def _build_api_url(url_name: str, workspace: Workspace, raw_params: QueryDict) -> str:
    return f"{reverse(url_name, query={'workspace': workspace.slug})}&{raw_params.urlencode()}"
