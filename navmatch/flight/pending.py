"""Adapters for interfaces that the sources, the logbook and the telemetry do not have yet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from navmatch.flight import logbook, sources
from navmatch.io import telemetry
from navmatch.tracking.points import TrackPoint


def open_frames(name: str, fps: float | None, times_s: Sequence[float] | None, size: Any = None) -> Any:
    frames: Any = sources.open_frames(name, fps, times_s)
    for attribute, default in (("orientation", 1), ("utc_offset_s", None), ("close", lambda: None)):
        if not hasattr(frames, attribute):
            setattr(frames, attribute, default)
    return frames


def path_of(recorded: Any) -> Path:
    return Path(getattr(recorded, "path", "the telemetry"))


def read_telemetry(path: Any, near: tuple[float, float] | None = None) -> telemetry.Telemetry:
    recorded = telemetry.read_telemetry(path, near)
    object.__setattr__(recorded, "path", Path(path))
    return recorded


class Logbook(logbook.Logbook):
    utc_offset_s: float | None = None

    def give(self, point: TrackPoint, exposed_s: float) -> None:
        self.add(point.to_dict())
