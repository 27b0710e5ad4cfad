"""The scope of a query on a dataset: the version, the metric, the selected groups, and which runs are partial."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_high

from everdict.core.serialization import parse_json
from everdict.core.utils import get_most_common
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.summaries import GroupSummary, RunSummary
from leaderboard.schemas.common import ALL_VERSIONS, DatasetParams, ExcludedCounts, Window
from scorecards.domain.aggregates import MetricAggregate
from scorecards.domain.dataset_rules import Directions
from scorecards.domain.model_ids import ModelResolver
from scorecards.domain.statistics import has_min_coverage
from scorecards.schemas.ingest import DERIVED_METRICS
from scorecards.schemas.runs import Scale


@dataclass(frozen=True)
class DatasetConfig:
    id: int | None  # None if the dataset does not exist
    pinned_version: str
    directions: Directions
    roster_sizes: dict[str, int]  # by version
    similar_names: Sequence[str] = ()  # if it does not exist
    excluded_counts: Mapping[str, int] = field(default_factory=dict)  # of cases, by version; `roster_sizes` omits them


@dataclass(frozen=True)
class DatasetScope:
    config: DatasetConfig
    version: str | None
    versions: list[str]
    metric: str | None
    metrics: list[str]
    all_groups: list[GroupSummary]
    version_groups: list[GroupSummary]  # all groups of `version`, oldest first
    groups: list[GroupSummary]  # those that the filters select, oldest first
    median_case_counts: dict[str, int]  # by version
    multi_model_run_count: int  # excluded from `groups`
    other_version_run_count: int  # excluded from `groups`
    hidden_run_count: int  # excluded from all of the lists of groups
    resolver: ModelResolver
    empty_reason: str | None  # which filter or setting left `groups` empty

    @property
    def excluded_case_count(self) -> int:
        return sum(count for name, count in self.config.excluded_counts.items() if self.version in (name, ALL_VERSIONS))

    def is_partial(self, group: GroupSummary, dataset_size: int | None, scored_count: int, summary_only: bool) -> bool:
        """`dataset_size` is the size that the run declared. A total that includes excluded cases cannot be ranked."""
        version = group.dataset_version
        if excluded_count := self.config.excluded_counts.get(version, 0):
            if summary_only:
                return True
            dataset_size = dataset_size and max(dataset_size - excluded_count, 1)
        expected_count = self.config.roster_sizes.get(version) or dataset_size or self.median_case_counts[version]
        return not has_min_coverage(scored_count, expected_count)

    def build_cache_key(self, groups: Sequence[GroupSummary]) -> Hashable:
        """Return a key that changes with the runs of `groups`, and with the case counts that make a run partial."""
        versions = sorted({group.dataset_version for group in groups})
        sizes = tuple(
            (self.config.roster_sizes.get(name), self.median_case_counts[name], self.config.excluded_counts.get(name))
            for name in versions
        )
        return sizes, tuple((group.id, group.revision) for group in groups)

    def is_partial_run(self, group: GroupSummary, run: RunSummary, scale: Scale) -> bool:
        """A run without the metric is classified by the cases that it attempted."""
        summary = run.find_metric(self.metric)
        scored_count = summary.get_case_count(scale) if summary else run.case_count
        return run.stopped_early or self.is_partial(group, run.dataset_size, scored_count, run.summary_only)

    def list_row_groups(self, group_id: int | None) -> list[GroupSummary]:
        """Return the groups in the same row as `group_id`, or none if that group is of another version."""
        row_keys = {group.row_key for group in self.version_groups if group.id == group_id}
        return [group for group in self.version_groups if group.row_key in row_keys] if row_keys else []

    def build_excluded_counts(self, partial_run_count: int) -> ExcludedCounts:
        return ExcludedCounts(
            systems=self.multi_model_run_count,
            other_versions=self.other_version_run_count,
            partial=partial_run_count,
            hidden=self.hidden_run_count,
        )


@dataclass(slots=True)
class RowCandidate:
    """A row before its runs are read: its groups, oldest first, and their aggregates for the scope's metric."""

    groups: list[GroupSummary] = field(default_factory=list)
    complete: list[MetricAggregate] = field(default_factory=list)
    partial: list[MetricAggregate] = field(default_factory=list)

    @property
    def eligible(self) -> list[MetricAggregate]:
        """Partial runs represent a row only if it has no complete run."""
        return self.complete or self.partial

    @property
    def scored(self) -> list[MetricAggregate]:
        """The eligible runs, without those that have no case on the roster."""
        return [aggregate for aggregate in self.eligible if aggregate.scored_case_count]

    @property
    def superseded_run_count(self) -> int:
        return sum(aggregate.run_count for aggregate in self.partial) if self.complete else 0

    def list_scale_sources(self, window: Window) -> list[MetricAggregate]:
        """Return the aggregates of the runs that `window` could show for this row."""
        scored = self.scored
        if window == "latest":
            return [max(scored, key=lambda aggregate: aggregate.newest)] if scored else []
        if window == "best":
            return [aggregate for aggregate in scored if aggregate.has_pass_rate] or scored
        return [aggregate for aggregate in scored if not aggregate.summary_only] or scored


