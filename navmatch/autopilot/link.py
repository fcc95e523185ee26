"""A MAVLink connection to one autopilot: who it is, its attitude and its origin."""

import logging
import math
import threading
from collections import Counter, deque
from contextlib import suppress
from typing import Any

import numpy as np

from navmatch.autopilot.ports import Port
from navmatch.core.clock import now_s
from navmatch.core.errors import MissingExtraError
from navmatch.core.types import Array
from navmatch.io.telemetry import Series

try:
    from pymavlink.dialects.v20 import common as mavlink
except ModuleNotFoundError as error:
    raise MissingExtraError("MAVLink", "autopilot") from error

RATES_HZ = {mavlink.MAVLINK_MSG_ID_ATTITUDE: 50, mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT: 10}
KEPT_SAMPLES = 400
Sample = tuple[float, dict[str, float]]

log = logging.getLogger(__name__)


class Link:
    """Only the first component whose heartbeat names an autopilot is believed: gimbals and ground stations beat too."""

    def __init__(self, address: str, wants_telemetry: bool = False, wants_origin: bool = False) -> None:
        self._port, self._wants_telemetry, self._wants_origin = Port(address), wants_telemetry, wants_origin
        self.codec = mavlink.MAVLink(self._port, 1, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        self.codec.robust_parsing = True
        self.autopilot: tuple[int, int] | None = None
        self.origin_lon_lat: Array | None = None
        self.refusals: Counter[str] = Counter()
        self._samples: deque[Sample] = deque(maxlen=KEPT_SAMPLES)  # by the autopilot's clock
        self._delays_s: deque[float] = deque(maxlen=KEPT_SAMPLES)
        self._heard_s, self._lock, self._closed = -math.inf, threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def send(self, message: Any) -> None:
        with self._lock:
            self.codec.send(message)

    def at(self, time_s: float) -> dict[str, float]:
        """Priors at a moment of our clock. The quickest recent message ties the two clocks together."""
        with self._lock:
            if not self._samples:
                return {}
            their_time_s = time_s - min(self._delays_s)
            near = sorted(
                (sample for sample in self._samples if abs(sample[0] - their_time_s) < 1), key=lambda each: each[0]
            )
        found = {}
        for name in {name for _, values in near for name in values}:
            times_s, values = np.array([(each_s, each[name]) for each_s, each in near if name in each]).T
            found[name] = Series(times_s, values, name in ("heading_deg", "lon")).at(their_time_s)
        return {name: value for name, value in found.items() if value is not None}

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2)
        self._port.close()

    def _listen(self) -> None:
        next_beat_s = 0.0
        while not self._closed.is_set():
            if now_s() >= next_beat_s:
                next_beat_s = now_s() + 1
                self._beat()
            with suppress(mavlink.MAVError):
                for message in self.codec.parse_buffer(self._port.read()) or ():
                    self._receive(message)

    def _beat(self) -> None:
        kind, state = mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_STATE_ACTIVE
        self.send(self.codec.heartbeat_encode(kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, state))
        if (
            self._wants_telemetry and now_s() - self._heard_s > 1
        ):  # streams come only when asked for, and a reboot forgets
            for message_id, rate_hz in RATES_HZ.items():
                self._command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, message_id, 1e6 / rate_hz)
        if self._wants_origin:
            self._command(mavlink.MAV_CMD_REQUEST_MESSAGE, mavlink.MAVLINK_MSG_ID_GPS_GLOBAL_ORIGIN, 0)

    def _command(self, command: int, first: float, second: float) -> None:
        if self.autopilot:
            self.send(self.codec.command_long_encode(*self.autopilot, command, 0, first, second, 0, 0, 0, 0, 0))

    def _receive(self, message: Any) -> None:
        kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
        if kind == "HEARTBEAT" and self.autopilot is None and _is_autopilot(message):
            self.autopilot, self.codec.srcSystem = sender, sender[0]
            self._beat()
        if sender != self.autopilot:
            return
        if kind == "ATTITUDE":
            self._heard_s = now_s()
            angles = np.degrees([message.yaw, message.pitch, message.roll]).tolist()
            self._keep(message.time_boot_ms, dict(zip(("heading_deg", "pitch_deg", "roll_deg"), angles, strict=True)))
        elif kind == "GLOBAL_POSITION_INT":
            position = {"lat": message.lat / 1e7, "lon": message.lon / 1e7} if message.lat or message.lon else {}
            self._keep(message.time_boot_ms, position | {"above_takeoff_m": message.relative_alt / 1000})
        elif kind == "TIMESYNC" and not message.tc1:  # until it is answered, PX4 takes a fix's arrival for its time
            self.send(self.codec.timesync_encode(round(now_s() * 1e9), message.ts1))
        elif kind == "GPS_GLOBAL_ORIGIN" and (message.longitude or message.latitude):
            self.origin_lon_lat = np.array([message.longitude, message.latitude]) / 1e7
        elif kind == "COMMAND_ACK" and message.command == mavlink.MAV_CMD_EXTERNAL_POSITION_ESTIMATE and message.result:
            result = mavlink.enums["MAV_RESULT"].get(message.result)
            self.refusals[result.name if result else str(message.result)] += 1

    def _keep(self, time_boot_ms: int, values: dict[str, float]) -> None:
        time_s = time_boot_ms / 1000
        with self._lock:
            if self._samples and time_s < self._samples[-1][0] - 1:  # it has rebooted
                self._samples.clear()
                self._delays_s.clear()
            self._samples.append((time_s, {name: value for name, value in values.items() if math.isfinite(value)}))
            self._delays_s.append(now_s() - time_s)


def _is_autopilot(heartbeat: Any) -> bool:
    others = mavlink.MAV_TYPE_GCS, mavlink.MAV_TYPE_GIMBAL, mavlink.MAV_TYPE_CAMERA, mavlink.MAV_TYPE_ONBOARD_CONTROLLER
    return bool(heartbeat.autopilot != mavlink.MAV_AUTOPILOT_INVALID and heartbeat.type not in others)
