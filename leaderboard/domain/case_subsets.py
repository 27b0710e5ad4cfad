"""Restricts runs to a subset of their cases."""

from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from everdict.core.utils import compute_digest
from leaderboard.domain.pools import Pool
from leaderboard.domain.score_matrix import CaseMeans, ScoreMatrix
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import RunSummary
from scorecards.domain.blobs import KEYS_BLOB, encode_score_table
from scorecards.domain.columns import MISSING_CODE, BoolArray, Column, MetricColumn, ScoreTable
from scorecards.domain.statistics import summarize_column
from scorecards.schemas.ingest import USAGE_METRICS
from scorecards.schemas.runs import MetricSummary, Scale


def restrict_to_cases(
    runs: Sequence[RunSummary], matrix: ScoreMatrix, case_ids: Collection[str]
) -> tuple[list[RunSummary], ScoreMatrix]:
    """Return the runs and their matrix as if only `case_ids` had been attempted. `matrix` must hold every metric."""
    restricted_runs, keys_by_hash = [], {}
    blobs: dict[tuple[int, str], bytes] = {}
    for run in runs:
        if run.summary_only:
            restricted_runs.append(run)
            continue
        keys = matrix.get_keys(run)
        columns: dict[str, Column] = {
            summary.metric: matrix.get_column([run], summary.metric) for summary in run.summary
        }
        no_codes = np.full(len(keys.trials), MISSING_CODE, np.int8)
        table = ScoreTable(keys, columns, no_codes, no_codes).select_cases(case_ids)
        run_blobs = encode_score_table(table)
        keys_hash = compute_digest(run_blobs[KEYS_BLOB])
        keys_by_hash[keys_hash] = table.keys
        blobs |= {(run.id, name): data for name, data in run_blobs.items()}
        summaries = [
            summarize_column(
                item.metric, table.columns[item.metric], table.keys.case_indices, table.keys.case_ids, item.estimated
            )
            for item in run.summary
        ]
        restricted_runs.append(
            run._replace(case_count=len(table.keys.case_ids), attempt_keys_hash=keys_hash, summary=summaries)
        )
    return restricted_runs, ScoreMatrix(keys_by_hash, blobs)


def build_case_mask(matrix: ScoreMatrix, case_ids: Collection[str]) -> BoolArray:
    return np.array([case_id in case_ids for case_id in matrix.case_ids], bool)


def summarize_subsets(
    runs: Sequence[RunSummary], matrix: ScoreMatrix, metric: str, case_masks: Sequence[BoolArray]
) -> list[MetricSummary]:
    """Summarize `runs`, as trials of one run, on the cases of each mask."""
    column, case_indices = matrix.get_column(runs, metric), matrix.get_case_indices(runs)
    attempt_masks = (case_mask[case_indices] for case_mask in case_masks)
    return [
        summarize_column(
            metric, MetricColumn(column.values[mask], column.flags[mask]), case_indices[mask], matrix.case_ids
        )
        for mask in attempt_masks
    ]


def restrict_pool(pool: Pool, matrix: ScoreMatrix, case_mask: BoolArray, metric: str | None) -> Pool:
    """Like `restrict_to_cases`, for `metric` and the usage metrics only, and without a summary of each run."""
    summaries = []
    for original in pool.summary:
        if original.metric in (metric, *USAGE_METRICS):
            (summary,) = summarize_subsets(pool.runs, matrix, original.metric, [case_mask])
            summary.estimated, summary.has_own_values = original.estimated, original.has_own_values
            summaries.append(summary)
    scales: tuple[Scale, ...] = ("passRate", "mean")
    all_means = {scale: matrix.compute_case_means(pool.runs, ScoreSpec(metric, scale, False)) for scale in scales}
    case_means = {
        scale: CaseMeans(item.means[case_mask], item.trial_counts[case_mask]) for scale, item in all_means.items()
    }
    case_count = int(np.count_nonzero(matrix.count_attempts(pool.runs)[case_mask]))
    return Pool(
        pool.runs,
        case_count,
        summaries,
        pool.has_drift,
        list(compress(matrix.case_ids, case_mask.tolist())),
        case_means,
    )
