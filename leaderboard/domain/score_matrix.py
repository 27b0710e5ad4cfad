"""The score columns of several runs, aligned on one list of cases so that they can be pooled and paired."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from everdict.core.errors import LimitExceededError
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import RunSummary
from scorecards.domain.blobs import INPUTS_BLOB, RATINGS_BLOB, decode_input_digests, get_metric_blob_name
from scorecards.domain.columns import (
    AttemptKeys,
    BoolArray,
    CodeArray,
    FloatArray,
    IntArray,
    MetricColumn,
    unpack_codes,
)
from scorecards.domain.statistics import CaseScores, summarize_column
from scorecards.schemas.runs import MetricSummary, Scale

# A table of pools by cases is sparse if it is large and its cells are mostly empty.
_MIN_SPARSE_CELLS = 1_000_000
_MAX_CELLS_PER_SCORE = 10
_MAX_SPARSE_CELLS = 10_000_000


@dataclass
class CaseMeans:
    """Mean scores by case, NaN where unscored. Both arrays have shape (cases,), or (pools, cases)."""

    means: FloatArray
    trial_counts: IntArray
    omitted_counts: IntArray | int = 0  # each pool's scored cases that have no column

    @property
    def case_counts(self) -> IntArray:
        return np.asarray((self.trial_counts > 0).sum(-1) + self.omitted_counts)

    @property
    def is_binary(self) -> BoolArray:
        """Whether every scored case has one trial, with a score of 0 or 1. One value per pool."""
        is_single_flag = (self.trial_counts == 1) & ((self.means == 0) | (self.means == 1))
        return np.asarray(((self.trial_counts == 0) | is_single_flag).all(-1))


class ScoreMatrix:
    """Methods take a subset of the loaded runs. Per-attempt results concatenate those runs' attempts in order."""

    def __init__(self, keys_by_hash: Mapping[str, AttemptKeys], blobs: Mapping[tuple[int, str], bytes]) -> None:
        self._keys_by_hash = keys_by_hash
        self._blobs = blobs
        if len(keys_by_hash) == 1:
            ((keys_hash, keys),) = keys_by_hash.items()
            self.case_ids = keys.case_ids
            self._case_indices = {keys_hash: keys.case_indices}
            return
        self.case_ids = sorted({case_id for keys in keys_by_hash.values() for case_id in keys.case_ids})
        index_by_case = {case_id: index for index, case_id in enumerate(self.case_ids)}
        self._case_indices = {
            keys_hash: np.array([index_by_case[case_id] for case_id in keys.case_ids], np.int64)[keys.case_indices]
            for keys_hash, keys in keys_by_hash.items()
        }

    def get_keys(self, run: RunSummary) -> AttemptKeys:
        return self._keys_by_hash[run.attempt_keys_hash]

    def get_trials(self, run: RunSummary) -> list[int]:
        """Return the trial number of each of the run's attempts."""
        return self._keys_by_hash[run.attempt_keys_hash].trials

    def get_case_indices(self, runs: Sequence[RunSummary]) -> IntArray:
        """Return each attempt's index in `case_ids`."""
        arrays = [self._case_indices[run.attempt_keys_hash] for run in runs]
        return arrays[0] if len(arrays) == 1 else np.concatenate([np.empty(0, np.int64), *arrays])

    def locate_attempts(self, runs: Sequence[RunSummary], attempt_indices: IntArray) -> tuple[IntArray, IntArray]:
        """Return the index in `runs` of each attempt's run, and the attempt's index within that run."""
        offsets = np.cumsum([0, *(len(self.get_trials(run)) for run in runs)])
        run_indices = np.searchsorted(offsets, attempt_indices, side="right") - 1
        return run_indices, attempt_indices - offsets[run_indices]

    def get_column(self, runs: Sequence[RunSummary], metric: str | None) -> MetricColumn:
        blob_name, columns = get_metric_blob_name(metric or ""), []
        for run in runs:
            blob = self._blobs.get((run.id, blob_name))
            columns.append(
                MetricColumn.from_bytes(blob) if blob else MetricColumn.build_unscored(len(self.get_trials(run)))
            )
        if len(columns) <= 1:
            return columns[0] if columns else MetricColumn.build_unscored(0)
        return MetricColumn(
            np.concatenate([column.values for column in columns]), np.concatenate([column.flags for column in columns])
        )

    def get_ratings(self, runs: Sequence[RunSummary]) -> CodeArray:
        arrays = [unpack_codes(self._blobs[run.id, RATINGS_BLOB], len(self.get_trials(run))) for run in runs]
        return np.concatenate([np.empty(0, np.int8), *arrays])

    def get_input_digests(self, run: RunSummary) -> dict[str, str]:
        blob = self._blobs.get((run.id, INPUTS_BLOB))
        return decode_input_digests(blob) if blob else {}

    def count_attempts(self, runs: Sequence[RunSummary]) -> IntArray:
        """Return the number of attempts at each case."""
        return np.bincount(self.get_case_indices(runs), minlength=len(self.case_ids))

    def compute_case_means(self, runs: Sequence[RunSummary], spec: ScoreSpec) -> CaseMeans:
        return _compute_means(
            self.get_column(runs, spec.metric).get_scores(spec.scale), self.get_case_indices(runs), len(self.case_ids)
        )

    def compute_own_means(
        self, runs: Sequence[RunSummary], metric: str | None
    ) -> tuple[Sequence[str], dict[Scale, CaseMeans]]:
        """Return the cases that `runs` attempted, and their means on each scale."""
        column, case_indices, case_ids = self.get_column(runs, metric), self.get_case_indices(runs), self.case_ids
        if all(len(self.get_keys(run).case_ids) < len(case_ids) for run in runs):
            own_indices, case_indices = np.unique(case_indices, return_inverse=True)
            case_ids = [case_ids[index] for index in own_indices.tolist()]
        scales: tuple[Scale, ...] = ("passRate", "mean")
        return case_ids, {
            scale: _compute_means(column.get_scores(scale), case_indices, len(case_ids)) for scale in scales
        }

    def compute_pool_means(self, pools: Sequence[Sequence[RunSummary]], spec: ScoreSpec) -> CaseMeans:
        """Like `compute_case_means` for every pool, in one pass."""
        runs, case_count = [run for pool in pools for run in pool], len(self.case_ids)
        attempt_counts = [sum(len(self.get_trials(run)) for run in pool) for pool in pools]
        _validate_table_size(len(pools), case_count, sum(attempt_counts))
        cell_indices = self.get_case_indices(runs) + np.repeat(np.arange(len(pools)) * case_count, attempt_counts)
        scores = self.get_column(runs, spec.metric).get_scores(spec.scale)
        cells = CaseScores.from_attempts(scores, cell_indices, len(pools) * case_count)
        shape = (len(pools), case_count)
        return CaseMeans(cells.means.reshape(shape), cells.trial_counts.reshape(shape))

    def summarize_metric(self, runs: Sequence[RunSummary], metric: str) -> MetricSummary:
        """Summarize `runs` as trials of one run."""
        return summarize_column(metric, self.get_column(runs, metric), self.get_case_indices(runs), self.case_ids)


