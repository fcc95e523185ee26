"""Damaged tiles. A search goes on past them as past any gap in the map, and the user is told of each once."""

import hashlib
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from navmatch.core.errors import InputError
from navmatch.io.output import describe

MEND = "run `navmatch map build` again to mend it"
MOST_WARNINGS = 10

log = logging.getLogger(__name__)


class Damage:
    """What has been found wrong with one map so far. Threads may share it."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._found: dict[str, None] = {}
        self._told = 0
        self._holds = 0
        self._lock = threading.Lock()

    @property
    def lines(self) -> tuple[str, ...]:
        with self._lock:
            return tuple(self._found)

    def add(self, error: InputError) -> None:
        self.note(error)
        self.tell()

    def note(self, error: InputError) -> None:
        """Add it, and leave the warning to the next `tell`."""
        with self._lock:
            self._found[str(error)] = None

    @contextmanager
    def held(self) -> Iterator[None]:
        """Put warnings off until the block ends. If it ends with an error, that is the one line to show."""
        with self._lock:
            self._holds += 1
        try:
            yield
        finally:
            with self._lock:
                self._holds -= 1
        self.tell()

    def tell(self) -> None:
        with self._lock:
            if self._quiet or self._holds or self._told == len(self._found) or self._told > MOST_WARNINGS:
                return
            lines = list(self._found)
            for line in lines[self._told : MOST_WARNINGS]:
                log.warning("%s. Its ground is left out.", line)
            if len(lines) > MOST_WARNINGS:
                log.warning("More tiles are damaged; `navmatch map verify` lists them all.")
            self._told = len(lines)


def missing_tile(path: Path) -> InputError:
    return InputError(f"{path}: this tile of the library is missing; {MEND}")


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def check_digest(path: Path, digest: str) -> None:
    try:
        is_whole = file_digest(path) == digest
    except FileNotFoundError:
        raise missing_tile(path) from None
    except OSError as error:
        raise InputError(f"{path}: this tile of the library cannot be read ({describe(error)}); {MEND}") from error
    if not is_whole:
        raise InputError(f"{path}: this tile of the library is damaged; {MEND}")
