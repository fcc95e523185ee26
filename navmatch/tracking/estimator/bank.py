"""The estimate that is flown, and the sub-filters against which a satellite receiver is checked.

An estimate that takes a receiver's positions follows them, however slowly they are dragged away. So copies are set
aside that take no more of them: a new one every few seconds, and one that has never had any. The receiver must agree
with each, which is known as solution separation. When it does not, the flight goes on from a copy that the drag has
not reached.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from navmatch.core.gnss import Gnss
from navmatch.tracking.estimator.measurements import MapFix, receivers_innovation, with_fix, with_receiver
from navmatch.tracking.estimator.state import COMPASS, DIRECTION, HEIGHT_BIAS, POSITION, VELOCITY, Estimate
from navmatch.tracking.odometry.motion import UNKNOWN_SPEED_M_S
from navmatch.tracking.points import GnssStatus


@dataclass(frozen=True)
class Checks:
    copy_every_s: float = 15.0
    copies: int = 5
    alarm: float = 20.0  # chi-squared, which an honest receiver passes once in 20,000 independent readings
    agrees: float = 9.2  # what a receiver that is not in use must stay under
    alarm_after_s: float = 1.5  # a lone wild reading is only passed over
    gap_s: float = 3.0  # after this long without readings, a receiver is checked anew
    check_s: float = 3.0
    check_after_alarm_s: float = 10.0
    vague_m: float = 15.0  # an estimate with a larger sigma is no check
    first_sigma_m: float = 50.0  # what the camera's own estimate may take from the first reading: where to look


CHECKS = Checks()


@dataclass(frozen=True, eq=False)
class FilterBank:
    flown: Estimate
    camera_only: Estimate | None = None  # None until there has been a receiver, as `flown` is then the same
    copies: tuple[Estimate, ...] = ()  # oldest first
    status: GnssStatus = "checking"
    agreeing: bool = False
    since_s: float = -math.inf  # when the readings began to agree, or ceased to
    heard_s: float = -math.inf
    copied_s: float = -math.inf
    miss_m: float = 0.0
    resets: int = 0
    mapped: bool = False  # whether the map has given a fix

    @property
    def receiver_in_use(self) -> bool:
        return self.status == "used" and self.flown.time_s - self.heard_s < CHECKS.gap_s

    @property
    def checked(self) -> Estimate:
        """One without the latest readings, in which a drag may not have shown yet."""
        return self.copies[-2] if len(self.copies) > 2 else self.flown

    def guide(self, within_m: float) -> Estimate:
        """Where to look on the map: by the oldest copy that knows well enough, since a drag moves it last."""
        sure = (each for each in self.copies if each.oriented and each.sigma(POSITION) < within_m)
        return next(sure, self.flown)

    def each(self, change: Callable[[Estimate], Estimate]) -> "FilterBank":
        camera_only = change(self.camera_only) if self.camera_only else None
        return replace(self, flown=change(self.flown), camera_only=camera_only, copies=tuple(map(change, self.copies)))

    def with_fix(self, fix: MapFix) -> "FilterBank":
        return replace(self.each(lambda estimate: with_fix(estimate, fix)), mapped=True)

    def with_receiver(self, gnss: Gnss | None) -> "FilterBank":
        if gnss is None:
            long_silent = self.flown.time_s - self.heard_s > CHECKS.copies * CHECKS.copy_every_s
            return replace(self, copies=()) if long_silent else self
        if self.camera_only is None:
            return self._first(gnss)
        heard, chi_squared = self._heard(gnss, self.camera_only)
        lasted_s = heard.heard_s - heard.since_s
        if heard.agreeing:
            wait_s = {"used": 0, "checking": CHECKS.check_s, "rejected": CHECKS.check_after_alarm_s}[heard.status]
            return heard._taken(gnss, heard.heard_s - self.heard_s) if lasted_s >= wait_s else heard
        if chi_squared > CHECKS.alarm and lasted_s >= CHECKS.alarm_after_s and heard.status != "rejected":
            was_used = math.isfinite(self.copied_s)
            return heard._restarted(gnss) if was_used and not self.mapped else heard._alarmed(gnss, self.camera_only)
        return heard

    def _first(self, gnss: Gnss) -> "FilterBank":
        """With nothing to check it against, the first reading is believed."""
        start = self.flown
        fits = start.origin is None or receivers_innovation(start, gnss).chi_squared < CHECKS.agrees
        if not fits or start.sigma(POSITION) < CHECKS.vague_m:
            return replace(self, camera_only=start).with_receiver(gnss)
        if start.sigma(POSITION) > CHECKS.first_sigma_m:
            start = start.placed(gnss.lon, gnss.lat, CHECKS.first_sigma_m)
        return replace(self, flown=start, camera_only=start, agreeing=True, heard_s=start.time_s)._taken(gnss, 1.0)

    def _restarted(self, gnss: Gnss) -> "FilterBank":
        """Until the map has given a fix, a wrong compass or height is likelier than a wrong receiver."""
        start = self.flown.placed(gnss.lon, gnss.lat, CHECKS.first_sigma_m).reset(VELOCITY, UNKNOWN_SPEED_M_S, 0)
        start = start.reset(DIRECTION, math.sqrt(0.5), 0).reset(COMPASS, 10, 0)
        start = start.at_height(start.scale, 1).reset(HEIGHT_BIAS, 10, 0)
        return FilterBank(start, resets=self.resets + 1)._first(gnss)

    def _heard(self, gnss: Gnss, camera_only: Estimate) -> tuple["FilterBank", float]:
        """With the reading noted; and its chi-squared against the estimate that it fits worst."""
        time_s = self.flown.time_s
        innovations = (receivers_innovation(each, gnss) for each in (camera_only, *self.copies, self.flown))
        worst = max(innovations, key=lambda each: each.chi_squared)
        resumed = time_s - self.heard_s > CHECKS.gap_s
        status = "checking" if resumed and self.status == "used" else self.status
        agreeing = worst.chi_squared < (CHECKS.alarm if status == "used" else CHECKS.agrees)
        if status == "rejected" and self.mapped and self.flown.sigma(POSITION) > CHECKS.vague_m:
            agreeing = False  # a blind camera clears no receiver
        since_s = time_s if resumed or agreeing != self.agreeing else self.since_s
        heard = replace(self, status=status, agreeing=agreeing, since_s=since_s, heard_s=time_s)
        return replace(heard, miss_m=math.hypot(*worst.miss)), worst.chi_squared

    def _taken(self, gnss: Gnss, gap_s: float) -> "FilterBank":
        flown = with_receiver(self.flown, gnss, 1 / max(gap_s, 1e-3))
        taken = replace(self, flown=flown, status="used")
        if flown.time_s - self.copied_s < CHECKS.copy_every_s:
            return taken
        return replace(taken, copies=(*self.copies, flown)[-CHECKS.copies :], copied_s=flown.time_s)

    def _alarmed(self, gnss: Gnss, camera_only: Estimate) -> "FilterBank":
        """A copy that still agrees with the receiver has been dragged along, or knows too little to tell."""
        if self.status == "checking":  # none of these readings was used
            return replace(self, status="rejected")
        disagreeing = (each for each in (*self.copies, self.flown) if not _agree(each, gnss))
        flown = next(disagreeing, camera_only)
        lon, lat = flown.lon_lat(flown.position()[0]).tolist()
        if not _agree(camera_only, Gnss(lat, lon, max(flown.sigma(POSITION), 0.1))):
            flown = camera_only
        return replace(self, flown=flown, copies=(), status="rejected", resets=self.resets + 1)


def _agree(estimate: Estimate, gnss: Gnss) -> bool:
    return receivers_innovation(estimate, gnss).chi_squared < CHECKS.agrees
