"""Compares one run, or pool of runs, with another."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from everdict.core.errors import FieldError
from everdict.core.formatting import format_quantity
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.case_changes import SideScores, list_case_changes
from leaderboard.domain.case_inputs import describe_changed_inputs
from leaderboard.domain.case_subsets import restrict_to_cases
from leaderboard.domain.confounds import list_confounds, list_identity_changes
from leaderboard.domain.pools import Pool, build_pool, find_unusable_reason, needs_columns, select_poolable_runs
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_matrix import ScoreMatrix
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import RunSummary, get_recency_key
from leaderboard.domain.tags import describe_unmatched_tags, select_tagged_cases
from leaderboard.domain.thresholds import parse_threshold
from leaderboard.domain.verdicts import ComparisonResult, compare_scores, describe_comparison
from leaderboard.schemas.common import DatasetParams
from leaderboard.schemas.comparison import (
    CaseChange,
    ComparisonParams,
    ComparisonResponse,
    ComparisonSide,
    MetricDelta,
    MissingCases,
    Threshold,
)
from leaderboard.services.findings import load_explanation
from leaderboard.services.sides import Sides, resolve_sides
from leaderboard.storage.runs import load_score_matrix, load_scorecards_by_uuid, to_run_summary
from leaderboard.storage.scope import load_scope
from leaderboard.storage.selection import select_runs
from leaderboard.storage.tags import load_scope_tags
from scorecards.domain.blobs import INPUTS_BLOB
from scorecards.domain.columns import BoolArray
from scorecards.domain.dataset_rules import Directions
from scorecards.domain.masking import mask_reliability
from scorecards.domain.scoring import select_case_metric
from scorecards.domain.statistics import find_representative_metric
from scorecards.domain.validation import parse_metadata_item
from scorecards.schemas.runs import RunResponse, RunStatus, find_metric
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.runs import ScorecardValues, to_run_response


@dataclass
class Comparison:
    """A comparison's response, and the data behind it that the gate needs."""

    response: ComparisonResponse
    result: ComparisonResult
    spec: ScoreSpec
    matrix: ScoreMatrix
    baseline: SideScores
    candidate: SideScores
    unrestricted_candidate_runs: list[RunSummary]  # with all of their cases
    has_same_dataset: bool


def get_comparison(workspace: Workspace, params: ComparisonParams) -> ComparisonResponse:
    with read_current_scores(workspace):
        comparison, _, _ = load_comparison(workspace, params)
    return comparison.response


def load_comparison(
    workspace: Workspace, params: ComparisonParams, extra_metrics: Collection[str] = (), sides: Sides | None = None
) -> tuple[Comparison, DatasetScope, Sides]:
    """Call inside a snapshot. The comparison's matrix also holds `extra_metrics`."""
    sides = sides or resolve_sides(workspace, params)
    newest = sides.baseline[-1]
    scope = load_scope(workspace, DatasetParams(newest.dataset, newest.dataset_version, params.metric))
    if not params.metric and not any(find_metric(scorecard.summary, scope.metric) for scorecard in sides.baseline):
        scope = replace(scope, metric=newest.headline or None)
    if not params.metric:
        scope = replace(scope, metric=select_case_metric(newest.summary, scope.metric))
    if params.window == "mean":
        sides.baseline = _pool_row(workspace, scope, sides.baseline, params.baseline_metadata)
        candidate_pool = _pool_row(workspace, scope, sides.candidate, params.candidate_metadata)
        # Older runs must not stand in for a candidate that the pool omits, such as a partial or summary-only run.
        if sides.candidate[-1].id in {run.id for run in candidate_pool}:
            sides.candidate = candidate_pool
        if sides.baseline == sides.candidate and not sides.unfinished_candidate:
            raise FieldError("window", "both sides are in one leaderboard row, so `mean` would pool the same runs")
    case_ids = _select_slice(scope, sides, params) if params.tag else set(params.case)
    comparison = compare_sides(sides.baseline, sides.candidate, scope, params.margin, case_ids, extra_metrics)
    comparison.response.tags = params.tag
    comparison.response.candidate.other_pairs = sides.other_candidate_pairs
    if params.explain:
        comparison.response.explanation = load_explanation(
            workspace.slug,
            comparison.matrix,
            (comparison.baseline, comparison.candidate),
            comparison.spec,
            scope.resolver,
        )
    return comparison, scope, sides


def _select_slice(scope: DatasetScope, sides: Sides, params: ComparisonParams) -> set[str]:
    """Return the sides' cases that match `params.tag`, and `params.case` if it is set."""
    runs = [to_run_summary(scorecard) for scorecard in (*sides.baseline, *sides.candidate)]
    matrix, case_tags = load_score_matrix(runs, []), load_scope_tags(scope, runs)
    listed_ids = set(MASKER.unmask_names(params.case, matrix.case_ids))
    _validate_case_ids(listed_ids, matrix)
    side_tags = {case_id: case_tags[case_id] for case_id in listed_ids or matrix.case_ids if case_id in case_tags}
    case_ids = select_tagged_cases(side_tags, params.tag)
    if matrix.case_ids and not case_ids:
        raise FieldError("tag", describe_unmatched_tags(side_tags, params.tag))
    return case_ids


