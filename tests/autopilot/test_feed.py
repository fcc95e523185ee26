"""What is sent, judged by the mock's gates."""

import math

import numpy as np
import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from navmatch import InputError
from navmatch.simulation.gates import Gate

MESSAGES = {
    "ardupilot": "GPS_INPUT",
    "ardupilot alone": "GPS_INPUT",
    "ardupilot vision": "VISION_POSITION_ESTIMATE",
    "px4": "GLOBAL_POSITION_SENSOR",
    "px4 vision": "ODOMETRY",
}


def always(time_s):
    return True


def misses_m(rules):
    return [np.hypot(*each.miss_m) for each in rules.measurements if each.miss_m is not None]


@pytest.mark.parametrize("setup", ["ardupilot", "px4", "px4 vision"])
def test_gnss_is_handed_over_and_back_without_being_displaced(bench, setup):
    flight = bench(setup, gnss=lambda t: not 15 < t < 32).connect()
    flight.fly(48, lambda t: {"sigma_m": 5.5, "error_m": (4, -3)})
    assert flight.rules.breaches == {}
    misses = np.array(flight.rules.misses_m)
    with_gnss = misses[(misses[:, 0] > 13) & (misses[:, 0] < 15) | (misses[:, 0] > 46), 1]
    without = misses[(misses[:, 0] > 28) & (misses[:, 0] < 32), 1]
    assert np.median(with_gnss) < 1.5 < np.median(without) < 6.5
    summary = flight.feeder.summary()
    assert summary.failure is None and MESSAGES[setup] in summary.text and "100% of the time" in summary.text
    assert flight.texts() == ["GNSS lost; feeding from the camera", "GNSS is back"]


@pytest.mark.parametrize("setup", MESSAGES)
def test_a_start_without_gnss_gets_an_origin_and_a_position_though_frames_are_slow(bench, setup):
    flight = bench(setup).connect().fly(16, frame_s=0.6)
    assert flight.rules.breaches == {}
    assert flight.rules.has_position and flight.feeder.summary().failure is None
    assert abs(flight.rules.origin[2] - 400) < 1
    assert max(misses_m(flight.rules)) < 0.1  # at 15 m/s, so each is right to 7 ms at the time that is assumed of it
    times_s = [time_s for time_s, message in flight.mock.received if message.get_type() == MESSAGES[setup]]
    assert np.diff(times_s)[1:] == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize(
    ("setup", "delay"),
    [
        ("ardupilot alone", {"GPS1_DELAY_MS": 80}),
        ("ardupilot vision", {"VISO_DELAY_MS": 120}),
        ("px4", {"EKF2_AGP0_DELAY": 60.0}),
        ("px4 vision", {"EKF2_EV_DELAY": 60.0}),
    ],
)
def test_a_delay_that_is_set_in_the_autopilot_is_allowed_for(bench, setup, delay):
    assert max(misses_m(bench(setup, parameters=delay).connect().fly(6).rules)) < 0.1


@pytest.mark.parametrize("setup", ["ardupilot vision", "px4 vision"])
@pytest.mark.parametrize("start_m", [(0, 9000), (-7000, -5000)])
def test_local_positions_are_in_the_autopilots_own_projection(bench, setup, start_m):
    flight = bench(setup, start_m=start_m)
    flight.rules.origin = (-33.5, 151.25, 400.0)
    flight.connect().fly(4)
    assert max(misses_m(flight.rules)) < 0.1
    assert flight.mock.all("SET_GPS_GLOBAL_ORIGIN") == []


