"""Stored attempts: records, query parameters and responses."""

from typing import Annotated, Any, Literal
from uuid import UUID

from msgspec import Meta, Struct, field

from everdict.core.params import QueryParams
from everdict.core.serialization import Label, Name, ResponseSchema
from scorecards.schemas.ingest import Failure, Rating, Score, TrialIndex, Usage
from scorecards.schemas.runs import LimitParam, RevealParam, RunResponse

AttemptOutcome = Literal["passed", "failed", "unscored", "errored", "flaky"]


# The next three structs are stored as JSON, so their wire names must not change.
class ModelUsage(ResponseSchema, gc=False):
    """One model's share of a multi-model run's usage."""

    model: str | None
    tokens: float | None
    usd: float | None


class ComputedUsage(Struct, rename="camel", omit_defaults=True, gc=False):
    """Reported usage, completed from the trace and the price table. An absent field is unknown."""

    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    tokens: int | None = None
    usd: float | None = None
    estimated: bool = False
    seconds: float | None = None
    tool_calls: int | None = None
    calls: dict[str, int] | None = None
    by_model: list[ModelUsage] | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = field(default=None, name="cacheWrite1hTokens")


class AttemptRecord(Struct, rename="camel", omit_defaults=True, gc=False):
    """An attempt as submitted, without its trace and with its computed usage."""

    case_id: str
    trial: int
    computed_usage: ComputedUsage = field(name="measured")
    scores: list[Score] = []
    reported_usage: Usage | None = field(default=None, name="usage")
    failure: Failure | None = None
    rating: Rating | None = None
    input_digest: str | None = None
    tags: dict[str, str] | None = None
    list_price_usage: ComputedUsage | None = None  # what `computed_usage` would be without the model settings


class AttemptListParams(QueryParams):
    outcome: Annotated[AttemptOutcome | None, Meta(description="Only attempts with this outcome.")] = None
    search: Annotated[Label | None, Meta(description="Only case ids that contain this text.")] = None
    sort: Annotated[str, Meta(description="`case` or a metric. Prefix `-` for descending order.")] = "case"
    limit: LimitParam = 50
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0
    reveal: RevealParam = False


class AttemptParams(QueryParams):
    case_id: Annotated[Name, Meta(description="The case id, as stored or as masked.")]
    trial: Annotated[TrialIndex | None, Meta(description="By default the case's first trial.")] = None
    reveal: RevealParam = False


class TracePageParams(QueryParams):
    scorecard_id: UUID
    case_id: Annotated[Name, Meta(description="The case id, as stored or as masked.")]
    trial: Annotated[TrialIndex | None, Meta(description="By default the case's first trial.")] = None
    start: Annotated[
        Annotated[int, Meta(ge=1)] | Literal["failure"],
        Meta(
            description="The 1-based first event. `failure` is just before the first failing event, or the last event."
        ),
    ] = 1
    max_event_bytes: Annotated[
        int, Meta(ge=500, le=20_000, description="The long strings of a larger event are cut in the middle.")
    ] = 3000


class AttemptResponse(ResponseSchema):
    """`scores` are as submitted. `values` are as counted, including derived metrics and zeros for agent failures."""

    case_id: str
    trial: int
    verdict: bool | None
    values: dict[str, float | None]
    scores: list[Score]
    usage: ComputedUsage
    failure: Failure | None
    rating: Rating | None
    tags: dict[str, str]


class AttemptDetailResponse(AttemptResponse):
    trials: list[int]
    trace: list[dict[str, Any]] | None


class AttemptListResponse(ResponseSchema):
    results: list[AttemptResponse]
    count: int
    next: str | None


class AttemptProgress(ResponseSchema, gc=False):
    case_id: str
    case_digest: Annotated[str, Meta(description="The first 32 digits of the SHA-256 hash of the unmasked case id.")]
    trial: int
    passed: Annotated[bool | None, Meta(description="The flag submitted for the headline metric.")] = field(name="pass")
    usd: float | None


class ProgressResponse(ResponseSchema):
    """The attempts that a run has stored. For a replacement that is still running, those of the replacement."""

    run: RunResponse
    workspace: Annotated[str, Meta(description="The slug with which the URLs of the run's pages start.")]
    attempts: list[AttemptProgress]
