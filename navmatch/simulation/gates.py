"""The rules by which ArduPilot and PX4 use a position or not, as read in their source, around a small estimator.

Nothing here comes from `navmatch.autopilot`, so that a mistake there is not repeated here.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from navmatch.core.geo import offsets_m
from navmatch.core.types import Array

INERTIAL_NOISE_M2_S3 = 0.35**2  # EKF2_ACC_NOISE squared; positions stated at 15 m then settle at 5.5 m, as in PX4


class Gate(Enum):
    """Each is a rule, and where it is written."""

    HANDLER = "the autopilot has a handler for the message (GCS_MAVLINK, MavlinkReceiver)"
    ACCURACY = "5 m and 1 m/s for 10 s before a receiver is first used (NavEKF3_core::calcGpsGoodToAlign)"
    RECEIVER_RATE = "a mean gap under 215 ms, and no two over 245 ms in a row (AP_GPS::is_healthy)"
    RECEIVER_ID = "gps_id is the slot of type 14 (AP_GPS_MAV::handle_msg)"
    DISPLACEMENT = "a healthy receiver keeps its place or its weight (AP_GPS::update_primary, AgpSource::update)"
    ALTITUDE = "an absent altitude is stored as 0 m, and two receivers must agree to 50 m (AP_GPS::all_consistent)"
    VISION_RATE = "gaps under 200 ms to start and 400 to go on (ev_control.cpp), or 300 (AP_VISUALODOM_TIMEOUT_MS)"
    DELAY = "data older than 200 ms is dropped (EKF2_DELAY_MAX)"
    VALIDITY = "a position becomes valid under 5 m, and stays so under 12.5 m (COM_POS_FS_EPH)"
    ORIGIN = "local positions need an origin (SET_GPS_GLOBAL_ORIGIN)"
    CONTINUITY = "the position is lost after 7 s (posRetryTimeNoVel_ms) or 5 s (EKF2_NOAID_TOUT) with no source"


@dataclass(frozen=True, kw_only=True)
class Truth:
    """The aircraft at one moment."""

    lat: float
    lon: float
    above_takeoff_m: float = 0.0
    takeoff_altitude_m: float = 400.0
    velocity_en_m_s: tuple[float, float] = (0.0, 0.0)
    heading_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    gnss_error_en_m: tuple[float, float] | None = (0.0, 0.0)  # None where there is no GNSS

    @property
    def altitude_m(self) -> float:
        return self.takeoff_altitude_m + self.above_takeoff_m


@dataclass(frozen=True, eq=False, kw_only=True)
class Measurement:
    """What the autopilot makes of a message, as errors east and north against the truth at the time that it assumes."""

    time_s: float
    miss_m: Array | None = None
    sigma_m: float = math.inf
    speed_miss_m_s: Array | None = None
    speed_sigma_m_s: float = math.inf


class InertialFilter:
    """A Kalman filter of the errors of position and velocity (rows), east and north (columns)."""

    def __init__(self, seed: int) -> None:
        self.errors = np.zeros((2, 2))
        self.covariance = np.diag([1e4, 1e2])
        self.fused_s = -math.inf
        self._rng = np.random.default_rng(seed)

    @property
    def radial_sigma_m(self) -> float:
        return math.sqrt(2 * self.covariance[0, 0])

    def advance(self, step_s: float) -> None:
        motion = np.array([[1, step_s], [0, 1]])
        self.errors = motion @ self.errors
        self.errors[1] += self._rng.normal(size=2) * math.sqrt(INERTIAL_NOISE_M2_S3 * step_s)
        self.covariance = motion @ self.covariance @ motion.T + np.diag([0, INERTIAL_NOISE_M2_S3 * step_s])

    def fuse(self, measurement: Measurement, gate_sigmas: float) -> None:
        if measurement.speed_miss_m_s is not None:
            self._correct(1, measurement.speed_miss_m_s, measurement.speed_sigma_m_s, gate_sigmas)
        if measurement.miss_m is not None and self._correct(0, measurement.miss_m, measurement.sigma_m, gate_sigmas):
            self.fused_s = measurement.time_s

    def reset(self, measurement: Measurement) -> None:
        assert measurement.miss_m is not None
        self.errors = np.array([measurement.miss_m, np.zeros(2)])
        self.covariance = np.diag([measurement.sigma_m**2, 1.0])
        self.fused_s = measurement.time_s

    def _correct(self, row: int, miss: Array, sigma: float, gate_sigmas: float) -> bool:
        innovation = miss - self.errors[row]
        variance = self.covariance[row, row] + sigma**2
        if np.abs(innovation).max() > gate_sigmas * math.sqrt(variance):
            return False
        gain = self.covariance[:, row] / variance
        self.errors += np.outer(gain, innovation)
        self.covariance -= np.outer(gain, self.covariance[row])
        return True


class Rules(ABC):
    """Times are seconds since the autopilot's boot."""

    max_unaided_s: float

    def __init__(self, truth_at: Callable[[float], Truth], parameters: dict[str, float], seed: int) -> None:
        self.truth_at = truth_at
        self.parameters = parameters
        self.filter = InertialFilter(seed)
        self.origin: tuple[float, float, float] | None = None  # latitude, longitude and altitude
        self.breaches: dict[Gate, float] = {}  # and when each first happened
        self.measurements: list[Measurement] = []  # navmatch's
        self.misses_m: list[tuple[float, float]] = []  # the estimator's own, by time, while it has a position
        self.has_position = False
        self.now_s = 0.0

    @abstractmethod
    def take(self, message: Any, stamp_s: float) -> None:
        """A position message whose time stamp is `stamp_s`."""

    @abstractmethod
    def take_receiver(self, measurement: Measurement | None) -> None:
        """The real receiver's, five times a second."""

    def advance(self, now_s: float) -> None:
        self.filter.advance(now_s - self.now_s)
        self.now_s = now_s
        if self.has_position and now_s - self.filter.fused_s > self.max_unaided_s:
            self.has_position = False
            self.breach(Gate.CONTINUITY)
        if self.has_position:
            self.misses_m.append((now_s, float(np.hypot(*self.filter.errors[0]))))

    def breach(self, gate: Gate) -> None:
        self.breaches.setdefault(gate, self.now_s)

    def position_miss_m(self, time_s: float, lat: float, lon: float) -> Array:
        truth = self.truth_at(time_s)
        return offsets_m(np.array([truth.lon, truth.lat]), np.array([lon, lat]))

    def speed_miss_m_s(self, time_s: float, north_m_s: float, east_m_s: float) -> Array:
        return np.array([east_m_s, north_m_s]) - self.truth_at(time_s).velocity_en_m_s

    def set_origin_from_receiver(self) -> None:
        truth = self.truth_at(self.now_s)
        self.origin = self.origin or (truth.lat, truth.lon, truth.takeoff_altitude_m)


