"""Ranks a dataset's runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC

import numpy as np
from msgspec import UNSET, UnsetType

from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.pools import Pool, get_usage
from leaderboard.domain.ranking import (
    RowSelection,
    compute_dominance_matrix,
    compute_rank_ranges,
    find_best_value,
    find_pareto_frontier,
    get_pool_means,
    rank_entries,
    stack_case_means,
)
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_matrix import CaseMeans, ScoreMatrix
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import select_model_names
from leaderboard.schemas.leaderboard import LeaderboardParams, LeaderboardResponse, LeaderboardRow, SliceInfo
from leaderboard.services.slices import group_pools, slice_selection
from leaderboard.storage.runs import load_score_matrix
from leaderboard.storage.scope import load_scope
from leaderboard.storage.selection import Selection, get_row_key_function, select_runs
from scorecards.domain.masking import mask_reliability
from scorecards.domain.statistics import CaseScores, compute_reliability
from scorecards.schemas.ingest import USAGE_METRICS
from scorecards.schemas.runs import Reliability
from scorecards.services.rescoring import read_current_scores


def get_leaderboard(workspace: Workspace, params: LeaderboardParams) -> LeaderboardResponse:
    with read_current_scores(workspace):
        return build_leaderboard(load_scope(workspace, params), params)


def build_leaderboard(scope: DatasetScope, params: LeaderboardParams) -> LeaderboardResponse:
    """For callers that also need the scope. Call it in the snapshot that loaded `scope`."""
    selection, slice_info, empty_reason = _select_rows(scope, params)
    spec = selection.spec
    ranking = rank_entries(selection.entries, spec)
    pools = [entry.pool for _, entry in ranking]
    model_names = select_model_names((entry.group, entry.pool.newest_run) for entry in selection.entries)
    judge_by_group = {group.id: group.judge_key for group in scope.groups}
    judge_keys = [{judge_by_group[run.group_id] for run in pool.runs} for pool in pools]
    has_mixed_judges = len(set().union(*judge_keys)) > 1
    rows = [
        _build_row(rank, entry, spec, params, model_names, keys, has_mixed_judges)
        for (rank, entry), keys in zip(ranking, judge_keys, strict=True)
    ]

    # The ranked rows come first, so these lists share their indices with `rows`.
    ranks = [rank for rank, _ in ranking if rank]
    ranked_rows, ranked_pools = rows[: len(ranks)], pools[: len(ranks)]
    for index in find_pareto_frontier(ranks, [row.usd for row in ranked_rows]):
        rows[index].frontier = True
    if params.ranges and ranks:
        _, case_means = load_case_means(ranked_pools, spec)
        rank_ranges = compute_rank_ranges(compute_dominance_matrix(ranked_pools, case_means, spec))
        for row, rank_range in zip(ranked_rows, rank_ranges, strict=True):
            row.rank_range = rank_range
        if best_value := find_best_value(ranked_rows, spec):
            best_value.best_value = True
    if params.k:  # the stored reliability is for the default k
        for row, reliability in zip(rows, _compute_reliabilities(pools, spec, params.k), strict=True):
            row.reliability = reliability
    for row in rows:
        row.reliability = mask_reliability(row.reliability, MASKER)
    response = LeaderboardResponse(
        dataset=params.dataset,
        dataset_version=scope.version,
        dataset_versions=scope.versions,
        metric=spec.metric,
        scale=spec.scale,
        lower_is_better=spec.lower_is_better,
        window=params.window,
        metrics=scope.metrics,
        excluded=selection.excluded,
        excluded_cases=scope.excluded_case_count,
        empty_reason=scope.empty_reason or empty_reason,
        rows=rows,
        slice=slice_info,
    )
    if params.group_by:
        response.grouping, scores_by_row = group_pools(scope, pools, spec, params.group_by, params.tag)
        for row, scores in zip(rows, scores_by_row, strict=True):
            row.groups = scores
    return response


def _select_rows(scope: DatasetScope, params: LeaderboardParams) -> tuple[Selection, SliceInfo | UnsetType, str | None]:
    """Return the same items as `slice_selection`."""
    selection = select_runs(
        scope,
        params.window,
        get_row_key_function(params.by),
        include_superseded=params.partial == "include",
        prefer_attempts=bool(params.tag),
    )
    return slice_selection(scope, selection, params.tag) if params.tag else (selection, UNSET, None)


def load_case_means(pools: list[Pool], spec: ScoreSpec) -> tuple[Sequence[str], CaseMeans]:
    """For paired tests: cases that only one pool has can be omitted."""
    return stack_case_means(pools, _load_uncached_scores(pools, spec), spec, shared_only=True)


def _load_uncached_scores(pools: list[Pool], spec: ScoreSpec) -> ScoreMatrix:
    return load_score_matrix([run for pool in pools if not pool.case_means for run in pool.runs], [spec.metric])


def _compute_reliabilities(pools: list[Pool], spec: ScoreSpec, k: int | None) -> Iterator[Reliability | None]:
    matrix = _load_uncached_scores(pools, spec)
    for pool in pools:
        case_ids, case_means = get_pool_means(pool, matrix, replace(spec, scale="passRate"))
        rates = 1 - case_means.means if spec.has_inverted_flags else case_means.means
        pass_counts = np.rint(np.nan_to_num(rates) * case_means.trial_counts)
        yield compute_reliability(CaseScores(pass_counts, case_means.trial_counts), case_ids, k)


def _build_row(
    rank: int | None,
    entry: RowSelection,
    spec: ScoreSpec,
    params: LeaderboardParams,
    model_names: dict[str, str | None],
    judge_keys: set[str],
    has_mixed_judges: bool,
) -> LeaderboardRow:
    pool, group, run = entry.pool, entry.group, entry.pool.newest_run
    summary = pool.find_metric(spec.metric)
    usage, is_cost_estimated = get_usage(pool, USAGE_METRICS)
    usd, pass_rate = usage.get("usd"), summary.pass_rate if summary else None
    row = LeaderboardRow(
        rank=rank,
        harness=group.harness,
        model=None if group.is_multi_model else model_names[group.model_key],
        system=group.is_multi_model,
        drift=pool.has_drift and not group.is_multi_model,
        scorecard_id=run.uuid,
        created_at=run.created_at.astimezone(UTC),
        score=summary.get_score(spec.scale) if summary else None,
        pass_rate=pass_rate,
        mean=summary.mean if summary else None,
        interval=summary.get_interval(spec.scale) if summary else None,
        runs=entry.run_count,
        cases=summary.get_case_count(spec.scale) if summary else pool.case_count,
        partial=entry.is_partial,
        summary_only=run.summary_only,
        usd=usd,
        estimated=is_cost_estimated or bool(summary and summary.estimated),
        usd_per_solved=usd / pass_rate if usd is not None and pass_rate and not spec.lower_is_better else None,
        tokens=usage.get("tokens"),
        seconds=usage.get("seconds"),
        reliability=spec.find_reliability(summary),
        judge_models=sorted(judge_keys - {""}),
        mixed_judges=has_mixed_judges and judge_keys != {""},
    )
    if params.window == "mean":
        row.scorecard_ids = [pooled_run.uuid for pooled_run in pool.runs]
    if params.ranges:
        row.rank_range, row.best_value = None, False
    return row
