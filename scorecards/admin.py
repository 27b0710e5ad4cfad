"""Runs are read-only in the admin site. Its actions call the services, which keep run groups consistent."""

from collections.abc import Iterator
from itertools import batched
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.http import HttpRequest

from everdict.core.errors import Problem
from everdict.core.formatting import format_quantity, format_timestamp
from everdict.masking import MASKER
from everdict.web.model_admin import WorkspacePageAdmin
from everdict.workspaces.models import Workspace
from everdict.workspaces.services.access import Actor, get_operator_actor
from scorecards.models import Change, Dataset, RunGroup, Scorecard
from scorecards.presenters import format_score, format_score_with_count
from scorecards.schemas.edits import MAX_EDITED_RUNS, BulkUpdateRequest
from scorecards.schemas.runs import BackfillParams, find_metric
from scorecards.services.backfill import backfill_models
from scorecards.services.edits import update_runs
from scorecards.services.runs import delete_runs

MAX_FILTER_CHOICES = 100
DELETE_BATCH_SIZE = 500


def _split_by_workspace(queryset: QuerySet[Scorecard]) -> Iterator[tuple[Actor, QuerySet[Scorecard]]]:
    for workspace in Workspace.objects.filter(pk__in=queryset.values("workspace_id")):
        yield get_operator_actor(workspace), queryset.filter(workspace=workspace)


def _describe_run(scorecard: Scorecard) -> str:
    return (
        f"{scorecard} in {scorecard.workspace.slug}, {scorecard.model_key or 'unknown model'}, "
        f"{format_timestamp(scorecard.created_at)} UTC, {format_quantity(scorecard.attempt_count, 'attempt')} "
        f"({scorecard.uuid})"
    )


def _build_list_filter(field: str, label: str, group_field: str) -> type[admin.SimpleListFilter]:
    """Return a filter whose choices come from the small group table. Django's own would scan every run."""

    class GroupChoicesFilter(admin.SimpleListFilter):
        title, parameter_name = label, field

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
            groups = RunGroup.objects.exclude(**{group_field: ""}).order_by(group_field)
            values = groups.values_list(group_field, flat=True).distinct()[:MAX_FILTER_CHOICES]
            return [(value, value) for value in dict.fromkeys([*values, *filter(None, [self.value()])])]

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            return queryset.filter(**{field: self.value()}) if self.value() else queryset

    return GroupChoicesFilter


