"""Loads the runs from which a forecast learns a dataset's cases."""

from collections.abc import Collection, Sequence

import numpy as np

from everdict.workspaces.models import Workspace
from leaderboard.domain.score_matrix import select_cases
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.storage.runs import load_score_matrix, to_run_summary
from scorecards.domain.columns import FloatArray
from scorecards.domain.statistics import has_min_coverage
from scorecards.schemas.runs import RunStatus
from scorecards.storage.runs import ScorecardValues, load_scorecard_values

MAX_HISTORY_RUNS = 60


def load_case_history(
    workspace: Workspace, run: ScorecardValues, excluded_ids: Collection[int], spec: ScoreSpec, case_ids: Sequence[str]
) -> FloatArray:
    """Return the scores of the runs that were stored before `run` and cover `case_ids`, with shape (runs, cases).

    Later runs are left out, so that they cannot change the order of a run that has started.
    """
    queryset = workspace.scorecards.filter(
        dataset=run.dataset,
        dataset_version=run.dataset_version,
        status=RunStatus.SUCCEEDED,
        summary_only=False,
        stopped_early=False,
        hidden=False,
        pk__lt=run.id,
    ).exclude(pk__in=excluded_ids)
    runs = list(map(to_run_summary, load_scorecard_values(queryset.order_by("-created_at", "-pk")[:MAX_HISTORY_RUNS])))
    if not runs:
        return np.empty((0, len(case_ids)))
    matrix = load_score_matrix(runs, [spec.metric])
    scores = select_cases(matrix.compute_pool_means([[item] for item in runs], spec).means, matrix.case_ids, case_ids)
    scored_counts = ((scores >= 0) & (scores <= 1)).sum(1).tolist()
    return scores[[count > 0 and has_min_coverage(count, len(case_ids)) for count in scored_counts]].clip(0, 1)
