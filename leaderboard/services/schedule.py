"""Orders a run's cases for an early stop, and describes the gate that the full run would face."""

from dataclasses import dataclass, replace
from uuid import UUID

import numpy as np

from everdict.core.errors import NotFoundError
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.gate import GateInput
from leaderboard.domain.gate_outcomes import BinaryGate
from leaderboard.domain.schedule import Strata, build_strata, draw_sort_keys, order_cases
from leaderboard.domain.score_matrix import CaseMeans, select_cases
from leaderboard.domain.thresholds import parse_threshold
from leaderboard.domain.verdicts import compare_scores
from leaderboard.schemas.forecast import ForecastOptions, ForecastParams, ScheduleResponse
from leaderboard.schemas.gate import GateParams
from leaderboard.services.comparison import Comparison
from leaderboard.services.gate_input import load_gate_input
from leaderboard.services.sides import Sides, resolve_sides
from leaderboard.storage.forecast import load_case_history
from scorecards.domain.columns import BoolArray, FloatArray, IntArray
from scorecards.domain.dataset_rules import DatasetRules
from scorecards.domain.validation import get_declared_case_ids
from scorecards.models import Scorecard
from scorecards.schemas.ingest import EarlyStop
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.blobs import load_header
from scorecards.storage.dataset_rules import load_dataset_rules
from scorecards.storage.model_settings import load_model_resolver
from scorecards.storage.runs import ScorecardValues

GATE_OPTIONS = [name for name in ForecastOptions.__struct_fields__ if name in GateParams.__struct_fields__]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """Every array follows `gate.case_ids`: the cases of the full run and of the baseline."""

    binary_gate: BinaryGate
    comparison: Comparison
    rules: DatasetRules
    strata: Strata
    order: IntArray
    is_required: BoolArray
    history_run_count: int
    full_run_reason: str | None
    early_stop: EarlyStop | None  # if the run has stopped on this schedule

    @property
    def gate(self) -> GateInput:
        """The input of the full run's gate, with placeholder scores for the candidate."""
        return self.binary_gate.gate

    @property
    def case_ids(self) -> list[str]:
        return MASKER.mask_names([self.gate.case_ids[index] for index in self.order.tolist()])

    @property
    def baseline_ids(self) -> list[UUID]:
        return self.comparison.response.baseline.scorecard_ids


def get_schedule(workspace: Workspace, params: ForecastParams) -> ScheduleResponse:
    with read_current_scores(workspace):
        schedule = load_schedule(workspace, get_live_scorecard(workspace, params.id), params)
    return ScheduleResponse(
        scorecard_id=params.id,
        baseline_ids=schedule.baseline_ids,
        metric=schedule.gate.spec.metric,
        cases=schedule.case_ids,
        history_runs=schedule.history_run_count,
        can_stop_early=schedule.full_run_reason is None,
        reason=schedule.full_run_reason,
    )


def get_live_scorecard(workspace: Workspace, run_id: UUID) -> Scorecard:
    """Return the staged replacement with this id if there is one, otherwise the visible run."""
    if scorecard := workspace.scorecards.filter(uuid=run_id).order_by("-staged").first():
        return scorecard
    raise NotFoundError(f"scorecard {run_id} not found", id=str(run_id))


def load_schedule(workspace: Workspace, scorecard: Scorecard, options: ForecastOptions) -> Schedule:
    """Call inside a snapshot."""
    header, rules = load_header(scorecard), load_dataset_rules(scorecard)
    early_stop, declared_ids = header.early_stop, get_declared_case_ids(header)
    run_case_ids = early_stop.cases if early_stop else options.run_case or sorted(rules.get_roster(declared_ids))
    params = GateParams(
        candidate=str(scorecard.uuid),
        dataset=f"{scorecard.dataset}@{scorecard.dataset_version}",
        **{name: getattr(options, name) for name in GATE_OPTIONS},
    )
    sides = _resolve_sides(workspace, scorecard, params, len(run_case_ids))
    # These two depend on the finished run, so they are reasons to run in full.
    params.window, params.tag = "latest", []
    comparison, gate = load_gate_input(workspace, params, sides)
    known_ids = [*gate.case_ids, *rules.get_roster(declared_ids)]
    run_case_ids = MASKER.unmask_names(run_case_ids, known_ids) or list(gate.case_ids)
    binary_gate = _project_gate(gate, comparison, set(run_case_ids), rules, params)

    gate, case_ids, is_compared = binary_gate.gate, binary_gate.gate.case_ids, binary_gate.is_compared
    reason = _find_full_run_reason(gate, comparison, options)
    history = np.empty((0, len(case_ids)))
    if not reason:
        compared_ids = [case_ids[index] for index in np.flatnonzero(is_compared).tolist()]
        baseline_ids = [run.id for run in sides.baseline]
        history = load_case_history(workspace, sides.candidate[0], baseline_ids, gate.spec, compared_ids)
        history = select_cases(history, compared_ids, case_ids)
    strata = build_strata(np.where(is_compared, gate.baseline.means, np.nan), history)
    is_required = np.array([case_id in gate.required_cases for case_id in case_ids], bool)
    index_by_case = {case_id: index for index, case_id in enumerate(case_ids)}
    order = np.array([index_by_case[case_id] for case_id in dict.fromkeys(run_case_ids)], np.int64)
    if not early_stop:
        sort_keys = draw_sort_keys(case_ids, scorecard.uuid.int if options.seed is None else options.seed)
        full_order = order_cases(strata, sort_keys, is_required, is_compared)
        order = full_order[np.isin(full_order, order)]
    elif early_stop.baseline_ids != comparison.response.baseline.scorecard_ids:
        reason = f"its cases were sampled for baseline {early_stop.baseline_ids[-1]}"
    return Schedule(
        binary_gate=binary_gate,
        comparison=comparison,
        rules=rules,
        strata=strata,
        order=order,
        is_required=is_required,
        history_run_count=len(history),
        full_run_reason=reason,
        early_stop=early_stop,
    )


