from collections import OrderedDict
from collections.abc import Hashable
from threading import Lock


class LRUCache[V]:
    """A thread-safe cache that evicts the least recently used entries once their total size exceeds `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._free_bytes = max_bytes
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._lock = Lock()

    def get(self, key: Hashable) -> V | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: V, size_bytes: int) -> None:
        with self._lock:
            if key not in self._entries:
                self._entries[key] = value, size_bytes
                self._free_bytes -= size_bytes
            while self._free_bytes < 0:
                _, (_, evicted_bytes) = self._entries.popitem(last=False)
                self._free_bytes += evicted_bytes
