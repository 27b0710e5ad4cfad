"""Exports a workspace as JSON Lines, which `importers/native.py` reads. docs/recording.md describes the format.

Datasets and runs are restored through their usual write services, and all other records by `restore_records`.
"""

from collections.abc import Iterator
from itertools import batched, starmap

import msgspec

from everdict.core.errors import FieldError
from everdict.core.serialization import convert_value, encode_json
from everdict.core.utils import make_aware
from everdict.db import read_snapshot
from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor, lock_workspace
from scorecards.domain.dataset_rules import decode_roster
from scorecards.domain.validation import encode_attempt_line
from scorecards.models import Change, Dataset, Scorecard
from scorecards.schemas.attempts import AttemptRecord
from scorecards.schemas.datasets import DatasetSettings
from scorecards.schemas.edits import ChangeRecord, ModelSettingsRequest
from scorecards.schemas.export import (
    MAX_BATCH_RECORDS,
    IdempotencyKeyRecord,
    RecordBatch,
    RestoreResponse,
    WorkspaceRecord,
)
from scorecards.schemas.ingest import (
    EXPORT_VERSION,
    AttemptRequest,
    ModelResolution,
    RestoreInfo,
    RunRequest,
)
from scorecards.schemas.runs import RunStatus
from scorecards.services.model_settings import merge_model_settings
from scorecards.services.record_types import RecordType, get_record_types, register_record_type
from scorecards.services.rescoring import rescore_stale_runs
from scorecards.storage.attempts import iterate_attempts
from scorecards.storage.idempotency import save_missing_idempotency_keys
from scorecards.storage.model_settings import load_model_settings, save_model_settings
from scorecards.storage.runs import list_reported_metrics, load_current_header

_RUN_BATCH_SIZE = 100


def export_workspace(workspace: Workspace) -> Iterator[bytes]:
    """Yield the export's lines, without line endings."""
    with read_snapshot():
        yield encode_json({"everdictExport": EXPORT_VERSION})
        for dataset in workspace.datasets.order_by("pk"):
            yield encode_json({"dataset": _to_dataset_settings(dataset)})
            for version, reasons in sorted(dataset.excluded_cases.items()):
                exclusions = DatasetSettings(
                    id=dataset.name, version=version, excluded_cases=dict(sorted(reasons.items()))
                )
                yield encode_json({"dataset": exclusions})
        # In this order, an unfinished replacement follows the run that it would replace.
        scorecard_ids = sorted(workspace.scorecards.values_list("pk", flat=True))
        for batch in batched(scorecard_ids, _RUN_BATCH_SIZE):
            for scorecard in Scorecard.objects.filter(pk__in=batch).order_by("pk"):
                yield encode_json({"run": _to_run_request(scorecard)})
                for record, trace in iterate_attempts(scorecard):
                    yield encode_attempt_line(_to_attempt_request(record, trace))
        for record_type in get_record_types().values():
            for records in batched(record_type.load_records(workspace), MAX_BATCH_RECORDS):
                yield encode_json({"records": {"type": record_type.name, "items": records}})
        yield encode_json({"end": len(scorecard_ids)})


def is_workspace_empty(workspace: Workspace) -> bool:
    """Return whether an export would hold nothing but the workspace's name."""
    return not workspace.datasets.exists() and not any(
        any(record_type.load_records(workspace))
        for record_type in get_record_types().values()
        if record_type.schema is not WorkspaceRecord
    )


def restore_records(actor: Actor, batch: RecordBatch) -> RestoreResponse:
    """Store the records that the workspace lacks. Existing records are never changed."""
    actor.require_role(Role.ADMIN)
    record_types = get_record_types()
    if (record_type := record_types.get(batch.type)) is None:
        raise FieldError("type", f"{batch.type!r} is not one of {', '.join(record_types)}")
    records = [
        convert_value(item, record_type.schema, path=f"items[{index}]") for index, item in enumerate(batch.items)
    ]
    with lock_workspace(actor.workspace):
        created_count = record_type.save_missing_records(actor.workspace, records)
    rescore_stale_runs(actor.workspace)
    return RestoreResponse(created=created_count)


def _to_dataset_settings(dataset: Dataset) -> DatasetSettings:
    admin_rosters = dataset.rosters.filter(by_admin=True).order_by("version")
    return DatasetSettings(
        id=dataset.name,
        pinned_version=dataset.pinned_version or None,
        lower_is_better=dataset.admin_directions,
        rosters={roster.version: [*decode_roster(roster.cases)] for roster in admin_rosters},
    )


