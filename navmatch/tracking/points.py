"""What the tracker says of one moment."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from navmatch.core.geo import moved, wrap_lon
from navmatch.core.results import Matrix, as_matrix, sigma_of

State = Literal["fixed", "coasting", "lost"]
GnssStatus = Literal["used", "checking", "rejected"]


@dataclass(frozen=True, kw_only=True)
class TrackPoint:
    """The aircraft where the camera is calibrated; else the ground at the frame's centre. `lost` has no position."""

    time_s: float
    state: State
    reason: str | None = None  # why it is not fixed
    lat: float | None = None
    lon: float | None = None
    velocity_en_m_s: tuple[float, float] | None = None
    cov_en_m2: Matrix | None = None  # with the map's error
    speed_sigma_m_s: float | None = None
    map_error_m: float | None = None  # the part of the error that no number of fixes averages away
    heading_deg: float | None = None  # the aircraft's; None where only a gimbal's is known
    camera_heading_deg: float | None = None
    heading_sigma_deg: float | None = None
    height_m: float | None = None
    altitude_m: float | None = None
    altitude_datum: str | None = None  # "sea level", "ellipsoid" or "unknown"
    gnss: GnssStatus | None = None  # None where there is no receiver's position
    gnss_miss_m: float | None = None  # how far the receiver lies from where the camera puts the aircraft
    since_fix_s: float | None = None
    resets: int = 0  # how often the position has jumped
    time_ms: float = 0.0
    acceleration_sigma_m_s2: float = 2.0  # by which `predicted` grows the errors

    @property
    def sigma_m(self) -> float | None:
        return sigma_of(self.cov_en_m2) if self.cov_en_m2 else None

    def predicted(self, time_s: float) -> "TrackPoint":
        """Carried on, or back, at its velocity, with its errors grown."""
        if self.velocity_en_m_s is None or self.cov_en_m2 is None:
            return replace(self, time_s=time_s)
        dt = time_s - self.time_s
        lon, lat = moved(np.array([self.lon, self.lat]), np.multiply(self.velocity_en_m_s, dt)).tolist()
        speed_sigma_m_s, change_m_s = self.speed_sigma_m_s or 0.0, self.acceleration_sigma_m_s2 * dt
        growth_m2 = (speed_sigma_m_s * dt) ** 2 + (change_m_s * dt / 2) ** 2
        return replace(
            self,
            time_s=time_s,
            state="coasting",
            lat=lat,
            lon=wrap_lon(lon),
            cov_en_m2=as_matrix(np.array(self.cov_en_m2) + growth_m2 * np.eye(2)),
            speed_sigma_m_s=float(np.hypot(speed_sigma_m_s, change_m_s)),
            since_fix_s=None if self.since_fix_s is None else self.since_fix_s + dt,
        )

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        return {name: value for name, value in vars(self).items() if name != "acceleration_sigma_m_s2"}
