"""Selects a run's attempts, and flattens them into rows of scalar values."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from typing import Any, NamedTuple, Self

import numpy as np

from everdict.core.errors import FieldError
from everdict.core.utils import from_microseconds, to_microseconds
from leaderboard.domain.tags import CaseTags
from leaderboard.schemas.attempts import AttemptRow
from scorecards.domain.columns import CodeArray, FloatArray, IntArray, MetricColumn, ScoreTable
from scorecards.schemas.ingest import BLAMES, DERIVED_METRICS, RATINGS
from scorecards.schemas.runs import RunResponse

_FIXED_COLUMNS = (
    "scorecardId", "createdAt", "dataset", "datasetVersion", "harness", "harnessVersion", "variant", "model", "system",
    "estimated", "caseId", "trial", "passed", "score", "usd", "tokens", "seconds", "toolCalls", "rating", "blame",
    "failure",
)  # fmt: skip


class AttemptCursor(NamedTuple):
    """The position of an attempt, in a scan that reads the newest run first."""

    created_at: datetime
    scorecard_pk: int
    attempt_index: int

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            microseconds, scorecard_pk, attempt_index = map(int, text.split("_"))
            return cls(from_microseconds(microseconds), scorecard_pk, attempt_index)
        except ValueError, OverflowError:
            raise FieldError("cursor", f"invalid value {text!r}; pass the cursor from the previous page") from None

    def __str__(self) -> str:
        return f"{to_microseconds(self.created_at)}_{self.scorecard_pk}_{self.attempt_index}"


@dataclass
class AttemptChunk:
    """Some of one run's attempts."""

    scorecard_pk: int
    run: RunResponse
    table: ScoreTable
    headline: MetricColumn  # with flags that mean success
    indices: IntArray  # into the columns of `table`; can be empty
    start_index: int  # where the chunk's part of the run begins

    def list_keys(self, indices: IntArray) -> list[tuple[str, int]]:
        """Return the case id and the trial of each of `indices`."""
        keys = self.table.keys
        return [
            (keys.case_ids[case_index], keys.trials[index])
            for index, case_index in zip(indices.tolist(), keys.case_indices[indices].tolist(), strict=True)
        ]

    def get_cursor(self, attempt_index: int) -> str:
        return str(AttemptCursor(self.run.created_at, self.scorecard_pk, attempt_index))

    def list_verdicts(self) -> list[bool | None]:
        return _decode_labels(self.headline.flags[self.indices], (False, True))


class RowBuilder:
    """Builds rows that all have the keys in `column_names`."""

    def __init__(self, metrics: Collection[str], case_tags: CaseTags) -> None:
        self._metrics = [metric for metric in metrics if metric not in DERIVED_METRICS]
        self._case_tags = case_tags
        self._tag_keys = sorted({key for tags in case_tags.values() for key in tags})
        self.column_names = [
            *_FIXED_COLUMNS,
            *(f"metric.{metric}" for metric in self._metrics),
            *(f"tag.{key}" for key in self._tag_keys),
        ]

    def build_rows(
        self, chunk: AttemptChunk, masked_case_ids: Sequence[str], failure_messages: Mapping[int, str]
    ) -> list[AttemptRow]:
        """`masked_case_ids` has an item for each attempt of `chunk`, and `failure_messages` is by attempt index."""
        run, table, indices = chunk.run, chunk.table, chunk.indices
        keys, cost = chunk.list_keys(indices), run.find_metric("usd")
        run_values = (
            str(run.id), run.created_at.isoformat(), run.dataset.id, run.dataset.version, run.harness.id,
            run.harness.version, run.harness.variant, None if run.harness.multi_model else run.model,
            run.harness.multi_model, bool(cost and cost.estimated),
        )  # fmt: skip

        def list_metric_values(metric: str) -> list[Any]:
            column = table.columns.get(metric)
            return _to_nullable_list(column.to_dense().values[indices]) if column else [None] * len(indices)

        tags = [self._case_tags.get(case_id, {}) for case_id, _ in keys]
        columns = [
            *map(repeat, run_values),
            masked_case_ids,
            [trial for _, trial in keys],
            chunk.list_verdicts(),
            _to_nullable_list(chunk.headline.values[indices]),
            *map(list_metric_values, DERIVED_METRICS),
            _decode_labels(table.ratings[indices], RATINGS),
            _decode_labels(table.blames[indices], BLAMES),
            map(failure_messages.get, indices.tolist()),
            *map(list_metric_values, self._metrics),
            *([case_tags.get(key) for case_tags in tags] for key in self._tag_keys),
        ]
        return [dict(zip(self.column_names, values, strict=True)) for values in zip(*columns, strict=False)]


def _to_nullable_list(values: FloatArray) -> list[float | None]:
    objects = values.astype(object)
    objects[np.isnan(values)] = None
    return list(objects.tolist())


def _decode_labels[T](codes: CodeArray, labels: Sequence[T]) -> list[T | None]:
    lookup = [*labels, None]  # MISSING_CODE is -1
    return [lookup[code] for code in codes.tolist()]
