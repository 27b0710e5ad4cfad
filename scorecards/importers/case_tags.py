"""Selects tags from the metadata of a run's cases, without keeping their long values in memory."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from scorecards.importers.tags import build_tags, select_tag_keys

_ANSWER_KEY = re.compile(r"(correct_?)?(answer|label|gold|target|solution)s?(_?(key|index|idx))?", re.IGNORECASE)
_MAX_KEPT_LENGTH = 100
_NOT_A_TAG = ()


class CaseTagCollector:
    def __init__(self) -> None:
        self._metadata_by_case: dict[str, dict[str, Any]] = {}

    def add_case(self, case_id: str, metadata: Any) -> None:
        if isinstance(metadata, Mapping) and case_id not in self._metadata_by_case:
            self._metadata_by_case[case_id] = {key: _drop_large_value(value) for key, value in metadata.items()}

    def get_tags(self, case_id: str) -> dict[str, str] | None:
        """Call it after adding every case."""
        metadata = self._metadata_by_case.get(case_id, {})
        return build_tags({key: metadata[key] for key in self._keys if key in metadata}) if self._keys else None

    @cached_property
    def _keys(self) -> list[str]:
        return [key for key in select_tag_keys(self._metadata_by_case) if not _ANSWER_KEY.fullmatch(key)]


def _drop_large_value(value: Any) -> Any:
    is_large = isinstance(value, list | dict) or (isinstance(value, str) and len(value) > _MAX_KEPT_LENGTH)
    return _NOT_A_TAG if is_large else value
