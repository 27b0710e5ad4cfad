"""Reads and writes a workspace's model settings."""

from functools import lru_cache
from itertools import batched

from django.db.models import Q

from everdict.core.serialization import decode_json
from everdict.db import MAX_IN_LIST_SIZE, fetch_rows
from everdict.workspaces.models import Workspace
from scorecards.conf import get_model_resolver
from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.model_settings import ModelRules, build_model_rules
from scorecards.models import ModelSettings, Repricing
from scorecards.schemas.edits import ModelSettingsResponse
from scorecards.schemas.runs import RunStatus

_SETTINGS_SQL = "SELECT settings FROM scorecards_modelsettings WHERE workspace_id = %s"


def load_model_settings(workspace_id: int) -> ModelSettingsResponse:
    return decode_json(_load_json(workspace_id), ModelSettingsResponse)


def load_model_rules(workspace_id: int) -> ModelRules:
    return _build_rules(_load_json(workspace_id), get_model_resolver())


def load_model_resolver(workspace: Workspace) -> ModelResolver:
    return load_model_rules(workspace.pk).resolver


def _load_json(workspace_id: int) -> str:
    rows = fetch_rows(_SETTINGS_SQL, [workspace_id])
    return str(rows[0][0]) if rows else "{}"


@lru_cache(maxsize=64)
def _build_rules(settings_json: str, base_resolver: ModelResolver) -> ModelRules:
    return build_model_rules(decode_json(settings_json, ModelSettingsResponse), base_resolver)


def save_model_settings(workspace: Workspace, settings: ModelSettingsResponse) -> None:
    """Store `settings`, and request the rescoring of the runs that they affect. The caller holds the workspace lock."""
    old_rules, new_rules = load_model_rules(workspace.pk), build_model_rules(settings, get_model_resolver())
    ModelSettings.objects.update_or_create(workspace=workspace, defaults={"settings": settings})
    runs = workspace.scorecards.filter(repricing=Repricing.NONE)
    rows = runs.values_list("pk", "declared_model", "judge_model", "models", "usage_models").iterator()
    is_affected = lru_cache(None)(lambda models: old_rules.differs_for(new_rules, filter(None, models)))
    affected_ids = [
        pk
        for pk, declared_model, judge_model, resolution, usage_models in rows
        if is_affected((declared_model, judge_model, *(resolution or {}).get("observed", ()), *usage_models))
    ]
    for batch in batched(affected_ids, MAX_IN_LIST_SIZE):
        runs.filter(pk__in=batch).update(repricing=Repricing.PRIVATE)
    # The models of these runs are not known.
    runs.filter(Q(status=RunStatus.RUNNING) | Q(models__isnull=True)).update(repricing=Repricing.PRIVATE)
    stale_datasets = workspace.scorecards.exclude(repricing=Repricing.NONE).values("dataset")
    workspace.datasets.filter(name__in=stale_datasets).update(needs_rescoring=True)
