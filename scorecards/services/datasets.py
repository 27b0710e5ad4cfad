"""Lists datasets and changes their settings."""

from collections import defaultdict

from django.db.models import Count, Max, Sum
from msgspec import UNSET, structs

from everdict.core.errors import ConflictError, FieldError, NotFoundError
from everdict.core.formatting import format_quantity
from everdict.core.masking import Masker, has_placeholder
from everdict.core.serialization import parse_json
from everdict.db import read_snapshot
from everdict.masking import MASKER
from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor, lock_workspace
from scorecards.domain.dataset_rules import decode_roster, merge_directions
from scorecards.domain.edits import list_differences
from scorecards.domain.validation import normalize_roster, validate_dataset_version
from scorecards.models import Dataset, Roster, RunGroup
from scorecards.schemas.datasets import (
    DatasetDetailResponse,
    DatasetListResponse,
    DatasetResponse,
    DatasetSettings,
    DatasetUpdateRequest,
    DatasetVersionInfo,
)
from scorecards.schemas.ingest import UNVERSIONED
from scorecards.schemas.runs import RunStatus
from scorecards.services.rescoring import rescore_stale_runs
from scorecards.storage.changes import save_changes
from scorecards.storage.dataset_rules import (
    clear_roster,
    list_case_ids,
    refresh_dataset_rules,
    save_excluded_cases,
    save_roster,
)


def list_dataset_names(workspace: Workspace) -> list[str]:
    return sorted(workspace.datasets.values_list("name", flat=True))


def find_latest_dataset_name(workspace: Workspace) -> str | None:
    """Return the dataset of the newest run that succeeded."""
    succeeded = workspace.scorecards.filter(status=RunStatus.SUCCEEDED, hidden=False).order_by("-created_at", "-pk")
    return succeeded.values_list("dataset", flat=True).first()


def list_datasets(workspace: Workspace, name: str | None = None) -> DatasetListResponse:
    datasets = workspace.datasets.all() if name is None else workspace.datasets.filter(name=name)
    version_totals = (
        RunGroup.objects.filter(dataset__in=datasets)
        .values_list("dataset_id", "dataset_version")
        .annotate(Sum("run_count"), Count("pk"), newest=Max("newest_at"))
        .order_by("newest")
    )
    rosters = Roster.objects.filter(dataset__in=datasets).values_list("dataset_id", "version", "size")
    versions: defaultdict[int, dict[str, DatasetVersionInfo]] = defaultdict(dict)
    with read_snapshot():
        for dataset_id, version, run_count, group_count, _ in version_totals:
            versions[dataset_id][version] = DatasetVersionInfo(version=version, runs=run_count, groups=group_count)
        for dataset_id, version, size in rosters:
            versions[dataset_id].setdefault(version, DatasetVersionInfo(version=version)).roster_size = size
        for dataset in datasets:
            for version, reasons in dataset.excluded_cases.items():
                info = versions[dataset.pk].setdefault(version, DatasetVersionInfo(version=version))
                info.excluded_cases = {
                    MASKER.mask_name(case_id): MASKER.mask_text(reasons[case_id]) for case_id in sorted(reasons)
                }
        results = [
            DatasetResponse(
                id=dataset.name,
                pinned_version=dataset.pinned_version or None,
                lower_is_better=merge_directions(dataset.reported_directions, dataset.admin_directions),
                versions=list(versions[dataset.pk].values()),
            )
            for dataset in datasets
        ]
    return DatasetListResponse(results=sorted(results, key=lambda result: result.id))


def get_dataset(workspace: Workspace, name: str, masker: Masker = MASKER) -> DatasetDetailResponse:
    with read_snapshot():
        dataset = _get_dataset_model(workspace, name)
        (overview,) = list_datasets(workspace, name).results
        metric_lists = dataset.groups.values_list("metrics", flat=True).distinct()
        return DatasetDetailResponse(
            **structs.asdict(overview),
            metrics=sorted({metric for text in metric_lists for metric in parse_json(text)}),
            rosters={
                roster.version: masker.mask_names(decode_roster(roster.cases)) for roster in dataset.rosters.all()
            },
        )


def update_dataset(actor: Actor, name: str, request: DatasetUpdateRequest) -> DatasetDetailResponse:
    actor.require_role(Role.ADMIN)
    with lock_workspace(actor.workspace):
        dataset = _get_dataset_model(actor.workspace, name)
        old_settings = _describe_settings(dataset)
        _apply_update(dataset, _resolve_exclusions(dataset, request) if request.excluded_cases else request)
        differences = list_differences(old_settings, _describe_settings(dataset))
        save_changes(actor, "dataset", [(name, difference) for difference in differences])
    rescore_stale_runs(actor.workspace)
    return get_dataset(actor.workspace, name)


