"""A track on disk, line by line as it comes, so that nothing computed is lost however the flight ends."""

import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from io import FileIO
from os import PathLike
from pathlib import Path
from typing import Any

from navmatch.core.errors import OutputError
from navmatch.io.output import describe
from navmatch.io.records import FORMATS, check_records_file, to_json, write_records
from navmatch.tracking.points import TrackPoint

SYNC_EVERY_S = 1.0

log = logging.getLogger(__name__)


class Logbook:
    """An output of a session, in the format that the suffix names: .jsonl, .csv, .geojson, .gpx or .kml.

    Lines go to PATH.partial.jsonl, which becomes the output on closing. A power cut leaves those lines.
    A write that fails is reported once and never ends the flight: its lines wait in memory until one succeeds.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.utc_offset_s: float | None = None  # Unix time less the points' time; without it no dates are written
        check_records_file(self.path, (), list(FORMATS))
        self._partial = self.path.with_name(f"{self.path.name}.partial.jsonl")
        if os.path.exists(self._partial):
            raise OutputError(f"{self._partial}: holds the track of a flight that was cut off; move or delete it first")
        self._file: FileIO | None = None
        self._unwritten = bytearray()
        self._sync_due_s = 0.0
        self._has_failed = False

    def give(self, point: TrackPoint, exposed_s: float) -> None:
        self._unwritten += to_json(point.to_dict()).encode() + b"\n"
        try:
            self._write()
        except OSError as error:
            if not self._has_failed:
                cause = describe(error)
                log.warning("%s: cannot be written: %s; navigation goes on, with the track in memory", self.path, cause)
            self._has_failed = True

    def close(self) -> None:
        """Write the output. If that fails, the partial file stays."""
        if self._file is None and not self._unwritten:
            return
        try:
            write_records(self.path, self._records(), self.utc_offset_s)
            if self._file:
                self._partial.unlink(missing_ok=True)
        finally:
            if self._file:
                with suppress(OSError):
                    self._file.close()
            self._file = None
            self._unwritten.clear()

    def _write(self) -> None:
        self._file = self._file or FileIO(self._partial, "x+")
        while self._unwritten:
            del self._unwritten[: self._file.write(self._unwritten)]
        if time.monotonic() > self._sync_due_s:
            self._sync_due_s = time.monotonic() + SYNC_EVERY_S
            os.fsync(self._file.fileno())

    def _records(self) -> Iterator[dict[str, Any]]:
        begun = b""  # a line that a full disk took only part of
        if self._file:
            with open(self._file.fileno(), "rb", closefd=False) as lines:
                lines.seek(0)
                for line in lines:
                    if line.endswith(b"\n"):
                        yield json.loads(line)
                    else:
                        begun = line
        yield from map(json.loads, (begun + self._unwritten).splitlines())
