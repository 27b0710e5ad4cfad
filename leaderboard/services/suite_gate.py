"""Gates a candidate on every dataset of a suite. Each dataset's runs are those that its own gate would select."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from everdict.core.errors import FieldError, NotFoundError
from everdict.masking import MASKER
from everdict.workspaces.models import Workspace
from leaderboard.domain.gate import GateInput, build_gate_result, describe_required_cases
from leaderboard.domain.suite_gate import GatedDataset, evaluate_suite
from leaderboard.domain.suites import list_extreme_means
from leaderboard.domain.summaries import format_configuration
from leaderboard.domain.verdicts import ComparisonResult, compare_scores
from leaderboard.domain.versus import orient_spec, parse_margin
from leaderboard.domain.versus_response import build_versus_response, get_difference_fields
from leaderboard.schemas.common import DatasetParams
from leaderboard.schemas.comparison import ComparisonResponse, ComparisonSide, MetricDelta
from leaderboard.schemas.gate import DatasetExplanation, GateFailure, GateParams, GateResponse, SuiteGateResponse
from leaderboard.schemas.suites import SuiteEntry
from leaderboard.schemas.versus import UnmatchedEntry, VersusCell, VersusSide
from leaderboard.services.comparison import Comparison
from leaderboard.services.findings import load_explanation
from leaderboard.services.gate import get_gate
from leaderboard.services.gate_input import list_other_unfinished_violations, load_gate_input
from leaderboard.services.sides import Sides, resolve_all_sides
from leaderboard.services.suites import resolve_datasets
from leaderboard.storage.scope import load_scope, load_version_aggregates
from scorecards.schemas.runs import HarnessRef
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.model_settings import load_model_resolver

_UNKNOWN_COST = MetricDelta(
    metric="usd", baseline=None, candidate=None, delta=None, lower_is_better=True, estimated=False
)


@dataclass
class _LoadedDataset:
    gates: dict[str, GateInput] = field(default_factory=dict)  # by label
    comparisons: dict[str, Comparison] = field(default_factory=dict)  # by label, and only with `explain`
    cells: list[VersusCell] = field(default_factory=list)
    unmatched: list[UnmatchedEntry] = field(default_factory=list)
    violations: list[GateFailure] = field(default_factory=list)
    extreme_means: list[float] = field(default_factory=list)


def get_any_gate(workspace: Workspace, params: GateParams) -> GateResponse | SuiteGateResponse:
    return get_suite_gate(workspace, params) if params.suite else get_gate(workspace, params)


def get_suite_gate(workspace: Workspace, params: GateParams) -> SuiteGateResponse:
    for name, value in (
        ("dataset", params.dataset),
        ("metric", params.metric),
        ("case", params.case),
        ("tag", params.tag),
    ):
        if value:
            raise FieldError(name, "cannot be combined with a suite, which selects the datasets and their metrics")
    with read_current_scores(workspace):
        return gate_datasets(workspace, resolve_datasets(workspace, params.suite, []), params)


def gate_datasets(workspace: Workspace, entries: Sequence[SuiteEntry], params: GateParams) -> SuiteGateResponse:
    """With `params.explain`, call inside a snapshot."""
    with read_current_scores(workspace):
        parts = [_load_dataset(workspace, entry, params) for entry in entries]
    gates = [gate for part in parts for gate in part.gates.values()]
    datasets = [
        GatedDataset(entry, part.gates, part.extreme_means)
        for entry, part in zip(entries, parts, strict=True)
        if part.gates
    ]
    evaluation = evaluate_suite(datasets, params)
    violations = [
        *evaluation.violations,
        *_check_unknown_required_cases(gates, params.must_pass),
        *(violation for part in parts for violation in part.violations),
    ]
    versus = build_versus_response(
        (params.baseline, params.candidate),
        params.suite,
        evaluation.versus,
        [cell for part in parts for cell in part.cells],
        [item for part in parts for item in part.unmatched],
    )
    history_count = min((len(gate.history) for gate in gates), default=0)
    result = build_gate_result(violations, params.allow, evaluation.max_loss, history_count)
    explanations = [
        _load_dataset_explanation(workspace, label, comparison, part.gates[label])
        for part in parts
        for (label, comparison), cell in zip(part.comparisons.items(), part.cells, strict=False)
        if cell.verdict == "regressed" or (not result.passed and (cell.delta or 0) * part.gates[label].spec.sign < 0)
    ]
    return SuiteGateResponse(
        **structs.asdict(versus), gate=result, warnings=evaluation.warnings, explanations=explanations
    )


def _load_dataset_explanation(
    workspace: Workspace, label: str, comparison: Comparison, gate: GateInput
) -> DatasetExplanation:
    """`gate.spec` has the suite's direction for the metric, which can differ from the dataset's."""
    sides, resolver = (comparison.baseline, comparison.candidate), load_model_resolver(workspace)
    return DatasetExplanation(
        **structs.asdict(load_explanation(workspace.slug, comparison.matrix, sides, gate.spec, resolver)),
        label=label,
        metric=gate.spec.metric,
        baseline_ids=comparison.response.baseline.scorecard_ids,
        candidate_ids=comparison.response.candidate.scorecard_ids,
    )


def _load_dataset(workspace: Workspace, entry: SuiteEntry, suite_params: GateParams) -> _LoadedDataset:
    # A trailing @ keeps an @ in the id from being read as the start of a version.
    dataset = f"{entry.id}@{entry.version or ''}" if entry.version or "@" in entry.id else entry.id
    params = structs.replace(suite_params, dataset=dataset, metric=entry.metric, explain=False)
    try:
        all_sides = resolve_all_sides(workspace, params)
    except NotFoundError as error:
        is_baseline_missing = error.data.get("side") == "baseline"
        violation = GateFailure(
            rule="not_comparable" if is_baseline_missing else "missing_dataset", message=error.message
        )
        return _LoadedDataset(
            unmatched=[UnmatchedEntry(dataset=entry.id, reason=error.message)], violations=[violation]
        )
    except FieldError as error:
        raise FieldError(error.field, f"on {entry.id}, {error.reason}") from None

    loaded = _LoadedDataset(unmatched=_list_unmatched(entry, all_sides[0]))
    loaded.violations = [
        structs.replace(violation, message=f"{entry.id}: {violation.message}")
        for violation in list_other_unfinished_violations(workspace, params, all_sides)
    ]
    for sides in all_sides:
        newest = sides.candidate[-1]
        label = f"{entry.id} with {format_configuration(newest.model_key, newest.variant)}"
        comparison, gate = load_gate_input(workspace, params, sides)
        gate = _adapt_to_suite(gate, entry, params, next(iter(loaded.gates.values()), None))
        label = label if len(all_sides) > 1 else entry.id
        loaded.gates[label] = gate
        if suite_params.explain:
            loaded.comparisons[label] = comparison
        loaded.cells.append(_build_cell(comparison.response, gate))
    spec = next(iter(loaded.gates.values())).spec
    if spec.scale == "mean":
        scope = load_scope(workspace, DatasetParams(entry.id, loaded.cells[0].dataset_version, spec.metric))
        loaded.extreme_means = list_extreme_means(load_version_aggregates(scope, spec))
    return loaded


def _adapt_to_suite(gate: GateInput, entry: SuiteEntry, params: GateParams, first_gate: GateInput | None) -> GateInput:
    """Apply the entry's direction, and keep the required cases that this dataset has. `first_gate` sets the scale."""
    spec, result = orient_spec(gate.spec, entry), gate.result
    if first_gate and first_gate.spec != spec:
        result = ComparisonResult(reason="its metric or scale differs from that of the dataset's other models")
    elif spec != gate.spec and result.verdict != "not_comparable":
        result = compare_scores(gate.baseline, gate.candidate, (0, 0), spec, parse_margin(params.margin, spec))
    case_ids = set(gate.case_ids) if gate.required_cases else set()
    required_cases = {case_id: rate for case_id, rate in gate.required_cases.items() if case_id in case_ids}
    return replace(gate, spec=spec, result=result, required_cases=required_cases)


