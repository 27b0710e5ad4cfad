"""Per-metric aggregates of a run group, which let a leaderboard select runs without reading them."""

from collections.abc import Collection
from typing import Self

from msgspec import Struct, msgpack

from scorecards.domain.statistics import round_score
from scorecards.schemas.runs import MetricSummary, Scale

# No metric has an empty name, so this pseudo-metric counts every run by its case count.
ALL_RUNS_METRIC = ""

RecencyKey = tuple[int, int]  # (created_at in microseconds, scorecard pk); larger is newer
BestRun = tuple[float, int, int]  # (score, *RecencyKey), with the score's sign set so that larger is better
_RUN_FIELDS = ("newest", "highest_pass_rate", "highest_mean", "lowest_mean")  # each ends with a scorecard pk


# Stored as a MessagePack array, so the field order must not change.
class MetricAggregate(Struct, array_like=True, gc=False):
    """The runs that are equal in `key`, the fields that decide whether a run can represent its row."""

    scored_case_count: int
    dataset_size: int  # as the runs declared it, or 0
    has_pass_rate: bool
    summary_only: bool
    run_count: int
    newest: RecencyKey
    highest_pass_rate: BestRun
    highest_mean: BestRun
    lowest_mean: BestRun
    value_only_case_count: int = 0
    has_own_values: bool = False
    stopped_early: bool = False

    @property
    def key(self) -> tuple[int, ...]:
        return (
            self.scored_case_count,
            self.value_only_case_count,
            self.dataset_size,
            self.has_pass_rate,
            self.has_own_values,
            self.summary_only,
            self.stopped_early,
        )

    def get_case_count(self, scale: Scale) -> int:
        return self.scored_case_count - self.value_only_case_count if scale == "passRate" else self.scored_case_count

    @classmethod
    def from_run(
        cls,
        summary: MetricSummary,
        dataset_size: int | None,
        summary_only: bool,
        recency: RecencyKey,
        stopped_early: bool = False,
    ) -> Self:
        mean, pass_rate = round_score(summary.mean or 0.0), round_score(summary.pass_rate or 0.0)
        return cls(
            scored_case_count=summary.count,
            dataset_size=dataset_size or 0,
            has_pass_rate=summary.pass_rate is not None,
            summary_only=summary_only,
            run_count=1,
            newest=recency,
            highest_pass_rate=(pass_rate, *recency),
            highest_mean=(mean, *recency),
            lowest_mean=(-mean, *recency),
            value_only_case_count=summary.unflagged,
            has_own_values=summary.has_own_values,
            stopped_early=stopped_early,
        )


decode_aggregates = msgpack.Decoder(list[MetricAggregate]).decode


def encode_aggregates(aggregates: list[MetricAggregate]) -> bytes:
    return msgpack.encode(aggregates)


def add_run(aggregates: list[MetricAggregate], run: MetricAggregate) -> None:
    """Merge the single-run aggregate `run` into `aggregates`, in place."""
    for aggregate in aggregates:
        if aggregate.key == run.key:
            aggregate.run_count += 1
            aggregate.newest = max(aggregate.newest, run.newest)
            aggregate.highest_pass_rate = max(aggregate.highest_pass_rate, run.highest_pass_rate)
            aggregate.highest_mean = max(aggregate.highest_mean, run.highest_mean)
            aggregate.lowest_mean = max(aggregate.lowest_mean, run.lowest_mean)
            return
    aggregates.append(run)


def subtract_run(aggregates: list[MetricAggregate], run: MetricAggregate) -> None:
    """Decrement the matching aggregate, and remove it at zero. Its newest and best runs are left as they are."""
    (aggregate,) = (aggregate for aggregate in aggregates if aggregate.key == run.key)
    aggregate.run_count -= 1
    if not aggregate.run_count:
        aggregates.remove(aggregate)


class AggregateRepair:
    """Finds the runs that take the place of removed newest and best runs. It is given runs from newest to oldest."""

    def __init__(self, aggregate: MetricAggregate, removed_ids: Collection[int]) -> None:
        self._aggregate = aggregate
        # A best run's score is an upper bound, so the newest run that equals it ends the search.
        self._pending = {
            name: getattr(aggregate, name) for name in _RUN_FIELDS if getattr(aggregate, name)[-1] in removed_ids
        }
        self._seen_count = 0

    @property
    def is_complete(self) -> bool:
        return not self._pending or self._seen_count == self._aggregate.run_count

    def add_run(self, run: MetricAggregate) -> None:
        for name, removed in list(self._pending.items()):
            candidate = getattr(run, name)
            if not self._seen_count or candidate > getattr(self._aggregate, name):
                setattr(self._aggregate, name, candidate)
            if name == "newest" or candidate[0] == removed[0]:
                del self._pending[name]
        self._seen_count += 1
