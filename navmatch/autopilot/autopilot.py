"""One autopilot, as an output of a flight and as a source of its telemetry."""

import logging
import threading

import numpy as np
from typing_extensions import Self

from navmatch.autopilot.ports import Port
from navmatch.autopilot.summary import FeedSummary
from navmatch.core.camera import Camera
from navmatch.core.clock import now_s
from navmatch.core.errors import InputError
from navmatch.core.gnss import Gnss
from navmatch.core.priors import Prior
from navmatch.maps.terrain import Terrain
from navmatch.tracking.points import TrackPoint

__all__ = ["KINDS", "Autopilot", "FeedSummary"]

KINDS = ("auto", "ardupilot", "px4", "vision")
TAKEOFF_RADIUS_M = 25.0  # a start that is known this well stands on the ground that the terrain model has there

log = logging.getLogger(__name__)


class Autopilot:
    """Feeds the autopilot at `address` with the messages of `kind`, from a thread of its own. None only listens.

    `start` and `terrain` give the take-off point's altitude, which a flight without GNSS needs. `use_gimbal` takes the
    camera to be on the gimbal that the link reports, if there is one. Times are by `navmatch.core.clock.now_s`.
    """

    def __init__(
        self,
        address: str,
        kind: str | None = "auto",
        *,
        camera: Camera | None = None,
        start: Prior | None = None,
        terrain: Terrain | None = None,
        use_gimbal: bool = True,
    ) -> None:
        if kind is not None and kind not in KINDS:
            raise InputError(f"'{kind}' is no output for an autopilot; use one of {', '.join(KINDS)}")
        if kind is not None and camera is None:
            raise InputError(
                "without a camera model navmatch finds the ground at the frame's centre, and an autopilot needs the"
                " aircraft: give --camera or --hfov"
            )
        # Only now, since pymavlink is an extra.
        from navmatch.autopilot.feeder import Feeder
        from navmatch.autopilot.link import Link

        self._use_gimbal = use_gimbal and not (camera and any(camera.mount_deg[1:]))  # a tilted mount is a fixed one
        self._closing = threading.Event()
        self._crash: str | None = None
        altitude_m = takeoff_altitude_m(start or Prior(), terrain)
        self._port = Port(address)
        self._link = Link(self._port, now_s)
        self._feeder = Feeder(self._link, kind, altitude_m)
        try:
            self._feeder.connect()
        except BaseException:
            self._port.close()
            raise
        self._thread = threading.Thread(target=self._run, name="autopilot", daemon=True)
        self._thread.start()

    def give(self, point: TrackPoint, exposed_s: float) -> None:
        """Takes every point of the track, lost ones too, with the moment at which its frame was exposed."""
        self._feeder.feed.give(point, exposed_s)

    def prior_at(self, time_s: float) -> Prior:
        """The attitude of the airframe or the gimbal, and the height above take-off."""
        return self._link.vehicle.prior_at(time_s, self._use_gimbal)

    def gnss_at(self, time_s: float) -> Gnss | None:
        """A healthy receiver's own position: never the autopilot's fused one, nor navmatch's coming back."""
        reading = self._link.vehicle.receivers.reading_at(time_s)
        return reading.gnss if reading else None

    def summary(self) -> FeedSummary:
        summary = self._feeder.summary()
        return FeedSummary(summary.text, self._crash or summary.failure)

    def close(self) -> None:
        """Tells the autopilot that there are no more positions."""
        self._closing.set()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                self._feeder.step()
            except Exception as error:  # an aircraft may depend on the next position
                if self._crash is None:
                    self._crash = f"{self._port.address}: the feed failed: {error!r}"
                    log.warning("%s", self._crash)
                self._closing.wait(0.02)
        try:
            self._feeder.finish()
        finally:
            self._port.close()


def takeoff_altitude_m(start: Prior, terrain: Terrain | None) -> float | None:
    """Above sea level, or None. A stated elevation is in the terrain model's datum, which may be the ellipsoid."""
    if terrain and terrain.datum == "ellipsoid":
        return None
    if start.takeoff_elevation_m is not None:
        return start.takeoff_elevation_m
    if terrain and terrain.datum == "sea level" and start.radius_m and start.radius_m <= TAKEOFF_RADIUS_M:
        altitude_m = float(terrain.heights_m(np.array([start.lon, start.lat]))[0])
        return altitude_m if np.isfinite(altitude_m) else None
    return None
