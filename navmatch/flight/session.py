"""A whole flight as one object: frames and telemetry in, a tracker between, and points out."""

import copy
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from typing import Protocol

import numpy as np
from typing_extensions import Self

from navmatch.autopilot.autopilot import Autopilot
from navmatch.core.clock import now_s
from navmatch.core.errors import InputError, OutputError, check_range
from navmatch.core.gnss import Gnss, TelemetrySource
from navmatch.core.priors import Prior, merge_priors
from navmatch.core.types import Array
from navmatch.flight import clocks, lens
from navmatch.flight.footage import Footage
from navmatch.flight.logbook import Logbook
from navmatch.flight.pacing import Pacer
from navmatch.flight.readings import Readings
from navmatch.io.telemetry import Telemetry
from navmatch.locate.locator import Locator
from navmatch.tracking.learnt import Learnt
from navmatch.tracking.points import TrackPoint
from navmatch.tracking.tracker import Tracker

log = logging.getLogger(__name__)


class Output(Protocol):
    """Takes every point of a flight. `exposed_s` is the moment of the point's frame by `now_s`."""

    def give(self, point: TrackPoint, exposed_s: float) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Step:
    """One frame's point, with what the tracker was given for it. `gnss` is there even where it was withheld."""

    point: TrackPoint
    image: Array | None
    infrared: Array | None
    prior: Prior
    gnss: Gnss | None


