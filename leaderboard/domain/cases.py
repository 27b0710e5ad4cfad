"""Statistics of each case over the rows of a leaderboard.

Each row holds only the cases that it attempted, because rows with few cases in common make a dense matrix too large.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import ndtr

from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.significance import apply_holm_correction
from leaderboard.schemas.cases import CaseSort, CaseStatus
from scorecards.domain.columns import BoolArray, FloatArray, IntArray
from scorecards.domain.statistics import CaseScores

_RELATIVE_TOLERANCE = 1e-12
_LEVEL_COUNT = 10


class RowScores(NamedTuple):
    """One row's mean score at each case that it attempted. NaN is unscored."""

    case_indices: IntArray
    means: FloatArray

    @classmethod
    def from_attempts(cls, scores: FloatArray, case_indices: IntArray) -> Self:
        if (np.diff(case_indices) > 0).all():  # one trial per case
            return cls(case_indices, scores)
        attempted, inverse = np.unique(case_indices, return_inverse=True)
        return cls(attempted, CaseScores.from_attempts(scores, inverse, len(attempted)).means)


def _concatenate_rows(rows: Sequence[RowScores]) -> RowScores:
    return RowScores(
        np.concatenate([np.empty(0, np.int64), *(row.case_indices for row in rows)]),
        np.concatenate([np.empty(0), *(row.means for row in rows)]),
    )


def average_rows(rows: Sequence[RowScores], case_count: int) -> CaseScores:
    """Each row has equal weight, so the result's `trial_counts` are numbers of rows."""
    cells = _concatenate_rows(rows)
    return CaseScores.from_attempts(cells.means, cells.case_indices, case_count)


@dataclass
class CaseStatistics:
    """Every array has shape (cases,). A status that needs a pass rate is None on another scale."""

    scores: CaseScores
    costs: FloatArray
    statuses: dict[CaseStatus, BoolArray | None]

    @classmethod
    def from_rows(
        cls, rows: Sequence[RowScores], cost_rows: Sequence[RowScores], case_count: int, spec: ScoreSpec
    ) -> Self:
        scores = average_rows(rows, case_count)
        statuses: dict[CaseStatus, BoolArray | None] = {
            "never_solved": None,
            "always_solved": None,
            "errored": scores.trial_counts == 0,
            "suspect": find_suspect_cases(rows, scores.means, spec.sign),
            "flaky": None,
        }
        if spec.scale == "passRate":
            cells, failing_rate = _concatenate_rows(rows), int(spec.has_inverted_flags)
            flaky_indices = cells.case_indices[(cells.means > 0) & (cells.means < 1)]
            statuses["never_solved"] = scores.means == failing_rate
            statuses["always_solved"] = scores.means == 1 - failing_rate
            statuses["flaky"] = np.bincount(flaky_indices, minlength=case_count) > 0
        return cls(scores, average_rows(cost_rows, case_count).means, statuses)

    def list_statuses(self, case_index: int) -> list[CaseStatus]:
        return [status for status, mask in self.statuses.items() if mask is not None and mask[case_index]]

    def sort_cases(self, case_indices: IntArray, sort: CaseSort, spec: ScoreSpec) -> IntArray:
        """Unknown values sort last, and equal ones keep their order."""
        if sort == "case":
            return case_indices
        ease = spec.sign * self.scores.means
        keys = {"hardest": ease, "easiest": -ease, "usd": -self.costs}[sort]
        order: IntArray = np.argsort(keys[case_indices], kind="stable")
        return case_indices[order]


def find_suspect_cases(rows: Sequence[RowScores], case_means: FloatArray, sign: int) -> BoolArray:
    """Return the cases on which weaker rows score significantly better than stronger rows, after Holm's correction.

    A row's strength is its mean difference from `case_means`, which allows for the difficulty of its own cases. The
    test is a one-sided linear rank test, with its permutation variance. It is conservative: ranks give the statistic
    lighter tails than the normal approximation, and a row's strength includes the case under test.
    """
    case_count = len(case_means)
    residual_rows = []
    for case_indices, means in rows:
        is_scored = ~np.isnan(means)
        if is_scored.any():
            residual_rows.append(
                RowScores(case_indices[is_scored], sign * (means - case_means[case_indices])[is_scored])
            )
    row_counts, covariances, squares = np.zeros((3, case_count))
    for case_indices, residuals in sorted(residual_rows, key=lambda row: row.means.sum() / len(row.means)):
        row_counts[case_indices] += 1  # the row's rank among those that scored the case, weakest first
        covariances[case_indices] += row_counts[case_indices] * residuals
        squares[case_indices] += residuals * residuals
    is_testable = squares > _RELATIVE_TOLERANCE * row_counts * case_means**2
    variances = squares * row_counts * (row_counts + 1) / 12
    p_values = np.full(case_count, np.nan)
    p_values[is_testable] = ndtr(covariances[is_testable] / np.sqrt(variances[is_testable]))
    return apply_holm_correction(p_values) if case_count else is_testable


def encode_cells(rows: Sequence[RowScores], case_indices: IntArray, case_count: int, spec: ScoreSpec) -> list[str]:
    """Return `CaseMatrixRow.cells` for each row. Only the worst and the best score get the first and the last digit."""
    means = _concatenate_rows(rows).means
    low, high = 0.0, 1.0
    if spec.scale == "mean" and not np.isnan(means).all():
        low, high = np.nanmin(means), np.nanmax(means)
    fractions = (means - low) / ((high - low) or 1)
    fractions = 1 - fractions if spec.lower_is_better else fractions
    levels = np.ceil(fractions * (_LEVEL_COUNT - 2)) + (fractions == 1)
    characters = np.where(np.isnan(levels), ord("?"), ord("0") + levels).astype(np.uint8)
    texts, offset = [], 0
    for row in rows:
        cells = np.full(case_count, ord("."), np.uint8)
        cells[row.case_indices] = characters[offset : offset + len(row.means)]
        texts.append(cells[case_indices].tobytes().decode())
        offset += len(row.means)
    return texts
