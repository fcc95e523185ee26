"""A folder of pictures as a flight's frames."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from functools import lru_cache
from pathlib import Path

from PIL.ExifTags import Base

from navmatch.core.errors import InputError
from navmatch.flight.sources.frames import UPRIGHT, Shot, reoriented
from navmatch.io.images import images_in, orientation, read_header, read_image

CLOCK_ERROR_S = 60.0

log = logging.getLogger(__name__)


class Folder:
    """The times come from `fps`, else from `times_s` if there is one for each frame, else from the frames' tags."""

    def __init__(self, path: Path, fps: float | None, times_s: Sequence[float] | None) -> None:
        self.paths = images_in(path)
        # A camera that looks down cannot tell which way is up, and tags frames at random. All are turned as the first.
        self.orientation = next(filter(None, map(_orientation, self.paths)), UPRIGHT)
        self.utc_offset_s: float | None = None
        if fps:
            times_s = [index / fps for index in range(len(self.paths))]
        elif times_s is None or len(times_s) != len(self.paths):
            times_s, self.utc_offset_s = _tagged_times_s(self.paths, times_s)
        for frame, earlier_s, time_s in zip(self.paths[1:], times_s, times_s[1:], strict=False):
            if time_s <= earlier_s:
                raise InputError(f"{frame}: time runs backwards or stands still here; give --fps, or rename the frames")
        self.times_s: Sequence[float] | None = [float(time_s) for time_s in times_s]

    def __iter__(self) -> Iterator[Shot]:
        for path, time_s in zip(self.paths, self.times_s or (), strict=True):
            try:
                image = reoriented(read_image(path), _orientation(path) or UPRIGHT, self.orientation)
            except InputError as error:
                _warn_once(str(error), path.absolute(), path.stat().st_mtime_ns if os.path.exists(path) else 0)
                image = None
            yield time_s, image

    def close(self) -> None:
        """A folder holds nothing open."""


@lru_cache(maxsize=4096)
def _warn_once(message: str, path: Path, modified_ns: int) -> None:
    """A replay goes through its frames more than once."""
    log.warning("%s", message)


def _orientation(path: Path) -> int | None:
    try:
        header = read_header(path)
    except InputError:
        return None
    return orientation(header) if header else None


def _tagged_times_s(paths: Sequence[Path], logged_s: Sequence[float] | None) -> tuple[list[float], float | None]:
    """The frames' times, and Unix time less those. EXIF's clock is local, and gives UTC only with its zone."""
    clocks_s, zones_s = zip(*map(_taken, paths), strict=True)
    if None in zones_s:
        return list(clocks_s), None
    unix_times_s = [clock_s - zone_s for clock_s, zone_s in zip(clocks_s, zones_s, strict=True)]
    if logged_s is not None and _is_within(clocks_s[0], logged_s) and not _is_within(unix_times_s[0], logged_s):
        return list(clocks_s), -zones_s[0]  # the telemetry keeps local time too
    return unix_times_s, 0.0


def _is_within(time_s: float, span_s: Sequence[float]) -> bool:
    return span_s[0] - CLOCK_ERROR_S <= time_s <= span_s[-1] + CLOCK_ERROR_S


def _taken(path: Path) -> tuple[float, float | None]:
    """The camera's clock, in seconds as if it were UTC, and how far its zone is ahead of UTC."""
    header = read_header(path)
    tags = header.info["camera_tags"] if header else {}
    try:
        taken = datetime.strptime(tags[Base.DateTimeOriginal].strip("\0 "), "%Y:%m:%d %H:%M:%S")
        fraction_s = float("0." + tags.get(Base.SubsecTimeOriginal, "").strip("\0 "))
    except (KeyError, ValueError, AttributeError, TypeError):
        raise InputError(
            f"{path}: has no time in its tags; give --fps, or telemetry with a row for each frame"
        ) from None
    clock_s = taken.replace(tzinfo=timezone.utc).timestamp() + fraction_s
    zone = re.match(r"([+-])(\d\d):(\d\d)", str(tags.get(Base.OffsetTimeOriginal) or tags.get(Base.OffsetTime)))
    if zone is None:
        return clock_s, None
    ahead_s = 3600 * int(zone[2]) + 60 * int(zone[3])
    return clock_s, -ahead_s if zone[1] == "-" else ahead_s
