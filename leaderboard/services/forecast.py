"""Forecasts the gate result of a run that has not completed its schedule."""

from dataclasses import replace
from typing import Any
from uuid import UUID

import numpy as np

from everdict.workspaces.models import Workspace
from leaderboard.domain.case_inputs import describe_changed_digests
from leaderboard.domain.forecast import (
    STOP_PROBABILITY,
    STOPPED_RUN_PROBABILITY,
    Forecast,
    Forecaster,
    select_prefix_length,
)
from leaderboard.domain.forecast_text import build_forecast_gate, describe_forecast
from leaderboard.domain.gate import check_must_pass
from leaderboard.domain.score_matrix import CaseMeans, select_cases
from leaderboard.schemas.forecast import ForecastOptions, ForecastParams, ForecastResponse
from leaderboard.services.schedule import Schedule, get_live_scorecard, get_schedule, load_schedule
from scorecards.domain.columns import FloatArray, IntArray, build_score_table
from scorecards.domain.statistics import CaseScores
from scorecards.models import Scorecard
from scorecards.schemas.attempts import AttemptRecord
from scorecards.schemas.ingest import EarlyStop
from scorecards.schemas.runs import RunStatus
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.attempts import load_records
from scorecards.storage.blobs import load_header

__all__ = ["get_forecast", "get_forecast_settings", "get_schedule", "load_forecast"]


def get_forecast(workspace: Workspace, params: ForecastParams) -> ForecastResponse:
    with read_current_scores(workspace):
        return load_forecast(workspace, get_live_scorecard(workspace, params.id), params)


def get_forecast_settings(workspace: Workspace, run_id: UUID) -> tuple[dict[str, Any] | None, EarlyStop | None]:
    """Return the forecast parameters that the run was opened with, and the forecast on which it stopped."""
    with read_current_scores(workspace):
        header = load_header(get_live_scorecard(workspace, run_id))
    return header.forecast, header.early_stop


def load_forecast(workspace: Workspace, scorecard: Scorecard, options: ForecastOptions) -> ForecastResponse:
    """Call inside a snapshot."""
    schedule, records = load_schedule(workspace, scorecard, options), load_records(scorecard)
    attempt_counts, scores, pass_flags = _score_cases(schedule, scorecard, records)
    prefix_length = select_prefix_length(schedule.order, attempt_counts > 0)
    if schedule.early_stop:  # attempts that finished after the decision do not reopen it
        prefix_length = min(prefix_length, schedule.early_stop.completed_cases)
    prefix = schedule.order[:prefix_length]
    reason = schedule.full_run_reason or _find_unusable_reason(schedule, scorecard, records, scores)
    response = ForecastResponse(
        scorecard_id=scorecard.uuid,
        baseline_ids=schedule.baseline_ids,
        metric=schedule.gate.spec.metric,
        summary="",
        stop=False,
        can_stop_early=reason is None,
        reason=reason,
        completed_cases=prefix_length,
        total_cases=len(schedule.order),
        pass_probability=None,
        probability=None,
        threshold=STOPPED_RUN_PROBABILITY if schedule.early_stop else STOP_PROBABILITY,
        gate=None,
        early_stop=None,
    )
    must_pass_message, has_pending_required_case = _check_required_cases(schedule, attempt_counts, pass_flags)
    forecast = None
    if reason is None and must_pass_message and "must_pass" not in options.allow:
        forecast = Forecast(prefix_length, 0.0, {}, is_decided=scorecard.attempt_count > 0)
    elif reason is None and prefix_length and not has_pending_required_case:
        forecaster = Forecaster(
            schedule.binary_gate, schedule.strata, schedule.is_required, options.allow, response.threshold
        )
        forecast = forecaster.forecast_gate(prefix, scores, np.random.default_rng(prefix_length))
    if forecast:
        response.pass_probability, response.probability = forecast.pass_probability, forecast.probability
        response.gate = build_forecast_gate(forecast, schedule.gate, options.allow, must_pass_message)
        response.stop = forecast.is_decided and not attempt_counts[schedule.order].all()
        if forecast.is_decided and (response.stop or schedule.early_stop):
            response.early_stop = EarlyStop(
                forecast.passed, forecast.probability, prefix_length, schedule.baseline_ids, schedule.case_ids
            )
    response.summary = describe_forecast(response)
    return response


def _score_cases(
    schedule: Schedule, scorecard: Scorecard, records: list[AttemptRecord]
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return each case's attempt count, score and pass flag, as the finished run would have them."""
    spec, case_ids = schedule.gate.spec, schedule.gate.case_ids
    lower_is_better_metrics = schedule.rules.list_lower_is_better_metrics(scorecard.reported_directions)
    table = build_score_table(records, lower_is_better_metrics, spec.metric)
    column = table.get_column(spec.metric)
    keys, flags = table.keys, column.get_scores("passRate")
    rows = [
        CaseScores.from_attempts(values, keys.case_indices, len(keys.case_ids)).means
        for values in (column.get_scores(spec.scale), 1 - flags if spec.has_inverted_flags else flags)
    ]
    counts, scores, pass_flags = select_cases(
        np.vstack([np.bincount(keys.case_indices), *rows]), keys.case_ids, case_ids
    )
    return np.nan_to_num(counts).astype(np.int64), scores, pass_flags


def _find_unusable_reason(
    schedule: Schedule, scorecard: Scorecard, records: list[AttemptRecord], scores: FloatArray
) -> str | None:
    """Return why the attempts so far allow no forecast."""
    gate, comparison = schedule.gate, schedule.comparison
    if scorecard.status == RunStatus.FAILED:
        return "the run failed"
    if len({record.case_id for record in records}) < len(records):
        return "the run has several trials of a case"
    if not CaseMeans(scores, (~np.isnan(scores)).astype(np.int64)).is_binary:
        return f"{gate.spec.metric} is not a binary metric"
    digests = {record.case_id: record.input_digest for record in records if record.input_digest}
    return describe_changed_digests([*map(comparison.matrix.get_input_digests, comparison.baseline.runs), digests])


def _check_required_cases(
    schedule: Schedule, attempt_counts: IntArray, pass_flags: FloatArray
) -> tuple[str | None, bool]:
    """Return why `must_pass` is already violated, and whether a required case has yet to complete."""
    gate, rates = schedule.gate, dict(schedule.gate.required_cases)
    required_indices = schedule.order[schedule.is_required[schedule.order]].tolist()
    for index in required_indices:
        if not attempt_counts[index]:
            del rates[gate.case_ids[index]]
        elif not np.isnan(pass_flags[index]) and gate.case_ids[index] not in schedule.rules.excluded_case_ids:
            rates[gate.case_ids[index]] = float(pass_flags[index])
    return check_must_pass(replace(gate, required_cases=rates)), len(rates) < len(gate.required_cases)
