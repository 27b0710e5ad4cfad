"""Finds the runs at which a harness's observed model changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple


class ModelPeriod(NamedTuple):
    """When runs of one harness and variant declared one model and observed another or the same one."""

    declared_key: str
    observed_key: str
    first_at: datetime
    last_at: datetime


class TimelineRun(NamedTuple):
    id: int
    declared_key: str
    observed_key: str


def is_sequential(periods: Iterable[ModelPeriod]) -> bool:
    """Return whether the harness ran one model at a time, never returning to an earlier one."""
    timestamps: defaultdict[str, list[datetime]] = defaultdict(list)
    for period in periods:
        timestamps[period.observed_key] += [period.first_at, period.last_at]
    spans = sorted((min(values), max(values)) for values in timestamps.values())
    return all(earlier_end <= later_start for (_, earlier_end), (later_start, _) in pairwise(spans))


def could_have_changes(periods: Sequence[ModelPeriod]) -> bool:
    """Return False if the harness's runs need not be read. Models that it runs side by side are no change."""
    key_pairs = {(period.declared_key, period.observed_key) for period in periods}
    has_drift = len(key_pairs) > len({declared_key for declared_key, _ in key_pairs})
    return has_drift or (len({observed_key for _, observed_key in key_pairs}) > 1 and is_sequential(periods))


def find_model_changes(timeline: Sequence[TimelineRun], *, has_sequential_models: bool) -> dict[int, int]:
    """Map each run whose model changed to the run that it changed from. `timeline` is oldest first."""
    changes = {}
    latest_by_declared_key: dict[str, TimelineRun] = {}
    for index, run in enumerate(timeline):
        previous = latest_by_declared_key.get(run.declared_key)
        if previous is None and index > 0 and has_sequential_models:
            previous = timeline[index - 1]
        if previous and previous.observed_key != run.observed_key:
            changes[run.id] = previous.id
        latest_by_declared_key[run.declared_key] = run
    return changes
