"""Publishes a dataset's leaderboard and metrics, or a suite's overview, at a secret URL."""

from collections.abc import Collection
from dataclasses import dataclass

from everdict.core.errors import ConflictError, NotFoundError
from everdict.workspaces.models import Role
from everdict.workspaces.services.access import Actor, lock_workspace
from leaderboard.models import Share, Suite, SuiteShare
from leaderboard.schemas.suites import SuiteEntry
from leaderboard.services.suites import get_entries, get_suite_model
from scorecards.models import Dataset

_NOT_FOUND_MESSAGE = "this shared URL does not exist or was revoked"


@dataclass(frozen=True)
class SuitePreview:
    """What publishing a suite would make public: those of its datasets that exist."""

    suite: Suite
    datasets: list[Dataset]
    share: SuiteShare | None

    @property
    def entries(self) -> list[SuiteEntry]:
        return _select_entries(self.suite, {dataset.name for dataset in self.datasets})

    @property
    def is_published(self) -> bool:
        return self.share is not None and list_public_entries(self.share) == self.entries


def list_shares(actor: Actor) -> list[Share]:
    """Only an admin may list shares, because each one contains its secret."""
    actor.require_role(Role.ADMIN)
    return list(actor.workspace.shares.select_related("dataset").order_by("pk"))


def get_share(secret: str) -> Share:
    try:
        return Share.objects.select_related("workspace", "dataset").get(secret=secret)
    except Share.DoesNotExist:
        raise NotFoundError(_NOT_FOUND_MESSAGE) from None


def get_dataset_to_share(actor: Actor, dataset_name: str) -> tuple[Dataset, Share | None]:
    """Return the dataset, and its share if it has one."""
    actor.require_role(Role.ADMIN)
    dataset = actor.workspace.datasets.filter(name=dataset_name).first() if "\0" not in dataset_name else None
    if dataset is None:
        raise NotFoundError(f"dataset {dataset_name!r} not found")
    return dataset, Share.objects.filter(dataset=dataset).first()


def create_share(actor: Actor, dataset_name: str, previewed_dataset_id: int) -> Share:
    """Publish the dataset that the admin previewed. Return the existing share if it already has one."""
    with lock_workspace(actor.workspace):
        dataset, share = get_dataset_to_share(actor, dataset_name)
        if dataset.pk != previewed_dataset_id:
            raise ConflictError(f"dataset {dataset_name!r} is not the one that you previewed; preview it again")
        return share or actor.workspace.shares.create(dataset=dataset)


def revoke_share(actor: Actor, share_id: int) -> None:
    actor.require_role(Role.ADMIN)
    actor.workspace.shares.filter(pk=share_id).delete()


def list_suite_shares(actor: Actor) -> list[SuiteShare]:
    actor.require_role(Role.ADMIN)
    return list(actor.workspace.suite_shares.select_related("suite").order_by("pk"))


def get_suite_share(secret: str) -> SuiteShare:
    try:
        return SuiteShare.objects.select_related("suite__workspace").get(secret=secret)
    except SuiteShare.DoesNotExist:
        raise NotFoundError(_NOT_FOUND_MESSAGE) from None


def get_shared_workspace_id(secret: str) -> int:
    """Return the id of the workspace that published a dataset or a suite with `secret`."""
    if not secret.isprintable():
        raise NotFoundError(_NOT_FOUND_MESSAGE)
    try:
        return get_share(secret).workspace_id
    except NotFoundError:
        return get_suite_share(secret).suite.workspace_id


def list_public_entries(share: SuiteShare) -> list[SuiteEntry]:
    """Return the suite's current entries, without those whose dataset no admin published."""
    return _select_entries(share.suite, set(share.datasets.values_list("name", flat=True)))


def get_suite_to_share(actor: Actor, name_or_id: str) -> SuitePreview:
    actor.require_role(Role.ADMIN)
    suite = get_suite_model(actor.workspace, name_or_id)
    datasets = actor.workspace.datasets.filter(name__in=[entry.id for entry in get_entries(suite)])
    return SuitePreview(suite, list(datasets), SuiteShare.objects.filter(suite=suite).first())


def publish_suite(actor: Actor, name_or_id: str, previewed_dataset_ids: Collection[str]) -> SuiteShare:
    """Publish the datasets that the admin previewed. A suite that is already shared keeps its URL."""
    with lock_workspace(actor.workspace):
        preview = get_suite_to_share(actor, name_or_id)
        if {str(dataset.pk) for dataset in preview.datasets} != set(previewed_dataset_ids):
            raise ConflictError(f"suite {preview.suite.name!r} changed after you previewed it; preview it again")
        share = preview.share or actor.workspace.suite_shares.create(suite=preview.suite)
        share.datasets.set(preview.datasets)
        return share


def revoke_suite_share(actor: Actor, share_id: int) -> None:
    actor.require_role(Role.ADMIN)
    actor.workspace.suite_shares.filter(pk=share_id).delete()


def _select_entries(suite: Suite, dataset_names: set[str]) -> list[SuiteEntry]:
    return [entry for entry in get_entries(suite) if entry.id in dataset_names]