def test_the_stated_error_is_the_long_axis_with_all_of_the_maps_and_no_more(bench):
    flight = bench("ardupilot alone").connect()
    flight.fly(3, lambda t: {"cov_en_m2": ((10.0, 6.0), (6.0, 10.0)), "map_error_m": 2.0, "state": "coasting"})
    message = flight.mock.all("GPS_INPUT")[-1]
    assert (message.horiz_accuracy, message.speed_accuracy) == pytest.approx((4.0, 0.4), abs=0.01)
    assert (message.vn, message.ve, message.yaw, message.satellites_visible) == (12, 9, 0, 6)
    assert message.time_week == 2453
    assert message.time_week_ms == pytest.approx(460_818_000 + 1000 * (flight.mock.now_s - 0.2), abs=1)


@pytest.mark.parametrize("setup", ["ardupilot alone", "px4", "px4 vision"])
def test_a_track_that_misses_a_turn_in_cloud_does_not_draw_the_autopilot_after_it(bench, setup):
    def known(time_s):
        blind_s = time_s - 14
        if not 0 < blind_s < 10:
            return {}
        errors = {"sigma_m": math.hypot(3, 2.3 * blind_s**1.5), "speed_sigma_m_s": 0.4 + 4 * blind_s**0.5}
        return errors | {
            "state": "coasting",
            "error_m": (0.55 * blind_s**2, 0),
            "velocity_en_m_s": (9 + 1.1 * blind_s, 12),
        }

    rules = bench(setup).connect().fly(31, known).rules
    assert rules.breaches == {} and max(misses_m(rules)) > 50
    assert max(miss_m for _, miss_m in rules.misses_m) < 20
    stated_m = [each.sigma_m for each in rules.measurements if each.miss_m is not None and each.time_s > 24]
    assert stated_m[0] == 100 and np.diff(np.log(stated_m)).min() > -0.11 and stated_m[-1] < 3.1


def test_an_error_that_ardupilot_will_not_start_on_is_sent_as_it_is_and_explained(bench, caplog):
    flight = bench("ardupilot alone").connect().fly(19, lambda t: {"sigma_m": 5.5})
    assert list(flight.rules.breaches) == [Gate.ACCURACY]
    assert "navmatch has 5.5 m" in caplog.text and flight.texts() == ["positions not used"]
    assert "never used" in flight.feeder.summary().failure


@pytest.mark.parametrize("setup", MESSAGES)
@pytest.mark.parametrize("cause", ["lost", "no frames", "not a number"])
def test_the_autopilot_is_told_when_the_position_is_lost(bench, setup, cause):
    flight = bench(setup).connect().fly(5)
    if cause == "no frames":
        flight.fly(10, frame_s=None)
    else:
        flight.fly(5.5, lambda t: {"state": "lost"} if cause == "lost" else {"speed_sigma_m_s": math.nan})
    flight.fly(flight.mock.now_s + 0.3, frame_s=None)
    assert "position lost" in flight.texts()
    last = flight.mock.all(MESSAGES[setup])[-1]
    if MESSAGES[setup] == "GPS_INPUT":
        assert last.fix_type == mavlink.GPS_FIX_TYPE_NO_FIX
    elif setup == "px4":
        assert last.flags == mavlink.GLOBAL_POSITION_UNHEALTHY and last.eph >= 1000
    elif setup == "px4 vision":
        assert last.quality == -1 and np.isnan([last.x, last.vx]).all()
    flight.fly(flight.mock.now_s + 1, frame_s=None)
    count = len(flight.rules.measurements)
    assert len(flight.fly(flight.mock.now_s + 1, frame_s=None).rules.measurements) == count
    assert flight.fly(flight.mock.now_s + 1).texts()[-1] == "position found"


@pytest.mark.parametrize("setup", ["ardupilot vision", "px4 vision"])
def test_a_jump_of_the_track_or_of_the_origin_is_counted_as_a_reset(bench, setup):
    flight = bench(setup).connect().fly(5)
    counters = [flight.mock.all(MESSAGES[setup])[-1].reset_counter]
    flight.fly(6, lambda t: {"resets": 1, "error_m": (50, 0)})
    counters.append(flight.mock.all(MESSAGES[setup])[-1].reset_counter)
    flight.rules.origin = (-33.51, 151.25, 400.0)
    flight.fly(8, lambda t: {"resets": 1})
    counters.append(flight.mock.all(MESSAGES[setup])[-1].reset_counter)
    assert counters == [0, 1, 2] and misses_m(flight.rules)[-1] < 0.1