class Session:
    """Tracks one flight. Iterate over it for each frame's point, or hand frames of your own to `update`.

    Closing it closes its footage and its outputs. docs/python.md describes the options.
    """

    def __init__(
        self,
        locator: Locator,
        footage: Footage | str | PathLike[str] | None = None,
        *,
        telemetry: TelemetrySource | None = None,
        outputs: Sequence[Output] = (),
        start: Prior | None = None,
        prior: Prior | None = None,
        mask: Array | None = None,
        use_gps: bool = False,
        gps_until_s: float | None = None,
        clock_offset_s: float | None = None,
        latency_s: float = 0.0,
        learnt: Learnt | None = None,
        live: bool | None = None,
    ) -> None:
        self._outputs = tuple(outputs)
        self._failed: set[int] = set()
        self._watchers: list[Callable[[Step], None]] = []
        self._mask = mask
        self._terrain_missed = False
        self._given_until_s = gps_until_s
        self.gps_until_s = math.inf if use_gps else -math.inf  # on the points' clock
        self.states: Counter[str] = Counter()
        autopilots = [each for each in (telemetry, *outputs) if isinstance(each, Autopilot)]
        self.telemetry = telemetry or next(iter(autopilots), None)
        self._recorded = telemetry if isinstance(telemetry, Telemetry) else None
        with ExitStack() as stack:
            for output in self._outputs:
                stack.callback(output.close)
            self._latency_s = check_range("latency_s", latency_s, 0, 10)
            self.footage = self._opened(footage, clock_offset_s or 0.0)
            if self.footage:
                stack.enter_context(self.footage)
            self.clock_offset_s = self._synchronised(clock_offset_s)
            self._date_logbooks()

            self.start = merge_priors(start, prior).turned(self.footage.clockwise_deg if self.footage else 0)
            self.locator = copy.copy(locator)  # its camera is about to be fitted to the footage
            self._fit_camera(start or Prior(), prior or Prior())

            is_recording = self.footage is not None and not self.footage.live
            self._pacer = Pacer() if autopilots and is_recording else None
            self.live = (bool(autopilots) or not is_recording) if live is None else live
            self.tracker = Tracker(self.locator, self.start, background=self.live, learnt=learnt)
            stack.callback(self.tracker.close)
            self._closing = stack.pop_all()

    @property
    def learnt(self) -> Learnt | None:
        """What the flight has learnt of its map and camera so far; None before the first fix."""
        return self.tracker.learnt

    @property
    def skipped(self) -> int:
        """Frames of a recording that were left out to keep to real time for an autopilot."""
        return self._pacer.skipped if self._pacer else 0

    def watch(self, watcher: Callable[[Step], None]) -> None:
        """Call `watcher` after each frame, with the frame and the telemetry behind its point."""
        self._watchers.append(watcher)

    def __iter__(self) -> Iterator[TrackPoint]:
        if self.footage is None:
            raise InputError("this session has no footage to go through; give it some, or call `update` with frames")
        for time_s, image, infrared in self.footage:
            arrived_s: float | None = time_s if self.footage.live else now_s()
            if self._pacer:
                arrived_s = self._pacer.wait_for(time_s)
            if arrived_s is not None:
                yield self._step(time_s, arrived_s, image, infrared)

    def update(self, time_s: float, image: Array | None, infrared: Array | None = None) -> TrackPoint:
        """Track a frame that has just arrived, `latency_s` after its exposure. One that was lost is None."""
        return self._step(check_range("time_s", time_s, -1e12, 1e12), now_s(), image, infrared)

    def close(self) -> None:
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _step(self, stamp_s: float, arrived_s: float, image: Array | None, infrared: Array | None) -> TrackPoint:
        time_s = round(stamp_s - self._latency_s, 6)
        if not self.states and self._given_until_s is not None:
            self.gps_until_s = _on_the_frames_clock(self._given_until_s, stamp_s)
        reading = self._readings.read(stamp_s, arrived_s)
        trusted = reading.gnss if time_s < self.gps_until_s else None
        mask = self._mask
        if image is not None and self.locator.camera:
            image, mask = lens.unzoomed(image, mask, reading.magnification / self._zoom)
        point = self.tracker.update(time_s, image, infrared, reading.prior, mask, trusted)
        self.states[point.state] += 1
        self._check_terrain(point)
        self._give(point, arrived_s - self._latency_s)
        for watcher in self._watchers:
            watcher(Step(point, image, infrared, reading.prior, reading.gnss))
        return point

    def _check_terrain(self, point: TrackPoint) -> None:
        terrain = self.locator.dem
        if terrain is None or self._terrain_missed or point.state != "fixed" or point.altitude_m is not None:
            return
        if not terrain.covers(np.array([point.lon, point.lat])):
            self._terrain_missed = True
            log.warning("%s: has no height under the aircraft, so the flight goes on without it there", terrain.path)

    def _give(self, point: TrackPoint, exposed_s: float) -> None:
        """An output that fails must not end the flight for the others."""
        for index, output in enumerate(self._outputs):
            try:
                output.give(point, exposed_s)
            except (OutputError, OSError) as error:
                if index not in self._failed:
                    self._failed.add(index)
                    log.warning("%s; navigation goes on", error)

    def _opened(self, footage: Footage | str | PathLike[str] | None, clock_offset_s: float) -> Footage | None:
        if footage is None or isinstance(footage, Footage):
            return footage
        if self._recorded is None:
            return Footage(footage)
        return Footage(footage, times_s=clocks.row_times_s(self._recorded, clock_offset_s - self._latency_s))

    def _synchronised(self, given_s: float | None) -> float:
        offset_s = 0.0 if given_s is None else check_range("clock_offset_s", given_s, -1e12, 1e12)
        if self._recorded and self.footage:
            if given_s is None:
                offset_s = clocks.clock_offset_s(self._recorded, self.footage, self._latency_s)
            clocks.check_covers(self._recorded, self.footage, offset_s - self._latency_s)
        return offset_s

    def _fit_camera(self, start: Prior, steady: Prior) -> None:
        recorded = lens.recorded_camera(self.footage, self._recorded) if self.footage else None
        camera = self.locator.camera or recorded
        self._readings = Readings(
            self.telemetry, self.footage, start, steady, self.clock_offset_s, self._latency_s, camera
        )
        # The camera model takes the first frame's zoom, so that a zoom that stays costs no resampling.
        self._zoom = self._readings.first_magnification()
        if camera and self.footage:
            self.locator.camera = lens.fitted(camera, self.footage, self._zoom, recorded)

    def _date_logbooks(self) -> None:
        """GPX and KML carry dates, which only the footage or the telemetry can give."""
        utc_offset_s = self.footage.utc_offset_s if self.footage else None
        if utc_offset_s is None and self._recorded and self._recorded.utc_offset_s is not None:
            utc_offset_s = self._recorded.utc_offset_s + self.clock_offset_s
        for output in self._outputs:
            if isinstance(output, Logbook):
                output.utc_offset_s = utc_offset_s


def _on_the_frames_clock(until_s: float, first_s: float) -> float:
    """A time before the first frame, as on a clock that runs in Unix time, is counted from that frame."""
    return until_s if until_s >= first_s else first_s + until_s
