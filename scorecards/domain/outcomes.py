"""The outcomes of a run's attempts."""

import numpy as np

from scorecards.domain.columns import MISSING_CODE, BoolArray, MetricColumn, ScoreTable
from scorecards.domain.statistics import CaseScores
from scorecards.schemas.attempts import AttemptOutcome
from scorecards.schemas.runs import MetricSummary


def get_verdict_column(table: ScoreTable, summary: MetricSummary | None, is_lower_better: bool) -> MetricColumn:
    """Return the column of `summary`, with flags that mean success: a lower-is-better yes/no metric's are inverted."""
    column = table.get_column(summary.metric if summary else None)
    if summary and is_lower_better and not summary.has_own_values:
        return MetricColumn(column.values, np.where(column.flags == MISSING_CODE, column.flags, 1 - column.flags))
    return column


def build_outcome_mask(table: ScoreTable, verdicts: MetricColumn, outcome: AttemptOutcome | None) -> BoolArray:
    """Return whether each attempt has `outcome`. None selects all."""
    keys = table.keys
    match outcome:
        case "passed" | "failed":
            return np.asarray(verdicts.flags == int(outcome == "passed"))
        case "unscored":
            return np.isnan(verdicts.values)
        case "errored":
            return np.asarray(table.blames != MISSING_CODE)
        case "flaky":
            passes = CaseScores.from_attempts(verdicts.get_scores("passRate"), keys.case_indices, len(keys.case_ids))
            return passes.is_flaky[keys.case_indices]
        case None:
            return np.ones(len(keys.trials), bool)
