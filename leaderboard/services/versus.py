"""Compares two harnesses on the datasets that both ran, with the model held fixed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from uuid import UUID

from msgspec import structs

from everdict.core.errors import FieldError, NotFoundError
from everdict.core.serialization import parse_json
from everdict.core.utils import split_version
from everdict.workspaces.models import Workspace
from leaderboard.domain.case_inputs import describe_changed_inputs
from leaderboard.domain.confounds import list_confounds
from leaderboard.domain.pools import find_unusable_reason
from leaderboard.domain.ranking import RowSelection, stack_case_means
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_matrix import CaseMeans
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.suites import list_extreme_means
from leaderboard.domain.verdicts import compare_scores
from leaderboard.domain.versus import (
    DatasetResult,
    PairedScores,
    combine_cells,
    combine_datasets,
    orient_spec,
    parse_margin,
)
from leaderboard.domain.versus_matching import (
    OTHER_SIDE,
    Matching,
    assign_sides,
    get_configuration,
    get_side_models,
    match_entries,
)
from leaderboard.domain.versus_response import build_versus_response, get_difference_fields
from leaderboard.schemas.common import DatasetParams
from leaderboard.schemas.gate import GateParams
from leaderboard.schemas.suites import SuiteEntry
from leaderboard.schemas.versus import Side, UnmatchedEntry, VersusCell, VersusParams, VersusResponse, VersusSide
from leaderboard.services.comparison import build_metric_delta
from leaderboard.services.suite_gate import gate_datasets
from leaderboard.services.suites import resolve_datasets
from leaderboard.storage.harnesses import list_harness_datasets
from leaderboard.storage.runs import load_score_matrix, load_scorecards_by_uuid
from leaderboard.storage.scope import load_scope, load_version_aggregates
from leaderboard.storage.selection import select_runs
from scorecards.domain.blobs import INPUTS_BLOB
from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.scoring import select_case_metric
from scorecards.schemas.runs import RunResponse
from scorecards.services.rescoring import read_current_scores
from scorecards.storage.model_settings import load_model_resolver
from scorecards.storage.runs import to_run_response


@dataclass
class _Collected:
    datasets: list[DatasetResult] = field(default_factory=list)
    cells: list[VersusCell] = field(default_factory=list)
    unmatched: list[UnmatchedEntry] = field(default_factory=list)
    hidden_run_count: int = 0


def get_versus(workspace: Workspace, params: VersusParams) -> VersusResponse:
    with read_current_scores(workspace):
        resolver = load_model_resolver(workspace)
        _validate_sides(params, resolver)
        requested = resolve_datasets(workspace, params.suite, params.dataset)
        entries = requested or [
            SuiteEntry(name) for name in list_harness_datasets(workspace, _list_harness_ids(params))
        ]
        if params.baseline_metadata or params.candidate_metadata:
            return _compare_by_metadata(workspace, entries, params)
        parts = [_compare_dataset(workspace, entry, params, is_requested=bool(requested)) for entry in entries]
        cells = [cell for part in parts for cell in part.cells]
        if not cells:
            _require_harnesses(workspace, params)
        _add_confounds(workspace, cells, resolver)
    datasets = [dataset for part in parts for dataset in part.datasets]
    versus = combine_datasets(datasets, params.margin, skip_other_scales=not requested)
    unmatched = [item for part in parts for item in part.unmatched]
    response = build_versus_response((params.baseline, params.candidate), params.suite, versus, cells, unmatched)
    response.hidden_runs = sum(part.hidden_run_count for part in parts)
    return response


def _compare_by_metadata(workspace: Workspace, entries: Sequence[SuiteEntry], params: VersusParams) -> VersusResponse:
    """Run groups have no metadata, so select each dataset's runs as the suite gate does."""
    for name, value in (
        ("baselineModel", params.baseline_model),
        ("candidateModel", params.candidate_model),
        ("judgeModel", params.judge_model),
    ):
        if value:
            raise FieldError(name, "cannot be combined with a metadata selector")
    if len(params.model) > 1:
        raise FieldError("model", "takes only one value with a metadata selector")
    _require_harnesses(workspace, params)
    gate_params = GateParams(
        params.baseline,
        params.candidate,
        margin=params.margin,
        model=next(iter(params.model), None),
        variant=params.variant,
        window=params.window,
        baseline_metadata=params.baseline_metadata,
        candidate_metadata=params.candidate_metadata,
        suite=params.suite,
    )
    entries = [structs.replace(entry, metric=params.metric or entry.metric) for entry in entries]
    response = gate_datasets(workspace, entries, gate_params)
    return VersusResponse(**{name: getattr(response, name) for name in VersusResponse.__struct_fields__})


