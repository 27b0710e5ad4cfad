"""How often the overview's interval covers the true overall score, and its rank ranges the true rank.

`python -m bench.overview_coverage` prints the tables of docs/suites.md. It needs no database.
"""

from typing import NamedTuple

import numpy as np

from bench.error_rates import to_case_means
from leaderboard.domain.overall_scores import CellScores, compute_overall_dominance, compute_overall_intervals
from leaderboard.domain.ranking import compute_rank_ranges
from leaderboard.schemas.suites import SuiteEntry
from scorecards.domain.columns import FloatArray, MetricColumn
from scorecards.domain.statistics import summarize_column

CASE_COUNTS = (50, 200, 100, 30, 500)  # repeated over the datasets
WEIGHTS = (1, 2, 1)  # likewise


class Scenario(NamedTuple):
    true_scores: tuple[float, ...]  # repeated over the datasets
    trial_count: int = 1
    has_means: bool = False  # every second dataset has values in 0-1 in place of flags


SCENARIOS = {
    "30% and 70%": Scenario((0.3, 0.7)),
    "Near 0%: 1% and 3%": Scenario((0.01, 0.03)),
    "Near 100%: 99% and 97%": Scenario((0.99, 0.97)),
    "2% and 98%": Scenario((0.02, 0.98)),
    "30% and 70%, 3 trials per case": Scenario((0.3, 0.7), trial_count=3),
    "A rate of 30% and a mean of 0.7": Scenario((0.3, 0.7), has_means=True),
}


def build_cell_scores(attempt_scores: list[FloatArray], is_rate: list[bool]) -> CellScores:
    """Summarize runs as an ingest does. Each dataset's array has shape (rows, cases, trials)."""
    shape = (len(attempt_scores[0]), len(attempt_scores))
    scores, intervals = np.empty(shape), np.empty((*shape, 2))
    for index, runs in enumerate(attempt_scores):
        _, case_count, trial_count = runs.shape
        case_indices, case_ids = np.repeat(np.arange(case_count), trial_count), [""] * case_count
        for row, values in enumerate(runs.reshape(len(runs), -1)):
            flags = values.astype(np.int8) if is_rate[index] else MetricColumn.build_unscored(len(values)).flags
            summary = summarize_column("score", MetricColumn(values, flags), case_indices, case_ids)
            scores[row, index], intervals[row, index] = summary.mean, summary.interval
    entries = [SuiteEntry(str(index), weight=weight) for index, weight in enumerate(np.resize(WEIGHTS, shape[1]))]
    return CellScores.from_entries(entries, is_rate, scores, intervals)


def simulate_interval_coverage(scenario: Scenario, dataset_count: int, repeat_count: int) -> float:
    """Each repetition draws new cases, whose pass probabilities have a beta distribution around the true score."""
    generator = np.random.default_rng([dataset_count, scenario.trial_count, round(100 * scenario.true_scores[0])])
    true_scores = np.resize(scenario.true_scores, dataset_count)
    is_rate = [not (scenario.has_means and index % 2) for index in range(dataset_count)]
    attempt_scores = []
    for true_score, case_count, has_flags in zip(
        true_scores, np.resize(CASE_COUNTS, dataset_count), is_rate, strict=True
    ):
        values = generator.beta(2 * true_score, 2 * (1 - true_score), (repeat_count, case_count, 1))
        flags = generator.random((repeat_count, case_count, scenario.trial_count)) < values
        attempt_scores.append(flags.astype(float) if has_flags else values)
    low, high = compute_overall_intervals(build_cell_scores(attempt_scores, is_rate)).T
    true_overall_score = np.average(true_scores, weights=np.resize(WEIGHTS, dataset_count))
    return float(np.mean((low <= true_overall_score) & (true_overall_score <= high)))


def simulate_rank_coverage(row_count: int, dataset_count: int, repeat_count: int) -> float:
    """Return the lowest coverage of any row's rank range, in the hardest case: the rows are almost equal."""
    generator = np.random.default_rng([row_count, dataset_count])
    skills, true_ranks = -0.001 * np.arange(row_count)[:, None], np.arange(1, row_count + 1)
    covered_counts = np.zeros(row_count)
    for _ in range(repeat_count):
        scores = []
        for case_count in np.resize(CASE_COUNTS, dataset_count):
            probabilities = 1 / (1 + np.exp(generator.normal(0, 2, case_count) - skills))
            scores.append((generator.random(probabilities.shape) < probabilities).astype(float))
        cells = build_cell_scores([runs[..., None] for runs in scores], [True] * dataset_count)
        best, worst = np.array(
            compute_rank_ranges(compute_overall_dominance(cells, list(map(to_case_means, scores))))
        ).T
        covered_counts += (best <= true_ranks) & (true_ranks <= worst)
    return float(covered_counts.min() / repeat_count)


def main(repeat_count: int = 4000) -> None:
    print("| True scores | 2 datasets | 10 datasets |\n| --- | ---: | ---: |")
    for label, scenario in SCENARIOS.items():
        rates = [simulate_interval_coverage(scenario, count, repeat_count) for count in (2, 10)]
        print(f"| {label} | {rates[0]:.1%} | {rates[1]:.1%} |", flush=True)
    print("\n| Rows | 2 datasets | 10 datasets |\n| ---: | ---: | ---: |")
    for row_count in (2, 10):
        rates = [simulate_rank_coverage(row_count, count, repeat_count // 4) for count in (2, 10)]
        print(f"| {row_count} | {rates[0]:.1%} | {rates[1]:.1%} |", flush=True)


if __name__ == "__main__":
    main()
