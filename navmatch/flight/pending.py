"""Names that the session still imports from here."""

from pathlib import Path
from typing import Any

from navmatch.flight.logbook import Logbook
from navmatch.flight.sources import open_frames
from navmatch.io.telemetry import read_telemetry

__all__ = ["Logbook", "open_frames", "path_of", "read_telemetry"]


def path_of(recorded: Any) -> Path:
    return Path(recorded.path or "the telemetry")