def _list_harness_ids(params: VersusParams) -> list[str]:
    return [split_version(selector)[0] for selector in (params.baseline, params.candidate)]


def _validate_sides(params: VersusParams, resolver: ModelResolver) -> None:
    model_keys = {resolver.get_key(model) for model in get_side_models(params).values()}
    if (
        params.baseline == params.candidate
        and len(model_keys) == 1
        and params.baseline_metadata == params.candidate_metadata
    ):
        raise FieldError("candidate", "is the same as the baseline; specify a version or a model for each side")


def _require_harnesses(workspace: Workspace, params: VersusParams) -> None:
    for selector in (params.baseline, params.candidate):
        harness_id, version = split_version(selector)
        runs = workspace.scorecards.filter(harness_id=harness_id, **{"harness_version": version} if version else {})
        if not runs.exists():
            raise NotFoundError(f"harness {selector} has no run")


def _compare_dataset(
    workspace: Workspace, entry: SuiteEntry, params: VersusParams, *, is_requested: bool
) -> _Collected:
    scope, sides = _load_sides(workspace, entry, params)
    if not sides:
        reason = "neither side has a run on this dataset" if scope.config.id else scope.empty_reason or ""
        unmatched = [UnmatchedEntry(dataset=entry.id, reason=reason)] if is_requested else []
        return _Collected(unmatched=unmatched, hidden_run_count=scope.hidden_run_count)
    matching = _load_matching(scope, sides, params)
    if matching.pairs and not (params.metric or entry.metric):
        metric = select_case_metric(matching.pairs[0][0].pool.summary, scope.metric)
        if metric != scope.metric:
            scope = replace(scope, metric=metric)
            matching = _load_matching(scope, sides, params)
    collected = _compare_pairs(entry, scope, matching.pairs, params) if matching.pairs else _Collected()
    collected.hidden_run_count = scope.hidden_run_count
    collected.unmatched = [
        UnmatchedEntry(
            dataset=entry.id,
            reason=reason,
            side=side,
            harness=row.group.harness,
            model=_get_model(row),
            system=row.group.is_multi_model,
        )
        for side, row, reason in matching.unmatched
    ]
    return collected


def _load_matching(scope: DatasetScope, sides: dict[int, Side], params: VersusParams) -> Matching:
    # A pool is one leaderboard row, so it never mixes harness versions.
    get_key = attrgetter("row_key") if params.window == "mean" else get_configuration
    selection = select_runs(scope, params.window, lambda group: (sides[group.id], get_key(group)), prefer_attempts=True)
    ignore_model = bool(params.baseline_model or params.candidate_model)
    return match_entries(selection.entries, sides, scope.metric, ignore_model=ignore_model)


def _load_sides(workspace: Workspace, entry: SuiteEntry, params: VersusParams) -> tuple[DatasetScope, dict[int, Side]]:
    """Return a scope of only the sides' groups, and the side of each.

    If a side lacks the leaderboard's default version or metric, use the newest that both have, as compare would.
    """
    metric = params.metric or entry.metric
    dataset_params = DatasetParams(
        entry.id,
        entry.version,
        metric,
        model=params.model,
        judge_model=params.judge_model,
        systems="include",
        harness=_list_harness_ids(params),
    )
    scope = load_scope(workspace, dataset_params)
    resolver = scope.resolver
    sides = assign_sides(scope.groups, params, resolver)
    if not entry.version and len(set(sides.values())) < len(OTHER_SIDE):
        all_sides = assign_sides(scope.all_groups, params, resolver)
        versions = [(group.dataset_version, all_sides[group.id]) for group in scope.all_groups if group.id in all_sides]
        shared_versions = [version for version, side in versions if (version, OTHER_SIDE[side]) in versions]
        if shared_versions:
            dataset_params = structs.replace(dataset_params, dataset_version=shared_versions[-1])
            scope = load_scope(workspace, dataset_params)
            sides = assign_sides(scope.groups, params, resolver)
    groups = [group for group in scope.groups if group.id in sides]
    baseline_groups = [group for group in groups if sides[group.id] == "baseline"]
    if not metric and baseline_groups and not any(scope.metric in parse_json(item.metrics) for item in baseline_groups):
        return replace(scope, groups=groups, metric=baseline_groups[-1].headline or None), sides
    return replace(scope, groups=groups), sides


