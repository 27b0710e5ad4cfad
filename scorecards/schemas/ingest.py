"""The ingest schema: the form in which every request and importer submits a run.

Wire names and field order are hashed into `source_id` and `digest`. Changing either makes a re-import of an
unchanged file replace or duplicate its run.
"""

import math
from datetime import datetime
from typing import Annotated, Any, Literal, get_args
from uuid import UUID

from msgspec import Meta, Raw, Struct, field

from everdict.core.serialization import STORABLE_TEXT_PATTERN, Label, Name, RequestSchema, ResponseSchema

EXPORT_VERSION = 2
MAX_TAGS = 20
MAX_METADATA_ITEMS = 50
UNVERSIONED = "unversioned"
USAGE_METRICS = ("usd", "tokens", "seconds")
DERIVED_METRICS = (*USAGE_METRICS, "tool_calls")

# The index of a rating or blame is its stored code.
Rating = Literal["broken", "scuffed", "passable", "great", "flawless"]
Blame = Literal["agent", "infrastructure", "grader"]
RATINGS: tuple[Rating, ...] = get_args(Rating)
BLAMES: tuple[Blame, ...] = get_args(Blame)

# Bounded so that no sum or square of stored values overflows.
MAX_SCORE_MAGNITUDE = 1e100
ScoreValue = Annotated[float, Meta(ge=-MAX_SCORE_MAGNITUDE, le=MAX_SCORE_MAGNITUDE)]
Amount = Annotated[float, Meta(ge=0, le=1e15)]
# A float, because data frames write 900 as 900.0.
TokenCount = Annotated[float, Meta(ge=0, le=1e15, multiple_of=1)]
PositiveCount = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Tags = Annotated[
    dict[Name, Label], Meta(max_length=MAX_TAGS, description="Properties of a case, such as its category.")
]
MetadataValue = Annotated[str, Meta(max_length=2000, pattern=STORABLE_TEXT_PATTERN)]
Note = Annotated[str, Meta(max_length=10_000, pattern=STORABLE_TEXT_PATTERN)]
Metadata = Annotated[
    dict[Name, MetadataValue], Meta(max_length=MAX_METADATA_ITEMS, description="Such as `commit`, `branch` and `url`.")
]
ImporterVersion = Annotated[int, Meta(ge=0, le=2**15)]
TrialIndex = Annotated[int, Meta(ge=0, le=2**30)]
Seller = Annotated[Label | None, Meta(description="Who sold the tokens, such as `groq`, for estimating the cost.")]

RawTrace = Annotated[
    Raw,
    Meta(
        description="Events in order. Unknown kinds and extra fields are stored as sent.",
        extra_json_schema={
            "type": ["array", "null"],
            "items": {
                "type": "object",
                "required": ["kind"],
                "properties": {"t": {"type": ["number", "null"]}, "kind": {"type": "string"}},
            },
            "examples": [[{"t": 0, "kind": "llm_call", "model": "gpt-5", "cost": {"usd": 0.002}}]],
        },
    ),
]


class CallUsage(Struct, rename="camel", omit_defaults=True, gc=False):
    """Input tokens include cache reads and cache writes, and output tokens include reasoning tokens."""

    input_tokens: TokenCount | None = None
    cached_input_tokens: TokenCount | None = None
    output_tokens: TokenCount | None = None
    reasoning_tokens: TokenCount | None = None
    usd: Amount | None = None
    cache_write_tokens: TokenCount | None = None
    cache_write_1h_tokens: Annotated[
        TokenCount | None, Meta(description="The part of `cacheWriteTokens` that is cached for one hour.")
    ] = field(default=None, name="cacheWrite1hTokens")


class ModelTotals(CallUsage, forbid_unknown_fields=True):
    """The sum over an attempt's calls to one model."""

    model: Label | None = None
    provider: Seller = None


class Usage(CallUsage, forbid_unknown_fields=True):
    """An attempt's reported usage. Each field overrides the sum over its trace."""

    seconds: Amount | None = None
    provider: Seller = None
    service_tier: Annotated[Label | None, Meta(description="Such as `priority`, `flex` or `batch`.")] = None
    by_model: Annotated[
        list[ModelTotals] | None, Meta(description="Totals by model, so that each is estimated at its own price.")
    ] = None


class Score(RequestSchema, gc=False):
    metric: Name
    value: ScoreValue | None = None
    passed: bool | None = field(default=None, name="pass")
    lower_is_better: bool | None = None
    grader_id: Label | None = None
    detail: str | None = None

    def __post_init__(self) -> None:
        # Infinity from an importer would be encoded as null, and then count as unscored.
        if self.value is not None and math.isinf(self.value):
            raise ValueError(f"the score {self.metric!r} must be a finite number")


class Failure(RequestSchema, gc=False):
    blame: Blame
    message: str | None = None


