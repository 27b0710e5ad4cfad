"""Reads and changes a workspace's model aliases and private prices."""

import msgspec

from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor, lock_workspace
from scorecards.domain.edits import list_differences
from scorecards.schemas.edits import ModelSettingsRequest, ModelSettingsResponse
from scorecards.services.rescoring import rescore_stale_runs
from scorecards.storage.changes import save_changes
from scorecards.storage.model_settings import load_model_settings, save_model_settings


def get_model_settings(workspace: Workspace) -> ModelSettingsResponse:
    return load_model_settings(workspace.pk)


def update_model_settings(
    actor: Actor, request: ModelSettingsRequest, *, replace: bool = False
) -> ModelSettingsResponse:
    """With `replace`, the aliases and prices that `request` omits are removed."""
    actor.require_role(Role.ADMIN)
    with lock_workspace(actor.workspace):
        old_settings = load_model_settings(actor.workspace.pk)
        settings = merge_model_settings(ModelSettingsResponse() if replace else old_settings, request)
        differences = list(list_differences(msgspec.to_builtins(old_settings), msgspec.to_builtins(settings), 2))
        if differences:
            save_model_settings(actor.workspace, settings)
            save_changes(actor, "models", [("", difference) for difference in differences])
    rescore_stale_runs(actor.workspace)
    return settings


def merge_model_settings(settings: ModelSettingsResponse, request: ModelSettingsRequest) -> ModelSettingsResponse:
    return ModelSettingsResponse(
        aliases=_merge_items(settings.aliases, request.aliases), prices=_merge_items(settings.prices, request.prices)
    )


def _merge_items[T](items: dict[str, T], updates: dict[str, T | None]) -> dict[str, T]:
    merged = {**items, **updates}
    return {name: value for name in sorted(merged) if (value := merged[name]) is not None}
