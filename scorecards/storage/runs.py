"""Reads and writes scorecards. Callers of the functions that write hold the workspace lock."""

import copy
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import msgspec
from django.db.models import QuerySet
from django.utils import timezone

from everdict.core.errors import NotFoundError
from everdict.core.masking import Masker
from everdict.core.utils import make_aware, to_text
from everdict.db import RowReader
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from scorecards.domain.attempts import PreparedAttempt, is_multi_model
from scorecards.domain.blobs import BLAMES_BLOB, encode_header
from scorecards.domain.masking import mask_run_controls, mask_summaries
from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.scoring import ScoredRun, ScoringContext
from scorecards.models import Repricing, Scorecard
from scorecards.schemas.ingest import UNVERSIONED, Blame, ModelResolution, ReportedMetric, RunHeader
from scorecards.schemas.runs import DatasetRef, HarnessInfo, IngestParams, MetricSummary, RunResponse, RunStatus
from scorecards.storage.attempts import delete_attempts, save_attempts
from scorecards.storage.blobs import load_header, save_blobs
from scorecards.storage.dataset_rules import delete_unused_datasets, get_or_create_dataset, refresh_dataset_rules
from scorecards.storage.groups import add_runs, get_or_create_group, is_in_current_group, move_runs
from scorecards.storage.idempotency import filter_live_run_keys


class ScorecardValues(NamedTuple):
    """The columns that `RunResponse` needs. Loading these is faster than building model instances."""

    id: int
    uuid: UUID
    group_id: int | None
    attempt_keys_hash: str
    dataset: str
    dataset_version: str
    dataset_size: int | None
    harness_id: str
    harness_version: str
    variant: str
    declared_model: str
    model_key: str
    is_multi_model: bool
    status: str
    created_at: datetime
    received_at: datetime
    case_count: int
    off_roster_case_count: int
    attempt_count: int
    summary_only: bool
    headline: str
    judge_model: str
    orchestrator: str
    controls: dict[str, str]
    source_id: str | None
    error: str
    models: dict[str, Any] | None
    summary: list[MetricSummary]
    failure_counts: dict[Blame, int]
    importer_version: int
    metadata: dict[str, str]
    note: str
    hidden: bool
    stopped_early: bool


SCORECARD_READER = RowReader(Scorecard, ScorecardValues)


def load_scorecard_values(queryset: QuerySet[Scorecard]) -> list[ScorecardValues]:
    ids = list(queryset.values_list("pk", flat=True))
    by_id = {values.id: values for values in SCORECARD_READER.fetch_in("id", ids)}
    return [by_id[pk] for pk in ids if pk in by_id]  # outside a snapshot, a run can be deleted in between


def get_scorecard(workspace: Workspace, run_id: UUID) -> Scorecard:
    try:
        return Scorecard.objects.visible_in(workspace).get(uuid=run_id)
    except Scorecard.DoesNotExist:
        raise NotFoundError(f"scorecard {run_id} not found", id=str(run_id)) from None


def to_run_response(scorecard: Scorecard | ScorecardValues, masker: Masker = MASKER) -> RunResponse:
    return RunResponse(
        id=scorecard.uuid,
        dataset=DatasetRef(id=scorecard.dataset, version=scorecard.dataset_version, size=scorecard.dataset_size),
        harness=HarnessInfo(
            id=scorecard.harness_id,
            version=scorecard.harness_version,
            variant=scorecard.variant or None,
            model=scorecard.declared_model or None,
            multi_model=scorecard.is_multi_model,
        ),
        status=RunStatus(scorecard.status),
        created_at=scorecard.created_at.astimezone(UTC),
        received_at=scorecard.received_at.astimezone(UTC),
        cases=scorecard.case_count,
        attempts=scorecard.attempt_count,
        summary_only=scorecard.summary_only,
        headline=scorecard.headline or None,
        judge_model=scorecard.judge_model or None,
        orchestrator=masker.mask_name(scorecard.orchestrator),
        controls=mask_run_controls(scorecard.controls, masker),
        source_id=scorecard.source_id,
        error=masker.mask_text(scorecard.error) if scorecard.status == RunStatus.FAILED else None,
        models=msgspec.convert(scorecard.models, ModelResolution) if scorecard.models else None,
        summary=mask_summaries(scorecard.summary, masker),
        off_roster_cases=scorecard.off_roster_case_count,
        failures=scorecard.failure_counts,
        importer_version=scorecard.importer_version,
        metadata=mask_run_controls(scorecard.metadata, masker) if scorecard.metadata else {},
        note=masker.mask_text(scorecard.note) if scorecard.note else None,
        hidden=scorecard.hidden,
        stopped_early=scorecard.stopped_early,
    )


