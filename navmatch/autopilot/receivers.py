"""The aircraft's own satellite receivers, told from the echo of what navmatch sends as one."""

import math
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from navmatch.autopilot.dialect import Message, mavlink
from navmatch.autopilot.history import History
from navmatch.core.geo import moved
from navmatch.core.gnss import Gnss

SLOTS = {"GPS_RAW_INT": 0, "GPS2_RAW": 1}
# What both autopilots ask of a receiver before they first use it.
MIN_SATELLITES = 6
MAX_HDOP = 2.5
MAX_SIGMA_M = 5.0
SETTLING_S = 10.0

SILENCE_S = 1.5
UNKNOWN = 65535
SIGMA_PER_HDOP_M = 2.0
# A receiver's own figure leaves out the slow errors of the air and the orbits, unless a base station cancels them.
LEAST_SIGMA_M = 1.5
LEAST_RTK_SIGMA_M = 0.5
RTK = (mavlink.GPS_FIX_TYPE_RTK_FLOAT, mavlink.GPS_FIX_TYPE_RTK_FIXED)


@dataclass(frozen=True)
class Reading:
    gnss: Gnss
    altitude_m: float  # above sea level


class Receivers:
    def __init__(self) -> None:
        self.fed_slot: int | None = None  # where a parameter says that the autopilot's receiver is navmatch
        self.healthy_slots: set[int] = set()  # those in which a real receiver has had a position
        self.healthy_until_s = -math.inf
        self._healthy_since_s = -math.inf
        self._readings: list[History[Reading | None]] = [History(), History()]
        self._sent: deque[tuple[int, int, int]] = deque(maxlen=50)

    def expect_echo(self, gps_input: Message) -> None:
        self._sent.append((gps_input.gps_id, gps_input.lat, gps_input.lon))

    def add(self, message: Message, time_s: float) -> None:
        slot = SLOTS[message.get_type()]
        if slot == self.fed_slot or (slot, message.lat, message.lon) in self._sent:
            return
        reading = _read(message)
        if reading:
            # One that is healthy when first heard has been so for a while.
            if any(self._readings) and time_s - self.healthy_until_s > SILENCE_S:
                self._healthy_since_s = time_s
            self.healthy_until_s = time_s
            self.healthy_slots.add(slot)
        self._readings[slot].add(time_s, reading)

    def reading_at(self, time_s: float) -> Reading | None:
        """From the first receiver that is healthy at that moment."""
        for readings in self._readings:
            read_s, reading = readings.nearest(time_s, SILENCE_S) or (time_s, None)
            if reading:
                return replace(reading, gnss=_carried(reading.gnss, time_s - read_s))
        return None

    def is_settled(self, time_s: float) -> bool:
        """Whether a receiver has been healthy for long enough that the autopilot uses it."""
        return time_s - self._healthy_since_s >= SETTLING_S and self.reading_at(time_s) is not None


def _read(message: Message) -> Reading | None:
    if message.fix_type < mavlink.GPS_FIX_TYPE_3D_FIX or message.satellites_visible < MIN_SATELLITES:
        return None
    lat, lon = message.lat / 1e7, message.lon / 1e7
    if abs(lat) > 90 or abs(lon) > 180 or lat == lon == 0:
        return None
    hdop = 1.0 if message.eph in (0, UNKNOWN) else message.eph / 100
    sigma_m = message.h_acc / 1000 or hdop * SIGMA_PER_HDOP_M
    if hdop > MAX_HDOP or sigma_m > MAX_SIGMA_M:
        return None
    sigma_m = max(sigma_m, LEAST_RTK_SIGMA_M if message.fix_type in RTK else LEAST_SIGMA_M)
    return Reading(Gnss(lat, lon, sigma_m, _velocity_en_m_s(message)), message.alt / 1000)


def _velocity_en_m_s(message: Message) -> tuple[float, float] | None:
    if UNKNOWN in (message.vel, message.cog):
        return None
    speed_m_s = message.vel / 100
    course = math.radians(message.cog / 100)
    return speed_m_s * math.sin(course), speed_m_s * math.cos(course)


def _carried(gnss: Gnss, elapsed_s: float) -> Gnss:
    if gnss.velocity_en_m_s is None:
        return gnss
    lon, lat = moved(np.array([gnss.lon, gnss.lat]), np.array(gnss.velocity_en_m_s) * elapsed_s).tolist()
    return replace(gnss, lat=lat, lon=lon)
