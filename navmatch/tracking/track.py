"""One belief about where the aircraft is, and whether a fix may join it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.geometry import similarity
from navmatch.core.results import Fix
from navmatch.core.types import Array
from navmatch.tracking.filter import Estimate
from navmatch.tracking.odometry import Step

GATE_CHI2 = 18.0  # one true fix in 8,000 fails it
TIGHT_SHARE = 0.05  # of the frame's span: a prediction this good leaves a false fix almost no room
WOBBLE_SHARE = 0.01  # of the span: how the frame's centre swings with the attitude, where that is not modelled
LOCAL_MAP_SHARE = 0.5  # of the map's error, that may change from one frame to the next
FIXES_IN_A_ROW = 3


@dataclass(frozen=True, eq=False)
class Sighting:
    """A fix as the filter takes it. `gsd_m` is of the view that odometry sees."""

    fix: Fix
    lon_lat: Array
    noise_m2: Array
    heading_deg: float
    gsd_m: float
    span_m: float

    @classmethod
    def of(cls, fix: Fix, long_side_px: int, focal_px: float | None) -> "Sighting":
        place = fix.camera or fix
        assert place.cov_en_m2 and place.heading_deg is not None and fix.gsd_m and fix.map_error_m is not None
        span_m = fix.gsd_m * long_side_px
        own_m2 = (0.002 if fix.camera else WOBBLE_SHARE) ** 2 * span_m**2 - fix.map_error_m**2
        gsd_m = fix.camera.height_m / focal_px if fix.camera and focal_px else fix.gsd_m
        noise_m2 = np.array(place.cov_en_m2) + own_m2 * np.eye(2)
        return cls(fix, np.array([place.lon, place.lat]), noise_m2, place.heading_deg, gsd_m, span_m)


@dataclass(frozen=True, eq=False)
class Track:
    estimate: Estimate
    last: Sighting
    fixed_s: float
    heading_deg: float
    gsd_m: float
    in_a_row: int = 1  # frames up to now that each gave a fix
    jitter_m2: float = 0.0

    @classmethod
    def begun(cls, time_s: float, sighting: Sighting, acceleration_m_s2: float) -> "Track":
        estimate = Estimate.first(time_s, sighting.lon_lat, sighting.noise_m2, acceleration_m_s2)
        return cls(estimate, sighting, time_s, sighting.heading_deg, sighting.gsd_m)

    def advanced(self, time_s: float, step: Step | None = None) -> "Track":
        if step is None:
            return replace(self, estimate=self.estimate.at(time_s))
        step_m = similarity(self.heading_deg, self.gsd_m)[:2, :2] @ step.move_px * [1, -1]
        jitter_m2 = step.jitter_px2 * self.gsd_m**2
        drift_m2 = step.drift_px2 * self.gsd_m**2 + max(0.0, jitter_m2 - self.jitter_m2)
        return replace(
            self,
            estimate=self.estimate.stepped(time_s, step_m, drift_m2, jitter_m2),
            heading_deg=(self.heading_deg + step.turn_deg) % 360,
            gsd_m=self.gsd_m * step.zoom,
            jitter_m2=max(jitter_m2, self.jitter_m2),
        )

    @property
    def gate_m(self) -> float:
        return math.sqrt(GATE_CHI2 * (self.estimate.sigma_m**2 + np.trace(self._noise_m2(self.last)) / 2))

    def admits(self, sighting: Sighting) -> bool:
        return self.estimate.surprise(sighting.lon_lat, self._noise_m2(sighting)) < GATE_CHI2

    @property
    def vouches(self) -> bool:
        """Whether passing this track's gate is proof enough."""
        return self.estimate.sigma_m < TIGHT_SHARE * self.last.span_m or self.in_a_row + 1 >= FIXES_IN_A_ROW

    def joined(self, sighting: Sighting) -> "Track":
        estimate = self.estimate.corrected(sighting.lon_lat, sighting.noise_m2)
        return Track(estimate, sighting, estimate.time_s, sighting.heading_deg, sighting.gsd_m, self.in_a_row + 1)

    def missed(self) -> "Track":
        return replace(self, in_a_row=0)

    @staticmethod
    def _noise_m2(sighting: Sighting) -> Array:
        local_m = min(LOCAL_MAP_SHARE * (sighting.fix.map_error_m or 0), WOBBLE_SHARE * sighting.span_m)
        return sighting.noise_m2 + local_m**2 * np.eye(2)
