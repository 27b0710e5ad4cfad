"""The overview page and its JSON download, for members, visitors to a shared URL, and its preview."""

from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import urlencode

from django.contrib.auth.decorators import login_not_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, QueryDict
from django.urls import reverse
from django.views.decorators.http import require_safe
from msgspec import Meta, structs

from everdict.core.errors import InvalidInputError
from everdict.core.params import QueryParams, parse_params
from everdict.core.serialization import encode_json
from everdict.masking import MASKER
from everdict.web.filter_bar import Filter, MultiSelectFilter, SelectFilter, build_filter_bar
from everdict.web.shortcuts import render_page, workspace_view
from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor
from leaderboard.domain.public import PUBLIC_OVERVIEW_PARAMS, to_public_overview
from leaderboard.models import Suite
from leaderboard.presenters.overview_table import (
    build_cost_chart,
    build_summary,
    build_table_rows,
    format_regression_delta,
    has_split_versions,
    list_leaders,
    list_rankable_subsets,
)
from leaderboard.schemas.overview import REGRESSION_DAYS, OverviewDataset, OverviewParams, OverviewResponse, Regression
from leaderboard.schemas.suites import SuiteEntry
from leaderboard.services.overview import (
    OverviewScope,
    build_dataset_params,
    build_overview,
    get_overview,
    load_columns,
    load_overview_scope,
)
from leaderboard.services.shares import get_suite_share, get_suite_to_share, list_public_entries
from leaderboard.services.suites import list_suites
from leaderboard.web.comparison import build_comparison_url
from leaderboard.web.dataset_page import build_group_filters, to_public_filters
from leaderboard.web.leaderboard import GROUP_BY_OPTIONS, WINDOW_OPTIONS
from scorecards.services.datasets import list_dataset_names
from scorecards.services.rescoring import read_current_scores

ROWS_PER_PAGE = 25

_TEMPLATE_NAME = "leaderboard/overview.html"
_INHERITED_PARAMS = ("harness", "model", "judgeModel", "systems", "window", "by")  # links to a leaderboard keep these


class PageParams(QueryParams):
    page: Annotated[int, Meta(ge=1)] = 1


@workspace_view()
def overview_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    workspace, params = actor.workspace, parse_params(OverviewParams, request.GET)
    with read_current_scores(workspace):
        scope = load_overview_scope(workspace, params)
        if not scope.columns:
            return render_page(request, actor, "leaderboard/empty.html", {"title": "Overview"})
        filters = _build_filters(scope, params)
        if not scope.suite_name:
            filters.insert(0, MultiSelectFilter("dataset", "Datasets", list_dataset_names(workspace), params.dataset))
        suites = list_suites(workspace).results
        context: dict[str, Any] = {
            "filter_bar": build_filter_bar(request, filters),
            "suites": suites,
            "suite": next((suite for suite in suites if suite.name == scope.suite_name), None),
            "suite_name": scope.suite_name,
            "new_suite_url": reverse(
                "new-suite", args=[workspace.slug], query={"dataset": [column.entry.id for column in scope.columns]}
            ),
            "json_url": reverse("overview-json", args=[workspace.slug]),
            "dataset_name": scope.columns[0].entry.id if len(scope.columns) == 1 else None,
        }
        try:
            overview = build_overview(scope, params)
        except InvalidInputError as error:
            return render_page(request, actor, _TEMPLATE_NAME, context | {"error": error.message}, error.status)
    context |= _build_result_context(request, overview, params, workspace)
    return render_page(request, actor, _TEMPLATE_NAME, context)


@workspace_view()
def overview_download_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    return _render_json(get_overview(actor.workspace, parse_params(OverviewParams, request.GET)))


@login_not_required
@require_safe
def shared_overview_view(request: HttpRequest, secret: str, as_json: bool = False) -> HttpResponse:
    share = get_suite_share(secret)
    _keep_query_params(request, PUBLIC_OVERVIEW_PARAMS)
    context = {"share": share, "json_url": reverse("shared-overview-json", args=[secret])}
    response = _render_public_overview(request, share.suite, list_public_entries(share), context, as_json)
    response["X-Robots-Tag"] = "noindex"
    return response


@workspace_view(Role.ADMIN)
def overview_preview_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """Show an admin what a visitor would see if the suite were published now."""
    preview = get_suite_to_share(actor, request.GET.get("suite", ""))
    _keep_query_params(request, PUBLIC_OVERVIEW_PARAMS | {"suite"})
    context = {
        "suite_preview": preview,
        "share_url": preview.share and request.build_absolute_uri(preview.share.get_absolute_url()),
    }
    return _render_public_overview(request, preview.suite, preview.entries, context, as_json=False)