def test_no_heading_of_the_cameras_is_ever_sent(bench):
    def gimballed(time_s):
        return {"heading_deg": None, "camera_heading_deg": 90.0}

    assert np.isnan(bench("px4 vision").connect().fly(5, gimballed).mock.all("ODOMETRY")[-1].q).all()
    flight = bench("ardupilot vision").connect().fly(5, gimballed)
    message = flight.mock.all("VISION_POSITION_ESTIMATE")[-1]
    assert math.degrees(message.yaw) == pytest.approx(-140, abs=1.5) and message.covariance[20] > 9


@pytest.mark.parametrize(
    ("altitude", "takeoff_m", "sent_m"),
    [
        ({"altitude_m": 512.0, "altitude_datum": "sea level"}, None, 512),
        ({"altitude_m": 560.0, "altitude_datum": "ellipsoid"}, 400.0, 505),
        ({"altitude_m": 560.0, "altitude_datum": "ellipsoid"}, None, None),
        ({"altitude_m": 560.0, "altitude_datum": "unknown"}, None, None),
        ({}, None, None),
    ],
)
def test_only_an_altitude_above_sea_level_is_sent_and_no_fix_goes_without_one(bench, altitude, takeoff_m, sent_m):
    flight = bench("ardupilot alone", takeoff_altitude_m=takeoff_m).connect().fly(5, lambda t: altitude)
    fixes = [message for message in flight.mock.all("GPS_INPUT") if message.fix_type >= 3]
    if sent_m is None:
        assert fixes == [] and "--takeoff-elevation" in flight.feeder.summary().failure
        assert flight.texts() == ["no altitude, so no position sent"]
    else:
        assert fixes[-1].alt == pytest.approx(sent_m, abs=0.5) and not fixes[-1].ignore_flags & 1


def test_the_altitude_goes_on_from_the_receivers_without_a_step(bench):
    flight = bench("ardupilot", gnss=lambda t: t < 4, takeoff_altitude_m=None).connect().fly(8)
    fixes = [(time_s, each.alt) for time_s, each in flight.mock.received if each.get_type() == "GPS_INPUT" and each.lat]
    assert len(fixes) > 50 and max(abs(altitude_m - 499.8 - time_s) for time_s, altitude_m in fixes) < 0.5


def test_no_origin_is_forced_on_an_autopilot_that_is_about_to_get_its_own(bench):
    flight = bench("px4 vision", gnss=always).connect().fly(13)
    assert flight.mock.all("SET_GPS_GLOBAL_ORIGIN") == [] and flight.mock.all("ODOMETRY")


def test_an_origin_is_set_where_a_healthy_receiver_gives_none(bench, monkeypatch):
    flight = bench("px4 vision", gnss=always, parameters={"EKF2_GPS_CTRL": 0})
    monkeypatch.setattr(flight.rules, "take_receiver", lambda measurement: None)
    assert flight.connect().fly(16).rules.has_position


def test_px4_keeps_to_a_receiver_that_the_camera_contradicts_until_the_pilot_turns_it_off(bench):
    flight = bench("px4", gnss=always).connect().fly(3, lambda t: {"gnss": "rejected"})
    assert flight.mock.all("GLOBAL_POSITION_SENSOR")[-1].eph == 10
    flight.mock.say(mavlink.MAVLink_param_value_message(b"EKF2_GPS_CTRL", 0, mavlink.MAV_PARAM_TYPE_INT32, 1, 0))
    flight.fly(4, lambda t: {"gnss": "rejected"})
    assert flight.mock.all("GLOBAL_POSITION_SENSOR")[-1].eph == pytest.approx(3, abs=0.01)


