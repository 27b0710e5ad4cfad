"""The aggregates that Inspect recorded, and their names in Everdict."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from scorecards.importers.inspect_ai.scores import build_metric_name
from scorecards.importers.values import to_score_value

_MEAN_STATISTICS = ("accuracy", "mean")
_DISPERSION_STATISTICS = ("stderr", "std", "var", "bootstrap_stderr", "bootstrap_std")


class HeadlineMetric(Struct):
    scorer: str | None = None
    score: str | None = None
    metric: str | None = None
    reducer: str | None = None


class EvalMetric(Struct):
    value: float | None = None
    name: str = ""
    group: str | None = None
    params: dict[str, Any] | None = None

    @property
    def is_group_value(self) -> bool:
        """Whether this is the value of `grouped()` for one group, and not its total."""
        return self.group == "grouped" and self.name != (self.params or {}).get("all_label", "all")

    def resolve_statistic(self, key: str) -> str:
        """Return the function that was applied to all samples. `grouped()` applies its argument, by default."""
        params = self.params or {}
        if self.group == "grouped" and not self.is_group_value and params.get("all", "samples") == "samples":
            inner_name = params["metric"].get("name") if isinstance(params.get("metric"), dict) else None
            key = inner_name if isinstance(inner_name, str) else key
        return key.removeprefix("inspect_ai/")


class Aggregate(NamedTuple):
    metric: str  # the name in Everdict
    key: str  # the name in `EvalScore.metrics`
    statistic: str  # such as "accuracy"
    value: float
    score: EvalScore

    @property
    def is_mean(self) -> bool:
        return self.statistic in _MEAN_STATISTICS

    @property
    def is_averaged(self) -> bool:
        """Whether Inspect converted the scores to numbers for it, which `frequency()` for example does not."""
        return self.is_mean or self.score.metrics[self.key].group == "grouped"

    @property
    def is_group_value(self) -> bool:
        return self.score.metrics[self.key].is_group_value

    @property
    def pass_rate(self) -> float | None:
        return self.value if self.statistic == "accuracy" and 0 <= self.value <= 1 else None


class EvalScore(Struct):
    """The statistics that Inspect computed for one scorer, or for one key of a scorer that returns a dictionary."""

    name: str
    scorer: str | None = None
    reducer: str | None = None
    scored_samples: int | None = None
    params: dict[str, Any] | None = None
    metrics: dict[str, EvalMetric] = {}

    @property
    def epoch_metric(self) -> str:
        """The metric that holds each epoch's value."""
        return build_metric_name(self.scorer or self.name, self.name)

    @property
    def metric(self) -> str:
        return build_reduced_name(self.epoch_metric, self.reducer)

    def iterate_aggregates(self) -> Iterator[Aggregate]:
        """Yield the first mean under `metric`, and other statistics as `<metric>.<statistic>`."""
        has_mean = False
        for key, recorded in self.metrics.items():
            value, statistic = to_score_value(recorded.value), recorded.resolve_statistic(key)
            if value is None or statistic in _DISPERSION_STATISTICS:
                continue
            if statistic not in _MEAN_STATISTICS:
                yield Aggregate(f"{self.metric}.{key}", key, statistic, value, self)
            elif not has_mean:
                has_mean = True
                yield Aggregate(self.metric, key, statistic, value, self)


class ReducedSample(Struct):
    value: Any = None
    sample_id: str | int | None = None


class SampleReductions(Struct):
    """Each sample's score from one scorer, after one reducer combined its epochs."""

    scorer: str
    reducer: str | None = None
    samples: list[ReducedSample] = []


class EvalResults(Struct):
    completed_samples: int | None = None
    scores: list[EvalScore] = []
    headline: HeadlineMetric | None = None
    sample_reductions: list[SampleReductions] | None = None  # later versions write them beside the results
    # Log format 1 had a single scorer.
    scorer: EvalScore | None = None
    metrics: dict[str, EvalMetric] = {}

    def list_scores(self) -> list[EvalScore]:
        return [EvalScore(self.scorer.name, metrics=self.metrics)] if self.scorer else self.scores

    def list_aggregates(self) -> list[Aggregate]:
        """Return one aggregate per name, starting with the headline."""
        aggregates = [aggregate for score in self.list_scores() for aggregate in score.iterate_aggregates()]
        aggregates_by_name: dict[str, Aggregate] = {}
        for aggregate in sorted(aggregates, key=self._rank_as_headline):
            aggregates_by_name.setdefault(aggregate.metric, aggregate)
        return list(aggregates_by_name.values())

    def _rank_as_headline(self, aggregate: Aggregate) -> tuple[bool, ...]:
        """Without a declared headline, Inspect shows the first aggregate."""
        headline, score = self.headline or HeadlineMetric(), aggregate.score
        return (
            headline.scorer not in (None, score.scorer or score.name),
            headline.score not in (None, score.name),
            headline.reducer not in (None, score.reducer),
            headline.metric not in (None, aggregate.key),
            aggregate.is_group_value,
        )


def is_mean_reducer(reducer: str | None) -> bool:
    return reducer in (None, "mean")


def build_reduced_name(metric: str, reducer: str | None) -> str:
    return metric if is_mean_reducer(reducer) else f"{metric}.{reducer}"
