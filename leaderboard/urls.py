from collections.abc import Callable

from django.urls import URLPattern, URLResolver, include, path
from rest_framework.routers import SimpleRouter

from everdict.web.shortcuts import View
from leaderboard.api.analysis import AnalysisViewSet
from leaderboard.api.cases import AttemptViewSet, CaseViewSet
from leaderboard.api.experiments import ExperimentViewSet
from leaderboard.api.explain import ExplainViewSet
from leaderboard.api.forecast import ForecastViewSet
from leaderboard.api.harnesses import HarnessViewSet
from leaderboard.api.plan import PlanViewSet
from leaderboard.api.suites import OverviewViewSet, SuiteViewSet
from leaderboard.web import cases, charts, comparison, experiments, overview, shares, suites
from leaderboard.web.dataset_page import DatasetPage, member_dataset_view, preview_dataset_view, shared_dataset_view
from leaderboard.web.forecast import forecast_panel_view
from leaderboard.web.leaderboard import download_leaderboard, render_leaderboard
from leaderboard.web.plan import render_plan
from leaderboard.web.trace_diff import trace_diff_view
from leaderboard.web.versus import versus_view

router = SimpleRouter(trailing_slash=False, use_regex_path=False)
router.register("scorecards", AnalysisViewSet, basename="api-analysis")
router.register("scorecards", ExplainViewSet, basename="api-explain")
router.register("scorecards", HarnessViewSet, basename="api-harness")
router.register("scorecards", ForecastViewSet, basename="api-forecast")
router.register("scorecards", CaseViewSet, basename="api-case")
router.register("attempts", AttemptViewSet, basename="api-attempt")
router.register("scorecards", PlanViewSet, basename="api-plan")
router.register("experiments", ExperimentViewSet, basename="api-experiment")
router.register("scorecards", OverviewViewSet, basename="api-overview")
router.register("suites", SuiteViewSet, basename="api-suite")

member_download_view = member_dataset_view(download_leaderboard, "Leaderboard")


def build_public_patterns(build_view: Callable[[DatasetPage], View], name_prefix: str) -> list[URLPattern]:
    """Return the routes of a shared URL or of its preview. `DatasetPageContext.get_url` relies on their names."""
    download_view = build_view(download_leaderboard)
    return [
        path("leaderboard", build_view(render_leaderboard), name=f"{name_prefix}-leaderboard"),
        path("leaderboard.csv", download_view, {"file_format": "csv"}, name=f"{name_prefix}-leaderboard-csv"),
        path("leaderboard.json", download_view, {"file_format": "json"}, name=f"{name_prefix}-leaderboard-json"),
        path("metrics", build_view(charts.render_metrics), name=f"{name_prefix}-metrics"),
        path("metrics.json", build_view(charts.render_metrics_json), name=f"{name_prefix}-metrics-json"),
    ]


workspace_patterns: list[URLPattern | URLResolver] = [
    path("scorecards/overview", overview.overview_view, name="overview"),
    path("scorecards/overview.json", overview.overview_download_view, name="overview-json"),
    path("scorecards/suites", suites.suite_list_view, name="suites"),
    path("scorecards/suites/new", suites.suite_form_view, name="new-suite"),
    path("scorecards/suites/<uuid:suite_id>/edit", suites.suite_form_view, name="edit-suite"),
    path("scorecards/suites/<uuid:suite_id>/delete", suites.suite_delete_view, name="delete-suite"),
    path("scorecards/leaderboard", member_dataset_view(render_leaderboard, "Leaderboard"), name="leaderboard"),
    path("scorecards/leaderboard.csv", member_download_view, {"file_format": "csv"}, name="leaderboard-csv"),
    path("scorecards/leaderboard.json", member_download_view, {"file_format": "json"}, name="leaderboard-json"),
    path("scorecards/metrics", member_dataset_view(charts.render_metrics, "Metrics"), name="metrics"),
    path("scorecards/cases", member_dataset_view(cases.render_cases, "Cases"), name="cases"),
    path("scorecards/case", member_dataset_view(cases.render_case, "Cases"), name="case"),
    path("scorecards/search", member_dataset_view(cases.render_search, "Search"), name="search"),
    path("scorecards/trend", member_dataset_view(charts.render_trend, "Trend"), name="trend"),
    path("scorecards/compare", comparison.comparison_view, name="compare"),
    path("scorecards/trace-diff", trace_diff_view, name="trace-diff"),
    path("scorecards/plan", member_dataset_view(render_plan, "Plan"), name="plan"),
    path("scorecards/<uuid:run_id>/forecast", forecast_panel_view, name="forecast-panel"),
    path("scorecards/versus", versus_view, name="versus"),
    path("scorecards/experiments", experiments.experiment_list_view, name="experiments"),
    path("scorecards/experiments/new", experiments.experiment_form_view, name="new-experiment"),
    path("scorecards/experiments/<uuid:experiment_id>", experiments.experiment_detail_view, name="experiment"),
    path("scorecards/experiments/<uuid:experiment_id>/edit", experiments.experiment_form_view, name="edit-experiment"),
    path(
        "scorecards/experiments/<uuid:experiment_id>/delete",
        experiments.experiment_delete_view,
        name="delete-experiment",
    ),
    path("settings/sharing", shares.share_list_view, name="sharing"),
    path("settings/sharing/preview/", include(build_public_patterns(preview_dataset_view, "preview"))),
    path("settings/sharing/<int:share_id>/revoke", shares.share_revoke_view, name="revoke-share"),
    path("settings/sharing/preview/overview", overview.overview_preview_view, name="preview-overview"),
    path("settings/sharing/suites/<uuid:suite_id>/publish", shares.suite_publish_view, name="publish-suite"),
    path("settings/sharing/suites/<int:share_id>/revoke", shares.suite_share_revoke_view, name="revoke-suite-share"),
]

urlpatterns = [
    path("api/", include(router.urls)),
    path("share/<slug:secret>/", include(build_public_patterns(shared_dataset_view, "shared"))),
    path("share/<slug:secret>/overview", overview.shared_overview_view, name="shared-overview"),
    path("share/<slug:secret>/overview.json", overview.shared_overview_view, {"as_json": True}, "shared-overview-json"),
    path("<workspace:workspace_slug>/", include(workspace_patterns)),
]
