from typing import Annotated, Literal
from uuid import UUID

from msgspec import Meta

from everdict.core.serialization import Name, ResponseSchema
from leaderboard.schemas.comparison import ComparisonParams, Verdict
from leaderboard.schemas.findings import Explanation
from scorecards.schemas.attempts import ComputedUsage
from scorecards.schemas.events import EventRow
from scorecards.schemas.ingest import Failure, Score, TrialIndex
from scorecards.schemas.runs import HarnessInfo

StepStatus = Literal["same", "different_result", "different_call", "baseline_only", "candidate_only"]
StepLimit = Annotated[int, Meta(ge=1, le=200, description="The number of steps.")]
TextLimit = Annotated[int, Meta(ge=100, le=20_000, description="Longer texts are truncated to this many characters.")]
TrialParam = Annotated[TrialIndex | None, Meta(description="By default the trial that best shows the change.")]


class ExplainResponse(Explanation):
    verdict: Verdict
    comparison_summary: str
    metric: str | None
    baseline_ids: list[UUID]
    candidate_ids: list[UUID]


class TraceDiffParams(ComparisonParams, kw_only=True):
    case_id: Annotated[Name, Meta(description="The case id, as stored or as masked.")]
    error: Annotated[
        Annotated[str, Meta(max_length=1000)] | None,
        Meta(description="An error finding's label. Only errors of that signature are then marked as new."),
    ] = None
    baseline_trial: TrialParam = None
    candidate_trial: TrialParam = None
    offset: Annotated[
        Annotated[int, Meta(ge=0, le=2**31)] | None,
        Meta(description="The first step. By default the response includes `error`, or else the first difference."),
    ] = None
    limit: StepLimit = 100
    max_length: TextLimit = 5000


class TraceSide(ResponseSchema):
    """An attempt without its trace. A score's `detail` has the grader's output and the expected answer."""

    scorecard_id: UUID
    harness: HarnessInfo
    model: str | None
    trial: int
    trials: list[int]
    verdict: bool | None
    scores: list[Score]
    failure: Failure | None
    usage: ComputedUsage
    event_count: Annotated[int | None, Meta(description="Null without a trace.")]


class TraceStep(ResponseSchema):
    """A tool call of each side, with the events that led to it and its result."""

    index: int
    status: StepStatus
    new_error: Annotated[str | None, Meta(description="An error of the candidate that the baseline's trace lacks.")]
    baseline: list[EventRow]
    candidate: list[EventRow]


class TraceDiffResponse(ResponseSchema):
    """`firstDifference`, `firstNewError` and `next` are step indices, which `offset` accepts."""

    case_id: str
    dataset: str
    first_difference: Annotated[int | None, Meta(description="Null if the steps are equal, or a side has no trace.")]
    first_new_error: int | None
    step_count: int
    next: int | None
    baseline: TraceSide
    candidate: TraceSide
    steps: list[TraceStep]