class ArduPilotRules(Rules):
    max_unaided_s = 7.0
    gate_sigmas = 5.0  # EK3_POS_I_GATE
    real_satellites = 14

    def __init__(self, truth_at: Callable[[float], Truth], parameters: dict[str, float], seed: int) -> None:
        super().__init__(truth_at, parameters, seed)
        types = [parameters["GPS1_TYPE"], parameters["GPS2_TYPE"]]
        self.fed_slot = types.index(14) if 14 in types else None
        self.real_slot = next((slot for slot in (0, 1) if types[slot] not in (0, 14)), None)
        self.gps_input: Any = None
        self.primary = 0
        self._satellites = [0, 0]  # none without a fix
        self._swapped_s = 0.0
        self._real_failed_s = 0.0
        self._checks_failed_s = 0.0
        self._gps_input_s: float | None = None
        self._mean_gap_s = 0.0
        self._long_gaps = 0
        self._vision_s: float | None = None

    def take(self, message: Any, stamp_s: float) -> None:
        name = message.get_type()
        if name == "GPS_INPUT":
            self._take_gps_input(message)
        elif name in ("VISION_POSITION_ESTIMATE", "VISION_SPEED_ESTIMATE") and self.parameters["VISO_TYPE"] == 1:
            self._take_vision(message)
        else:
            self.breach(Gate.HANDLER)

    def take_receiver(self, measurement: Measurement | None) -> None:
        if self.real_slot is None:
            return
        self._satellites[self.real_slot] = self.real_satellites if measurement else 0
        self._choose_primary()
        if measurement is None:
            self._real_failed_s = self.now_s
        elif self.primary != self.real_slot and self.now_s - self._real_failed_s > 6:
            self.breach(Gate.DISPLACEMENT)
        if self.primary == self.real_slot and self._use_receiver(measurement, is_good=measurement is not None):
            self.set_origin_from_receiver()

    def _take_gps_input(self, message: Any) -> None:
        if self.fed_slot is None or message.gps_id != self.fed_slot:
            self.breach(Gate.RECEIVER_ID)
            return
        self.gps_input = message
        self._check_rate()
        has_fix = message.fix_type >= 3
        self._satellites[self.fed_slot] = message.satellites_visible if has_fix else 0
        self._choose_primary()
        if not has_fix:
            if self.primary == self.fed_slot:
                self._use_receiver(None, is_good=False)
            return
        # The time stamp only smooths the link's jitter. The lag is the driver's, whatever the stamp says.
        time_s = self.now_s - (self.parameters[f"GPS{self.fed_slot + 1}_DELAY_MS"] / 1000 or 0.2)
        altitude_m = 0.0 if message.ignore_flags & 1 else message.alt
        if abs(altitude_m - self.truth_at(time_s).altitude_m) > 50:
            self.breach(Gate.ALTITUDE)
        measurement = Measurement(
            time_s=time_s,
            miss_m=self.position_miss_m(time_s, message.lat / 1e7, message.lon / 1e7),
            sigma_m=message.horiz_accuracy,
            speed_miss_m_s=self.speed_miss_m_s(time_s, message.vn, message.ve),
            speed_sigma_m_s=message.speed_accuracy,
        )
        self.measurements.append(measurement)
        if self.primary != self.fed_slot:
            return
        is_accurate = message.horiz_accuracy <= 5 and message.speed_accuracy <= 1
        if not is_accurate and not self.has_position and len(self.measurements) > 1:
            self.breach(Gate.ACCURACY)
        if self._use_receiver(measurement, is_accurate and message.satellites_visible >= 6 and message.hdop <= 2.5):
            takeoff_m = altitude_m - self.truth_at(time_s).above_takeoff_m
            self.origin = self.origin or (message.lat / 1e7, message.lon / 1e7, takeoff_m)

    def _check_rate(self) -> None:
        if self._gps_input_s is not None:
            gap_s = self.now_s - self._gps_input_s
            self._long_gaps = self._long_gaps + 1 if gap_s > 0.245 else 0
            self._mean_gap_s = 0.98 * self._mean_gap_s + 0.02 * gap_s if self._mean_gap_s else gap_s
            if self._long_gaps >= 2 or self._mean_gap_s >= 0.215:
                self.breach(Gate.RECEIVER_RATE)
        self._gps_input_s = self.now_s

    def _choose_primary(self) -> None:
        """GPS_AUTO_SWITCH 1: a fix beats none at once; one satellite more wins after 20 s, and two after 5 s."""
        primary, other = self._satellites[self.primary], self._satellites[1 - self.primary]
        since_s = self.now_s - self._swapped_s
        if (other and not primary) or (other > primary and since_s >= 20) or (other > primary + 1 and since_s >= 5):
            self.primary = 1 - self.primary
            self._swapped_s = self.now_s

    def _use_receiver(self, measurement: Measurement | None, is_good: bool) -> bool:
        """Whether it has passed the checks for 10 s. They hold back only a start, not a change of receiver."""
        if not is_good:
            self._checks_failed_s = self.now_s
        is_aligned = self.now_s - self._checks_failed_s > 10
        if measurement and self.parameters["EK3_SRC1_POSXY"] == 3 and (self.has_position or is_aligned):
            self._use(measurement)
        return is_aligned

    def _take_vision(self, message: Any) -> None:
        time_s = self.now_s - self.parameters["VISO_DELAY_MS"] / 1000
        if self.origin is None:
            self.breach(Gate.ORIGIN)
            return
        if message.get_type() == "VISION_SPEED_ESTIMATE":
            miss_m_s = self.speed_miss_m_s(time_s, message.x, message.y)
            sigma_m_s = self.parameters["VISO_VEL_M_NSE"]
            measurement = Measurement(time_s=time_s, speed_miss_m_s=miss_m_s, speed_sigma_m_s=sigma_m_s)
        else:
            if self._vision_s is not None and self.now_s - self._vision_s > 0.3:
                self.breach(Gate.VISION_RATE)
            self._vision_s = self.now_s
            miss_m = self.position_miss_m(time_s, *self._degrees(message.x, message.y))
            measurement = Measurement(time_s=time_s, miss_m=miss_m, sigma_m=math.sqrt(message.covariance[0]))
        self.measurements.append(measurement)
        if self.parameters["EK3_SRC1_POSXY"] == 6:
            self._use(measurement)

    def _degrees(self, north_m: float, east_m: float) -> tuple[float, float]:
        """Location::offset."""
        assert self.origin is not None
        lat, lon, _ = self.origin
        north_deg, east_deg = np.array([north_m, east_m]) * 89.83204953368922e-7
        return lat + north_deg, lon + east_deg / math.cos(math.radians(lat + north_deg / 2))

    def _use(self, measurement: Measurement) -> None:
        if self.has_position:
            self.filter.fuse(measurement, self.gate_sigmas)
        elif measurement.miss_m is not None:
            self.filter.reset(measurement)
            self.has_position = True


