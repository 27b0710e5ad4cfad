"""The cases on which a candidate regressed or improved."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leaderboard.domain.score_matrix import CaseMeans, ScoreMatrix
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.significance import compute_deltas
from leaderboard.domain.summaries import RunSummary
from leaderboard.schemas.comparison import CaseChange, CaseSide
from scorecards.domain.columns import FloatArray, IntArray


@dataclass
class SideScores:
    runs: Sequence[RunSummary]
    case_means: CaseMeans


def list_case_changes(
    matrix: ScoreMatrix, baseline: SideScores, candidate: SideScores, spec: ScoreSpec
) -> tuple[list[CaseChange], list[CaseChange]]:
    """Return the regressions and the improvements: the largest change first, then the most precisely measured."""
    deltas = compute_deltas(baseline.case_means.means, candidate.case_means.means)
    changed = np.flatnonzero(np.abs(deltas) > 0)
    if len(changed) == 0:
        return [], []
    precision = _compute_precision(baseline.case_means, candidate.case_means, changed, spec)
    changed = changed[np.lexsort((changed, -precision, -np.round(np.abs(deltas[changed]), 12)))]
    directions = np.sign(np.nan_to_num(deltas))
    baseline_cases = _build_case_sides(matrix, baseline, changed, spec, -directions)
    candidate_cases = _build_case_sides(matrix, candidate, changed, spec, directions)
    changes = [
        CaseChange(case_id=matrix.case_ids[index], delta=delta, baseline=before, candidate=after)
        for index, delta, before, after in zip(
            changed.tolist(), deltas[changed].tolist(), baseline_cases, candidate_cases, strict=True
        )
    ]
    sign = spec.sign
    return [change for change in changes if sign * change.delta < 0], [
        change for change in changes if sign * change.delta > 0
    ]


def _compute_precision(
    baseline: CaseMeans, candidate: CaseMeans, case_indices: IntArray, spec: ScoreSpec
) -> FloatArray:
    """Return an approximate inverse variance of each case's change: higher with more trials and less flakiness."""
    effective_trials = 1 / (1 / baseline.trial_counts[case_indices] + 1 / candidate.trial_counts[case_indices])
    if spec.scale != "passRate":
        return effective_trials
    before, after = baseline.means[case_indices], candidate.means[case_indices]
    return effective_trials / (before * (1 - before) + after * (1 - after) + 0.01)


def _build_case_sides(
    matrix: ScoreMatrix, side: SideScores, case_indices: IntArray, spec: ScoreSpec, directions: FloatArray
) -> list[CaseSide]:
    """Represent each case by its highest-scoring attempt where `directions` is 1, and its lowest where it is -1."""
    attempt_cases = matrix.get_case_indices(side.runs)
    scores = matrix.get_column(side.runs, spec.metric).get_scores(spec.scale)
    order = np.lexsort((-directions[attempt_cases] * scores, attempt_cases))  # unscored attempts sort last
    run_indices, offsets = matrix.locate_attempts(side.runs, order[np.searchsorted(attempt_cases[order], case_indices)])
    trials = [matrix.get_trials(run) for run in side.runs]
    columns = side.case_means.means[case_indices], side.case_means.trial_counts[case_indices], run_indices, offsets
    return [
        CaseSide(score=score, trials=count, scorecard_id=side.runs[run_index].uuid, trial=trials[run_index][offset])
        for score, count, run_index, offset in zip(*(column.tolist() for column in columns), strict=True)
    ]
