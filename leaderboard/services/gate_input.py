"""Loads what the gate's rules read."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from everdict.core.errors import FieldError
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.gate import MAX_HISTORY_RUNS, MIN_HISTORY_RUNS, GateInput, IncreaseLimit, RunScore
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_matrix import ScoreMatrix
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import RunSummary, format_configuration, get_recency_key
from leaderboard.domain.thresholds import parse_fraction, parse_threshold
from leaderboard.schemas.gate import GateFailure, GateParams
from leaderboard.services.comparison import Comparison, load_comparison
from leaderboard.services.sides import Sides, list_other_unfinished_runs
from leaderboard.storage.runs import load_score_matrix
from leaderboard.storage.series import SeriesLoader
from scorecards.domain.columns import FloatArray
from scorecards.filters import filter_by_metadata
from scorecards.models import Scorecard
from scorecards.schemas.runs import RunStatus, find_metric
from scorecards.storage.runs import ScorecardValues


def load_gate_input(
    workspace: Workspace, params: GateParams, sides: Sides | None = None
) -> tuple[Comparison, GateInput]:
    """Call inside a snapshot. `sides` replaces the runs that `params` select."""
    increase_limits: dict[str, float] = {}
    for metric, fraction in map(_parse_increase_limit, params.max_increase):
        increase_limits[metric] = min(fraction, increase_limits.get(metric, fraction))
    comparison, scope, sides = load_comparison(workspace, params, extra_metrics=increase_limits, sides=sides)
    spec = comparison.spec
    return comparison, GateInput(
        result=comparison.result,
        spec=spec,
        case_ids=comparison.matrix.case_ids,
        baseline=comparison.baseline.case_means,
        candidate=comparison.candidate.case_means,
        history=_load_history(scope, sides, comparison, params.baseline_metadata),
        required_cases=_load_required_cases(comparison, scope, params),
        increase_limits=[_build_increase_limit(comparison, scope, *item) for item in increase_limits.items()],
        max_loss_threshold=None if params.max_loss is None else parse_threshold("maxLoss", params.max_loss, spec.scale),
        unfinished_reason=_describe_unfinished_run(sides.unfinished_candidate) or _describe_stopped_run(sides),
        run_score=None if params.metric or params.case or params.tag else _find_run_score(scope, sides, comparison),
        is_strict=params.strict,
        mask_case_id=MASKER.mask_name,
    )


def list_other_unfinished_violations(
    workspace: Workspace, params: GateParams, all_sides: Sequence[Sides]
) -> list[GateFailure]:
    violations = []
    for run in list_other_unfinished_runs(workspace, params, all_sides):
        label = format_configuration(run.model_key or run.declared_model, run.variant)
        message = f"with {label}, {_describe_unfinished_run(run)}"
        violations.append(GateFailure(rule="candidate_unfinished", message=message))
    return violations


def _find_run_score(scope: DatasetScope, sides: Sides, comparison: Comparison) -> RunScore | None:
    """Return the baseline's headline score if it is run-level, so that the comparison tested another metric."""
    metric = sides.baseline[-1].headline
    before, after = (find_metric(side[-1].summary, metric) for side in (sides.baseline, sides.candidate))
    if not (before and after and before.run_level) or comparison.result.verdict == "not_comparable":
        return None
    baseline, candidate = before.get_score(before.scale), after.get_score(before.scale)
    if baseline is None or candidate is None:
        return None
    spec = ScoreSpec.from_summaries(metric, [before, after], scope.config.directions)
    return RunScore(spec, baseline, candidate, min(before.count, after.count))


def _parse_increase_limit(text: str) -> tuple[str, float]:
    metric, _, limit = text.rpartition("=")
    if not metric.strip():
        raise FieldError("maxIncrease", f"invalid value {text!r}; write METRIC=LIMIT, such as usd=20%")
    return metric.strip(), parse_fraction("maxIncrease", limit)


