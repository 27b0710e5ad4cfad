from typing import Annotated
from uuid import UUID

from msgspec import Meta

from everdict.core.serialization import Name, ResponseSchema
from leaderboard.schemas.common import DatasetParams, ExcludedCounts
from scorecards.schemas.runs import HarnessRef, Interval, Scale


class EffectsParams(DatasetParams):
    reference_harness: Annotated[
        Name | None, Meta(description="The harness whose effect is 0. By default the one with the most cells.")
    ] = None
    reference_model: Annotated[
        Name | None, Meta(description="The model whose effect is 0. By default the one with the most cells.")
    ] = None


class Effect(ResponseSchema):
    """The change in score from replacing the reference. The reference itself has no interval."""

    id: Annotated[str, Meta(description="A model's key, or a harness with its variant in parentheses.")]
    name: Annotated[str, Meta(description="A model's most common spelling, or a harness's `id`.")]
    effect: float
    interval: Interval | None
    cell_count: int


class HarnessEffect(Effect):
    versions: Annotated[list[str], Meta(description="The versions in its cells, which the fit treats as one harness.")]


class EffectsReference(ResponseSchema):
    """The ids of the two effects that are 0."""

    harness: str
    model: str


class EffectsCell(ResponseSchema):
    """A pair's newest complete run with attempts and a known model."""

    harness: HarnessRef
    model: str
    score: float
    scorecard_id: UUID


class UntestedPair(ResponseSchema):
    """A pair without any run, by the ids of its effects. `predicted` is the fit's value, and not a measurement."""

    harness: str
    model: str
    predicted: float
    interval: Annotated[Interval | None, Meta(description="The 95% prediction interval. Null without a `residual`.")]


class ExcludedPairCounts(ResponseSchema):
    """The number of pairs that have no cell, by reason."""

    unknown_model: int = 0
    summary_only: Annotated[int, Meta(description="The score has no per-case values.")] = 0
    partial: int = 0
    unscored: int = 0


class EffectsResponse(ResponseSchema):
    """The least-squares fit of score = intercept + harness + model. Each list of effects is best first."""

    dataset: str
    dataset_version: str | None
    metric: str | None
    scale: Scale
    lower_is_better: bool
    excluded: ExcludedCounts
    excluded_cases: int
    excluded_pairs: ExcludedPairCounts
    empty_reason: Annotated[str | None, Meta(description="Why there is nothing to fit.")] = None
    reference: EffectsReference | None = None
    intercept: Annotated[float | None, Meta(description="The fitted score of the reference pair.")] = None
    residual: Annotated[
        float | None, Meta(description="The residual standard deviation. Null if the fit has no degrees of freedom.")
    ] = None
    harnesses: list[HarnessEffect] = []
    models: list[Effect] = []
    untested: list[UntestedPair] = []
    cell_count: int = 0
    cells: list[EffectsCell] = []
    unconnected: Annotated[list[EffectsCell], Meta(description="Cells outside the largest connected set.")] = []
