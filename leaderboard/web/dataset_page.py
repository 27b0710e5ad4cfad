"""Common code of the pages about one dataset, which serve members, visitors to a shared URL, and its preview."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, QueryDict
from django.urls import reverse
from django.views.decorators.http import require_safe

from everdict.masking import MASKER
from everdict.web.filter_bar import Filter, FilterBar, MultiSelectFilter, SelectFilter
from everdict.web.navigation import NavItem, Tab, build_tab
from everdict.web.shortcuts import View, render_page, workspace_view
from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor
from leaderboard.domain.public import PRIVATE_PARAMS, list_public_options, to_public_leaderboard, to_public_metrics
from leaderboard.domain.scope import DatasetScope
from leaderboard.models import Share
from leaderboard.schemas.common import ALL_VERSIONS, DatasetParams
from leaderboard.schemas.leaderboard import LeaderboardResponse
from leaderboard.schemas.metrics import MetricsResponse
from leaderboard.services.shares import get_dataset_to_share, get_share
from scorecards.conf import get_model_resolver
from scorecards.domain.model_ids import UNKNOWN_MODEL
from scorecards.models import Dataset
from scorecards.services.datasets import find_latest_dataset_name, list_dataset_names

SHARED_NAV_ITEMS = [NavItem("Leaderboard", "shared-leaderboard"), NavItem("Metrics", "shared-metrics")]
PREVIEW_NAV_ITEMS = [
    NavItem("Leaderboard", "preview-leaderboard", takes_dataset=True),
    NavItem("Metrics", "preview-metrics", takes_dataset=True),
]

_MULTI_MODEL_OPTIONS = {"exclude": "Exclude", "include": "Include", "only": "Only"}


@dataclass(frozen=True)
class SharePreview:
    workspace_slug: str
    dataset: Dataset
    share: Share | None  # if the dataset is already public
    share_url: str | None


@dataclass(frozen=True)
class DatasetPageContext:
    """A request for a dataset's page. It has `actor` for a member, or `share` for a visitor.

    A preview is a visitor's page with `preview` set, and its `share` is not saved.
    """

    request: HttpRequest
    workspace: Workspace
    dataset_name: str
    actor: Actor | None = None
    share: Share | None = None
    preview: SharePreview | None = None

    def redact_leaderboard(self, leaderboard: LeaderboardResponse) -> LeaderboardResponse:
        return to_public_leaderboard(leaderboard, MASKER) if self.share else leaderboard

    def redact_metrics(self, metrics: MetricsResponse) -> MetricsResponse:
        return to_public_metrics(metrics, MASKER) if self.share else metrics

    def get_raw_params(self, **defaults: str) -> QueryDict:
        """Return the request's query parameters, with `dataset` set and `defaults` in place of empty values."""
        raw_params = self.request.GET.copy()
        raw_params["dataset"] = self.dataset_name  # a visitor must not be able to select another dataset
        for name, value in defaults.items():
            raw_params[name] = raw_params.get(name) or value
        return raw_params

    def get_url(self, url_name: str) -> str:
        """Reverse `url_name` for a member, or its "shared-" or "preview-" counterpart."""
        if self.preview:
            return reverse(f"preview-{url_name}", args=[self.workspace.slug])
        if self.share:
            return reverse(f"shared-{url_name}", args=[self.share.secret])
        return reverse(url_name, args=[self.workspace.slug])

    def find_run_url_prefix(self) -> str | None:
        """Return a run's URL without its id, or None for a visitor, who cannot open runs."""
        return None if self.share else reverse("scorecards", args=[self.workspace.slug])

    def render(self, template_name: str, context: dict[str, Any]) -> HttpResponse:
        context = context | {
            "dataset_name": self.dataset_name,
            "run_url_prefix": self.find_run_url_prefix(),
            "share": self.share,
        }
        if self.share:
            context |= {"tabs": self._build_public_tabs(self.share), "preview": self.preview}
            filter_bar: FilterBar = context["filter_bar"]
            context["filter_bar"] = replace(filter_bar, filters=to_public_filters(filter_bar.filters))
        return render_page(self.request, self.actor, template_name, context)

    def _build_public_tabs(self, share: Share) -> list[Tab]:
        if self.preview:
            return [build_tab(self.request, item, self.workspace.slug, self.dataset_name) for item in PREVIEW_NAV_ITEMS]
        return [build_tab(self.request, item, share.secret) for item in SHARED_NAV_ITEMS]