def _keep_query_params(request: HttpRequest, names: frozenset[str]) -> None:
    """Remove the other parameters from `request` itself, so that no query, link or form can use them."""
    query = [(name, values) for name, values in request.GET.lists() if name in names]
    request.GET = QueryDict(urlencode(query, doseq=True))


def _render_public_overview(
    request: HttpRequest, suite: Suite, entries: list[SuiteEntry], context: dict[str, Any], as_json: bool
) -> HttpResponse:
    params = structs.replace(parse_params(OverviewParams, request.GET), regressions=False)
    with read_current_scores(suite.workspace):
        scope = OverviewScope(suite.name, load_columns(suite.workspace, entries, params))
        overview = build_overview(scope, params)
    overview = to_public_overview(overview, MASKER)
    if as_json:
        return _render_json(overview)
    filters = to_public_filters(_build_filters(scope, params)) if entries else []
    context = context | {"suite_name": suite.name, "filter_bar": filters and build_filter_bar(request, filters)}
    return render_page(request, None, _TEMPLATE_NAME, context | _build_result_context(request, overview, params, None))


def _render_json(overview: OverviewResponse) -> HttpResponse:
    return HttpResponse(encode_json(overview), "application/json")


def _build_filters(scope: OverviewScope, params: OverviewParams) -> list[Filter]:
    first = scope.columns[0]
    groups = [group for column in scope.columns for group in column.scope.version_groups]
    return [
        SelectFilter("window", "Window", WINDOW_OPTIONS, params.window),
        SelectFilter("by", "Group by", GROUP_BY_OPTIONS, params.by),
        *build_group_filters(replace(first.scope, version_groups=groups), build_dataset_params(first.entry, params)),
    ]


def _build_result_context(
    request: HttpRequest, overview: OverviewResponse, params: OverviewParams, workspace: Workspace | None
) -> dict[str, Any]:
    """`workspace` is None for a visitor, whose page has no link into it."""
    page = Paginator(overview.rows, ROWS_PER_PAGE).get_page(parse_params(PageParams, request.GET).page)
    run_url_prefix = reverse("scorecards", args=[workspace.slug]) if workspace else None
    summary = build_summary(overview)
    urls = {item.id: workspace and _build_leaderboard_url(request, workspace, item) for item in overview.datasets}
    weights = [dataset.weight for dataset in overview.datasets]
    lacks_ranking = summary.ranked_count < 2 and summary.unranked_count > 0 and len(overview.datasets) > 1
    return {
        "overview": overview,
        "params": params,
        "summary": summary,
        "leaders": [(leader, urls[leader.dataset.id]) for leader in (list_leaders(overview) if lacks_ranking else [])],
        "lacks_ranking": lacks_ranking,
        "subsets": [] if overview.suite else list_rankable_subsets(overview),
        "can_merge_versions": lacks_ranking and has_split_versions(overview),
        "regressions": _list_regression_rows(workspace, overview) if workspace else [],
        "regression_days": REGRESSION_DAYS,
        "columns": [
            (dataset, urls[dataset.id], dataset.weight / sum(weights) if len(set(weights)) > 1 else None)
            for dataset in overview.datasets
        ],
        "page": page,
        "table_rows": build_table_rows(overview, list(page), run_url_prefix),
        "cost_chart": build_cost_chart(overview),
    }


def _build_leaderboard_url(request: HttpRequest, workspace: Workspace, dataset: OverviewDataset) -> str:
    query = {name: request.GET.getlist(name) for name in _INHERITED_PARAMS}
    selection = {"dataset": dataset.id, "datasetVersion": dataset.version, "metric": dataset.metric}
    query = {name: [value] for name, value in selection.items() if value} | query
    return reverse("leaderboard", args=[workspace.slug], query=query)


def _list_regression_rows(workspace: Workspace, overview: OverviewResponse) -> list[tuple[Regression, str, str]]:
    """Return each regression with its formatted delta and the URL of its comparison."""
    metrics = {dataset.id: dataset.metric for dataset in overview.datasets}
    return [
        (
            item,
            format_regression_delta(overview, item),
            build_comparison_url(workspace, str(item.baseline_id), str(item.scorecard_id), metrics[item.dataset]),
        )
        for item in overview.regressions or []
    ]
