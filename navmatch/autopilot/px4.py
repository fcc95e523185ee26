"""PX4: navmatch as its auxiliary global position, or as its external vision."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyproj

from navmatch.autopilot.dialect import Message, degrees_e7, mavlink
from navmatch.autopilot.feed import Report
from navmatch.autopilot.outputs import Finding, Firmware, LocalOutput, Output, has_bit, microseconds, upper_triangle
from navmatch.autopilot.vehicle import Origin, Vehicle

SPHERE = pyproj.Geod(a=6_371_000, b=6_371_000)  # CONSTANTS_RADIUS_OF_EARTH
SENSOR_ID = 1  # PX4 ignores 0
SENSOR_SLOTS = tuple(f"EKF2_AGP{number}" for number in range(4))
FIRST_WITH_SENSOR = (1, 18)
FIRST_WITH_EV_CTRL = (1, 14)  # also the first whose ODOMETRY takes a velocity in north, east and down
POSITION_BIT, VELOCITY_BIT = 0, 2
VELOCITY_ONLY = 4
HEIGHT_FROM_VISION = 3
MAX_DELAY_MS = 200  # EKF2_DELAY_MAX by default

# PX4 fuses all its sources at once. Beside a healthy receiver, errors this large leave navmatch a few hundredths of the
# weight, and would still keep the position valid by themselves.
STANDBY_SIGMA_M = 10.0
STANDBY_SPEED_SIGMA_M_S = 2.0
# The height and the climb are the autopilot's own, and must count for nothing.
HEIGHT_SIGMA_M = 50.0
CLIMB_SIGMA_M_S = 10.0
LOST_SIGMA_M = 1000.0
LOSS_NOTICE_S = 1.0
FAILED_QUALITY = -1
UNKNOWN_VECTOR = (math.nan,) * 3


class GlobalPositionSensor(Output):
    """The message has no velocity, so that goes as ODOMETRY where PX4 is set to take only the velocity from it."""

    message_name = "GLOBAL_POSITION_SENSOR"
    max_gap_s = 1.0

    @property
    def lag_s(self) -> float:
        return self.vehicle.parameters.get(f"{_sensor_slot(self.vehicle)}_DELAY", 0) / 1000

    def encode(self, report: Report) -> list[Message]:
        report = _deferring(report, self.vehicle)
        messages = [self._position(report, flags=0)]
        if self.vehicle.parameters.get("EKF2_EV_CTRL") == VELOCITY_ONLY:
            messages.append(_odometry(report, self.vehicle, UNKNOWN_VECTOR, report.resets % 256))
        return messages

    def encode_loss(self, now_s: float, last: Report | None) -> list[Message]:
        """Briefly, and with an error that leaves it no weight, since PX4 may fuse it whatever its flags say."""
        if last is None or now_s - last.sent_s > LOSS_NOTICE_S:
            return []
        return [self._position(replace(last, sent_s=now_s, sigma_m=LOST_SIGMA_M), mavlink.GLOBAL_POSITION_UNHEALTHY)]

    def _position(self, report: Report, flags: int) -> Message:
        return mavlink.MAVLink_global_position_sensor_message(
            target_system=self.vehicle.system,
            target_component=0,
            id=SENSOR_ID,
            time_usec=microseconds(report.sent_s),
            processing_time=0,  # the position is predicted to the moment of sending
            source=mavlink.GLOBAL_POSITION_SRC_VISION,
            flags=flags,
            lat=degrees_e7(report.lat),
            lon=degrees_e7(report.lon),
            alt_ellipsoid=math.nan,
            alt=math.nan,
            eph=report.sigma_m,
            epv=math.nan,
        )

    def findings(self) -> Iterator[Finding]:
        parameters = self.vehicle.parameters
        slot = _sensor_slot(self.vehicle)
        if parameters.get(f"{slot}_ID", SENSOR_ID) != SENSOR_ID:
            yield Finding("change", f"Set {slot}_ID to {SENSOR_ID}, and reboot.")
        if not has_bit(parameters.get(f"{slot}_CTRL", 1), POSITION_BIT):
            yield Finding("change", f"Set {slot}_CTRL to 1 (horizontal position).")
        yield from _delay_findings(self.vehicle, f"{slot}_DELAY")
        if parameters.get("EKF2_EV_CTRL") == 0:
            yield Finding("note", "Set EKF2_EV_CTRL to 4, and PX4 gets navmatch's velocity too.")
        elif parameters.get("EKF2_EV_CTRL") == VELOCITY_ONLY:
            yield from _odometry_findings(self.vehicle)


class ExternalVision(LocalOutput):
    message_name = "ODOMETRY"
    max_gap_s = 0.4  # twice EV_MAX_INTERVAL, at which PX4 stops fusing

    def __init__(self, vehicle: Vehicle) -> None:
        super().__init__(vehicle)
        self._is_early = vehicle.version is not None and vehicle.version < FIRST_WITH_EV_CTRL
        if self._is_early:
            self.message_name = "VISION_POSITION_ESTIMATE"

    @property
    def lag_s(self) -> float:
        return self.vehicle.parameters.get("EKF2_EV_DELAY", 0) / 1000

    @staticmethod
    def north_east_m(origin: Origin, lat: float, lon: float) -> tuple[float, float]:
        """MapProjection::project: azimuthal equidistant, on a sphere."""
        azimuth_deg, _, distance_m = SPHERE.inv(origin.lon, origin.lat, lon, lat)
        azimuth = math.radians(azimuth_deg)
        return distance_m * math.cos(azimuth), distance_m * math.sin(azimuth)

    def encode(self, report: Report) -> list[Message]:
        report = _deferring(report, self.vehicle)
        if self._is_early:
            return [self.vision_position(report, HEIGHT_SIGMA_M, UNKNOWN_VECTOR)]
        return [_odometry(report, self.vehicle, *self.place(report))]

    def encode_loss(self, now_s: float, last: Report | None) -> list[Message]:
        if last is None or now_s - last.sent_s > LOSS_NOTICE_S or self._is_early:
            return []
        lost = replace(last, sent_s=now_s, velocity_en_m_s=(math.nan, math.nan))
        message = _odometry(lost, self.vehicle, UNKNOWN_VECTOR, last.resets % 256)
        message.quality = FAILED_QUALITY
        return [message]

    def findings(self) -> Iterator[Finding]:
        if self._is_early:
            yield Finding("note", "Before 1.14 PX4 gets no velocity. Set bit 3 of EKF2_AID_MASK, and clear 4, 6 and 8.")
        control = self.vehicle.parameters.get("EKF2_EV_CTRL", 5)
        if not has_bit(control, POSITION_BIT):
            yield Finding("change", "Set EKF2_EV_CTRL to 5 (horizontal position, and velocity).")
        elif not has_bit(control, VELOCITY_BIT):
            yield Finding("note", "Set EKF2_EV_CTRL to 5, and PX4 uses navmatch's velocity too.")
        if self.vehicle.parameters.get("EKF2_HGT_REF") == HEIGHT_FROM_VISION:
            yield Finding("unsafe", "Set EKF2_HGT_REF to 0 (barometer): navmatch only repeats the autopilot's height.")
        yield from _odometry_findings(self.vehicle)


def _deferring(report: Report, vehicle: Vehicle) -> Report:
    """Even to a receiver that the camera contradicts: that alarm may be false, and is the pilot's to act on."""
    uses_receiver = has_bit(vehicle.parameters.get("EKF2_GPS_CTRL", 1), POSITION_BIT)
    if not uses_receiver or not vehicle.receivers.is_settled(report.sent_s):
        return report
    return replace(
        report,
        sigma_m=max(report.sigma_m, STANDBY_SIGMA_M),
        speed_sigma_m_s=max(report.speed_sigma_m_s, STANDBY_SPEED_SIGMA_M_S),
    )


