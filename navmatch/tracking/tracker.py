"""Frames with times in; a position and a velocity out. Odometry carries the position, and the map corrects it."""

import logging
import math
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np
from typing_extensions import Self

from navmatch.core.errors import InputError, check_range
from navmatch.core.geo import moved
from navmatch.core.gnss import Gnss
from navmatch.core.priors import Prior, merge_priors
from navmatch.core.types import Array
from navmatch.locate.locator import Locator
from navmatch.pose.budget import map_sigma_m
from navmatch.tracking import learning, reporting
from navmatch.tracking.estimator import prediction
from navmatch.tracking.estimator.bank import FilterBank
from navmatch.tracking.estimator.measurements import with_scale
from navmatch.tracking.estimator.state import POSITION, VELOCITY, Estimate
from navmatch.tracking.fixes.corrector import Corrector
from navmatch.tracking.frames.streams import Streams, Usable
from navmatch.tracking.instruments import Altimeter, Instruments
from navmatch.tracking.learnt import Learnt
from navmatch.tracking.odometry.bundle import Scale
from navmatch.tracking.odometry.window import Calibration
from navmatch.tracking.points import TrackPoint
from navmatch.tracking.run import Run

__all__ = ["TrackPoint", "Tracker"]

RESUME_S = 2.0  # odometry bridges a gap in the frames up to this long
LONGEST_STEP_S = 60.0  # and follows no two frames that lie further apart
TAKEOFF_RADIUS_M = 25.0  # a start that is known this well is a position in itself
LOST_SPANS, LOST_M = 0.25, 80.0  # a sigma past both is no position
BRAKING_M_S2, CRAWL_M_S = 6.0, 0.3  # an aircraft that was faster than these allow cannot have stopped
MOVED_PX = 0.5
FLOWN_SPANS = 0.3  # ground that has passed by this far was not seen from a standing aircraft

log = logging.getLogger(__name__)