def _compare_pairs(
    entry: SuiteEntry, scope: DatasetScope, pairs: Sequence[tuple[RowSelection, RowSelection]], params: VersusParams
) -> _Collected:
    pools, directions = [row.pool for pair in pairs for row in pair], scope.config.directions
    summaries = [pool.find_metric(scope.metric) for pool in pools if pool.runs_with_attempts]
    spec = orient_spec(ScoreSpec.from_summaries(scope.metric, summaries, directions), entry)
    runs = [run for pool in pools for run in (pool.runs[-1:] if pool.case_means else pool.runs)]
    matrix = load_score_matrix(runs, [spec.metric], extra_blobs=[INPUTS_BLOB])
    case_ids, stacked = stack_case_means(pools, matrix, spec)
    case_means = list(map(CaseMeans, stacked.means, stacked.trial_counts, strict=True))
    cells, paired_scores = [], []
    for (baseline, candidate), before, after in zip(pairs, case_means[::2], case_means[1::2], strict=True):
        case_counts = (baseline.pool.case_count, candidate.pool.case_count)
        result = compare_scores(before, after, case_counts, spec, parse_margin(params.margin, spec))
        if reason := (
            find_unusable_reason("baseline", baseline.pool, spec.metric)
            or find_unusable_reason("candidate", candidate.pool, spec.metric)
            or describe_changed_inputs(matrix, [baseline.pool.newest_run, candidate.pool.newest_run])
        ):
            result.verdict, result.reason = "not_comparable", reason
        paired_scores.append(PairedScores(case_ids, before, after, result))
        cells.append(
            VersusCell(
                **get_difference_fields(result, spec),
                dataset=entry.id,
                dataset_version=candidate.group.dataset_version,
                model=_get_model(candidate),
                same_model=baseline.group.model_key == candidate.group.model_key,
                baseline=_build_side(baseline),
                candidate=_build_side(candidate),
                usd=build_metric_delta("usd", baseline.pool, candidate.pool, directions),
                unscored_cases=int((before.trial_counts > 0).sum()) - result.shared_case_count,
                confounds=[],
            )
        )
    extreme_means = list_extreme_means(load_version_aggregates(scope, spec))
    return _Collected([combine_cells(entry, spec, paired_scores, params.margin, extreme_means)], cells)


def _add_confounds(workspace: Workspace, cells: Sequence[VersusCell], resolver: ModelResolver) -> None:
    """Compare each side's newest run. One query reads those of all cells."""
    run_ids = [side.scorecard_ids[-1] for cell in cells for side in (cell.baseline, cell.candidate)]
    runs: dict[UUID, RunResponse] = {
        run.uuid: to_run_response(run) for run in load_scorecards_by_uuid(workspace, run_ids)
    }
    for cell in cells:
        baseline, candidate = ([runs[side.scorecard_ids[-1]]] for side in (cell.baseline, cell.candidate))
        cell.confounds = list_confounds(baseline, candidate, resolver)


def _get_model(row: RowSelection) -> str | None:
    return None if row.group.is_multi_model else row.pool.newest_run.primary_model


def _build_side(row: RowSelection) -> VersusSide:
    return VersusSide(
        harness=row.group.harness,
        model=_get_model(row),
        system=row.group.is_multi_model,
        scorecard_ids=[run.uuid for run in row.pool.runs],
    )
