"""One autopilot, as an output of a flight and as a source of its telemetry."""

from dataclasses import dataclass
from typing import Any

from navmatch.autopilot.feed import Feed
from navmatch.core.camera import Camera
from navmatch.core.errors import InputError
from navmatch.core.gnss import Gnss
from navmatch.core.priors import RANGES, Prior
from navmatch.tracking.points import TrackPoint

KINDS = ("auto", "px4", "ardupilot", "vision", "nmea")


@dataclass(frozen=True)
class FeedSummary:
    """What an autopilot was sent. `failure` says why the flight cannot have relied on it, and is None if it could."""

    text: str
    failure: str | None = None


class Autopilot:
    """Feeds the autopilot at `address` with the messages of `kind`; a `kind` of None only listens."""

    def __init__(
        self, address: str, kind: str | None = "auto", *, camera: Camera | None = None, start: Prior | None = None
    ) -> None:
        if kind is not None and camera is None:
            raise InputError("an autopilot needs the aircraft's own position: give the camera's calibration or --hfov")
        self._link: Any = None
        self._feed: Feed | None = None
        if kind == "nmea":
            from navmatch.autopilot.nmea import NmeaFeed

            self._feed = NmeaFeed(address)
            return
        from navmatch.autopilot.link import Link
        from navmatch.autopilot.messages import mavlink_feed

        self._link = Link(address, wants_telemetry=True, wants_origin=kind == "vision")
        if kind is not None:
            self._feed = mavlink_feed(self._link, "vision" if kind == "auto" else kind)

    def give(self, point: TrackPoint, exposed_s: float) -> None:
        if self._feed:
            self._feed.give(point, exposed_s)

    def prior_at(self, time_s: float) -> Prior:
        known = self._link.at(time_s) if self._link else {}
        known = {name: value for name, value in known.items() if RANGES[name][0] <= value <= RANGES[name][1]}
        return Prior(**{name: value for name, value in known.items() if name not in ("lat", "lon")})

    def gnss_at(self, time_s: float) -> Gnss | None:
        return None

    def summary(self) -> FeedSummary:
        if self._feed is None:
            return FeedSummary("nothing was to be sent")
        sent = self._feed.counts["sent"]
        return FeedSummary(f"{sent} positions sent", None if sent else "no position was sent")

    def close(self) -> None:
        for part in (self._feed, self._link):
            if part:
                part.close()

    def __enter__(self) -> "Autopilot":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