class Px4Rules(Rules):
    max_unaided_s = 5.0
    gate_sigmas = 3.0  # EKF2_AGP0_GATE, the narrowest of its gates
    max_weight = 0.1  # of a healthy receiver's

    def __init__(self, truth_at: Callable[[float], Truth], parameters: dict[str, float], seed: int) -> None:
        super().__init__(truth_at, parameters, seed)
        self._receiver: Measurement | None = None  # while it is fused
        self._receiver_failed_s = 0.0
        self._vision_s = -math.inf
        self._has_vision = False
        self._vision_resets = 0
        self._first_fused_s: float | None = None

    def advance(self, now_s: float) -> None:
        super().advance(now_s)
        is_aided = now_s - self.filter.fused_s <= self.max_unaided_s
        limit_m = self.parameters["COM_POS_FS_EPH"] * (2.5 if self.has_position else 1)
        is_valid = is_aided and self.origin is not None and self.filter.radial_sigma_m < limit_m
        is_overdue = self._first_fused_s is not None and now_s - self._first_fused_s > 5
        if is_aided and not is_valid and (self.has_position or is_overdue):
            self.breach(Gate.VALIDITY)
        self.has_position = is_valid

    def take_receiver(self, measurement: Measurement | None) -> None:
        if measurement is None:
            self._receiver_failed_s = self.now_s
        self._receiver = measurement if self.now_s - self._receiver_failed_s > 10 else None  # EKF2_REQ_GPS_H
        if self._receiver:
            self.set_origin_from_receiver()
            self._use(self._receiver)

    def take(self, message: Any, stamp_s: float) -> None:
        name = message.get_type()
        if name == "GLOBAL_POSITION_SENSOR" and "EKF2_AGP0_ID" in self.parameters:
            self._take_sensor(message, stamp_s - message.processing_time / 1e6)
        elif name == "ODOMETRY":
            self._take_odometry(message, stamp_s)
        else:
            self.breach(Gate.HANDLER)

    def _take_sensor(self, message: Any, stamp_s: float) -> None:
        """At its worst: it pays no heed to the flags."""
        time_s = stamp_s - self.parameters["EKF2_AGP0_DELAY"] / 1000
        is_enabled = message.id == self.parameters["EKF2_AGP0_ID"] and int(self.parameters["EKF2_AGP0_CTRL"]) & 1
        if not is_enabled or self._is_late(time_s):
            return
        lat, lon = message.lat / 1e7, message.lon / 1e7
        measurement = Measurement(time_s=time_s, miss_m=self.position_miss_m(time_s, lat, lon), sigma_m=message.eph)
        self.origin = self.origin or (lat, lon, self.truth_at(time_s).takeoff_altitude_m)
        self._use_beside_receiver(measurement)

    def _take_odometry(self, message: Any, stamp_s: float) -> None:
        time_s = stamp_s - self.parameters["EKF2_EV_DELAY"] / 1000
        control = int(self.parameters["EKF2_EV_CTRL"])
        has_position = control & 1 and np.isfinite([message.x, message.y, message.z]).all()
        has_velocity = control & 4 and np.isfinite([message.vx, message.vy, message.vz]).all()
        if not (has_position or has_velocity) or self._is_late(time_s):
            return
        if (message.frame_id, message.child_frame_id) != (1, 1):  # north, east and down
            self.breach(Gate.HANDLER)
        if has_position and self.origin is None:
            self.breach(Gate.ORIGIN)
            return
        gap_s = time_s - self._vision_s
        self._vision_s = time_s
        self._has_vision = gap_s < (0.4 if self._has_vision else 0.2)
        if not self._has_vision:
            if math.isfinite(gap_s):
                self.breach(Gate.VISION_RATE)
            return
        measurement = Measurement(
            time_s=time_s,
            miss_m=self.position_miss_m(time_s, *self._degrees(message.x, message.y)) if has_position else None,
            sigma_m=math.sqrt(message.pose_covariance[0]) if has_position else math.inf,
            speed_miss_m_s=self.speed_miss_m_s(time_s, message.vx, message.vy) if has_velocity else None,
            speed_sigma_m_s=math.sqrt(message.velocity_covariance[0]) if has_velocity else math.inf,
        )
        if has_position and message.reset_counter != self._vision_resets and self._receiver is None:
            self.filter.reset(measurement)
        self._vision_resets = message.reset_counter
        self._use_beside_receiver(measurement)

    def _degrees(self, north_m: float, east_m: float) -> tuple[float, float]:
        """MapProjection::reproject: azimuthal equidistant, on a sphere."""
        assert self.origin is not None
        lat, lon = np.radians(self.origin[:2])
        arc = math.hypot(north_m, east_m) / 6_371_000
        bearing = math.atan2(east_m, north_m)
        new_lat = math.asin(math.sin(lat) * math.cos(arc) + math.cos(lat) * math.sin(arc) * math.cos(bearing))
        east = math.sin(bearing) * math.sin(arc) * math.cos(lat)
        turn = math.atan2(east, math.cos(arc) - math.sin(lat) * math.sin(new_lat))
        return math.degrees(new_lat), math.degrees(lon + turn)

    def _is_late(self, time_s: float) -> bool:
        is_late = self.now_s - time_s > self.parameters["EKF2_DELAY_MAX"] / 1000
        if is_late:
            self.breach(Gate.DELAY)
        return is_late

    def _use_beside_receiver(self, measurement: Measurement) -> None:
        self.measurements.append(measurement)
        receiver = self._receiver
        if receiver and self.now_s - self._receiver_failed_s > 11:
            ratio = max(receiver.sigma_m / measurement.sigma_m, receiver.speed_sigma_m_s / measurement.speed_sigma_m_s)
            if 2 * ratio**2 > self.max_weight:  # at twice the receiver's rate
                self.breach(Gate.DISPLACEMENT)
        self._use(measurement)

    def _use(self, measurement: Measurement) -> None:
        if measurement.miss_m is not None and self.now_s - self.filter.fused_s > self.max_unaided_s:
            self.filter.reset(measurement)
            self._first_fused_s = self.now_s
        else:
            self.filter.fuse(measurement, self.gate_sigmas)
