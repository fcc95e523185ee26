"""What is known at each frame besides its pixels: first from the user, then from telemetry, then from tags."""

from dataclasses import dataclass, replace

from navmatch.autopilot.autopilot import Autopilot
from navmatch.core.camera import Camera
from navmatch.core.gnss import Gnss, TelemetrySource
from navmatch.core.priors import RANGES, Prior, merge_priors
from navmatch.flight.footage import Footage
from navmatch.io.tags import Tags
from navmatch.io.telemetry import Telemetry

TAGGED_SIGMA_M = 3.0  # a camera copies the receiver's last position, which is a moment old


@dataclass(frozen=True)
class Reading:
    prior: Prior  # for the frame as it stands upright
    gnss: Gnss | None
    magnification: float  # the digital zoom, times any change in the lens's focal length since the log began


@dataclass
class Readings:
    """`steady` holds throughout, and `start` at the first frame. The telemetry's time is `clock_offset_s` ahead."""

    telemetry: TelemetrySource | None
    footage: Footage | None
    start: Prior
    steady: Prior
    clock_offset_s: float
    latency_s: float
    camera: Camera | None
    _first_logged: Prior | None = None

    def read(self, stamp_s: float, arrived_s: float) -> Reading:
        """For the frame with that time stamp, which arrived at `arrived_s` by `now_s`."""
        own_clock_s = arrived_s if isinstance(self.telemetry, Autopilot) else stamp_s
        logged_s = own_clock_s - self.latency_s + self.clock_offset_s
        tags = self._tags_at(stamp_s)
        logged = self.telemetry.prior_at(logged_s) if self.telemetry else None
        logged = merge_priors(logged, self._tagged(tags))
        prior = merge_priors(self.steady, self._from_start(self._headed(logged))).turned(self._clockwise_deg)
        gnss = self.telemetry.gnss_at(logged_s) if self.telemetry else None
        if self.telemetry is None and tags.lat_lon:
            gnss = Gnss(*tags.lat_lon, TAGGED_SIGMA_M)
        return Reading(prior, gnss, self._magnification(logged_s, tags))

    def first_magnification(self) -> float:
        if self.footage is None or self.footage.times_s is None:
            return 1.0
        stamp_s = self.footage.times_s[0]
        return self._magnification(stamp_s - self.latency_s + self.clock_offset_s, self._tags_at(stamp_s))

    @property
    def _clockwise_deg(self) -> int:
        return self.footage.clockwise_deg if self.footage else 0

    def _tags_at(self, stamp_s: float) -> Tags:
        return self.footage.tags_at(stamp_s) if self.footage else Tags(Prior())

    def _tagged(self, tags: Tags) -> Prior:
        """For the frame as it is stored, like all else. A mount says that the camera is on no gimbal."""
        if self.camera and any(self.camera.mount_deg):
            return Prior(above_takeoff_m=tags.prior.above_takeoff_m)
        return tags.prior.turned(-tags.clockwise_deg)

    def _headed(self, logged: Prior) -> Prior:
        """Where no camera's mount carries the turn of the frames, the airframe's heading has to."""
        if self.camera or logged.gimballed or logged.heading_deg is None or not self._clockwise_deg:
            return logged
        return replace(logged, heading_deg=(logged.heading_deg - self._clockwise_deg) % 360)

    def _from_start(self, logged: Prior) -> Prior:
        """Of a heading, height or scale that `start` gives, the telemetry gives only the change.

        Otherwise the second frame would undo what the user said of the first.
        """
        first = self._first_logged = self._first_logged or logged
        start = self.start
        if start.heading_deg is not None and first.heading_deg is not None and logged.heading_deg is not None:
            logged = replace(logged, heading_deg=(start.heading_deg + logged.heading_deg - first.heading_deg) % 360)
        if start.height_m and first.height_m and logged.height_m:
            logged = replace(logged, height_m=_possible("height_m", start.height_m + logged.height_m - first.height_m))
        elif start.gsd_m and first.gsd_m and logged.gsd_m:
            logged = replace(logged, gsd_m=_possible("gsd_m", start.gsd_m * logged.gsd_m / first.gsd_m))
        return logged

    def _magnification(self, logged_s: float, tags: Tags) -> float:
        telemetry = self.telemetry
        if not isinstance(telemetry, Telemetry) or not telemetry.columns.keys() & {"zoom", "focal_35mm"}:
            return tags.digital_zoom
        focal_mm = telemetry.focal_35mm_at(logged_s)
        if focal_mm is None:
            return telemetry.zoom_at(logged_s)
        return focal_mm / float(telemetry.columns["focal_35mm"].values[0])


def _possible(name: str, value: float) -> float | None:
    low, high = RANGES[name]
    return value if low <= value <= high else None
