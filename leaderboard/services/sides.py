"""Resolves the two sides of a comparison, each given as scorecard ids or as a `harness[@version]` selector."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Max, QuerySet

from everdict.core.errors import FieldError, InvalidInputError, NotFoundError
from everdict.core.utils import split_version
from everdict.workspaces.models import Workspace
from leaderboard.domain.confounds import find_closest_baseline
from leaderboard.domain.summaries import format_configuration, get_recency_key
from leaderboard.schemas.common import NO_VARIANT, DatasetParams
from leaderboard.schemas.comparison import MAX_POOLED_RUNS, ComparisonParams
from leaderboard.storage.runs import load_scorecards_by_uuid
from leaderboard.storage.scope import load_scope
from scorecards.domain.model_ids import UNKNOWN_MODEL
from scorecards.filters import filter_by_metadata
from scorecards.models import RunGroup, Scorecard
from scorecards.schemas.runs import RunStatus
from scorecards.storage.model_settings import load_model_resolver
from scorecards.storage.runs import ScorecardValues, load_scorecard_values, to_run_response

MAX_SEARCHED_RUNS = 200
_MAX_LISTED_CONFIGURATIONS = 12

type Configuration = tuple[str, str]  # (model key, variant)


@dataclass
class Sides:
    baseline: list[ScorecardValues]  # oldest first
    candidate: list[ScorecardValues]
    unfinished_candidate: ScorecardValues | None  # the candidate's newest run, if it failed or is running
    other_candidate_pairs: list[str] = field(default_factory=list)  # matched by its selector, and not selected
    other_baseline_pairs: list[str] = field(default_factory=list)


def resolve_all_sides(workspace: Workspace, params: ComparisonParams) -> list[Sides]:
    """Return the sides of each configuration that two selectors have in common, where `resolve_sides` needs one."""
    baseline, candidate = (_Selector(workspace, side, params) for side in ("baseline", "candidate"))
    shared = sorted(baseline.configurations & candidate.configurations)
    if len(shared) < 2:
        return [resolve_sides(workspace, params)]
    return [resolve_sides(workspace, params, configuration) for configuration in shared]


def resolve_sides(
    workspace: Workspace,
    params: ComparisonParams,
    configuration: Configuration | None = None,
    candidate_run: ScorecardValues | None = None,
) -> Sides:
    """`candidate_run` replaces the stored run whose id is `params.candidate`."""
    texts = {"baseline": params.baseline, "candidate": params.candidate}
    selected = _load_sides_by_id(workspace, {side: _parse_side(side, text, params) for side, text in texts.items()})
    if candidate_run:
        selected["candidate"] = [candidate_run]
    for side in selected:
        if getattr(params, f"{side}_metadata"):
            raise FieldError(f"{side}Metadata", f"applies to a {side} that is named by harness, and not by id")
    if len(selected) == len(texts):
        candidate = selected["candidate"]
        return Sides(selected["baseline"], candidate, next((run for run in candidate if not run.group_id), None))

    selectors = {side: _Selector(workspace, side, params) for side in texts if side not in selected}
    configurations = {side: selector.configurations for side, selector in selectors.items()}
    configurations |= {side: {(run.model_key, run.variant) for run in runs} for side, runs in selected.items()}
    configuration = configuration or _select_shared_configuration(configurations, selectors)
    if "candidate" in selected:
        candidate, newest_candidate = selected["candidate"], selected["candidate"][-1]
    else:
        newest_candidate = selectors["candidate"].get_newest_run(configuration)
        candidate = selectors["candidate"].list_succeeded_runs(configuration, 1) or [newest_candidate]
    baseline = selected.get("baseline") or [selectors["baseline"].get_closest_run(candidate[-1], configuration)]
    unfinished = None if newest_candidate.status == RunStatus.SUCCEEDED else newest_candidate
    if baseline == candidate and not unfinished:
        raise InvalidInputError(f"both sides select run {baseline[-1].uuid}; specify a version for each side")
    other_configurations = configurations["candidate"] - configurations["baseline"] if configuration else set()
    other_pairs = [format_configuration(*item) for item in sorted(other_configurations) if "candidate" in selectors]
    baseline_only = configurations["baseline"] - configurations["candidate"] if configuration else set()
    return Sides(
        baseline, candidate, unfinished, other_pairs, [format_configuration(*item) for item in sorted(baseline_only)]
    )


def list_other_unfinished_runs(
    workspace: Workspace, params: ComparisonParams, all_sides: Sequence[Sides]
) -> list[ScorecardValues]:
    """Return the candidate's failed and running runs whose model or variant is in none of `all_sides`.

    Such a run counts if the baseline ran its configuration, or if it is the candidate's newest run.
    """
    if _parse_side("candidate", params.candidate, params):
        return []
    candidate = _Selector(workspace, "candidate", params)
    if not (unfinished_runs := candidate.list_unfinished_runs()):
        return []
    baseline_configurations = {(run.model_key, run.variant) for sides in all_sides for run in sides.baseline}
    if not _parse_side("baseline", params.baseline, params):
        baseline_configurations = _Selector(workspace, "baseline", params).configurations
    newest_run, reported_runs = candidate.get_newest_run(None), [sides.unfinished_candidate for sides in all_sides]
    return [
        run
        for run in unfinished_runs
        if run not in reported_runs
        and (run == newest_run or any(candidate.could_match(run, item) for item in baseline_configurations))
    ]


def get_side_run(workspace: Workspace, side: str, params: ComparisonParams) -> tuple[UUID, bool]:
    """Return the last listed run of one side, or else the newest that it selects, and whether it is a selector."""
    if run_ids := _parse_side(side, getattr(params, side), params):
        return run_ids[-1], False
    selector = _Selector(workspace, side, params)
    return (selector.list_succeeded_runs(None, 1) or [selector.get_newest_run(None)])[0].uuid, True


def parse_side_ids(side: str, text: str) -> list[UUID]:
    items = text.split(",")
    if len(items) > MAX_POOLED_RUNS:
        raise FieldError(side, f"exceeds the limit of {MAX_POOLED_RUNS:,} pooled runs")
    try:
        return list(dict.fromkeys(UUID(item.strip()) for item in items))
    except ValueError:
        raise FieldError(side, "must be a scorecard id, comma-separated ids, or a harness with `dataset`") from None


def _parse_side(side: str, text: str, params: ComparisonParams) -> list[UUID]:
    """Return no ids for a selector."""
    try:
        return parse_side_ids(side, text)
    except FieldError:
        if params.dataset and text.isprintable():
            return []
        raise


def _load_sides_by_id(workspace: Workspace, ids_by_side: dict[str, list[UUID]]) -> dict[str, list[ScorecardValues]]:
    all_ids = dict.fromkeys(run_id for run_ids in ids_by_side.values() for run_id in run_ids)
    scorecards = {scorecard.uuid: scorecard for scorecard in load_scorecards_by_uuid(workspace, all_ids)}
    if missing_ids := [run_id for run_id in all_ids if run_id not in scorecards]:
        raise NotFoundError(f"scorecard {missing_ids[0]} not found", id=str(missing_ids[0]))
    return {
        side: sorted((scorecards[run_id] for run_id in run_ids), key=get_recency_key)
        for side, run_ids in ids_by_side.items()
        if run_ids
    }


class _Selector:
    def __init__(self, workspace: Workspace, side: str, params: ComparisonParams) -> None:
        self.workspace, self.side, self.params, self.resolver = workspace, side, params, load_model_resolver(workspace)
        self.text: str = getattr(params, side)
        self.metadata: list[str] = getattr(params, f"{side}_metadata")
        self.dataset, dataset_version = split_version(params.dataset or "")
        harness_id, harness_version = split_version(self.text)
        filters = {
            "dataset_version": dataset_version,
            "harness_id": harness_id,
            "harness_version": harness_version,
            "variant": params.variant,
        }
        self.filters: dict[str, object] = {name: value for name, value in filters.items() if value}
        if params.variant == NO_VARIANT:
            self.filters["variant"] = ""
        groups = RunGroup.objects.filter(dataset__workspace=workspace, dataset__name=self.dataset, **self.filters)
        matches = self._filter_runs().filter(status=RunStatus.SUCCEEDED).order_by() if self.metadata else groups
        rows = set(matches.values_list("model_key", "variant", "hidden").distinct())
        # A hidden run may be a pull request's or a known bad one, so it is a baseline only if there is no other.
        if side == "baseline" and not all(hidden for *_, hidden in rows):
            self.filters["hidden"] = False
            rows = {row for row in rows if not row[-1]}
        self.configurations = {(key, variant) for key, variant, _ in rows}
        if params.model:
            keys = self.resolver.select_keys([params.model], {key for key, _ in self.configurations})
            self.configurations = {(key, variant) for key, variant in self.configurations if key in keys}

    def get_newest_run(self, configuration: Configuration | None) -> ScorecardValues:
        """Return the newest run in any status. An unfinished run may have no model yet, or only a declared one."""
        runs, model = self._filter_runs(), self.params.model
        if configuration:
            runs, model = runs.filter(variant=configuration[1]), configuration[0] or UNKNOWN_MODEL
        for run in load_scorecard_values(runs[: MAX_SEARCHED_RUNS if model else 1]):
            if self._could_match_model(run, model):
                return run
        return self._require_runs(self.list_succeeded_runs(configuration, 1))[0]

    def list_unfinished_runs(self) -> list[ScorecardValues]:
        """Return each configuration's newest run that failed or is running, unless a later one succeeded."""
        runs = load_scorecard_values(self._filter_runs().exclude(status=RunStatus.SUCCEEDED)[:MAX_SEARCHED_RUNS])
        succeeded = self._filter_runs().filter(status=RunStatus.SUCCEEDED).order_by()
        successes = succeeded.values_list("model_key", "variant").annotate(Max("created_at"))
        newest_runs: dict[Configuration, ScorecardValues] = {}
        for run in runs:
            is_superseded = any(
                created_at >= run.created_at and self.could_match(run, (key, variant))
                for key, variant, created_at in successes
            )
            if not is_superseded and self._could_match_model(run, self.params.model):
                newest_runs.setdefault((self._get_model_key(run), run.variant), run)
        return list(newest_runs.values())

    def could_match(self, run: ScorecardValues, configuration: Configuration) -> bool:
        return run.variant == configuration[1] and self._could_match_model(run, configuration[0] or UNKNOWN_MODEL)

    def list_succeeded_runs(self, configuration: Configuration | None, limit: int) -> list[ScorecardValues]:
        """Return the newest first."""
        runs = self._filter_runs().filter(status=RunStatus.SUCCEEDED)
        if configuration:
            runs = runs.filter(model_key=configuration[0], variant=configuration[1])
        elif self.params.model:
            runs = runs.filter(model_key__in={key for key, _ in self.configurations})
        return load_scorecard_values(runs[:limit])

    def get_closest_run(self, candidate: ScorecardValues, configuration: Configuration | None) -> ScorecardValues:
        runs = self._require_runs(self.list_succeeded_runs(configuration, MAX_SEARCHED_RUNS))
        responses = [to_run_response(run) for run in runs]
        closest = find_closest_baseline(to_run_response(candidate), responses, self.resolver, len(self.params.case))
        return runs[responses.index(closest)]

    def _could_match_model(self, run: ScorecardValues, model: str | None) -> bool:
        return not model or self.resolver.could_match(model, self._get_model_key(run), is_finished=bool(run.group_id))

    def _get_model_key(self, run: ScorecardValues) -> str:
        return run.model_key or self.resolver.get_key(run.declared_model)

    def _filter_runs(self) -> QuerySet[Scorecard]:
        # Includes staged runs: a replacement that is still running is the candidate's newest run.
        runs = self.workspace.scorecards.filter(dataset=self.dataset, **self.filters).order_by("-created_at", "-pk")
        return filter_by_metadata(runs, f"{self.side}Metadata", self.metadata)

    def _require_runs(self, runs: list[ScorecardValues]) -> list[ScorecardValues]:
        if not runs:
            if not self.workspace.datasets.filter(name=self.dataset).exists():
                raise NotFoundError(load_scope(self.workspace, DatasetParams(self.dataset)).empty_reason or "")
            name = f"{self.text} with {', '.join(self.metadata)}" if self.metadata else self.text
            raise NotFoundError(f"{name} has no run that succeeded on {self.params.dataset}", side=self.side)
        return runs


def _select_shared_configuration(
    configurations: dict[str, set[Configuration]], selectors: dict[str, _Selector]
) -> Configuration | None:
    """Return None if no selector is ambiguous. Otherwise the sides must have exactly one configuration in common."""
    ambiguous_sides = [side for side in selectors if len(configurations[side]) > 1]
    if not ambiguous_sides or not all(configurations.values()):
        return None
    shared = configurations["baseline"] & configurations["candidate"]
    if len(shared) == 1:
        return shared.pop()
    side = ambiguous_sides[0]
    labels = [format_configuration(*configuration) for configuration in sorted(configurations[side])]
    listed = ", ".join(labels[:_MAX_LISTED_CONFIGURATIONS]) + (
        ", …" if len(labels) > _MAX_LISTED_CONFIGURATIONS else ""
    )
    reason = f"{selectors[side].text} matches several models or variants: {listed}; specify the model or the variant"
    raise FieldError(side, f"{reason}, or use scorecard ids", matches=labels)
