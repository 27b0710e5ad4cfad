"""Predicts a full run's gate result from the completed prefix of its schedule. docs/early-stop.md has the method."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from leaderboard.domain.gate_outcomes import BinaryGate, Rules
from leaderboard.domain.schedule import Strata, count_completed_prefix
from leaderboard.schemas.gate import GateRule
from scorecards.domain.columns import BoolArray, FloatArray, IntArray

MIN_PREFIX_LENGTH = 20
PREFIX_STEP = 10
STOP_PROBABILITY = 0.995  # calibrated for repeated looks: at 0.99, under 99% of close pairs agree with the full run
# For a run that has stopped. Other draws or an edited history move its probability slightly, and must not block it.
STOPPED_RUN_PROBABILITY = 0.99
# Added to both sides of every prior, so that a stratum that always passed is not assumed to pass unseen.
PRIOR_PSEUDOCOUNT = 0.25
_UNSCORED_PSEUDOCOUNT = 0.5  # the Jeffreys prior of the rate of unscored cases

# Most forecasts are far from `STOP_PROBABILITY`, which a small batch of draws already shows.
# Each item is a draw count, and the probability from which the next batch is drawn.
_DRAW_BATCHES = ((200, 0.97), (800, 0.987), (3000, 1.0))


@dataclass(frozen=True)
class Forecast:
    prefix_length: int
    pass_probability: float
    rule_probabilities: dict[GateRule, float]  # of each rule's violation, most probable first
    is_decided: bool

    @property
    def passed(self) -> bool:
        return self.pass_probability >= 0.5

    @property
    def probability(self) -> float:
        return max(self.pass_probability, 1 - self.pass_probability)


def select_prefix_length(order: IntArray, is_completed: BoolArray) -> int:
    """Round down to `PREFIX_STEP`, so that more frequent requests are not more chances to stop by mistake."""
    length = count_completed_prefix(order, is_completed)
    return length if length == len(order) else length - length % PREFIX_STEP


class Forecaster:
    """Each stratum's rate has a Beta prior. Unseen scores are drawn from the posterior predictive distribution."""

    def __init__(
        self,
        gate: BinaryGate,
        strata: Strata,
        is_required: BoolArray,
        allowed_rules: Collection[GateRule] = (),
        threshold: float = STOP_PROBABILITY,
    ) -> None:
        self._gate, self._allowed_rules, self._threshold = gate, frozenset(allowed_rules), threshold
        # Users choose the required cases, so those are no sample of the others.
        classes = gate.case_classes
        keys = 32 * strata.labels + (1 << np.arange(5)) @ np.vstack([classes, is_required])
        _, first_cases, self._labels = np.unique(keys, return_index=True, return_inverse=True)
        self._classes = classes[:, first_cases].T.astype(np.int64)
        self._sizes, prior_rates = np.bincount(self._labels), strata.prior_rates[first_cases]
        self._prior_ones = strata.prior_weight * prior_rates + PRIOR_PSEUDOCOUNT
        self._prior_zeros = strata.prior_weight * (1 - prior_rates) + PRIOR_PSEUDOCOUNT

    def forecast_gate(self, prefix: IntArray, scores: FloatArray, generator: np.random.Generator) -> Forecast:
        """`prefix` has case indices. `scores` has shape (cases,): 0, 1, or NaN for an unscored case."""
        used_cases = prefix[self._classes.any(1)[self._labels[prefix]]]
        unscored_count = int(np.isnan(scores[used_cases]).sum())
        forecast = self._simulate_runs(prefix, scores, generator)
        if not unscored_count or len(used_cases) == self._sizes @ self._classes.any(1):
            return forecast
        # The prefix does not show whether an outage has ended or will recur, so a decision must hold for both.
        rate_parameters = np.array([unscored_count, len(used_cases) - unscored_count]) + _UNSCORED_PSEUDOCOUNT
        forecast = _combine_forecasts(forecast, self._simulate_runs(prefix, scores, generator, rate_parameters))
        return replace(forecast, is_decided=forecast.is_decided and len(prefix) - unscored_count >= MIN_PREFIX_LENGTH)

    def _simulate_runs(
        self,
        prefix: IntArray,
        scores: FloatArray,
        generator: np.random.Generator,
        unscored_rate_parameters: FloatArray | None = None,
    ) -> Forecast:
        """Unseen cases are unscored at a rate from Beta(*`unscored_rate_parameters`), or never if that is None."""
        labels, prefix_scores = self._labels[prefix], scores[prefix]
        zeros, ones, unscored = (
            np.bincount(labels[is_selected], minlength=len(self._sizes))
            for is_selected in (prefix_scores == 0, prefix_scores == 1, np.isnan(prefix_scores))
        )
        unseen = (self._sizes - zeros - ones - unscored) * self._classes.any(1)
        alpha, beta = self._prior_ones + ones, self._prior_zeros + zeros
        outcome_counts: Counter[Rules] = Counter()
        for batch_size, min_probability in _DRAW_BATCHES:
            drawn_unscored = np.zeros((batch_size, len(unseen)), np.int64)
            if unscored_rate_parameters is not None:
                unscored_weight, scored_weight = unscored_rate_parameters
                drawn_unscored += generator.binomial(
                    unseen, generator.beta(unscored_weight, scored_weight, (batch_size, 1))
                )
            drawn = generator.binomial(unseen - drawn_unscored, generator.beta(alpha, beta, drawn_unscored.shape))
            outcomes = self._gate.evaluate_counts(
                (ones + drawn) @ self._classes, (unscored + drawn_unscored) @ self._classes
            )
            for rules, count in zip(outcomes.rule_sets, np.bincount(outcomes.indices).tolist(), strict=True):
                outcome_counts[rules] += count
            forecast = self._summarize_outcomes(outcome_counts, len(prefix), is_exact=not unseen.any())
            if forecast.probability < min_probability:
                break
        return forecast

    def _summarize_outcomes(self, outcome_counts: Counter[Rules], prefix_length: int, is_exact: bool) -> Forecast:
        total = outcome_counts.total()
        pass_count = sum(count for rules, count in outcome_counts.items() if self._allowed_rules.issuperset(rules))
        # Draws that all agree do not prove the result, so count half a draw for each side.
        pseudocount = 0 if is_exact else 0.5
        pass_probability = (pass_count + pseudocount) / (total + 2 * pseudocount)
        rule_counts: Counter[GateRule] = Counter()
        for rules, count in outcome_counts.items():
            rule_counts.update(dict.fromkeys(rules, count))
        is_certain = max(pass_probability, 1 - pass_probability) >= self._threshold
        return Forecast(
            prefix_length,
            pass_probability,
            {rule: (count + pseudocount) / (total + 2 * pseudocount) for rule, count in rule_counts.most_common()},
            is_decided=is_exact or (is_certain and prefix_length >= MIN_PREFIX_LENGTH),
        )


def _combine_forecasts(first: Forecast, second: Forecast) -> Forecast:
    """Return the less certain forecast, or their mean if they have opposite results."""
    rule_sums: defaultdict[GateRule, float] = defaultdict(float)
    for rule, probability in (*first.rule_probabilities.items(), *second.rule_probabilities.items()):
        rule_sums[rule] += probability
    rule_means = {rule: rule_sums[rule] / 2 for rule in sorted(rule_sums, key=lambda rule: -rule_sums[rule])}
    if first.passed == second.passed:
        return replace(min(first, second, key=lambda forecast: forecast.probability), rule_probabilities=rule_means)
    pass_probability = (first.pass_probability + second.pass_probability) / 2
    return Forecast(first.prefix_length, pass_probability, rule_means, is_decided=False)