class Tracker:
    """Follows one aircraft. docs/tracking.md explains how.

    `start` is what is known at the first frame. With `background`, map searches run on a thread and no frame waits
    for one; without, the same frames always give the same track. `learnt` comes from an earlier flight.
    `acceleration_m_s2` is how hard the aircraft manoeuvres, and `max_coast_s` how long it may go unseen.
    """

    def __init__(
        self,
        locator: Locator,
        start: Prior | None = None,
        *,
        background: bool = False,
        learnt: Learnt | None = None,
        acceleration_m_s2: float = 4.0,
        max_coast_s: float = 30.0,
    ) -> None:
        if not locator.reference.georeferenced:
            raise InputError(f"{locator.reference.path}: has no georeferencing, which tracking needs")
        self.locator = locator
        self._start = start or Prior()
        self._learnt = learnt
        self._acceleration_m_s2 = check_range("acceleration_m_s2", acceleration_m_s2, 1e-3, 1e3)
        self._max_coast_s = check_range("max_coast_s", max_coast_s, 0, 1e6)
        self._streams = Streams(locator)
        self._corrector = Corrector(locator, background, self._start.radius_m or 0)
        self._altimeter = Altimeter()
        self._calibration: Calibration | None = None
        self._run: Run | None = None
        self._bank: FilterBank | None = None
        self._bank_of_run: FilterBank | None = None  # as it was at the run's last frame, to go on from after a gap
        self._time_s = -math.inf
        self._measured_s = -math.inf
        self._span_heights = 1.0
        self._off_terrain = False

    def update(
        self,
        time_s: float,
        image: Array | None,
        infrared: Array | None = None,
        prior: Prior | None = None,
        mask: Array | None = None,
        gnss: Gnss | None = None,
    ) -> TrackPoint:
        """`time_s` is the exposure's; `prior` and `gnss` are the telemetry then. A frame that was lost is None."""
        started_s = perf_counter()
        time_s = check_range("time_s", time_s, -1e12, 1e12)
        if time_s <= self._time_s:
            raise InputError(f"time runs backwards or stands still: {time_s:.3f} s follows {self._time_s:.3f} s")
        pictures = self._streams.pictures(image, infrared, mask)
        instruments = self._instruments(prior or Prior())
        dt = time_s - self._time_s
        self._time_s = time_s
        self._altimeter.read(instruments.prior, gnss, self._has_flown)
        bank = self._bank or self._first_bank(instruments)
        if self._calibration is None:  # until a frame has been followed, the latest height is the best
            bank = bank.each(partial(instruments.at_first_height, lens=self._streams.lens, map_gsd_m=self._map_gsd_m))

        frames = self._streams.usable(time_s, pictures, self._must_have_moved(bank, dt), (instruments.prior, gnss))
        if pictures and instruments.too_steep:
            frames = "too_steep"
        fault = frames if isinstance(frames, str) else None
        bank = self._coast(bank) if isinstance(frames, str) else self._follow(bank, frames, instruments)
        bank = bank.each(partial(instruments.corrected, lens=self._streams.lens, dt=dt))
        if gnss and self.locator.camera is None:
            bank = self._searching_near(bank, gnss)
            gnss = None
        bank = bank.with_receiver(_as_it_was(gnss, bank.flown, time_s))
        if self._run and fault is None:
            bank = self._corrector.corrected(bank, self._run, self._left_ms(started_s))
            self._bank_of_run = bank
        if bank.receiver_in_use:
            self._measured_s = time_s
        self._bank = bank

        point = self._point(bank, fault, instruments)
        if gnss:
            compared = bank.mapped or bank.status != "used"
            point = replace(point, gnss=bank.status, gnss_miss_m=bank.miss_m if compared else None)
        return replace(point, time_ms=round(1000 * (perf_counter() - started_s), 2))

    @property
    def learnt(self) -> Learnt | None:
        """What this flight knows of its map and camera. None before the first fix."""
        lens = self._streams.lens
        if self._fixed_s is None or self._bank is None or self._calibration is None or lens is None:
            return None
        return learning.learnt_from(self._bank.checked, self._calibration, lens, self.locator.reference)

    def close(self) -> None:
        """Wait for a search that is under way."""
        self._corrector.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _fixed_s(self) -> float | None:
        return self._corrector.schedule.fixed_s

    @property
    def _has_flown(self) -> bool:
        """By the camera's own account."""
        if self._fixed_s is not None:
            return True
        return self._run is not None and abs(self._run.motion.position) > FLOWN_SPANS * self._run.span

    @property
    def _map_gsd_m(self) -> float:
        return min(plane.gsd_m for plane in self.locator.reference.planes)

    def _instruments(self, telemetry: Prior) -> Instruments:
        """The start's heading and height hold until the first frame only; its other values, throughout."""
        start = replace(self._start, lat=None, lon=None, radius_m=None)
        if self._calibration is not None:
            start = replace(start, heading_deg=None, gsd_m=None, height_m=None, above_takeoff_m=None)
            start = replace(start, airframe_heading_deg=None, velocity_en_m_s=None)
        return Instruments(merge_priors(telemetry, start), self.locator.camera, self.locator.dem)

    def _first_bank(self, instruments: Instruments) -> FilterBank:
        reference = self.locator.reference
        sigma_m = max(map_sigma_m(plane, self.locator.map_error_m) for plane in reference.planes)
        estimate = Estimate.first(self._time_s, sigma_m)
        known = merge_priors(self._start, instruments.prior)
        if known.lat is not None and known.lon is not None and known.radius_m is not None:
            estimate = estimate.placed(known.lon, known.lat, known.radius_m / 2)
        if self._learnt:
            estimate = learning.with_learnt(estimate, self._learnt, reference)
        self._measured_s = self._time_s
        return FilterBank(estimate)

    def _must_have_moved(self, bank: FilterBank, dt: float) -> bool:
        """An aircraft does not stop dead between two frames."""
        lens, estimate = self._streams.lens, bank.flown
        if self._run and self._run.frames > 1 and self._bank_of_run:
            speed_m_s = self._run.speed * self._bank_of_run.flown.scale
        else:
            speed_m_s = abs(estimate.vector(VELOCITY)) - 2 * estimate.sigma(VELOCITY)
        if lens is None or speed_m_s < BRAKING_M_S2 * dt / 2 + CRAWL_M_S:
            return False
        return speed_m_s * dt / estimate.height_m * lens.pinhole.focal_px > MOVED_PX

    def _follow(self, bank: FilterBank, frames: list[Usable], instruments: Instruments) -> FilterBank:
        """Carry the run on to one of the frames, or else begin a new run."""
        run, before = self._run, self._bank_of_run
        frame = _continuing(run, frames) if run else None
        if run is None or before is None or frame is None or self._time_s - run.time_s > LONGEST_STEP_S:
            return self._begin(bank, frames[0], instruments)
        time_s = self._time_s - run.lag_s
        scale = Scale(before.flown.scale, before.flown.scale_error)
        if run.follow(time_s, frame, instruments.readings, scale, self._acceleration_m_s2):
            return self._step(before, run)
        if before is bank and run.must_overlap(time_s):
            self._corrector.schedule.cut(run.span * scale.metres)
        else:
            self._corrector.schedule.flown_unseen(time_s - bank.flown.time_s)
        other = next((each for each in frames if each is not frame), frame)
        return self._begin(bank, other, instruments)

    def _step(self, bank: FilterBank, run: Run) -> FilterBank:
        self._calibration = run.odometry.calibration
        self._measured_s = run.time_s
        self._span_heights = run.span / run.odometry.height
        step = partial(prediction.stepped, time_s=run.time_s, motion=run.motion)
        self._corrector.carry(step, run)
        bank = bank.each(step)
        if scale := run.scale_from_climb():
            bank = bank.each(partial(with_scale, scale=scale.metres, error=scale.error))
        return bank

    def _begin(self, bank: FilterBank, frame: Usable, instruments: Instruments) -> FilterBank:
        lens, camera = self._streams.lens, self.locator.camera
        assert lens
        if self._calibration is None:
            self._calibration = learning.first_calibration(camera, instruments.prior, lens, self._learnt)
        time_s = self._time_s - frame.lag_s
        run = Run(time_s, frame, instruments.readings, lens.pinhole, self._calibration, of_ground=camera is None)
        self._run = run
        self._span_heights = run.span

        def begin(estimate: Estimate) -> Estimate:
            return prediction.begun(self._without_odometry(estimate, time_s), run.motion)

        self._corrector.carry(begin, run)
        return bank.each(begin)

    def _coast(self, bank: FilterBank) -> FilterBank:
        if self._altimeter.airborne:
            self._corrector.saw_nothing(self._time_s - bank.flown.time_s)
        if self._run and self._time_s - self._run.time_s > RESUME_S:
            self._run = None
        return bank.each(partial(self._without_odometry, time_s=self._time_s))

    def _without_odometry(self, estimate: Estimate, time_s: float) -> Estimate:
        """Before take-off the camera shows little, but the aircraft stands still."""
        if self._altimeter.airborne:
            return prediction.coasted(estimate, time_s, self._altimeter.climb_m, self._acceleration_m_s2)
        self._measured_s = time_s
        return prediction.standing(estimate, time_s)

    def _searching_near(self, bank: FilterBank, gnss: Gnss) -> FilterBank:
        """With no camera, the track is of the ground in sight. A receiver then tells only where to look for that."""
        vaguest_m = self._vaguest_m(bank)
        if bank.flown.sigma(POSITION) <= vaguest_m:
            return bank
        return bank.each(lambda estimate: estimate.placed(gnss.lon, gnss.lat, 1.2 * vaguest_m))

    def _vaguest_m(self, bank: FilterBank) -> float:
        return max(LOST_M, LOST_SPANS * self._span_heights * bank.flown.height_m)

    def _left_ms(self, started_s: float) -> float | None:
        """The locator's deadline is for all that one frame needs."""
        deadline_ms = self.locator.deadline_ms
        return deadline_ms and max(1e-3, deadline_ms - 1000 * (perf_counter() - started_s))

    def _is_lost(self, bank: FilterBank) -> bool:
        from_takeoff = self._start.radius_m is not None and self._start.radius_m <= TAKEOFF_RADIUS_M
        if self._fixed_s is None and bank.camera_only is None and not from_takeoff:
            return True
        if self._corrector.contradicts_prediction(self._run) and not bank.receiver_in_use:
            return True
        return bank.flown.sigma(POSITION) > self._vaguest_m(bank) or self._time_s - self._measured_s > self._max_coast_s

    def _point(self, bank: FilterBank, fault: str | None, instruments: Instruments) -> TrackPoint:
        fixed = fault is None and self._corrector.is_fixed(self._run)
        point = TrackPoint(
            time_s=self._time_s,
            state="fixed" if fixed else "coasting",
            reason=None if fixed else fault or self._corrector.reason,
            resets=self._corrector.jumps + bank.resets,
        )
        if not fixed and self._is_lost(bank):
            return replace(point, state="lost")
        if self._fixed_s is not None:
            point = replace(point, since_fix_s=self._time_s - self._fixed_s)
        point = reporting.with_heading(reporting.with_position(point, bank.flown), bank.flown, instruments)
        if self.locator.camera is None:
            return point
        if fixed:
            self._check_terrain(point)
        return reporting.with_height(point, bank.flown, self._run, self.locator.dem)

    def _check_terrain(self, point: TrackPoint) -> None:
        terrain = self.locator.dem
        if terrain and not self._off_terrain and not terrain.covers(np.array([point.lon, point.lat])):
            self._off_terrain = True
            log.warning(
                "%s: has no height at %.5f, %.5f, so there is no altitude there", terrain.path, point.lat, point.lon
            )


def _continuing(run: Run, frames: list[Usable]) -> Usable | None:
    """The frame of the run's own sensor; unless that lags, and a more recent one is back."""
    if run.lag_s > 0 and frames[0].lag_s == 0:
        return None
    own = (frame for frame in frames if frame.sensor == run.sensor)
    return next((frame for frame in own if frame.view.picture.size == run.odometry.pinhole.size), None)


def _as_it_was(gnss: Gnss | None, estimate: Estimate, time_s: float) -> Gnss | None:
    """The reading, carried back to an estimate that follows a stream which lags."""
    if gnss is None or estimate.time_s >= time_s:
        return gnss
    back_m = estimate.mean[VELOCITY][::-1] * (estimate.time_s - time_s)
    lon, lat = moved(np.array([gnss.lon, gnss.lat]), back_m).tolist()
    return replace(gnss, lat=lat, lon=lon)
