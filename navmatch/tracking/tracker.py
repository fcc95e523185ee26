"""Frames with times in; a position and a velocity out. Odometry carries the position, and the map corrects it."""

import cmath
import math
from dataclasses import replace
from time import perf_counter

import numpy as np
from typing_extensions import Self

from navmatch.core.errors import InputError, check_range
from navmatch.core.geo import moved, wrap_lon
from navmatch.core.gnss import Gnss
from navmatch.core.priors import Prior, merge_priors
from navmatch.core.results import as_matrix
from navmatch.core.types import Array
from navmatch.locate.locator import Locator
from navmatch.pose.budget import map_sigma_m
from navmatch.tracking import lessons
from navmatch.tracking.anchor import Anchor
from navmatch.tracking.bundle import Scale
from navmatch.tracking.estimator import POSITION, VELOCITY, Estimate
from navmatch.tracking.instruments import Instruments
from navmatch.tracking.learnt import Learnt
from navmatch.tracking.odometry import Calibration
from navmatch.tracking.points import TrackPoint
from navmatch.tracking.run import Run
from navmatch.tracking.streams import Seen, Streams
from navmatch.tracking.witnesses import GAP_S, Witnesses

__all__ = ["TrackPoint", "Tracker"]

RESUME_S = 2.0  # odometry bridges a gap in the frames up to this long
TAKEOFF_RADIUS_M = 25.0  # a start that is known this well is a position in itself
LOST_SPANS, LOST_M = 0.25, 80.0  # a sigma past both is no position
ON_GROUND_M = 0.7
BRAKING_M_S2, CRAWL_M_S = 6.0, 0.3  # an aircraft that was faster than these allow cannot have stopped
MOVED_PX = 0.5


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
        self._anchor = Anchor(locator, background, self._start.radius_m or 0)
        self._calibration: Calibration | None = None
        self._run: Run | None = None
        self._state: Witnesses | None = None
        self._state_of_run: Witnesses | None = None  # as it was at the run's last frame
        self._time_s = self._measured_s = -math.inf
        self._span = 1.0  # of the latest frame, in heights
        self._airborne = False
        self._alarms = 0
        self._above_m: float | None = None
        self._climb_m = 0.0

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
        dt = min(time_s - self._time_s, 1e6)
        self._time_s = time_s
        above_m = instruments.prior.above_takeoff_m
        self._climb_m = 0.0 if above_m is None or self._above_m is None else above_m - self._above_m
        self._above_m = above_m
        if self._state is None or (self._calibration is None and pictures):
            self._state = self._first_state(instruments)

        usable = self._streams.usable(time_s, pictures, self._must_have_moved(dt), (instruments.prior, gnss))
        usable = "too_steep" if pictures and instruments.too_steep else usable
        state = self._coasted(instruments) if isinstance(usable, str) else self._followed(usable, instruments)
        state = state.each(lambda estimate: instruments.corrected(estimate, self._streams.lens, dt))
        state = self._with_receiver(state, gnss)
        if self._run and not isinstance(usable, str):
            state = self._state_of_run = self._anchor.corrected(state, self._run, self._left_ms(started_s))
        self._state = state

        point = self._point(state, usable if isinstance(usable, str) else None, instruments)
        if gnss:
            point = replace(point, gnss=state.status, gnss_miss_m=state.miss_m)
        return replace(point, time_ms=round(1000 * (perf_counter() - started_s), 2))

    @property
    def learnt(self) -> Learnt | None:
        """What this flight knows of its map and camera. None before the first fix."""
        if self._state is None or self._anchor.fixed_s is None or not (self._calibration and self._streams.lens):
            return None
        # A witness has not had the latest readings, in which a drag may not have shown yet.
        checked = self._state.recent[-2] if len(self._state.recent) > 2 else self._state.flown
        return lessons.learnt_from(checked, self._calibration, self._streams.lens, self.locator.reference)

    def close(self) -> None:
        """Wait for a search that is under way."""
        self._anchor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _instruments(self, telemetry: Prior) -> Instruments:
        """The start's heading and height hold until the first frame only; its other values, throughout."""
        start = replace(self._start, lat=None, lon=None, radius_m=None)
        if self._calibration is not None:
            start = replace(start, heading_deg=None, gsd_m=None, height_m=None, above_takeoff_m=None)
            start = replace(start, airframe_heading_deg=None, velocity_en_m_s=None)
        return Instruments(merge_priors(telemetry, start), self.locator.camera, self.locator.dem)

    def _first_state(self, instruments: Instruments) -> Witnesses:
        """The height waits for the first frame, whose size it may depend on."""
        planes = self.locator.reference.planes
        height_m, error = instruments.first_height(self._streams.lens, min(plane.gsd_m for plane in planes))
        if self._state:
            return self._state.each(lambda estimate: estimate.at_height(height_m, error))
        sigma_m = max(map_sigma_m(plane, self.locator.map_error_m) for plane in planes)
        estimate = Estimate.first(self._time_s, self._acceleration_m_s2, sigma_m).at_height(height_m, error)
        known = merge_priors(self._start, instruments.prior)
        if known.lat is not None and known.lon is not None and known.radius_m is not None:
            estimate = estimate.placed(known.lon, known.lat, known.radius_m / 2)
        if self._learnt:
            estimate = lessons.with_learnt(estimate, self._learnt, self.locator.reference)
        self._measured_s = self._time_s
        return Witnesses(estimate)

    def _must_have_moved(self, dt: float) -> bool:
        """An aircraft does not stop dead between two frames."""
        lens = self._streams.lens
        if self._state is None or lens is None:
            return False
        estimate = self._state.flown
        speed_m_s = abs(estimate.vector(VELOCITY)) - 2 * estimate.sigma(VELOCITY)
        if self._run and self._run.frames > 1:
            speed_m_s = self._run.speed() * self._state_of_run.flown.scale if self._state_of_run else 0
        too_fast = speed_m_s > BRAKING_M_S2 * dt / 2 + CRAWL_M_S
        return too_fast and speed_m_s * dt / estimate.height_m * lens.pinhole.focal_px > MOVED_PX

    def _followed(self, usable: list[Seen], instruments: Instruments) -> Witnesses:
        """The state, carried on by the run; or by its velocity, to where a new run begins."""
        assert self._state
        run, before = self._run, self._state_of_run
        seen = next((each for each in usable if run and each.sensor == run.sensor), None)
        if run and run.lag_s > 0 and usable[0].lag_s == 0:  # the visible stream is back, and is more recent
            seen = None
        if run and before and seen and seen.view.picture.size == run.odometry.pinhole.size:
            time_s = self._time_s - run.lag_s
            scale = Scale(before.flown.scale, before.flown.scale_error)
            overlay = self._streams.overlays[seen.sensor]
            if run.followed(time_s, seen, instruments.readings, scale, self._acceleration_m_s2, overlay):
                self._calibration, self._measured_s = run.odometry.calibration, time_s
                self._span = run.span / run.odometry.height
                self._anchor.carry(lambda estimate: estimate.stepped(time_s, run.motion), run)
                state = before.each(lambda estimate: estimate.stepped(time_s, run.motion))
                climbed = run.scale_from_climb()
                return state.each(lambda estimate: estimate.with_scale(*climbed)) if climbed else state
            if before is self._state and run.should_have_followed(time_s):
                self._anchor.cut(run.span * before.flown.scale)
            else:
                self._anchor.broken(time_s - self._state.flown.time_s)
            usable = [each for each in usable if each is not seen] or usable
        return self._begun(usable[0], instruments)

    def _begun(self, seen: Seen, instruments: Instruments) -> Witnesses:
        lens, camera = self._streams.lens, self.locator.camera
        assert lens and self._state
        time_s = self._time_s - seen.lag_s
        if self._calibration is None:
            self._calibration = lessons.first_calibration(camera, instruments.prior, lens, self._learnt)
        run = self._run = Run(time_s, seen, instruments.readings, lens.pinhole, self._calibration, camera is None)
        self._span = run.span

        def begin(estimate: Estimate) -> Estimate:
            return self._unseen(estimate, time_s, instruments).begun(run.motion)

        self._anchor.carry(begin, run)
        return self._state.each(begin)

    def _coasted(self, instruments: Instruments) -> Witnesses:
        assert self._state
        self._anchor.flown_blind(self._time_s - self._state.flown.time_s)
        if self._run and self._time_s - self._run.time_s > RESUME_S:
            self._run = None
        return self._state.each(lambda estimate: self._unseen(estimate, self._time_s, instruments))

    def _unseen(self, estimate: Estimate, time_s: float, instruments: Instruments) -> Estimate:
        """Before take-off the camera shows little, but the aircraft stands still."""
        above_m = instruments.prior.above_takeoff_m
        self._airborne |= above_m is None or abs(above_m) > ON_GROUND_M or self._anchor.fixed_s is not None
        if self._airborne:
            return estimate.coasted(time_s, self._climb_m)
        self._measured_s = time_s
        return estimate.standing(time_s)

    def _with_receiver(self, state: Witnesses, gnss: Gnss | None) -> Witnesses:
        if gnss and (lag_s := self._time_s - state.flown.time_s) > 0:
            back_m = state.flown.mean[VELOCITY][::-1] * -lag_s
            lon, lat = moved(np.array([gnss.lon, gnss.lat]), back_m).tolist()
            gnss = replace(gnss, lat=lat, lon=lon)
        checked = state.with_receiver(gnss)
        if gnss and checked.status == "used":
            self._measured_s = self._time_s
        if checked.status == "rejected" and state.status == "used":
            self._alarms += 1
        return checked

    def _left_ms(self, started_s: float) -> float | None:
        """The locator's deadline is for all that one frame needs."""
        deadline_ms = self.locator.deadline_ms
        return deadline_ms and max(1e-3, deadline_ms - 1000 * (perf_counter() - started_s))

    def _receiver_in_use(self, state: Witnesses) -> bool:
        return state.status == "used" and self._time_s - state.heard_s < GAP_S

    def _is_lost(self, state: Witnesses) -> bool:
        estimate, anchor = state.flown, self._anchor
        from_takeoff = self._start.radius_m is not None and self._start.radius_m <= TAKEOFF_RADIUS_M
        if anchor.fixed_s is None and state.camera_only is None and not from_takeoff:
            return True
        if anchor.contradicts(self._run) and not self._receiver_in_use(state):
            return True
        too_vague = estimate.sigma(POSITION) > max(LOST_M, LOST_SPANS * self._span * estimate.height_m)
        return too_vague or self._time_s - self._measured_s > self._max_coast_s

    def _point(self, state: Witnesses, fault: str | None, instruments: Instruments) -> TrackPoint:
        estimate, anchor = state.flown, self._anchor
        fixed = fault is None and anchor.holds(self._run)
        reason = None if fixed else fault or anchor.reason or "searching"
        resets = anchor.jumps + self._alarms
        if not fixed and self._is_lost(state):
            return TrackPoint(time_s=self._time_s, state="lost", reason=reason, resets=resets)
        position, covariance = estimate.position()
        lon_lat = estimate.lon_lat(position)
        velocity = estimate.vector(VELOCITY)
        point = TrackPoint(
            time_s=estimate.time_s,
            state="fixed" if fixed else "coasting",
            reason=reason,
            lat=float(lon_lat[1]),
            lon=float(wrap_lon(lon_lat[0])),
            velocity_en_m_s=(velocity.imag, velocity.real),
            cov_en_m2=as_matrix((covariance + covariance.T)[::-1, ::-1] / 2),
            speed_sigma_m_s=estimate.sigma(VELOCITY),
            map_error_m=estimate.lasting_sigma_m,
            since_fix_s=None if anchor.fixed_s is None else estimate.time_s - anchor.fixed_s,
            resets=resets,
            acceleration_sigma_m_s2=estimate.scale * estimate.motion.acceleration or self._acceleration_m_s2 / 2,
        )
        if estimate.time_s < self._time_s:  # the stream that is followed lags
            point = replace(point.predicted(self._time_s), state=point.state)
        return self._with_height(_with_heading(point, estimate, instruments), estimate, lon_lat)

    def _with_height(self, point: TrackPoint, estimate: Estimate, lon_lat: Array) -> TrackPoint:
        """Odometry knows the height above the ground in sight. Only a terrain model tells the ground below."""
        terrain = self.locator.dem
        if self.locator.camera is None or estimate.scale_error > 0.25:
            return point
        if terrain is None or self._run is None or not estimate.oriented:
            return replace(point, height_m=estimate.height_m)
        ground = complex(*np.median(self._run.odometry.surface_points[:, :2], axis=0))
        in_sight = estimate.lon_lat(estimate.on_map(ground)[0])
        in_sight_m, below_m = terrain.heights_m(np.array([in_sight, lon_lat])).tolist()
        if not math.isfinite(in_sight_m + below_m):
            return replace(point, height_m=estimate.height_m)
        altitude_m = in_sight_m + estimate.height_m
        return replace(point, height_m=altitude_m - below_m, altitude_m=altitude_m, altitude_datum=terrain.datum)


def _with_heading(point: TrackPoint, estimate: Estimate, instruments: Instruments) -> TrackPoint:
    if not estimate.oriented:
        return point
    camera_deg, aircraft_deg = instruments.headings_deg(cmath.phase(estimate.direction) + estimate.motion.heading_rad)
    sigma_deg = math.degrees(estimate.heading_sigma_rad)
    return replace(point, camera_heading_deg=camera_deg, heading_deg=aircraft_deg, heading_sigma_deg=sigma_deg)
