"""The forecast's use of the gate's rules, and its agreement with the full run."""

import heapq
from dataclasses import replace

import numpy as np
import pytest

from bench.error_rates import build_gate_input
from leaderboard.domain.forecast import Forecaster, select_prefix_length
from leaderboard.domain.gate import evaluate_gate
from leaderboard.domain.gate_outcomes import BinaryGate
from leaderboard.domain.schedule import build_strata, draw_sort_keys, order_cases
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.thresholds import ScoreThreshold
from leaderboard.domain.verdicts import compare_scores

JOB_COUNT = 8


def draw_runs(generator, probabilities, run_count):
    return (generator.random((run_count, len(probabilities))) < probabilities).astype(float)


def build_scored_gate_input(history, scores):
    """NaN in `scores` is an unscored case."""
    gate = build_gate_input(history, np.nan_to_num(scores))
    candidate = CaseMeans(scores, (~np.isnan(scores)).astype(np.int64))
    result = compare_scores(gate.baseline, candidate, (len(scores), len(scores)), gate.spec, None)
    return replace(gate, candidate=candidate, result=result)


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_rules_on_counts_equal_the_gate_on_whole_runs(lower_is_better):
    generator, seen_rules = np.random.default_rng(1), set()
    for index in range(40):
        probabilities = generator.beta(0.4, 0.1, generator.integers(8, 80))
        history = draw_runs(generator, probabilities, generator.choice([1, 10]))
        candidates = draw_runs(generator, probabilities * generator.uniform(0.7, 1), 10)
        candidates[generator.random(candidates.shape) < generator.choice([0, 0.05, 0.15])] = np.nan
        candidates[0, : len(probabilities) if index == 1 else 0] = np.nan
        is_omitted = np.arange(len(probabilities)) < len(probabilities) // 20 * (index % 2)
        candidates[:, is_omitted] = np.nan
        if lower_is_better:
            history, candidates = 1 - history, 1 - candidates

        case_counts, margin = (len(probabilities), int((~is_omitted).sum())), ScoreThreshold(index % 3 * 0.1)

        def build_input(scores, history=history, index=index, case_counts=case_counts, margin=margin):
            gate = build_scored_gate_input(history, scores)
            spec = replace(gate.spec, lower_is_better=lower_is_better)
            result = compare_scores(gate.baseline, gate.candidate, case_counts, spec, margin)
            return replace(gate, spec=spec, result=result, is_strict=index % 4 < 2)

        gate = BinaryGate(build_input(np.where(is_omitted, np.nan, history[-1])), case_counts, margin)
        classes = gate.case_classes.T.astype(np.int64)
        outcomes = gate.evaluate_counts((candidates == 1) @ classes, np.isnan(candidates) @ classes)
        for scores, outcome_index in zip(candidates, outcomes.indices, strict=True):
            expected = {failure.rule for failure in evaluate_gate(build_input(scores)).failures}
            assert set(outcomes.rule_sets[outcome_index]) == expected
            seen_rules |= expected
    assert seen_rules == {"regressed", "stable_cases", "max_loss", "strict", "unscored", "not_comparable"}


def list_completion_order(order, durations):
    """Start the cases in `order` on `JOB_COUNT` workers."""
    free_times, end_times = [0.0] * JOB_COUNT, []
    for duration in durations[order]:
        end_times.append(heapq.heappop(free_times) + duration)
        heapq.heappush(free_times, end_times[-1])
    return order[np.argsort(end_times, kind="stable")]


def forecast_until_decided(forecaster, order, completion_order, scores):
    is_completed, previous_length = np.zeros(len(order), bool), 0
    for index in completion_order:
        is_completed[index] = True
        if (length := select_prefix_length(order, is_completed)) > previous_length:
            visible_scores, previous_length = np.where(is_completed, scores, np.nan), length
            forecast = forecaster.forecast_gate(order[:length], visible_scores, np.random.default_rng(length))
            if forecast.is_decided:
                break
    return forecast


def test_slow_failures_under_parallel_jobs_do_not_lower_agreement():
    generator, case_count = np.random.default_rng(2), 150
    probabilities = generator.beta(1.2, 0.6, case_count)
    history, baseline = draw_runs(generator, probabilities, 12), draw_runs(generator, probabilities, 1)
    gate, strata = BinaryGate(build_gate_input(baseline, baseline[0])), build_strata(baseline[0], history)
    is_required, case_ids = np.zeros(case_count, bool), list(map(str, range(case_count)))
    forecaster, agreements = Forecaster(gate, strata, is_required), []
    for seed in range(60):
        (scores,) = draw_runs(generator, probabilities * generator.uniform(0.6, 1), 1)
        order = order_cases(strata, draw_sort_keys(case_ids, seed), is_required, gate.is_compared)
        completion_order = list_completion_order(order, np.where(scores == 1, 1, 50))
        expected = evaluate_gate(build_gate_input(baseline, scores)).passed
        # Serial jobs; parallel jobs; and as a control, parallel jobs that use every completed case.
        orders = (order, order), (order, completion_order), (completion_order, completion_order)
        agreements.append([forecast_until_decided(forecaster, *pair, scores).passed == expected for pair in orders])
    serial, parallel, control = np.mean(agreements, axis=0)
    assert parallel >= serial >= 0.98
    assert control < parallel


OUTAGES = {
    "single": lambda generator, positions: positions == 3,
    "burst": lambda generator, positions: positions < 12,
    "recurring": lambda generator, positions: generator.random(len(positions)) < 0.05,
}


def simulate_outage_runs(outage, run_count, case_count=200):
    """Return the agreement with the full run, and the share of cases that ran."""
    generator = np.random.default_rng(3)
    probabilities = generator.beta(0.6, 0.3, case_count)
    history, baseline = draw_runs(generator, probabilities, 12), draw_runs(generator, probabilities, 1)
    gate, strata = BinaryGate(build_gate_input(baseline, baseline[0])), build_strata(baseline[0], history)
    is_required, case_ids = np.zeros(case_count, bool), list(map(str, range(case_count)))
    forecaster, results = Forecaster(gate, strata, is_required), []
    for seed in range(run_count):
        (scores,) = draw_runs(generator, probabilities * generator.uniform(0.6, 1.2), 1)
        order = order_cases(strata, draw_sort_keys(case_ids, seed), is_required, gate.is_compared)
        scores[order[OUTAGES[outage](generator, np.arange(case_count))]] = np.nan
        expected = evaluate_gate(build_scored_gate_input(baseline, scores)).passed
        forecast = forecast_until_decided(forecaster, order, order, scores)
        results.append((forecast.passed == expected, forecast.prefix_length / case_count))
    return np.mean(results, axis=0)


@pytest.mark.parametrize("run_count", [8, pytest.param(200, marks=pytest.mark.long)])
@pytest.mark.parametrize("outage", OUTAGES)
def test_run_with_unscored_cases_stops_early_and_agrees_with_the_full_run(outage, run_count):
    agreement, case_share = simulate_outage_runs(outage, run_count)
    assert agreement >= 0.99
    assert case_share < 0.85
