"""The fields of stored runs and run groups that queries read. The field names are the models' field names."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple
from uuid import UUID

from everdict.core.utils import get_most_common
from scorecards.domain.model_ids import UNKNOWN_MODEL
from scorecards.schemas.runs import HarnessRef, MetricSummary, find_metric

type PairKey = tuple[str, str, str, bool]  # harness id, variant, model key, is multi-model
type RowKey = tuple[str, str, str, bool, str]  # the pair, then the harness version

# Sorts runs from oldest to newest.
get_recency_key = attrgetter("created_at", "id")


class RunSummary(NamedTuple):
    """A run that succeeded."""

    id: int
    uuid: UUID
    group_id: int
    created_at: datetime
    dataset_size: int | None
    case_count: int
    attempt_keys_hash: str
    models: dict[str, Any] | None
    summary: Sequence[MetricSummary]
    stopped_early: bool

    def find_metric(self, metric: str | None) -> MetricSummary | None:
        return find_metric(self.summary, metric)

    @property
    def summary_only(self) -> bool:
        return not self.attempt_keys_hash

    @property
    def primary_model(self) -> str | None:
        return self.models.get("primary") if self.models else None

    @property
    def has_drift(self) -> bool:
        return bool(self.models and self.models.get("drift"))


class GroupSummary(NamedTuple):
    """A run group. Several form one leaderboard row if they differ only in judge or dataset version."""

    id: int
    dataset_version: str
    harness_id: str
    harness_version: str
    variant: str
    model_key: str
    is_multi_model: bool
    judge_key: str
    run_count: int
    max_case_count: int
    newest_at: int
    newest_id: int
    headline: str
    metrics: str
    revision: int
    hidden: bool

    @property
    def pair_key(self) -> PairKey:
        return self.harness_id, self.variant, self.model_key, self.is_multi_model

    @property
    def row_key(self) -> RowKey:
        return self.harness_id, self.variant, self.model_key, self.is_multi_model, self.harness_version

    @property
    def configuration_label(self) -> str:
        return format_configuration(self.model_key, self.variant)

    @property
    def harness(self) -> HarnessRef:
        return HarnessRef(id=self.harness_id, version=self.harness_version, variant=self.variant or None)


def format_configuration(model_key: str, variant: str) -> str:
    return (model_key or UNKNOWN_MODEL) + (f" ({variant})" if variant else "")


def select_model_names(runs: Iterable[tuple[GroupSummary, RunSummary]]) -> dict[str, str | None]:
    """Return one display name per model key: its most common spelling in `runs`."""
    spellings: defaultdict[str, list[str | None]] = defaultdict(list)
    for group, run in runs:
        spellings[group.model_key].append(None if group.is_multi_model else run.primary_model)
    return {key: get_most_common(names) for key, names in spellings.items()}
