"""ArduPilot: navmatch as its second satellite receiver, or as its external navigation."""

import math
from collections.abc import Iterator

from navmatch.autopilot.dialect import Message, degrees_e7, mavlink
from navmatch.autopilot.feed import Report
from navmatch.autopilot.outputs import Finding, Firmware, LocalOutput, Output, has_bit, microseconds
from navmatch.autopilot.receivers import MAX_SIGMA_M, MIN_SATELLITES
from navmatch.autopilot.vehicle import Origin, Vehicle
from navmatch.core.geo import wrap_lon

# For each of the two receivers: the name since version 4.6, and the one before.
TYPES = (("GPS1_TYPE", "GPS_TYPE"), ("GPS2_TYPE", "GPS_TYPE2"))
DELAYS = (("GPS1_DELAY_MS", "GPS_DELAY_MS"), ("GPS2_DELAY_MS", "GPS_DELAY_MS2"))
NO_RECEIVER, MAVLINK_RECEIVER = 0, 14
USE_PRIMARY, USE_BEST, BLEND, PRIMARY_WHILE_FIXED = 0, 1, 2, 4
SOURCE_GPS, SOURCE_EXTERNAL = 3, 6
SOURCE_SETS = ("EK3_SRC1", "EK3_SRC2", "EK3_SRC3")

DRIVER_LAG_S = 0.2  # AP_GPS_Backend::get_lag, which the MAVLink driver keeps
UBLOX_LAG_S = 0.12
MAX_SPEED_SIGMA_M_S = 1.0  # calcGpsGoodToAlign
NOMINAL_HDOP = 1.0
METRES_PER_DEGREE = 111_318.845  # LATLON_TO_M
GPS_EPOCH_S = 315_964_800
LEAP_S = 18
WEEK_MS = 604_800_000
NOT_MEASURED = (
    mavlink.GPS_INPUT_IGNORE_FLAG_VDOP
    | mavlink.GPS_INPUT_IGNORE_FLAG_VEL_VERT
    | mavlink.GPS_INPUT_IGNORE_FLAG_VERTICAL_ACCURACY
)
ALL_IGNORED = 255


