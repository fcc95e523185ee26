"""A `Report` as each MAVLink message. One that needs something from the autopilot first gives None until then."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from navmatch.autopilot.feed import AVERAGING_S, Feed, Report
from navmatch.autopilot.link import Link, mavlink
from navmatch.core.geo import offsets_m

SENSOR_ID = 1  # PX4 ignores 0
GPS_EPOCH_S, LEAP_S, WEEK_MS = 315_964_800, 18, 604_800_000
NOMINAL_HDOP, NOMINAL_SATELLITES = 1.0, 12  # ArduPilot aligns only on a receiver that looks healthy
HEADING_SIGMA_RAD, TILT_SIGMA_RAD = math.radians(3), math.radians(10)


def _e7(degrees: float) -> int:
    return round(degrees * 1e7)


def global_position_sensor(report: Report, link: Link) -> Any:
    system, _ = link.autopilot or (0, 0)
    return link.codec.global_position_sensor_encode(
        target_system=system,
        target_component=0,
        id=SENSOR_ID,
        time_usec=round(report.sent_s * 1e6),
        processing_time=max(0, round((report.sent_s - report.time_s) * 1e6)),
        source=mavlink.GLOBAL_POSITION_SRC_VISION,
        flags=0,
        lat=_e7(report.lat),
        lon=_e7(report.lon),
        alt_ellipsoid=math.nan,
        alt=math.nan,
        eph=report.sigma_m,
        epv=math.nan,
    )


def gps_input(report: Report, link: Link) -> Any:
    week, week_ms = divmod(max(0, round((report.time_s - GPS_EPOCH_S + LEAP_S) * 1000)), WEEK_MS)
    ignored = mavlink.GPS_INPUT_IGNORE_FLAG_VDOP | mavlink.GPS_INPUT_IGNORE_FLAG_VEL_VERT
    ignored |= mavlink.GPS_INPUT_IGNORE_FLAG_VERTICAL_ACCURACY
    return link.codec.gps_input_encode(
        time_usec=round(report.time_s * 1e6),
        gps_id=0,
        ignore_flags=ignored | (mavlink.GPS_INPUT_IGNORE_FLAG_ALT if report.altitude_m is None else 0),
        time_week_ms=week_ms,
        time_week=week,
        fix_type=mavlink.GPS_FIX_TYPE_3D_FIX,
        lat=_e7(report.lat),
        lon=_e7(report.lon),
        alt=report.altitude_m or 0,
        hdop=NOMINAL_HDOP,
        vdop=65535,
        vn=report.velocity_en_m_s[1],
        ve=report.velocity_en_m_s[0],
        vd=0,
        speed_accuracy=report.speed_sigma_m_s,
        horiz_accuracy=report.sigma_m,
        vert_accuracy=0,
        satellites_visible=NOMINAL_SATELLITES,
        yaw=0,
    )


def vision_position_estimate(report: Report, link: Link) -> Any:
    if link.origin_lon_lat is None:
        return None
    east_m, north_m = offsets_m(link.origin_lon_lat, np.array([report.lon, report.lat])).tolist()
    # ArduPilot folds the three position variances into one, so the vertical one must not be huge.
    variances = [report.sigma_m**2] * 3 + [TILT_SIGMA_RAD**2] * 2 + [HEADING_SIGMA_RAD**2]
    angles = np.radians([report.roll_deg or 0, report.pitch_deg or 0, (report.heading_deg + 180) % 360 - 180]).tolist()
    covariance = np.diag(variances)[np.triu_indices(6)].tolist()
    return link.codec.vision_position_estimate_encode(
        round(report.time_s * 1e6), north_m, east_m, -(report.height_m or 0), *angles, covariance, report.resets % 256
    )


def external_position_estimate(report: Report, link: Link) -> Any:
    """A COMMAND_INT, since a COMMAND_LONG's float would lose over a metre."""
    if link.autopilot is None:
        return None
    parameters = report.sent_s % 250, report.sent_s - report.time_s, report.sigma_m, math.nan
    command = mavlink.MAV_FRAME_GLOBAL, mavlink.MAV_CMD_EXTERNAL_POSITION_ESTIMATE, 0, 0
    return link.codec.command_int_encode(
        *link.autopilot, *command, *parameters, _e7(report.lat), _e7(report.lon), math.nan
    )


MESSAGES: dict[str, Callable[[Report, Link], Any]] = {
    "px4": global_position_sensor,
    "ardupilot": gps_input,
    "vision": vision_position_estimate,
    "external": external_position_estimate,
}


def mavlink_feed(link: Link, name: str, averaging_s: float = AVERAGING_S) -> Feed:
    def send(report: Report) -> bool:
        if (message := MESSAGES[name](report, link)) is not None:
            link.send(message)
        return message is not None

    return Feed(send, steady=name == "ardupilot", averaging_s=averaging_s)
