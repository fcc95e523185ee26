"""Frames with times in; a filtered position and velocity out."""

import math
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from navmatch.core.errors import InputError, check_range
from navmatch.core.geo import moved, wrap_lon
from navmatch.core.priors import Prior
from navmatch.core.results import Fix, NoFix, Reason
from navmatch.core.types import Array
from navmatch.imagery.alignment import paired
from navmatch.imagery.arrays import MIN_SIDE_PX, checked
from navmatch.imagery.texture import shows_texture
from navmatch.locate.locator import Locator
from navmatch.matching.dense.matcher import usual_factor
from navmatch.pose.level import TooSteepError
from navmatch.tracking.freeze import Freezes
from navmatch.tracking.odometry import Step, View, step_between
from navmatch.tracking.points import TrackPoint
from navmatch.tracking.track import Sighting, Track
from navmatch.tracking.widening import PATCH_SPANS, Look, looks

__all__ = ["TrackPoint", "Tracker"]

MIN_RADIUS_SPANS = 0.25
LOST_SIGMA_SPANS = 0.25
CANDIDATE_FRAMES = 3  # without a second fix, before a first one is forgotten
MAX_SPEED_M_S, USUAL_SPAN_M = 50.0, 100.0  # assumed only until the first fix
OFF_MAP_LOOKS = 200  # passed over within one frame


@dataclass(frozen=True, eq=False)
class Moment:
    time_s: float
    image: Array
    infrared: Array | None
    mask: Array | None
    prior: Prior


