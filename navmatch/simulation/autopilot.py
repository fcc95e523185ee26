"""A mock ArduPilot or PX4: it speaks MAVLink, flies a given truth, and judges what it is sent by `gates`."""

import math
import socket
import struct
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Literal

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from navmatch.core.clock import now_s
from navmatch.core.geo import moved
from navmatch.simulation.gates import ArduPilotRules, Measurement, Px4Rules, Rules, Truth

SYSTEM = 7
STEP_S = 0.1  # of the estimator
RECEIVER_LAG_S = 0.12
RECEIVER_SIGMA_M = 1.5
POSITIONS = (
    "GPS_INPUT",
    "GLOBAL_POSITION_SENSOR",
    "ODOMETRY",
    "VISION_POSITION_ESTIMATE",
    "VISION_SPEED_ESTIMATE",
)
# As each comes from the factory.
ARDUPILOT_DEFAULTS: dict[str, float] = {
    "GPS1_TYPE": 1, "GPS2_TYPE": 0, "GPS1_DELAY_MS": 0, "GPS2_DELAY_MS": 0, "GPS_AUTO_SWITCH": 1, "GPS_PRIMARY": 0,
    "AHRS_EKF_TYPE": 3, "EK3_AFFINITY": 0, "EK3_SRC1_POSXY": 3, "EK3_SRC1_VELXY": 3, "EK3_SRC1_POSZ": 1,
    "EK3_SRC1_VELZ": 3, "EK3_SRC1_YAW": 1, "VISO_TYPE": 0, "VISO_DELAY_MS": 10, "VISO_VEL_M_NSE": 0.1,
}  # fmt: skip
PX4_DEFAULTS: dict[str, float] = {
    "EKF2_EV_CTRL": 0, "EKF2_EV_DELAY": 0.0, "EKF2_EV_NOISE_MD": 0, "EKF2_EV_QMIN": 0, "EKF2_HGT_REF": 1,
    "EKF2_GPS_CTRL": 7, "EKF2_GPS_DELAY": 110.0, "EKF2_DELAY_MAX": 200.0, "COM_POS_FS_EPH": 5.0,
}  # fmt: skip
PX4_SENSOR_DEFAULTS: dict[str, float] = {"EKF2_AGP0_ID": 0, "EKF2_AGP0_CTRL": 0, "EKF2_AGP0_DELAY": 0.0}


