"""The estimate that is flown, and the witnesses against which a satellite receiver is checked.

An estimate that takes a receiver's positions follows them, however slowly they are dragged away. So copies are set
aside that take no more of them: a new one every few seconds, and one that has never had any. The receiver must agree
with each. When it does not, the flight goes on from a witness that the drag has not reached.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from navmatch.core.gnss import Gnss
from navmatch.tracking.estimator import POSITION, Estimate
from navmatch.tracking.points import GnssStatus

WITNESS_EVERY_S, WITNESSES = 15.0, 5
ALARM, AGREES = 20.0, 9.2  # chi-squared; an honest receiver passes the first once in 20,000 independent readings
ALARM_AFTER_S = 1.5  # a lone wild reading is only passed over
GAP_S = 3.0  # after this long without readings, a receiver is checked anew
CHECK_S, CHECK_AFTER_ALARM_S = 3.0, 10.0
VAGUE_M = 15.0  # an estimate with a larger sigma is no check
FIRST_SIGMA_M = 50.0  # what the camera's own estimate may take from the first reading: where to start looking


@dataclass(frozen=True, eq=False)
class Witnesses:
    flown: Estimate
    camera_only: Estimate | None = None  # None until there has been a receiver, as `flown` is then the same
    recent: tuple[Estimate, ...] = ()  # oldest first
    status: GnssStatus = "checking"
    status_s: float = -math.inf  # since when the readings have agreed, or have not
    agreeing: bool = False
    heard_s: float = -math.inf
    copied_s: float = -math.inf
    miss_m: float = 0.0

    def each(self, change: Callable[[Estimate], Estimate]) -> "Witnesses":
        return replace(
            self,
            flown=change(self.flown),
            camera_only=self.camera_only and change(self.camera_only),
            recent=tuple(change(estimate) for estimate in self.recent),
        )

    def guide(self, within_m: float) -> Estimate:
        """Where to look on the map: by the oldest witness that knows well enough, since a drag moves it last."""
        sure = (each for each in self.recent if each.oriented and each.sigma(POSITION) < within_m)
        return next(sure, self.flown)

    def with_receiver(self, gnss: Gnss | None) -> "Witnesses":
        time_s = self.flown.time_s
        if gnss is None:
            # The last witnesses hold the same as `flown` by then, and would only cost time.
            return replace(self, recent=()) if time_s - self.heard_s > WITNESSES * WITNESS_EVERY_S else self
        if self.camera_only is None:
            return self._first(gnss)
        resumed = time_s - self.heard_s > GAP_S
        status = "checking" if resumed and self.status == "used" else self.status
        misses = [each.receivers_miss(gnss) for each in (self.camera_only, *self.recent, self.flown)]
        miss_m, chi_squared = max(misses, key=lambda miss: miss[1])
        agreeing = chi_squared < (ALARM if status == "used" else AGREES)
        status_s = time_s if resumed or agreeing != self.agreeing else self.status_s
        heard = replace(self, status=status, status_s=status_s, agreeing=agreeing, heard_s=time_s, miss_m=miss_m)
        if agreeing:
            wait_s = {"used": 0, "checking": CHECK_S, "rejected": CHECK_AFTER_ALARM_S}[status]
            return heard._taken(gnss, time_s - self.heard_s) if time_s - status_s >= wait_s else heard
        if chi_squared < ALARM or time_s - status_s < ALARM_AFTER_S or status == "rejected":
            return heard
        return heard._alarmed(gnss)

    def _first(self, gnss: Gnss) -> "Witnesses":
        """With nothing to check it against, the first reading is believed."""
        start = self.flown
        if start.origin is None or (start.sigma(POSITION) > FIRST_SIGMA_M and start.receivers_miss(gnss)[1] < AGREES):
            start = start.placed(gnss.lon, gnss.lat, FIRST_SIGMA_M)
        if start.sigma(POSITION) < VAGUE_M or start.receivers_miss(gnss)[1] > AGREES:
            return replace(self, camera_only=start).with_receiver(gnss)
        return replace(self, flown=start, camera_only=start, agreeing=True, heard_s=start.time_s)._taken(gnss, 1.0)

    def _taken(self, gnss: Gnss, gap_s: float) -> "Witnesses":
        flown = self.flown.with_receiver(gnss, max(1.0, 1 / max(gap_s, 1e-3)))
        if flown.time_s - self.copied_s < WITNESS_EVERY_S:
            return replace(self, flown=flown, status="used")
        recent = (*self.recent, flown)[-WITNESSES:]
        return replace(self, flown=flown, status="used", recent=recent, copied_s=flown.time_s)

    def _alarmed(self, gnss: Gnss) -> "Witnesses":
        """A witness that still agrees with the receiver has been dragged along, or knows too little to tell."""
        assert self.camera_only
        accusers = (each for each in (*self.recent, self.flown) if each.receivers_miss(gnss)[1] > AGREES)
        flown = next(accusers, self.camera_only)
        if self.camera_only.receivers_miss(_as_reading(flown))[1] > AGREES:
            flown = self.camera_only
        return replace(self, flown=flown, recent=(), status="rejected")


def _as_reading(estimate: Estimate) -> Gnss:
    lon, lat = estimate.lon_lat(estimate.position()[0]).tolist()
    return Gnss(lat, lon, max(estimate.sigma(POSITION), 0.1))
