"""Combines paired comparisons: over models within a dataset, and then over datasets by weight."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.special import stdtr

from everdict.core.errors import InvalidInputError
from leaderboard.domain.score_matrix import CaseMeans, align_case_means
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.significance import POWER_FACTOR, apply_holm_correction, compute_deltas
from leaderboard.domain.suites import find_scale_error
from leaderboard.domain.thresholds import ScoreThreshold, parse_threshold
from leaderboard.domain.verdicts import DEFAULT_MARGINS, ComparisonResult, compare_scores, decide_verdict
from leaderboard.schemas.comparison import Threshold
from leaderboard.schemas.suites import SuiteEntry
from scorecards.domain.statistics import compute_t_interval, round_score

OVERALL_SPEC = ScoreSpec(None, "passRate", lower_is_better=False)


@dataclass(frozen=True)
class PairedScores:
    """Two sides' case means, which follow `case_ids`, and their comparison."""

    case_ids: Sequence[str]
    baseline: CaseMeans
    candidate: CaseMeans
    result: ComparisonResult

    @property
    def is_comparable(self) -> bool:
        return self.result.verdict != "not_comparable"


@dataclass
class DatasetResult:
    entry: SuiteEntry
    spec: ScoreSpec
    scores: PairedScores  # averaged over the dataset's cells
    extreme_means: Sequence[float] = ()  # of all of the dataset's runs, which decide whether its scale is 0-1
    factor: float | None = None  # converts a difference to the overall scale; None if not in the overall result
    weight: float = 0  # its share of the overall result
    is_significant: bool = False  # after Holm's correction

    @property
    def result(self) -> ComparisonResult:
        return self.scores.result

    def find_scale_error(self) -> str | None:
        scores = (self.result.baseline_score or 0, self.result.candidate_score or 0)
        return find_scale_error(self.entry, self.spec, [*scores, *self.extreme_means])


@dataclass
class VersusResult:
    spec: ScoreSpec
    result: ComparisonResult
    datasets: Sequence[DatasetResult]


def orient_spec(spec: ScoreSpec, entry: SuiteEntry) -> ScoreSpec:
    """A descending range makes lower better, so that a dataset's verdict agrees with its part in the overall result."""
    return replace(spec, lower_is_better=True) if entry.range and entry.range[1] < entry.range[0] else spec


def parse_margin(margin: Threshold | None, spec: ScoreSpec) -> ScoreThreshold | None:
    return None if margin is None else parse_threshold("margin", margin, spec.scale)


def combine_cells(
    entry: SuiteEntry,
    spec: ScoreSpec,
    cells: Sequence[PairedScores],
    margin: Threshold | None,
    extreme_means: Sequence[float] = (),
) -> DatasetResult:
    """Average each case over the comparable cells that scored it on both sides, so that it counts once."""
    cells = [cell for cell in cells if cell.is_comparable] or cells[:1]
    if len(cells) == 1:
        return DatasetResult(entry, spec, cells[0], extreme_means)
    case_ids, baseline = align_case_means([(cell.case_ids, cell.baseline) for cell in cells])
    _, candidate = align_case_means([(cell.case_ids, cell.candidate) for cell in cells])
    is_shared = (baseline.trial_counts > 0) & (candidate.trial_counts > 0)

    def average_cells(side: CaseMeans) -> CaseMeans:
        with np.errstate(invalid="ignore"):
            return CaseMeans(
                side.means.sum(0, where=is_shared) / is_shared.sum(0), side.trial_counts.sum(0, where=is_shared)
            )

    before, after = average_cells(baseline), average_cells(candidate)
    result = compare_scores(before, after, (0, 0), spec, parse_margin(margin, spec))
    return DatasetResult(entry, spec, PairedScores(case_ids, before, after, result), extreme_means)


