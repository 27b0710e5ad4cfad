"""Groups a run's cases into strata of similar difficulty, and orders them so that a prefix predicts the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from scorecards.domain.columns import BoolArray, FloatArray, IntArray

SOLVE_RATE_CUTS = (0.02, 0.2, 0.5, 0.8)
NEIGHBOR_RUN_COUNT = 8
PRIOR_WEIGHT = 2.0  # in cases
NO_HISTORY_PRIOR_WEIGHT = 0.5
MIN_SAMPLING_WEIGHT = 0.1  # keeps easy cases in the sample, because a candidate can break them too


@dataclass(frozen=True)
class Strata:
    """Both arrays have shape (cases,)."""

    labels: IntArray  # the cases with one label share an unknown rate
    prior_rates: FloatArray  # the expected score of the case's stratum
    prior_weight: float


def build_strata(baseline: FloatArray, history: FloatArray) -> Strata:
    """`baseline` has shape (cases,), and `history` (runs, cases). Scores are from 0 to 1, or NaN."""
    outcomes = (baseline > 0.5).astype(np.int64)
    if not len(history):
        return Strata(outcomes, np.full(len(baseline), 0.5), NO_HISTORY_PRIOR_WEIGHT)
    is_scored = ~np.isnan(history)
    scores = np.where(is_scored, history, 0)
    solve_rates = np.divide(scores.sum(0), is_scored.sum(0), out=np.full(len(baseline), 0.5), where=is_scored.any(0))
    labels = 2 * np.digitize(solve_rates, SOLVE_RATE_CUTS) + outcomes
    distances = np.abs(scores.sum(1) / is_scored.sum(1) - np.nanmean(baseline))
    neighbors = np.argsort(distances, kind="stable")[:NEIGHBOR_RUN_COUNT]
    successes = np.bincount(labels, scores[neighbors].sum(0))
    totals = np.bincount(labels, is_scored[neighbors].sum(0))
    return Strata(labels, ((successes + 0.5) / (totals + 1))[labels], PRIOR_WEIGHT)


def draw_sort_keys(case_ids: Sequence[str], seed: int) -> FloatArray:
    """Return one uniform variate per case. It depends only on the id and `seed`, and not on the other cases."""
    digests = b"".join(blake2b(f"{seed}:{case_id}".encode(), digest_size=8).digest() for case_id in case_ids)
    keys: FloatArray = np.frombuffer(digests, "<u8") / 2.0**64
    return keys


def order_cases(strata: Strata, sort_keys: FloatArray, is_required: BoolArray, is_compared: BoolArray) -> IntArray:
    """Return case indices: required cases, a weighted sample of the compared cases, and then all others.

    Each stratum is shuffled and spread evenly over the order, so every prefix has each stratum's share of cases.
    """
    labels = 4 * strata.labels + 2 * is_required + is_compared
    sizes, shuffled = np.bincount(labels), np.lexsort((sort_keys, labels))
    ranks = np.argsort(shuffled) - (sizes.cumsum() - sizes)[labels]
    weights = np.maximum(strata.prior_rates * (1 - strata.prior_rates), MIN_SAMPLING_WEIGHT)
    return np.lexsort((sort_keys, (ranks + 0.5) / sizes[labels] / weights, ~is_compared, ~is_required))


def count_completed_prefix(order: IntArray, is_completed: BoolArray) -> int:
    """Cases after the first gap are a biased sample: with parallel jobs, fast attempts finish first."""
    return int(np.logical_and.accumulate(is_completed[order]).sum())