def build_scorecard(
    workspace: Workspace,
    owner: str,
    header: RunHeader,
    digest: str,
    previous: Scorecard | None,
    params: IngestParams,
    now: datetime | None = None,
) -> Scorecard:
    """Return an unsaved running scorecard. It inherits the id, owner and default timestamp of the run it replaces."""
    restored, now = header.restored, now or timezone.now()
    default_uuid = restored.id if restored else uuid4()
    return Scorecard(
        workspace=workspace,
        uuid=previous.uuid if previous else default_uuid,
        status=RunStatus.RUNNING,
        owner=previous.owner if previous else owner,
        created_at=make_aware(header.created_at or (previous.created_at if previous else now)),
        received_at=make_aware(restored.received_at if restored else now),
        force_replace=restored.force_replace if restored else params.replace,
        source_id=header.source_id,
        origin=restored.origin if restored else params.origin,
        importer_version=restored.importer_version if restored else params.importer_version,
        digest=restored.digest if restored else digest,
        edits=restored.edits if restored else (previous.edits if previous else {}),
        dataset_size=header.dataset.size,
        judge_model=header.judge_model or "",
        orchestrator=header.orchestrator or "one-shot",
        controls={name: to_text(value) for name, value in (header.controls or {}).items()},
        headline=header.headline or "",
        **build_editable_columns(header),
    )


def build_editable_columns(header: RunHeader) -> dict[str, Any]:
    return {
        "dataset": header.dataset.id,
        "dataset_version": header.dataset.version or UNVERSIONED,
        "harness_id": header.harness.id,
        "harness_version": header.harness.version or UNVERSIONED,
        "variant": header.harness.variant or "",
        "is_multi_model": is_multi_model(header.harness),
        "declared_model": header.harness.model or "",
        "metadata": header.metadata or {},
        "note": header.note or "",
        "hidden": bool(header.hidden),
    }


def load_current_header(scorecard: Scorecard) -> RunHeader:
    """Return the stored header, with the changes that were made to the run after it was opened."""
    header = load_header(scorecard)
    header.headline = scorecard.headline or None
    if scorecard.status == RunStatus.SUCCEEDED and not scorecard.roster_digest:
        header.dataset.cases = None  # an admin cleared the roster that the run declared
    return header


def list_reported_metrics(scorecard: Scorecard) -> list[ReportedMetric] | None:
    """Return the `summary` that a summary-only run was submitted with."""
    if not scorecard.summary_only:
        return None
    directions = scorecard.reported_directions
    return [
        ReportedMetric(summary.metric, summary.count, summary.mean, summary.pass_rate, directions.get(summary.metric))
        for summary in scorecard.summary
    ]


def _build_score_fields(scorecard: Scorecard, scored_run: ScoredRun, resolver: ModelResolver) -> dict[str, Any]:
    models = scored_run.models
    return {
        "status": scored_run.status,
        "error": scored_run.error,
        "summary": scored_run.summary,
        "headline": scored_run.headline or "",
        "case_count": scored_run.case_count,
        "off_roster_case_count": scored_run.off_roster_case_count,
        "attempt_count": scored_run.attempt_count,
        "failure_counts": scored_run.failure_counts,
        "needs_rescoring": False,
        "summary_only": scored_run.summary_only,
        "stopped_early": scored_run.stopped_early,
        "usage_by_model": scored_run.usage_by_model,
        "usage_models": scored_run.usage_models,
        "attempt_keys_hash": scored_run.attempt_keys_hash,
        "reported_directions": scored_run.reported_directions,
        "lower_is_better_metrics": scored_run.lower_is_better_metrics,
        "scored_roster_digest": scored_run.scored_roster_digest,
        "models": msgspec.to_builtins(models),
        "model_key": resolver.get_key(models.primary) if models and not scorecard.is_multi_model else "",
    }


def set_scores(scorecard: Scorecard, scored_run: ScoredRun, resolver: ModelResolver) -> None:
    for name, value in _build_score_fields(scorecard, scored_run, resolver).items():
        setattr(scorecard, name, value)


def has_current_scores(scorecard: Scorecard, scored_run: ScoredRun, resolver: ModelResolver) -> bool:
    """Return whether saving `scored_run` would change nothing."""
    fields = _build_score_fields(scorecard, scored_run, resolver)
    if not scored_run.blobs.get(BLAMES_BLOB):  # without failures, directions have no effect on stored scores
        del fields["lower_is_better_metrics"]
    is_unchanged = all(getattr(scorecard, name) == value for name, value in fields.items())
    return is_unchanged and not scorecard.repricing and is_in_current_group(scorecard, resolver)


