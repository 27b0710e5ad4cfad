"""Estimates how much the harness and the model each move a dataset's score."""

from collections import Counter
from collections.abc import Collection, Mapping
from operator import attrgetter

from everdict.core.errors import FieldError
from everdict.core.utils import get_most_common
from everdict.workspaces.models import Workspace
from leaderboard.domain.effects import CellKey, EffectsFit, Estimate, find_largest_connected_set, fit_effects
from leaderboard.domain.ranking import RowSelection
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import GroupSummary, format_configuration, select_model_names
from leaderboard.schemas.effects import (
    Effect,
    EffectsCell,
    EffectsParams,
    EffectsReference,
    EffectsResponse,
    ExcludedPairCounts,
    HarnessEffect,
    UntestedPair,
)
from leaderboard.storage.runs import load_score_matrix
from leaderboard.storage.scope import load_scope
from leaderboard.storage.selection import select_runs
from scorecards.domain.model_ids import ModelResolver
from scorecards.services.rescoring import read_current_scores

MAX_UNTESTED_PAIRS = 10

_MAX_LISTED_NAMES = 12


def get_effects(workspace: Workspace, params: EffectsParams) -> EffectsResponse:
    with read_current_scores(workspace):
        return build_effects(load_scope(workspace, params), params)


def build_effects(scope: DatasetScope, params: EffectsParams) -> EffectsResponse:
    """For callers that also need the scope. Call it in the snapshot that loaded `scope`."""
    selection = select_runs(scope, "latest", attrgetter("pair_key"), prefer_attempts=True)
    spec, reasons = selection.spec, [_find_exclusion_reason(entry, selection.spec) for entry in selection.entries]
    entries = {
        _get_cell_key(entry.group): entry
        for entry, reason in zip(selection.entries, reasons, strict=True)
        if not reason
    }
    model_names = {
        key: name or key
        for key, name in select_model_names((item.group, item.pool.newest_run) for item in selection.entries).items()
    }
    response = EffectsResponse(
        dataset=params.dataset,
        dataset_version=scope.version,
        metric=spec.metric,
        scale=spec.scale,
        lower_is_better=spec.lower_is_better,
        excluded=selection.excluded,
        excluded_cases=scope.excluded_case_count,
        excluded_pairs=ExcludedPairCounts(**Counter(filter(None, reasons))),
    )
    connected = find_largest_connected_set(entries)
    for key, entry in sorted(entries.items()):
        cells = response.cells if key in connected else response.unconnected
        cells.append(_build_cell(entry, model_names[key.model], spec))
    if not connected:
        response.empty_reason = scope.empty_reason or "No pair has a complete run with attempts and a known model."
        return response

    keys = sorted(connected)
    runs = [entries[key].pool.newest_run for key in keys]
    case_means = load_score_matrix(runs, [spec.metric]).compute_pool_means([[run] for run in runs], spec)
    reference = _select_reference(keys, params, scope.resolver)
    fit = fit_effects(keys, case_means.means, reference)
    response.reference = EffectsReference(harness=reference.harness, model=reference.model)
    response.intercept, response.residual, response.cell_count = fit.intercept, fit.residual, len(keys)
    for harness, (effect, interval) in _sort_best_first(fit.harnesses, spec):
        versions = [entries[key].group.harness_version for key in keys if key.harness == harness]
        response.harnesses.append(
            HarnessEffect(
                id=harness,
                name=harness,
                effect=effect,
                interval=interval,
                cell_count=len(versions),
                versions=sorted(set(versions)),
            )
        )
    cell_counts = Counter(key.model for key in keys)
    response.models = [
        Effect(id=model, name=model_names[model], effect=effect, interval=interval, cell_count=cell_counts[model])
        for model, (effect, interval) in _sort_best_first(fit.models, spec)
    ]
    response.untested = _predict_untested_pairs(fit, scope, spec)
    return response


def _get_cell_key(group: GroupSummary) -> CellKey:
    return CellKey(format_configuration(group.harness_id, group.variant), group.model_key)


def _find_exclusion_reason(entry: RowSelection, spec: ScoreSpec) -> str | None:
    """Return a field name of `ExcludedPairCounts`, or None if the entry is a cell."""
    summary = entry.pool.find_metric(spec.metric)
    if entry.group.is_multi_model or not entry.group.model_key:
        return "unknown_model"
    if entry.pool.newest_run.summary_only or (summary and summary.run_level):
        return "summary_only"
    if summary is None or summary.get_score(spec.scale) is None:
        return "unscored"
    return "partial" if entry.is_partial else None


def _build_cell(entry: RowSelection, model: str, spec: ScoreSpec) -> EffectsCell:
    summary = entry.pool.find_metric(spec.metric)
    score = summary.get_score(spec.scale) if summary else None
    assert score is not None
    return EffectsCell(harness=entry.group.harness, model=model, score=score, scorecard_id=entry.pool.newest_run.uuid)


def _select_reference(keys: list[CellKey], params: EffectsParams, resolver: ModelResolver) -> CellKey:
    harnesses, models = [key.harness for key in keys], [key.model for key in keys]
    if params.reference_harness:
        harnesses = _require_match("referenceHarness", {params.reference_harness} & set(harnesses), harnesses)
    if params.reference_model:
        exact_keys = {resolver.get_key(params.reference_model)} & set(models)
        matches = exact_keys or resolver.select_keys([params.reference_model], models)
        models = _require_match("referenceModel", matches, models)
    return CellKey(get_most_common(harnesses) or "", get_most_common(models) or "")


def _require_match(field: str, matches: Collection[str], names: list[str]) -> list[str]:
    if len(matches) != 1:
        options = sorted(matches or set(names))
        listed = ", ".join(options[:_MAX_LISTED_NAMES]) + (", …" if len(options) > _MAX_LISTED_NAMES else "")
        raise FieldError(field, f"must be one of those in the fit: {listed}")
    return list(matches)


def _sort_best_first(effects: Mapping[str, Estimate], spec: ScoreSpec) -> list[tuple[str, Estimate]]:
    return sorted(effects.items(), key=lambda item: -spec.sign * item[1].value)


def _predict_untested_pairs(fit: EffectsFit, scope: DatasetScope, spec: ScoreSpec) -> list[UntestedPair]:
    def clip_score(score: float) -> float:
        return min(max(score, 0.0), 1.0) if spec.scale == "passRate" else score

    tested = {_get_cell_key(group) for group in scope.version_groups if not group.is_multi_model}
    return [
        UntestedPair(
            harness=key.harness,
            model=key.model,
            predicted=clip_score(score),
            interval=(clip_score(interval[0]), clip_score(interval[1])) if interval else None,
        )
        for key, (score, interval) in fit.predict_best_cells(tested, spec.sign, MAX_UNTESTED_PAIRS).items()
    ]
