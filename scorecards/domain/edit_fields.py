"""Converts the flat fields of a form or a command to an edit of runs."""

from collections.abc import Iterable, Mapping
from typing import Any

from everdict.core.errors import FieldError
from scorecards.domain.edits import build_patch, merge_documents
from scorecards.domain.validation import parse_metadata_item

FIELD_PATHS = {
    "dataset": ("dataset", "id"),
    "dataset_version": ("dataset", "version"),
    "harness": ("harness", "id"),
    "harness_version": ("harness", "version"),
    "model": ("harness", "model"),
    "variant": ("harness", "variant"),
    "multi_model": ("harness", "multiModel"),
    "metadata": ("metadata",),
    "note": ("note",),
    "hidden": ("hidden",),
}
CLEARABLE_FIELDS = ("dataset_version", "harness_version", "model", "variant", "note")


def parse_metadata(items: Iterable[str]) -> dict[str, str]:
    """Parse `KEY=VALUE` items, and skip blank ones."""
    metadata: dict[str, str] = {}
    for item in filter(str.strip, items):
        key, value = parse_metadata_item("metadata", item.strip())
        if metadata.setdefault(key, value) != value:
            raise FieldError("metadata", f"the key {key!r} has two values")
    return metadata


def build_run_patch(values: Mapping[str, Any]) -> dict[str, Any]:
    """`values` has keys of FIELD_PATHS. None clears a field."""
    patch: dict[str, Any] = {}
    for name, value in values.items():
        patch = merge_documents(patch, build_patch(FIELD_PATHS[name], value), keep_nulls=True)
    return patch


def build_bulk_patch(values: Mapping[str, Any], cleared_fields: Iterable[str]) -> dict[str, Any]:
    """An absent or empty item of `values` changes nothing, and an empty metadata value removes its key."""
    changes = {name: values[name] for name in FIELD_PATHS if values.get(name) not in (None, "", {})}
    if "metadata" in changes:
        changes["metadata"] = {key: value or None for key, value in changes["metadata"].items()}
    for name in cleared_fields:
        if name in changes:
            raise FieldError("clear", f"the {name.replace('_', ' ')} cannot be both set and cleared")
        changes[name] = None
    return build_run_patch(changes)
