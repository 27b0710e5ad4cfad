"""A plan in words."""

from everdict.core.formatting import format_difference, format_quantity, format_usd
from leaderboard.schemas.plan import PlanResponse


def format_plan_size(case_count: int, trial_count: int) -> str:
    return f"{format_quantity(case_count, 'case')} \N{MULTIPLICATION SIGN} {format_quantity(trial_count, 'trial')}"


def describe_plan(plan: PlanResponse) -> str:
    if plan.empty_reason or plan.detect is None:
        return plan.empty_reason or ""
    change = f"a change of {format_difference(plan.detect, plan.metric, plan.scale)}"
    if plan.cases and plan.trials:
        cost = "The cost is unknown."
        if plan.usd is not None:
            cost = f"One such run costs about {format_usd(plan.usd, plan.usd_estimated)}."
        size = format_plan_size(plan.cases, plan.trials)
        return f"{size} on each side detect {change} with {plan.power:.0%} power. {cost}"
    subject = "One trial is not" if plan.achievable is None else "No number of trials is"
    text = f"{subject} enough to detect {change} on the dataset's {format_quantity(plan.dataset_cases or 0, 'case')}."
    return (
        f"{text} It takes {format_plan_size(plan.options[0].cases, plan.options[0].trials)}." if plan.options else text
    )


def list_plan_notes(plan: PlanResponse) -> list[str]:
    if plan.empty_reason:
        return []
    notes = [
        f"The variances come from {format_quantity(plan.runs, 'complete run')} in {format_quantity(plan.rows, 'row')}."
    ]
    if plan.trial_variance is None:
        notes.append(
            "No row repeats its cases, so the gain from more trials is unknown. Run one row twice to measure it."
        )
    elif plan.case_variance is None:
        notes.append(
            "With one row, the plan assumes that a change moves all cases alike. An uneven change needs more cases."
        )
    if plan.usd_per_attempt is not None:
        cost, runs = format_usd(plan.usd_per_attempt, plan.usd_estimated), format_quantity(plan.runs_with_cost, "run")
        notes.append(f"An attempt costs {cost}, averaged over {runs}. Filter by harness and model for your own cost.")
    return notes