def save_run(
    scorecard: Scorecard,
    scored_run: ScoredRun,
    context: ScoringContext,
    *,
    new_attempts: Sequence[PreparedAttempt] = (),
    replaces: Iterable[Scorecard | None] = (),
) -> bool:
    """Store a finished run: its scorecard, blobs, attempts, group and dataset rules.

    `scorecard` is unsaved or running. The runs in `replaces` are deleted, and must have been read under the lock.
    Returns whether the dataset's rules changed so that runs need rescoring.
    """
    replaced = list(filter(None, replaces))
    _delete_records(replaced)
    scorecard.staged, scorecard.roster_digest = False, scored_run.declared_roster_digest
    dataset_id = context.rules.dataset_id or get_or_create_dataset(scorecard).pk
    _write_scores(scorecard, scored_run, dataset_id, context.model_resolver, new_attempts)
    if scorecard.group:
        add_runs(scorecard.group, [scorecard])
    rule_sources = [run for run in replaced if run.declares_rules]
    if scorecard.declares_rules and context.rules.is_changed_by(scorecard.reported_directions, scorecard.roster_digest):
        rule_sources.append(scorecard)
    if scorecard.repricing:  # the model settings changed while it was running
        rule_sources.append(scorecard)
    needs_rescoring = _refresh_rules(scorecard.workspace, rule_sources)
    if other_datasets := {run.dataset for run in replaced} - {scorecard.dataset}:
        delete_unused_datasets(scorecard.workspace, other_datasets)
    return needs_rescoring


def save_rescored_runs(updates: Sequence[tuple[Scorecard, ScoredRun]], resolver: ModelResolver) -> None:
    """Store new scores for finished runs, and update each affected group once."""
    previous_states = [copy.copy(scorecard) for scorecard, _ in updates]
    for scorecard, scored_run in updates:
        scorecard.repricing = Repricing.NONE
        _write_scores(scorecard, scored_run, scorecard.group.dataset_id if scorecard.group else None, resolver)
    move_runs(previous_states, [scorecard for scorecard, _ in updates])


def _write_scores(
    scorecard: Scorecard,
    scored_run: ScoredRun,
    dataset_id: int | None,
    resolver: ModelResolver,
    new_attempts: Sequence[PreparedAttempt] = (),
) -> None:
    set_scores(scorecard, scored_run, resolver)
    if dataset_id and scored_run.status == RunStatus.SUCCEEDED:
        scorecard.group = get_or_create_group(dataset_id, scorecard, resolver)
    if scorecard.pk:
        scorecard.blobs.all().delete()
        delete_attempts(scorecard, scored_run.removed_case_ids)
    scorecard.save()
    save_blobs(scorecard, scored_run.blobs)
    save_attempts(scorecard, [*new_attempts, *scored_run.added_attempts])


def save_live_run(scorecard: Scorecard, header: RunHeader) -> None:
    get_or_create_dataset(scorecard)
    scorecard.save()
    save_blobs(scorecard, encode_header(header))


def save_live_attempts(scorecard: Scorecard, attempts: Sequence[PreparedAttempt]) -> None:
    """Store appended attempts, and the fields of `scorecard` that an append changes."""
    scorecard.save(update_fields=["attempt_count", "case_count", "summary", "reported_directions"])
    save_attempts(scorecard, attempts)


def save_import_details(scorecard: Scorecard, origin: str | None, importer_version: int) -> None:
    Scorecard.objects.filter(pk=scorecard.pk).update(origin=origin, importer_version=importer_version)


def discard_live_run(scorecard: Scorecard) -> None:
    filter_live_run_keys(scorecard).delete()
    _delete_records([scorecard])


def detach_staged_run(scorecard: Scorecard) -> None:
    """Give a staged run its own identity, so that saving it replaces nothing."""
    new_uuid = uuid4()
    filter_live_run_keys(scorecard).update(scorecard_uuid=new_uuid)
    scorecard.uuid, scorecard.source_id, scorecard.origin = new_uuid, None, None


def delete_scorecards(workspace: Workspace, scorecards: Sequence[Scorecard]) -> bool:
    """Return whether a dataset's rules changed so that the remaining runs need rescoring."""
    _delete_records(scorecards)
    return _refresh_rules(workspace, [scorecard for scorecard in scorecards if scorecard.declares_rules])


def _delete_records(scorecards: Sequence[Scorecard]) -> None:
    if scorecards:
        Scorecard.objects.filter(pk__in=[scorecard.pk for scorecard in scorecards]).delete()
        move_runs(removed=scorecards)


def _refresh_rules(workspace: Workspace, rule_sources: Sequence[Scorecard]) -> bool:
    if not rule_sources:
        return False
    datasets = workspace.datasets.filter(name__in={scorecard.dataset for scorecard in rule_sources})
    return [refresh_dataset_rules(dataset) for dataset in datasets].count(True) > 0
