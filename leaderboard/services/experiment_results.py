"""Computes an experiment's results from the current runs, with the leaderboard's and the comparison's functions."""

from collections import Counter
from dataclasses import dataclass, replace
from uuid import UUID

from msgspec import structs

from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.arms import ArmGroups, assign_groups
from leaderboard.domain.confounds import get_control_getter, list_unknown_controls, normalize_field_value
from leaderboard.domain.distributions import compute_box_plot, compute_median_interval
from leaderboard.domain.pools import Pool
from leaderboard.domain.ranking import RowSelection
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import GroupSummary, get_recency_key
from leaderboard.schemas.common import DatasetParams
from leaderboard.schemas.experiments import (
    ArmResult,
    ArmSpec,
    DistributionSummary,
    ExperimentConfound,
    ExperimentResultResponse,
)
from leaderboard.services.comparison import compare_sides
from leaderboard.services.experiments import get_experiment
from leaderboard.storage.runs import load_score_matrix, load_scorecards_by_uuid
from leaderboard.storage.scope import load_scope
from leaderboard.storage.selection import select_runs
from scorecards.domain.masking import mask_reliability
from scorecards.domain.model_ids import ModelResolver
from scorecards.schemas.ingest import USAGE_METRICS
from scorecards.schemas.runs import RunResponse
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.runs import ScorecardValues, to_run_response


@dataclass
class ArmRuns:
    selection: RowSelection
    scorecards: list[ScorecardValues]  # oldest first
    runs: list[RunResponse]
    excluded_groups: list[GroupSummary]


def get_experiment_result(workspace: Workspace, experiment_id: UUID) -> ExperimentResultResponse:
    with read_current_scores(workspace):
        experiment = get_experiment(workspace, experiment_id)
        params = DatasetParams(experiment.dataset, experiment.dataset_version, experiment.metric, systems="include")
        scope = load_scope(workspace, params)
        assignments = assign_groups(experiment.arms, scope.groups, scope.resolver)
        arms = [_load_arm_runs(workspace, scope, arm_groups) for arm_groups in assignments]
        summaries = [arm.selection.pool.find_metric(scope.metric) for arm in arms if arm]
        spec = ScoreSpec.from_summaries(scope.metric, summaries, scope.config.directions)
        results = [_build_arm_result(arm_spec, arm, spec) for arm_spec, arm in zip(experiment.arms, arms, strict=True)]
        for result, arm_groups in zip(results, assignments, strict=True):
            result.shadowed_by = arm_groups.shadowed_by
        baseline = arms[0]
        for result, arm in zip(results[1:], arms[1:], strict=True):
            if baseline and arm:
                result.comparison = compare_sides(baseline.scorecards, arm.scorecards, scope).response
    return ExperimentResultResponse(
        id=experiment.id,
        name=experiment.name,
        dataset=experiment.dataset,
        dataset_version=scope.version,
        metric=spec.metric,
        scale=spec.scale,
        controls=experiment.controls,
        arms=results,
        hidden_runs=scope.hidden_run_count,
        excluded_cases=scope.excluded_case_count,
        confounds=_list_confounds(experiment.controls, arms, scope.resolver),
        unknown_controls=list_unknown_controls(experiment.controls, [run for arm in arms if arm for run in arm.runs]),
    )


def _load_arm_runs(workspace: Workspace, scope: DatasetScope, arm_groups: ArmGroups) -> ArmRuns | None:
    groups = arm_groups.pooled
    if not groups:
        return None
    (selection,) = select_runs(replace(scope, groups=groups), "mean", get_row_key=lambda group: None).entries
    scorecards = sorted(
        load_scorecards_by_uuid(workspace, (run.uuid for run in selection.pool.runs)), key=get_recency_key
    )
    return ArmRuns(selection, scorecards, [to_run_response(scorecard) for scorecard in scorecards], arm_groups.excluded)


def _build_arm_result(arm_spec: ArmSpec, arm: ArmRuns | None, spec: ScoreSpec) -> ArmResult:
    identity = ArmResult(label=str(arm_spec), **structs.asdict(arm_spec))
    if arm is None:
        return identity
    pool = arm.selection.pool
    summary = pool.find_metric(spec.metric)
    return structs.replace(
        identity,
        pooled=sorted({f"{run.harness} · {run.model or 'no single model'}" for run in arm.runs}),
        runs=len(pool.runs),
        left_out=arm.selection.run_count - len(pool.runs) + sum(group.run_count for group in arm.excluded_groups),
        other_pairs=sorted({group.configuration_label for group in arm.excluded_groups}),
        scorecard_ids=[run.uuid for run in pool.runs],
        cases=summary.get_case_count(spec.scale) if summary else 0,
        partial=arm.selection.is_partial,
        score=summary.get_score(spec.scale) if summary else None,
        interval=summary.get_interval(spec.scale) if summary else None,
        reliability=mask_reliability(spec.find_reliability(summary), MASKER),
        estimated=any(item.estimated for item in pool.summary),
        **_summarize_usage(pool),
    )


def _summarize_usage(pool: Pool) -> dict[str, DistributionSummary]:
    runs = pool.runs_with_attempts
    matrix = load_score_matrix(runs, USAGE_METRICS)
    distributions = {}
    for metric in USAGE_METRICS:
        values = matrix.get_column(runs, metric).values
        if stats := compute_box_plot(values):
            median_interval = compute_median_interval(values, matrix.get_case_indices(runs))
            distributions[metric] = DistributionSummary(**structs.asdict(stats), median_interval=median_interval)
    return distributions


def _list_confounds(
    controls: dict[str, str | None], arms: list[ArmRuns | None], resolver: ModelResolver
) -> list[ExperimentConfound]:
    indexed_runs = [(index, run) for index, arm in enumerate(arms) if arm for run in arm.runs]
    if not indexed_runs:
        return []
    confounds = []
    for control, required_value in controls.items():
        get_value = get_control_getter(control)
        # Without a required value, expect the most common one. The baseline's value wins a tie.
        expected = required_value or Counter(get_value(run) for _, run in indexed_runs).most_common(1)[0][0]
        confounds += [
            ExperimentConfound(
                arm=index, scorecard_id=run.id, control=control, expected=expected, actual=get_value(run)
            )
            for index, run in indexed_runs
            if normalize_field_value(control, get_value(run), resolver)
            != normalize_field_value(control, expected, resolver)
        ]
    return confounds