class AttemptRequest(RequestSchema, gc=False):
    case_id: Name | int | float
    trial: TrialIndex | None = None
    scores: list[Score] | None = None
    usage: Usage | None = None
    failure: Failure | None = None
    rating: Rating | None = None
    trace: RawTrace = field(default_factory=Raw)
    estimated_usd: Annotated[Amount | None, Meta(description="An exported estimate. It overrides current prices.")] = (
        None
    )
    input_digest: Annotated[
        Label | None, Meta(description="A hash of the case's input. It detects runs whose equal ids name other cases.")
    ] = None
    tags: Tags | None = None


class DatasetSpec(RequestSchema):
    id: Name
    version: Label | None = None
    size: Annotated[PositiveCount | None, Meta(description="The number of cases in the whole dataset.")] = None
    cases: Annotated[list[Name | int] | None, Meta(description="Case ids. They become the roster if none is set.")] = (
        None
    )


class HarnessSpec(RequestSchema):
    id: Name
    version: Label | None = None
    model: Annotated[Label | None, Meta(description="The declared model.")] = None
    variant: Annotated[Label | None, Meta(description="A label for this configuration.")] = None
    multi_model: bool | None = None


class ReportedMetric(RequestSchema):
    """One metric's aggregate, without per-case values."""

    metric: Name
    count: PositiveCount
    mean: ScoreValue | None = None
    pass_rate: Annotated[float, Meta(ge=0, le=1)] | None = None
    lower_is_better: bool | None = None


class ModelResolution(ResponseSchema):
    """The declared model, the models observed in the traces, and whether they differ."""

    observed: list[Name] = []
    declared: Label | None = None
    primary: Label | None = None
    drift: bool = False
    calls: dict[Name, PositiveCount] = {}


class RestoreInfo(RequestSchema):
    """Server-assigned fields that an export adds to a run. Requires the admin role."""

    id: UUID
    received_at: datetime
    digest: Label
    running: bool = False
    models: ModelResolution | None = None
    lower_metrics: Annotated[list[Name], Meta(description="In export format 1. Ignored.")] = []
    origin: Name | None = None
    replaces_digest: Annotated[
        Label | None, Meta(description="For an unfinished replacement: the digest of the stored run with the same id.")
    ] = None
    force_replace: Annotated[bool, Meta(description="The replacement was opened with `replace=true`.")] = False
    importer_version: ImporterVersion = 0
    edits: Annotated[dict[str, Any], Meta(description="The edits that a replacement of the run keeps.")] = {}


class EarlyStop(RequestSchema):
    """The forecast on which a run stopped before its last case. A forecast returns it as `earlyStop`."""

    passed: bool
    probability: Annotated[float, Meta(ge=0, le=1, description="That the full run's gate result equals `passed`.")]
    completed_cases: Annotated[int, Meta(ge=0, description="The length of the prefix of `cases` that was used.")]
    baseline_ids: Annotated[list[UUID], Meta(min_length=1)]
    cases: Annotated[list[Name], Meta(description="The schedule: all cases of the full run, in order.")]


class RunHeader(RequestSchema):
    """A run's fields, without its attempts."""

    dataset: DatasetSpec
    harness: HarnessSpec
    created_at: Annotated[datetime | None, Meta(description="When the run happened. The default zone is UTC.")] = None
    judge_model: Label | None = None
    orchestrator: Label | None = None
    controls: dict[Name, Label | bool | int | float] | None = None
    headline: Annotated[Name | None, Meta(description="The headline metric.")] = None
    unlisted: Annotated[Literal["failed"] | None, Meta(description="How to record roster cases not sent.")] = None
    source_id: Annotated[
        Name | None, Meta(description="Identifies the run at its source. Different content replaces the stored run.")
    ] = None
    source_digest: Annotated[
        Label | None, Meta(description="For a live run: any text that changes when its attempts change.")
    ] = None
    restored: RestoreInfo | None = None
    run_scores: Annotated[
        list[ReportedMetric] | None,
        Meta(description="Scores of the whole run that are not a mean over its cases, such as a mean over groups."),
    ] = None
    metadata: Metadata | None = None
    note: Note | None = None
    hidden: Annotated[
        bool | None,
        Meta(
            description="The run can be compared and gated, but is on no leaderboard or chart. "
            "By default false, or the value of the run that this one replaces."
        ),
    ] = None
    forecast: Annotated[
        dict[str, Any] | None,
        Meta(description="The parameters of the forecast that the live run's page shows, such as `baseline`."),
    ] = None
    early_stop: EarlyStop | None = None


class RunRequest(RunHeader):
    """A complete run, with either its attempts in `traces` or its aggregates in `summary`."""

    attempts: list[AttemptRequest] | None = field(default=None, name="traces")
    summary: list[ReportedMetric] | None = None
    error: Annotated[str | None, Meta(description="Records the run as failed.")] = None


class AppendRequest(RequestSchema):
    attempts: list[AttemptRequest] = field(name="traces")


class FinishRequest(RequestSchema):
    error: Annotated[str | None, Meta(description="Ends the run as failed.")] = None
    headline: Name | None = None
    discard_copy: Annotated[
        bool,
        Meta(description="If a more complete stored run is kept, delete this one instead of storing it separately."),
    ] = False
    early_stop: Annotated[EarlyStop | None, Meta(description="Marks the run as stopped early, and so as partial.")] = (
        None
    )
