"""Why a whole flight had no fix. The tracker has no time to ask, so two of its frames are searched again afterwards."""

from dataclasses import replace

from navmatch.core.errors import InputError
from navmatch.core.priors import Prior, merge_priors
from navmatch.core.results import NoFix, Reason
from navmatch.flight.session import Session, Step

REFUSALS = (Reason.NOT_ON_MAP, Reason.OUTSIDE_PRIORS, Reason.MAP_TOO_COARSE, Reason.IMPLAUSIBLE)
GNSS_RADIUS_M = 100.0
FASTEST_M_S = 40.0
MAP_WORK_MS = 3000.0


class Inquest:
    """Keeps the first frame, and one from between a quarter and half of the way, when the aircraft should be aloft."""

    def __init__(self, session: Session) -> None:
        self._start = session.start
        self._locator = session.locator
        self._count = 0
        self._kept: list[Step] = []
        self._refused = False
        self._fixed = False

    def add(self, step: Step) -> None:
        self._refused = self._refused or step.point.reason in REFUSALS
        self._fixed = self._fixed or step.point.state == "fixed"
        if self._fixed:
            self._kept.clear()
        elif step.image is not None:
            self._count += 1
            if self._count.bit_count() == 1:  # a power of two
                self._kept.append(replace(step, image=step.image.copy(), infrared=None))
                del self._kept[1:-2]

    def finding(self) -> str | None:
        """A sentence that names the prior at fault, or the map's coarseness. None if neither is, or there was a fix."""
        if not self._refused:
            return None
        coarse = None
        for step in reversed(self._kept[:2]):
            refusal = self._refusal(step)
            if refusal is None:
                continue
            if refusal.contradicted_priors:
                return refusal.message
            if refusal.reason is Reason.MAP_TOO_COARSE and step is not self._kept[0]:  # it always is, on the ground
                coarse = refusal.message
        return coarse

    def _refusal(self, step: Step) -> NoFix | None:
        assert step.image is not None
        prior = self._prior(step)
        try:
            result = self._locator.locate(step.image, prior=prior, brief=True, diagnose=True, map_work_ms=MAP_WORK_MS)
        except InputError:  # too steep a view, or too large a search
            return None
        return result if isinstance(result, NoFix) else None

    def _prior(self, step: Step) -> Prior:
        first, start = self._kept[0], self._start
        position = Prior()
        if step.gnss:
            position = Prior(lat=step.gnss.lat, lon=step.gnss.lon, radius_m=GNSS_RADIUS_M)
        elif start.radius_m is not None:
            flown_m = FASTEST_M_S * (step.point.time_s - first.point.time_s)
            position = Prior(lat=start.lat, lon=start.lon, radius_m=start.radius_m + flown_m)
        return merge_priors(start if step is first else None, position, step.prior)