def _resolve_sides(workspace: Workspace, scorecard: Scorecard, params: GateParams, case_count: int) -> Sides:
    """Select the baseline that the finished run would get. The candidate has no scores, so none are loaded."""
    candidate = ScorecardValues._make(getattr(scorecard, name) for name in ScorecardValues._fields)
    candidate = candidate._replace(attempt_keys_hash="", summary=[], dataset_size=case_count or scorecard.dataset_size)
    if not scorecard.models and not scorecard.is_multi_model:
        model = scorecard.declared_model
        model_key = load_model_resolver(workspace).get_key(model)
        candidate = candidate._replace(model_key=model_key, models={"primary": model or None})
    baseline = resolve_sides(workspace, params, candidate_run=candidate).baseline
    row_fields = ("harness_id", "harness_version", "variant", "model_key", "hidden")
    if all(getattr(candidate, name) == getattr(baseline[-1], name) for name in row_fields):
        candidate = candidate._replace(group_id=baseline[-1].group_id)
    return Sides(baseline, [candidate], None)


def _project_gate(
    gate: GateInput, comparison: Comparison, run_case_ids: set[str], rules: DatasetRules, params: GateParams
) -> BinaryGate:
    """Return the gate of a run that scores all of `run_case_ids`, and repeats the baseline's scores."""
    case_ids = sorted(run_case_ids.union(gate.case_ids))
    counted_ids = run_case_ids - rules.excluded_case_ids
    if params.case:
        counted_ids &= set(MASKER.unmask_names(params.case, case_ids))

    def reindex(values: FloatArray) -> FloatArray:
        return select_cases(values, gate.case_ids, case_ids)

    trial_counts = np.nan_to_num(reindex(gate.baseline.trial_counts.astype(float))).astype(np.int64)
    baseline = CaseMeans(reindex(gate.baseline.means), trial_counts)
    is_counted = np.array([case_id in counted_ids for case_id in case_ids], bool)
    candidate = CaseMeans(np.where(is_counted, np.nan_to_num(baseline.means), np.nan), is_counted.astype(np.int64))
    case_counts = (len(set(params.case)) or comparison.response.baseline.cases, len(counted_ids))
    margin = None if params.margin is None else parse_threshold("margin", params.margin, gate.spec.scale)
    projected_gate = replace(
        gate,
        result=compare_scores(baseline, candidate, case_counts, gate.spec, margin),
        case_ids=case_ids,
        baseline=baseline,
        candidate=candidate,
        history=reindex(gate.history),
        required_cases=dict.fromkeys(MASKER.unmask_names(params.must_pass, case_ids)),
    )
    return BinaryGate(projected_gate, case_counts, margin)


def _find_full_run_reason(gate: GateInput, comparison: Comparison, options: ForecastOptions) -> str | None:
    baseline, candidate = comparison.response.baseline, comparison.response.candidate
    reasons = {
        "the baseline ran another dataset or version": str(baseline.dataset) != str(candidate.dataset),
        "the baseline has no per-case scores for the metric": not gate.baseline.trial_counts.any(),
        f"the runs are not comparable: {gate.result.reason}": gate.result.reason is not None,
        "the run has several trials of each case": options.trials > 1,
        "`window=mean` pools several trials of each case": options.window == "mean",
        "`tag` selects cases by attempts that have yet to run; list them with `case` instead": options.tag,
        "the baseline has several trials of a case": gate.baseline.trial_counts.max(initial=0) > 1,
        f"{gate.spec.metric} is not a binary metric": not gate.baseline.is_binary,
        "the `max_increase` rule cannot be forecast": options.max_increase and "max_increase" not in options.allow,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)