class SecondReceiver(Output):
    """ArduPilot itself changes to it when the real receiver loses its fix, and back when that returns.

    Of two receivers with a fix, the one with more satellites is used. This one states the fewest that ArduPilot
    accepts, so it cannot win against a healthy receiver.
    """

    message_name = "GPS_INPUT"
    needs_altitude = True  # an absent one is stored as 0 m, and can become the origin's
    max_gap_s = 0.245  # AP_GPS::update_instance

    @property
    def slot(self) -> int:
        receivers = self.vehicle.receivers
        if receivers.fed_slot is not None:
            return receivers.fed_slot
        return 1 if 0 in receivers.healthy_slots else 0

    @property
    def lag_s(self) -> float:
        return _delay_s(self.vehicle, self.slot) or DRIVER_LAG_S

    def encode(self, report: Report) -> list[Message]:
        message = self._without_fix(report.time_s)
        message.fix_type = mavlink.GPS_FIX_TYPE_3D_FIX
        message.ignore_flags = NOT_MEASURED
        message.satellites_visible = MIN_SATELLITES
        message.hdop = NOMINAL_HDOP
        message.lat = degrees_e7(report.lat)
        message.lon = degrees_e7(report.lon)
        message.alt = report.altitude_m
        message.ve, message.vn = report.velocity_en_m_s
        message.vd = -(self.vehicle.climb_at(report.time_s) or 0.0)
        message.horiz_accuracy = report.sigma_m
        message.speed_accuracy = report.speed_sigma_m_s
        self.vehicle.receivers.expect_echo(message)
        return [message]

    def encode_loss(self, now_s: float, last: Report | None) -> list[Message]:
        """Silence would leave the last fix standing for four seconds."""
        return [self._without_fix(now_s - self.lag_s)]

    def _without_fix(self, time_s: float) -> Message:
        week, week_ms = divmod(max(0, round((time_s - GPS_EPOCH_S + LEAP_S) * 1000)), WEEK_MS)
        return mavlink.MAVLink_gps_input_message(
            time_usec=microseconds(time_s), gps_id=self.slot, ignore_flags=ALL_IGNORED, time_week_ms=week_ms,
            time_week=week, fix_type=mavlink.GPS_FIX_TYPE_NO_FIX, lat=0, lon=0, alt=0, hdop=65535, vdop=65535,
            vn=0, ve=0, vd=0, speed_accuracy=0, horiz_accuracy=0, vert_accuracy=0, satellites_visible=0, yaw=0,
        )  # fmt: skip

    def why_unused(self, report: Report) -> str | None:
        if report.sigma_m > MAX_SIGMA_M:
            return (
                f"ArduPilot starts only on {MAX_SIGMA_M:g} m or better, and navmatch has {report.sigma_m:.1f} m:"
                " start with GNSS or from a known take-off point, or use a better map and state its --map-error"
            )
        if report.speed_sigma_m_s > MAX_SPEED_SIGMA_M_S:
            return (
                f"ArduPilot starts only on a speed known to {MAX_SPEED_SIGMA_M_S:g} m/s, and navmatch has"
                f" {report.speed_sigma_m_s:.1f} m/s: frames may come too seldom"
            )
        return None

    def findings(self) -> Iterator[Finding]:
        parameters = self.vehicle.parameters
        yield from _estimator_findings(self.vehicle)
        yield from self._slot_findings()
        for name in ("EK3_SRC1_POSXY", "EK3_SRC1_VELXY"):
            if parameters.get(name, SOURCE_GPS) != SOURCE_GPS:
                yield Finding("change", f"Set {name} to 3 (GPS), the way by which navmatch's positions come in.")
        if parameters.get("EK3_SRC1_POSZ") == SOURCE_GPS:
            yield Finding("unsafe", "Set EK3_SRC1_POSZ to 1 (barometer): navmatch only repeats the autopilot's height.")
        if _has_real_receiver(self.vehicle):
            yield from self._switching_findings()

    def _slot_findings(self) -> Iterator[Finding]:
        first, second = _types(self.vehicle)
        first_name, second_name = (_name_in_use(self.vehicle, names) for names in TYPES)
        if first is None or MAVLINK_RECEIVER in (first, second):
            return
        if first == NO_RECEIVER:
            yield Finding("change", f"Set {first_name} to 14 (MAVLink), and reboot.")
        elif second:
            yield Finding("change", f"Set {second_name} to 14 (MAVLink) in place of the second receiver, and reboot.")
        else:
            yield Finding("change", f"Set {second_name} to 14 (MAVLink), and reboot. The receiver stays the first.")

    def _switching_findings(self) -> Iterator[Finding]:
        parameters = self.vehicle.parameters
        switch = parameters.get("GPS_AUTO_SWITCH", USE_BEST)
        slot = self.vehicle.receivers.fed_slot
        if switch == BLEND:
            yield Finding(
                "unsafe", "Set GPS_AUTO_SWITCH to 1 (use best): blending would pull a healthy receiver aside."
            )
        elif switch == USE_PRIMARY:
            yield Finding("change", "Set GPS_AUTO_SWITCH to 1 (use best), or ArduPilot never changes to navmatch.")
        if slot is not None and switch in (USE_PRIMARY, PRIMARY_WHILE_FIXED) and parameters.get("GPS_PRIMARY") == slot:
            yield Finding("unsafe", f"Set GPS_PRIMARY to {1 - slot}, or navmatch displaces a healthy receiver.")
        if has_bit(parameters.get("EK3_AFFINITY", 0), 0):
            yield Finding("unsafe", "Clear bit 0 of EK3_AFFINITY, or one estimator uses navmatch even with GNSS.")
        if not self.vehicle.receivers.healthy_slots:
            first, second = (_name_in_use(self.vehicle, names) for names in TYPES)
            advice = f"to start with no GNSS, set {first} to 14 and {second} to 0"
            yield Finding("note", f"ArduPilot arms only once every receiver has a fix; {advice}.")


