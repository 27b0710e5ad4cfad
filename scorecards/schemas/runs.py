"""Stored runs: query parameters and responses."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal, final
from uuid import UUID

from msgspec import Meta, field, structs

from everdict.core.params import QueryParams
from everdict.core.serialization import Label, Name, ResponseSchema
from scorecards.schemas.ingest import UNVERSIONED, Blame, ImporterVersion, MetadataValue, ModelResolution

Interval = tuple[float, float]
Scale = Literal["passRate", "mean"]
# "kept" means that the request was ignored in favor of the stored run.
IngestOutcome = Literal["created", "replaced", "unchanged", "kept"]

HarnessesParam = Annotated[list[Name], Meta(max_length=200, description="A harness id. Repeatable.")]
ModelsParam = Annotated[
    list[Name], Meta(max_length=200, description="A model in any spelling, or `unknown`. Repeatable.")
]
MetadataParam = Annotated[
    list[MetadataValue], Meta(max_length=20, description="Only runs with this metadata, as `branch:main`. Repeatable.")
]
LimitParam = Annotated[int, Meta(ge=1, le=200)]
RevealParam = Annotated[bool, Meta(description="Do not mask credentials. Requires the admin role.")]
SinceParam = Annotated[Label | None, Meta(description="The earliest date or timestamp.")]
UntilParam = Annotated[Label | None, Meta(description="The latest date or timestamp. A date includes that day.")]


class RunStatus(StrEnum):
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"


class RunParams(QueryParams):
    id: Annotated[UUID, Meta(description="The scorecard id.")]


class RevealParams(QueryParams):
    reveal: RevealParam = False


class RunListParams(QueryParams):
    dataset: Annotated[list[Name], Meta(max_length=200, description="A dataset id. Repeatable.")] = []
    dataset_version: Name | None = None
    harness: HarnessesParam = []
    harness_version: Name | None = None
    variant: Name | None = None
    model: ModelsParam = []
    status: RunStatus | None = None
    metadata: MetadataParam = []
    hidden: Annotated[bool | None, Meta(description="Only hidden runs, or only the others.")] = None
    since: SinceParam = field(default=None, name="from")
    until: UntilParam = field(default=None, name="to")
    limit: LimitParam = 50
    cursor: Annotated[Label | None, Meta(description="The `next` cursor of the previous page.")] = None


class ReplaceParams(QueryParams):
    replace: Annotated[
        bool, Meta(description="Replace the stored run even if it is more complete or still running.")
    ] = False


class IngestParams(ReplaceParams):
    origin: Annotated[
        Name | None,
        Meta(
            description="Identifies a file and a run in it, when `sourceId` is only a content hash. Different content "
            "from a stored origin is a conflict, unless `replace` or `keepBoth` says whether it is the same run."
        ),
    ] = None
    keep_both: Annotated[bool, Meta(description="Store different content from a stored `origin` as a new run.")] = False
    importer_version: Annotated[
        ImporterVersion,
        Meta(description="Set by `everdict ingest`. A later importer's reading of a source can have fewer scores."),
    ] = 0
    replaces_source_id: Annotated[
        Name | None, Meta(description="The `sourceId` that an earlier importer gave this run.")
    ] = None


class RunDeleteParams(QueryParams):
    only_running: Annotated[bool, Meta(description="Delete a live run only, and keep the run that it replaces.")] = (
        False
    )


class BackfillParams(QueryParams):
    recompute: Annotated[bool, Meta(description="Recompute every run under the current rules and settings.")] = False


class BackfillResponse(ResponseSchema):
    scanned: int
    updated: int


class Reliability(ResponseSchema, gc=False):
    """pass@k is over the `cases` with at least `k` trials. A flaky case both passed and failed."""

    k: int
    pass_at_k: float
    pass_all_k: float
    flaky: int
    flaky_cases: list[str]
    cases: int = 0

    def invert(self) -> Reliability:
        """Count a false flag as a pass. At least one of k flags is false unless all of them are true."""
        return structs.replace(self, pass_at_k=1 - self.pass_all_k, pass_all_k=1 - self.pass_at_k)


# Stored as JSON in `Scorecard.summary`, so the wire names must not change.
@final
class MetricSummary(ResponseSchema, gc=False):
    """`count` counts scored cases and `unscored` unscored attempts. `interval` is the pass rate's, if there is one."""

    metric: str
    count: int
    mean: float | None
    pass_rate: float | None
    unscored: int
    interval: Interval | None = None
    mean_interval: Interval | None = None
    estimated: bool = False
    reliability: Reliability | None = None
    unflagged: Annotated[int, Meta(description="Scored cases without a pass flag, which `passRate` omits.")] = 0
    has_own_values: Annotated[
        bool, Meta(description="The metric has a pass rate, and values other than its flags.")
    ] = False
    run_level: Annotated[bool, Meta(description="A score of the whole run, which has no per-case values.")] = False

    @property
    def has_pass_rate(self) -> bool:
        return self.pass_rate is not None

    @property
    def scale(self) -> Scale:
        return "mean" if self.pass_rate is None else "passRate"

    @property
    def flagged_count(self) -> int:
        """The number of cases behind `pass_rate`."""
        return self.count - self.unflagged

    def get_case_count(self, scale: Scale) -> int:
        """Return the number of cases behind the score on `scale`."""
        return self.flagged_count if scale == "passRate" else self.count

    def get_score(self, scale: Scale) -> float | None:
        return self.pass_rate if scale == "passRate" else self.mean

    def get_interval(self, scale: Scale) -> Interval | None:
        return self.interval if scale == "passRate" else self.mean_interval


