"""All that an autopilot has said since it started. Times are by our clock."""

import math
import struct
from collections import Counter, deque
from dataclasses import dataclass, replace

import numpy as np
from pymavlink.quaternion import QuaternionBase

from navmatch.autopilot.dialect import Message, mavlink
from navmatch.autopilot.history import Measurements
from navmatch.autopilot.receivers import SLOTS, Receivers
from navmatch.core.camera import attitude_of, rotation
from navmatch.core.priors import RANGES, Prior, gimbal_prior, merge_priors
from navmatch.core.types import Array

GIMBAL = "GIMBAL_DEVICE_ATTITUDE_STATUS"
UNSET_HOME_M = 5.0
REBOOT_S = 1.0  # a clock that steps back further than this has started anew


@dataclass(frozen=True)
class Estimator:
    time_s: float
    has_position: bool
    rejects_position: bool


@dataclass(frozen=True)
class Origin:
    lat: float
    lon: float
    altitude_m: float


class Vehicle:
    """One whose `autopilot` is None has not been heard yet, and a message to its system 0 reaches any."""

    def __init__(self, system: int = 0, component: int = 0, autopilot: int | None = None) -> None:
        self.system = system
        self.component = component
        self.autopilot = autopilot  # a MAV_AUTOPILOT
        self.version: tuple[int, int, int] | None = None
        self.parameters: dict[str, float] = {}
        self.counts: Counter[str] = Counter()  # of messages, by name
        self.heard_s: dict[str, float] = {}
        self.origin: Origin | None = None
        self.estimator: Estimator | None = None
        self.clock_ahead_s: float | None = None  # its time of day, less ours
        self.receivers = Receivers()
        self.receiver_lag_s = 0.0
        self.attitudes = Measurements(hold_s=0.25, circular=True)  # yaw, pitch and roll
        self.surveyed_takeoff_m: float | None = None  # the take-off point's altitude, by a receiver
        self.believed_takeoff_m: float | None = None  # the same, by the autopilot's estimator
        self._gimbal = Measurements(hold_s=0.5, circular=True)
        self._heights = Measurements(hold_s=1.0)
        self._delays_s: deque[float] = deque(maxlen=300)
        self._latest_boot_s = -math.inf

    def has_rebooted_before(self, message: Message) -> bool:
        return bool(message.get_type() == "ATTITUDE" and message.time_boot_ms / 1000 < self._latest_boot_s - REBOOT_S)

    def hear(self, message: Message, now_s: float) -> None:
        name = message.get_type()
        self.counts[name] += 1
        self.heard_s[name] = now_s
        if name == "ATTITUDE":
            self._latest_boot_s = message.time_boot_ms / 1000
            angles = tuple(math.degrees(angle) for angle in (message.yaw, message.pitch, message.roll))
            self.attitudes.add(self._our_time_s(self._latest_boot_s, now_s), angles)
        elif name == "GLOBAL_POSITION_INT":
            self._hear_fused_height(message, now_s)
        elif name == "ALTITUDE":
            self._hear_altitude(message, now_s)
        elif name in SLOTS:
            self._hear_receiver(message, now_s)
        elif name == GIMBAL:
            self._hear_gimbal(message, now_s)
        elif name in ("EKF_STATUS_REPORT", "ESTIMATOR_STATUS"):
            self.estimator = _estimator(message, now_s)
        elif name == "GPS_GLOBAL_ORIGIN" and (message.latitude or message.longitude):
            self.origin = Origin(message.latitude / 1e7, message.longitude / 1e7, message.altitude / 1000)
        elif name == "AUTOPILOT_VERSION" and message.flight_sw_version:
            major, minor, patch, _ = message.flight_sw_version.to_bytes(4, "big")
            self.version = major, minor, patch
        elif name == "PARAM_VALUE" and math.isfinite(value := _parameter_value(message)):
            self.parameters[message.param_id] = value
        elif name == "SYSTEM_TIME" and message.time_unix_usec:
            self.clock_ahead_s = message.time_unix_usec / 1e6 - now_s

    def parameter(self, *names: str) -> float | None:
        """The value under the first of its names that this firmware has."""
        return next((self.parameters[name] for name in names if name in self.parameters), None)

    def above_takeoff_at(self, time_s: float) -> float | None:
        sample = self._heights.at(time_s)
        return sample[0] if sample else None

    def climb_at(self, time_s: float) -> float | None:
        """Metres a second, over the last half second."""
        before_m = self.above_takeoff_at(time_s - 0.5)
        after_m = self.above_takeoff_at(time_s)
        return None if before_m is None or after_m is None else (after_m - before_m) / 0.5

    def prior_at(self, time_s: float, use_gimbal: bool = True) -> Prior:
        """The fused velocity is left out like the fused position: it repeats the receiver, or navmatch."""
        height = Prior(above_takeoff_m=_within_range("above_takeoff_m", self.above_takeoff_at(time_s)))
        heading_deg, pitch_deg, roll_deg = self.attitudes.at(time_s) or (None, None, None)
        heading_deg = _within_range("heading_deg", heading_deg)
        if use_gimbal and self._gimbal:
            return merge_priors(self._gimbal_prior(time_s, heading_deg), height)
        airframe = Prior(
            heading_deg=heading_deg,
            pitch_deg=_within_range("pitch_deg", pitch_deg),
            roll_deg=_within_range("roll_deg", roll_deg),
        )
        return merge_priors(airframe, height)

    def _gimbal_prior(self, time_s: float, airframe_heading_deg: float | None) -> Prior:
        angles = self._gimbal.at(time_s)
        if angles is None:
            return Prior(gimballed=True, airframe_heading_deg=airframe_heading_deg)
        heading_deg, pitch_deg, roll_deg = angles
        if abs(roll_deg) > 90:  # it looks above the horizon, which `gimbal_prior` has a form for
            return gimbal_prior(None, 0, 0, airframe_heading_deg)
        return replace(
            gimbal_prior(0, -90, 0, airframe_heading_deg),
            heading_deg=heading_deg,
            pitch_deg=pitch_deg,
            roll_deg=roll_deg,
        )

    def _our_time_s(self, boot_s: float, now_s: float) -> float:
        """The quickest recent message ties the two clocks together."""
        self._delays_s.append(now_s - boot_s)
        return boot_s + min(self._delays_s)

    def _hear_fused_height(self, message: Message, now_s: float) -> None:
        # Until PX4 has a home, this message's height is above sea level. Its ALTITUDE is always above take-off.
        if "ALTITUDE" in self.heard_s:
            return
        self._heights.add(self._our_time_s(message.time_boot_ms / 1000, now_s), (message.relative_alt / 1000,))
        takeoff_m = (message.alt - message.relative_alt) / 1000
        # Until it has an origin or a home, ArduPilot counts its altitude from 0.
        has_home = bool(message.lat or message.lon) and message.alt != 0 and abs(takeoff_m) > UNSET_HOME_M
        if self.origin or has_home:
            self.believed_takeoff_m = takeoff_m

    def _hear_altitude(self, message: Message, now_s: float) -> None:
        self._heights.add(self._stamp_s(message.time_usec, now_s), (message.altitude_relative,))
        if math.isfinite(takeoff_m := message.altitude_amsl - message.altitude_relative):
            self.believed_takeoff_m = takeoff_m

    def _hear_receiver(self, message: Message, now_s: float) -> None:
        time_s = self._stamp_s(message.time_usec, now_s) - self.receiver_lag_s
        self.receivers.add(message, time_s)
        if reading := self.receivers.reading_at(time_s):
            above_takeoff_m = self.above_takeoff_at(time_s)
            if above_takeoff_m is not None:
                self.surveyed_takeoff_m = reading.altitude_m - above_takeoff_m

    def _stamp_s(self, time_usec: int, now_s: float) -> float:
        """A stamp may count from boot, from 1970 or from a fix long lost; unless it is recent, the arrival serves."""
        if self._delays_s:
            time_s = time_usec / 1e6 + min(self._delays_s)
            if now_s - 1 < time_s <= now_s:
                return time_s
        return now_s

    def _hear_gimbal(self, message: Message, now_s: float) -> None:
        """Kept as the camera's angles, which change smoothly when it looks straight down; the gimbal's own do not."""
        earth_from_gimbal = _rotation_of(message.q)
        if earth_from_gimbal is None:
            return
        if not _yaw_is_from_north(message.flags):
            airframe = self.attitudes.at(now_s)
            if airframe is None:
                return
            earth_from_gimbal = rotation(airframe[0], 0, 0) @ earth_from_gimbal
        # A gimbal's time stamps are by a clock of its own.
        self._gimbal.add(now_s, attitude_of(earth_from_gimbal @ rotation(0, 90, 0)))


