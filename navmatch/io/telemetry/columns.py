"""What telemetry can say. Every reader gives its values under these names, in seconds, metres and degrees."""

from dataclasses import dataclass
from typing import Literal

from navmatch.core.priors import RANGES

Quantity = Literal["time", "position", "angle", "length", "speed", "focal length", "ratio"]


@dataclass(frozen=True)
class Column:
    quantity: Quantity
    limits: tuple[float, float]
    circular: bool = False


BEARING = Column("angle", (-360, 360), circular=True)
SPEED = Column("speed", (-2000, 2000))
COLUMNS = {
    "lat": Column("position", RANGES["lat"]),
    "lon": Column("position", RANGES["lon"], circular=True),
    "gnss_sigma": Column("length", (1e-3, 1e5)),
    "gnss_velocity_east": SPEED,
    "gnss_velocity_north": SPEED,
    "height": Column("length", RANGES["height_m"]),
    "above_takeoff": Column("length", RANGES["above_takeoff_m"]),
    "altitude": Column("length", (-1e4, 1e6)),  # shown, and never a prior: files seldom say what it is above
    "heading": BEARING,
    "pitch": Column("angle", (-90, 90)),
    "roll": Column("angle", (-180, 180), circular=True),
    "gimbal_yaw": BEARING,
    "gimbal_pitch": Column("angle", (-180, 180)),
    "gimbal_roll": BEARING,
    "velocity_east": SPEED,
    "velocity_north": SPEED,
    "gsd": Column("length", RANGES["gsd_m"]),
    "focal_35mm": Column("focal length", (10, 5000)),
    "zoom": Column("ratio", (1, 500)),
}
GIMBAL = ("gimbal_yaw", "gimbal_pitch", "gimbal_roll")
TIME_LIMIT_S = 1e11
UNIX_TIMES_S = (946_684_800, 4_102_444_800)  # the years 2000 to 2100
