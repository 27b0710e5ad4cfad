"""Labels of cases and of search results, shared by pages and commands."""

from everdict.core.formatting import format_quantity
from leaderboard.presenters.labels import Badge
from leaderboard.schemas.attempts import AttemptRow, AttemptScanResponse, SearchResult
from leaderboard.schemas.cases import CaseScopeResponse, CaseStatus
from scorecards.schemas.runs import HarnessRef

STATUS_BADGES: dict[CaseStatus, Badge] = {
    "never_solved": Badge("never solved", "bad", "No row passed it"),
    "always_solved": Badge("always solved", "good", "Every row passed it"),
    "flaky": Badge("flaky", "warn", "A row passed and failed it"),
    "errored": Badge("errored", "", "No row has a score for it"),
    "suspect": Badge("suspect", "live", "Weaker rows do better on it"),
}


def describe_exclusions(response: CaseScopeResponse | AttemptScanResponse) -> str:
    """Return a sentence that counts what was left out, or an empty string."""
    excluded = response.excluded
    counts = [
        (response.summary_only_rows if isinstance(response, CaseScopeResponse) else 0, "summary-only row", ""),
        (excluded.systems, "multi-model run", ""),
        (excluded.other_versions, "run", " on other versions"),
        (excluded.partial, "partial run", ""),
        (excluded.hidden, "hidden run", ""),
        (response.excluded_cases, "case", ""),
    ]
    text = ", ".join(format_quantity(count, noun) + suffix for count, noun, suffix in counts if count)
    return text and f"Excluded: {text}."


def format_tags(tags: dict[str, str]) -> str:
    return " ".join(f"{key}:{value}" for key, value in tags.items())


def get_row_harness(row: AttemptRow) -> HarnessRef:
    return HarnessRef(id=row["harness"], version=row["harnessVersion"], variant=row["variant"])


def format_match_source(result: SearchResult) -> str:
    if result.source == "trace":
        return f"{result.label.replace('_', ' ')}, event {result.event}"
    return f"{result.label} {result.source}"