@admin.register(Scorecard)
class ScorecardAdmin(WorkspacePageAdmin):
    list_display = [
        "created_at", "workspace", "dataset", "harness_id", "harness_version", "model_key", "status", "hidden",
        "headline_score",
    ]  # fmt: skip
    list_filter = [
        "workspace",
        "status",
        ("models", admin.EmptyFieldListFilter),
        "hidden",
        "summary_only",
        "is_multi_model",
        _build_list_filter("dataset", "dataset", "dataset__name"),
        _build_list_filter("harness_id", "harness", "harness_id"),
        _build_list_filter("model_key", "model", "model_key"),
    ]
    search_fields = ["dataset_label", "harness_label", "model_key", "declared_model", "source_id", "uuid"]
    fields = [
        "uuid", "workspace", "status", "masked_error", "created_at", "received_at", "source_id", "dataset",
        "dataset_version", "harness_id", "harness_version", "variant", "is_multi_model", "declared_model", "models",
        "judge_model", "orchestrator", "case_count", "attempt_count", "summary_only", "headline", "metric_scores",
        "hidden", "masked_note", "masked_metadata",
    ]  # fmt: skip
    list_select_related = ["workspace"]
    list_per_page = 50
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    actions = ["backfill_models", "recompute_models", "hide_runs", "show_runs"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Scorecard]:
        return Scorecard.objects.visible().alias(
            dataset_label=Concat("dataset", Value("@"), "dataset_version", output_field=TextField()),
            harness_label=Concat("harness_id", Value("@"), "harness_version", output_field=TextField()),
        )

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    @admin.display(description="Error")
    def masked_error(self, scorecard: Scorecard) -> str:
        return MASKER.mask_text(scorecard.error)

    @admin.display(description="Note")
    def masked_note(self, scorecard: Scorecard) -> str:
        return MASKER.mask_text(scorecard.note)

    @admin.display(description="Metadata")
    def masked_metadata(self, scorecard: Scorecard) -> str:
        return "\n".join(f"{key}={value}" for key, value in MASKER.mask_controls(scorecard.metadata).items())

    def headline_score(self, scorecard: Scorecard) -> str:
        return format_score(find_metric(scorecard.summary, scorecard.headline))

    def metric_scores(self, scorecard: Scorecard) -> str:
        return "\n".join(f"{summary.metric}: {format_score_with_count(summary)}" for summary in scorecard.summary)

    @admin.action(description="Backfill models where missing")
    def backfill_models(self, request: HttpRequest, queryset: QuerySet[Scorecard], recompute: bool = False) -> None:
        results = [
            backfill_models(actor, BackfillParams(recompute), selection)
            for actor, selection in _split_by_workspace(queryset)
        ]
        scanned_count = sum(result.scanned for result in results)
        updated_count = sum(result.updated for result in results)
        self.message_user(request, f"Scanned {scanned_count}, updated {updated_count}.")

    @admin.action(description="Recompute models under the current rules")
    def recompute_models(self, request: HttpRequest, queryset: QuerySet[Scorecard]) -> None:
        self.backfill_models(request, queryset, recompute=True)

    @admin.action(description="Hide from leaderboards")
    def hide_runs(self, request: HttpRequest, queryset: QuerySet[Scorecard], hidden: bool = True) -> None:
        changed_count = 0
        try:
            for actor, selection in _split_by_workspace(queryset.exclude(hidden=hidden)):
                for run_ids in batched(list(selection.values_list("uuid", flat=True)), MAX_EDITED_RUNS):
                    update_runs(actor, BulkUpdateRequest(ids=list(run_ids), hidden=hidden))
                    changed_count += len(run_ids)
        except Problem as error:
            self.message_user(request, error.message, "error")
        self.message_user(request, f"Changed {format_quantity(changed_count, 'run')}.")

    @admin.action(description="Show on leaderboards")
    def show_runs(self, request: HttpRequest, queryset: QuerySet[Scorecard]) -> None:
        self.hide_runs(request, queryset, hidden=False)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> tuple[Any, ...]:
        # Django's own confirmation page would load every attempt.
        return list(map(_describe_run, objs)), {}, set(), []

    def delete_model(self, request: HttpRequest, obj: Scorecard) -> None:
        delete_runs(get_operator_actor(obj.workspace), [obj.uuid])

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Scorecard]) -> None:
        for actor, selection in _split_by_workspace(queryset):
            for run_ids in batched(list(selection.values_list("uuid", flat=True)), DELETE_BATCH_SIZE):
                delete_runs(actor, run_ids)


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    def has_add_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_change_permission = has_delete_permission = has_add_permission


@admin.register(Dataset)
class DatasetAdmin(ReadOnlyAdmin):
    """Read-only: runs create and delete datasets, and the workspace's settings page changes them."""

    list_display = ["name", "workspace", "pinned_version"]
    list_filter = ["workspace"]
    search_fields = ["name"]
    fields = ["workspace", "name", "pinned_version", "reported_directions", "admin_directions"]
    ordering = ["name"]


@admin.register(Change)
class ChangeAdmin(ReadOnlyAdmin):
    """Who changed what, across workspaces. The values can hold credentials, so only the workspace's page has them."""

    list_display = ["created_at", "workspace", "author", "object_type", "object_id", "field"]
    list_display_links = None
    fields = ["created_at", "workspace", "author", "object_type", "object_id"]
    list_filter = ["workspace", "object_type"]
    search_fields = ["author", "object_id"]
    list_select_related = ["workspace"]

    def field(self, change: Change) -> str:
        return ".".join(MASKER.mask_names(change.path))
