"""Time: a flight's clock, and where one search's time went and when it is up."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Literal

from navmatch.core.results import Timing

_EPOCH_S = time.time() - time.monotonic()


class OutOfTime(Exception):  # noqa: N818 (control flow, which never reaches a user)
    """Unwinds a search whose deadline has come."""


class Clock:
    """The deadline counts all time, work on the map included: a late answer is late whatever it waited for."""

    def __init__(self, deadline_ms: float | None = None, map_work_ms: float | None = None) -> None:
        """`map_work_ms` limits the work on the map by the steps' own estimates, and so alike on every run."""
        self._map_work_left_ms = math.inf if map_work_ms is None else map_work_ms
        self._start_s = perf_counter()
        self._end_s = None if deadline_ms is None else self._start_s + deadline_ms / 1000
        self._spent_s = {"fusion": 0.0, "map": 0.0}
        self._inside = False

    def check(self, needed_ms: float = 0.0) -> None:
        """Stop now if the next step, which cannot be interrupted, would end too late."""
        if self._end_s is not None and perf_counter() + needed_ms / 1000 > self._end_s:
            raise OutOfTime
        if self._inside:
            if self._map_work_left_ms < 0:
                raise OutOfTime
            self._map_work_left_ms -= needed_ms

    @contextmanager
    def spending(self, account: Literal["fusion", "map"]) -> Iterator[None]:
        if self._inside:
            yield
            return
        self._inside = True
        start_s = perf_counter()
        try:
            yield
        finally:
            self._inside = False
            self._spent_s[account] += perf_counter() - start_s

    @contextmanager
    def all_for_this_frame(self) -> Iterator[None]:
        """Where a frame stands in as the map, work on that map is not saved for later frames."""
        inside = self._inside
        self._inside = True
        try:
            yield
        finally:
            self._inside = inside

    def timing(self) -> Timing:
        map_s = self._spent_s["map"]
        fusion_s = self._spent_s["fusion"]
        total_s = perf_counter() - self._start_s - map_s
        return Timing(*(round(1000 * s, 2) for s in (total_s, fusion_s, total_s - fusion_s, map_s)))


def now_s() -> float:
    """Unix time that never steps."""
    return _EPOCH_S + time.monotonic()