def build_row_candidates[K: Hashable](
    scope: DatasetScope,
    aggregates: Mapping[int, Sequence[MetricAggregate]],
    get_row_key: Callable[[GroupSummary], K],
    window: Window,
) -> tuple[dict[K, RowCandidate], ScoreSpec]:
    """Merge the scope's groups into rows, and choose the scale that they share. `aggregates` is by group id.

    Which runs are complete depends on the scale, so the pass rate is tried first.
    """
    candidates = _classify_aggregates(scope, aggregates, get_row_key, "passRate")
    sources = (source for candidate in candidates.values() for source in candidate.list_scale_sources(window))
    spec = ScoreSpec.from_summaries(scope.metric, sources, scope.config.directions)
    if spec.scale == "mean" and any(item.value_only_case_count for items in aggregates.values() for item in items):
        candidates = _classify_aggregates(scope, aggregates, get_row_key, "mean")
    return candidates, spec


def _classify_aggregates[K: Hashable](
    scope: DatasetScope,
    aggregates: Mapping[int, Sequence[MetricAggregate]],
    get_row_key: Callable[[GroupSummary], K],
    scale: Scale,
) -> dict[K, RowCandidate]:
    candidates: defaultdict[K, RowCandidate] = defaultdict(RowCandidate)
    for group in scope.groups:
        candidate = candidates[get_row_key(group)]
        candidate.groups.append(group)
        for aggregate in aggregates.get(group.id, ()):
            is_partial = aggregate.stopped_early or scope.is_partial(
                group, aggregate.dataset_size, aggregate.get_case_count(scale), aggregate.summary_only
            )
            (candidate.partial if is_partial else candidate.complete).append(aggregate)
    return candidates


def build_scope(
    config: DatasetConfig, groups: list[GroupSummary], params: DatasetParams, resolver: ModelResolver
) -> DatasetScope:
    """`groups` are all groups of the dataset, oldest first."""
    hidden_groups = [group for group in groups if group.hidden]
    groups = [group for group in groups if not group.hidden] if hidden_groups else groups
    groups_by_version: defaultdict[str, list[GroupSummary]] = defaultdict(list)
    for group in groups:
        groups_by_version[group.dataset_version].append(group)
    version = params.dataset_version or config.pinned_version or _select_default_version(groups_by_version)
    version_groups = groups if version == ALL_VERSIONS else groups_by_version.get(version or "", [])
    metrics = sorted({metric for text in {group.metrics for group in version_groups} for metric in parse_json(text)})

    selected, multi_model_run_count, other_version_run_count = [], 0, 0
    matching_groups = groups
    for matches in _build_filters(groups, params, resolver).values():
        matching_groups = list(filter(matches, matching_groups))
    for matches in _build_filters(hidden_groups, params, resolver).values():
        hidden_groups = list(filter(matches, hidden_groups))
    for group in matching_groups:
        if version not in (ALL_VERSIONS, group.dataset_version):
            other_version_run_count += group.run_count
        elif group.is_multi_model and params.systems == "exclude":
            multi_model_run_count += group.run_count
        else:
            selected.append(group)
    return DatasetScope(
        config=config,
        version=version,
        versions=sorted(groups_by_version),
        metric=params.metric or _select_default_metric(version_groups, metrics),
        metrics=metrics,
        all_groups=groups,
        version_groups=version_groups,
        groups=selected,
        median_case_counts={name: _compute_median_case_count(items) for name, items in groups_by_version.items()},
        multi_model_run_count=multi_model_run_count,
        other_version_run_count=other_version_run_count,
        hidden_run_count=sum(
            group.run_count for group in hidden_groups if version in (None, ALL_VERSIONS, group.dataset_version)
        ),
        resolver=resolver,
        empty_reason=_explain_version(config, params, sorted(groups_by_version), bool(hidden_groups))
        if not version_groups
        else _explain_filters(version_groups, selected, params, resolver),
    )