class ExternalNavigation(LocalOutput):
    """ArduPilot's ODOMETRY wants the velocity in the airframe's axes, and drops its error. This pair does without."""

    message_name = "VISION_POSITION_ESTIMATE"
    max_gap_s = 0.3  # AP_VISUALODOM_TIMEOUT_MS

    @property
    def lag_s(self) -> float:
        return self.vehicle.parameters.get("VISO_DELAY_MS", 10) / 1000

    @staticmethod
    def north_east_m(origin: Origin, lat: float, lon: float) -> tuple[float, float]:
        """Location::get_distance_NE."""
        shrink = math.cos(math.radians((origin.lat + lat) / 2))
        return (lat - origin.lat) * METRES_PER_DEGREE, wrap_lon(lon - origin.lon) * METRES_PER_DEGREE * shrink

    def encode(self, report: Report) -> list[Message]:
        # Older versions do not guard against NaN angles, so the autopilot gets its own back, as worthless.
        yaw_pitch_roll = self.vehicle.attitudes.at(report.time_s) or (math.nan,) * 3
        roll_pitch_yaw = [math.radians(angle) for angle in reversed(yaw_pitch_roll)]
        # ArduPilot folds the three position variances into one, so a large vertical one would weaken the others.
        position = self.vision_position(report, report.sigma_m, roll_pitch_yaw)
        # Versions up to 4.6 take this parameter for the speed's error, whatever the message says.
        if report.speed_sigma_m_s > self.vehicle.parameters.get("VISO_VEL_M_NSE", MAX_SPEED_SIGMA_M_S):
            return [position]
        east_m_s, north_m_s = report.velocity_en_m_s
        down_m_s = -(self.vehicle.climb_at(report.time_s) or 0.0)
        variance = report.speed_sigma_m_s**2
        covariance = [variance, 0, 0, 0, variance, 0, 0, 0, variance]
        speed = mavlink.MAVLink_vision_speed_estimate_message(
            position.usec, north_m_s, east_m_s, down_m_s, covariance, position.reset_counter
        )
        return [position, speed]

    def findings(self) -> Iterator[Finding]:
        parameters = self.vehicle.parameters
        yield from _estimator_findings(self.vehicle)
        if parameters.get("VISO_TYPE", 1) != 1:
            yield Finding("change", "Set VISO_TYPE to 1 (MAVLink), and reboot.")
        sets = _external_sets(self.vehicle)
        if not sets and "EK3_SRC1_POSXY" in parameters:
            name = "EK3_SRC2" if _has_real_receiver(self.vehicle) else "EK3_SRC1"
            yield Finding("change", f"Set {name}_POSXY and {name}_VELXY to 6 (external), and {name}_POSZ to 1.")
        for name in (f"{each}_{state}" for each in sets for state in ("POSZ", "VELZ", "YAW")):
            if parameters.get(name) == SOURCE_EXTERNAL:
                yield Finding("unsafe", f"Set {name} to another source than 6: navmatch only repeats that value.")
        if parameters.get("VISO_VEL_M_NSE", MAX_SPEED_SIGMA_M_S) < 0.5:
            yield Finding("note", "Set VISO_VEL_M_NSE to 0.7: a velocity that is less certain than it is not sent.")
        if _has_real_receiver(self.vehicle):
            yield Finding("note", "ArduPilot does not change source sets when GNSS goes; --autopilot ardupilot would.")


def _estimator_findings(vehicle: Vehicle) -> Iterator[Finding]:
    if vehicle.parameters.get("AHRS_EKF_TYPE", 3) != 3:
        yield Finding("change", "Set AHRS_EKF_TYPE to 3, the estimator that these messages are made for.")


def _types(vehicle: Vehicle) -> list[float | None]:
    return [vehicle.parameter(*names) for names in TYPES]


def _name_in_use(vehicle: Vehicle, names: tuple[str, str]) -> str:
    newer, older = names
    return older if older in vehicle.parameters else newer


def _has_real_receiver(vehicle: Vehicle) -> bool:
    return any(kind not in (None, NO_RECEIVER, MAVLINK_RECEIVER) for kind in _types(vehicle))


def _delay_s(vehicle: Vehicle, slot: int) -> float:
    return (vehicle.parameter(*DELAYS[slot]) or 0) / 1000


def _external_sets(vehicle: Vehicle) -> list[str]:
    return [name for name in SOURCE_SETS if vehicle.parameters.get(f"{name}_POSXY") == SOURCE_EXTERNAL]


def _interpret(vehicle: Vehicle) -> None:
    types = _types(vehicle)
    if MAVLINK_RECEIVER in types:
        # Of two, the first is someone else's: a receiver that reaches the autopilot through a computer.
        vehicle.receivers.fed_slot = 1 if types[1] == MAVLINK_RECEIVER else 0
    if _has_real_receiver(vehicle):
        real_slot = 1 if types[0] in (NO_RECEIVER, MAVLINK_RECEIVER) else 0
        vehicle.receiver_lag_s = _delay_s(vehicle, real_slot) or UBLOX_LAG_S


def _best_kind(vehicle: Vehicle) -> str:
    if MAVLINK_RECEIVER not in _types(vehicle) and _external_sets(vehicle):
        return "vision"
    return "ardupilot"


ARDUPILOT = Firmware(
    name="ArduPilot",
    outputs={"ardupilot": SecondReceiver, "vision": ExternalNavigation},
    best_kind=_best_kind,
    parameters=(
        *(name for names in TYPES + DELAYS for name in names),
        *("GPS_AUTO_SWITCH", "GPS_PRIMARY", "AHRS_EKF_TYPE", "EK3_AFFINITY"),
        *(f"{name}_{state}" for name in SOURCE_SETS for state in ("POSXY", "VELXY", "POSZ", "VELZ", "YAW")),
        *("VISO_TYPE", "VISO_DELAY_MS", "VISO_VEL_M_NSE"),
    ),
    height_stream="GLOBAL_POSITION_INT",
    status_stream="EKF_STATUS_REPORT",
    interpret=_interpret,
)