def _compute_means(scores: FloatArray, case_indices: IntArray, case_count: int) -> CaseMeans:
    case_scores = CaseScores.from_attempts(scores, case_indices, case_count)
    return CaseMeans(case_scores.means, case_scores.trial_counts)


def is_sparse_table(row_count: int, case_count: int, score_count: int) -> bool:
    return row_count * case_count > max(_MIN_SPARSE_CELLS, _MAX_CELLS_PER_SCORE * score_count)


def _validate_table_size(row_count: int, case_count: int, score_count: int) -> None:
    if row_count * case_count > _MAX_SPARSE_CELLS and is_sparse_table(row_count, case_count, score_count):
        raise LimitExceededError(
            f"{row_count:,} rows have {case_count:,} cases between them and few in common, which exceeds the limit of "
            f"{_MAX_SPARSE_CELLS:,} cells; filter the rows, or give equal cases equal ids"
        )


def align_case_means(
    rows: Sequence[tuple[Sequence[str], CaseMeans]], *, shared_only: bool = False
) -> tuple[list[str], CaseMeans]:
    """Stack (case ids, means) rows into shape (rows, cases), over the sorted union of their cases.

    With `shared_only`, a sparse table omits the cases that only one row has, which no paired test uses.
    """
    list_indices = {key: index for index, key in enumerate(dict.fromkeys(id(case_ids) for case_ids, _ in rows))}
    case_lists = list({id(case_ids): case_ids for case_ids, _ in rows}.values())  # rows mostly share one list
    all_case_ids, score_count = set[str]().union(*case_lists), sum(len(case_ids) for case_ids, _ in rows)
    if shared_only and is_sparse_table(len(rows), len(all_case_ids), score_count):
        row_counts = Counter(case_id for case_ids, _ in rows for case_id in case_ids)
        all_case_ids = {case_id for case_id, row_count in row_counts.items() if row_count > 1}
    _validate_table_size(len(rows), len(all_case_ids), score_count)
    index_by_case = {case_id: index for index, case_id in enumerate(sorted(all_case_ids))}
    column_indices = [np.array([index_by_case.get(case_id, -1) for case_id in ids], int) for ids in case_lists]
    shape = (len(rows), len(index_by_case) + 1)  # the last column receives the omitted cases
    means, trial_counts, omitted_counts = np.full(shape, np.nan), np.zeros(shape, np.int64), np.zeros(len(rows), int)
    for row_index, (case_ids, row) in enumerate(rows):
        columns = column_indices[list_indices[id(case_ids)]]
        means[row_index, columns], trial_counts[row_index, columns] = row.means, row.trial_counts
        omitted_counts[row_index] = np.count_nonzero(row.trial_counts[columns < 0])
    return list(index_by_case), CaseMeans(means[:, :-1], trial_counts[:, :-1], omitted_counts)


def select_cases(values: FloatArray, case_ids: Sequence[str], selected_ids: Sequence[str]) -> FloatArray:
    """Reindex the last axis of `values` from `case_ids` to `selected_ids`, with NaN for a case that it lacks."""
    index_by_case = {case_id: index for index, case_id in enumerate(case_ids)}
    padded = np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], axis=-1)
    return padded[..., [index_by_case.get(case_id, -1) for case_id in selected_ids]]
