"""Telling a stream that has frozen from an aircraft that hovers. Thermal cameras freeze while they recalibrate."""

import numpy as np

from navmatch.core.types import Array

SAMPLES = 48  # a side
UNCHANGED = 0.01  # the mean change of a repeated frame, once compressed, against the frame's own deviation


class Freezes:
    """A repeated frame is frozen if the aircraft should have moved, or if the other stream did; and stays so."""

    def __init__(self) -> None:
        self._last: list[Array | None] = [None, None]
        self._frozen = [False, False]

    def fresh(self, frames: tuple[Array | None, Array | None], moving: bool) -> list[Array | None]:
        """The frames, with None for those that are frozen."""
        samples = [None if frame is None else _sample(frame) for frame in frames]
        repeated = [_same(sample, last) for sample, last in zip(samples, self._last, strict=True)]
        changed = any(sample is not None and not same for sample, same in zip(samples, repeated, strict=True))
        for index, sample in enumerate(samples):
            if sample is not None:
                self._frozen[index] = repeated[index] and (self._frozen[index] or moving or changed)
                self._last[index] = sample
        return [None if frozen else frame for frame, frozen in zip(frames, self._frozen, strict=True)]


def _sample(frame: Array) -> Array:
    return np.nan_to_num(
        frame[:: max(1, len(frame) // SAMPLES), :: max(1, frame.shape[1] // SAMPLES)].astype(np.float32)
    )


def _same(sample: Array | None, last: Array | None) -> bool:
    if sample is None or last is None or sample.shape != last.shape:
        return False
    spread = np.median(np.abs(sample - np.median(sample)))  # which stuck pixels do not move
    return bool(np.abs(sample - last).mean() <= UNCHANGED * spread)
