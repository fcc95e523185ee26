"""A track on disk, line by line as it comes, so that nothing computed is lost however the flight ends."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from navmatch.core.errors import OutputError
from navmatch.io.output import describe
from navmatch.io.records import to_json, write_records


class Logbook:
    """Lines go to OUTPUT.partial.jsonl, which becomes the output on closing. A power cut leaves those lines."""

    def __init__(self, output: Path | None) -> None:
        self._output = output
        self._partial = output and output.with_name(f"{output.name}.partial.jsonl")
        if self._partial and self._partial.exists():
            raise OutputError(f"{self._partial}: holds the track of a flight that was cut off; move or delete it first")
        self._file: Any = None
        self._sync_s = 0.0

    def add(self, record: dict[str, Any]) -> None:
        try:
            self._file = self._file or (self._partial.open("x+b", 0) if self._partial else tempfile.TemporaryFile())  # noqa: SIM115
            self._file.write(to_json(record).encode() + b"\n")
            if self._partial and time.monotonic() > self._sync_s:
                os.fsync(self._file.fileno())
                self._sync_s = time.monotonic() + 1
        except OSError as error:
            raise OutputError(f"{self._partial or 'the track'}: cannot be written: {describe(error)}") from error

    def records(self) -> Iterator[dict[str, Any]]:
        if self._file:
            self._file.flush()
            with open(self._file.fileno(), "rb", closefd=False) as lines:
                lines.seek(0)
                yield from (json.loads(line) for line in lines if line.endswith(b"\n"))

    def close(self) -> None:
        if self._file:
            with self._file:
                if self._output:
                    write_records(self._output, self.records())
            if self._partial:
                self._partial.unlink()
