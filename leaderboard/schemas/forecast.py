from typing import Annotated
from uuid import UUID

from msgspec import Meta

from everdict.core.params import QueryParams
from everdict.core.serialization import Name, ResponseSchema
from leaderboard.schemas.common import TagsParam
from leaderboard.schemas.comparison import (
    CasesParam,
    MarginParam,
    MetricParam,
    SideModelParam,
    SideParam,
    SideVariantParam,
    WindowParam,
)
from leaderboard.schemas.gate import AllowParam, GateResult, MaxIncreaseParam, MaxLossParam, MustPassParam, StrictParam
from scorecards.schemas.ingest import EarlyStop, PositiveCount
from scorecards.schemas.runs import MetadataParam

FullRunReason = Annotated[str | None, Meta(description="Why the gate cannot be forecast, so that every case must run.")]


class ForecastOptions(QueryParams):
    """The gate's options, and what the run will attempt. Send the same values to `schedule` and `forecast`."""

    baseline: SideParam
    metric: MetricParam = None
    margin: MarginParam = None
    model: SideModelParam = None
    variant: SideVariantParam = None
    window: WindowParam = "latest"
    case: CasesParam = []
    tag: TagsParam = []
    baseline_metadata: MetadataParam = []
    must_pass: MustPassParam = []
    max_increase: MaxIncreaseParam = []
    max_loss: MaxLossParam = None
    strict: StrictParam = False
    allow: AllowParam = []
    run_case: Annotated[
        list[Name],
        Meta(description="A case of the full run. Repeatable. By default the roster's cases, else the baseline's."),
    ] = []
    trials: Annotated[PositiveCount, Meta(description="The full run's number of trials of each case.")] = 1
    seed: Annotated[int | None, Meta(description="Of the case order. By default the run's id.")] = None


class ForecastParams(ForecastOptions, kw_only=True):
    id: Annotated[UUID, Meta(description="The run's scorecard id.")]


class ScheduleResponse(ResponseSchema):
    """The order in which to start a run's cases."""

    scorecard_id: UUID
    baseline_ids: Annotated[list[UUID], Meta(description="Send these as `baseline`, so that it cannot change.")]
    metric: str | None
    cases: list[str]
    history_runs: Annotated[int, Meta(description="The dataset's earlier runs that gave each case's difficulty.")]
    can_stop_early: bool
    reason: FullRunReason


class ForecastResponse(ResponseSchema):
    """The gate result that the full run is expected to have."""

    scorecard_id: UUID
    baseline_ids: list[UUID]
    metric: str | None
    summary: str
    stop: Annotated[bool, Meta(description="The result is certain enough, and cases remain that need not run.")]
    can_stop_early: bool
    reason: FullRunReason
    completed_cases: Annotated[int, Meta(description="The prefix of the schedule that the forecast uses.")]
    total_cases: int
    pass_probability: float | None
    probability: Annotated[float | None, Meta(description="That the full run's result equals `gate.passed`.")]
    threshold: Annotated[float, Meta(description="The `probability` at which the run can stop.")]
    gate: Annotated[GateResult | None, Meta(description="The more probable result.")]
    early_stop: Annotated[EarlyStop | None, Meta(description="If `stop` is true: send it in the finish request.")]