def combine_datasets(
    datasets: Sequence[DatasetResult], margin: Threshold | None, *, skip_other_scales: bool = False
) -> VersusResult:
    """A dataset whose metric needs a range and has none is an error, or with `skip_other_scales` has no `factor`."""
    comparable = [dataset for dataset in datasets if dataset.scores.is_comparable]
    if not comparable:
        reason = datasets[0].result.reason if datasets else "no dataset has a run of both sides with the same model"
        return VersusResult(OVERALL_SPEC, ComparisonResult(reason=reason), datasets)
    if len(comparable) == 1:
        factors: dict[str, float | None] = {comparable[0].entry.id: 1.0}
    else:
        factors = {dataset.entry.id: _find_factor(dataset, skip_other_scales) for dataset in comparable}
    total_weight = sum(dataset.entry.weight for dataset in comparable if factors[dataset.entry.id])
    p_values = np.array([item.result.p_value if item.scores.is_comparable else None for item in datasets], float)
    weighted = []
    for dataset, is_significant in zip(datasets, apply_holm_correction(p_values).tolist(), strict=True):
        factor = factors.get(dataset.entry.id)
        weight = dataset.entry.weight / total_weight if factor else 0
        weighted.append(replace(dataset, factor=factor, weight=weight, is_significant=is_significant))
    included = [dataset for dataset in weighted if dataset.factor]
    if not included:
        return VersusResult(OVERALL_SPEC, ComparisonResult(reason=comparable[0].find_scale_error()), weighted)
    if len(included) == 1:
        return VersusResult(included[0].spec, included[0].result, weighted)
    return VersusResult(OVERALL_SPEC, _compute_overall_result(included, margin), weighted)


def _find_factor(dataset: DatasetResult, skip_other_scales: bool) -> float | None:
    if not (error := dataset.find_scale_error()):
        worst, best = dataset.entry.range or (0, 1)
        return 1 / (best - worst)
    if skip_other_scales:
        return None
    raise InvalidInputError(error)


def _compute_overall_result(datasets: Sequence[DatasetResult], margin: Threshold | None) -> ComparisonResult:
    """The datasets are independent samples of cases, so this is Welch's t test of their weighted mean."""
    results = [dataset.result for dataset in datasets]
    coefficients = np.array([dataset.weight * (dataset.factor or 0) for dataset in datasets])
    worst_scores = np.array([dataset.entry.range[0] if dataset.entry.range else 0 for dataset in datasets])
    case_counts = np.array([result.shared_case_count for result in results])
    before = float(coefficients @ (np.array([result.baseline_score for result in results]) - worst_scores))
    after = float(coefficients @ (np.array([result.candidate_score for result in results]) - worst_scores))
    terms = coefficients * np.array([result.delta for result in results])
    delta = round_score(terms[terms > 0].sum()) + round_score(terms[terms < 0].sum())  # equal sums cancel exactly
    variances = (coefficients * np.array([_estimate_standard_error(result) for result in results])) ** 2
    overall = ComparisonResult(
        shared_case_count=int(case_counts.sum()),
        baseline_score=before,
        candidate_score=after,
        delta=delta,
        p_value=1.0,
        margin=(parse_margin(margin, OVERALL_SPEC) or DEFAULT_MARGINS[OVERALL_SPEC.scale]).to_absolute(before),
    )
    if standard_error := math.sqrt(variances.sum()):
        shares = variances / variances.sum()
        degrees_of_freedom = 1 / float((shares**2 / np.maximum(case_counts - 1, 1)).sum())  # Satterthwaite's
        overall.p_value = 2 * float(stdtr(degrees_of_freedom, -abs(delta) / standard_error))
        overall.interval = compute_t_interval(delta, standard_error, degrees_of_freedom + 1)
    overall.verdict = decide_verdict(overall, OVERALL_SPEC, not any(map(_has_regressed_case, datasets)))
    return overall


def _estimate_standard_error(result: ComparisonResult) -> float:
    """Equal differences have no sample variance, but a few of them are weak evidence: use that of random signs."""
    if result.detectable_effect:
        return result.detectable_effect / POWER_FACTOR
    return abs(result.delta or 0) / math.sqrt(result.shared_case_count)


def _has_regressed_case(dataset: DatasetResult) -> bool:
    deltas = compute_deltas(dataset.scores.baseline.means, dataset.scores.candidate.means)
    return bool((dataset.spec.sign * deltas < 0).any())