# Takes a `DatasetPageContext`, and the route's extra keyword arguments.
type DatasetPage = Callable[..., HttpResponse]


def member_dataset_view(page: DatasetPage, title: str) -> View:
    """Return a view of `page` for members. The default dataset is that of the newest run.

    `title` is the heading to show if the workspace has no runs.
    """

    @workspace_view()
    def view(request: HttpRequest, actor: Actor, **kwargs: Any) -> HttpResponse:
        dataset_name = request.GET.get("dataset") or find_latest_dataset_name(actor.workspace)
        if dataset_name is None:
            return render_page(request, actor, "leaderboard/empty.html", {"title": title})
        return page(DatasetPageContext(request, actor.workspace, dataset_name, actor=actor), **kwargs)

    return view


def shared_dataset_view(page: DatasetPage) -> View:
    """Return a view of `page` for anyone who has a share's secret."""

    @login_not_required
    @require_safe
    def view(request: HttpRequest, secret: str, **kwargs: Any) -> HttpResponse:
        response = page(_build_public_context(request, get_share(secret)), **kwargs)
        response["X-Robots-Tag"] = "noindex"
        return response

    return view


def preview_dataset_view(page: DatasetPage) -> View:
    """Return a view that shows an admin `page` as a visitor would see it, without publishing anything."""

    @workspace_view(Role.ADMIN)
    def view(request: HttpRequest, actor: Actor, **kwargs: Any) -> HttpResponse:
        dataset, share = get_dataset_to_share(actor, request.GET.get("dataset", ""))
        share_url = request.build_absolute_uri(share.get_absolute_url()) if share else None
        preview = SharePreview(actor.workspace.slug, dataset, share, share_url)
        return page(
            _build_public_context(request, Share(workspace=actor.workspace, dataset=dataset), preview), **kwargs
        )

    return view


def _build_public_context(
    request: HttpRequest, share: Share, preview: SharePreview | None = None
) -> DatasetPageContext:
    """Remove the private parameters from `request` itself, so that no query, link or form can use them."""
    query = request.GET.copy()
    for name in PRIVATE_PARAMS:
        query.pop(name, None)
    request.GET = QueryDict(query.urlencode())
    return DatasetPageContext(request, share.workspace, share.dataset.name, share=share, preview=preview)


def to_public_filters(filters: Sequence[Filter]) -> list[Filter]:
    return [
        replace(item, options=list_public_options(item.options)) if isinstance(item, MultiSelectFilter) else item
        for item in filters
        if item.name not in PRIVATE_PARAMS
    ]


def build_scope_filters(page_context: DatasetPageContext, scope: DatasetScope) -> list[Filter]:
    """Return the filters that select the dataset, its version and the metric."""
    filters: list[Filter] = []
    if not page_context.share:
        dataset_names = list_dataset_names(page_context.workspace)
        filters.append(SelectFilter("dataset", "Dataset", dataset_names, page_context.dataset_name))
    version_options = {version: version for version in scope.versions} | {ALL_VERSIONS: "All, pooled"}
    filters.append(SelectFilter("datasetVersion", "Version", version_options, scope.version))
    filters.append(SelectFilter("metric", "Metric", scope.metrics, scope.metric))
    return filters


def build_group_filters(scope: DatasetScope, params: DatasetParams) -> list[Filter]:
    """Return the filters that select run groups. The judge and multi-model filters appear only where they apply."""
    groups = scope.version_groups
    harness_ids = sorted({group.harness_id for group in groups})
    model_keys = sorted({group.model_key or UNKNOWN_MODEL for group in groups if not group.is_multi_model})
    judge_keys = sorted({group.judge_key or UNKNOWN_MODEL for group in groups})
    filters: list[Filter] = [
        MultiSelectFilter("harness", "Harness", harness_ids, params.harness),
        MultiSelectFilter("model", "Model", model_keys, _to_model_keys(params.model)),
    ]
    if len(judge_keys) > 1:
        filters.append(MultiSelectFilter("judgeModel", "Judge", judge_keys, _to_model_keys(params.judge_model)))
    if params.systems == "only" or any(group.is_multi_model for group in groups):
        filters.append(SelectFilter("systems", "Multi-model runs", _MULTI_MODEL_OPTIONS, params.systems))
    return filters


def _to_model_keys(models: list[str]) -> list[str]:
    return sorted(set(map(get_model_resolver().get_key, models)))
