from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from msgspec import UNSET, Meta, UnsetType

from everdict.core.serialization import Name, ResponseSchema
from leaderboard.schemas.common import DatasetParams, ExcludedCounts, TagsParam, Window
from scorecards.schemas.ingest import PositiveCount
from scorecards.schemas.runs import HarnessRef, Interval, Reliability, Scale

WindowParam = Annotated[Window, Meta(description="Each row's newest run, its best run, or all its runs pooled.")]
GroupByParam = Annotated[Literal["version", "pair"], Meta(description="`pair` merges a harness's versions.")]


class LeaderboardParams(DatasetParams):
    window: WindowParam = "latest"
    by: GroupByParam = "version"
    partial: Annotated[
        Literal["exclude", "include"], Meta(description="Also show the partial runs of rows that have a complete run.")
    ] = "exclude"
    ranges: Annotated[bool, Meta(description="Add `rankRange` and `bestValue`.")] = False
    k: Annotated[
        PositiveCount | None, Meta(description="The k of pass@k and pass^k. By default the most common trial count.")
    ] = None
    tag: TagsParam = []
    group_by: Annotated[Name | None, Meta(description="Add each row's score on each value of this tag key.")] = None


class SliceInfo(ResponseSchema):
    tags: list[str]
    cases: int
    summary_only_rows: Annotated[int, Meta(description="Rows without per-case results, which are left out.")]


class TagGroup(ResponseSchema):
    value: str
    cases: int


class TagGrouping(ResponseSchema):
    key: str
    groups: Annotated[list[TagGroup], Meta(description="The 100 values with the most cases, largest first.")]
    other_cases: Annotated[int, Meta(description="The number of cases with another value, or without the tag.")]


class TagGroupScore(ResponseSchema, gc=False):
    value: str
    score: float | None
    interval: Interval | None
    cases: int


class LeaderboardRow(ResponseSchema, gc=False):
    """`usd`, `tokens` and `seconds` are per case, and `cases` counts the scored cases."""

    rank: int | None
    harness: HarnessRef
    model: str | None
    system: bool
    drift: bool
    scorecard_id: UUID
    created_at: datetime
    score: float | None
    pass_rate: float | None
    mean: float | None
    interval: Interval | None
    runs: int
    cases: int
    partial: bool
    summary_only: bool
    usd: float | None
    estimated: bool
    usd_per_solved: float | None
    tokens: float | None
    seconds: float | None
    reliability: Reliability | None
    judge_models: Annotated[list[str], Meta(description="The keys of the judges that graded the row's runs.")]
    mixed_judges: Annotated[bool, Meta(description="Some runs on this leaderboard had another judge, or none.")]
    frontier: Annotated[bool, Meta(description="The row is on the Pareto frontier of score and cost.")] = False
    rank_range: tuple[int, int] | UnsetType | None = UNSET
    best_value: Annotated[
        bool | UnsetType, Meta(description="The cheapest row that no row is shown to beat, within 5 points of the top.")
    ] = UNSET
    scorecard_ids: Annotated[list[UUID] | UnsetType, Meta(description="The runs pooled by `window=mean`.")] = UNSET
    groups: Annotated[list[TagGroupScore] | UnsetType, Meta(description="With `groupBy`.")] = UNSET


class LeaderboardResponse(ResponseSchema):
    dataset: str
    dataset_version: str | None
    dataset_versions: list[str]
    metric: str | None
    scale: Annotated[Scale, Meta(description="Whether `score` is the pass rate or the mean.")]
    lower_is_better: bool
    window: Window
    metrics: list[str]
    excluded: ExcludedCounts
    excluded_cases: Annotated[int, Meta(description="The number of cases that are left out of every score.")]
    empty_reason: Annotated[str | None, Meta(description="Why there is nothing to rank.")]
    rows: list[LeaderboardRow]
    slice: Annotated[SliceInfo | UnsetType, Meta(description="With `tag`.")] = UNSET
    grouping: Annotated[TagGrouping | UnsetType, Meta(description="With `groupBy`.")] = UNSET
