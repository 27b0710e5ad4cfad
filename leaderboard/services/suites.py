"""Stores suites, and resolves the datasets that a query across datasets selects."""

from collections.abc import Sequence
from difflib import get_close_matches

import msgspec

from everdict.core.errors import ConflictError, FieldError, NotFoundError
from everdict.core.utils import split_version
from everdict.workspaces.models import Role, Workspace
from everdict.workspaces.services.access import Actor, lock_workspace
from leaderboard.domain.suites import validate_entries
from leaderboard.models import Suite
from leaderboard.schemas.suites import SuiteEntry, SuiteListResponse, SuiteRequest, SuiteResponse, SuiteUpdateRequest


def resolve_datasets(workspace: Workspace, suite_name: str | None, dataset_ids: Sequence[str]) -> list[SuiteEntry]:
    """Return the entries of a suite, or entries of equal weight for `dataset_ids`, each `id` or `id@version`.

    The list is empty if neither is given. An entry's dataset need not exist.
    """
    if suite_name and dataset_ids:
        raise FieldError("suite", "cannot be combined with dataset")
    if suite_name:
        return get_entries(get_suite_model(workspace, suite_name))
    entries = _split_versions(workspace, [SuiteEntry(name) for name in dict.fromkeys(dataset_ids)])
    validate_entries(entries, "dataset")
    return entries


def list_suites(workspace: Workspace) -> SuiteListResponse:
    return SuiteListResponse(results=[_to_response(suite) for suite in workspace.suites.order_by("name")])


def get_suite(workspace: Workspace, name_or_id: str) -> SuiteResponse:
    return _to_response(get_suite_model(workspace, name_or_id))


def save_suite(
    actor: Actor, request: SuiteRequest | SuiteUpdateRequest, name_or_id: str | None = None
) -> SuiteResponse:
    """Create a suite, or set the fields of `request` on the one that `name_or_id` identifies."""
    actor.require_role(Role.MEMBER)
    workspace = actor.workspace
    with lock_workspace(workspace):
        suite = get_suite_model(workspace, name_or_id) if name_or_id else Suite(workspace=workspace)
        if request.name is not msgspec.UNSET:
            suite.name = request.name.strip()
        if not suite.name:
            raise FieldError("name", "must not be blank")
        if workspace.suites.filter(name=suite.name).exclude(pk=suite.pk).exists():
            raise ConflictError(f"a suite named {suite.name!r} already exists", field="name")
        if request.datasets is not msgspec.UNSET:
            entries = _split_versions(workspace, request.datasets)
            validate_entries(entries, "datasets")
            suite.datasets = msgspec.to_builtins(entries)
        suite.save()
    return _to_response(suite)


def delete_suite(actor: Actor, name_or_id: str) -> None:
    actor.require_role(Role.MEMBER)
    with lock_workspace(actor.workspace):
        get_suite_model(actor.workspace, name_or_id).delete()


def get_suite_model(workspace: Workspace, name_or_id: str) -> Suite:
    suites_by_name = {suite.name: suite for suite in workspace.suites.all()}
    suites_by_id = {str(suite.uuid): suite for suite in suites_by_name.values()}
    if suite := suites_by_id.get(name_or_id) or suites_by_name.get(name_or_id):
        return suite
    similar_names = get_close_matches(name_or_id, suites_by_name, cutoff=0.4)
    suggestion = f"; the closest names are: {', '.join(similar_names)}" if similar_names else ""
    raise NotFoundError(f"suite {name_or_id!r} not found{suggestion}")


def get_entries(suite: Suite) -> list[SuiteEntry]:
    return msgspec.convert(suite.datasets, list[SuiteEntry])


def _split_versions(workspace: Workspace, entries: Sequence[SuiteEntry]) -> list[SuiteEntry]:
    """Read an id as `id@version`, unless the entry has a version or a stored dataset has that exact name."""

    def split_entry(entry: SuiteEntry) -> SuiteEntry:
        name, version = split_version(entry.id)
        if version is None or entry.version or workspace.datasets.filter(name=entry.id).exists():
            return entry
        return msgspec.structs.replace(entry, id=name, version=version)

    return list(map(split_entry, entries))


def _to_response(suite: Suite) -> SuiteResponse:
    return SuiteResponse(id=suite.uuid, name=suite.name, datasets=get_entries(suite), created_at=suite.created_at)
