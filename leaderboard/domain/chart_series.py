"""The data points of the metrics charts, and the order of their bars."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np

from leaderboard.domain.score_matrix import ScoreMatrix
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import RunSummary
from leaderboard.schemas.metrics import BoxPlotStats, ChartName, ChartOrders, DataPoint, DataPointUnit, PairMetrics
from scorecards.domain.columns import MISSING_CODE, FloatArray
from scorecards.domain.statistics import CaseScores, round_score
from scorecards.schemas.ingest import RATINGS


class PairValues:
    """One pair's values for each chart: one per attempt or per run, optionally for a single case."""

    def __init__(
        self, runs: list[RunSummary], matrix: ScoreMatrix, metric: str | None, unit: DataPointUnit, case_id: str | None
    ) -> None:
        self.runs, self.matrix, self.metric, self.unit, self.case_id = runs, matrix, metric, unit, case_id
        self.runs_with_attempts = [run for run in runs if not run.summary_only]
        self.case_indices = matrix.get_case_indices(self.runs_with_attempts)
        self.attempt_indices = np.arange(len(self.case_indices))
        if case_id is not None:
            index = bisect_left(matrix.case_ids, case_id)
            has_case = index < len(matrix.case_ids) and matrix.case_ids[index] == case_id
            self.attempt_indices = np.flatnonzero(self.case_indices == (index if has_case else MISSING_CODE))

    def get_values(self, chart: ChartName) -> FloatArray:
        metric = self.metric if chart == "points" else chart
        if self.unit == "scorecard" and self.case_id is None:
            summaries = [run.find_metric(metric) for run in self.runs]
            return np.array([summary.mean if summary else None for summary in summaries], float)
        values = self.matrix.get_column(self.runs_with_attempts, metric).values[self.attempt_indices]
        if self.unit == "attempt":
            return values
        run_indices, _ = self.matrix.locate_attempts(self.runs_with_attempts, self.attempt_indices)
        return CaseScores.from_attempts(values, run_indices, len(self.runs)).means

    def count_ratings(self) -> dict[str, int]:
        """Return the attempt count of each rating, best first."""
        codes = self.matrix.get_ratings(self.runs_with_attempts)[self.attempt_indices]
        _, *counts = np.bincount(codes - MISSING_CODE, minlength=len(RATINGS) + 1).tolist()
        return dict(zip(reversed(RATINGS), reversed(counts), strict=True))

    def count_outcomes(self, *, is_inverted: bool) -> dict[str, int]:
        """`is_inverted` means that a true flag is a failure, as for `hallucinated`."""
        flags = self.matrix.get_column(self.runs_with_attempts, self.metric).flags[self.attempt_indices]
        unscored, failed, passed = np.bincount(flags - MISSING_CODE, minlength=3).tolist()
        if is_inverted:
            failed, passed = passed, failed
        return {"passed": passed, "failed": failed, "unscored": unscored}

    def sample_data_points(self, chart: ChartName, fraction: float) -> list[DataPoint]:
        """Sample at evenly spaced quantiles, which preserves the distribution."""
        values = self.get_values(chart)
        indices = np.flatnonzero(~np.isnan(values))
        if fraction < 1 and len(indices) > 0:
            ranks = np.linspace(0, len(indices) - 1, max(int(len(indices) * fraction), 1)).round().astype(int)
            indices = np.sort(indices[np.argsort(values[indices])][ranks])
        if self.unit == "scorecard":
            return [
                _build_point(self.runs[index], values.item(index), self.case_id, None) for index in indices.tolist()
            ]
        runs, attempt_indices = self.runs_with_attempts, self.attempt_indices[indices]
        run_indices, offsets = self.matrix.locate_attempts(runs, attempt_indices)
        columns = values[indices], run_indices, self.case_indices[attempt_indices], offsets
        trials = [self.matrix.get_trials(run) for run in runs]
        return [
            _build_point(runs[run_index], value, self.matrix.case_ids[case_index], trials[run_index][offset])
            for value, run_index, case_index, offset in zip(*(column.tolist() for column in columns), strict=True)
        ]


def _build_point(run: RunSummary, value: float, case_id: str | None, trial: int | None) -> DataPoint:
    return DataPoint(value=value, scorecard_id=run.uuid, created_at=run.created_at, case_id=case_id, trial=trial)


def compute_chart_orders(alphabetical: Sequence[PairMetrics], spec: ScoreSpec, *, has_ratings: bool) -> ChartOrders:
    """Order each chart from best to worst by its own mean, with unknown last. Ties go by score, then by label."""

    # Each of these returns a value for which smaller is better.
    def get_score_loss(pair: PairMetrics) -> float | None:
        return -spec.sign * pair.points.mean if pair.points else None

    def get_rating_loss(pair: PairMetrics) -> float | None:
        if has_ratings:
            counts = [pair.ratings[rating] for rating in RATINGS]
        else:
            counts = [pair.outcomes["failed"], pair.outcomes["passed"]]
        return -sum(level * count for level, count in enumerate(counts)) / sum(counts) if any(counts) else None

    def sort_keys(get_loss: Callable[[PairMetrics], float | None]) -> list[str]:
        pairs = sorted(
            alphabetical, key=lambda pair: (_to_sort_key(get_loss(pair)), _to_sort_key(get_score_loss(pair)))
        )
        return [pair.key for pair in pairs]

    return ChartOrders(
        alphabetical=[pair.key for pair in alphabetical],
        best={
            "ratings": sort_keys(get_rating_loss),
            "points": sort_keys(get_score_loss),
            "tokens": sort_keys(lambda pair: _get_mean(pair.tokens)),
            "usd": sort_keys(lambda pair: _get_mean(pair.usd)),
            "seconds": sort_keys(lambda pair: _get_mean(pair.seconds)),
        },
    )


def _get_mean(stats: BoxPlotStats | None) -> float | None:
    return stats.mean if stats else None


def _to_sort_key(loss: float | None) -> tuple[bool, float]:
    return loss is None, round_score(loss or 0)