def _odometry(report: Report, vehicle: Vehicle, position: Sequence[float], resets: int) -> Message:
    """With no attitude: PX4 then fuses no yaw, whatever it is set to."""
    east_m_s, north_m_s = report.velocity_en_m_s
    return mavlink.MAVLink_odometry_message(
        time_usec=microseconds(report.sent_s),
        frame_id=mavlink.MAV_FRAME_LOCAL_NED,
        child_frame_id=mavlink.MAV_FRAME_LOCAL_NED,
        x=position[0],
        y=position[1],
        z=position[2],
        q=[math.nan] * 4,
        vx=north_m_s,
        vy=east_m_s,
        vz=-(vehicle.climb_at(report.time_s) or 0.0),
        rollspeed=math.nan,
        pitchspeed=math.nan,
        yawspeed=math.nan,
        pose_covariance=upper_triangle([report.sigma_m, report.sigma_m, HEIGHT_SIGMA_M, *[math.pi] * 3]),
        velocity_covariance=upper_triangle([*[report.speed_sigma_m_s] * 2, CLIMB_SIGMA_M_S, *[math.pi] * 3]),
        reset_counter=resets,
        estimator_type=mavlink.MAV_ESTIMATOR_TYPE_VISION,
        quality=0,
    )


def _odometry_findings(vehicle: Vehicle) -> Iterator[Finding]:
    if vehicle.parameters.get("EKF2_EV_NOISE_MD"):
        yield Finding("unsafe", "Set EKF2_EV_NOISE_MD to 0, or PX4 puts a fixed error in place of the true one.")
    if vehicle.parameters.get("EKF2_EV_QMIN", 0) > 0:
        yield Finding("change", "Set EKF2_EV_QMIN to 0, its default: navmatch states errors, and no percentage.")
    yield from _delay_findings(vehicle, "EKF2_EV_DELAY")


