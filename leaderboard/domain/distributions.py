"""Box plot statistics, and the confidence interval of a median."""

from bisect import bisect_left
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from leaderboard.schemas.metrics import BoxPlotStats
from scorecards.domain.columns import FloatArray, IntArray
from scorecards.schemas.runs import Interval

RESAMPLE_COUNT = 2000
_SEED = 0
_MAX_CLUSTERS = 1000


def compute_box_plot(values: FloatArray) -> BoxPlotStats | None:
    """Ignore NaN. Quartiles use linear interpolation, as `np.quantile` does at several times the cost."""
    ascending = np.sort(values[~np.isnan(values)])
    count = len(ascending)
    if count == 0:
        return None

    def compute_quantile(probability: float) -> float:
        index, fraction = divmod(probability * (count - 1), 1)
        lower, upper = ascending.item(int(index)), ascending.item(min(int(index) + 1, count - 1))
        return float(lower + fraction * (upper - lower))

    minimum, q1, median, q3, maximum = map(compute_quantile, (0, 0.25, 0.5, 0.75, 1))
    return BoxPlotStats(
        n=count, mean=float(ascending.sum()) / count, min=minimum, q1=q1, median=median, q3=q3, max=maximum
    )


def compute_median_interval(values: FloatArray, case_indices: IntArray) -> Interval | None:
    """Return a seeded percentile bootstrap interval of the median. Both arrays have shape (attempts,).

    Whole cases are resampled, because trials of one case are correlated. Above _MAX_CLUSTERS cases, random clusters
    of cases are resampled instead, which gives the same variance at a fraction of the cost.

    No resample's median is computed. A resample's median is at or below the value of rank r exactly when it drew at
    least as many values of rank <= r as above, which is one matrix product for all resamples. Binary search then finds
    the ranks at which that holds for 2.5% and 97.5% of them.
    """
    ascending = np.flatnonzero(~np.isnan(values))
    ascending = ascending[np.argsort(values[ascending])]
    is_scored_case = np.bincount(case_indices[ascending]) > 0
    case_count = int(is_scored_case.sum())
    if case_count < 2:
        return None
    cluster_count = min(case_count, _MAX_CLUSTERS)
    cluster_by_case = np.random.default_rng(_SEED).permutation(case_count) % cluster_count
    clusters = cluster_by_case[(is_scored_case.cumsum() - 1)[case_indices[ascending]]]
    draw_counts, cluster_sizes = _draw_resamples(cluster_count), np.bincount(clusters)

    def count_excess_below(rank: int) -> NDArray[np.float32]:
        """For each resample, the number of values up to `rank` minus the number above it."""
        excess_by_cluster = 2 * np.bincount(clusters[: rank + 1], minlength=cluster_count) - cluster_sizes
        return np.asarray(draw_counts @ excess_by_cluster.astype(np.float32))

    ranks = range(len(ascending) - 1)
    lower = bisect_left(ranks, True, key=lambda rank: bool((count_excess_below(rank) >= 0).mean() >= 0.025))
    upper = bisect_left(ranks, True, key=lambda rank: bool((count_excess_below(rank) > 0).mean() >= 0.975))
    return float(values[ascending[lower]]), float(values[ascending[upper]])


@lru_cache(maxsize=2)
def _draw_resamples(cluster_count: int) -> NDArray[np.float32]:
    """Return how often each resample draws each cluster, with shape (RESAMPLE_COUNT, cluster_count)."""
    draws = np.random.default_rng(_SEED).integers(cluster_count, size=(RESAMPLE_COUNT, cluster_count))
    cell_indices = (draws + cluster_count * np.arange(RESAMPLE_COUNT)[:, None]).ravel()
    return np.bincount(cell_indices, minlength=len(cell_indices)).reshape(draws.shape).astype(np.float32)
