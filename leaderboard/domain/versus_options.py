"""The sides that the head-to-head page offers, and those that it selects by default."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from everdict.core.utils import split_version

type SelectorIndex = dict[str, set[tuple[str, str]]]  # the datasets and model keys of each harness[@version]


class HarnessGroup(NamedTuple):
    harness_id: str
    harness_version: str
    dataset: str
    model_key: str


def index_selectors(newest_first: Sequence[HarnessGroup]) -> SelectorIndex:
    """The most recently run come first. A harness with only one version is listed without it."""
    versions: defaultdict[str, set[str]] = defaultdict(set)
    for group in newest_first:
        versions[group.harness_id].add(group.harness_version)
    index: SelectorIndex = {}
    for group in newest_first:
        index.setdefault(group.harness_id, set()).add((group.dataset, group.model_key))
        if len(versions[group.harness_id]) > 1:
            index.setdefault(f"{group.harness_id}@{group.harness_version}", set()).add((group.dataset, group.model_key))
    return index


def add_newest_version(index: SelectorIndex, selector: str, other_selector: str) -> str:
    """Name the version of `selector` if it has none and `other_selector` is a version of the same harness."""
    if not other_selector.startswith(f"{selector}@"):
        return selector
    return next((item for item in index if item.startswith(f"{selector}@") and item != other_selector), selector)


def find_counterpart(index: SelectorIndex, selector: str) -> str | None:
    """Return the side with the most datasets and known models in common: another harness, else another version."""
    harness_id, version = split_version(selector)
    own_cells = index.get(selector) or index.get(harness_id, set())
    own_version = selector if version else next((item for item in index if item.startswith(f"{harness_id}@")), None)
    other_harnesses = [item for item in index if item != harness_id and split_version(item)[1] is None]
    other_versions = [item for item in index if item.startswith(f"{harness_id}@") and item != own_version]

    def count_shared_cells(item: str) -> tuple[int, int]:
        shared_cells = own_cells & index[item]
        return sum(bool(model_key) for _, model_key in shared_cells), len(shared_cells)

    options = [item for item in other_harnesses if own_cells & index[item]] or other_versions or other_harnesses
    return max(options, key=count_shared_cells, default=None)
