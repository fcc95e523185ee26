"""What the tracker says of one moment."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from navmatch.core.geo import wrap_lon
from navmatch.core.results import Fix, Matrix, as_matrix, sigma_of
from navmatch.tracking.filter import POSITION, VELOCITY, Estimate

State = Literal["fixed", "coasting", "lost"]
GnssStatus = Literal["used", "checking", "rejected"]


@dataclass(frozen=True, kw_only=True)
class TrackPoint:
    """The aircraft where the camera is calibrated; else the ground at the frame's centre. `lost` has no position."""

    time_s: float
    state: State
    reason: str | None = None  # why this frame gave no fix
    lat: float | None = None
    lon: float | None = None
    velocity_en_m_s: tuple[float, float] | None = None
    cov_en_m2: Matrix | None = None  # with the map's error
    speed_sigma_m_s: float | None = None
    map_error_m: float | None = None
    heading_deg: float | None = None  # the aircraft's; None where only a gimbal's is known
    camera_heading_deg: float | None = None
    heading_sigma_deg: float | None = None
    height_m: float | None = None
    altitude_m: float | None = None
    altitude_datum: str | None = None  # "sea level", "ellipsoid" or "unknown"
    gnss: GnssStatus | None = None  # None where there is no receiver's position
    gnss_miss_m: float | None = None  # how far the receiver lies from where the camera puts the aircraft
    since_fix_s: float | None = None
    resets: int = 0  # how often the track has begun anew, so that its position may have jumped
    time_ms: float = 0.0
    fix: Fix | None = field(default=None, repr=False, compare=False)
    estimate: Estimate | None = field(default=None, repr=False, compare=False)

    @property
    def sigma_m(self) -> float | None:
        return sigma_of(self.cov_en_m2) if self.cov_en_m2 else None

    def placed(self, estimate: Estimate) -> "TrackPoint":
        east, north = estimate.velocity.tolist()
        return replace(
            self,
            time_s=estimate.time_s,
            lat=float(estimate.lon_lat[1]),
            lon=float(wrap_lon(estimate.lon_lat[0])),
            velocity_en_m_s=(east, north),
            cov_en_m2=as_matrix(estimate.covariance[POSITION, POSITION] + (self.map_error_m or 0) ** 2 * np.eye(2)),
            speed_sigma_m_s=float(np.sqrt(np.trace(estimate.covariance[VELOCITY, VELOCITY]) / 2)),
            estimate=estimate,
        )

    def predicted(self, time_s: float) -> "TrackPoint":
        """Carried on at its velocity, with its error grown."""
        if self.estimate is None or self.since_fix_s is None:
            return replace(self, time_s=time_s)
        since_fix_s = self.since_fix_s + time_s - self.time_s
        return replace(self, state="coasting", since_fix_s=since_fix_s).placed(self.estimate.at(time_s))

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        return {name: value for name, value in vars(self).items() if name not in ("fix", "estimate")}
