"""The tabs at the top of a workspace's pages."""

from dataclasses import dataclass

from django.http import HttpRequest
from django.urls import reverse

from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor


@dataclass(frozen=True)
class NavItem:
    label: str
    url_name: str
    role: str = Role.VIEWER  # the lowest role that sees the item
    takes_dataset: bool = False
    takes_filters: bool = False  # the filters of one such page carry over to the others
    child_url_names: tuple[str, ...] = ()  # other routes on which the item is the current one


@dataclass(frozen=True)
class Tab:
    label: str
    url: str
    is_current: bool


# Each section answers one question, and its tab opens its first page.
SECTIONS: dict[str, list[NavItem]] = {
    "Overview": [
        NavItem("Overview", "overview"),
        NavItem("Suites", "suites", child_url_names=("new-suite", "edit-suite")),
    ],
    "Leaderboard": [
        NavItem("Leaderboard", "leaderboard", takes_dataset=True, takes_filters=True),
        NavItem("Cases", "cases", takes_dataset=True, takes_filters=True, child_url_names=("case",)),
        NavItem("Metrics", "metrics", takes_dataset=True, takes_filters=True),
    ],
    "Compare": [
        NavItem("Two runs", "compare", takes_dataset=True, child_url_names=("trace-diff",)),
        NavItem("Head to head", "versus"),
        NavItem("Experiments", "experiments", child_url_names=("experiment", "new-experiment", "edit-experiment")),
        NavItem("Plan", "plan", takes_dataset=True),
    ],
    "History": [
        NavItem("Trend", "trend", takes_dataset=True, takes_filters=True),
        NavItem("By harness", "by-harness"),
    ],
    "Runs": [
        NavItem(
            "All runs", "scorecards", child_url_names=("scorecard", "attempt", "edit-scorecard", "edit-scorecards")
        ),
        NavItem("Search", "search", takes_dataset=True),
        NavItem("Changes", "changes"),
    ],
    "Upload": [NavItem("Upload", "upload", Role.MEMBER)],
    "Settings": [
        NavItem(
            "Settings",
            "members",
            Role.ADMIN,
            child_url_names=("workspace-settings", "keys", "datasets", "models", "sharing"),
        )
    ],
}
_FILTERED_ITEMS = [item for items in SECTIONS.values() for item in items if item.takes_filters]
_CARRIED_FILTERS = ("datasetVersion", "harness", "model", "judgeModel", "systems")


def build_tab(request: HttpRequest, item: NavItem, url_argument: str, dataset: str | None = None) -> Tab:
    """`url_argument` is the route's only argument: a workspace slug or a share's secret."""
    query = {"dataset": [dataset]} if dataset and item.takes_dataset else {}
    if query and item.takes_filters and any(_is_current(request, other) for other in _FILTERED_ITEMS):
        query |= {name: request.GET.getlist(name) for name in _CARRIED_FILTERS if name in request.GET}
    return Tab(item.label, reverse(item.url_name, args=[url_argument], query=query), _is_current(request, item))


def _is_current(request: HttpRequest, item: NavItem) -> bool:
    return bool(request.resolver_match and request.resolver_match.url_name in (item.url_name, *item.child_url_names))


def build_workspace_tabs(request: HttpRequest, actor: Actor, dataset: str | None) -> tuple[list[Tab], list[Tab]]:
    """Return a tab for each section, and the tabs of the current section if it has several pages.

    Tabs link to `dataset`, so that switching tabs keeps it selected.
    """
    section_tabs, page_tabs = [], []
    for label, items in SECTIONS.items():
        if not actor.has_role(items[0].role):
            continue
        is_current = any(_is_current(request, item) for item in items)
        tabs = [build_tab(request, item, actor.workspace.slug, dataset) for item in items[: None if is_current else 1]]
        section_tabs.append(Tab(label, tabs[0].url, is_current))
        if len(tabs) > 1:
            page_tabs = tabs
    return section_tabs, page_tabs
