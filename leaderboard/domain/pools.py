"""Pools: several runs combined as trials of one run."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Self, final

from leaderboard.domain.score_matrix import CaseMeans, ScoreMatrix
from leaderboard.domain.summaries import RunSummary
from scorecards.domain.statistics import find_representative_metric, summarize_reported_metric
from scorecards.schemas.ingest import ReportedMetric
from scorecards.schemas.runs import MetricSummary, Scale, find_metric


@final
@dataclass(slots=True)
class Pool:
    runs: Sequence[RunSummary]  # oldest first
    case_count: int
    summary: Sequence[MetricSummary]
    has_drift: bool
    # Set on cached pools, so that rank ranges need not read their runs again.
    case_ids: Sequence[str] = ()
    case_means: dict[Scale, CaseMeans] = field(default_factory=dict)

    @classmethod
    def from_run(cls, run: RunSummary) -> Self:
        return cls([run], run.case_count, run.summary, run.has_drift)

    @property
    def newest_run(self) -> RunSummary:
        return self.runs[-1]

    @property
    def runs_with_attempts(self) -> Sequence[RunSummary]:
        return () if self.newest_run.summary_only else self.runs

    def find_metric(self, metric: str | None) -> MetricSummary | None:
        return find_metric(self.summary, metric)


def get_usage(pool: Pool, metrics: Sequence[str]) -> tuple[dict[str, float | None], bool]:
    """Return the mean of each usage metric that is known for enough cases, and whether the cost is estimated."""
    summaries = (find_representative_metric(pool.summary, metric, pool.case_count) for metric in metrics)
    present_summaries = [summary for summary in summaries if summary]
    return {summary.metric: summary.mean for summary in present_summaries}, any(
        summary.estimated for summary in present_summaries
    )


def select_poolable_runs(runs: Sequence[RunSummary]) -> Sequence[RunSummary]:
    """Summary-only runs are pooled only if there are no others."""
    return [run for run in runs if not run.summary_only] or runs


def needs_columns(runs: Sequence[RunSummary], metric: str) -> bool:
    """Return whether the pool's mean cannot be computed by averaging the runs' means."""
    summaries = _list_summaries(runs, metric)
    return bool(summaries) and (not _have_same_attempts(runs) or any(summary.unscored for summary in summaries))


def build_pool(runs: Sequence[RunSummary], matrix: ScoreMatrix, metric: str, other_metrics: Collection[str]) -> Pool:
    """Only `metric` gets valid intervals. For `other_metrics`, use the means only."""
    runs = select_poolable_runs(runs)
    if len(runs) == 1:
        return Pool.from_run(runs[0])
    is_summary_only, pooled_summaries = runs[0].summary_only, []
    for name in dict.fromkeys([metric, *other_metrics]):
        if not (summaries := _list_summaries(runs, name)):
            continue
        is_run_level = any(summary.run_level for summary in summaries)
        uses_columns = not (is_summary_only or is_run_level) and (name == metric or needs_columns(runs, name))
        pooled = matrix.summarize_metric(runs, name) if uses_columns else _average_summaries(summaries)
        if is_run_level:
            pooled.run_level, pooled.interval = True, None
        pooled.estimated = any(summary.estimated for summary in summaries)
        pooled.has_own_values = any(summary.has_own_values for summary in summaries)
        if any(summary.pass_rate is None for summary in summaries):  # a rate over only some runs would mix scales
            pooled.pass_rate, pooled.reliability, pooled.interval = None, None, pooled.mean_interval
            pooled.unflagged, pooled.has_own_values = 0, False
        pooled_summaries.append(pooled)
    if _have_same_attempts(runs):
        case_count = max(run.case_count for run in runs)
    else:
        case_count = int((matrix.count_attempts(runs) > 0).sum())
    return Pool(runs, case_count, pooled_summaries, any(run.has_drift for run in runs))


def find_unusable_reason(side: str, pool: Pool, metric: str | None) -> str | None:
    """Return why `pool` has no per-case scores to compare. `side` names it in the message."""
    if not pool.runs_with_attempts:
        return f"the {side} is a summary-only run, without per-case results"
    if not (summary := pool.find_metric(metric)):
        return f"the {side} has no score" + (f" for {metric}" if metric else "")
    if summary.run_level:
        return f"{metric} is a score of the whole run, without per-case values to test"
    return None


def _list_summaries(runs: Sequence[RunSummary], metric: str) -> list[MetricSummary]:
    return [summary for run in runs if (summary := run.find_metric(metric))]


def _have_same_attempts(runs: Sequence[RunSummary]) -> bool:
    return len({run.attempt_keys_hash for run in runs}) == 1


def _average_summaries(summaries: list[MetricSummary]) -> MetricSummary:
    """The runs repeat the same cases, so the pooled count is the largest count and not the sum."""
    counts = [summary.count for summary in summaries]

    def compute_mean(scale: Scale) -> float | None:
        scores = [score for summary in summaries if (score := summary.get_score(scale)) is not None]
        return fmean(scores, counts) if len(scores) == len(summaries) else None

    averaged = ReportedMetric(summaries[0].metric, max(counts), compute_mean("mean"), compute_mean("passRate"))
    return summarize_reported_metric(averaged)