def define_dataset(actor: Actor, settings: DatasetSettings) -> DatasetDetailResponse:
    """Create a dataset before its runs exist. For an existing dataset, apply only the settings that it lacks."""
    actor.require_role(Role.ADMIN)
    with lock_workspace(actor.workspace):
        dataset, _ = actor.workspace.datasets.get_or_create(name=settings.id)
        roster_versions = set(dataset.rosters.values_list("version", flat=True))
        missing_settings = DatasetUpdateRequest(
            pinned_version=dataset.pinned_version or settings.pinned_version,
            lower_is_better=settings.lower_is_better | dataset.admin_directions,
            rosters={version: cases for version, cases in settings.rosters.items() if version not in roster_versions},
        )
        if settings.excluded_cases:
            missing_settings.version = _select_version(dataset, settings.version or settings.pinned_version or None)
            stored_reasons = dataset.excluded_cases.get(missing_settings.version, {})
            missing_settings.excluded_cases = settings.excluded_cases | stored_reasons
        _apply_update(dataset, missing_settings)
    rescore_stale_runs(actor.workspace)
    return get_dataset(actor.workspace, settings.id)


def has_runs(workspace: Workspace, name: str) -> bool:
    """Hidden, failed and unfinished runs count too."""
    return workspace.scorecards.filter(dataset=name).exists()


def delete_dataset(actor: Actor, name: str) -> None:
    """Delete a dataset that has no runs, with its settings and its shared URL."""
    actor.require_role(Role.ADMIN)
    with lock_workspace(actor.workspace):
        dataset = _get_dataset_model(actor.workspace, name)
        if has_runs(actor.workspace, name):
            raise ConflictError(f"dataset {name!r} has runs; delete them first, including hidden and unfinished ones")
        dataset.delete()


def _get_dataset_model(workspace: Workspace, name: str) -> Dataset:
    dataset = workspace.datasets.filter(name=name).first() if "\0" not in name else None
    if dataset is None:
        raise NotFoundError(f"dataset {name!r} not found")
    return dataset


def _apply_update(dataset: Dataset, request: DatasetUpdateRequest) -> None:
    if request.pinned_version is not UNSET:
        validate_dataset_version("pinnedVersion", request.pinned_version)
        dataset.pinned_version = request.pinned_version or ""
    directions = dataset.admin_directions | request.lower_is_better
    dataset.admin_directions = {metric: is_lower for metric, is_lower in directions.items() if is_lower is not None}
    dataset.save()
    for version, case_ids in request.rosters.items():
        validate_dataset_version("rosters", version)
        if case_ids is None:
            clear_roster(dataset, version)
        else:
            roster = _unmask_roster(dataset, normalize_roster("rosters", case_ids))
            save_roster(dataset, version, roster, by_admin=True)
    if request.excluded_cases and request.version:
        reasons = dataset.excluded_cases.get(request.version, {}) | request.excluded_cases
        save_excluded_cases(dataset, request.version, {case_id: text for case_id, text in reasons.items() if text})
    refresh_dataset_rules(dataset)


def _describe_settings(dataset: Dataset) -> dict[str, object]:
    """Return an admin's settings under their REST names. A roster is too long to record, so it is summarized."""
    rosters = dataset.rosters.values_list("version", "size", "digest")
    return {
        "pinnedVersion": dataset.pinned_version or None,
        "lowerIsBetter": dataset.admin_directions,
        "excludedCases": dataset.excluded_cases,
        "rosters": {version: f"{format_quantity(size, 'case')} (#{digest[:6]})" for version, size, digest in rosters},
    }


def _select_version(dataset: Dataset, version: str | None) -> str:
    if version := version or dataset.pinned_version:
        validate_dataset_version("version", version)
        return version
    versions = {*dataset.groups.values_list("dataset_version", flat=True), *dataset.excluded_cases}
    if len(versions) > 1:
        raise FieldError("version", f"is required, because the dataset has several: {', '.join(sorted(versions))}")
    return next(iter(versions), UNVERSIONED)


def _resolve_exclusions(dataset: Dataset, request: DatasetUpdateRequest) -> DatasetUpdateRequest:
    """Return `request` with its version and unmasked case ids. Reject an unknown id, which is probably misspelled."""
    version = _select_version(dataset, request.version)
    known_ids = [*list_case_ids(dataset, version), *dataset.excluded_cases.get(version, ())]
    case_ids = MASKER.unmask_names(request.excluded_cases, known_ids)
    reasons = dict(zip(case_ids, request.excluded_cases.values(), strict=True))
    if unknown_ids := {case_id for case_id, reason in reasons.items() if reason}.difference(known_ids):
        raise FieldError("excludedCases", f"no run or roster of version {version} has the case {min(unknown_ids)!r}")
    return structs.replace(request, version=version, excluded_cases=reasons)


def _unmask_roster(dataset: Dataset, case_ids: list[str]) -> list[str]:
    """Restore the masked ids of a roster that was read, edited and sent back."""
    if not has_placeholder(case_ids):
        return case_ids
    stored_ids = [case_id for roster in dataset.rosters.all() for case_id in decode_roster(roster.cases)]
    unmasked_ids = set(MASKER.unmask_names(case_ids, stored_ids))
    if unknown_ids := set(filter(has_placeholder, unmasked_ids)).difference(stored_ids):
        raise FieldError("rosters", f"case {min(unknown_ids)!r} is masked and is on no roster; send the original id")
    return sorted(unmasked_ids)
