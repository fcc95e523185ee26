"""What is read from the autopilot."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from scipy.spatial.transform import Rotation

from navmatch.autopilot.vehicle import Vehicle
from navmatch.core.camera import rotation
from navmatch.core.geo import offsets_m


def receiver(**fields):
    usual = {"time_usec": 0, "fix_type": 3, "lat": 470_000_000, "lon": 80_000_000, "alt": 500_000, "eph": 90, "epv": 0}
    return mavlink.MAVLink_gps_raw_int_message(**usual | {"vel": 0, "cog": 0, "satellites_visible": 12} | fields)


def gimbal(yaw_deg, pitch_deg, roll_deg, flags):
    x, y, z, w = Rotation.from_euler("ZYX", [yaw_deg, pitch_deg, roll_deg], degrees=True).as_quat()
    return mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, 5, flags, [w, x, y, z], 0, 0, 0, 0)


@pytest.mark.parametrize("setup", ["ardupilot", "px4"])
def test_the_attitude_height_and_receiver_are_those_of_the_moment_asked_for(bench, setup):
    flight = bench(setup, None, gnss=lambda t: True, delay_s=0.004).fly(3)
    for time_s in (0.995, 2.53):  # the heading passes 180 degrees at 1 s
        truth = flight.truth_at(time_s)
        prior = flight.link.vehicle.prior_at(flight.mock.boot_unix_s + time_s)
        assert prior.heading_deg % 360 == pytest.approx(truth.heading_deg, abs=0.2)
        assert (prior.roll_deg, prior.above_takeoff_m) == pytest.approx((truth.roll_deg, 100 + time_s), abs=0.1)
        assert (prior.lat, prior.velocity_en_m_s, prior.gimballed) == (None, None, False)
        gnss = flight.link.vehicle.receivers.reading_at(flight.mock.boot_unix_s + time_s).gnss
        assert np.hypot(*offsets_m(np.array([truth.lon, truth.lat]), np.array([gnss.lon, gnss.lat]))) < 0.4
    later = flight.link.vehicle.prior_at(flight.wire.now_s() + 2)
    assert (later.heading_deg, later.above_takeoff_m) == (None, None)


@pytest.mark.parametrize("mute", [[], ["PARAM_VALUE"]])
def test_neither_our_own_position_nor_the_fused_one_comes_back_as_gnss(bench, mute):
    flight = bench("ardupilot alone", mute=mute).connect().fly(13)
    vehicle = flight.link.vehicle
    assert flight.rules.has_position and vehicle.counts["GPS_RAW_INT"] > 50
    assert vehicle.receivers.healthy_until_s == -math.inf


def test_a_real_receiver_in_the_second_slot_is_read(bench):
    flight = bench("ardupilot alone", gnss=lambda t: t < 3, parameters={"GPS2_TYPE": 2}).connect()
    receivers = flight.fly(2.9).link.vehicle.receivers
    assert receivers.reading_at(flight.wire.now_s()).gnss.sigma_m == 1.5
    assert flight.fly(3.5).link.vehicle.receivers.reading_at(flight.wire.now_s()) is None


@pytest.mark.parametrize(
    "fault",
    [
        {"fix_type": 2},
        {"satellites_visible": 5},
        {"eph": 400},
        {"h_acc": 9000},
        {"lat": 0, "lon": 0},
        {"lat": 2**31 - 1},
    ],
)
def test_an_unhealthy_receiver_gives_no_position(fault):
    vehicle = Vehicle()
    vehicle.hear(receiver(), 10.0)
    vehicle.hear(receiver(**fault), 10.2)
    assert vehicle.receivers.reading_at(10.0) and vehicle.receivers.reading_at(10.2) is None


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.floats(-180, 180), st.sampled_from([-90.0]) | st.floats(-120, -30), st.floats(-20, 20), st.integers(0, 3))
def test_a_gimbals_attitude_becomes_the_cameras(yaw_deg, pitch_deg, roll_deg, case):
    flags, airframe_share_deg = [(0, 40), (16, 0), (16 + 32, 40), (64, 0)][case]
    vehicle = Vehicle()
    vehicle.hear(mavlink.MAVLink_attitude_message(1000, 0.3, 0.2, math.radians(40), 0, 0, 0), 10.0)
    vehicle.hear(gimbal(yaw_deg, pitch_deg, roll_deg, flags), 10.0)
    prior = vehicle.prior_at(10.0)
    lens, right, _ = rotation(yaw_deg + airframe_share_deg, pitch_deg, roll_deg).T
    camera = rotation(prior.heading_deg, prior.pitch_deg, prior.roll_deg)
    assert camera[:, 2] == pytest.approx(lens, abs=1e-6) and camera[:, 1] == pytest.approx(right, abs=1e-6)
    assert prior.gimballed and prior.airframe_heading_deg == pytest.approx(40)
    assert vehicle.prior_at(10.0, use_gimbal=False).roll_deg == pytest.approx(math.degrees(0.3))


def test_the_airframes_tilt_does_not_stand_in_for_a_gimbal_that_has_fallen_silent():
    vehicle = Vehicle()
    vehicle.hear(gimbal(0, -90, 0, 64), 5.0)
    vehicle.hear(mavlink.MAVLink_attitude_message(1000, 0.3, 0.2, 0.1, 0, 0, 0), 10.0)
    assert (vehicle.prior_at(10.0).roll_deg, vehicle.prior_at(10.0).gimballed) == (None, True)


def test_only_the_autopilot_is_believed_and_a_gimbal_beside_it(bench):
    flight = bench("px4", None)
    flight.mock.say(mavlink.MAVLink_heartbeat_message(mavlink.MAV_TYPE_GIMBAL, 0, 0, 0, 4, 3), component=154)
    flight.fly(1)
    flight.mock.say(mavlink.MAVLink_attitude_message(1000, 1, 1, 1, 0, 0, 0), component=154)
    flight.mock.say(gimbal(0, -80, 0, 64), component=154)
    flight.mock._outbox += b"\xfd\x09noise"
    vehicle = flight.fly(1.1).link.vehicle
    assert (vehicle.system, vehicle.component) == (7, 1)
    assert vehicle.prior_at(flight.wire.now_s(), use_gimbal=False).pitch_deg == 0
    assert vehicle.prior_at(flight.wire.now_s()).pitch_deg == pytest.approx(10, abs=1e-3)
    assert flight.mock.received[-1][1].get_srcSystem() == 7


def test_after_a_reboot_the_streams_the_settings_and_the_origin_are_made_anew(bench):
    flight = bench("px4 vision").connect().fly(6)
    rebooted = bench("px4 vision")
    rebooted.mock.boot_unix_s = flight.wire.now_s()
    flight.wire.mock = flight.mock = rebooted.mock
    flight._working.clear()
    flight._next_frame_s = 0
    flight.fly(9)
    assert rebooted.rules.has_position
    assert flight.link.vehicle.prior_at(flight.wire.now_s()).above_takeoff_m == pytest.approx(109, abs=0.3)