def _build_filters(
    groups: list[GroupSummary], params: DatasetParams, resolver: ModelResolver
) -> dict[str, Callable[[GroupSummary], bool]]:
    """Return a predicate for each filter that is set, by its description."""
    filters: dict[str, Callable[[GroupSummary], bool]] = {}
    if params.harness:
        filters[f"harness ({', '.join(params.harness)})"] = lambda group: group.harness_id in params.harness
    if params.model:
        model_keys = resolver.select_keys(params.model, {group.model_key for group in groups})
        filters[f"model ({', '.join(params.model)})"] = lambda group: (
            group.model_key in model_keys and not group.is_multi_model
        )
    if params.judge_model:
        judge_keys = resolver.select_keys(params.judge_model, {group.judge_key for group in groups})
        filters[f"judge ({', '.join(params.judge_model)})"] = lambda group: group.judge_key in judge_keys
    if params.systems == "only":
        filters["systems (only)"] = lambda group: group.is_multi_model
    return filters


def _explain_version(config: DatasetConfig, params: DatasetParams, versions: list[str], has_hidden_runs: bool) -> str:
    if config.id is None:
        suggestion = f" The closest names are: {', '.join(config.similar_names)}." if config.similar_names else ""
        return f"There is no dataset named {params.dataset}.{suggestion}"
    if not versions:
        return "All of the dataset's runs are hidden." if has_hidden_runs else "The dataset has no run that succeeded."
    name = (
        f"Version {params.dataset_version}"
        if params.dataset_version
        else f"The pinned version, {config.pinned_version},"
    )
    return f"{name} has no run that succeeded. The versions with runs are: {', '.join(versions)}."


def _explain_filters(
    groups: list[GroupSummary], selected: list[GroupSummary], params: DatasetParams, resolver: ModelResolver
) -> str | None:
    if selected:
        return None
    filters = _build_filters(groups, params, resolver)
    if any(all(matches(group) for matches in filters.values()) for group in groups):
        return "All matching runs are multi-model runs, which are excluded."
    unmatched = [name for name, matches in filters.items() if not any(map(matches, groups))]
    return f"No run matches the filter on {' and '.join(unmatched or filters)}."


def _select_default_version(groups_by_version: Mapping[str, list[GroupSummary]]) -> str | None:
    """Return the version with the most rows, and among those the one with the newest run."""

    def get_sort_key(version: str) -> tuple[int, int, int]:
        groups = groups_by_version[version]
        return len({group.row_key for group in groups}), groups[-1].newest_at, groups[-1].newest_id

    return max(groups_by_version, key=get_sort_key, default=None)


def _select_default_metric(groups: list[GroupSummary], metrics: list[str]) -> str | None:
    """Return the headline metric of the most rows, or else a usage metric."""
    newest_headlines = {group.row_key: group.headline for group in groups}
    usage_metric = next((metric for metric in DERIVED_METRICS if metric in metrics), None)
    return get_most_common(newest_headlines.values()) or usage_metric


def _compute_median_case_count(groups: list[GroupSummary]) -> int:
    """Return the upper median over rows of each row's largest case count. Runs that stopped early have none."""
    ascending = sorted(groups, key=lambda group: group.max_case_count)
    case_counts = {group.row_key: group.max_case_count for group in ascending if group.max_case_count}
    return median_high(case_counts.values() or [0])
