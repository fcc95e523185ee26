"""A satellite receiver's position, and what supplies it and the priors during a flight."""

from dataclasses import dataclass
from typing import Protocol

from navmatch.core.errors import check_range
from navmatch.core.priors import RANGES, Prior


@dataclass(frozen=True)
class Gnss:
    """The receiver's own position, never an autopilot's fused one. `sigma_m` is of each horizontal axis."""

    lat: float
    lon: float
    sigma_m: float = 2.0
    velocity_en_m_s: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        check_range("lat", self.lat, *RANGES["lat"])
        check_range("lon", self.lon, *RANGES["lon"])
        check_range("sigma_m", self.sigma_m, 1e-3, 1e5)


class TelemetrySource(Protocol):
    """A recorded log or a live autopilot."""

    def prior_at(self, time_s: float) -> Prior:
        """The attitude, height and velocity that are known at that moment. It holds no position."""

    def gnss_at(self, time_s: float) -> Gnss | None:
        """None while the receiver has no healthy position."""
