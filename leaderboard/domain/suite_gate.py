"""Applies the gate's rules to a suite, so that their false alarms do not add up over its datasets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from everdict.core.formatting import format_quantity
from leaderboard.domain.gate import (
    STABLE_CASES_ALPHA,
    GateInput,
    build_stable_cases_test,
    fill_unscored_with_failures,
    list_violations,
)
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.significance import ALPHA, apply_holm_correction
from leaderboard.domain.thresholds import parse_threshold
from leaderboard.domain.verdicts import ComparisonResult, compare_scores
from leaderboard.domain.versus import PairedScores, VersusResult, combine_cells, combine_datasets
from leaderboard.schemas.gate import GateFailure, GateParams, GateRule
from leaderboard.schemas.suites import SuiteEntry

_CELL_RULES: tuple[GateRule, ...] = (
    "stable_cases",
    "must_pass",
    "max_increase",
    "run_score",
    "candidate_unfinished",
    "not_comparable",
)
_CORRECTED_RULES: tuple[GateRule, ...] = ("regressed", "stable_cases", "max_loss", "unscored")
_OVERALL_LABEL = "overall"


@dataclass(frozen=True)
class GatedDataset:
    entry: SuiteEntry
    cells: dict[str, GateInput]  # by the label that messages use; all have one `spec`
    extreme_means: Sequence[float] = ()


@dataclass
class SuiteEvaluation:
    versus: VersusResult
    violations: list[GateFailure]
    warnings: list[GateFailure]  # what would block one cell alone
    max_loss: float | None  # of the overall result


class _Test(NamedTuple):
    label: str
    result: ComparisonResult
    spec: ScoreSpec


def evaluate_suite(datasets: Sequence[GatedDataset], params: GateParams) -> SuiteEvaluation:
    """An unchanged agent is blocked at most 2.5% of the time overall, and 2.5% by the datasets' own tests.

    `stable_cases` takes its 1% from the latter. Holm's tests are two-sided, so their level falls by twice that.
    """
    cells = [item for dataset in datasets for item in dataset.cells.items()]
    stable_test_count = sum(_can_stable_cases_block(gate) for _, gate in cells)
    holm_alpha = ALPHA - 2 * STABLE_CASES_ALPHA if stable_test_count else ALPHA
    versus, violations = _test_regressions(datasets, params, holm_alpha, count_unscored=False)
    overall = _build_result_gate(versus.result, versus.spec, params)
    if not violations:
        violations += _list_unscored_regressions(datasets, params, holm_alpha)
    violations += _add_label(_OVERALL_LABEL, list_violations(overall, ("max_loss", "strict")))
    if not datasets:
        violations += list_violations(overall, ["not_comparable"])
    violations += _list_requested_violations(versus, params)

    alpha = STABLE_CASES_ALPHA / max(stable_test_count, 1)
    for label, gate in cells:
        violations += _add_label(label, list_violations(replace(gate, stable_cases_alpha=alpha), _CELL_RULES))
    violated_rules = {violation.rule for violation in violations}
    other_rules = [rule for rule in _CORRECTED_RULES if rule not in violated_rules]
    warnings = [item for label, gate in cells for item in _add_label(label, list_violations(gate, other_rules))]
    return SuiteEvaluation(versus, violations, warnings, overall.max_loss)


def _test_regressions(
    datasets: Sequence[GatedDataset], params: GateParams, holm_alpha: float, *, count_unscored: bool
) -> tuple[VersusResult, list[GateFailure]]:
    """Test the overall result, and then each dataset and each of its models as one family under Holm's correction.

    The models are tested too, because a gain with one could otherwise cancel a loss with another.
    """
    results, cell_tests = [], []
    for dataset in datasets:
        spec = next(iter(dataset.cells.values())).spec
        cells = {label: _get_paired_scores(gate, count_unscored) for label, gate in dataset.cells.items()}
        results.append(combine_cells(dataset.entry, spec, list(cells.values()), params.margin, dataset.extreme_means))
        comparable = [_Test(label, cell.result, spec) for label, cell in cells.items() if cell.is_comparable]
        cell_tests += comparable if len(comparable) > 1 else []
    # Counting failures can move a mean out of the range from 0 to 1, which is not an error in the suite.
    versus = combine_datasets(results, params.margin, skip_other_scales=count_unscored)
    included = [item for item in versus.datasets if item.scores.is_comparable]
    dataset_tests = [_Test(item.entry.id, item.result, item.spec) for item in included]
    if len(included) > 1:
        tests, family = [_Test(_OVERALL_LABEL, versus.result, versus.spec)], dataset_tests + cell_tests
    else:  # the overall result is the dataset's own
        tests, family = dataset_tests, cell_tests
    if family:
        p_values = np.array([test.result.p_value for test in family], float) * (ALPHA / holm_alpha)
        is_significant = apply_holm_correction(p_values).tolist()
        tests += compress(family, is_significant)
        for item, value in zip(included if len(included) > 1 else (), is_significant, strict=False):
            item.is_significant = value
    return versus, [
        violation
        for label, result, spec in tests
        for violation in _add_label(label, list_violations(_build_result_gate(result, spec, params), ["regressed"]))
    ]


def _get_paired_scores(gate: GateInput, count_unscored: bool) -> PairedScores:
    if not (count_unscored and gate.result.shared_case_count and gate.is_unscored.any()):
        return PairedScores(gate.case_ids, gate.baseline, gate.candidate, gate.result)
    candidate = fill_unscored_with_failures(gate)
    result = compare_scores(gate.baseline, candidate, (0, 0), gate.spec, None)
    return PairedScores(gate.case_ids, gate.baseline, candidate, result)


def _list_unscored_regressions(
    datasets: Sequence[GatedDataset], params: GateParams, holm_alpha: float
) -> list[GateFailure]:
    counts = {item.entry.id: sum(int(gate.is_unscored.sum()) for gate in item.cells.values()) for item in datasets}
    if not any(counts.values()):
        return []
    _, regressions = _test_regressions(datasets, params, holm_alpha, count_unscored=True)
    listed = ", ".join(f"{format_quantity(count, 'case')} of {name}" for name, count in counts.items() if count)
    reason = f"the candidate has no score for {listed} that the baseline scored; counted as failures, they give"
    return [GateFailure(rule="unscored", message=f"{reason} {regression.message}") for regression in regressions[:1]]


def _list_requested_violations(versus: VersusResult, params: GateParams) -> list[GateFailure]:
    """Apply `strict` and an explicit `max_loss` to each dataset. The default limit is within one dataset's noise."""
    rules: list[GateRule] = ["strict"] if params.max_loss is None else ["max_loss", "strict"]
    violations = []
    for dataset in versus.datasets if _has_several_datasets(versus) else ():
        result = dataset.result
        if result.verdict == "regressed" and not dataset.is_significant:
            result = replace(result, verdict="inconclusive")
        gate = _build_result_gate(result, dataset.spec, params)
        violations += _add_label(dataset.entry.id, list_violations(gate, rules))
    return violations


def _has_several_datasets(versus: VersusResult) -> bool:
    """Otherwise the overall result is a dataset's own."""
    return sum(dataset.factor is not None for dataset in versus.datasets) > 1


def _can_stable_cases_block(gate: GateInput) -> bool:
    """A test that cannot reach the threshold gives no false alarm, so it takes no share of it (Tarone 1990)."""
    test = build_stable_cases_test(gate)
    return test is not None and test.compute_p_value(len(test.failed_once)) < STABLE_CASES_ALPHA


def _build_result_gate(result: ComparisonResult, spec: ScoreSpec, params: GateParams) -> GateInput:
    """Return an input for the rules that read only the result."""
    no_cases = CaseMeans(np.empty(0), np.empty(0, np.int64))
    return GateInput(
        result=result,
        spec=spec,
        case_ids=(),
        baseline=no_cases,
        candidate=no_cases,
        history=np.empty((0, 0)),
        max_loss_threshold=None if params.max_loss is None else parse_threshold("maxLoss", params.max_loss, spec.scale),
        is_strict=params.strict,
    )


def _add_label(label: str, violations: Sequence[GateFailure]) -> list[GateFailure]:
    return [GateFailure(rule=item.rule, message=f"{label}: {item.message}") for item in violations]
