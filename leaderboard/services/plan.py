"""Sizes the runs that detect a given change, from a dataset's stored runs."""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean, median_high

from msgspec import structs

from everdict.core.errors import FieldError
from everdict.core.utils import split_version
from everdict.workspaces.models import Workspace
from leaderboard.domain.plan import estimate_components, list_options
from leaderboard.domain.plan_text import describe_plan
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import RowKey, RunSummary
from leaderboard.domain.thresholds import parse_threshold
from leaderboard.domain.verdicts import DEFAULT_MARGINS
from leaderboard.schemas.plan import PlanParams, PlanResponse
from leaderboard.storage.runs import load_score_matrix
from leaderboard.storage.scope import load_scope
from leaderboard.storage.series import SeriesLoader
from scorecards.domain.statistics import find_representative_metric
from scorecards.services.rescoring import read_current_scores

MAX_GROUPS = 60
MAX_RUNS_PER_PAIR = 20


def get_plan(workspace: Workspace, params: PlanParams) -> PlanResponse:
    with read_current_scores(workspace):
        params = _split_dataset_version(workspace, params)
        scope = load_scope(workspace, params)
        loader = SeriesLoader(replace(scope, groups=scope.groups[-MAX_GROUPS:]), lambda run: _has_cases(run, scope))
        rows, spec = _load_rows(loader), loader.spec
        runs = [run for row in rows for run in row]
        matrix = load_score_matrix(runs, [spec.metric])
    threshold = DEFAULT_MARGINS[spec.scale]
    if params.detect is not None and not (threshold := parse_threshold("detect", params.detect, spec.scale)).value:
        raise FieldError("detect", "must be above 0")
    plan = PlanResponse(
        dataset=params.dataset,
        dataset_version=scope.version,
        versions=scope.versions,
        metric=scope.metric,
        metrics=scope.metrics,
        scale=spec.scale,
        excluded=loader.excluded,
        rows=len(rows),
        runs=len(runs),
    )
    attempts = [
        (matrix.get_column(row, spec.metric).get_scores(spec.scale), matrix.get_case_indices(row)) for row in rows
    ]
    components = estimate_components(attempts, len(matrix.case_ids))
    if components.case is None and components.trial is None:
        plan.empty_reason = scope.empty_reason or (
            f"A plan needs two complete runs with per-case scores for {scope.metric}, or one with several trials."
        )
    elif not (effect := threshold.to_absolute(_compute_mean_score(runs, spec))):
        raise FieldError("detect", f"the mean of {scope.metric} is 0, so give the change as a number")
    else:
        plan.detect, plan.trial_variance = effect, components.trial
        plan.case_variance = None if components.trial is None else components.case
        plan.dataset_cases = scope.config.roster_sizes.get(scope.version or "") or median_high(
            run.case_count for run in runs
        )
        plan.usd_per_attempt, plan.usd_estimated, plan.runs_with_cost = _compute_attempt_cost(runs)
        plan.options = list_options(components, effect, plan.dataset_cases, plan.usd_per_attempt)
        fitting = [option for option in plan.options if option.fits_dataset]
        if best := min(fitting, key=lambda option: option.cases * option.trials, default=None):
            plan.cases, plan.trials, plan.power, plan.usd = best.cases, best.trials, best.power, best.usd
        plan.achievable = None if not fitting and components.trial is None else bool(fitting)
    plan.summary = describe_plan(plan)
    return plan


def _split_dataset_version(workspace: Workspace, params: PlanParams) -> PlanParams:
    """Accept `id@version`, as `run` and `gate` do, unless a dataset has that whole name."""
    dataset_id, version = split_version(params.dataset)
    if version is None or workspace.datasets.filter(name=params.dataset).exists():
        return params
    if params.dataset_version not in (None, version):
        raise FieldError("datasetVersion", f"is {params.dataset_version!r}, but dataset has version {version!r}")
    return structs.replace(params, dataset=dataset_id, dataset_version=version)


def _has_cases(run: RunSummary, scope: DatasetScope) -> bool:
    summary = run.find_metric(scope.metric)
    return not run.summary_only and summary is not None and not summary.run_level


def _load_rows(loader: SeriesLoader) -> list[list[RunSummary]]:
    """Return each row's newest complete runs."""
    rows: defaultdict[tuple[RowKey, str], list[RunSummary]] = defaultdict(list)
    for series_runs in loader.load_runs(MAX_RUNS_PER_PAIR, "newest").values():
        for item in series_runs:
            if not item.is_partial:
                rows[item.group.row_key, item.group.dataset_version].append(item.run)
    return list(rows.values())


def _compute_mean_score(runs: list[RunSummary], spec: ScoreSpec) -> float:
    return fmean(summary.get_score(spec.scale) or 0 for run in runs if (summary := run.find_metric(spec.metric)))


def _compute_attempt_cost(runs: list[RunSummary]) -> tuple[float | None, bool, int]:
    """Return the mean over the runs with a known cost, whether any is estimated, and their count."""
    summaries = [item for run in runs if (item := find_representative_metric(run.summary, "usd", run.case_count))]
    costs = [summary.mean for summary in summaries if summary.mean is not None]
    return fmean(costs) if costs else None, any(summary.estimated for summary in summaries), len(costs)
