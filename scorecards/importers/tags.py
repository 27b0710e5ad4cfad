"""Converts a source's case metadata to tags, by which results can be sliced."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from scorecards.schemas.ingest import MAX_TAGS

_MAX_TEXT_LENGTH = 80
_MAX_DISTINCT_VALUES = 60


def build_tags(metadata: Mapping[str, Any]) -> dict[str, str] | None:
    """Keep the items whose value is short text, an integer or a boolean."""
    texts = ((key, _to_tag_value(value)) for key, value in metadata.items() if _is_short_text(key))
    return dict(sorted((key, text) for key, text in texts if text)[:MAX_TAGS]) or None


def select_tag_keys(metadata_by_case: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """Return the keys that divide the cases into a few groups. Others hold ids, inputs or constants."""
    values_by_key: defaultdict[str, set[str | None]] = defaultdict(set)
    for key, value in _iterate_items(metadata_by_case.values()):
        values_by_key[key].add(_to_tag_value(value))
    max_count = min(_MAX_DISTINCT_VALUES, len(metadata_by_case) // 2)
    return {key for key, values in values_by_key.items() if None not in values and 2 <= len(values) <= max_count}


def _iterate_items(mappings: Iterable[Mapping[str, Any]]) -> Iterable[tuple[str, Any]]:
    return ((key, value) for mapping in mappings for key, value in mapping.items() if value not in (None, ""))


def _to_tag_value(value: Any) -> str | None:
    if isinstance(value, int) and abs(value) < 2**63:
        return str(value).lower()
    return value.strip() if isinstance(value, str) and _is_short_text(value) else None


def _is_short_text(text: str) -> bool:
    return 0 < len(text) <= _MAX_TEXT_LENGTH and text.isprintable()
