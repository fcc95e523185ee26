"""Where the aircraft is at any moment, from the frames that have been tracked so far."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from navmatch.tracking.points import TrackPoint

MAX_AGE_S = 5.0  # of the newest frame; by then the camera or the tracker has stopped
MAX_SIGMA_M = 100.0  # ArduPilot takes any larger error to be this one
KEPT_POINTS = 16
# With nothing in sight, a track only extends its last measurement. An autopilot would take each repeat as news, and be
# drawn off its own dead reckoning, which feels the turns. So the growth of the errors is stated several times over.
BLIND_AFTER_S = 1.5
BLIND_FACTOR = 5.0
MEASURED_SPEED_SIGMA_M_S = 1.0  # a coasting point that is this sure of its speed has odometry or a receiver behind it
MAX_BLIND_SPEED_SIGMA_M_S = 20.0
EASING_S = 1.0  # time constant with which the stated error then falls, so that a drifted estimator's gate lets it in


@dataclass(frozen=True, kw_only=True)
class Report:
    """Where the aircraft is at `time_s`, for sending at `sent_s`. Both are Unix time.

    The errors are the tracker's own, with all of the map's. That part does not average away, and neither does most of
    a receiver's; an autopilot takes both as they are stated.
    """

    time_s: float
    sent_s: float
    exposed_s: float  # of the frame that it is predicted from
    lat: float
    lon: float
    sigma_m: float  # along the error ellipse's long axis
    velocity_en_m_s: tuple[float, float]
    speed_sigma_m_s: float
    height_m: float | None = None  # above the ground
    altitude_m: float | None = None  # above sea level
    resets: int = 0


class Feed:
    """One thread gives it points, and another asks for reports."""

    def __init__(self) -> None:
        self.latest: TrackPoint | None = None
        self._points: deque[tuple[float, TrackPoint]] = deque(maxlen=KEPT_POINTS)
        self._measured: tuple[float, TrackPoint] | None = None
        self._blind: Report | None = None

    def give(self, point: TrackPoint, exposed_s: float) -> None:
        self.latest = point
        self._points.append((exposed_s, point))
        if point.state == "fixed" or (point.speed_sigma_m_s or math.inf) <= MEASURED_SPEED_SIGMA_M_S:
            self._measured = exposed_s, point

    def report(self, now_s: float, lag_s: float = 0.0) -> Report | None:
        """For the moment `lag_s` ago, predicted from the frame nearest to it. None while there is no position."""
        points = self._points.copy()
        if not points:
            return None
        newest_s, newest = points[-1]
        if newest.lat is None or now_s - newest_s > MAX_AGE_S:
            return None
        time_s = now_s - lag_s
        unbroken = [(at_s, point) for at_s, point in points if point.lat is not None and point.resets == newest.resets]
        exposed_s, nearest = min(unbroken, key=lambda each: abs(each[0] - time_s))
        point = nearest.predicted(nearest.time_s + time_s - exposed_s)
        if point.lat is None or point.lon is None or point.cov_en_m2 is None:
            return None
        if point.velocity_en_m_s is None or point.speed_sigma_m_s is None:
            return None
        if not np.isfinite([point.lat, point.lon, *point.velocity_en_m_s, point.speed_sigma_m_s]).all():
            return None
        (east_m2, shared_m2), (_, north_m2) = point.cov_en_m2
        widest_m2 = (east_m2 + north_m2) / 2 + math.hypot((east_m2 - north_m2) / 2, shared_m2)
        if not 0 < widest_m2 <= MAX_SIGMA_M**2:
            return None
        report = Report(
            time_s=time_s,
            sent_s=now_s,
            exposed_s=exposed_s,
            lat=point.lat,
            lon=point.lon,
            sigma_m=math.sqrt(widest_m2),
            velocity_en_m_s=point.velocity_en_m_s,
            speed_sigma_m_s=point.speed_sigma_m_s,
            height_m=point.height_m,
            altitude_m=point.altitude_m if point.altitude_datum == "sea level" else None,
            resets=point.resets,
        )
        return self._allowing_for_blindness(report)

    def _allowing_for_blindness(self, report: Report) -> Report:
        measured = self._measured
        if measured and report.time_s - measured[0] > BLIND_AFTER_S:
            self._blind = _discounted(report, measured[1])
            return self._blind
        if self._blind is None:
            return report
        eased_m = self._blind.sigma_m * math.exp((self._blind.sent_s - report.sent_s) / EASING_S)
        return replace(report, sigma_m=max(report.sigma_m, eased_m))


def _discounted(report: Report, measured: TrackPoint) -> Report:
    def raised(sigma: float, measured_sigma: float | None, limit: float) -> float:
        grown = sigma - (measured_sigma or 0.0)
        return max(sigma, min(sigma + (BLIND_FACTOR - 1) * grown, limit))

    return replace(
        report,
        sigma_m=raised(report.sigma_m, measured.sigma_m, MAX_SIGMA_M),
        speed_sigma_m_s=raised(report.speed_sigma_m_s, measured.speed_sigma_m_s, MAX_BLIND_SPEED_SIGMA_M_S),
    )
