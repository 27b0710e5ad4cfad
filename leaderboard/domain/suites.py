"""The rules for a suite's entries, and the common scale of their scores."""

from collections.abc import Iterable, Sequence

from everdict.core.errors import FieldError
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.schemas.suites import SuiteEntry
from scorecards.domain.aggregates import MetricAggregate

_MIN_RANGE_WIDTH = 1e-12


def validate_entries(entries: Sequence[SuiteEntry], field: str) -> None:
    """`field` is the path of `entries` in the request. A repeated dataset would count its cases twice."""
    for index, entry in enumerate(entries):
        if any(other.id == entry.id for other in entries[:index]):
            raise FieldError(f"{field}[{index}]", f"dataset {entry.id} is listed more than once")
        if entry.range and abs(entry.range[1] - entry.range[0]) < _MIN_RANGE_WIDTH:
            raise FieldError(f"{field}[{index}].range", "the worst and the best score must differ")


def list_extreme_means(aggregates: Iterable[MetricAggregate]) -> list[float]:
    # `lowest_mean` is stored negated.
    return [mean for item in aggregates for mean in (item.highest_mean[0], -item.lowest_mean[0])]


def find_scale_error(entry: SuiteEntry, spec: ScoreSpec, run_means: Iterable[float]) -> str | None:
    """Return why the dataset's scores cannot be mapped to 0-1, with 1 the best. `run_means` are of `spec.metric`."""
    subject = f"dataset {entry.id}: metric {spec.metric}"
    if entry.range:
        worst, best = entry.range
        if spec.lower_is_better and worst < best:
            return f"{subject} is lower-is-better, so its range, [worst, best], must be [{best:g}, {worst:g}]"
        return None
    if spec.lower_is_better:
        return f"{subject} is lower-is-better, so it needs a range, [worst, best], in a suite"
    if spec.scale == "mean" and not all(0 <= mean <= 1 for mean in run_means):
        return f"{subject} is not between 0 and 1, so it needs a range, [worst, best], in a suite"
    return None