def _pool_row(
    workspace: Workspace, scope: DatasetScope, scorecards: list[ScorecardValues], metadata: list[str]
) -> list[ScorecardValues]:
    """Return the runs that the leaderboard pools for the row of a single run. A list of runs is used as given."""
    groups = scope.list_row_groups(scorecards[0].group_id) if len(scorecards) == 1 else []
    if not groups:
        return scorecards
    (entry,) = select_runs(replace(scope, groups=groups), "mean", get_row_key=lambda group: None).entries
    pooled = load_scorecards_by_uuid(workspace, (run.uuid for run in entry.pool.runs))
    required_items = {parse_metadata_item("metadata", item) for item in metadata}  # a row can mix several branches
    return sorted((run for run in pooled if required_items <= run.metadata.items()), key=get_recency_key) or scorecards


def compare_sides(
    baseline: Sequence[ScorecardValues],
    candidate: Sequence[ScorecardValues],
    scope: DatasetScope,
    margin: Threshold | None = None,
    case_ids: Collection[str] = (),
    extra_metrics: Collection[str] = (),
) -> Comparison:
    """Compare on the scope's metric. Each side is oldest first. `case_ids` restricts the comparison to those cases."""
    metric, directions = scope.metric, scope.config.directions
    baseline_runs, candidate_runs = (
        [to_run_response(scorecard) for scorecard in side] for side in (baseline, candidate)
    )
    unrestricted_runs = all_runs = [to_run_summary(scorecard) for scorecard in (*baseline, *candidate)]
    metrics = list(dict.fromkeys(summary.metric for run in all_runs for summary in run.summary if summary.count))
    if case_ids:
        matrix = load_score_matrix(all_runs, metrics, extra_blobs=[INPUTS_BLOB])
        case_ids = set(MASKER.unmask_names(case_ids, matrix.case_ids))
        _validate_case_ids(case_ids, matrix)
    else:
        sides = all_runs[: len(baseline)], all_runs[len(baseline) :]
        pooled_sides = [select_poolable_runs(runs) for runs in sides if len(runs) > 1]
        column_metrics = [name for name in metrics if any(needs_columns(runs, name) for runs in pooled_sides)]
        matrix = load_score_matrix(all_runs, {metric, *column_metrics, *extra_metrics}, extra_blobs=[INPUTS_BLOB])
    changed_inputs = describe_changed_inputs(matrix, all_runs)
    if case_ids:
        all_runs, matrix = restrict_to_cases(all_runs, matrix, case_ids)
    baseline_pool, candidate_pool = pools = [
        build_pool(runs, matrix, metric or "", metrics)
        for runs in (all_runs[: len(baseline)], all_runs[len(baseline) :])
    ]
    spec = ScoreSpec.from_summaries(metric, [pool.find_metric(metric) for pool in pools], directions)

    before, after = (
        SideScores(pool.runs_with_attempts, matrix.compute_case_means(pool.runs_with_attempts, spec)) for pool in pools
    )
    case_counts = (len(case_ids) or baseline_pool.case_count, candidate_pool.case_count)
    threshold = None if margin is None else parse_threshold("margin", margin, spec.scale)
    result = compare_scores(before.case_means, after.case_means, case_counts, spec, threshold)
    if reason := _find_incomparable_reason(baseline_runs, candidate_runs, pools, metric) or changed_inputs:
        result.verdict, result.reason = "not_comparable", reason
    regressions, improvements = list_case_changes(matrix, before, after, spec)
    _mask_case_ids([*regressions, *improvements])
    resolver = scope.resolver
    response = ComparisonResponse(
        verdict=result.verdict,
        summary="",
        explanation=None,
        reason=result.reason,
        metric=metric,
        scale=spec.scale,
        lower_is_better=spec.lower_is_better,
        delta=result.delta,
        interval=result.interval,
        p=result.p_value,
        test=result.test,
        close=result.is_borderline,
        shared_cases=result.shared_case_count,
        unscored_cases=int((before.case_means.trial_counts > 0).sum()) - result.shared_case_count,
        unscored_attempts=sum(item.unscored for run in candidate_pool.runs if (item := run.find_metric(metric))),
        detectable=result.detectable_effect,
        margin=result.margin,
        cases_needed=result.required_case_count,
        metrics=[build_metric_delta(name, baseline_pool, candidate_pool, directions) for name in metrics],
        baseline=_build_side(baseline_runs, baseline_pool, spec, result.baseline_score),
        candidate=_build_side(candidate_runs, candidate_pool, spec, result.candidate_score),
        regressions=regressions,
        improvements=improvements,
        missing=_find_missing_cases(matrix, before, after),
        changed=list_identity_changes(baseline_runs, candidate_runs, resolver),
        confounds=list_confounds(baseline_runs, candidate_runs, resolver),
        tags=[],
    )
    response.summary = describe_comparison(response)
    for side, scorecards in ((response.baseline, baseline), (response.candidate, candidate)):
        side.other_runs = _count_other_runs(scope, scorecards[-1], [*baseline, *candidate])
    return Comparison(
        response=response,
        result=result,
        spec=spec,
        matrix=matrix,
        baseline=before,
        candidate=after,
        unrestricted_candidate_runs=[run for run in unrestricted_runs[len(baseline) :] if not run.summary_only],
        has_same_dataset=len({(run.dataset, run.dataset_version) for run in (*baseline, *candidate)}) == 1,
    )


