"""Attempts across a dataset's runs: flat rows, and search."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from msgspec import Meta

from everdict.core.serialization import Label, Name, ResponseSchema
from leaderboard.schemas.common import DatasetParams, ExcludedCounts, SystemsParam, TagsParam
from scorecards.schemas.attempts import AttemptOutcome
from scorecards.schemas.runs import HarnessRef, LimitParam

type AttemptRow = dict[str, Any]

CursorParam = Annotated[Label | None, Meta(description="The `next` value of the previous page.")]
SearchSource = Literal["failure", "grader", "trace"]


class AttemptFilterParams(DatasetParams):
    systems: SystemsParam = "include"
    scorecard_id: Annotated[
        list[UUID],
        Meta(max_length=200, description="Read this run, even if hidden, and ignore the filters on runs. Repeatable."),
    ] = []
    case: Annotated[list[Name], Meta(description="Only the attempts at this case. Repeatable.")] = []
    tag: TagsParam = []
    outcome: Annotated[AttemptOutcome | None, Meta(description="Only attempts with this outcome.")] = None


class AttemptStreamParams(AttemptFilterParams):
    format: Annotated[Literal["jsonl", "csv"], Meta(description="JSON Lines, or CSV with a header row.")] = "jsonl"


class AttemptPageParams(AttemptFilterParams):
    limit: LimitParam = 50
    cursor: CursorParam = None


class SearchParams(AttemptPageParams, kw_only=True):
    q: Annotated[Name, Meta(description="The text to find, in any letter case.")]


class AttemptScanResponse(ResponseSchema):
    """A page that reached its time limit can be short or empty, and still have `next`."""

    dataset: str
    dataset_version: str | None
    excluded: ExcludedCounts
    excluded_cases: int
    empty_reason: Annotated[str | None, Meta(description="Why the filters select no run or no case.")]
    next: Annotated[str | None, Meta(description="The `cursor` of the following page.")]


class AttemptPageResponse(AttemptScanResponse):
    results: list[dict[str, Any]]


class SearchResult(ResponseSchema):
    """One attempt, with its first match."""

    scorecard_id: UUID
    created_at: datetime
    harness: HarnessRef
    model: str | None
    system: bool
    case_id: str
    trial: int
    passed: bool | None
    source: SearchSource
    event: Annotated[int | None, Meta(description="The 1-based position in the trace of the event that matched.")]
    label: Annotated[str, Meta(description="The event's kind, the failure's blame, or the grader's metric.")]
    excerpt: str
    highlight: Annotated[tuple[int, int], Meta(description="The match's start and end in `excerpt`, in code points.")]
    match_count: Annotated[int, Meta(description="The attempt's events and messages that match.")]


class SearchResponse(AttemptScanResponse):
    q: str
    searched_attempts: Annotated[int, Meta(description="The number of attempts that this page read.")]
    results: list[SearchResult]
