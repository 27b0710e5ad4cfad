from typing import Annotated, Literal
from uuid import UUID

from msgspec import Meta

from everdict.core.params import QueryParams
from everdict.core.serialization import Name, ResponseSchema
from leaderboard.schemas.comparison import FieldDifference, MetricDelta, Threshold, Verdict
from leaderboard.schemas.suites import DatasetsParam, SuiteParam
from scorecards.schemas.runs import HarnessRef, Interval, MetadataParam, ModelsParam, Scale

Side = Literal["baseline", "candidate"]

HarnessSelector = Annotated[Name, Meta(description="A harness[@version]. Without a version, its newest runs.")]


class VersusParams(QueryParams):
    baseline: HarnessSelector
    candidate: HarnessSelector
    suite: SuiteParam = None
    dataset: DatasetsParam = []
    model: ModelsParam = []
    judge_model: ModelsParam = []
    baseline_model: Annotated[
        Name | None, Meta(description="The baseline's model. By default the candidate's, or each shared one.")
    ] = None
    candidate_model: Annotated[
        Name | None, Meta(description="The candidate's model. By default the baseline's, or each shared one.")
    ] = None
    variant: Annotated[Name | None, Meta(description="Restricts both sides to this variant, or to `(no variant)`.")] = (
        None
    )
    metric: Annotated[Name | None, Meta(description="By default the suite's metric, else the leaderboard's.")] = None
    margin: Annotated[Threshold | None, Meta(description="The largest loss that is no worse, as in compare.")] = None
    window: Annotated[
        Literal["latest", "mean"], Meta(description="`mean` pools the complete runs of each side's leaderboard row.")
    ] = "latest"
    baseline_metadata: MetadataParam = []
    candidate_metadata: MetadataParam = []


class Difference(ResponseSchema):
    """`delta` is the candidate minus the baseline, and both scores are over the cases that both scored."""

    verdict: Verdict
    reason: Annotated[str | None, Meta(description="Why it is `not_comparable`, or not in the overall result.")]
    metric: str | None
    scale: Scale
    lower_is_better: bool
    delta: float | None
    interval: Interval | None
    p: float | None
    margin: float | None
    baseline_score: float | None
    candidate_score: float | None
    shared_cases: int


class VersusSide(ResponseSchema):
    harness: HarnessRef
    model: str | None
    system: bool
    scorecard_ids: list[UUID]


class VersusCell(Difference):
    """One dataset and model on both sides, with the values of their comparison. `model` is the candidate's."""

    dataset: str
    dataset_version: str
    model: str | None
    same_model: Annotated[bool, Meta(description="Both sides have the same model key.")]
    baseline: VersusSide
    candidate: VersusSide
    usd: Annotated[MetricDelta, Meta(description="The cost per case.")]
    unscored_cases: Annotated[int, Meta(description="Cases that the baseline scored and the candidate did not.")]
    confounds: list[FieldDifference]


class VersusDataset(Difference):
    """A dataset's per-case differences, averaged over its comparable cells."""

    id: str
    weight: Annotated[float, Meta(description="Its share of the overall result, from 0 to 1.")]
    factor: Annotated[
        float | None,
        Meta(description="Converts its differences to the overall scale. Null if it is not in the overall result."),
    ]
    significant: Annotated[bool, Meta(description="The change holds after Holm's correction over the datasets.")]


class UnmatchedEntry(ResponseSchema):
    """A configuration that has no cell. `harness` is null for a whole dataset, and in the gate's result."""

    dataset: str
    reason: str
    side: Side | None = None
    harness: HarnessRef | None = None
    model: str | None = None
    system: bool = False


class VersusResponse(Difference):
    """The overall result. One dataset keeps its scale. Several are combined from 0 to 1, where higher is better."""

    baseline: str
    candidate: str
    suite: str | None
    summary: str
    datasets: list[VersusDataset]
    cells: list[VersusCell]
    unmatched: list[UnmatchedEntry]
    hidden_runs: Annotated[int, Meta(description="The two harnesses' hidden runs that were left out.")] = 0
