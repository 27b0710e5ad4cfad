"""The case matrix, the page of one case, and search. They are for members only, because they show case ids."""

from typing import Annotated, Any
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.urls import reverse
from msgspec import Meta

from everdict.core.params import QueryParams, parse_params
from everdict.web.filter_bar import Filter, InputFilter, SelectFilter, build_filter_bar
from leaderboard.presenters.case_pages import build_matrix_data, build_search_row, list_history_rows
from leaderboard.presenters.cases import STATUS_BADGES, describe_exclusions
from leaderboard.schemas.attempts import AttemptFilterParams, SearchParams
from leaderboard.schemas.cases import CaseParams, CasesParams
from leaderboard.services.cases import build_cases, get_case
from leaderboard.services.search import search_attempts
from leaderboard.storage.scope import load_scope
from leaderboard.storage.tags import load_scope_tags
from leaderboard.web.dataset_page import DatasetPageContext, build_group_filters, build_scope_filters
from leaderboard.web.leaderboard import WINDOW_OPTIONS
from leaderboard.web.tags import build_tag_filters
from scorecards.schemas.ingest import USAGE_METRICS
from scorecards.services.rescoring import read_current_scores

CASES_PER_PAGE = 100

_SORT_OPTIONS = {"hardest": "Hardest", "easiest": "Easiest", "usd": "Costliest", "case": "Case id"}
_OUTCOME_OPTIONS = {"": "All", "passed": "Passed", "failed": "Failed", "unscored": "Unscored", "errored": "Errored"}
_SCOPE_PARAMS = ("dataset", "datasetVersion", "metric", "harness", "model", "judgeModel", "systems", "window", "by")


class PageParams(QueryParams):
    page: Annotated[int, Meta(ge=1, le=2**20)] = 1


def _build_scope_query(page_context: DatasetPageContext, *extra_names: str) -> str:
    """Return the parameters that a link to another page about the dataset keeps."""
    raw_params = page_context.get_raw_params()
    return urlencode([(name, value) for name in (*_SCOPE_PARAMS, *extra_names) for value in raw_params.getlist(name)])


def render_cases(page_context: DatasetPageContext) -> HttpResponse:
    params, page_number = (
        parse_params(CasesParams, page_context.get_raw_params()),
        parse_params(PageParams, page_context.request.GET).page,
    )
    params.limit, params.offset, params.matrix = CASES_PER_PAGE, (page_number - 1) * CASES_PER_PAGE, True
    with read_current_scores(page_context.workspace):
        scope = load_scope(page_context.workspace, params)
        response = build_cases(scope, params)
        tag_filters = build_tag_filters(load_scope_tags(scope), params.tag)
    filters: list[Filter] = [
        *build_scope_filters(page_context, scope),
        SelectFilter("window", "Window", WINDOW_OPTIONS, params.window),
        *build_group_filters(scope, params),
        *tag_filters,
        InputFilter("search", "Case id", "search", params.search),
    ]
    case_url_prefix = f"{page_context.get_url('case')}?{_build_scope_query(page_context)}&caseId="
    download_query = f"{_build_scope_query(page_context, 'tag')}&systems={params.systems}&format=csv"
    context = {
        "filter_bar": build_filter_bar(page_context.request, filters),
        "response": response,
        "params": params,
        "sort_options": _SORT_OPTIONS,
        "statuses": [(status, badge, response.counts[status]) for status, badge in STATUS_BADGES.items()],
        "case_rows": [(case, [STATUS_BADGES[status] for status in case.statuses]) for case in response.cases],
        "has_costs": any(case.usd is not None for case in response.cases),
        "has_tags": any(case.tags for case in response.cases),
        "page": Paginator(range(response.count), CASES_PER_PAGE).get_page(page_number),
        "matrix_data": build_matrix_data(response, case_url_prefix),
        "case_url_prefix": case_url_prefix,
        "csv_url": f"{reverse('api-attempt-list')}?workspace={page_context.workspace.slug}&{download_query}",
        "exclusions": describe_exclusions(response),
    }
    return page_context.render("leaderboard/cases.html", context)


def render_case(page_context: DatasetPageContext) -> HttpResponse:
    response = get_case(page_context.workspace, parse_params(CaseParams, page_context.get_raw_params(limit="200")))
    context = {
        "response": response,
        "case": response.case,
        "badges": [STATUS_BADGES[status] for status in response.case.statuses],
        "history_rows": list_history_rows(response),
        "has_values": {
            name: any(row[name] is not None for row in response.attempts) for name in (*USAGE_METRICS, "blame")
        },
        "scope_query": _build_scope_query(page_context),
        "exclusions": describe_exclusions(response),
    }
    return page_context.render("leaderboard/case.html", context)


def render_search(page_context: DatasetPageContext) -> HttpResponse:
    raw_params, workspace = page_context.get_raw_params(), page_context.workspace
    params = parse_params(AttemptFilterParams, raw_params)
    context: dict[str, Any] = {"params": params}
    with read_current_scores(workspace):
        scope = load_scope(workspace, params)
        tag_filters = build_tag_filters(load_scope_tags(scope), params.tag)
        if raw_params.get("q"):
            response = search_attempts(workspace, parse_params(SearchParams, raw_params))
            context |= {
                "response": response,
                "result_rows": [build_search_row(result) for result in response.results],
                "exclusions": describe_exclusions(response),
            }
    filters: list[Filter] = [
        InputFilter("q", "Text", "search", raw_params.get("q"), placeholder="An error message, a command, a file…"),
        *build_scope_filters(page_context, scope),
        *build_group_filters(scope, params),
        *tag_filters,
        SelectFilter("outcome", "Outcome", _OUTCOME_OPTIONS, params.outcome),
    ]
    context["filter_bar"] = build_filter_bar(page_context.request, filters)
    return page_context.render("leaderboard/search.html", context)
