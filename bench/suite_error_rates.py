"""How often the suite gate blocks an unchanged agent, and how often head-to-head and effect intervals cover the truth.

`python -m bench.suite_error_rates` prints the tables of docs/gate.md and docs/harnesses.md. It needs no database.
"""

from collections import Counter

import numpy as np

from bench.error_rates import AGENTS, HISTORY_RUN_COUNT, SPEC, build_gate_input, to_case_means
from leaderboard.domain.effects import CellKey, fit_effects
from leaderboard.domain.suite_gate import GatedDataset, evaluate_suite
from leaderboard.domain.verdicts import compare_scores
from leaderboard.domain.versus import PairedScores, combine_cells, combine_datasets
from leaderboard.schemas.gate import GateParams
from leaderboard.schemas.suites import SuiteEntry
from scorecards.domain.columns import FloatArray

DEFAULT_PARAMS = GateParams("baseline", "candidate")
# Harness 0 ran every model, and the other harnesses ran one or two, as on public leaderboards.
EFFECT_CELLS = [(0, 0), (0, 1), (0, 2), (0, 3), (1, 0), (1, 1), (2, 1), (2, 3), (3, 2)]


def simulate_suite_gate(
    agent: str, dataset_count: int, case_count: int, history_count: int, repeat_count: int, loss: float = 0
) -> Counter[str]:
    """Count the blocks by rule, and in total under "any". `loss` lowers the first dataset's pass rate by that share."""
    generator = np.random.default_rng([dataset_count, case_count, history_count])
    counts: Counter[str] = Counter()
    for _ in range(repeat_count):
        probabilities = np.tile(generator.beta(*AGENTS[agent], (dataset_count, 1, case_count)), (history_count + 1, 1))
        probabilities[0, -1] *= 1 - loss
        datasets = [
            GatedDataset(SuiteEntry(str(index)), {str(index): build_gate_input(runs[:-1], runs[-1])})
            for index, runs in enumerate((generator.random(probabilities.shape) < probabilities).astype(float))
        ]
        if rules := {violation.rule for violation in evaluate_suite(datasets, DEFAULT_PARAMS).violations}:
            counts.update(["any", *rules])
    return counts


def simulate_versus_coverage(dataset_count: int, case_count: int, model_count: int, repeat_count: int) -> float:
    """The candidate passes a case with probability p * (2 - p) or p, by a draw for each case that all models share."""
    generator = np.random.default_rng([dataset_count, case_count, model_count])
    weights, gain_chances = np.linspace(1, 2, dataset_count), np.linspace(0.1, 0.5, dataset_count)
    true_delta = np.average(gain_chances / 6, weights=weights)  # the mean of p * (1 - p) is 1/6 for a uniform p
    covered_count = 0
    for _ in range(repeat_count):
        datasets = []
        for index, (weight, gain_chance) in enumerate(zip(weights, gain_chances, strict=True)):
            before = generator.random(case_count)
            after = np.where(generator.random(case_count) < gain_chance, before * (2 - before), before)
            runs = (generator.random((model_count, 2, case_count)) < [before, after]).astype(float)
            cells = [_build_paired_scores(*pair) for pair in runs]
            datasets.append(combine_cells(SuiteEntry(str(index), weight=weight), SPEC, cells, None))
        low, high = combine_datasets(datasets, None).result.interval or (np.nan, np.nan)
        covered_count += bool(low <= true_delta <= high)
    return covered_count / repeat_count


def _build_paired_scores(baseline_scores: FloatArray, candidate_scores: FloatArray) -> PairedScores:
    baseline, candidate = to_case_means(baseline_scores), to_case_means(candidate_scores)
    case_ids = [f"{index:04}" for index in range(len(baseline_scores))]
    return PairedScores(case_ids, baseline, candidate, compare_scores(baseline, candidate, (0, 0), SPEC, None))


def simulate_effect_coverage(case_count: int, unscored_share: float, repeat_count: int) -> FloatArray:
    """Return how often each effect's interval covers its true value. A case's difficulty is common to all cells."""
    generator = np.random.default_rng(case_count)
    harness_effects, model_effects = [0, 0.08, -0.05, 0.02], [0, 0.1, -0.1, 0.03]
    shifts = np.array([[harness_effects[harness] + model_effects[model]] for harness, model in EFFECT_CELLS])
    keys = [CellKey(str(harness), str(model)) for harness, model in EFFECT_CELLS]
    true_effects = np.array(harness_effects[1:] + model_effects[1:])
    covered_counts = np.zeros(len(true_effects))
    for _ in range(repeat_count):
        probabilities = generator.choice([0.2, 0.8], case_count) + shifts
        scores = (generator.random(probabilities.shape) < probabilities).astype(float)
        scores[generator.random(scores.shape) < unscored_share] = np.nan
        fit = fit_effects(keys, scores, keys[0])
        estimates = [*fit.harnesses.values()][1:] + [*fit.models.values()][1:]
        low, high = np.array([estimate.interval or (np.nan, np.nan) for estimate in estimates]).T
        covered_counts += (low <= true_effects) & (true_effects <= high)
    return covered_counts / repeat_count


def main(repeat_count: int = 4000) -> None:
    print(f"| Cases that differ | Datasets | Cases in each | Blocked | With {HISTORY_RUN_COUNT} earlier runs |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for agent in AGENTS:
        for dataset_count in (2, 10):
            for case_count in (20, 100, 500):
                rates = [
                    simulate_suite_gate(agent, dataset_count, case_count, count, repeat_count)["any"] / repeat_count
                    for count in (1, HISTORY_RUN_COUNT)
                ]
                print(f"| {agent} | {dataset_count} | {case_count} | {rates[0]:.1%} | {rates[1]:.1%} |", flush=True)
    print("\n| Datasets | Cases in each | Models | Coverage |\n| ---: | ---: | ---: | ---: |")
    for sizes in ((2, 20, 1), (2, 100, 1), (2, 100, 3), (10, 20, 3), (10, 100, 1)):
        print(f"| {' | '.join(map(str, sizes))} | {simulate_versus_coverage(*sizes, repeat_count):.1%} |")
    print("\n| Cases | Unscored | Coverage of each effect |\n| ---: | ---: | ---: |")
    for case_count, unscored_share in ((20, 0), (100, 0), (500, 0), (100, 0.08)):
        coverage = simulate_effect_coverage(case_count, unscored_share, repeat_count)
        print(f"| {case_count} | {unscored_share:.0%} | {coverage.min():.1%} to {coverage.max():.1%} |")


if __name__ == "__main__":
    main()
