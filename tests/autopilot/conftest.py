"""A feeder, a mock autopilot and a stand-in for the tracker, all on the mock's clock."""

import math
from collections import deque
from dataclasses import replace

import numpy as np
import pytest

from navmatch import TrackPoint
from navmatch.autopilot.feeder import Feeder
from navmatch.autopilot.link import Link
from navmatch.core.geo import moved
from navmatch.simulation.autopilot import MockAutopilot, SimulatedWire
from navmatch.simulation.gates import Truth

HOME = np.array([151.25, -33.5])
SETUPS = {
    "ardupilot": ("ardupilot", {"GPS2_TYPE": 14}, None),
    "ardupilot alone": ("ardupilot", {"GPS1_TYPE": 14}, None),
    "ardupilot vision": (
        "ardupilot",
        {"GPS1_TYPE": 0, "VISO_TYPE": 1, "EK3_SRC1_POSXY": 6, "EK3_SRC1_VELXY": 6, "VISO_VEL_M_NSE": 0.7},
        None,
    ),
    "px4": ("px4", {"EKF2_AGP0_ID": 1, "EKF2_AGP0_CTRL": 1, "EKF2_EV_CTRL": 4}, None),
    "px4 vision": ("px4", {"EKF2_EV_CTRL": 5}, (1, 16, 0)),
}


class SteadyPoint(TrackPoint):
    """Predicts by its own rule, so that these tests do not depend on the tracker's."""

    def predicted(self, time_s):
        elapsed_s = time_s - self.time_s
        lon, lat = moved(np.array([self.lon, self.lat]), np.array(self.velocity_en_m_s) * elapsed_s).tolist()
        covariance = np.array(self.cov_en_m2) + np.eye(2) * (self.speed_sigma_m_s * elapsed_s) ** 2
        return replace(self, time_s=time_s, lat=lat, lon=lon, cov_en_m2=tuple(map(tuple, covariance.tolist())))


class Bench:
    """The aircraft flies north-east at 15 m/s. `gnss` says when it has a receiver's fix; `known` alters its points."""

    def __init__(self, setup, kind="auto", gnss=lambda t: False, parameters=None, version=None, **options):
        firmware, set_up, usual_version = SETUPS[setup]
        self.gnss = gnss
        self.start_m = options.get("start_m", (0, 0))
        self.mock = MockAutopilot(firmware, self.truth_at, set_up | (parameters or {}), version or usual_version)
        self.mock.mute = set(options.get("mute", ()))
        self.rules = self.mock.rules
        self.wire = SimulatedWire(self.mock, delay_s=options.get("delay_s", 0.0))
        self.link = Link(self.wire, self.wire.now_s, passive=options.get("passive", False))
        self.feeder = Feeder(self.link, kind, options.get("takeoff_altitude_m", 400.0))
        self._working = deque()
        self._next_frame_s = 0.0

    def truth_at(self, time_s):
        lon, lat = moved(HOME, self.start_m + np.array([9.0, 12.0]) * time_s).tolist()
        return Truth(
            lat=lat,
            lon=lon,
            above_takeoff_m=100 + time_s,
            velocity_en_m_s=(9.0, 12.0),
            heading_deg=170 + 10 * time_s,
            roll_deg=5 * math.sin(time_s),
            gnss_error_en_m=(0.0, 0.0) if self.gnss(time_s) else None,
        )

    def point_at(self, time_s, sigma_m=3.0, error_m=(0.0, 0.0), **fields):
        if fields.get("state") == "lost":
            return TrackPoint(time_s=time_s, state="lost")
        truth = self.truth_at(time_s)
        lon, lat = moved(np.array([truth.lon, truth.lat]), np.array(error_m)).tolist()
        point = SteadyPoint(
            time_s=time_s,
            state="fixed",
            lat=lat,
            lon=lon,
            velocity_en_m_s=truth.velocity_en_m_s,
            cov_en_m2=((sigma_m**2, 0), (0, sigma_m**2)),
            speed_sigma_m_s=0.4,
            map_error_m=sigma_m * 0.9,
        )
        return replace(point, **fields)

    def connect(self):
        self.feeder.connect()
        return self

    def fly(self, until_s, known=lambda t: {}, frame_s=0.2):
        """Each frame takes `frame_s` to track; None is a camera that has stopped."""
        while self.mock.now_s < until_s:
            now_s = self.mock.now_s
            if frame_s is not None and now_s >= self._next_frame_s:
                self._next_frame_s = now_s + frame_s - 1e-3
                if self._working:
                    point = self._working.pop()
                    self.feeder.feed.give(point, self.mock.boot_unix_s + point.time_s)
                self._working.append(self.point_at(now_s, **known(now_s)))
            self.feeder.step()
        return self

    def texts(self):
        return [message.text.removeprefix("navmatch: ") for message in self.mock.all("STATUSTEXT")]


@pytest.fixture
def bench():
    return Bench
