"""The plan page."""

from django.http import HttpResponse

from everdict.core.errors import FieldError
from everdict.core.params import parse_params
from everdict.web.filter_bar import InputFilter, build_filter_bar
from leaderboard.domain.plan_text import list_plan_notes
from leaderboard.domain.verdicts import DEFAULT_MARGINS
from leaderboard.presenters.plan import describe_excluded_runs, format_plan_headline, list_plan_headings, list_plan_rows
from leaderboard.schemas.plan import PlanParams
from leaderboard.services.plan import get_plan
from leaderboard.storage.scope import load_scope
from leaderboard.web.dataset_page import DatasetPageContext, build_group_filters, build_scope_filters


def render_plan(page_context: DatasetPageContext) -> HttpResponse:
    workspace, params = page_context.workspace, parse_params(PlanParams, page_context.get_raw_params())
    detect_filter = InputFilter("detect", "Change to detect", "text", params.detect)
    try:
        plan = get_plan(workspace, params)
    except FieldError as error:
        if params.detect is None:
            raise
        detect_filter.error, params.detect = f"{error.reason.capitalize()}. The default is used.", None
        plan = get_plan(workspace, params)
    detect_filter.placeholder = f"{DEFAULT_MARGINS[plan.scale].value:.0%}"
    scope = load_scope(workspace, params)
    filters = [*build_scope_filters(page_context, scope), detect_filter, *build_group_filters(scope, params)]
    context = {
        "plan": plan,
        "headline": format_plan_headline(plan),
        "headings": list_plan_headings(plan),
        "rows": list(zip(plan.options, list_plan_rows(plan), strict=True)),
        "notes": list(filter(None, [*list_plan_notes(plan), describe_excluded_runs(plan)])),
        "filter_bar": build_filter_bar(page_context.request, filters),
    }
    return page_context.render("leaderboard/plan.html", context)
