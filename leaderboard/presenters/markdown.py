"""Renders a comparison or a head-to-head as a pull request comment."""

import re
from collections.abc import Sequence

from everdict.core.formatting import (
    format_delta,
    format_identifier,
    format_metric_value,
    format_quantity,
    sanitize_line,
)
from leaderboard.domain.forecast_text import format_forecast_label
from leaderboard.domain.verdicts import describe_comparison
from leaderboard.domain.versus_response import describe_versus
from leaderboard.presenters.findings import (
    MAX_LISTED_CASES,
    MAX_LISTED_FINDINGS,
    CaseGroup,
    format_evidence,
    group_regressions,
    has_explanation,
)
from leaderboard.presenters.gate import WARNING_LABEL
from leaderboard.presenters.labels import format_side, list_comparison_notes
from leaderboard.presenters.links import ComparisonLinks, find_comparison_url
from leaderboard.presenters.versus import TABLE_HEADINGS, list_table_rows, list_unmatched_notes, list_versus_notes
from leaderboard.schemas.comparison import CaseChange, ComparisonResponse
from leaderboard.schemas.findings import Explanation, Finding
from leaderboard.schemas.gate import DatasetExplanation, GateFailure, GateResponse, GateResult, SuiteGateResponse
from leaderboard.schemas.versus import VersusResponse

_MAX_CASE_LIST_LENGTH = 45_000  # GitHub rejects a comment of more than 65,536 characters


def format_code_span(text: object) -> str:
    """Wrap user text so that markup, links and mentions in it have no effect."""
    line = sanitize_line(text).replace("|", "\N{BROKEN BAR}")  # a pipe would end a table cell
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def render_markdown(comparison: ComparisonResponse, links: ComparisonLinks | None = None) -> str:
    lines = [
        *_render_heading(comparison),
        "",
        describe_comparison(comparison, format_code_span),
        *(_render_findings(comparison.explanation) if comparison.explanation and has_explanation(comparison) else ()),
        "",
        f"- Baseline: {format_code_span(format_side(comparison.baseline))}",
        f"- Candidate: {format_code_span(format_side(comparison.candidate))}",
    ]
    for confound in comparison.confounds:
        field, before, after = map(format_code_span, (confound.field, confound.baseline, confound.candidate))
        lines.append(f"- **Confound:** {field} is {before}, then {after}")
    lines += [f"- {note}" for note in list_comparison_notes(comparison, "`--window mean`", format_code_span)]
    if links and (page_url := links.find_page_url()):
        lines.append(f"- [Open the comparison]({page_url})")
    lines += ["", "| Metric | Baseline | Candidate | Change |", "| --- | ---: | ---: | ---: |"]
    for delta in comparison.metrics:
        name = format_code_span(delta.metric) + (" (estimated)" if delta.estimated else "")
        before, after = (
            format_metric_value(mean, delta.metric, delta.scale) for mean in (delta.baseline, delta.candidate)
        )
        lines.append(f"| {name} | {before} | {after} | {format_delta(delta.delta, delta.metric, delta.scale)} |")
    groups = group_regressions(comparison, MAX_LISTED_FINDINGS)
    regression_lines = _render_cases("Worse", groups, comparison, links)
    if sum(map(len, regression_lines)) > _MAX_CASE_LIST_LENGTH:  # each link repeats the label of its finding
        regression_lines = _render_cases("Worse", [group._replace(finding=None) for group in groups], comparison, links)
    lines += regression_lines
    lines += _render_cases("Better", [CaseGroup("", None, comparison.improvements)], comparison, links)
    return "\n".join(lines)


