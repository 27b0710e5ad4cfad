"""How many cases an early stop runs, and how often it agrees with the gate on the full run.

`SAMPLE_RESULTS=DIRECTORY python -m bench.gate_cost [ORDER_COUNT]` prints the table of docs/early-stop.md. It replays
ordered pairs of published runs, each in `ORDER_COUNT` case orders, and needs no database.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.error_rates import build_gate_input
from bench.published_runs import PublishedRuns, read_swebench_runs, read_terminal_bench_runs
from leaderboard.domain.forecast import MIN_PREFIX_LENGTH, PREFIX_STEP, Forecaster
from leaderboard.domain.gate import evaluate_gate
from leaderboard.domain.gate_outcomes import BinaryGate
from leaderboard.domain.schedule import build_strata, draw_sort_keys, order_cases
from scorecards.domain.columns import FloatArray

CLOSE_PAIR_POINTS = 5
EASY_SOLVE_RATE, BROKEN_SHARE = 0.8, 0.35

type Pair = tuple[int, int]  # the indices of the baseline and the candidate


class Replay(NamedTuple):
    case_share: float
    is_blocked: bool  # in the full run
    agrees: bool
    full_usd: float  # NaN if unknown
    stopped_usd: float


class Replayer:
    def __init__(self, runs: PublishedRuns) -> None:
        self.runs = runs
        # One gate for each baseline, so that its candidates share the cached results of its rules.
        self._gates = [BinaryGate(build_gate_input(scores[None], scores)) for scores in runs.scores]

    def replay_pairs(
        self, pairs: Sequence[Pair], order_count: int, *, has_history: bool = True, breaks_easy_cases: bool = False
    ) -> Iterator[Replay]:
        for pair in pairs:
            history = np.delete(self.runs.scores, pair, axis=0)
            for order_index in range(order_count):
                generator, scores = np.random.default_rng([*pair, order_index]), self.runs.scores[pair[1]]
                if breaks_easy_cases:
                    is_easy = history.mean(0) > EASY_SOLVE_RATE
                    scores = np.where(is_easy & (generator.random(len(scores)) < BROKEN_SHARE), 0, scores)
                yield self._replay_pair(pair, scores, history if has_history else history[:0], generator)

    def _replay_pair(
        self, pair: Pair, scores: FloatArray, history: FloatArray, generator: np.random.Generator
    ) -> Replay:
        baseline, gate, costs = self.runs.scores[pair[0]], self._gates[pair[0]], self.runs.costs[pair[1]]
        strata, is_required = build_strata(baseline, history), np.zeros(len(scores), bool)
        sort_keys = draw_sort_keys(self.runs.case_ids, int(generator.integers(2**63)))
        order = order_cases(strata, sort_keys, is_required, gate.is_compared)
        forecaster = Forecaster(gate, strata, is_required)
        for length in (*range(MIN_PREFIX_LENGTH, len(order), PREFIX_STEP), len(order)):
            if (forecast := forecaster.forecast_gate(order[:length], scores, generator)).is_decided:
                break
        passed = evaluate_gate(build_gate_input(baseline[None], scores)).passed
        return Replay(
            length / len(order), not passed, forecast.passed == passed, costs.sum(), costs[order[:length]].sum()
        )


def print_row(label: str, pair_count: int, replays: Iterator[Replay]) -> None:
    case_share, is_blocked, agrees, full_usd, stopped_usd = np.array(list(replays)).T
    missed_count, false_block_count = (int(((agrees == 0) & (is_blocked == value)).sum()) for value in (1, 0))
    has_cost = ~np.isnan(full_usd)
    cost = f"${full_usd[has_cost].mean():.0f} to ${stopped_usd[has_cost].mean():.0f}" if has_cost.any() else "unknown"
    print(
        f"| {label} | {pair_count:,} | {len(agrees):,} | {case_share.mean():.1%} | {agrees.mean():.2%} | "
        f"{missed_count} of {int(is_blocked.sum()):,} | {false_block_count} | {cost} |",
        flush=True,
    )


def main(samples: Path, order_count: int) -> None:
    print("| Pairs | Count | Replays | Cases run | Agreement | Missed blocks | False blocks | Mean cost of a run |")
    print("| --- |" + " ---: |" * 7)
    replayer = Replayer(read_swebench_runs(samples))
    pass_counts, case_count = replayer.runs.scores.sum(1), len(replayer.runs.case_ids)
    pairs = list(permutations(range(len(pass_counts)), 2))
    close = [pair for pair in pairs if 100 * np.ptp(pass_counts[list(pair)]) <= CLOSE_PAIR_POINTS * case_count]
    print_row("SWE-bench Verified, all", len(pairs), replayer.replay_pairs(pairs, order_count))
    for label, options in {
        f"Within {CLOSE_PAIR_POINTS} points": {},
        "The same, with no history": {"has_history": False},
        "The same, with history and easy cases broken": {"breaks_easy_cases": True},
    }.items():
        print_row(label, len(close), replayer.replay_pairs(close, order_count, **options))

    replayer = Replayer(read_terminal_bench_runs(samples))
    configurations = replayer.runs.configurations
    pairs = list(permutations(range(len(configurations)), 2))
    repeats = [(first, second) for first, second in pairs if configurations[first] == configurations[second]]
    for label, selected in (("Terminal-Bench, all", pairs), ("Repeated runs of one configuration", repeats)):
        print_row(label, len(selected), replayer.replay_pairs(selected, 2 * order_count))


if __name__ == "__main__":
    main(Path(os.environ["SAMPLE_RESULTS"]), int(sys.argv[1]) if len(sys.argv) > 1 else 2)
