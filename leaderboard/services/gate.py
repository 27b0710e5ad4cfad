"""Applies the gate's rules to a comparison."""

from dataclasses import replace

from msgspec import structs

from everdict.workspaces.models import Workspace
from leaderboard.domain.forecast_text import describe_undecided_forecast
from leaderboard.domain.gate import GateInput, build_gate_result, evaluate_gate
from leaderboard.domain.verdicts import describe_comparison
from leaderboard.schemas.comparison import ComparisonResponse
from leaderboard.schemas.forecast import ForecastOptions
from leaderboard.schemas.gate import GateParams, GateResponse, GateResult
from leaderboard.services.forecast import load_forecast
from leaderboard.services.gate_input import list_other_unfinished_violations, load_gate_input
from leaderboard.services.schedule import GATE_OPTIONS
from leaderboard.services.sides import resolve_sides
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.runs import get_scorecard


def get_gate(workspace: Workspace, params: GateParams) -> GateResponse:
    with read_current_scores(workspace):
        sides = resolve_sides(workspace, params)
        is_forecast = len(sides.candidate) == 1 and sides.candidate[0].stopped_early and not sides.unfinished_candidate
        comparison, gate = load_gate_input(workspace, params, sides)
        response = comparison.response
        if is_forecast and params.window == "latest":
            result = _forecast_stopped_run(workspace, params, response, gate)
            if response.reason:
                response.reason = f"the candidate stopped early, and {response.reason}"
                response.summary = describe_comparison(response)
        else:
            result = evaluate_gate(gate, params.allow)
        if other_violations := list_other_unfinished_violations(workspace, params, [sides]):
            violations = [*result.failures, *result.allowed, *other_violations]
            result = build_gate_result(violations, params.allow, result.max_loss, result.history_runs)
    return GateResponse(**structs.asdict(response), gate=result)


def _forecast_stopped_run(
    workspace: Workspace, params: GateParams, comparison: ComparisonResponse, gate: GateInput
) -> GateResult:
    """The options can differ from those that the run stopped on, so the forecast is computed again."""
    options = {name: getattr(params, name) for name in GATE_OPTIONS}
    options |= {"baseline": ",".join(map(str, comparison.baseline.scorecard_ids)), "baseline_metadata": []}
    scorecard = get_scorecard(workspace, comparison.candidate.scorecard_id)
    forecast = load_forecast(workspace, scorecard, ForecastOptions(**options))
    if forecast.gate and forecast.early_stop:
        return forecast.gate
    reason = f"{gate.unfinished_reason}, and {describe_undecided_forecast(forecast)}"
    return evaluate_gate(replace(gate, unfinished_reason=reason), params.allow)