def render_versus_markdown(versus: VersusResponse, base_url: str | None = None) -> str:
    notes = [*list_versus_notes(versus, format_code_span), *list_unmatched_notes(versus, format_code_span)]
    lines = [
        *_render_heading(versus),
        "",
        describe_versus(versus, format_code_span),
        "",
        f"- Baseline: {format_code_span(versus.baseline)}",
        f"- Candidate: {format_code_span(versus.candidate)}",
        *(f"- {note}" for note in notes),
    ]
    rows = [[*(name and format_code_span(name) for name in row[:2]), *row[2:]] for row in list_table_rows(versus)]
    if rows:
        alignments = ["---", "---", "---:", "---:", "---", "---:", "---:", "---:"]
        lines += ["", *(f"| {' | '.join(row)} |" for row in (TABLE_HEADINGS, alignments, *rows))]
    for explanation in versus.explanations if isinstance(versus, SuiteGateResponse) else ():
        lines += _render_dataset_findings(explanation, base_url)
    return "\n".join(lines)


def _render_dataset_findings(explanation: DatasetExplanation, base_url: str | None) -> list[str]:
    sides = explanation.baseline_ids, explanation.candidate_ids
    url = base_url and find_comparison_url(base_url, explanation.workspace, *sides, {"metric": explanation.metric})
    link = f" ([comparison]({url}))" if url else ""
    return ["", f"**Worse on** {format_code_span(explanation.label)}{link}", *_render_findings(explanation)]


def _render_heading(comparison: ComparisonResponse | VersusResponse) -> list[str]:
    if not isinstance(comparison, GateResponse | SuiteGateResponse):
        return [f"### Everdict: {format_identifier(comparison.verdict)}"]
    return render_gate_heading(
        comparison.gate, comparison.warnings if isinstance(comparison, SuiteGateResponse) else []
    )


def render_gate_heading(gate: GateResult, warnings: Sequence[GateFailure] = ()) -> list[str]:
    rules = [
        *(f"- **{failure.rule}:** {format_code_span(failure.message)}" for failure in gate.failures),
        *(f"- {failure.rule} (allowed): {format_code_span(failure.message)}" for failure in gate.allowed),
        *(f"- {item.rule} ({WARNING_LABEL}): {format_code_span(item.message)}" for item in warnings),
    ]
    blocking_rules = ", ".join(dict.fromkeys(failure.rule for failure in gate.failures))
    heading = "### Everdict gate passed" if gate.passed else f"### Everdict gate blocked: {blocking_rules}"
    heading += format_forecast_label(gate)
    return [heading, "", *rules] if rules else [heading]


def _render_findings(explanation: Explanation) -> list[str]:
    lines = [
        f"{number}. **{finding.kind.title()}** {format_code_span(finding.label)}: {format_evidence(finding)}"
        for number, finding in enumerate(explanation.findings[:MAX_LISTED_FINDINGS], 1)
    ]
    if omitted_count := len(explanation.findings) - len(lines):
        lines += ["", f"`everdict explain` lists {omitted_count} more."]
    return ["", " ".join([explanation.summary, *explanation.notes]), *([""] if lines else []), *lines]


def _render_cases(
    title: str, groups: list[CaseGroup], comparison: ComparisonResponse, links: ComparisonLinks | None
) -> list[str]:
    case_count = sum(len(group.changes) for group in groups)
    if not case_count:
        return []
    lines = ["", f"**{title} on {format_quantity(case_count, 'case')}**"]
    for group in groups:
        if group.title:
            label = f", {format_code_span(group.finding.label)}" if group.finding else ""
            lines += ["", f"{group.title}{label}:"]
        changes = group.changes[:MAX_LISTED_CASES]
        lines += ["", *(_render_case(change, group.finding, comparison, links) for change in changes)]
        if len(group.changes) > MAX_LISTED_CASES:
            lines.append(f"- and {len(group.changes) - MAX_LISTED_CASES:,} more")
    return lines


def _render_case(
    change: CaseChange, finding: Finding | None, comparison: ComparisonResponse, links: ComparisonLinks | None
) -> str:
    before, after = (
        format_metric_value(side.score, comparison.metric, comparison.scale)
        for side in (change.baseline, change.candidate)
    )
    link = f" ([traces]({links.build_trace_diff_url(change, finding)}))" if links else ""
    return f"- {format_code_span(change.case_id)}: {before} to {after}{link}"
