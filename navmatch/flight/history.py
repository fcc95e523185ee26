"""What a flight leaves for its score and its report. Memory stays flat: rows go to disk, and few frames are kept."""

import heapq
import logging
import math
import tempfile
from dataclasses import dataclass
from typing import IO, get_args

import cv2
import numpy as np

from navmatch.core.priors import Prior
from navmatch.core.types import Array
from navmatch.flight.session import Step
from navmatch.imagery.arrays import checked, value_range
from navmatch.io.output import describe
from navmatch.tracking.points import GnssStatus, State, TrackPoint

STATES: tuple[str, ...] = get_args(State)
FIXED, COASTING, LOST = range(3)
GNSS_STATES: tuple[str | None, ...] = (None, *get_args(GnssStatus))
ROW = np.dtype(
    [
        ("time_s", "f8"),
        ("state", "u1"),
        ("reason", "u1"),  # an index into `History.reasons`
        ("lon_lat", "f8", 2),
        ("cov_en_m2", "f4", (2, 2)),
        ("height_m", "f4"),  # the tracker's, or else the telemetry's
        ("camera_heading_deg", "f4"),
        ("gnss", "u1"),
        ("gnss_lon_lat", "f8", 2),
        ("gnss_miss_m", "f4"),
        ("pitch_deg", "f4"),
        ("roll_deg", "f4"),
        ("gimballed", "?"),
        ("brightness", "f4"),  # from 0 to 1; NaN for a frame that is not bytes
        ("time_ms", "f4"),
    ]
)
EVEN_MOMENTS = 120  # at most; never fewer than half as many, where the flight has as many frames
STRETCH_MOMENTS = 24  # one from each of the longest stretches with no fix
INTO_STRETCH_S = 1.0  # at a stretch's very start, its cause has often only begun to show
MOMENT_PX = 640

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Moment:
    """A frame, shrunk and compressed, with what was known of it."""

    index: int
    point: TrackPoint
    prior: Prior
    jpeg: bytes

    def image(self) -> Array:
        return np.asarray(cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB))


class History:
    """Give it every step of a session. It keeps frames only `with_moments`."""

    def __init__(self, with_moments: bool = False) -> None:
        self.reasons: list[str | None] = [None]
        self.count = 0
        self._file: IO[bytes] | None = None  # opened with the first row, so that a read-only disk stops no flight
        self._full = False
        self._moments = _Moments() if with_moments else None

    def add(self, step: Step) -> None:
        if self._full:
            return
        try:
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (`close` closes it)
            self._file.write(self._row(step).tobytes())
        except OSError as error:
            self._full = True
            log.warning("the summary and the report end at %.1f s: %s", step.point.time_s, describe(error))
            return
        if self._moments:
            self._moments.offer(self.count, step)
        self.count += 1

    def rows(self) -> Array:
        """A structured array of `ROW`."""
        if self._file is None:
            return np.empty(0, ROW)
        self._file.seek(0)
        content = self._file.read()
        return np.frombuffer(content, ROW, len(content) // ROW.itemsize)

    def moments(self) -> list[Moment]:
        return self._moments.kept() if self._moments else []

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _row(self, step: Step) -> Array:
        point, prior = step.point, step.prior
        if point.reason not in self.reasons:
            self.reasons.append(point.reason)
        values = {
            "time_s": point.time_s,
            "state": STATES.index(point.state),
            "reason": self.reasons.index(point.reason),
            "lon_lat": (point.lon, point.lat),
            "cov_en_m2": point.cov_en_m2,
            "height_m": point.height_m or prior.height_m or prior.above_takeoff_m,
            "camera_heading_deg": point.camera_heading_deg,
            "gnss": GNSS_STATES.index(point.gnss),
            "gnss_lon_lat": (step.gnss.lon, step.gnss.lat) if step.gnss else None,
            "gnss_miss_m": point.gnss_miss_m,
            "pitch_deg": prior.pitch_deg,
            "roll_deg": prior.roll_deg,
            "gimballed": prior.gimballed,
            "brightness": _brightness(step.image),
            "time_ms": point.time_ms,
        }
        return np.array(tuple(values[name] for name in ROW.names or ()), ROW)  # None becomes NaN


def _brightness(image: Array | None) -> float:
    if image is None or image.dtype != np.uint8:
        return math.nan
    sample = image[:: 1 + len(image) // 24, :: 1 + image.shape[1] // 24]
    return float(np.atleast_3d(sample)[..., :3].mean()) / 255


class _Moments:
    """Frames evenly through a flight whose length is not known, and one from each long stretch with no fix."""

    def __init__(self) -> None:
        self._even: list[Moment] = []
        self._every = 1
        self._longest: list[tuple[float, int, Moment]] = []  # a heap, by the stretch's length
        self._stretch_s: tuple[float, float] | None = None
        self._stretch_moment: Moment | None = None

    def offer(self, index: int, step: Step) -> None:
        if index % self._every == 0 and (moment := _moment(index, step)):
            self._even.append(moment)
        if len(self._even) > EVEN_MOMENTS:
            self._every *= 2
            self._even = [moment for moment in self._even if moment.index % self._every == 0]

        time_s = step.point.time_s
        if step.point.state == "fixed":
            self._end_stretch()
            return
        start_s = self._stretch_s[0] if self._stretch_s else time_s
        self._stretch_s = start_s, time_s
        if self._stretch_moment is None and time_s - start_s >= INTO_STRETCH_S:
            self._stretch_moment = _moment(index, step)

    def kept(self) -> list[Moment]:
        self._end_stretch()
        by_index = {moment.index: moment for moment in (*self._even, *(entry[2] for entry in self._longest))}
        return [by_index[index] for index in sorted(by_index)]

    def _end_stretch(self) -> None:
        if self._stretch_s and (moment := self._stretch_moment):
            heapq.heappush(self._longest, (self._stretch_s[1] - self._stretch_s[0], moment.index, moment))
            if len(self._longest) > STRETCH_MOMENTS:
                heapq.heappop(self._longest)
        self._stretch_s = None
        self._stretch_moment = None


def _moment(index: int, step: Step) -> Moment | None:
    image = step.infrared if step.image is None else step.image
    if image is None:
        return None
    image = checked("image", image)
    shrink = min(1.0, MOMENT_PX / max(image.shape[:2]))
    image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    if image.dtype != np.uint8:
        black, white = value_range(np.atleast_3d(image)[..., 0].astype(np.float32), image.dtype)
        image = np.nan_to_num(255 * (image.astype(np.float32) - black) / (white - black)).clip(0, 255).astype(np.uint8)
    blue_first = image if image.ndim == 2 else image[..., 2::-1]
    jpeg = cv2.imencode(".jpg", blue_first, [cv2.IMWRITE_JPEG_QUALITY, 88])[1]
    return Moment(index, step.point, step.prior, jpeg.tobytes())
