"""Which harnesses ran on which datasets."""

from collections.abc import Collection

from everdict.db import fetch_rows, format_placeholders
from everdict.workspaces.models import Workspace
from leaderboard.domain.versus_options import HarnessGroup
from scorecards.models import RunGroup

_DATASET_NAMES_SQL = """
    SELECT name FROM scorecards_dataset dataset WHERE workspace_id = %s
    AND EXISTS (SELECT 1 FROM scorecards_group WHERE dataset_id = dataset.id AND harness_id IN ({}))
"""


def list_harness_datasets(workspace: Workspace, harness_ids: Collection[str]) -> list[str]:
    """Return the sorted names of the datasets on which any of `harness_ids` has a run that succeeded."""
    sql = _DATASET_NAMES_SQL.format(format_placeholders(len(harness_ids)))
    return sorted(name for (name,) in fetch_rows(sql, [workspace.pk, *harness_ids]))


def list_harness_groups(workspace: Workspace) -> list[HarnessGroup]:
    """Return the workspace's run groups that are not hidden, the most recently run first."""
    groups = RunGroup.objects.filter(dataset__workspace=workspace, hidden=False).order_by("-newest_at", "-newest_id")
    return list(
        map(HarnessGroup._make, groups.values_list("harness_id", "harness_version", "dataset__name", "model_key"))
    )
