"""Applies `tag` and `groupBy` to a leaderboard's rows. Call these functions inside a snapshot."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import median_high

from everdict.core.errors import FieldError
from leaderboard.domain.case_subsets import build_case_mask, restrict_pool, summarize_subsets
from leaderboard.domain.pools import Pool
from leaderboard.domain.scope import DatasetScope
from leaderboard.domain.score_spec import ScoreSpec
from leaderboard.domain.tags import describe_tag_keys, describe_unmatched_tags, group_cases_by_tag, select_tagged_cases
from leaderboard.schemas.leaderboard import SliceInfo, TagGroup, TagGrouping, TagGroupScore
from leaderboard.storage.runs import load_score_matrix
from leaderboard.storage.selection import Selection
from leaderboard.storage.tags import load_scope_tags
from scorecards.domain.statistics import has_min_coverage
from scorecards.schemas.ingest import USAGE_METRICS

MAX_TAG_GROUPS = 100


def slice_selection(
    scope: DatasetScope, selection: Selection, tags: list[str]
) -> tuple[Selection, SliceInfo, str | None]:
    """Score each row on the cases that have `tags`. The last item is the reason if no case has them."""
    case_tags, spec = load_scope_tags(scope), selection.spec
    entries = [entry for entry in selection.entries if entry.pool.runs_with_attempts]
    matrix = load_score_matrix([run for entry in entries for run in entry.pool.runs], {spec.metric, *USAGE_METRICS})
    is_selected = build_case_mask(matrix, select_tagged_cases(case_tags, tags))
    info = SliceInfo(tags=tags, cases=int(is_selected.sum()), summary_only_rows=len(selection.entries) - len(entries))
    if not info.cases:
        return replace(selection, entries=[]), info, describe_unmatched_tags(case_tags, tags)
    entries = [replace(entry, pool=restrict_pool(entry.pool, matrix, is_selected, spec.metric)) for entry in entries]
    # A complete run can lack 10% of the dataset, which can be most of a slice.
    expected_count = median_high([entry.pool.case_count for entry in entries if not entry.is_partial] or [0])
    for entry in entries:
        summary = entry.pool.find_metric(spec.metric)
        scored_count = summary.get_case_count(spec.scale) if summary else entry.pool.case_count
        entry.is_partial |= not has_min_coverage(scored_count, expected_count)
    return replace(selection, entries=entries), info, None


def group_pools(
    scope: DatasetScope, pools: Sequence[Pool], spec: ScoreSpec, key: str, tags: Collection[str]
) -> tuple[TagGrouping, list[list[TagGroupScore]]]:
    """Return the values of the tag `key` among the cases that have `tags`, and each pool's score on each value."""
    case_tags = load_scope_tags(scope)
    if pools and not any(key in item for item in case_tags.values()):
        raise FieldError("groupBy", f"no case has the tag {key!r}. {describe_tag_keys(case_tags)}")
    matrix = load_score_matrix([run for pool in pools for run in pool.runs_with_attempts], [spec.metric])
    case_ids = select_tagged_cases(case_tags, tags).intersection(matrix.case_ids)
    ids_by_value = group_cases_by_tag({case_id: case_tags[case_id] for case_id in case_ids}).get(key, {})
    values = sorted(ids_by_value, key=lambda value: -len(ids_by_value[value]))[:MAX_TAG_GROUPS]
    masks = [build_case_mask(matrix, set(ids_by_value[value])) for value in values]
    groups = [TagGroup(value=value, cases=len(ids_by_value[value])) for value in values]
    scores_by_pool = [
        [
            TagGroupScore(
                value=value,
                score=summary.get_score(spec.scale),
                interval=None if summary.get_score(spec.scale) is None else summary.get_interval(spec.scale),
                cases=summary.get_case_count(spec.scale),
            )
            for value, summary in zip(
                values, summarize_subsets(pool.runs_with_attempts, matrix, spec.metric or "", masks), strict=True
            )
        ]
        for pool in pools
    ]
    other_count = len(case_ids) - sum(group.cases for group in groups)
    return TagGrouping(key=key, groups=groups, other_cases=other_count), scores_by_pool
