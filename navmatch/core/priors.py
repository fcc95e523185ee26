"""What is believed before a search."""

from dataclasses import dataclass

from navmatch.core.errors import InputError, check_range

DEFAULT_RADIUS_M = 500.0
RANGES = {
    "lat": (-90, 90), "lon": (-180, 360), "radius_m": (1e-3, 2.1e7), "heading_deg": (-360, 360),
    "gsd_m": (1e-4, 1e4), "heading_error_deg": (0, 180), "scale_error": (0, 3), "height_m": (0.1, 1e6),
    "roll_deg": (-90, 90), "pitch_deg": (-90, 90), "attitude_error_deg": (0.01, 30),
    "above_takeoff_m": (-1e4, 1e5), "takeoff_elevation_m": (-500, 9000),
}  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Prior:
    """What the aircraft already believes. Each value is a hint and may be absent; a position limits the search."""

    lat: float | None = None
    lon: float | None = None
    radius_m: float | None = None
    heading_deg: float | None = None
    gsd_m: float | None = None
    heading_error_deg: float = 10.0
    scale_error: float = 0.1
    height_m: float | None = None
    roll_deg: float | None = None
    pitch_deg: float | None = None
    attitude_error_deg: float = 1.2
    above_takeoff_m: float | None = None
    takeoff_elevation_m: float | None = None
    gimballed: bool = False  # heading, pitch and roll are the camera's own, so no mount applies
    airframe_heading_deg: float | None = None  # where `gimballed`, since the camera may then face elsewhere
    velocity_en_m_s: tuple[float, float] | None = None  # from an instrument that owes nothing to GNSS or to our fixes
    from_tags: tuple[str, ...] = ()  # which of these a file's tags gave; a fix repeats it

    def __post_init__(self) -> None:
        for name, limits in RANGES.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, check_range(name, value, *limits))
        if (self.lat is None) != (self.lon is None):
            raise InputError("a position prior needs both a latitude and a longitude")
        if self.lat is None and self.radius_m is not None:
            raise InputError("a radius needs a position to be measured from")
        if self.lat is not None and self.radius_m is None:
            object.__setattr__(self, "radius_m", DEFAULT_RADIUS_M)
