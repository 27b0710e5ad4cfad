"""The registry of record types that an export holds besides datasets and runs.

An app registers its types in its `services/export.py`, so that this app does not import the apps above it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from django.utils.module_loading import autodiscover_modules

from everdict.workspaces.models import Workspace


@dataclass(frozen=True)
class RecordType[R]:
    name: str
    schema: type[R]
    load_records: Callable[[Workspace], Iterable[R]]
    # Called under the workspace lock. Stores only the missing records, and returns their number.
    save_missing_records: Callable[[Workspace, list[R]], int]


_record_types: dict[str, RecordType[Any]] = {}


def register_record_type(record_type: RecordType[Any]) -> None:
    _record_types[record_type.name] = record_type


def get_record_types() -> dict[str, RecordType[Any]]:
    autodiscover_modules("services.export")
    return dict(sorted(_record_types.items()))
