"""The last few seconds of a live value, written by one thread and read by others."""

import math
from bisect import bisect_left
from collections import deque
from typing import Generic, TypeVar

from navmatch.core.geo import wrap_lon

KEPT_SAMPLES = 400
MAX_GAP_S = 1.5  # between two samples, for a value between them to hold

Value = TypeVar("Value")


class History(Generic[Value]):
    def __init__(self) -> None:
        self._samples: deque[tuple[float, Value]] = deque(maxlen=KEPT_SAMPLES)

    def __bool__(self) -> bool:
        return bool(self._samples)

    def add(self, time_s: float, value: Value) -> None:
        """A sample that was overtaken on its way is dropped."""
        if not self._samples or time_s >= self._samples[-1][0]:
            self._samples.append((time_s, value))

    def nearest(self, time_s: float, within_s: float) -> tuple[float, Value] | None:
        sample = min(self._around(time_s), key=lambda sample: abs(sample[0] - time_s), default=None)
        return sample if sample and abs(sample[0] - time_s) <= within_s else None

    def _around(self, time_s: float) -> list[tuple[float, Value]]:
        samples = self._samples.copy()  # one step for the interpreter, so the writer cannot get in between
        after = bisect_left(samples, time_s, key=lambda sample: sample[0])
        return [samples[index] for index in (after - 1, after) if 0 <= index < len(samples)]


class Measurements(History[tuple[float, ...]]):
    """Numbers that change smoothly. Those that are `circular` are degrees."""

    def __init__(self, hold_s: float, circular: bool = False) -> None:
        super().__init__()
        self._hold_s = hold_s
        self._circular = circular

    def add(self, time_s: float, value: tuple[float, ...]) -> None:
        if all(map(math.isfinite, value)):
            super().add(time_s, value)

    def at(self, time_s: float) -> tuple[float, ...] | None:
        """Between its neighbours; beyond the last sample, that sample for `hold_s`."""
        samples = self._around(time_s)
        if len(samples) == 2 and samples[1][0] - samples[0][0] <= MAX_GAP_S:
            (before_s, before), (after_s, after) = samples
            share = (time_s - before_s) / (after_s - before_s)
            return tuple(self._between(*pair, share) for pair in zip(before, after, strict=True))
        sample = self.nearest(time_s, self._hold_s)
        return sample[1] if sample else None

    def _between(self, before: float, after: float, share: float) -> float:
        if self._circular:
            return float(wrap_lon(before + share * wrap_lon(after - before)))
        return before + share * (after - before)