def _build_increase_limit(comparison: Comparison, scope: DatasetScope, metric: str, fraction: float) -> IncreaseLimit:
    spec = ScoreSpec.from_mean(metric, scope.config.directions)
    if metric in scope.metrics and not spec.lower_is_better:
        raise FieldError("maxIncrease", f"higher is better for {metric!r}; this limit needs a lower-is-better metric")
    baseline, candidate = (
        comparison.matrix.compute_case_means(side.runs, spec).means
        for side in (comparison.baseline, comparison.candidate)
    )
    return IncreaseLimit(metric, fraction, baseline, candidate)


def _describe_unfinished_run(run: ScorecardValues | None) -> str | None:
    if run is None:
        return None
    state = "is still running" if run.status == RunStatus.RUNNING else f"failed: {MASKER.mask_text(run.error)[:200]}"
    return f"the candidate's newest run, {run.uuid}, {state}"


def _describe_stopped_run(sides: Sides) -> str | None:
    return next((f"the candidate's run {run.uuid} stopped early" for run in sides.candidate if run.stopped_early), None)


def _load_history(scope: DatasetScope, sides: Sides, comparison: Comparison, metadata: list[str]) -> FloatArray:
    """Return the case means, with shape (runs, cases), of the baseline row's newest complete runs with `metadata`."""
    spec, case_ids = comparison.spec, comparison.matrix.case_ids
    baseline, candidate_ids = sides.baseline[-1], {run.id for run in sides.candidate}
    row_scope = replace(scope, groups=scope.list_row_groups(baseline.group_id))
    # In a row that both sides share, a run after the baseline may already have the candidate's regression.
    is_shared_row = any(run.group_id == group.id for run in sides.candidate for group in row_scope.groups)
    row_runs = Scorecard.objects.filter(group_id__in=[group.id for group in row_scope.groups])
    matching_runs = filter_by_metadata(row_runs, "baselineMetadata", metadata)
    matching_ids = set(matching_runs.values_list("pk", flat=True)) if metadata else None

    def is_history_run(run: RunSummary) -> bool:
        if matching_ids is not None and run.id not in matching_ids:
            return False
        if run.id in candidate_ids or (is_shared_row and get_recency_key(run) > get_recency_key(baseline)):
            return False
        return not run.summary_only and run.find_metric(spec.metric) is not None

    loader = SeriesLoader(row_scope, is_history_run)
    series_runs = [item for items in loader.load_runs(MAX_HISTORY_RUNS, "newest").values() for item in items]
    runs = [item.run for item in series_runs if not item.is_partial] if comparison.has_same_dataset else []
    history = np.full((len(runs), len(case_ids)), np.nan)
    if len(runs) >= MIN_HISTORY_RUNS:
        matrix = load_score_matrix(runs, [spec.metric])
        index_by_case = _index_cases(matrix)
        columns = [column for column, case_id in enumerate(case_ids) if case_id in index_by_case]
        means = matrix.compute_pool_means([[run] for run in runs], spec).means
        history[:, columns] = means[:, [index_by_case[case_ids[column]] for column in columns]]
    return history


def _load_required_cases(comparison: Comparison, scope: DatasetScope, params: GateParams) -> dict[str, float | None]:
    if not params.must_pass:
        return {}
    runs, metric = comparison.unrestricted_candidate_runs, comparison.spec.metric
    spec = ScoreSpec.from_summaries(metric, [run.find_metric(metric) for run in runs], scope.config.directions)
    # A required case need not be among the listed cases, to which the comparison's matrix is restricted.
    matrix = load_score_matrix(runs, [metric]) if params.case or params.tag else comparison.matrix
    rates = matrix.compute_case_means(runs, replace(spec, scale="passRate")).means
    if spec.scale == "passRate" and spec.lower_is_better:
        rates = 1 - rates
    known_rates = {case_id: float(rates[index]) for case_id, index in _index_cases(matrix).items()}
    return {
        case_id: None if np.isnan(known_rates.get(case_id, np.nan)) else known_rates[case_id]
        for case_id in MASKER.unmask_names(params.must_pass, matrix.case_ids)
    }


def _index_cases(matrix: ScoreMatrix) -> dict[str, int]:
    return {case_id: index for index, case_id in enumerate(matrix.case_ids)}
