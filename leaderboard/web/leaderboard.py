"""The leaderboard page and its downloads."""

from typing import Annotated, Any, Literal

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify
from msgspec import Meta

from everdict.core.params import QueryParams, parse_params
from everdict.core.serialization import encode_json
from everdict.web.filter_bar import Filter, InputFilter, SelectFilter, build_filter_bar
from leaderboard.presenters.case_pages import build_tag_grid
from leaderboard.presenters.csv_export import render_csv
from leaderboard.presenters.leaderboard_order import SortOrder, search_rows, sort_rows
from leaderboard.presenters.leaderboard_table import build_cost_chart, build_grid, build_table, list_cost_rows
from leaderboard.schemas.leaderboard import LeaderboardParams
from leaderboard.services.leaderboard import build_leaderboard, get_leaderboard
from leaderboard.storage.scope import load_scope
from leaderboard.storage.tags import load_scope_tags
from leaderboard.web.dataset_page import DatasetPageContext, build_group_filters, build_scope_filters
from leaderboard.web.effects import build_effects_context
from leaderboard.web.tags import build_tag_filters, list_tag_keys
from scorecards.services.rescoring import read_current_scores

ROWS_PER_PAGE = 250
TAG_ROWS_PER_PAGE = 50

WINDOW_OPTIONS = {"latest": "Latest run", "best": "Best run", "mean": "All runs, pooled"}
GROUP_BY_OPTIONS = {"version": "Version", "pair": "Harness"}


class DisplayParams(QueryParams):
    view: Literal["table", "cost", "grid", "tags"] = "table"
    page: Annotated[int, Meta(ge=1)] = 1
    sort: SortOrder = "rank"
    search: Annotated[str, Meta(max_length=200)] = ""


def render_leaderboard(page_context: DatasetPageContext) -> HttpResponse:
    params = _parse_leaderboard_params(page_context)
    display = parse_params(DisplayParams, page_context.request.GET)
    if params.group_by:
        display.view = "tags"
    elif display.view == "tags" and page_context.share:  # tags are private
        display.view = "table"
    if display.view in ("grid", "tags"):
        params.ranges = False  # these views do not show them
    with read_current_scores(page_context.workspace):
        scope = load_scope(page_context.workspace, params)
        case_tags = load_scope_tags(scope) if params.tag or display.view == "tags" else {}
        tag_keys = list_tag_keys(case_tags) if display.view == "tags" else []
        if params.group_by not in tag_keys:  # another version can have other keys
            params.group_by = next(iter(tag_keys), None)
        leaderboard = page_context.redact_leaderboard(build_leaderboard(scope, params))
        has_effects = display.view == "grid" and not params.tag  # they are fitted on the whole dataset
        effects_context = build_effects_context(page_context, scope, leaderboard) if has_effects else {}
    filters: list[Filter] = [
        *build_scope_filters(page_context, scope),
        SelectFilter("window", "Window", WINDOW_OPTIONS, params.window),
        SelectFilter("by", "Group by", GROUP_BY_OPTIONS, params.by),
        *build_group_filters(scope, params),
        *build_tag_filters(case_tags, params.tag),
        *([SelectFilter("groupBy", "Columns", tag_keys, params.group_by)] if tag_keys else []),
    ]
    has_reliability = any(row.reliability for row in leaderboard.rows)
    if (has_reliability or params.k) and display.view != "tags":
        filters.append(InputFilter("k", "k of pass@k", "number", params.k, placeholder="Default", min_value=1))
    if display.view in ("table", "cost"):
        filters.append(InputFilter("search", "Find rows", "search", display.search, placeholder="Harness or model"))
    context: dict[str, Any] = {
        "filter_bar": build_filter_bar(page_context.request, filters),
        "leaderboard": leaderboard,
        "params": params,
        "has_reliability": has_reliability,
        "has_best_value": any(row.best_value for row in leaderboard.rows),
        "is_filtered": bool(page_context.request.GET.keys() - {"dataset", "view"}),
        "view": display.view,
        "csv_url": page_context.get_url("leaderboard-csv"),
        "json_url": page_context.get_url("leaderboard-json"),
    }
    if display.view == "grid":
        context |= effects_context | {"grid": build_grid(leaderboard)}
    elif display.view == "tags":
        rows = [row for row in leaderboard.rows if not row.summary_only]
        page = Paginator(rows, TAG_ROWS_PER_PAGE).get_page(display.page)
        context |= {
            "page": page,
            "tag_grid": build_tag_grid(leaderboard, list(page)),
            "omitted_row_count": len(leaderboard.rows) - len(rows),
        }
    else:
        rows = list_cost_rows(leaderboard) if display.view == "cost" else leaderboard.rows
        matching_rows = sort_rows(search_rows(rows, display.search), display.sort)
        page = Paginator(matching_rows, ROWS_PER_PAGE).get_page(display.page)
        table = build_table(leaderboard, list(page), display.sort)
        context |= {"page": page, "table": table, "row_count": len(rows), "search": display.search.strip()}
    if display.view == "cost":
        context["cost_chart"] = build_cost_chart(leaderboard, page_context.find_run_url_prefix())
    return page_context.render("leaderboard/leaderboard.html", context)


def download_leaderboard(page_context: DatasetPageContext, file_format: Literal["csv", "json"]) -> HttpResponse:
    params = _parse_leaderboard_params(page_context)
    leaderboard = page_context.redact_leaderboard(get_leaderboard(page_context.workspace, params))
    if file_format == "csv":
        content, content_type = render_csv(leaderboard), "text/csv; charset=utf-8"
    else:
        content, content_type = encode_json(leaderboard), "application/json"
    filename = f"{slugify(leaderboard.dataset) or 'dataset'}-leaderboard.{file_format}"
    disposition = content_disposition_header(as_attachment=True, filename=filename)
    return HttpResponse(content, content_type, headers={"Content-Disposition": disposition})


def _parse_leaderboard_params(page_context: DatasetPageContext) -> LeaderboardParams:
    """Unlike REST, the page and its downloads include rank ranges by default."""
    return parse_params(LeaderboardParams, page_context.get_raw_params(ranges="true"))
