from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from msgspec import Meta

from everdict.core.params import QueryParams
from everdict.core.serialization import Label, Name, ResponseSchema
from leaderboard.schemas.common import TagsParam
from leaderboard.schemas.findings import Explanation
from scorecards.schemas.ingest import Blame, ModelResolution
from scorecards.schemas.runs import DatasetRef, HarnessInfo, Interval, MetadataParam, Reliability, Scale

MAX_POOLED_RUNS = 800  # the ids of two such sides still fit in a URL

Verdict = Literal["not_comparable", "regressed", "improved", "no_worse", "inconclusive"]
StatisticalTest = Literal["mcnemar", "t", "sign"]
Threshold = Label | float
ExplainParam = Annotated[bool, Meta(description="Add `explanation`, for which the traces are read.")]
SideParam = Annotated[
    str,
    Meta(
        min_length=1,
        description="A scorecard id, comma-separated ids to pool as trials, or with `dataset` a harness[@version].",
    ),
]
MetricParam = Annotated[Name | None, Meta(description="By default the leaderboard's metric.")]
MarginParam = Annotated[
    Threshold | None,
    Meta(description="The largest loss that is no worse, as `2%` or `0.02`: by default 2% for a rate, else 5%."),
]
SideModelParam = Annotated[Name | None, Meta(description="Restricts a side named by harness to this model.")]
SideVariantParam = Annotated[
    Name | None, Meta(description="Restricts a side named by harness to this variant, or to `(no variant)`.")
]
WindowParam = Annotated[
    Literal["latest", "mean"], Meta(description="`mean` pools the complete runs of each side's leaderboard row.")
]
CasesParam = Annotated[list[Name], Meta(description="Compare only on these cases. Repeatable.")]


class ComparisonParams(QueryParams):
    baseline: SideParam
    candidate: SideParam
    metric: MetricParam = None
    margin: MarginParam = None
    dataset: Annotated[Name | None, Meta(description="The id[@version] in which to find a side named by harness.")] = (
        None
    )
    model: SideModelParam = None
    variant: SideVariantParam = None
    window: WindowParam = "latest"
    case: CasesParam = []
    tag: TagsParam = []
    baseline_metadata: MetadataParam = []
    candidate_metadata: MetadataParam = []
    explain: ExplainParam = False


class ComparisonSide(ResponseSchema):
    """The identifying fields are those of the side's newest run. `score` is over the shared cases."""

    scorecard_id: UUID
    scorecard_ids: list[UUID]
    dataset: DatasetRef
    harness: HarnessInfo
    model: str | None
    models: ModelResolution | None
    created_at: datetime
    cases: int
    score: float | None
    reliability: Reliability | None
    failures: Annotated[dict[Blame, int], Meta(description="The number of attempts with a failure, by blame.")] = {}
    other_runs: Annotated[int, Meta(description="Runs in the same leaderboard row that neither side uses.")] = 0
    other_pairs: Annotated[
        list[str], Meta(description="Other models and variants that the candidate's name matches. None is compared.")
    ] = []


class MetricDelta(ResponseSchema):
    """Each side's mean is over all of its own cases. Usage that is known for under 90% of them is null."""

    metric: str
    baseline: float | None
    candidate: float | None
    delta: float | None
    lower_is_better: bool
    estimated: bool
    scale: Annotated[Scale, Meta(description="`passRate` if the metric has only yes/no values.")] = "mean"


class CaseSide(ResponseSchema, gc=False):
    """A case's mean over its trials, and the attempt that best shows the change."""

    score: float
    trials: int
    scorecard_id: UUID
    trial: int


class CaseChange(ResponseSchema, gc=False):
    case_id: str
    delta: float
    baseline: CaseSide
    candidate: CaseSide


class MissingCases(ResponseSchema):
    baseline_only: list[str]
    candidate_only: list[str]
    unscored: Annotated[list[str], Meta(description="Attempted on both sides, and unscored on at least one.")]


class FieldDifference(ResponseSchema):
    field: str
    baseline: str | None
    candidate: str | None


class ComparisonResponse(ResponseSchema):
    """`delta` is the candidate minus the baseline, over the cases that both scored."""

    verdict: Verdict
    summary: str
    explanation: Annotated[Explanation | None, Meta(description="The findings. Null without `explain`.")]
    reason: str | None
    metric: str | None
    scale: Scale
    lower_is_better: bool
    delta: float | None
    interval: Interval | None
    p: float | None
    test: StatisticalTest | None
    close: Annotated[bool, Meta(description="The test and the interval disagree.")]
    shared_cases: int
    unscored_cases: Annotated[int, Meta(description="Cases that the baseline scored and the candidate did not.")]
    unscored_attempts: Annotated[int, Meta(description="The candidate's attempts that have no score for the metric.")]
    detectable: float | None
    margin: float | None
    cases_needed: int | None
    baseline: ComparisonSide
    candidate: ComparisonSide
    metrics: list[MetricDelta]
    regressions: list[CaseChange]
    improvements: list[CaseChange]
    missing: MissingCases
    changed: list[FieldDifference]
    confounds: list[FieldDifference]
    tags: Annotated[list[str], Meta(description="The `tag` filters that selected the cases.")]
