"""Formats the gate result of a run that stopped early. A complete run uses the output of `everdict gate`."""

from everdict.core.formatting import sanitize_line
from leaderboard.presenters.gate import list_gate_lines
from leaderboard.presenters.markdown import format_code_span, render_gate_heading
from leaderboard.schemas.forecast import ForecastResponse
from leaderboard.schemas.gate import GateResult
from scorecards.schemas.runs import RunResponse


def render_forecast_text(forecast: ForecastResponse, gate: GateResult) -> str:
    lines = [*list_gate_lines(gate), forecast.summary, f"baseline   {', '.join(map(str, forecast.baseline_ids))}"]
    return "\n".join(map(sanitize_line, lines))


def render_forecast_markdown(forecast: ForecastResponse, gate: GateResult, run: RunResponse, url: str | None) -> str:
    lines = [
        *render_gate_heading(gate),
        "",
        forecast.summary,
        "",
        f"- Baseline: {format_code_span(', '.join(map(str, forecast.baseline_ids)))}",
        f"- Candidate: {format_code_span(run.harness)}, stopped early",
    ]
    return "\n".join([*lines, f"- [Open the run]({url})"] if url else lines)
