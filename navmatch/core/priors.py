"""What is believed before a search, and the one place where beliefs from several sources are merged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from navmatch.core.camera import attitude_of, gimbal_attitude, rotation
from navmatch.core.errors import InputError, check_range
from navmatch.core.geometry import angle_between

DEFAULT_RADIUS_M = 500.0
GIMBAL_HEADING_ERROR_DEG = 22.0  # a gimbal's compass drifts, and a gimbal that follows the airframe lags in a turn
GIMBAL_ATTITUDE_ERROR_DEG = 2.0
RANGES = {
    "lat": (-90, 90), "lon": (-180, 360), "radius_m": (1e-3, 2.1e7), "heading_deg": (-360, 360),
    "gsd_m": (1e-4, 1e4), "heading_error_deg": (0, 180), "scale_error": (0, 3), "height_m": (0.1, 1e6),
    "roll_deg": (-90, 90), "pitch_deg": (-90, 90), "attitude_error_deg": (0.01, 30),
    "above_takeoff_m": (-1e4, 1e5), "takeoff_elevation_m": (-500, 9000), "airframe_heading_deg": (-360, 360),
}  # fmt: skip
# The values of one group come from one source: a later source's scale must not undo an earlier one's height.
GROUPS = (
    ("lat", "lon", "radius_m"),
    ("gsd_m", "height_m"),
    ("heading_deg",),
    ("pitch_deg",),
    ("roll_deg",),
    ("above_takeoff_m",),
    ("takeoff_elevation_m",),
    ("airframe_heading_deg",),
    ("velocity_en_m_s",),
)
# Each error, and the values that it describes.
ERRORS = {
    "heading_error_deg": ("heading_deg",),
    "scale_error": ("gsd_m", "height_m", "above_takeoff_m"),
    "attitude_error_deg": ("pitch_deg", "roll_deg"),
}


class Unstated(float):
    """An error's default, which a merge must tell from the same number given on purpose."""


@dataclass(frozen=True, kw_only=True)
class Prior:
    """What the aircraft already believes. Each value is a hint and may be absent; a position limits the search."""

    lat: float | None = None
    lon: float | None = None
    radius_m: float | None = None
    heading_deg: float | None = None
    gsd_m: float | None = None
    heading_error_deg: float = Unstated(10.0)
    scale_error: float = Unstated(0.1)
    height_m: float | None = None
    roll_deg: float | None = None
    pitch_deg: float | None = None
    attitude_error_deg: float = Unstated(1.2)
    above_takeoff_m: float | None = None
    takeoff_elevation_m: float | None = None
    gimballed: bool = False  # heading, pitch and roll are the camera's own, so no mount applies
    airframe_heading_deg: float | None = None  # where `gimballed`, since the camera may then face elsewhere
    velocity_en_m_s: tuple[float, float] | None = None  # from an instrument that owes nothing to GNSS or to our fixes
    from_tags: tuple[str, ...] = ()  # which of these a file's tags gave; a fix repeats it

    def __post_init__(self) -> None:
        for name, limits in RANGES.items():
            value = getattr(self, name)
            if value is not None and not isinstance(value, Unstated):
                object.__setattr__(self, name, check_range(name, value, *limits))
        if (self.lat is None) != (self.lon is None):
            raise InputError("a position prior needs both a latitude and a longitude")
        if self.lat is None and self.radius_m is not None:
            raise InputError("a radius needs a position to be measured from")
        if self.lat is not None and self.radius_m is None:
            object.__setattr__(self, "radius_m", DEFAULT_RADIUS_M)

    def turned(self, clockwise_deg: int) -> "Prior":
        """The prior for a picture that was turned to stand upright, where a gimbal's angles describe it as stored.

        An airframe's angles stay as they are, since `Camera.turned` puts the turn into the mount.
        """
        if not self.gimballed or clockwise_deg % 360 == 0:
            return self
        stored = rotation(self.heading_deg or 0, self.pitch_deg or 0, self.roll_deg or 0)
        heading_deg, pitch_deg, roll_deg = attitude_of(stored @ rotation(-clockwise_deg, 0, 0))
        pitch_was, roll_was = self.pitch_deg, self.roll_deg
        if clockwise_deg % 180:
            pitch_was, roll_was = roll_was, pitch_was
        return replace(
            self,
            heading_deg=None if self.heading_deg is None else heading_deg,
            pitch_deg=None if pitch_was is None else pitch_deg,
            roll_deg=None if roll_was is None else roll_deg,
        )


