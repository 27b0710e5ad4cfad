"""Assigns run groups to an experiment's arms."""

from collections.abc import Sequence
from typing import NamedTuple

from leaderboard.domain.summaries import GroupSummary
from leaderboard.schemas.experiments import ArmSpec
from scorecards.domain.model_ids import ModelResolver


class ArmGroups(NamedTuple):
    pooled: list[GroupSummary]  # all of one pair, oldest first
    excluded: list[GroupSummary]  # matching groups with another model or variant
    shadowed_by: list[int]  # the indices of the arms that took other matching groups


def assign_groups(arms: Sequence[ArmSpec], groups: Sequence[GroupSummary], resolver: ModelResolver) -> list[ArmGroups]:
    """Give each group to the most specific arm that matches it, and then restrict each arm to one pair.

    Different models or variants are not trials of one agent. An arm that matches several uses the last one run,
    preferring those that all arms have. `groups` is oldest first.
    """
    matches: list[list[GroupSummary]] = [[] for _ in arms]
    shadowed_by: list[set[int]] = [set() for _ in arms]
    for group in groups:
        indices = [index for index, arm in enumerate(arms) if _matches_arm(arm, group, resolver)]
        if indices:
            selected_index = max(indices, key=lambda index: _count_constraints(arms[index]))
            matches[selected_index].append(group)
            for index in indices:
                if index != selected_index:
                    shadowed_by[index].add(selected_index)
    configurations = [{_get_configuration(group) for group in arm_groups} for arm_groups in matches if arm_groups]
    shared = set.intersection(*configurations) if configurations else set()
    assignments = []
    for arm_groups, arm_indices in zip(matches, shadowed_by, strict=True):
        choices = [group for group in arm_groups if _get_configuration(group) in shared] or arm_groups
        pair_key = choices[-1].pair_key if choices else None
        assignments.append(
            ArmGroups(
                [group for group in arm_groups if group.pair_key == pair_key],
                [group for group in arm_groups if group.pair_key != pair_key],
                sorted(arm_indices),
            )
        )
    return assignments


def _get_configuration(group: GroupSummary) -> tuple[str, str]:
    return group.model_key, group.variant


def _count_constraints(arm: ArmSpec) -> int:
    return bool(arm.version) + (arm.variant is not None) + bool(arm.model)


def _matches_arm(arm: ArmSpec, group: GroupSummary, resolver: ModelResolver) -> bool:
    return (
        group.harness_id == arm.harness
        and (not arm.version or group.harness_version == arm.version)
        and (arm.variant is None or group.variant == arm.variant)
        and (not arm.model or bool(resolver.select_keys([arm.model], [group.model_key])))
    )
