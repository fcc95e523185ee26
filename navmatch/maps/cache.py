"""Work on a map that does not depend on the frame, done once and kept within a memory budget."""

import threading
from collections.abc import Callable, Hashable

from cachetools import LRUCache

from navmatch.core.clock import Clock
from navmatch.core.types import Array

ENTRY_BYTES = 256  # so that empty entries count too


class Cache:
    """Threads may share it. Two that ask for a missing entry at once both make it, and neither waits."""

    def __init__(self, budget_bytes: int) -> None:
        self._entries: LRUCache[Hashable, Array] = LRUCache(budget_bytes, lambda array: array.nbytes + ENTRY_BYTES)
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], Array], clock: Clock) -> Array:
        with self._lock:
            entry = self._entries.get(key)
        if entry is None:
            clock.check()
            with clock.spending("map"):
                entry = make()
            with self._lock:
                if entry.nbytes + ENTRY_BYTES <= self._entries.maxsize:
                    self._entries[key] = entry
        return entry

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