def merge_priors(*priors: Prior | None) -> Prior:
    """Each value from the first prior that has it. The order is the user's options, then telemetry, then tags.

    An error comes with its value, unless an earlier prior states one.
    """
    sources, gimballed = _in_one_frame([prior for prior in priors if prior is not None])
    values: dict[str, Any] = {}
    from_tags: list[str] = []
    for group in GROUPS:
        if source := _first_with(sources, group):
            values |= {name: getattr(source, name) for name in group}
            from_tags += [name for name in group if name in source.from_tags]
    for error, described in ERRORS.items():
        for source in sources:
            values[error] = getattr(source, error)
            if not isinstance(values[error], Unstated) or _first_with([source], described):
                break
    return Prior(**values, gimballed=gimballed, from_tags=tuple(from_tags))


def _first_with(priors: Sequence[Prior], names: Sequence[str]) -> Prior | None:
    return next((prior for prior in priors if any(getattr(prior, name) is not None for name in names)), None)


def _in_one_frame(priors: list[Prior]) -> tuple[list[Prior], bool]:
    """The priors, and whether their angles are a gimbal's. The source of the pitch decides that.

    An airframe's bank says nothing of a gimbal's, so under a gimbal a later airframe's tilt is left out.
    """
    leader = _first_with(priors, ["pitch_deg"]) or _first_with(priors, ["roll_deg"])
    leader = leader or _first_with(priors, ["heading_deg"])
    if leader is None:
        return priors, any(prior.gimballed for prior in priors)
    if not leader.gimballed:
        return priors, False
    count = priors.index(leader) + 1
    later = [prior if prior.gimballed else replace(prior, pitch_deg=None, roll_deg=None) for prior in priors[count:]]
    return priors[:count] + later, True


def gimbal_prior(
    yaw_deg: float | None,
    pitch_deg: float | None,
    roll_deg: float | None,
    airframe_heading_deg: float | None = None,
) -> Prior:
    """Whatever is known of a gimbal's attitude, in DJI's terms: earth axes, with a pitch of -90 straight down.

    A gimbal that logs no yaw is taken to follow the airframe.
    """
    if airframe_heading_deg is not None:
        airframe_heading_deg %= 360
    if yaw_deg is None and pitch_deg is None and roll_deg is None:
        return Prior(heading_deg=airframe_heading_deg)
    heading, pitch, roll = _known_angles(yaw_deg, pitch_deg, roll_deg)
    return Prior(
        heading_deg=airframe_heading_deg if yaw_deg is None else heading,
        pitch_deg=pitch,
        roll_deg=roll,
        heading_error_deg=GIMBAL_HEADING_ERROR_DEG,
        attitude_error_deg=GIMBAL_ATTITUDE_ERROR_DEG,
        gimballed=True,
        airframe_heading_deg=airframe_heading_deg,
    )


def _known_angles(
    yaw_deg: float | None, pitch_deg: float | None, roll_deg: float | None
) -> tuple[float, float | None, float | None]:
    """Our heading, pitch and roll, with None for a tilt that the gimbal's known angles leave open."""
    if pitch_deg is None:
        # A gimbal rolls about the lens, which tilts the view by an amount that depends on the pitch, unless it is 0.
        level = roll_deg is not None and angle_between(roll_deg, 0) < GIMBAL_ATTITUDE_ERROR_DEG
        return gimbal_attitude(yaw_deg or 0, -90, roll_deg or 0)[0], None, 0.0 if level else None
    # Our angles cannot describe a view above the horizon. It is too steep to match either way.
    if angle_between(pitch_deg, -90) > 89.9:
        pitch_deg = -0.1
    heading, pitch, roll = gimbal_attitude(yaw_deg or 0, pitch_deg, roll_deg or 0)
    return heading, pitch, None if roll_deg is None else roll
