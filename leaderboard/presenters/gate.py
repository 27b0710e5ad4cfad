"""The gate's decision as lines of text."""

from collections.abc import Sequence

from leaderboard.domain.forecast_text import format_forecast_label
from leaderboard.schemas.gate import GateFailure, GateResult

WARNING_LABEL = "within chance for this suite"


def list_gate_lines(gate: GateResult, warnings: Sequence[GateFailure] = ()) -> list[str]:
    return [
        ("gate passed" if gate.passed else "gate blocked") + format_forecast_label(gate),
        *(f"  {failure.rule}: {failure.message}" for failure in gate.failures),
        *(f"  {failure.rule} (allowed): {failure.message}" for failure in gate.allowed),
        *(f"  {warning.rule} ({WARNING_LABEL}): {warning.message}" for warning in warnings),
        "",
    ]
