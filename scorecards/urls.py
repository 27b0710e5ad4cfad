from django.urls import include, path
from rest_framework.routers import SimpleRouter

from scorecards.api.datasets import DatasetViewSet
from scorecards.api.edits import ChangeViewSet, ModelNamesView, ModelSettingsView
from scorecards.api.restore import RestoreViewSet
from scorecards.api.runs import RunViewSet
from scorecards.web import attempts, changes, datasets, edits, model_settings, runs, upload

router = SimpleRouter(trailing_slash=False, use_regex_path=False)
router.register("scorecards", RunViewSet, basename="api-scorecard")
router.register("datasets", DatasetViewSet, basename="api-dataset")
router.register("changes", ChangeViewSet, basename="api-change")
router.register("restore", RestoreViewSet, basename="api-restore")

workspace_patterns = [
    path("scorecards/", runs.run_list_view, name="scorecards"),
    path("scorecards/by-harness", runs.runs_by_harness_view, name="by-harness"),
    path("scorecards/upload", upload.upload_view, name="upload"),
    path("scorecards/edit", edits.bulk_edit_view, name="edit-scorecards"),
    path("scorecards/changes", changes.change_list_view, name="changes"),
    path("scorecards/changes/<uuid:change_id>/revert", changes.change_revert_view, name="revert-change"),
    # Tables and scripts append a run's id to the "scorecards" URL, which is faster than reversing this for each row.
    path("scorecards/<uuid:run_id>", runs.run_detail_view, name="scorecard"),
    path("scorecards/<uuid:run_id>/attempt", attempts.attempt_detail_view, name="attempt"),
    path("scorecards/<uuid:run_id>/delete", runs.run_delete_view, name="delete-scorecard"),
    path("scorecards/<uuid:run_id>/edit", edits.run_edit_view, name="edit-scorecard"),
    path("settings/models", model_settings.model_settings_view, name="models"),
    path("settings/datasets", datasets.dataset_settings_view, name="datasets"),
    path("settings/datasets/delete", datasets.dataset_delete_view, name="delete-dataset"),
]

urlpatterns = [
    path("api/models", ModelSettingsView.as_view(), name="api-models"),
    path("api/models/names", ModelNamesView.as_view(), name="api-model-names"),
    path("api/", include(router.urls)),
    path("<workspace:workspace_slug>/", include(workspace_patterns)),
]
