"""Adds experiments and suites to a workspace's export."""

from collections.abc import Iterator
from datetime import datetime

import msgspec
from django.db.models import Q

from everdict.core.errors import FieldError
from everdict.core.utils import make_aware
from everdict.workspaces.models import Workspace
from leaderboard.domain.suites import validate_entries
from leaderboard.schemas.experiments import ArmSpec
from leaderboard.schemas.export import ExperimentRecord, SuiteRecord
from leaderboard.services.suites import get_entries
from scorecards.services.record_types import RecordType, register_record_type


def _load_experiments(workspace: Workspace) -> Iterator[ExperimentRecord]:
    for experiment in workspace.experiments.order_by("pk"):
        yield ExperimentRecord(
            id=experiment.uuid,
            created_at=experiment.created_at,
            name=experiment.name,
            dataset=experiment.dataset,
            dataset_version=experiment.dataset_version,
            metric=experiment.metric,
            arms=msgspec.convert(experiment.arms, list[ArmSpec]),
            controls=experiment.controls,
        )


def _save_missing_experiments(workspace: Workspace, records: list[ExperimentRecord]) -> int:
    created_count = 0
    for index, record in enumerate(records):
        created_at = _validate_created_at(record.created_at, index)
        fields = {
            "name": record.name,
            "dataset": record.dataset,
            "dataset_version": record.dataset_version,
            "metric": record.metric,
            "arms": msgspec.to_builtins(record.arms),
            "controls": record.controls,
        }
        experiment, is_created = workspace.experiments.get_or_create(uuid=record.id, defaults=fields)
        if is_created:
            experiment.created_at = created_at  # `auto_now_add` overrides it on insert
            experiment.save(update_fields=["created_at"])
            created_count += 1
    return created_count


def _load_suites(workspace: Workspace) -> Iterator[SuiteRecord]:
    for suite in workspace.suites.order_by("pk"):
        yield SuiteRecord(id=suite.uuid, created_at=suite.created_at, name=suite.name, datasets=get_entries(suite))


def _save_missing_suites(workspace: Workspace, records: list[SuiteRecord]) -> int:
    """A stored suite with the record's id or name is kept."""
    created_count = 0
    for index, record in enumerate(records):
        created_at = _validate_created_at(record.created_at, index)
        validate_entries(record.datasets, f"items[{index}].datasets")
        if not workspace.suites.filter(Q(uuid=record.id) | Q(name=record.name)).exists():
            entries = msgspec.to_builtins(record.datasets)
            suite = workspace.suites.create(uuid=record.id, name=record.name, datasets=entries)
            workspace.suites.filter(pk=suite.pk).update(created_at=created_at)
            created_count += 1
    return created_count


def _validate_created_at(created_at: datetime, index: int) -> datetime:
    if not 1970 <= created_at.year < 9999:
        raise FieldError(f"items[{index}].createdAt", "must be between the years 1970 and 9998")
    return make_aware(created_at)


register_record_type(RecordType("experiments", ExperimentRecord, _load_experiments, _save_missing_experiments))
register_record_type(RecordType("suites", SuiteRecord, _load_suites, _save_missing_suites))