def _check_unknown_required_cases(gates: list[GateInput], must_pass: list[str]) -> list[GateFailure]:
    known_ids = {case_id for gate in gates for case_id in gate.required_cases}
    unknown_ids = [case_id for case_id in MASKER.unmask_names(must_pass, list(known_ids)) if case_id not in known_ids]
    message = describe_required_cases(dict.fromkeys(unknown_ids), MASKER.mask_name)
    return [GateFailure(rule="must_pass", message=f"every dataset: {message}")] if message else []


def _list_unmatched(entry: SuiteEntry, sides: Sides) -> list[UnmatchedEntry]:
    return [
        *(
            UnmatchedEntry(dataset=entry.id, side="baseline", reason=f"the candidate has no run with {label}")
            for label in sides.other_baseline_pairs
        ),
        *(
            UnmatchedEntry(dataset=entry.id, side="candidate", reason=f"the baseline has no run with {label}")
            for label in sides.other_candidate_pairs
        ),
    ]


def _build_cell(comparison: ComparisonResponse, gate: GateInput) -> VersusCell:
    candidate = _build_side(comparison.candidate)
    return VersusCell(
        **get_difference_fields(gate.result, gate.spec),
        dataset=comparison.candidate.dataset.id,
        dataset_version=comparison.candidate.dataset.version,
        model=candidate.model,
        same_model=all(change.field != "model" for change in comparison.changed),
        baseline=_build_side(comparison.baseline),
        candidate=candidate,
        usd=next((delta for delta in comparison.metrics if delta.metric == "usd"), _UNKNOWN_COST),
        unscored_cases=comparison.unscored_cases,
        confounds=comparison.confounds,
    )


def _build_side(side: ComparisonSide) -> VersusSide:
    harness = side.harness
    return VersusSide(
        harness=HarnessRef(id=harness.id, version=harness.version, variant=harness.variant),
        model=None if harness.multi_model else side.model,
        system=harness.multi_model,
        scorecard_ids=side.scorecard_ids,
    )