def _validate_case_ids(case_ids: set[str], matrix: ScoreMatrix) -> None:
    """Reject ids that neither side attempted, which are probably misspelled."""
    if matrix.case_ids and (unknown_ids := sorted(case_ids.difference(matrix.case_ids))):
        case_count = format_quantity(len(unknown_ids), "listed case")
        raise FieldError("case", f"neither side attempted {case_count}, such as {unknown_ids[0]}")


def _mask_case_ids(changes: list[CaseChange]) -> None:
    for change, case_id in zip(changes, MASKER.mask_names([change.case_id for change in changes]), strict=True):
        change.case_id = case_id


def _count_other_runs(scope: DatasetScope, newest: ScorecardValues, used: Sequence[ScorecardValues]) -> int:
    run_counts = {group.id: group.run_count for group in scope.list_row_groups(newest.group_id)}
    return sum(run_counts.values()) - len({run.id for run in used if run.group_id in run_counts})


def _find_incomparable_reason(
    baseline: list[RunResponse], candidate: list[RunResponse], pools: list[Pool], metric: str | None
) -> str | None:
    datasets = sorted({f"{run.dataset.id}@{run.dataset.version}" for run in baseline + candidate})
    if len(datasets) > 1:
        return f"they ran different datasets or versions ({', '.join(datasets)})"
    for side, runs, pool in zip(("baseline", "candidate"), (baseline, candidate), pools, strict=True):
        for run in runs:
            if run.status != RunStatus.SUCCEEDED:
                return f"the {side} {'is still running' if run.status == RunStatus.RUNNING else 'failed'}"
        if reason := find_unusable_reason(side, pool, metric):
            return reason
    return None


def _find_missing_cases(matrix: ScoreMatrix, baseline: SideScores, candidate: SideScores) -> MissingCases:
    def list_case_ids(mask: BoolArray) -> list[str]:
        return MASKER.mask_names([matrix.case_ids[index] for index in np.flatnonzero(mask).tolist()])

    in_baseline, in_candidate = matrix.count_attempts(baseline.runs) > 0, matrix.count_attempts(candidate.runs) > 0
    is_unscored = (baseline.case_means.trial_counts == 0) | (candidate.case_means.trial_counts == 0)
    return MissingCases(
        baseline_only=list_case_ids(in_baseline & ~in_candidate),
        candidate_only=list_case_ids(in_candidate & ~in_baseline),
        unscored=list_case_ids(in_baseline & in_candidate & is_unscored),
    )


def _build_side(runs: list[RunResponse], pool: Pool, spec: ScoreSpec, score: float | None) -> ComparisonSide:
    newest = runs[-1]
    return ComparisonSide(
        scorecard_id=newest.id,
        scorecard_ids=[run.uuid for run in pool.runs],
        dataset=newest.dataset,
        harness=newest.harness,
        model=newest.model,
        models=newest.models,
        created_at=newest.created_at,
        cases=pool.case_count,
        score=score,
        failures=sum((Counter(run.failures) for run in runs), Counter()),
        reliability=mask_reliability(spec.find_reliability(pool.find_metric(spec.metric)), MASKER),
    )


def build_metric_delta(metric: str, baseline: Pool, candidate: Pool, directions: Directions) -> MetricDelta:
    summaries = [find_representative_metric(pool.summary, metric, pool.case_count) for pool in (baseline, candidate)]
    before, after = (summary.mean if summary else None for summary in summaries)
    is_rate = any(summaries) and all(item.has_pass_rate and not item.has_own_values for item in summaries if item)
    return MetricDelta(
        metric=metric,
        baseline=before,
        candidate=after,
        delta=None if before is None or after is None else after - before,
        lower_is_better=directions.get(metric, False),
        estimated=any(summary.estimated for summary in summaries if summary),
        scale="passRate" if is_rate else "mean",
    )
