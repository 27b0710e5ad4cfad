"""Expresses a forecast as a gate result and in words."""

import math
from collections.abc import Collection

from everdict.core.formatting import format_quantity
from leaderboard.domain.forecast import Forecast
from leaderboard.domain.gate import GateInput, build_gate_result
from leaderboard.schemas.forecast import ForecastResponse
from leaderboard.schemas.gate import GateFailure, GateForecast, GateResult, GateRule


def format_probability(probability: float) -> str:
    """Round down, so that only a certain result shows as 100%."""
    return f"{math.floor(round(1000 * probability, 6)) / 10:g}%"


def build_forecast_gate(
    forecast: Forecast, gate: GateInput, allowed_rules: Collection[GateRule], must_pass_message: str | None
) -> GateResult:
    """List the rules that are more likely than not to be violated. A blocked result has at least its likeliest rule."""
    probabilities = forecast.rule_probabilities
    blocking_rules = [] if forecast.passed else [rule for rule in probabilities if rule not in allowed_rules]
    violations = [GateFailure(rule="must_pass", message=must_pass_message)] if must_pass_message else []
    violations += [
        GateFailure(rule=rule, message=f"forecast for the full run, with probability {format_probability(probability)}")
        for rule, probability in probabilities.items()
        if probability > 0.5 or rule in blocking_rules[:1]
    ]
    result = build_gate_result(violations, allowed_rules, gate.max_loss, len(gate.history))
    result.forecast = GateForecast(probability=forecast.probability, completed_cases=forecast.prefix_length)
    return result


def describe_forecast(forecast: ForecastResponse) -> str:
    if forecast.reason:
        return f"There is no forecast, so every case must run: {forecast.reason}."
    if forecast.gate is None or forecast.probability is None:
        return "There is no forecast until the first cases of the schedule are complete."
    result = "passes" if forecast.gate.passed else "blocks"
    return (
        f"Forecast from {forecast.completed_cases:,} of {forecast.total_cases:,} cases: the gate "
        f"{result}, with probability {format_probability(forecast.probability)}."
    )


def describe_undecided_forecast(forecast: ForecastResponse) -> str:
    if forecast.reason or forecast.probability is None:
        return f"there is no forecast: {forecast.reason or 'it did not complete the cases that these options need'}"
    return f"with these options its forecast has a probability of only {format_probability(forecast.probability)}"


def format_forecast_label(gate: GateResult) -> str:
    """Return the suffix of a heading that states `gate.passed`."""
    if gate.forecast is None:
        return ""
    cases = format_quantity(gate.forecast.completed_cases, "case")
    return f" (forecast from {cases}, probability {format_probability(gate.forecast.probability)})"
