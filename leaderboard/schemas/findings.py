from typing import Annotated, Literal

from msgspec import Meta

from everdict.core.serialization import ResponseSchema

FindingKind = Literal["error", "slice", "behavior"]
FindingCount = Annotated[
    int | float | None,
    Meta(
        description="For an error, the attempts that have it. For a slice, the cases passed, or null for a mean. "
        "For a behavior, the total of its calls, tokens or seconds in `caseIds`."
    ),
]


class Finding(ResponseSchema):
    """Something that is associated with the candidate's losses. It is not a proven cause."""

    kind: FindingKind
    label: Annotated[str, Meta(description="An example of the error, the slice as `key:value`, or what changed.")]
    description: str
    baseline_count: FindingCount
    candidate_count: FindingCount
    case_ids: Annotated[list[str], Meta(description="The regressed cases that it covers.")]
    other_case_ids: Annotated[list[str], Meta(description="The other cases in which an error became more frequent.")]
    p: Annotated[float, Meta(description="One-sided, after Holm's correction.")]


class Explanation(ResponseSchema):
    summary: str
    findings: Annotated[list[Finding], Meta(description="The one that covers the most regressed cases is first.")]
    notes: Annotated[list[str], Meta(description="What could not be examined.")]
    regressed_cases: int
    unexplained_case_ids: Annotated[list[str], Meta(description="The regressed cases that no finding covers.")]
    test_count: int
    workspace: Annotated[str, Meta(description="The slug in the URLs of the pages.")]