def _delay_findings(vehicle: Vehicle, name: str) -> Iterator[Finding]:
    """Half of the time that PX4 waits for a measurement is left for the link."""
    if vehicle.parameters.get(name, 0) > vehicle.parameters.get("EKF2_DELAY_MAX", MAX_DELAY_MS) / 2:
        yield Finding("change", f"Set {name} to 0, and reboot: navmatch allows for its own delay.")


def _sensor_slot(vehicle: Vehicle) -> str:
    """The slot that has navmatch's id, or else a free one."""
    for wanted in (SENSOR_ID, 0):
        for slot in SENSOR_SLOTS:
            if vehicle.parameters.get(f"{slot}_ID") == wanted:
                return slot
    return SENSOR_SLOTS[0]


def _has_sensor(vehicle: Vehicle) -> bool:
    """A build between two releases has the older one's number, so the parameter counts too."""
    return "EKF2_AGP0_ID" in vehicle.parameters or (vehicle.version or (0, 0)) >= FIRST_WITH_SENSOR


def _refusal(vehicle: Vehicle, kind: str) -> str | None:
    if kind == "px4" and vehicle.version and not _has_sensor(vehicle):
        return "GLOBAL_POSITION_SENSOR came with PX4 1.18"
    return None


def _best_kind(vehicle: Vehicle) -> str:
    sensor_is_off = vehicle.parameters.get(f"{_sensor_slot(vehicle)}_CTRL") == 0
    vision_is_on = has_bit(vehicle.parameters.get("EKF2_EV_CTRL", 0), POSITION_BIT)
    if not _has_sensor(vehicle) or (sensor_is_off and vision_is_on):
        return "vision"
    return "px4"


def _interpret(vehicle: Vehicle) -> None:
    vehicle.receiver_lag_s = (vehicle.parameter("SENS_GPS0_DELAY", "EKF2_GPS_DELAY") or 0) / 1000


PX4 = Firmware(
    name="PX4",
    outputs={"px4": GlobalPositionSensor, "vision": ExternalVision},
    best_kind=_best_kind,
    parameters=(
        *(f"{slot}_{name}" for slot in SENSOR_SLOTS for name in ("ID", "CTRL", "DELAY")),
        *("EKF2_EV_CTRL", "EKF2_EV_DELAY", "EKF2_EV_NOISE_MD", "EKF2_EV_QMIN", "EKF2_HGT_REF"),
        *("EKF2_GPS_CTRL", "EKF2_GPS_DELAY", "SENS_GPS0_DELAY", "EKF2_DELAY_MAX"),
    ),
    height_stream="ALTITUDE",
    status_stream="ESTIMATOR_STATUS",
    interpret=_interpret,
    refusal=_refusal,
)