def _within_range(name: str, value: float | None) -> float | None:
    low, high = RANGES[name]
    return value if value is not None and low <= value <= high else None


def _estimator(status: Message, now_s: float) -> Estimator:
    """The two autopilots' flags agree. ArduPilot's "variance" is a test ratio like PX4's: 1 is the gate."""
    ratio = status.pos_horiz_ratio if status.get_type() == "ESTIMATOR_STATUS" else status.pos_horiz_variance
    return Estimator(now_s, bool(status.flags & mavlink.ESTIMATOR_POS_HORIZ_ABS), ratio > 1)


def _parameter_value(message: Message) -> float:
    """ArduPilot converts an integer to a float. PX4 copies its bytes, which then read as next to 0, or as NaN."""
    if message.param_type == mavlink.MAV_PARAM_TYPE_INT32 and not abs(message.param_value) > 1e-30:
        return float(struct.unpack("<i", struct.pack("<f", message.param_value))[0])
    return float(message.param_value)


def _yaw_is_from_north(flags: int) -> bool:
    if flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME:
        return False
    return bool(flags & (mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK))


def _rotation_of(quaternion: list[float]) -> Array | None:
    length = math.hypot(*quaternion)
    if not 0.9 < length < 1.1:
        return None
    return np.array(QuaternionBase(np.divide(quaternion, length)).dcm)
