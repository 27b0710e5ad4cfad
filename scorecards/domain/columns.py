"""A run's attempts as arrays sorted by case and trial, and the binary format in which they are stored."""

from collections.abc import Collection, Sequence
from compression.zstd import decompress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from everdict.core.compression import compress_bytes
from everdict.core.serialization import encode_json, parse_json
from scorecards.schemas.attempts import AttemptRecord
from scorecards.schemas.ingest import BLAMES, DERIVED_METRICS, RATINGS, Blame, Score
from scorecards.schemas.runs import Scale

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]
type CodeArray = NDArray[np.int8]

MISSING_CODE = -1  # the counterpart of NaN in a CodeArray
_SPARSE_MARKER = b"\0"  # a dense column starts with its value width
_MIN_ATTEMPTS_PER_SPARSE_SCORE = 8


def pack_codes(codes: CodeArray) -> bytes:
    """Return one byte per code, or no bytes if all are missing."""
    return codes.tobytes() if codes.max(initial=MISSING_CODE) > MISSING_CODE else b""


def unpack_codes(data: bytes, attempt_count: int) -> CodeArray:
    return np.frombuffer(data or b"\xff" * attempt_count, np.int8)


@dataclass
class AttemptKeys:
    """The case and trial of each attempt."""

    case_ids: list[str]  # distinct and sorted
    case_indices: IntArray  # shape (attempts,); indices into `case_ids`
    trials: list[int]

    def to_bytes(self) -> bytes:
        return compress_bytes(encode_json((self.case_ids, np.bincount(self.case_indices).tolist(), self.trials)))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        case_ids, trial_counts, trials = parse_json(decompress(data))
        return cls(case_ids, np.repeat(np.arange(len(case_ids)), trial_counts), trials)


@dataclass(slots=True)
class MetricColumn:
    """One metric's value and pass flag for each attempt. Both arrays have shape (attempts,)."""

    values: FloatArray
    flags: CodeArray

    def to_bytes(self) -> bytes:
        """Return the value width, whether flags follow, the values at the smallest lossless width, and the flags.

        Not compressed: a chart reads thousands of columns, and decompression would dominate its time.
        """
        with np.errstate(over="ignore"):
            candidates = (self.values.astype(f"<f{width}") for width in (2, 4, 8))
            values = next(array for array in candidates if np.array_equal(array, self.values, equal_nan=True))
        flags = pack_codes(self.flags)
        return bytes([values.itemsize, bool(flags)]) + values.tobytes() + flags

    @classmethod
    def from_bytes(cls, data: bytes) -> MetricColumn:
        if data.startswith(_SPARSE_MARKER):
            return SparseColumn.from_bytes(data).to_dense()
        value_width, flag_width = data[0], data[1]
        attempt_count = (len(data) - 2) // (value_width + flag_width)
        values = np.frombuffer(data, f"<f{value_width}", attempt_count, offset=2).astype(float)
        return cls(values, unpack_codes(data[2 + value_width * attempt_count :], attempt_count))

    @classmethod
    def build_unscored(cls, attempt_count: int) -> Self:
        return cls(np.full(attempt_count, np.nan), np.full(attempt_count, MISSING_CODE, np.int8))

    @property
    def has_flags(self) -> bool:
        return bool(self.flags.max(initial=MISSING_CODE) > MISSING_CODE)

    def get_scores(self, scale: Scale) -> FloatArray:
        """Return the flags as 0 and 1 for a pass rate, otherwise the values. NaN is unscored."""
        return np.where(self.flags == MISSING_CODE, np.nan, self.flags) if scale == "passRate" else self.values

    def get_value(self, attempt_index: int) -> float:
        return float(self.values[attempt_index])

    def select_attempts(self, mask: BoolArray) -> MetricColumn:
        return MetricColumn(self.values[mask], self.flags[mask])

    def to_dense(self) -> MetricColumn:
        return self


@dataclass(slots=True)
class SparseColumn:
    """A metric that few of a run's attempts have. Its size follows their number."""

    attempt_count: int
    indices: IntArray  # of the attempts that have it, ascending
    scores: MetricColumn  # of those attempts

    def to_bytes(self) -> bytes:
        """Return the marker, the two counts and the indices as 32-bit integers, and the scores as a dense column."""
        integers = np.concatenate([[self.attempt_count, len(self.indices)], self.indices])
        return _SPARSE_MARKER + integers.astype("<u4").tobytes() + self.scores.to_bytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        attempt_count, score_count = np.frombuffer(data, "<u4", 2, offset=1).tolist()
        indices = np.frombuffer(data, "<u4", score_count, offset=9).astype(np.int64)
        return cls(attempt_count, indices, MetricColumn.from_bytes(data[9 + 4 * score_count :]))

    def get_value(self, attempt_index: int) -> float:
        position = int(np.searchsorted(self.indices, attempt_index))
        is_scored = position < len(self.indices) and self.indices[position] == attempt_index
        return self.scores.get_value(position) if is_scored else np.nan

    def select_attempts(self, mask: BoolArray) -> SparseColumn:
        is_selected, new_indices = mask[self.indices], mask.cumsum() - 1
        return SparseColumn(
            int(mask.sum()), new_indices[self.indices[is_selected]], self.scores.select_attempts(is_selected)
        )

    def to_dense(self) -> MetricColumn:
        column = MetricColumn.build_unscored(self.attempt_count)
        column.values[self.indices], column.flags[self.indices] = self.scores.values, self.scores.flags
        return column


type Column = MetricColumn | SparseColumn


