"""The compare page's findings and its tables of changed cases."""

from dataclasses import dataclass
from functools import cache
from urllib.parse import quote
from uuid import UUID

from django.urls import reverse

from everdict.core.formatting import format_attempt_value
from leaderboard.presenters.findings import CaseGroup, format_evidence, group_regressions
from leaderboard.presenters.links import ComparisonLinks
from leaderboard.schemas.comparison import CaseChange, CaseSide, ComparisonResponse
from leaderboard.schemas.findings import Finding

MAX_EXAMPLE_CASES = 3


@dataclass
class CaseRow:
    case_id: str
    trace_diff_url: str
    attempts: list[tuple[str, str]]  # each side's attempt URL and score text


@dataclass
class CaseTable:
    title: str
    case_count: int
    groups: list[tuple[CaseGroup, list[CaseRow]]]

    @property
    def row_count(self) -> int:
        return sum(len(rows) for _, rows in self.groups)


@dataclass
class FindingRow:
    finding: Finding
    evidence: str
    examples: list[tuple[str, str]]  # a regressed case, and the URL of its traces
    other_case_count: int


def build_finding_rows(links: ComparisonLinks) -> list[FindingRow]:
    comparison, rows = links.comparison, []
    for finding in comparison.explanation.findings if comparison.explanation else ():
        case_ids = set(finding.case_ids)
        changes = [change for change in comparison.regressions if change.case_id in case_ids][:MAX_EXAMPLE_CASES]
        examples = [(change.case_id, links.build_trace_diff_url(change, finding)) for change in changes]
        rows.append(FindingRow(finding, format_evidence(finding), examples, len(case_ids) - len(examples)))
    return rows


def build_case_tables(links: ComparisonLinks, max_rows: int | None) -> list[CaseTable]:
    """`max_rows` applies to each group of a table."""
    comparison = links.comparison

    @cache  # there can be thousands of links to a few runs
    def get_attempt_url(run_id: UUID) -> str:
        return reverse("attempt", args=[links.workspace_slug, run_id])

    def build_row(change: CaseChange, finding: Finding | None) -> CaseRow:
        attempts = [
            (
                f"{get_attempt_url(side.scorecard_id)}?caseId={quote(change.case_id, safe='')}&trial={side.trial}",
                _format_case_score(comparison, side),
            )
            for side in (change.baseline, change.candidate)
        ]
        return CaseRow(change.case_id, links.build_trace_diff_url(change, finding), attempts)

    def build_table(title: str, groups: list[CaseGroup]) -> CaseTable:
        case_count = sum(len(group.changes) for group in groups)
        return CaseTable(
            title,
            case_count,
            [(group, [build_row(change, group.finding) for change in group.changes[:max_rows]]) for group in groups],
        )

    is_pass_rate = comparison.scale == "passRate" and not comparison.lower_is_better
    return [
        build_table("Broken" if is_pass_rate else "Worse", group_regressions(comparison)),
        build_table("Fixed" if is_pass_rate else "Better", [CaseGroup("", None, comparison.improvements)]),
    ]


def _format_case_score(comparison: ComparisonResponse, side: CaseSide) -> str:
    if comparison.scale != "passRate":
        return format_attempt_value(side.score, comparison.metric)
    true_count = f"{side.score * side.trials:.0f} of {side.trials}"
    if comparison.lower_is_better:  # a yes/no metric, whose true flag is not a pass
        return f"yes in {true_count}" if side.trials > 1 else "yes" if side.score else "no"
    return true_count if side.trials > 1 else "passed" if side.score else "failed"
