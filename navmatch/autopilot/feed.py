"""When to tell an autopilot what, and how sure to claim to be. The protocols only put a `Report` into bytes."""

import math
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from navmatch.core.clock import now_s
from navmatch.core.priors import Prior
from navmatch.tracking.points import TrackPoint

STEADY_HZ = 5.0
HOLD_S = 1.0  # a steady output goes on this long after the last fix
MAX_DELAY_S = 0.25  # PX4 and ArduPilot drop older measurements
RECEIVER_LAG_S = 0.2  # ArduPilot takes a receiver's position to be this old, whatever its time stamp says
AVERAGING_S = 5.0
UNKNOWN_TILT_DEG = 8.0


@dataclass(frozen=True)
class Report:
    """Where the aircraft was at `time_s`, which is Unix time. `sigma_m` is of each horizontal axis."""

    time_s: float
    sent_s: float
    lat: float
    lon: float
    sigma_m: float
    velocity_en_m_s: tuple[float, float]
    speed_sigma_m_s: float
    heading_deg: float
    roll_deg: float | None
    pitch_deg: float | None
    height_m: float | None
    altitude_m: float | None
    resets: int


def aside_m(point: TrackPoint, long_side_px: int, telemetry: Prior) -> float:
    """With no calibration a point is the ground at the frame's centre. A usual lens spans about its own height."""
    if point.fix is None or point.fix.camera or not point.fix.gsd_m:
        return 0.0
    angles = [angle for angle in (telemetry.roll_deg, telemetry.pitch_deg) if angle is not None]
    tilt_deg = min(math.hypot(*angles, telemetry.attitude_error_deg), 80) if angles else UNKNOWN_TILT_DEG
    return point.fix.gsd_m * long_side_px * math.tan(math.radians(tilt_deg))


class Feed:
    """A steady feed sends the predicted state five times a second; any other sends each fix once, as it was measured.

    An autopilot takes each message's error as new, and would average the map's away. So the map's share is raised
    until the mean of `averaging_s` of messages is still as uncertain as the map.
    """

    def __init__(self, send: Callable[[Report], bool], steady: bool, averaging_s: float = AVERAGING_S) -> None:
        self._send, self._steady, self._averaging_s = send, steady, averaging_s
        self.counts: Counter[str] = Counter(sent=0, late=0)
        self._latest: tuple[TrackPoint, float] | None = None
        self._aside_m = 0.0
        self._gap_s, self._closed = 1 / STEADY_HZ, threading.Event()
        self._thread = threading.Thread(target=self._keep_sending, daemon=True)
        if steady:
            self._thread.start()

    def give(self, point: TrackPoint, exposed_s: float, aside_m: float = 0.0) -> None:
        """`exposed_s` is the moment of the point's frame by `now_s`. The aircraft may be `aside_m` from the point."""
        if point.state == "lost":
            self._latest = None
        if point.fix is None:
            return
        if self._latest:
            self._gap_s += 0.3 * (min(exposed_s - self._latest[1], self._averaging_s) - self._gap_s)
        self._latest, self._aside_m = (point, exposed_s), aside_m
        if now_s() - exposed_s > (HOLD_S if self._steady else MAX_DELAY_S):
            self.counts["late"] += 1
        elif not self._steady:
            self._report(point, exposed_s, 1 / max(self._gap_s, 1e-3))

    def close(self) -> None:
        self._closed.set()
        if self._steady:
            self._thread.join(2)

    def _keep_sending(self) -> None:
        due_s = now_s()
        while not self._closed.wait(max(0.0, due_s - now_s())):
            time_s = now_s()
            due_s = max(due_s + 1 / STEADY_HZ, time_s + 0.5 / STEADY_HZ)
            if (latest := self._latest) and time_s - latest[1] <= HOLD_S:
                shown_s = time_s - RECEIVER_LAG_S
                self._report(latest[0].predicted(latest[0].time_s + shown_s - latest[1]), shown_s, STEADY_HZ)

    def _report(self, point: TrackPoint, time_s: float, rate_hz: float) -> None:
        assert point.fix and point.velocity_en_m_s and point.heading_deg is not None
        camera = point.fix.camera
        # The autopilot has its own filter, so a single fix goes as it is; ours would be filtered twice.
        place = point if self._steady else camera or point.fix
        assert place.lat is not None and place.lon is not None and place.cov_en_m2
        (east_m2, shared_m2), (_, north_m2) = place.cov_en_m2
        widest_m2 = (east_m2 + north_m2) / 2 + math.hypot((east_m2 - north_m2) / 2, shared_m2)
        repeats = max(1.0, rate_hz * self._averaging_s)
        report = Report(
            time_s,
            now_s(),
            place.lat,
            place.lon,
            math.sqrt(widest_m2 + self._aside_m**2 + (repeats - 1) * (point.map_error_m or 0) ** 2),
            point.velocity_en_m_s,
            point.speed_sigma_m_s or 0.0,
            point.heading_deg,
            camera.roll_deg if camera else None,
            camera.pitch_deg if camera else None,
            point.height_m,
            camera.altitude_m if camera else None,
            point.resets,
        )
        self.counts["sent" if self._send(report) else "waiting for the autopilot"] += 1