class Tracker:
    """Follows one aircraft. A track begins, or jumps, only when successive frames agree, so one false fix is never
    reported. `start` is what is known at the first frame; `acceleration_m_s2` is how hard the aircraft manoeuvres."""

    def __init__(
        self, locator: Locator, start: Prior | None = None, *, acceleration_m_s2: float = 4.0, max_coast_s: float = 30.0
    ) -> None:
        if not locator.reference.georeferenced:
            raise InputError(f"{locator.reference.path}: has no georeferencing, which tracking needs")
        self.locator, self._start = locator, start or Prior()
        self._acceleration_m_s2 = check_range("acceleration_m_s2", acceleration_m_s2, 1e-3, 1e3)
        self._max_coast_s = check_range("max_coast_s", max_coast_s, 0, 1e6)
        self._track: Track | None = None
        self._candidate: Track | None = None
        self._previous: Moment | None = None
        self._time_s, self._resets, self._candidate_misses, self._heading_bias_deg = -math.inf, 0, 0, 0.0
        self._freezes, self._looks, self._first_s, self._started_s = Freezes(), looks(), math.inf, 0.0

    def update(
        self,
        time_s: float,
        image: Array | None,
        infrared: Array | None = None,
        prior: Prior | None = None,
        mask: Array | None = None,
    ) -> TrackPoint:
        """`time_s` is the exposure's; `prior` is the telemetry then. A frame that was lost or is corrupt is None."""
        self._started_s = perf_counter()
        if check_range("time_s", time_s, -1e12, 1e12) <= self._time_s:
            raise InputError(f"time runs backwards or stands still: {time_s:.3f} s follows {self._time_s:.3f} s")
        moment = self._moment(float(time_s), image, infrared, mask, prior or Prior())
        self._time_s, self._first_s = float(time_s), min(self._first_s, float(time_s))
        result: Fix | NoFix | None = None
        reason = "no_frame" if image is None and infrared is None else "frozen"
        try:
            result = self._search(moment) if moment else None
        except TooSteepError:
            moment, reason = None, "too_steep"
        sighting = self._sighting(result, moment) if result and moment else None
        accepted = self._absorb(sighting, moment)
        reason = str(result.reason) if isinstance(result, NoFix) else "unconfirmed" if sighting else reason
        self._previous = moment and replace(moment, image=moment.image.copy(), infrared=_copy(moment.infrared))
        point = self._point(sighting.fix if accepted and sighting else None, reason)
        return replace(point, time_ms=round(1000 * (perf_counter() - self._started_s), 2))

    def _moment(
        self, time_s: float, image: Array | None, infrared: Array | None, mask: Array | None, prior: Prior
    ) -> Moment | None:
        image, infrared = (
            None if each is None else checked(name, each, MIN_SIDE_PX)
            for name, each in (("image", image), ("infrared", infrared))
        )
        track = self._track
        moving = (
            track is not None
            and np.hypot(*track.estimate.velocity) * (time_s - self._time_s) > 0.004 * track.last.span_m
        )
        image, infrared = self._freezes.fresh((image, infrared), bool(moving))
        if image is None and infrared is not None and not self.locator.alignment:
            image, infrared = infrared, None
        if image is None:
            return None
        return Moment(time_s, image, infrared, self.locator.ignored(image, infrared, mask), prior)

    def _search(self, moment: Moment) -> Fix | NoFix:
        guide = self._candidate or self._track
        guide = guide and guide.advanced(moment.time_s)
        for _ in range(OFF_MAP_LOOKS):
            look = Look(np.zeros(2), None) if self._candidate else next(self._looks)
            prior = self._prior(guide, look, moment.prior) if guide else self._first_prior(look, moment)
            result = self._locate(moment, prior, brief=bool(guide and look.radius) or bool(look.offset.any()))
            if result or result.reason != Reason.OUTSIDE_PRIORS or not look.offset.any():
                break
        if not result and result.reason == Reason.NO_TEXTURE:
            self._looks = looks()  # a blank frame has ruled nothing out
        return result

    def _locate(self, moment: Moment, prior: Prior, brief: bool) -> Fix | NoFix:
        frames = moment.image, moment.infrared
        return self.locator.locate(*frames, prior, moment.mask, deadline_ms=self._left_ms(), detect=False, brief=brief)

    def _left_ms(self) -> float | None:
        """The locator's deadline is for all that one frame needs."""
        deadline_ms = self.locator.deadline_ms
        return deadline_ms and max(1e-3, deadline_ms - 1000 * (perf_counter() - self._started_s))

    def _first_prior(self, look: Look, moment: Moment) -> Prior:
        """Before any fix. The aircraft flies on meanwhile, so the search spreads as far as it can have come."""
        defaults = vars(Prior())
        known = {name: value for name, value in vars(moment.prior).items() if value != defaults[name]}
        if self._start.lat is None or self._start.radius_m is None:
            return replace(self._start, **known)
        prior = replace(
            self._start, **{name: value for name, value in known.items() if name not in ("lat", "lon", "radius_m")}
        )
        span_m = prior.gsd_m * max(moment.image.shape) if prior.gsd_m else prior.height_m or USUAL_SPAN_M
        reach_m = self._start.radius_m + MAX_SPEED_M_S * (moment.time_s - self._first_s)
        patch_m = min(reach_m, max(self._start.radius_m, PATCH_SPANS * span_m))
        if np.hypot(*look.offset) * patch_m > reach_m + patch_m / 2:
            self._looks, look = looks(), Look(np.zeros(2), None)
        lon, lat = moved(np.array([prior.lon, prior.lat]), look.offset * patch_m).tolist()
        heading_deg = None if look.any_heading and "heading_deg" not in known else prior.heading_deg
        return replace(prior, lat=lat, lon=wrap_lon(lon), radius_m=patch_m, heading_deg=heading_deg)

    def _prior(self, guide: Track, look: Look, telemetry: Prior) -> Prior:
        """The telemetry's position is left out: an autopilot that takes our fixes only repeats them."""
        patch_m = PATCH_SPANS * guide.last.span_m
        radius_m = min(patch_m, max(guide.gate_m, MIN_RADIUS_SPANS * guide.last.span_m, (look.radius or 0) * patch_m))
        lon, lat = moved(guide.estimate.lon_lat, look.offset * patch_m).tolist()
        heading_deg = None if look.any_heading else guide.heading_deg
        if telemetry.heading_deg is not None and not look.any_scale:
            heading_deg = (telemetry.heading_deg + self._heading_bias_deg) % 360
        prior = replace(telemetry, lat=lat, lon=wrap_lon(lon), radius_m=radius_m, heading_deg=heading_deg)
        if telemetry.gsd_m is None and not (telemetry.height_m and self.locator.camera):
            prior = replace(prior, gsd_m=guide.gsd_m)
        return replace(prior, scale_error=max(prior.scale_error, 0.6)) if look.any_scale else prior

    def _sighting(self, fix: Fix, moment: Moment) -> Sighting:
        levelling = self.locator.levelling((moment.image.shape[1], moment.image.shape[0]), moment.prior)
        return Sighting.of(fix, max(moment.image.shape[:2]), levelling.focal_px if levelling else None)

    def _absorb(self, sighting: Sighting | None, moment: Moment | None) -> bool:
        """Advance the track and the candidate. Motion between frames is measured only where no fix settles it."""
        now_s = self._time_s
        track = self._track and self._track.advanced(now_s)
        candidate = None
        if not (track and sighting and track.admits(sighting) and track.vouches):
            step = self._step(moment) if self._candidate or not self._lost(track) else None
            track, candidate = (each and each.advanced(now_s, step) for each in (self._track, self._candidate))
        for each in (track, candidate):
            if each and sighting and moment and each.admits(sighting) and each.vouches:
                self._resets += each is candidate and track is not None and not track.admits(sighting)
                self._track, self._candidate, self._looks = each.joined(sighting), None, looks()
                if moment.prior.heading_deg is not None:
                    self._heading_bias_deg = sighting.heading_deg - moment.prior.heading_deg
                return True
        self._track = track and track.missed()
        self._candidate_misses = 0 if sighting else self._candidate_misses + 1
        if sighting and candidate and candidate.admits(sighting):
            self._candidate = candidate.joined(sighting)
        elif sighting:
            self._candidate = Track.begun(now_s, sighting, self._acceleration_m_s2)
        else:
            keep = candidate and self._candidate_misses < (CANDIDATE_FRAMES if self._lost(track) else 1)
            self._candidate = candidate.missed() if candidate and keep else None
        return False

    def _step(self, moment: Moment | None) -> Step | None:
        if moment is None or self._previous is None:
            return None
        views = [self._view(each) for each in (self._previous, moment)]
        headings = moment.prior.heading_deg, self._previous.prior.heading_deg
        turn_deg = 0.0 if headings[0] is None or headings[1] is None else headings[0] - headings[1]
        if not (views[0] and views[1]):
            return None
        return step_between(views[0], views[1], turn_deg, self.locator.threads, self._left_ms())

    def _view(self, moment: Moment) -> View | None:
        for frame in paired(moment.image, moment.infrared, self.locator.alignment, moment.mask):
            if frame and shows_texture(frame, usual_factor(frame)):
                return View.of(frame, self.locator.levelling(frame.size, moment.prior), moment.prior.attitude_error_deg)
        return None

    def _lost(self, track: Track | None) -> bool:
        if track is None or self._time_s - track.fixed_s > self._max_coast_s:
            return True
        return track.estimate.sigma_m > LOST_SIGMA_SPANS * track.last.span_m

    def _point(self, fix: Fix | None, reason: str) -> TrackPoint:
        track = self._track
        # Two fixes in a row elsewhere outweigh a prediction, though they do not yet make a track.
        if track is None or (not fix and (self._lost(track) or (self._candidate and self._candidate.in_a_row > 1))):
            return TrackPoint(time_s=self._time_s, state="lost", reason=reason, resets=self._resets)
        return TrackPoint(
            time_s=self._time_s,
            state="fixed" if fix else "coasting",
            reason=None if fix else reason,
            map_error_m=track.last.fix.map_error_m,
            heading_deg=track.heading_deg,
            height_m=track.last.fix.camera.height_m if track.last.fix.camera else None,
            since_fix_s=self._time_s - track.fixed_s,
            resets=self._resets,
            fix=fix,
        ).placed(track.estimate)


def _copy(image: Array | None) -> Array | None:
    """The caller may fill the same buffer with the next frame."""
    return None if image is None else image.copy()
