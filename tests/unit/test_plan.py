"""A plan's stated power, against the comparison on simulated runs."""

import numpy as np
import pytest

from bench.error_rates import SPEC
from leaderboard.domain.plan import estimate_components, list_options
from leaderboard.domain.power import VarianceComponents
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.verdicts import compare_scores

EFFECT = 0.05
# Each lowers the mean by `EFFECT`: for Beta(0.7, 0.3), E[p] is 0.7 and E[p(1 - p)] is 0.105.
CHANGES = {"any_attempt": lambda p: p - EFFECT * p / 0.7, "flaky_cases": lambda p: p - EFFECT * p * (1 - p) / 0.105}


def draw_probabilities(generator, case_count, redrawn_share):
    """Return the pass probabilities of two equally good rows, which differ on `redrawn_share` of the cases."""
    first, second = generator.beta(0.7, 0.3, (2, case_count))
    return first, np.where(generator.random(case_count) < redrawn_share, second, first)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(("trial_count", "redrawn_share"), [(1, 0), (3, 0.3), (10, 0)])
def test_stated_power_holds_within_5_points(trial_count, redrawn_share, change):
    generator, stored_case_count = np.random.default_rng([trial_count, int(10 * redrawn_share)]), 20_000
    case_indices = np.repeat(np.arange(stored_case_count), 3)
    rows = [
        (generator.binomial(1, probabilities[case_indices]).astype(float), case_indices)
        for probabilities in draw_probabilities(generator, stored_case_count, redrawn_share)
    ]
    options = list_options(estimate_components(rows, stored_case_count), EFFECT, stored_case_count, None)
    (option,) = (option for option in options if option.trials == trial_count)

    def is_detected():
        before, after = draw_probabilities(generator, option.cases, redrawn_share)
        baseline, candidate = (
            CaseMeans(generator.binomial(trial_count, probabilities) / trial_count, np.full(option.cases, trial_count))
            for probabilities in (before, CHANGES[change](after))
        )
        return compare_scores(baseline, candidate, (0, 0), SPEC, None).verdict == "regressed"

    assert option.power == pytest.approx(0.8, abs=0.02)
    simulated = np.mean([is_detected() for _ in range(1500)])
    assert simulated == pytest.approx(option.power, abs=0.05)


def test_power_without_noise_is_the_chance_of_six_discordant_cases():
    components = VarianceComponents(0, 0, binary_rate=1)
    assert components.compute_power(78, 1, 0.1) == pytest.approx(0.8042, abs=1e-3)
    assert components.find_required_cases(1, 0.1) == 78
    assert components.find_required_cases(1, 1) == 6


def test_extreme_effects_have_a_finite_or_null_case_count():
    assert VarianceComponents(0, 0, 1).find_required_cases(1, 1e-10) == pytest.approx(7.9e10, rel=0.01)
    assert VarianceComponents(0.2, 0, None).find_required_cases(1, 1e-200) is None
    assert VarianceComponents(0.2, 0, None).find_required_cases(1, 1e100) == 6
