"""Applies edits, which are JSON merge patches (RFC 7396), and finds what they changed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from everdict.core.serialization import convert_value
from scorecards.domain.validation import normalize_header, validate_header
from scorecards.schemas.ingest import RunHeader

type Document = Mapping[str, Any]

_EDITABLE_FIELDS = ("dataset", "harness", "metadata", "note", "hidden")


class Difference(NamedTuple):
    path: Sequence[str]
    old: Any
    new: Any


def merge_documents(document: Document, patch: Document, *, keep_nulls: bool = False) -> dict[str, Any]:
    """With `keep_nulls`, both arguments are patches, and the result has the effect of one after the other."""
    merged = dict(document)
    for key, value in patch.items():
        if isinstance(value, dict):
            merged[key] = merge_documents(merged.get(key) or {}, value, keep_nulls=keep_nulls)
        elif value is None and not keep_nulls:
            merged.pop(key, None)
        else:
            merged[key] = value
    return merged


def list_differences(old: Document, new: Document, max_depth: int = 3) -> Iterator[Difference]:
    """An absent key has the value None. Objects below `max_depth` are compared as whole values."""
    for key in {**old, **new}:
        old_value, new_value = old.get(key), new.get(key)
        if max_depth > 1 and (isinstance(old_value, dict) or isinstance(new_value, dict)):
            for difference in list_differences(old_value or {}, new_value or {}, max_depth - 1):
                yield difference._replace(path=[key, *difference.path])
        elif old_value != new_value:
            yield Difference([key], old_value, new_value)


def build_patch(path: Sequence[str], value: Any) -> dict[str, Any]:
    return {path[0]: build_patch(path[1:], value) if path[1:] else value}


def get_editable_fields(header: RunHeader) -> dict[str, Any]:
    document = msgspec.to_builtins(header) | {"hidden": bool(header.hidden)}
    return {name: document[name] for name in _EDITABLE_FIELDS if name in document}


def apply_edits(header: RunHeader, edits: Document) -> RunHeader:
    if not edits:
        return header
    edited = convert_value(merge_documents(msgspec.to_builtins(header), edits), RunHeader)
    edited = normalize_header(edited)
    validate_header(edited)
    return edited


def inherit_annotations(header: RunHeader, metadata: Mapping[str, str], note: str, is_hidden: bool) -> RunHeader:
    """Fill what `header` omits from the run that it replaces, so that importing a hidden run again cannot rank it."""
    inherited = {
        "metadata": {key: value for key, value in metadata.items() if key not in (header.metadata or {})},
        "note": header.note is None and note,
        "hidden": header.hidden is None and is_hidden,
    }
    return apply_edits(header, {name: value for name, value in inherited.items() if value})
