"""The filters on tags."""

from collections.abc import Sequence

from everdict.web.filter_bar import Filter, MultiSelectFilter
from leaderboard.domain.tags import PREFIX_KEY, CaseTags, group_cases_by_tag

MAX_TAG_OPTIONS = 500


def build_tag_filters(case_tags: CaseTags, selected_tags: Sequence[str]) -> list[Filter]:
    """Return the `tag` filter, or nothing if no tag selects only some of the cases."""
    options = {
        f"{key}:{value}": f"{key}: {value} ({len(case_ids):,})"
        for key, ids_by_value in group_cases_by_tag(case_tags).items()
        for value, case_ids in ids_by_value.items()
        if len(case_ids) < len(case_tags)
    }
    if not (options or selected_tags):
        return []
    return [MultiSelectFilter("tag", "Tag", dict([*options.items()][:MAX_TAG_OPTIONS]), selected_tags)]


def list_tag_keys(case_tags: CaseTags) -> list[str]:
    """Return the keys, with the best default for `groupBy` first: one that was reported and has several values."""
    groups = group_cases_by_tag(case_tags)
    return sorted(groups, key=lambda key: (len(groups[key]) == 1, key == PREFIX_KEY))
