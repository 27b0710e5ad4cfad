from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, Self

from scorecards.schemas.runs import MetricSummary, Reliability, Scale


class ScaleSource(Protocol):
    """A `MetricSummary` or a `MetricAggregate`."""

    @property
    def has_pass_rate(self) -> bool: ...

    @property
    def has_own_values(self) -> bool: ...


@dataclass(frozen=True, slots=True)
class ScoreSpec:
    """What "score" means in one query: the metric, its scale and its direction."""

    metric: str | None
    scale: Scale
    lower_is_better: bool

    @classmethod
    def from_mean(cls, metric: str | None, directions: Mapping[str, bool]) -> Self:
        return cls(metric, "mean", directions.get(metric or "", False))

    @classmethod
    def from_summaries(
        cls, metric: str | None, summaries: Iterable[ScaleSource | None], directions: Mapping[str, bool]
    ) -> Self:
        """`summaries` are those of `metric` in every run or pool that the query shows.

        Scales never mix, so the scale is the pass rate only if all of them have one. The metric's direction applies to
        the rate of a yes/no metric. Beside values of its own, a flag means success, so a higher rate is better.
        """
        sources = [summary for summary in summaries if summary]
        if not sources or not all(source.has_pass_rate for source in sources):
            return cls.from_mean(metric, directions)
        if not directions.get(metric or "", False) or all(source.has_own_values for source in sources):
            return cls(metric, "passRate", lower_is_better=False)
        if any(source.has_own_values for source in sources):  # the flags have opposite meanings, but the values agree
            return cls.from_mean(metric, directions)
        return cls(metric, "passRate", lower_is_better=True)

    @property
    def has_inverted_flags(self) -> bool:
        """Whether a true flag is a failure."""
        return self.scale == "passRate" and self.lower_is_better

    def find_reliability(self, summary: MetricSummary | None) -> Reliability | None:
        """Return the reliability in terms of success. The stored one counts a true flag as a pass."""
        if summary is None or summary.reliability is None:
            return None
        is_inverted = self.lower_is_better and not summary.has_own_values
        return summary.reliability.invert() if is_inverted else summary.reliability

    @property
    def sign(self) -> int:
        """Multiplying a score or a difference by this makes larger better."""
        return -1 if self.lower_is_better else 1