def test_px4_gets_no_odometry_that_could_clash_with_another_sources(bench):
    flight = bench("px4", parameters={"EKF2_EV_CTRL": 15}).connect().fly(3)
    assert flight.mock.all("GLOBAL_POSITION_SENSOR") and flight.mock.all("ODOMETRY") == []


def test_px4_before_1_14_gets_a_message_that_it_knows(bench):
    flight = bench("px4 vision", version=(1, 13, 3)).connect().fly(5)
    assert flight.mock.all("VISION_POSITION_ESTIMATE") and flight.mock.all("ODOMETRY") == []
    assert "VISION_POSITION_ESTIMATE" in flight.feeder.summary().text


def test_ardupilot_gets_no_velocity_that_it_would_take_as_better_than_it_is(bench):
    flight = bench("ardupilot vision", parameters={"VISO_VEL_M_NSE": 0.1}).connect().fly(5)
    assert flight.mock.all("VISION_POSITION_ESTIMATE") and flight.mock.all("VISION_SPEED_ESTIMATE") == []


@pytest.mark.parametrize(
    ("setup", "kind", "message"),
    [
        ("px4", "ardupilot", "PX4 1.18.0 ignores the output 'ardupilot'; use 'px4'"),
        ("ardupilot", "px4", "ArduPilot 4.6.3 ignores the output 'px4'; use 'ardupilot'"),
        ("px4 vision", "px4", "came with PX4 1.18; use 'vision'"),
    ],
)
def test_a_wrong_pairing_is_refused(bench, setup, kind, message):
    with pytest.raises(InputError, match=message):
        bench(setup, kind).connect()


@pytest.mark.parametrize(
    ("setup", "parameters"),
    [
        ("ardupilot", {"GPS_AUTO_SWITCH": 2}),
        ("ardupilot", {"GPS_PRIMARY": 1, "GPS_AUTO_SWITCH": 4}),
        ("ardupilot", {"EK3_AFFINITY": 1}),
        ("ardupilot", {"EK3_SRC1_POSZ": 3}),
        ("ardupilot vision", {"EK3_SRC1_YAW": 6}),
        ("px4 vision", {"EKF2_EV_NOISE_MD": 1}),
        ("px4 vision", {"EKF2_HGT_REF": 3}),
    ],
)
def test_settings_under_which_the_feed_would_do_harm_are_refused(bench, setup, parameters):
    with pytest.raises(InputError, match=f"not safe to feed.*{next(iter(parameters))}"):
        bench(setup, parameters=parameters).connect()


def test_auto_needs_a_heartbeat_and_a_named_output_waits_for_one(bench):
    with pytest.raises(InputError, match="no autopilot's heartbeat"):
        bench("px4", mute=["HEARTBEAT"]).connect()
    flight = bench("ardupilot", "ardupilot", mute=["HEARTBEAT"]).connect().fly(6)
    assert flight.feeder.summary().failure == "mock: no autopilot was heard"
    flight.mock.mute.clear()
    assert flight.fly(10).mock.all("GPS_INPUT")[-1].gps_id == 1


def test_a_wrong_pairing_that_shows_late_stops_the_feed(bench):
    flight = bench("px4", "ardupilot", mute=["HEARTBEAT"]).connect().fly(6)
    flight.mock.mute.clear()
    count = len(flight.fly(9).mock.all("GPS_INPUT"))
    assert len(flight.fly(10).mock.all("GPS_INPUT")) == count
    assert "ignores the output" in flight.feeder.summary().failure


def test_with_no_parameters_to_go_by_the_slot_of_a_real_receiver_is_left_alone(bench):
    flight = bench("ardupilot", gnss=always, mute=["PARAM_VALUE"]).connect().fly(3)
    assert flight.rules.breaches == {} and flight.rules.measurements
