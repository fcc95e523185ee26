"""The conversation with one autopilot: finding it, asking for its version, parameters and streams, and answering it."""

import math
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress

from navmatch.autopilot.dialect import Message, mavlink
from navmatch.autopilot.pairing import FIRMWARES
from navmatch.autopilot.ports import Wire
from navmatch.autopilot.vehicle import GIMBAL, Vehicle

HEARTBEAT_WAIT_S = 5.0
BEAT_S = 1.0
# A parameter that does not exist gets no answer, so the questions end after some rounds that bring nothing new.
ROUND_S = 0.3
QUIET_ROUNDS = 4
STREAM_CHECK_S = 3.0
ATTITUDE_HZ = 30  # ArduPilot refuses more than 0.8 of its loop's rate, which on a plane is 50 Hz
OPTIONAL_HZ = {"GPS2_RAW": 5, GIMBAL: 20}
NOT_AUTOPILOTS = (
    mavlink.MAV_TYPE_GCS,
    mavlink.MAV_TYPE_GIMBAL,
    mavlink.MAV_TYPE_CAMERA,
    mavlink.MAV_TYPE_ONBOARD_CONTROLLER,
)
STATUS_TEXT_BYTES = 50


class Link:
    """Only the first component whose heartbeat names an autopilot is believed: gimbals and ground stations beat too.

    One thread drives it, through `listen`. A `passive` link asks for no streams, and so changes nothing at all.
    """

    def __init__(self, wire: Wire, now_s: Callable[[], float], *, passive: bool = False) -> None:
        self.address = wire.address
        self.now_s = now_s
        self.vehicle = Vehicle()
        self.surveyed = False  # whether the vehicle's version and parameters have been read
        self.round_trips_s: deque[float] = deque(maxlen=20)
        self._wire = wire
        self._passive = passive
        self._codec = mavlink.MAVLink(wire, 1, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        self._codec.robust_parsing = True
        self._due_s = dict.fromkeys((self._beat, self._survey, self._ask_for_streams), -math.inf)
        self._quiet_rounds = 0
        self._answers = 0
        self._counts_before: Counter[str] | None = None
        self._pings_ns: deque[int] = deque(maxlen=20)

    @property
    def streams_hz(self) -> dict[str, float]:
        """What a flight needs."""
        firmware = FIRMWARES.get(self.vehicle.autopilot)
        if firmware is None:
            return {"ATTITUDE": ATTITUDE_HZ, "GLOBAL_POSITION_INT": 10, "GPS_RAW_INT": 5}
        return {"ATTITUDE": ATTITUDE_HZ, firmware.height_stream: 10, "GPS_RAW_INT": 5, firmware.status_stream: 2}

    def connect(self) -> bool:
        """Waits for an autopilot and reads its settings. False if none is heard."""
        give_up_s = self.now_s() + HEARTBEAT_WAIT_S
        while not self.surveyed:
            if self.vehicle.autopilot is None and self.now_s() > give_up_s:
                return False
            self.listen(self.now_s() + 0.05)
        return True

    def listen(self, until_s: float) -> None:
        for task, due_s in self._due_s.items():
            if self.now_s() >= due_s:
                self._due_s[task] = self.now_s() + task()
        while True:
            content = self._wire.read(max(0.0, until_s - self.now_s()))
            with suppress(mavlink.MAVError):
                for message in self._codec.parse_buffer(content) or ():
                    self._receive(message)
            if self.now_s() >= until_s:
                return

    def send(self, message: Message) -> None:
        self._codec.send(message)

    def request(self, name: str) -> None:
        """Asks for one message, once."""
        self._command(mavlink.MAV_CMD_REQUEST_MESSAGE, _message_id(name))

    def ping(self) -> None:
        self._pings_ns.append(round(self.now_s() * 1e9))
        self.send(self._codec.timesync_encode(0, self._pings_ns[-1]))

    def tell_pilot(self, severity: int, text: str) -> None:
        """The autopilot passes it on to the ground station."""
        self.send(self._codec.statustext_encode(severity, f"navmatch: {text}".encode()[:STATUS_TEXT_BYTES]))

    # Each of the next three returns the seconds until it is due again.

    def _beat(self) -> float:
        kind = mavlink.MAV_TYPE_ONBOARD_CONTROLLER
        self.send(self._codec.heartbeat_encode(kind, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE))
        if self.vehicle.autopilot is not None:
            self.request("GPS_GLOBAL_ORIGIN")  # it can change at any time, and ArduPilot does not stream it
        return BEAT_S

    def _survey(self) -> float:
        vehicle = self.vehicle
        if vehicle.autopilot is None or self.surveyed:
            return math.inf
        firmware = FIRMWARES.get(vehicle.autopilot)
        missing = [name for name in firmware.parameters if name not in vehicle.parameters] if firmware else []
        answers = len(firmware.parameters) - len(missing) if firmware else 0
        self._quiet_rounds = 0 if answers > self._answers else self._quiet_rounds + 1
        self._answers = answers
        if firmware:
            firmware.interpret(vehicle)
        if self._quiet_rounds >= QUIET_ROUNDS:
            self.surveyed = True
            return math.inf
        if vehicle.version is None:
            self.request("AUTOPILOT_VERSION")
        for name in missing:
            self.send(self._codec.param_request_read_encode(vehicle.system, vehicle.component, name.encode(), -1))
        return ROUND_S

    def _ask_for_streams(self) -> float:
        """Again whenever one is slow: a request can be lost, and a reboot or a ground station resets the rates."""
        if self._passive or self.vehicle.autopilot is None:
            return math.inf
        wanted_hz = self.streams_hz
        if self._counts_before is None:
            wanted_hz |= {"GLOBAL_POSITION_INT": 10} | OPTIONAL_HZ
        else:
            counts = self.vehicle.counts - self._counts_before
            wanted_hz = {name: hz for name, hz in wanted_hz.items() if counts[name] < hz * STREAM_CHECK_S / 2}
        for name, rate_hz in wanted_hz.items():
            self._command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, _message_id(name), 1e6 / rate_hz)
        self._counts_before = self.vehicle.counts.copy()
        return STREAM_CHECK_S

    def _command(self, command: int, first: float, second: float = 0.0) -> None:
        target = self.vehicle.system, self.vehicle.component
        self.send(self._codec.command_long_encode(*target, command, 0, first, second, 0, 0, 0, 0, 0))

    def _receive(self, message: Message) -> None:
        name = message.get_type()
        system, component = message.get_srcSystem(), message.get_srcComponent()
        if self.vehicle.autopilot is None:
            if name != "HEARTBEAT" or not _is_autopilot(message):
                return
            self._meet(Vehicle(system, component, message.autopilot))
        if system != self.vehicle.system or (component != self.vehicle.component and name != GIMBAL):
            return
        if self.vehicle.has_rebooted_before(message):
            self._meet(Vehicle(system, component, self.vehicle.autopilot))
        self.vehicle.hear(message, self.now_s())
        if name == "TIMESYNC":
            self._hear_timesync(message)

    def _meet(self, vehicle: Vehicle) -> None:
        self.vehicle = vehicle
        self.surveyed = False
        self._codec.srcSystem = vehicle.system
        self._due_s = dict.fromkeys(self._due_s, -math.inf)
        self._quiet_rounds = 0
        self._answers = 0
        self._counts_before = None

    def _hear_timesync(self, message: Message) -> None:
        if not message.tc1:  # until it is answered, PX4 takes a position's arrival for its time
            self.send(self._codec.timesync_encode(round(self.now_s() * 1e9), message.ts1))
        elif message.ts1 in self._pings_ns:
            self.round_trips_s.append(self.now_s() - message.ts1 / 1e9)


def _message_id(name: str) -> int:
    return int(getattr(mavlink, f"MAVLINK_MSG_ID_{name}"))


def _is_autopilot(heartbeat: Message) -> bool:
    return bool(heartbeat.autopilot != mavlink.MAV_AUTOPILOT_INVALID and heartbeat.type not in NOT_AUTOPILOTS)
