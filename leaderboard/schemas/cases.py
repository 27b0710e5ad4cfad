from typing import Annotated, Any, Literal
from uuid import UUID

from msgspec import UNSET, Meta, UnsetType

from everdict.core.serialization import Label, Name, ResponseSchema
from leaderboard.schemas.attempts import CursorParam
from leaderboard.schemas.common import DatasetParams, ExcludedCounts, TagsParam
from leaderboard.schemas.leaderboard import GroupByParam, WindowParam
from scorecards.schemas.runs import HarnessRef, LimitParam, Scale

CaseStatus = Literal["never_solved", "always_solved", "errored", "suspect", "flaky"]
CaseSort = Literal["hardest", "easiest", "usd", "case"]


class CaseRowParams(DatasetParams):
    """Selects the leaderboard rows over which a case is scored."""

    window: WindowParam = "latest"
    by: GroupByParam = "version"


class CasesParams(CaseRowParams):
    tag: TagsParam = []
    status: Annotated[CaseStatus | None, Meta(description="Only cases with this status.")] = None
    search: Annotated[Label | None, Meta(description="Only case ids that contain this text.")] = None
    sort: Annotated[CaseSort, Meta(description="`usd` puts the most expensive case first.")] = "hardest"
    limit: Annotated[int, Meta(ge=1, le=5000)] = 100
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0
    matrix: Annotated[bool, Meta(description="Add each row's result on each matching case, of all pages.")] = False


class CaseParams(CaseRowParams, kw_only=True):
    case_id: Annotated[Name, Meta(description="The case id, as stored or as masked.")]
    limit: LimitParam = 50
    cursor: CursorParam = None


class CaseSummary(ResponseSchema):
    """`score` and `usd` are means over the leaderboard's rows, and `rows` counts the rows that scored the case."""

    case_id: str
    tags: dict[str, str]
    score: float | None
    usd: float | None
    rows: int
    status: Annotated[CaseStatus | None, Meta(description="The first of `statuses`.")]
    statuses: Annotated[list[CaseStatus], Meta(description="A case can be both `suspect` and `flaky`.")]


class CaseMatrixRow(ResponseSchema):
    rank: int | None
    harness: HarnessRef
    model: str | None
    system: bool
    scorecard_id: UUID
    cells: Annotated[
        str,
        Meta(
            description="A character per case: from `0` (worst) to `9` (best), `?` if unscored, `.` if not attempted."
        ),
    ]


class CaseMatrix(ResponseSchema):
    case_ids: list[str]
    step: Annotated[int, Meta(description="A matrix that would be too large has only every `step`-th case.")]
    rows: list[CaseMatrixRow]


class CaseScopeResponse(ResponseSchema):
    dataset: str
    dataset_version: str | None
    metric: str | None
    scale: Scale
    lower_is_better: bool
    rows: Annotated[int, Meta(description="The number of leaderboard rows with per-case results.")]
    summary_only_rows: Annotated[int, Meta(description="The number of rows without them, which are left out.")]
    estimated: Annotated[bool, Meta(description="Some costs are estimates from list prices.")]
    excluded: ExcludedCounts
    excluded_cases: int


class CasesResponse(CaseScopeResponse):
    empty_reason: str | None
    total: Annotated[int, Meta(description="The number of cases that match `tag` and `search`.")]
    counts: Annotated[
        dict[CaseStatus, int | None], Meta(description="Those cases by status. Null where it needs a pass rate.")
    ]
    count: Annotated[int, Meta(description="The number of those cases that also match `status`.")]
    cases: list[CaseSummary]
    next: Annotated[str | None, Meta(description="The following page: its URL in REST, and otherwise its `offset`.")]
    matrix: CaseMatrix | UnsetType = UNSET


class CaseResponse(CaseScopeResponse):
    case: CaseSummary
    attempts: Annotated[list[dict[str, Any]], Meta(description="Flat rows, from all runs, newest first.")]
    next: Annotated[str | None, Meta(description="The `cursor` of the following page of attempts.")]
