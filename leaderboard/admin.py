from typing import Any

from django.contrib import admin
from django.http import HttpRequest

from everdict.masking import MASKER
from leaderboard.models import Experiment, Share, Suite, SuiteShare


class DeleteOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Experiments, suites and shares are created and edited on their workspace's pages, which validate them."""

    list_display = ["__str__", "workspace", "dataset", "created_at"]
    list_filter = ["workspace"]

    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_add_permission


@admin.register(Experiment)
class ExperimentAdmin(DeleteOnlyAdmin):
    search_fields = ["dataset"]
    fields = ["workspace", "name", "dataset", "dataset_version", "metric", "arms", "masked_controls"]

    @admin.display(description="Controls")
    def masked_controls(self, experiment: Experiment) -> str:
        controls = MASKER.mask_controls(experiment.controls)
        return "\n".join(f"{name} = {value}" if value else name for name, value in controls.items())


@admin.register(Share)
class ShareAdmin(DeleteOnlyAdmin):
    search_fields = ["dataset__name"]


@admin.register(Suite)
class SuiteAdmin(DeleteOnlyAdmin):
    list_display = ["name", "workspace", "created_at"]
    search_fields = ["name"]


@admin.register(SuiteShare)
class SuiteShareAdmin(DeleteOnlyAdmin):
    list_display = ["suite", "workspace", "created_at"]
    search_fields = ["suite__name"]