class MockAutopilot:
    """Times are seconds since its boot. It streams nothing until it is asked, and never the messages in `mute`."""

    def __init__(
        self,
        firmware: Literal["ardupilot", "px4"],
        truth_at: Callable[[float], Truth],
        parameters: dict[str, float] | None = None,
        version: tuple[int, int, int] | None = None,
        seed: int = 0,
    ) -> None:
        self.is_px4 = firmware == "px4"
        self.version = version or ((1, 18, 0) if self.is_px4 else (4, 6, 3))
        defaults = PX4_DEFAULTS if self.is_px4 else ARDUPILOT_DEFAULTS
        if self.is_px4 and self.version >= (1, 18):
            defaults = defaults | PX4_SENSOR_DEFAULTS
        self.parameters = defaults | (parameters or {})
        self.rules: Rules = (Px4Rules if self.is_px4 else ArduPilotRules)(truth_at, self.parameters, seed)
        self.received: list[tuple[float, Any]] = []
        self.mute: set[str] = set()
        self.now_s = 0.0
        self.boot_unix_s = 0.0
        self._codec = mavlink.MAVLink(None, SYSTEM, 1)
        self._outbox = bytearray()
        self._periods_s = {"HEARTBEAT": 1.0}
        self._due_s = {"HEARTBEAT": 0.0}
        self._steps = 0
        self._offset_s: float | None = None  # of the other side's clock, once it has answered a TIMESYNC
        if self.is_px4:
            self._stream("TIMESYNC", 1.0)

    def all(self, name: str) -> list[Any]:
        return [message for _, message in self.received if message.get_type() == name]

    def say(self, message: Any, component: int = 1) -> None:
        self._codec.srcComponent = component
        self._outbox += message.pack(self._codec)

    def advance(self, time_s: float) -> bytes:
        """Runs until then, and gives what it has said."""
        while (self._steps + 1) * STEP_S <= time_s:
            self._steps += 1
            self.rules.advance(max(self._steps * STEP_S, self.rules.now_s))
            if self._steps % 2 == 0:
                self.rules.take_receiver(self._receiver_measurement())
        self.now_s = time_s
        for name, due_s in self._due_s.items():
            if time_s >= due_s:
                self._due_s[name] = max(due_s + self._periods_s[name], time_s)
                self._emit(name)
        content = bytes(self._outbox)
        self._outbox.clear()
        return content

    def receive(self, content: bytes) -> None:
        for message in self._codec.parse_buffer(content) or ():
            self.received.append((self.now_s, message))
            name = message.get_type()
            if name in POSITIONS:
                self.rules.advance(self.now_s)
                self.rules.take(message, self._stamp_s(message))
            elif name == "COMMAND_LONG":
                self._obey(message)
            elif name == "PARAM_REQUEST_READ":
                self._emit_parameter(message.param_id)
            elif name == "SET_GPS_GLOBAL_ORIGIN" and (self.is_px4 or self.rules.origin is None):
                self.rules.origin = message.latitude / 1e7, message.longitude / 1e7, message.altitude / 1000
                self._emit("GPS_GLOBAL_ORIGIN")
            elif name == "TIMESYNC" and message.tc1:
                self._offset_s = message.tc1 / 1e9 - (message.ts1 / 1e9 + self.now_s) / 2
            elif name == "TIMESYNC":
                self.say(mavlink.MAVLink_timesync_message(round(self.now_s * 1e9) or 1, message.ts1))

    def _stamp_s(self, message: Any) -> float:
        if self._offset_s is None:
            return self.now_s
        stamp_us = message.usec if hasattr(message, "usec") else message.time_usec
        return float(stamp_us / 1e6 - self._offset_s)

    def _obey(self, command: Any) -> None:
        name = mavlink.mavlink_map[int(command.param1)].msgname
        if command.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            self._stream(name, command.param2 / 1e6)
        elif command.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
            self._emit(name)

    def _stream(self, name: str, period_s: float) -> None:
        self._periods_s[name] = period_s
        self._due_s[name] = self.now_s

    def _emit(self, name: str) -> None:
        make = getattr(self, f"_{name.lower()}", None)
        if make and name not in self.mute and (message := make()):
            self.say(message)

    def _emit_parameter(self, name: str) -> None:
        if name not in self.parameters or "PARAM_VALUE" in self.mute:
            return
        value = self.parameters[name]
        kind = mavlink.MAV_PARAM_TYPE_INT32 if isinstance(value, int) else mavlink.MAV_PARAM_TYPE_REAL32
        if self.is_px4 and isinstance(value, int):
            (value,) = struct.unpack("<f", struct.pack("<i", value))
        self.say(mavlink.MAVLink_param_value_message(name.encode(), value, kind, len(self.parameters), 65535))

    def _receiver_measurement(self) -> Measurement | None:
        error_m = self.rules.truth_at(self.rules.now_s).gnss_error_en_m
        if error_m is None:
            return None
        return Measurement(
            time_s=self.rules.now_s,
            miss_m=np.array(error_m),
            sigma_m=RECEIVER_SIGMA_M,
            speed_miss_m_s=np.zeros(2),
            speed_sigma_m_s=0.3,
        )

    # The messages that it can say, each under its own name.

    def _heartbeat(self) -> Any:
        autopilot = mavlink.MAV_AUTOPILOT_PX4 if self.is_px4 else mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
        return self._codec.heartbeat_encode(mavlink.MAV_TYPE_QUADROTOR, autopilot, 0, 0, mavlink.MAV_STATE_ACTIVE)

    def _autopilot_version(self) -> Any:
        number = int.from_bytes(bytes([*self.version, 255]), "big")
        return self._codec.autopilot_version_encode(0, number, 0, 0, 0, [0] * 8, [0] * 8, [0] * 8, 0, 0, 0)

    def _timesync(self) -> Any:
        return self._codec.timesync_encode(0, round(self.now_s * 1e9))

    def _system_time(self) -> Any:
        return self._codec.system_time_encode(round((self.boot_unix_s + self.now_s) * 1e6), round(self.now_s * 1000))

    def _attitude(self) -> Any:
        truth = self.rules.truth_at(self.now_s)
        angles = np.radians([truth.roll_deg, truth.pitch_deg, (truth.heading_deg + 180) % 360 - 180])
        return self._codec.attitude_encode(round(self.now_s * 1000), *angles, 0, 0, 0)

    def _global_position_int(self) -> Any:
        """With no origin, ArduPilot counts its altitude from 0 and PX4 is silent."""
        truth = self.rules.truth_at(self.now_s)
        above_mm = round(truth.above_takeoff_m * 1000)
        place = [0, 0, above_mm]
        if self.rules.origin:
            lon, lat = moved(np.array([truth.lon, truth.lat]), self.rules.filter.errors[0])
            place = [round(lat * 1e7), round(lon * 1e7), round(self.rules.origin[2] * 1000) + above_mm]
        elif self.is_px4:
            return None
        return self._codec.global_position_int_encode(round(self.now_s * 1000), *place, above_mm, 0, 0, 0, 0)

    def _altitude(self) -> Any:
        if not self.is_px4:
            return None
        truth = self.rules.truth_at(self.now_s)
        heights = truth.altitude_m, truth.altitude_m, truth.above_takeoff_m, truth.above_takeoff_m
        return self._codec.altitude_encode(round(self.now_s * 1e6), *heights, math.nan, math.nan)

    def _gps_global_origin(self) -> Any:
        if self.rules.origin is None:
            return None
        lat, lon, altitude_m = self.rules.origin
        return self._codec.gps_global_origin_encode(round(lat * 1e7), round(lon * 1e7), round(altitude_m * 1000))

    def _ekf_status_report(self) -> Any:
        return None if self.is_px4 else self._codec.ekf_status_report_encode(self._flags(), 0, 0, 0, 0, 0)

    def _estimator_status(self) -> Any:
        if not self.is_px4:
            return None
        sigma_m = self.rules.filter.radial_sigma_m
        return self._codec.estimator_status_encode(round(self.now_s * 1e6), self._flags(), 0, 0, 0, 0, 0, 0, sigma_m, 1)

    def _flags(self) -> int:
        return int(mavlink.ESTIMATOR_POS_HORIZ_ABS if self.rules.has_position else mavlink.ESTIMATOR_CONST_POS_MODE)

    def _gps_raw_int(self) -> Any:
        fields = self._slot_fields(0)
        return self._codec.gps_raw_int_encode(**fields) if fields else None

    def _gps2_raw(self) -> Any:
        fields = self._slot_fields(1)
        return self._codec.gps2_raw_encode(dgps_numch=0, dgps_age=0, **fields) if fields else None

    def _slot_fields(self, slot: int) -> dict[str, int] | None:
        rules = self.rules
        if not isinstance(rules, ArduPilotRules):
            return self._real_fields() if slot == 0 else None
        if slot == rules.real_slot:
            return self._real_fields()
        if slot != rules.fed_slot:
            return self._fix_fields() if slot == 0 else None
        sent = rules.gps_input
        if sent is None or sent.fix_type < 3:
            return self._fix_fields()
        velocity = sent.ve, sent.vn
        return self._fix_fields(sent.lat, sent.lon, sent.alt, velocity, sent.satellites_visible, sent.horiz_accuracy)

    def _real_fields(self) -> dict[str, int]:
        truth = self.rules.truth_at(self.now_s - RECEIVER_LAG_S)
        if truth.gnss_error_en_m is None:
            return self._fix_fields()
        lon, lat = moved(np.array([truth.lon, truth.lat]), np.array(truth.gnss_error_en_m))
        place = round(lat * 1e7), round(lon * 1e7), truth.altitude_m
        return self._fix_fields(*place, truth.velocity_en_m_s, ArduPilotRules.real_satellites, RECEIVER_SIGMA_M)

    def _fix_fields(
        self,
        lat: int = 0,
        lon: int = 0,
        altitude_m: float = 0.0,
        velocity_en_m_s: tuple[float, float] = (0.0, 0.0),
        satellites: int = 0,
        sigma_m: float = 0.0,
    ) -> dict[str, int]:
        return {
            "time_usec": round(self.now_s * 1e6),
            "fix_type": 3 if satellites else 1,
            "lat": lat,
            "lon": lon,
            "alt": round(altitude_m * 1000),
            "eph": 100,
            "epv": 150,
            "vel": round(100 * math.hypot(*velocity_en_m_s)),
            "cog": round(100 * math.degrees(math.atan2(*velocity_en_m_s))) % 36000,
            "satellites_visible": satellites,
            "h_acc": round(sigma_m * 1000),
        }


