from typing import Annotated, Literal
from uuid import UUID

from msgspec import Meta

from everdict.core.serialization import Name, ResponseSchema
from leaderboard.schemas.comparison import ComparisonParams, ComparisonResponse, Threshold
from leaderboard.schemas.findings import Explanation
from leaderboard.schemas.versus import VersusResponse

GateRule = Literal[
    "regressed",
    "stable_cases",
    "must_pass",
    "max_increase",
    "max_loss",
    "run_score",
    "unscored",
    "candidate_unfinished",
    "not_comparable",
    "strict",
    "missing_dataset",
]
MustPassParam = Annotated[list[Name], Meta(description="A case that the candidate must pass. Repeatable.")]
MaxIncreaseParam = Annotated[
    list[Name], Meta(description="The largest increase of a lower-is-better metric, as `usd=20%`. Repeatable.")
]
MaxLossParam = Annotated[
    Threshold | None,
    Meta(description="The largest inconclusive loss that passes: by default 10% for a rate, else 20%."),
]
StrictParam = Annotated[bool, Meta(description="Block every inconclusive result.")]
AllowParam = Annotated[list[GateRule], Meta(description="Report this rule without blocking. Repeatable.")]


class GateParams(ComparisonParams):
    must_pass: MustPassParam = []
    max_increase: MaxIncreaseParam = []
    max_loss: MaxLossParam = None
    strict: StrictParam = False
    allow: AllowParam = []
    suite: Annotated[
        Name | None, Meta(description="Gate on every dataset of this suite. Each side is then a harness[@version].")
    ] = None


class GateFailure(ResponseSchema):
    rule: GateRule
    message: str


class GateForecast(ResponseSchema):
    probability: Annotated[float, Meta(description="That the full run would have the same `passed`.")]
    completed_cases: int


class GateResult(ResponseSchema):
    """`failures` are the rules that block, and `allowed` those that would block without `allow`."""

    passed: bool
    exit_code: int
    failures: list[GateFailure]
    allowed: list[GateFailure]
    max_loss: float | None
    history_runs: Annotated[int, Meta(description="The baseline's complete runs that `stable_cases` had. It needs 5.")]
    forecast: Annotated[GateForecast | None, Meta(description="Set if the result is a forecast.")] = None


class GateResponse(ComparisonResponse):
    gate: GateResult


class DatasetExplanation(Explanation):
    label: Annotated[str, Meta(description="The dataset, and the model if the suite compared several.")]
    metric: str | None
    baseline_ids: list[UUID]
    candidate_ids: list[UUID]


class SuiteGateResponse(VersusResponse, kw_only=True):
    """The gate's result with `suite`. `gate.historyRuns` is the smallest count of any dataset."""

    gate: GateResult
    warnings: Annotated[
        list[GateFailure],
        Meta(description="Rules that would block one dataset alone, and are within chance for this many datasets."),
    ]
    explanations: Annotated[
        list[DatasetExplanation],
        Meta(description="With `explain`: each dataset that regressed, or that scored worse in a blocked suite."),
    ] = []