def decode_column(data: bytes) -> Column:
    return SparseColumn.from_bytes(data) if data.startswith(_SPARSE_MARKER) else MetricColumn.from_bytes(data)


def _pack_column(column: MetricColumn) -> Column:
    indices = np.flatnonzero(~np.isnan(column.values))
    if not _is_sparse(len(indices), len(column.values)):
        return column
    return SparseColumn(len(column.values), indices, MetricColumn(column.values[indices], column.flags[indices]))


def _is_sparse(score_count: int, attempt_count: int) -> bool:
    return score_count * _MIN_ATTEMPTS_PER_SPARSE_SCORE < attempt_count


@dataclass
class ScoreTable:
    """All columns of one run. Metrics are in order of first submission, followed by the derived metrics."""

    keys: AttemptKeys
    columns: dict[str, Column]
    ratings: CodeArray
    blames: CodeArray

    def get_column(self, metric: str | None) -> MetricColumn:
        """Return a column with one element per attempt. All are unscored if the run lacks `metric`."""
        column = self.columns.get(metric or "")
        return column.to_dense() if column else MetricColumn.build_unscored(len(self.keys.trials))

    def select_cases(self, case_ids: Collection[str]) -> ScoreTable:
        """Return the table of the attempts at `case_ids`."""
        is_selected_case = np.array([case_id in case_ids for case_id in self.keys.case_ids], bool)
        if is_selected_case.all():
            return self
        mask = is_selected_case[self.keys.case_indices]
        keys = AttemptKeys(
            [case_id for case_id in self.keys.case_ids if case_id in case_ids],
            (is_selected_case.cumsum() - 1)[self.keys.case_indices[mask]],
            np.array(self.keys.trials, int)[mask].tolist(),
        )
        columns = {metric: column.select_attempts(mask) for metric, column in self.columns.items()}
        return ScoreTable(keys, columns, self.ratings[mask], self.blames[mask])


def build_score_table(
    records: Sequence[AttemptRecord], lower_is_better_metrics: Collection[str], headline: str | None
) -> ScoreTable:
    metrics = dict.fromkeys(score.metric for record in records for score in record.scores)
    records = sorted(records, key=lambda record: (record.case_id, record.trial))
    blames = _encode_labels([record.failure.blame if record.failure else None for record in records], BLAMES)
    is_agent_failure = blames == BLAMES.index("agent")

    columns = _build_submitted_columns(records, metrics)
    if not columns and headline is not None and headline not in DERIVED_METRICS:
        # No attempt has a score, so the headline metric records the agent's failures as failed flags.
        columns[headline] = column = MetricColumn.build_unscored(len(records))
        if headline not in lower_is_better_metrics:
            column.flags[is_agent_failure] = 0
    if is_agent_failure.any():
        for metric in columns.keys() - set(lower_is_better_metrics):
            columns[metric] = _pack_column(_score_failures_as_zero(columns[metric].to_dense(), is_agent_failure))

    for metric in DERIVED_METRICS:
        derived_values = [getattr(record.computed_usage, metric) for record in records]
        if derived_values.count(None) < len(records):
            column = columns[metric].to_dense() if metric in columns else MetricColumn.build_unscored(len(records))
            column.values = np.where(np.isnan(column.values), np.array(derived_values, np.float64), column.values)
            columns[metric] = column
    ratings = _encode_labels([record.rating for record in records], RATINGS)
    return ScoreTable(_build_keys(records), columns, ratings, blames)


def _build_keys(records: Sequence[AttemptRecord]) -> AttemptKeys:
    case_ids = list(dict.fromkeys(record.case_id for record in records))
    indices = {case_id: index for index, case_id in enumerate(case_ids)}
    case_indices = np.array([indices[record.case_id] for record in records], np.int64)
    return AttemptKeys(case_ids, case_indices, [record.trial for record in records])


def _build_submitted_columns(records: Sequence[AttemptRecord], metrics: Collection[str]) -> dict[str, Column]:
    indexed_scores: dict[str, tuple[list[int], list[Score]]] = {metric: ([], []) for metric in metrics}
    for index, record in enumerate(records):
        for score in record.scores:
            indices, scores = indexed_scores[score.metric]
            indices.append(index)
            scores.append(score)
    columns: dict[str, Column] = {}
    for metric, (indices, scores) in indexed_scores.items():
        values = np.array([score.passed if score.value is None else score.value for score in scores], np.float64)
        flags = np.array([MISSING_CODE if score.passed is None else score.passed for score in scores], np.int8)
        column = SparseColumn(len(records), np.array(indices), MetricColumn(values, flags))
        columns[metric] = column if _is_sparse(len(indices), len(records)) else column.to_dense()
    return columns


def _score_failures_as_zero(column: MetricColumn, is_agent_failure: BoolArray) -> MetricColumn:
    needs_score = is_agent_failure & np.isnan(column.values)
    flags = np.where(needs_score, 0, column.flags) if column.has_flags else column.flags
    return MetricColumn(np.where(needs_score, 0, column.values), flags)


def count_failures(blames: CodeArray) -> dict[Blame, int]:
    counts = np.bincount(blames[blames != MISSING_CODE], minlength=len(BLAMES)).tolist()
    return {blame: count for blame, count in zip(BLAMES, counts, strict=True) if count}


def _encode_labels(labels: Sequence[str | None], vocabulary: Sequence[str]) -> CodeArray:
    codes: dict[str | None, int] = {label: index for index, label in enumerate(vocabulary)}
    return np.array([codes.get(label, MISSING_CODE) for label in labels], np.int8)
