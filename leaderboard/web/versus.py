"""The head-to-head page."""

from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict

from everdict.core.errors import InvalidInputError, NotFoundError
from everdict.core.params import parse_params
from everdict.core.utils import split_version
from everdict.web.filter_bar import Filter, MultiSelectFilter, SelectFilter, build_filter_bar
from everdict.web.shortcuts import render_page, workspace_view
from everdict.workspaces.models import Workspace
from everdict.workspaces.services.access import Actor
from leaderboard.domain.versus_options import SelectorIndex, add_newest_version, find_counterpart, index_selectors
from leaderboard.presenters.markdown import render_versus_markdown
from leaderboard.presenters.versus import build_versus_plot, format_headline, group_unmatched, list_versus_notes
from leaderboard.schemas.comparison import MAX_POOLED_RUNS
from leaderboard.schemas.versus import VersusCell, VersusParams
from leaderboard.services.suites import list_suites
from leaderboard.services.versus import get_versus
from leaderboard.storage.harnesses import list_harness_groups
from leaderboard.web.comparison import build_comparison_url
from scorecards.domain.model_ids import UNKNOWN_MODEL

_WINDOW_OPTIONS = {"latest": "Latest run", "mean": "All runs, pooled"}


@workspace_view()
def versus_view(request: HttpRequest, actor: Actor) -> HttpResponse:
    """A side that the URL omits defaults to the harness with the most in common with the other side."""
    workspace, raw_params = actor.workspace, request.GET.copy()
    index = index_selectors(list_harness_groups(workspace))
    if not raw_params.get("candidate"):
        baseline = raw_params.get("baseline")
        raw_params["candidate"] = (find_counterpart(index, baseline) if baseline else next(iter(index), None)) or ""
    raw_params["baseline"] = (
        raw_params.get("baseline") or find_counterpart(index, raw_params.get("candidate", "")) or ""
    )
    raw_params["candidate"] = add_newest_version(index, raw_params.get("candidate", ""), raw_params.get("baseline", ""))
    if raw_params.get("suite"):  # the filter bar submits the previous datasets with a newly selected suite
        raw_params.pop("dataset", None)
    if not raw_params["baseline"] or not raw_params["candidate"]:
        return render_page(request, actor, "leaderboard/versus.html", {"has_runs": bool(index)})

    context: dict[str, Any] = {"filter_bar": build_filter_bar(request, _build_filters(workspace, index, raw_params))}
    try:
        params = parse_params(VersusParams, raw_params)
        versus = get_versus(workspace, params)
    except (InvalidInputError, NotFoundError) as error:  # the filter bar can resolve it
        return render_page(request, actor, "leaderboard/versus.html", context | {"error": error.message}, error.status)

    def build_url(cell: VersusCell) -> str:
        baseline_ids, candidate_ids = (
            ",".join(map(str, side.scorecard_ids[-MAX_POOLED_RUNS:])) for side in (cell.baseline, cell.candidate)
        )
        return build_comparison_url(workspace, baseline_ids, candidate_ids, cell.metric)

    context |= {
        "params": params,
        "versus": versus,
        "headline": format_headline(versus),
        "plot": build_versus_plot(versus, build_url),
        "notes": list_versus_notes(versus),
        "unmatched": group_unmatched(versus.unmatched),
        "markdown": render_versus_markdown(versus),
    }
    return render_page(request, actor, "leaderboard/versus.html", context)


def _build_filters(workspace: Workspace, index: SelectorIndex, raw_params: QueryDict) -> list[Filter]:
    sides = {side: raw_params.get(side, "") for side in ("baseline", "candidate")}
    cells = {side: index.get(text) or index.get(split_version(text)[0], set()) for side, text in sides.items()}
    filters: list[Filter] = [SelectFilter(side, side.title(), sorted(index), text) for side, text in sides.items()]
    suite_names, suite = [suite.name for suite in list_suites(workspace).results], raw_params.get("suite")
    if suite_names or suite:
        filters.append(SelectFilter("suite", "Suite", {"": "None"} | {name: name for name in suite_names}, suite))
    if not suite:
        datasets = sorted({dataset for side_cells in cells.values() for dataset, _ in side_cells})
        filters.append(MultiSelectFilter("dataset", "Datasets", datasets, raw_params.getlist("dataset")))
    for side, side_cells in cells.items():
        models = {key: key for key in sorted({model_key or UNKNOWN_MODEL for _, model_key in side_cells})}
        name = f"{side}Model"
        filters.append(SelectFilter(name, f"{side.title()} model", {"": "Matched"} | models, raw_params.get(name)))
    return [*filters, SelectFilter("window", "Window", _WINDOW_OPTIONS, raw_params.get("window") or "latest")]
