"""The tags of cases: those that runs reported, and the `prefix` tag that is derived from case ids."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from everdict.core.credentials import find_texts_with_credentials
from everdict.core.errors import FieldError
from everdict.core.masking import Masker

type CaseTags = dict[str, dict[str, str]]  # by case id, then by key

PREFIX_KEY = "prefix"

_MAX_LISTED_NAMES = 12
_NUMBERED_ID = re.compile(r"(.*[^-_/:#. ])[-_/:#. ]+\d+")


def find_prefix(case_id: str) -> str | None:
    """Return the text before a trailing number (`auth-101`), or else before the last slash (`math/algebra`)."""
    match = _NUMBERED_ID.fullmatch(case_id)
    return match[1] if match else case_id.rpartition("/")[0] or None


def merge_case_tags(tags_by_run: Iterable[Mapping[str, Mapping[str, str]]], case_ids: Sequence[str]) -> CaseTags:
    """Return the tags of each of `case_ids`. `tags_by_run` is oldest first, and the newest value of a key is kept.

    A case gets the derived `prefix` if another of `case_ids` has the same one, and no run reported that key.
    """
    secret_ids = find_texts_with_credentials(case_ids)  # a part of a credential might not be recognized as one
    prefixes = [None if case_id in secret_ids else find_prefix(case_id) for case_id in case_ids]
    prefix_counts = Counter(prefixes)
    merged: CaseTags = {
        case_id: {PREFIX_KEY: prefix} if prefix and prefix_counts[prefix] > 1 else {}
        for case_id, prefix in zip(case_ids, prefixes, strict=True)
    }
    for run_tags in tags_by_run:
        for case_id, tags in run_tags.items():
            if case_id in merged:
                merged[case_id].update(tags)
    return merged


def group_cases_by_tag(case_tags: CaseTags) -> dict[str, dict[str, list[str]]]:
    """Return the case ids by tag key and value, both sorted."""
    groups: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for case_id, tags in case_tags.items():
        for key, value in tags.items():
            groups[key][value].append(case_id)
    return {key: dict(sorted(groups[key].items())) for key in sorted(groups)}


def mask_case_tags(case_tags: CaseTags, masker: Masker) -> CaseTags:
    """Mask the keys and values. The case ids stay as they are."""
    items = {item for tags in case_tags.values() for item in tags.items()}
    masked = {(key, value): (masker.mask_name(key), masker.mask_control(key, value)) for key, value in items}
    return {case_id: dict(masked[item] for item in tags.items()) for case_id, tags in case_tags.items()}


def select_tagged_cases(case_tags: CaseTags, filters: Collection[str]) -> set[str]:
    """Return the cases that have, for each key in `filters`, one of its values. A filter is `key:value`."""
    keys = {key for tags in case_tags.values() for key in tags} if filters else set()
    values_by_key: defaultdict[str, set[str]] = defaultdict(set)
    for text in filters:
        if ":" not in text:
            raise FieldError("tag", f"invalid value {text!r}; write key:value, such as prefix:auth")
        # Both the key and the value can contain a colon.
        key = max((key for key in keys if text.startswith(f"{key}:")), key=len, default=text.partition(":")[0])
        values_by_key[key].add(text[len(key) + 1 :])
    return {
        case_id
        for case_id, tags in case_tags.items()
        if all(tags.get(key) in values for key, values in values_by_key.items())
    }


def describe_unmatched_tags(case_tags: CaseTags, filters: Sequence[str]) -> str:
    key = filters[0].partition(":")[0]
    values = group_cases_by_tag(case_tags).get(key)
    advice = f"The values of {key} are: {_format_names(values)}." if values else describe_tag_keys(case_tags)
    return f"No case matches the filter on tag ({', '.join(filters)}). {advice}"


def describe_tag_keys(case_tags: CaseTags) -> str:
    keys = group_cases_by_tag(case_tags)
    return f"The tag keys are: {_format_names(keys)}." if keys else "The cases have no tags."


def _format_names(names: Collection[str]) -> str:
    return ", ".join([*names][:_MAX_LISTED_NAMES]) + (", …" if len(names) > _MAX_LISTED_NAMES else "")
