"""Ranks, rank ranges, the Pareto frontier and the best value."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from leaderboard.domain.pools import Pool
from leaderboard.domain.score_matrix import CaseMeans, ScoreMatrix, align_case_means, is_sparse_table
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.significance import PairedDifferences, apply_holm_correction, compute_two_proportion_test
from leaderboard.domain.summaries import GroupSummary, get_recency_key
from leaderboard.schemas.overview import RankedRow
from scorecards.domain.columns import CodeArray, FloatArray
from scorecards.domain.statistics import round_score

BEST_VALUE_TOLERANCE = 0.05  # points of a rate, or a fraction of the top mean


@dataclass(slots=True)
class RowSelection:
    """The runs that represent one row."""

    pool: Pool
    group: GroupSummary  # of the pool's newest run
    run_count: int  # all runs of the row, selected or not
    is_partial: bool


def rank_entries(entries: Sequence[RowSelection], spec: ScoreSpec) -> list[tuple[int | None, RowSelection]]:
    """Return (rank, entry), best first. Equal scores share a rank, with the newer run first.

    Partial entries follow without a rank, and then entries without the metric.
    """

    def get_sort_key(entry: RowSelection) -> tuple[bool, bool, float]:
        summary = entry.pool.find_metric(spec.metric)
        score = summary.get_score(spec.scale) if summary else None
        return score is None, entry.is_partial, -spec.sign * round_score(score or 0)

    newest_first = sorted(entries, key=lambda entry: get_recency_key(entry.pool.newest_run), reverse=True)
    keyed_entries = sorted(((get_sort_key(entry), entry) for entry in newest_first), key=lambda item: item[0])
    ranking: list[tuple[int | None, RowSelection]] = []
    for (is_unscored, is_partial, _), tied in groupby(keyed_entries, key=lambda item: item[0]):
        rank = None if is_unscored or is_partial else len(ranking) + 1
        ranking += [(rank, entry) for _, entry in tied]
    return ranking


def find_pareto_frontier(ranks: Sequence[int], costs: Sequence[float | None]) -> list[int]:
    """Return the indices of the rows that no other row beats on rank or cost without losing on the other."""
    frontier: list[int] = []
    best: tuple[float, int] | None = None
    for cost, rank, index in sorted(
        (cost, ranks[index], index) for index, cost in enumerate(costs) if cost is not None
    ):
        if best is None or rank < best[1] or (cost, rank) == best:
            frontier.append(index)
            best = (cost, rank)
    return frontier


def compute_dominance_matrix(pools: Sequence[Pool], case_means: CaseMeans, spec: ScoreSpec) -> CodeArray:
    """Return an array that is 1 at [i, j] where pool i is significantly better than pool j, and -1 where it is worse.

    Holm's correction runs over each row's own comparisons, which gives the marginal confidence sets of Mogstad, Romano,
    Shaikh and Wilhelm (2024). The array is therefore not antisymmetric.
    """
    row_count = len(case_means.means)
    first, second = np.triu_indices(row_count, 1)
    differences = PairedDifferences.from_all_pairs(case_means.means)[first, second]
    is_binary = case_means.is_binary
    p_values, deltas = differences.compute_p_values(is_binary[first] & is_binary[second]), differences.total
    if spec.scale == "passRate" and (is_unpaired := differences.count == 0).any():
        summaries = [summary for pool in pools if (summary := pool.find_metric(spec.metric))]
        rates = np.array([summary.pass_rate for summary in summaries], float)
        sizes = np.array([summary.get_case_count(spec.scale) for summary in summaries], float)
        rows, columns = first[is_unpaired], second[is_unpaired]
        p_values[is_unpaired] = compute_two_proportion_test(rates[rows], sizes[rows], rates[columns], sizes[columns])
        deltas[is_unpaired] = rates[rows] - rates[columns]
    return build_dominance_matrix(row_count, p_values, spec.sign * np.sign(deltas))


def build_dominance_matrix(row_count: int, p_values: FloatArray, pair_signs: FloatArray) -> CodeArray:
    """The arrays have one element per pair, in `np.triu_indices` order. A positive sign favors the pair's first row."""
    first, second = np.triu_indices(row_count, 1)
    shape = (row_count, row_count)
    p_matrix, signs = np.full(shape, np.nan), np.zeros(shape, np.int8)
    p_matrix[first, second] = p_matrix[second, first] = p_values
    signs[first, second] = pair_signs
    return np.where(apply_holm_correction(p_matrix), signs - signs.T, 0)


def stack_case_means(
    pools: Sequence[Pool], matrix: ScoreMatrix, spec: ScoreSpec, *, shared_only: bool = False
) -> tuple[Sequence[str], CaseMeans]:
    """Return the case ids, and one row of means per pool. See `align_case_means` for `shared_only`."""
    score_count = sum(pool.case_count for pool in pools)
    if any(pool.case_means for pool in pools) or is_sparse_table(len(pools), len(matrix.case_ids), score_count):
        return align_case_means([get_pool_means(pool, matrix, spec) for pool in pools], shared_only=shared_only)
    return matrix.case_ids, matrix.compute_pool_means([pool.runs_with_attempts for pool in pools], spec)


def get_pool_means(pool: Pool, matrix: ScoreMatrix, spec: ScoreSpec) -> tuple[Sequence[str], CaseMeans]:
    """Return the pool's own cases and their means. `matrix` holds the pools without cached `case_means`."""
    if pool.case_means:
        return pool.case_ids, pool.case_means[spec.scale]
    case_ids, means_by_scale = matrix.compute_own_means(pool.runs_with_attempts, spec.metric)
    return case_ids, means_by_scale[spec.scale]


def compute_rank_ranges(dominance: CodeArray) -> list[tuple[int, int]]:
    """Return each row's best and worst rank that the tests do not rule out."""
    better_counts, worse_counts = (dominance < 0).sum(1).tolist(), (dominance > 0).sum(1).tolist()
    return [(1 + better, len(dominance) - worse) for better, worse in zip(better_counts, worse_counts, strict=True)]


def find_best_value[R: RankedRow](rows: Sequence[R], spec: ScoreSpec) -> R | None:
    """Return the cheapest row that no row is shown to beat and whose score is near the top. `rows` are best first."""
    top_score = rows[0].score or 0
    tolerance = BEST_VALUE_TOLERANCE * (1 if spec.scale == "passRate" else abs(top_score))
    candidates = [
        row
        for row in rows
        if row.usd is not None
        and row.rank_range
        and row.rank_range[0] == 1
        and round_score(abs((row.score or 0) - top_score)) <= round_score(tolerance)
    ]
    return min(candidates, key=lambda row: row.usd or 0, default=None)
