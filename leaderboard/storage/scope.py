"""Loads a dataset's settings, run groups and metric aggregates."""

from dataclasses import replace
from difflib import get_close_matches

from everdict.core.serialization import parse_json
from everdict.db import RowReader, fetch_rows
from everdict.workspaces.models import Workspace
from leaderboard.domain.scope import DatasetConfig, DatasetScope, build_scope
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import GroupSummary
from leaderboard.schemas.common import DatasetParams
from scorecards.domain.aggregates import MetricAggregate, decode_aggregates
from scorecards.domain.dataset_rules import decode_roster, merge_directions
from scorecards.models import Roster, RunGroup
from scorecards.storage.model_settings import load_model_resolver

_CONFIG_SQL = """
    SELECT dataset.id, pinned_version, CAST(stated_directions AS TEXT), CAST(admin_directions AS TEXT),
        CAST(excluded_cases AS TEXT), version, size
    FROM scorecards_dataset dataset LEFT JOIN scorecards_roster roster ON roster.dataset_id = dataset.id
    WHERE workspace_id = %s AND name = %s
"""
_AGGREGATES_SQL = """
    SELECT group_id, tallies FROM scorecards_standing JOIN scorecards_group ON id = group_id
    WHERE dataset_id = %s AND metric = %s
"""
_GROUP_READER = RowReader(RunGroup, GroupSummary)


def load_scope(workspace: Workspace, params: DatasetParams) -> DatasetScope:
    config = load_dataset_config(workspace, params.dataset)
    groups = _GROUP_READER.fetch("dataset_id = %s", [config.id])
    groups.sort(key=lambda group: (group.newest_at, group.newest_id))
    return build_scope(config, groups, params, load_model_resolver(workspace))


def load_dataset_config(workspace: Workspace, name: str) -> DatasetConfig:
    rows = fetch_rows(_CONFIG_SQL, [workspace.pk, name])  # one per roster
    if not rows:
        names = workspace.datasets.values_list("name", flat=True)
        return DatasetConfig(None, "", merge_directions({}, {}), {}, get_close_matches(name, names, cutoff=0.4))
    dataset_id, pinned_version, reported_json, admin_json, excluded_json, _, _ = rows[0]
    directions = merge_directions(parse_json(reported_json), parse_json(admin_json))
    roster_sizes, excluded_counts = {version: size for *_, version, size in rows if size}, {}
    for version, case_ids in parse_json(excluded_json).items():
        excluded_counts[version] = len(case_ids)
        if version in roster_sizes:
            roster = decode_roster(Roster.objects.get(dataset_id=dataset_id, version=version).cases)
            roster_sizes[version] = len(set(roster).difference(case_ids))
    return DatasetConfig(dataset_id, pinned_version, directions, roster_sizes, excluded_counts=excluded_counts)


def load_aggregates(scope: DatasetScope, metric: str | None) -> dict[int, list[MetricAggregate]]:
    """Return the aggregates of the scope's groups, by group id."""
    if metric is None or scope.config.id is None:
        return {}
    group_ids = {group.id for group in scope.groups}
    return {
        group_id: decode_aggregates(data)
        for group_id, data in fetch_rows(_AGGREGATES_SQL, [scope.config.id, metric])
        if group_id in group_ids
    }


def load_version_aggregates(scope: DatasetScope, spec: ScoreSpec) -> list[MetricAggregate]:
    """Return a mean's aggregates without the scope's filters, so that a filter cannot change the metric's scale."""
    if spec.scale != "mean":
        return []
    aggregates_by_group = load_aggregates(replace(scope, groups=scope.version_groups), spec.metric)
    return [aggregate for aggregates in aggregates_by_group.values() for aggregate in aggregates]
