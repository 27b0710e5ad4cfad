"""How often the gate blocks an unchanged agent, and how often rank ranges cover the true rank.

`python -m bench.error_rates` prints the tables of docs/gate.md and docs/statistics.md. It needs no database.
"""

from collections import Counter

import numpy as np

from leaderboard.domain.gate import GateInput, evaluate_gate
from leaderboard.domain.ranking import compute_dominance_matrix, compute_rank_ranges
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.verdicts import compare_scores
from scorecards.domain.columns import FloatArray

SPEC = ScoreSpec("passed", "passRate", lower_is_better=False)
# Beta distributions of a case's pass probability, by the share of cases that differ between two runs.
AGENTS = {"5%": (0.09, 0.04), "20%": (0.42, 0.28), "33%": (1.0, 1.0)}
HISTORY_RUN_COUNT = 10


def to_case_means(scores: FloatArray) -> CaseMeans:
    return CaseMeans(scores, (~np.isnan(scores)).astype(np.int64))


def build_gate_input(history: FloatArray, candidate_scores: FloatArray) -> GateInput:
    """`history` has shape (runs, cases), and its last run is the baseline."""
    baseline, candidate = to_case_means(history[-1]), to_case_means(candidate_scores)
    case_count = len(candidate_scores)
    return GateInput(
        result=compare_scores(baseline, candidate, (case_count, case_count), SPEC, None),
        spec=SPEC,
        case_ids=[""] * case_count,
        baseline=baseline,
        candidate=candidate,
        history=history,
    )


def list_blocking_rules(history: FloatArray, candidate_scores: FloatArray) -> list[str]:
    return [failure.rule for failure in evaluate_gate(build_gate_input(history, candidate_scores)).failures]


def simulate_gate(agent: str, case_count: int, history_count: int, repeat_count: int) -> Counter[str]:
    """Count the blocks of an unchanged agent by rule, and in total under "any"."""
    generator = np.random.default_rng([case_count, history_count])
    counts: Counter[str] = Counter()
    for _ in range(repeat_count):
        probabilities = generator.beta(*AGENTS[agent], case_count)
        runs = (generator.random((history_count + 1, case_count)) < probabilities).astype(float)
        if rules := list_blocking_rules(runs[:-1], runs[-1]):
            counts.update(["any", *rules])
    return counts


def simulate_rank_coverage(row_count: int, case_count: int, skill_step: float, repeat_count: int) -> FloatArray:
    """Return how often each row's rank range covers its true rank. Rows differ by `skill_step` in log-odds."""
    generator = np.random.default_rng([row_count, case_count])
    skills, true_ranks = -skill_step * np.arange(row_count)[:, None], np.arange(1, row_count + 1)
    covered_counts = np.zeros(row_count)
    for _ in range(repeat_count):
        probabilities = 1 / (1 + np.exp(generator.normal(0, 2, case_count) - skills))
        scores = (generator.random(probabilities.shape) < probabilities).astype(float)
        best, worst = np.array(compute_rank_ranges(compute_dominance_matrix([], to_case_means(scores), SPEC))).T
        covered_counts += (best <= true_ranks) & (true_ranks <= worst)
    return covered_counts / repeat_count


def main(repeat_count: int = 4000) -> None:
    print(f"| Cases that differ between two runs | Cases | Blocked | With {HISTORY_RUN_COUNT} earlier runs |")
    print("| --- | ---: | ---: | ---: |")
    for agent in AGENTS:
        for case_count in (20, 100, 500):
            rates = [
                simulate_gate(agent, case_count, count, repeat_count)["any"] / repeat_count
                for count in (1, HISTORY_RUN_COUNT)
            ]
            print(f"| {agent} | {case_count} | {rates[0]:.1%} | {rates[1]:.1%} |")
    print("\n| Rows | Cases | Step in log-odds | Lowest coverage of any row |\n| ---: | ---: | ---: | ---: |")
    for row_count, case_count, skill_step in ((2, 500, 0.001), (10, 100, 0.001), (10, 500, 0.1), (40, 500, 0.02)):
        coverage = simulate_rank_coverage(row_count, case_count, skill_step, repeat_count)
        print(f"| {row_count} | {case_count} | {skill_step} | {coverage.min():.1%} |")


if __name__ == "__main__":
    main()
