"""Splits a comparison's noise into variance between cases and between trials, and sizes a run from them."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from leaderboard.domain.power import TARGET_POWER, VarianceComponents
from leaderboard.schemas.plan import PlanOption
from scorecards.domain.columns import FloatArray, IntArray
from scorecards.domain.statistics import CaseScores

LISTED_TRIAL_COUNTS = (1, 2, 3, 5, 10)
MAX_TRIAL_COUNT = 10**6
MIN_DEGREES_OF_FREEDOM = 5

type RowAttempts = tuple[FloatArray, IntArray]  # each attempt's score or NaN, and its case index


def estimate_components(rows: Sequence[RowAttempts], case_count: int) -> VarianceComponents:
    """Rows that are adjacent by score stand for a baseline and its candidate."""
    row_cases = [CaseScores.from_attempts(scores, case_indices, case_count) for scores, case_indices in rows]
    squared_deviations = sum(
        float(np.nansum((scores - cases.means[case_indices]) ** 2))
        for (scores, case_indices), cases in zip(rows, row_cases, strict=True)
    )
    degrees_of_freedom = sum(int((cases.trial_counts - 1).clip(0).sum()) for cases in row_cases)
    trial_variance = squared_deviations / degrees_of_freedom if degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM else None
    pair_variances = []
    for first, second in pairwise(sorted(row_cases, key=lambda cases: cases.estimate_mean().mean or 0)):
        is_shared = (first.trial_counts > 0) & (second.trial_counts > 0)
        if is_shared.sum() > MIN_DEGREES_OF_FREEDOM:
            trial_share = (1 / first.trial_counts[is_shared] + 1 / second.trial_counts[is_shared]).mean()
            variance = (first.means - second.means)[is_shared].var(ddof=1)
            pair_variances.append(variance - trial_share * (trial_variance or 0))
    scores = np.concatenate([np.empty(0), *(scores[~np.isnan(scores)] for scores, _ in rows)])
    return VarianceComponents(
        case=max(float(np.mean(pair_variances)), 0.0) if pair_variances else None,
        trial=trial_variance,
        binary_rate=float(scores.mean()) if len(scores) and np.isin(scores, (0, 1)).all() else None,
    )


def list_options(
    components: VarianceComponents, effect: float, dataset_size: int, usd_per_attempt: float | None
) -> list[PlanOption]:
    """Return options in ascending order of trials, including the fewest trials that fit the dataset, if any do."""
    trial_counts = {1}
    if components.trial:
        candidates = range(2, MAX_TRIAL_COUNT)
        index = bisect_left(candidates, TARGET_POWER, key=lambda k: components.compute_power(dataset_size, k, effect))
        trial_counts |= {*LISTED_TRIAL_COUNTS, *candidates[index : index + 1]}
    options = []
    for trial_count in sorted(trial_counts):
        if case_count := components.find_required_cases(trial_count, effect):
            option = PlanOption(
                trials=trial_count,
                cases=case_count,
                power=components.compute_power(case_count, trial_count, effect),
                usd=None if usd_per_attempt is None else usd_per_attempt * case_count * trial_count,
                fits_dataset=case_count <= dataset_size,
                dataset_power=components.compute_power(dataset_size, trial_count, effect),
            )
            options.append(option)
    return options
