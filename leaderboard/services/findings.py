"""Finds what the regressed cases of a comparison have in common."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from everdict.core.formatting import format_quantity
from everdict.masking import MASKER
from leaderboard.domain.associations import ErrorAssociation, EvidencePair, find_associations
from leaderboard.domain.case_changes import SideScores
from leaderboard.domain.evidence import AttemptPairs, build_evidence, find_failure_error, pair_attempts
from leaderboard.domain.findings import FindingBuilder, summarize_findings
from leaderboard.domain.score_matrix import ScoreMatrix
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.significance import compute_deltas
from leaderboard.domain.summaries import RunSummary
from leaderboard.domain.tags import PREFIX_KEY, group_cases_by_tag
from leaderboard.schemas.findings import Explanation
from leaderboard.storage.evidence import iterate_referenced_attempts
from leaderboard.storage.tags import load_case_tags
from scorecards.domain.columns import BoolArray, IntArray
from scorecards.domain.error_signatures import (
    AttemptError,
    compute_signature,
    format_error,
    list_trace_errors,
    parse_tool_events,
)
from scorecards.domain.model_ids import ModelResolver

MAX_FINDINGS = 20


def load_explanation(
    workspace_slug: str,
    matrix: ScoreMatrix,
    sides: tuple[SideScores, SideScores],
    spec: ScoreSpec,
    resolver: ModelResolver,
) -> Explanation:
    """Call inside a snapshot. Only the cases of `matrix` take part."""
    baseline, candidate = sides
    means = baseline.case_means.means, candidate.case_means.means
    is_regressed = spec.sign * compute_deltas(*means) < 0
    pairs = pair_attempts(matrix, baseline.runs, candidate.runs, spec)
    evidence = _load_evidence(pairs, resolver)
    slices = _load_slices([*baseline.runs, *candidate.runs], matrix.case_ids)
    associations, test_count = find_associations(pairs, evidence, slices, is_regressed)

    case_ids = MASKER.mask_names(matrix.case_ids)
    builder = FindingBuilder(
        case_ids, *means, is_regressed, spec, MASKER, partial(_load_error_label, pairs, is_regressed)
    )
    findings = [builder.build_finding(association) for association in associations[:MAX_FINDINGS]]
    covered_ids = {case_id for finding in findings for case_id in finding.case_ids}
    regressed_ids = [case_ids[index] for index in np.flatnonzero(is_regressed).tolist()]
    unexplained_ids = [case_id for case_id in regressed_ids if case_id not in covered_ids]
    notes = _list_notes(matrix, sides, evidence)
    if len(associations) > MAX_FINDINGS:
        notes.append(f"Omitted: {format_quantity(len(associations) - MAX_FINDINGS, 'smaller finding')}.")
    summary = summarize_findings(findings, len(regressed_ids), len(unexplained_ids))
    return Explanation(
        summary=summary if evidence else "No finding: the two sides have no attempted case in common.",
        findings=findings,
        notes=notes,
        regressed_cases=len(regressed_ids),
        unexplained_case_ids=unexplained_ids,
        test_count=test_count,
        workspace=workspace_slug,
    )


def _load_evidence(pairs: AttemptPairs, resolver: ModelResolver) -> list[EvidencePair]:
    before, after, get_model_key = pairs.baseline.references, pairs.candidate.references, cache(resolver.get_key)
    evidence = {
        reference: build_evidence(record, trace, get_model_key)
        for reference, record, trace in iterate_referenced_attempts([*before, *after])
    }
    return [(evidence[first], evidence[second]) for first, second in zip(before, after, strict=True)]


def _load_slices(runs: Sequence[RunSummary], case_ids: Sequence[str]) -> dict[str, IntArray]:
    """The derived tag is last, so that a reported tag names the slice if both select the same cases."""
    index_by_case = {case_id: index for index, case_id in enumerate(case_ids)}
    groups = group_cases_by_tag(load_case_tags(runs, case_ids))
    return {
        f"{MASKER.mask_name(key)}:{MASKER.mask_control(key, value)}": np.array(
            [index_by_case[case_id] for case_id in members], np.int64
        )
        for key in sorted(groups, key=lambda key: key == PREFIX_KEY)
        for value, members in groups[key].items()
        if len(members) > 1
    }


def _load_error_label(pairs: AttemptPairs, is_regressed: BoolArray, association: ErrorAssociation) -> str:
    """Take the example from a regressed case if there is one."""
    pair_index = max(
        association.candidate_pair_indices, key=lambda index: is_regressed[pairs.case_indices[index]].item()
    )
    ((_, record, trace),) = iterate_referenced_attempts([pairs.candidate.references[pair_index]])
    errors = [find_failure_error(record.failure), *list_trace_errors(parse_tool_events(trace) if trace else [])]
    error = next(error for error in errors if error and compute_signature(error) == association.signature)
    return format_error(AttemptError(MASKER.mask_text(error.tool_name), MASKER.mask_json(error.content)))


def _list_notes(matrix: ScoreMatrix, sides: Sequence[SideScores], evidence: Sequence[EvidencePair]) -> list[str]:
    notes = []
    untraced_count = sum(before.tool_calls is None or after.tool_calls is None for before, after in evidence)
    if untraced_count:
        share = f"{untraced_count:,} of {format_quantity(len(evidence), 'pair')} of attempts"
        share = "every pair of attempts" if untraced_count == len(evidence) else share
        notes.append(f"A trace is missing in {share}, so their error events and tool calls were not examined.")
    baseline_counts, candidate_counts = (matrix.count_attempts(side.runs) for side in sides)
    is_shared = (baseline_counts > 0) & (candidate_counts > 0)
    if unpaired_count := int((baseline_counts + candidate_counts)[is_shared].sum()) - 2 * len(evidence):
        attempts = format_quantity(unpaired_count, "older attempt")
        notes.append(f"Each case was examined on equally many attempts of both sides, which leaves out {attempts}.")
    return notes
