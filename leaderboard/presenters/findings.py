"""Findings as lines of text, and the regressed cases grouped by finding."""

from collections.abc import Sequence
from typing import NamedTuple

from everdict.core.formatting import format_p_value
from leaderboard.schemas.comparison import CaseChange, ComparisonResponse
from leaderboard.schemas.findings import Explanation, Finding

MAX_LISTED_CASES = 20
MAX_LISTED_FINDINGS = 5  # in a comparison; `everdict explain` and the page list all


class CaseGroup(NamedTuple):
    title: str  # empty if the cases are not grouped
    finding: Finding | None
    changes: list[CaseChange]


def group_regressions(comparison: ComparisonResponse, max_findings: int | None = None) -> list[CaseGroup]:
    """Put each case under the first finding that covers it."""
    findings = comparison.explanation.findings[:max_findings] if comparison.explanation else []
    groups, remaining = [], comparison.regressions
    for number, finding in enumerate(findings, 1):
        case_ids = set(finding.case_ids)
        groups.append(CaseGroup(f"Finding {number}", finding, [item for item in remaining if item.case_id in case_ids]))
        remaining = [item for item in remaining if item.case_id not in case_ids]
    groups.append(CaseGroup("Other cases" if findings else "", None, remaining))
    return [group for group in groups if group.changes]


def has_explanation(comparison: ComparisonResponse) -> bool:
    """Return whether there is a finding, or a regressed case for which none was found."""
    return comparison.explanation is not None and bool(comparison.explanation.findings or comparison.regressions)


def format_case_ids(case_ids: Sequence[str]) -> str:
    return ", ".join(case_ids[:MAX_LISTED_CASES]) + (", …" if len(case_ids) > MAX_LISTED_CASES else "")


def format_evidence(finding: Finding) -> str:
    return f"{finding.description} Corrected {format_p_value(finding.p)}."


def list_finding_lines(explanation: Explanation, *, is_complete: bool = False) -> list[str]:
    """With `is_complete`, list every finding and its cases. The lines are not sanitized."""
    findings = explanation.findings if is_complete else explanation.findings[:MAX_LISTED_FINDINGS]
    lines = [explanation.summary]
    for number, finding in enumerate(findings, 1):
        lines += [f"  {number}. {finding.kind}: {finding.label}", f"     {format_evidence(finding)}"]
        for title, case_ids in (("Regressed", finding.case_ids), ("Also in", finding.other_case_ids)):
            if is_complete and case_ids:
                lines.append(f"     {title}: {format_case_ids(case_ids)}")
    if omitted_count := len(explanation.findings) - len(findings):
        lines.append(f"  and {omitted_count} more, which `everdict explain` lists")
    return [*lines, *explanation.notes]
