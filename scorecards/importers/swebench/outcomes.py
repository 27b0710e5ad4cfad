"""The outcome of each instance, and the rule that scores an outage."""

from collections.abc import Collection
from dataclasses import dataclass

from scorecards.importers.base import Diagnostic
from scorecards.importers.swebench.common import METRIC
from scorecards.schemas.ingest import Failure, Score

EMPTY_PATCH_MESSAGE = "the patch is empty"


@dataclass
class Outcome:
    is_resolved: bool | None = None  # None if the instance is not evaluated yet
    failure: Failure | None = None
    is_graded: bool = False  # whether the patch itself was tested
    grader_id: str | None = None
    detail: str | None = None

    @property
    def is_outage(self) -> bool:
        return self.failure is not None and self.failure.blame != "agent"

    def build_score(self) -> Score:
        return Score(METRIC, passed=self.is_resolved, grader_id=self.grader_id, detail=self.detail)


def unscore_ungraded_run(outcomes: Collection[Outcome]) -> list[Diagnostic]:
    """SWE-bench counts an outage as unresolved. If no patch was graded, clear those scores in place, and warn."""
    outages = [outcome for outcome in outcomes if outcome.is_outage]
    if not outages or any(outcome.is_graded for outcome in outcomes):
        return []
    for outcome in outages:
        outcome.is_resolved = None
    return [Diagnostic(f"no patch was graded, so {len(outages)} of {len(outcomes)} cases are unscored errors")]
