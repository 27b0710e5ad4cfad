"""The running score and cost of one process's share of a run, and the limit on that cost."""

from dataclasses import dataclass

from everdict.core.formatting import format_percent, format_quantity, format_usd
from runner.recording import Outcome

_MAX_ATTEMPTS_WITHOUT_COST = 3  # more than one, because an attempt that crashes reports no usage


@dataclass
class Tally:
    planned_count: int
    attempt_count: int = 0
    scored_count: int = 0
    passed_count: int = 0
    priced_count: int = 0
    usd: float = 0

    def add_outcome(self, outcome: Outcome) -> None:
        self.attempt_count += 1
        self.scored_count += outcome.passed is not None
        self.passed_count += bool(outcome.passed)
        self.priced_count += outcome.usd is not None
        self.usd += outcome.usd or 0

    def format_status(self) -> str:
        pass_rate = self.passed_count / self.scored_count if self.scored_count else None
        parts = [f"{self.attempt_count:,}/{self.planned_count:,} attempts", f"{format_percent(pass_rate)} passed"]
        if unscored_count := self.attempt_count - self.scored_count:
            parts.append(f"{unscored_count:,} unscored")
        parts.append(format_usd(self.usd) if self.priced_count else "cost unknown")
        if 0 < self.priced_count < self.attempt_count:
            parts.append(f"cost unknown for {format_quantity(self.attempt_count - self.priced_count, 'attempt')}")
        return " · ".join(parts)


def find_budget_problem(tally: Tally, max_usd: float, resumed_count: int) -> str | None:
    """Return why no more attempts may start. An attempt whose cost is unknown counts as the mean of the others."""
    if not tally.priced_count:
        # The attempts of an earlier process may have had no cost because of an outage.
        if tally.attempt_count - resumed_count < _MAX_ATTEMPTS_WITHOUT_COST:
            return None
        return (
            "the cost is unknown, so --max-usd cannot be enforced: the harness reports no usage, or its model has no "
            "price in Settings → Models"
        )
    usd = tally.usd * tally.attempt_count / tally.priced_count
    if round(usd, 9) < max_usd:
        return None
    spent = format_usd(usd, is_estimated=tally.priced_count < tally.attempt_count)
    return f"the cost, {spent}, reached the --max-usd limit of {format_usd(max_usd)}"