class SimulatedWire:
    """A link to a mock on a clock of its own, which runs only while the link waits for something to read."""

    address = "mock"
    tick_s = 0.01

    def __init__(self, mock: MockAutopilot, boot_unix_s: float = 1.8e9, delay_s: float = 0.0) -> None:
        self.mock = mock
        mock.boot_unix_s = boot_unix_s
        self._delay_s = delay_s  # each way
        self._up: deque[tuple[float, bytes]] = deque()
        self._down: deque[tuple[float, bytes]] = deque()

    def now_s(self) -> float:
        return self.mock.boot_unix_s + self.mock.now_s

    def read(self, wait_s: float) -> bytes:
        mock = self.mock
        self._down.append((mock.now_s + self._delay_s, mock.advance(mock.now_s + min(max(wait_s, 1e-4), self.tick_s))))
        mock.receive(_arrived(self._up, mock.now_s))
        return _arrived(self._down, mock.now_s)

    def write(self, content: bytes) -> None:
        self._up.append((self.mock.now_s + self._delay_s, content))
        self.mock.receive(_arrived(self._up, self.mock.now_s))

    def close(self) -> None:
        """There is nothing to let go of."""


def _arrived(queue: deque[tuple[float, bytes]], time_s: float) -> bytes:
    content = b""
    while queue and queue[0][0] <= time_s:
        content += queue.popleft()[1]
    return content


@contextmanager
def served(mock: MockAutopilot) -> Iterator[str]:
    """Runs the mock in real time on a port of this computer, and gives its address."""
    stop = threading.Event()
    mock.boot_unix_s = now_s() - mock.now_s

    def serve(server: socket.socket) -> None:
        peer = None
        while True:
            content = b""
            with suppress(TimeoutError, ConnectionError):
                content, peer = server.recvfrom(4096)
            if stop.is_set() and not content:
                return
            said = mock.advance(now_s() - mock.boot_unix_s)
            mock.receive(content)
            if said and peer:
                server.sendto(said, peer)

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(0.01)
        thread = threading.Thread(target=serve, args=(server,), daemon=True)
        thread.start()
        try:
            yield f"udpout:127.0.0.1:{server.getsockname()[1]}"
        finally:
            stop.set()
            thread.join()