def _to_run_request(scorecard: Scorecard) -> RunRequest:
    run = RunRequest(**msgspec.structs.asdict(load_current_header(scorecard)))
    run.created_at, run.source_id = scorecard.created_at, scorecard.source_id
    run.summary = list_reported_metrics(scorecard)
    run.error = scorecard.error if scorecard.status == RunStatus.FAILED else None
    run.restored = RestoreInfo(
        id=scorecard.uuid,
        received_at=scorecard.received_at,
        digest=scorecard.digest,
        running=scorecard.status == RunStatus.RUNNING,
        models=msgspec.convert(scorecard.models, ModelResolution | None),
        origin=scorecard.origin,
        edits=scorecard.edits,
        importer_version=scorecard.importer_version,
    )
    if scorecard.staged:
        previous = Scorecard.objects.visible().filter(workspace_id=scorecard.workspace_id, uuid=scorecard.uuid)
        run.restored.replaces_digest = previous.values_list("digest", flat=True).first()
        run.restored.force_replace = scorecard.force_replace
    return run


def _to_attempt_request(record: AttemptRecord, trace: bytes) -> AttemptRequest:
    list_usage = record.list_price_usage or record.computed_usage  # a restore applies the model settings again
    return AttemptRequest(
        case_id=record.case_id,
        trial=record.trial,
        scores=record.scores or None,
        usage=record.reported_usage,
        failure=record.failure,
        rating=record.rating,
        trace=msgspec.Raw(trace),
        estimated_usd=list_usage.usd if list_usage.estimated else None,
        input_digest=record.input_digest,
        tags=record.tags,
    )


def _load_workspace_name(workspace: Workspace) -> list[WorkspaceRecord]:
    return [WorkspaceRecord(workspace.name)] if workspace.name else []


def _save_missing_workspace_name(workspace: Workspace, records: list[WorkspaceRecord]) -> int:
    unnamed = Workspace.objects.filter(pk=workspace.pk, name="")
    return sum(unnamed.update(name=record.name) for record in records if record.name)


def _load_idempotency_keys(workspace: Workspace) -> Iterator[IdempotencyKeyRecord]:
    keys, last_id = workspace.idempotency_keys.order_by("pk"), 0
    while page := list(keys.filter(pk__gt=last_id)[:MAX_BATCH_RECORDS]):
        yield from (IdempotencyKeyRecord(key.key, key.digest, key.scorecard_uuid) for key in page)
        last_id = page[-1].pk


def _load_model_settings(workspace: Workspace) -> list[ModelSettingsRequest]:
    settings = load_model_settings(workspace.pk)
    return (
        [ModelSettingsRequest({**settings.aliases}, {**settings.prices})] if settings.aliases or settings.prices else []
    )


def _save_missing_model_settings(workspace: Workspace, records: list[ModelSettingsRequest]) -> int:
    stored = settings = load_model_settings(workspace.pk)
    for record in (*records, ModelSettingsRequest({**stored.aliases}, {**stored.prices})):
        settings = merge_model_settings(settings, record)
    if settings != stored:
        save_model_settings(workspace, settings)
    return int(settings != stored)


def _load_changes(workspace: Workspace) -> Iterator[ChangeRecord]:
    fields = ("uuid", *ChangeRecord.__struct_fields__[1:])
    return starmap(ChangeRecord, list(workspace.changes.order_by("pk").values_list(*fields)))


def _save_missing_changes(workspace: Workspace, records: list[ChangeRecord]) -> int:
    stored_ids = set(
        workspace.changes.filter(uuid__in=[record.id for record in records]).values_list("uuid", flat=True)
    )
    changes = []
    for record in {record.id: record for record in records if record.id not in stored_ids}.values():
        record.created_at = make_aware(record.created_at)
        fields = msgspec.structs.asdict(record)
        changes.append(Change(workspace=workspace, uuid=fields.pop("id"), **fields))
    return len(Change.objects.bulk_create(changes))


register_record_type(RecordType("changes", ChangeRecord, _load_changes, _save_missing_changes))
register_record_type(
    RecordType("modelSettings", ModelSettingsRequest, _load_model_settings, _save_missing_model_settings)
)
register_record_type(RecordType("workspace", WorkspaceRecord, _load_workspace_name, _save_missing_workspace_name))
register_record_type(
    RecordType("idempotencyKeys", IdempotencyKeyRecord, _load_idempotency_keys, save_missing_idempotency_keys)
)
