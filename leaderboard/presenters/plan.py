"""A plan's options as table rows."""

from everdict.core.formatting import format_quantity, format_usd
from leaderboard.domain.plan_text import format_plan_size
from leaderboard.schemas.plan import PlanResponse


def format_plan_headline(plan: PlanResponse) -> str:
    if plan.cases and plan.trials:
        return format_plan_size(plan.cases, plan.trials)
    return "More cases are needed" if plan.achievable is False else "More cases or more trials are needed"


def list_plan_headings(plan: PlanResponse) -> list[str]:
    return ["Trials", "Cases needed", "Cost of a run", f"Power on {format_quantity(plan.dataset_cases or 0, 'case')}"]


def list_plan_rows(plan: PlanResponse) -> list[list[str]]:
    return [
        [f"{item.trials:,}", f"{item.cases:,}", format_usd(item.usd, plan.usd_estimated), f"{item.dataset_power:.0%}"]
        for item in plan.options
    ]


def describe_excluded_runs(plan: PlanResponse) -> str | None:
    counts = {
        "partial run": plan.excluded.partial,
        "hidden run": plan.excluded.hidden,
        "multi-model run": plan.excluded.systems,
        "other-version run": plan.excluded.other_versions,
    }
    listed = ", ".join(format_quantity(count, noun) for noun, count in counts.items() if count)
    return f"Excluded: {listed}." if listed else None
