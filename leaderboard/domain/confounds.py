"""How runs differ apart from their scores: what was changed on purpose, and what should have been held constant."""

from collections.abc import Callable, Iterable, Sequence

from leaderboard.schemas.comparison import FieldDifference
from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.statistics import has_min_coverage
from scorecards.schemas.runs import RunResponse, RunStatus

type FieldGetter = Callable[[RunResponse], str | None]

_IDENTITY_FIELDS: dict[str, FieldGetter] = {
    "harness": lambda run: run.harness.id,
    "version": lambda run: run.harness.version,
    "variant": lambda run: run.harness.variant,
    "model": lambda run: run.model,
}
_BUILT_IN_CONTROLS: dict[str, FieldGetter] = {
    "orchestrator": lambda run: run.orchestrator,
    "judgeModel": lambda run: run.judge_model,
}


def get_control_getter(name: str) -> FieldGetter:
    """An experiment can also hold an identity field constant. A run's own control of that name takes precedence."""
    if name in _BUILT_IN_CONTROLS:
        return _BUILT_IN_CONTROLS[name]
    get_identity = _IDENTITY_FIELDS.get(name, lambda run: None)
    return lambda run: run.controls.get(name, get_identity(run))


def list_unknown_controls(names: Iterable[str], runs: Sequence[RunResponse]) -> list[str]:
    known_names = {*_BUILT_IN_CONTROLS, *_IDENTITY_FIELDS, *(name for run in runs for name in run.controls)}
    return [name for name in names if name not in known_names] if runs else []


def normalize_field_value(field: str, value: str | None, resolver: ModelResolver) -> str | None:
    """Map the spellings of one model to the same value."""
    return resolver.get_key(value) if field in ("model", "judgeModel") else value


def list_identity_changes(
    baseline: Sequence[RunResponse], candidate: Sequence[RunResponse], resolver: ModelResolver
) -> list[FieldDifference]:
    return _list_differences(baseline, candidate, _IDENTITY_FIELDS, resolver, include_within_side=False)


def list_confounds(
    baseline: Sequence[RunResponse], candidate: Sequence[RunResponse], resolver: ModelResolver
) -> list[FieldDifference]:
    names = [*_BUILT_IN_CONTROLS, *sorted({name for run in (*baseline, *candidate) for name in run.controls})]
    getters = {name: get_control_getter(name) for name in names}
    return _list_differences(baseline, candidate, getters, resolver, include_within_side=True)


def _list_differences(
    baseline: Sequence[RunResponse],
    candidate: Sequence[RunResponse],
    getters: dict[str, FieldGetter],
    resolver: ModelResolver,
    *,
    include_within_side: bool,
) -> list[FieldDifference]:
    differences = []
    for field, get_value in getters.items():
        before, after = (
            {normalize_field_value(field, value, resolver): value for value in map(get_value, runs)}
            for runs in (baseline, candidate)
        )
        if before.keys() != after.keys() or (include_within_side and len(before) > 1):
            differences.append(
                FieldDifference(field=field, baseline=_join_values(before), candidate=_join_values(after))
            )
    return differences


def _join_values(values: dict[str | None, str | None]) -> str | None:
    return ", ".join(sorted(value or "none" for value in values.values())) if any(values.values()) else None


def find_closest_baseline(
    candidate: RunResponse, newest_first: Sequence[RunResponse], resolver: ModelResolver, subset_size: int = 0
) -> RunResponse:
    """Return the newest run that best matches `candidate`, so that a change of model cannot hide a regression.

    With `subset_size`, only that many cases are compared, so any run with at least as many is large enough.
    """

    case_count = candidate.cases
    if candidate.stopped_early or candidate.status == RunStatus.RUNNING:  # use the size of the full run
        case_count = candidate.dataset.size or max(run.cases for run in newest_first)

    def compute_similarity(run: RunResponse) -> tuple[bool, ...]:
        if subset_size:
            has_similar_size = has_min_coverage(run.cases, subset_size)
        else:
            has_similar_size = has_min_coverage(min(run.cases, case_count), max(run.cases, case_count))
        return (
            not run.stopped_early,
            run.dataset.version == candidate.dataset.version and has_similar_size and not run.summary_only,
            run.harness.id == candidate.harness.id,
            resolver.get_key(run.model) == resolver.get_key(candidate.model),
            run.harness.variant == candidate.harness.variant,
        )

    return max(newest_first, key=compute_similarity)
