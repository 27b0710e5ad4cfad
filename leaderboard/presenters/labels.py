"""Labels of rows and comparison sides, shared by pages, commands and Markdown."""

from collections.abc import Callable
from typing import NamedTuple

from everdict.core.formatting import format_difference, format_metric_value, format_quantity, mark_estimate
from leaderboard.schemas.comparison import ComparisonResponse, ComparisonSide
from leaderboard.schemas.leaderboard import LeaderboardResponse, LeaderboardRow
from leaderboard.schemas.overview import RankedRow
from scorecards.presenters import format_failure_counts, format_model


class Badge(NamedTuple):
    label: str
    css_class: str
    description: str


BEST_VALUE = Badge(
    "best value",
    "good",
    "The cheapest row that no row is shown to beat, and that is within 5 points of the top rate or 5% of the top mean",
)
DRIFT = Badge("drift", "warn", "The traces show a different model than the declared one")
MIXED_JUDGES = Badge("mixed judges", "warn", "Not all runs on this leaderboard were graded by the same judge model")
PARTIAL = Badge(
    "partial", "warn", "No rank: scored on less than 90% of the cases, stopped early, or a total with excluded cases"
)
SUMMARY_ONLY = Badge("summary only", "", "A published total, without per-case results")


def list_badges(row: LeaderboardRow) -> list[Badge]:
    conditions = {
        BEST_VALUE: row.best_value,
        DRIFT: row.drift,
        MIXED_JUDGES: row.mixed_judges,
        PARTIAL: row.partial,
        SUMMARY_ONLY: row.summary_only,
    }
    return [badge for badge, applies in conditions.items() if applies]


def format_row_score(leaderboard: LeaderboardResponse, row: LeaderboardRow) -> str:
    text = format_metric_value(row.score, leaderboard.metric, leaderboard.scale)
    return mark_estimate(text, row.estimated and leaderboard.metric == "usd")


def format_rank_range(row: RankedRow) -> str:
    if not row.rank_range:
        return ""
    best, worst = row.rank_range
    return str(best) if best == worst else f"{best}–{worst}"


def format_side(side: ComparisonSide) -> str:
    run_count = len(side.scorecard_ids)
    pooled = f", {format_quantity(run_count, 'run')} pooled" if run_count > 1 else ""
    return f"{side.harness} with {format_model(side.model, side.harness.multi_model)}{pooled}"


def list_comparison_notes(
    comparison: ComparisonResponse, pooling_option: str, quote_text: Callable[[object], str] = str
) -> list[str]:
    """Return what a comparison left out, and its margin. `pooling_option` is the interface's name for `window=mean`."""
    unscored = format_quantity(comparison.unscored_cases, "case")
    if comparison.unscored_attempts > comparison.unscored_cases:
        unscored += f", {format_quantity(comparison.unscored_attempts, 'attempt')}"
    notes = [f"Unscored in the candidate: {unscored}."]
    if comparison.margin is not None:
        notes[0] += f" Margin: {format_difference(comparison.margin, comparison.metric, comparison.scale)}."
    if comparison.tags:
        notes.append(f"Only the cases tagged {', '.join(map(quote_text, comparison.tags))}.")
    for name, side in (("baseline", comparison.baseline), ("candidate", comparison.candidate)):
        if outages := {blame: count for blame, count in side.failures.items() if blame != "agent"}:
            notes.append(f"Not the agent's fault in the {name}: {format_failure_counts(outages)}.")
        if side.other_runs and len(side.scorecard_ids) == 1:
            other_runs = format_quantity(side.other_runs, "other run")
            # Without a change, both sides are in one leaderboard row, which cannot be pooled against itself.
            advice = f"; {pooling_option} pools the complete ones" if comparison.changed else ""
            notes.append(f"The {name} has {other_runs}{advice}.")
    if other_pairs := comparison.candidate.other_pairs:
        notes.append(f"Not compared, because the baseline has no such run: {', '.join(map(quote_text, other_pairs))}.")
    return notes