def find_metric(summaries: Sequence[MetricSummary], metric: str | None) -> MetricSummary | None:
    """Return the summary of `metric`, or None if no case was scored on it."""
    for summary in summaries:
        if summary.metric == metric:
            return summary if summary.count else None
    return None


class DatasetRef(ResponseSchema, gc=False):
    id: str
    version: str
    size: int | None

    def __str__(self) -> str:
        return self.id if self.version == UNVERSIONED else f"{self.id}@{self.version}"


class HarnessRef(ResponseSchema, gc=False):
    id: str
    version: str
    variant: str | None

    def __str__(self) -> str:
        version = "" if self.version == UNVERSIONED else f"@{self.version}"
        return self.id + version + (f" ({self.variant})" if self.variant else "")

    @property
    def detail(self) -> str:
        """The version and variant, as pages show them after the id."""
        return " · ".join(filter(None, ["" if self.version == UNVERSIONED else self.version, self.variant]))


class HarnessInfo(HarnessRef, gc=False):
    model: str | None
    multi_model: bool


class RunResponse(ResponseSchema, gc=False):
    """One execution of a harness on a dataset."""

    id: UUID
    dataset: DatasetRef
    harness: HarnessInfo
    status: RunStatus
    created_at: datetime
    received_at: datetime
    cases: int
    attempts: int
    summary_only: bool
    headline: str | None
    judge_model: str | None
    orchestrator: str
    controls: dict[str, str]
    source_id: str | None
    error: str | None
    models: ModelResolution | None
    summary: list[MetricSummary]
    off_roster_cases: Annotated[
        int, Meta(description="Cases that are excluded or not on the roster. No score includes them.")
    ] = 0
    failures: Annotated[dict[Blame, int], Meta(description="The number of attempts with a failure, by blame.")] = {}
    importer_version: Annotated[int, Meta(description="Of the importer that read the run's file, or 0.")] = 0
    metadata: dict[str, str] = {}
    note: str | None = None
    hidden: bool = False
    stopped_early: Annotated[bool, Meta(description="The run stopped on a forecast, so it is partial.")] = False

    def find_metric(self, metric: str | None) -> MetricSummary | None:
        return find_metric(self.summary, metric)

    @property
    def headline_summary(self) -> MetricSummary | None:
        return self.find_metric(self.headline)

    @property
    def model(self) -> str | None:
        """The primary model, or None if it is unknown or the run is multi-model."""
        return self.models.primary if self.models and not self.harness.multi_model else None


class RunListResponse(ResponseSchema):
    results: list[RunResponse]
    next: str | None
