"""Autopilots' logs and ROS bags, whole and damaged."""

import math
import sys
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navmatch import InputError
from navmatch.core.camera import rotation
from navmatch.io.telemetry import read_telemetry
from navmatch.io.telemetry.logs import euler_deg, in_order
from tests.telemetry import logfiles
from tests.telemetry.logfiles import BOOT_S, PITCH_DEG, ROLL_DEG, UNIX_S, BagWriter, State, quaternion

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# The writer, and the log's time at the start of the flight.
LOGS = {
    "a.BIN": (logfiles.write_dataflash, BOOT_S),
    "a.tlog": (logfiles.write_tlog, UNIX_S),
    "signed.tlog": (partial(logfiles.write_tlog, signed=True), UNIX_S),
    "old.tlog": (partial(logfiles.write_tlog, version=1), UNIX_S),
    "a.ulg": (logfiles.write_ulog, BOOT_S),
    "old.ulg": (partial(logfiles.write_ulog, in_degrees=False), BOOT_S),
    "a.bag": (logfiles.write_bag, UNIX_S),
    "sqlite": (logfiles.write_bag, UNIX_S),
    "mcap": (logfiles.write_bag, UNIX_S),
}
AUTOPILOTS = ["a.BIN", "a.tlog", "a.ulg"]


def check_moment(telemetry, start_s, time_s):
    state, prior, gnss = State(time_s), telemetry.prior_at(start_s + time_s), telemetry.gnss_at(start_s + time_s)
    assert (gnss.lat, gnss.lon) == pytest.approx((state.lat, state.lon), abs=2e-7)
    angles = prior.heading_deg % 360, prior.pitch_deg, prior.roll_deg
    assert angles == pytest.approx((state.heading, PITCH_DEG, ROLL_DEG), abs=0.01)
    assert prior.above_takeoff_m == pytest.approx(state.above_takeoff, abs=0.002)


@pytest.mark.parametrize("name", LOGS)
def test_a_log_gives_the_flight_and_the_receivers_own_position(tmp_path, name):
    write, start_s = LOGS[name]
    telemetry = read_telemetry(write(tmp_path / name))
    check_moment(telemetry, start_s, 1.23)
    check_moment(telemetry, start_s, 2.5)
    gnss, prior = telemetry.gnss_at(start_s + 2), telemetry.prior_at(start_s + 2)
    assert gnss.velocity_en_m_s == pytest.approx((0, 11.1), abs=1e-3)
    assert gnss.sigma_m == (2 if name == "old.tlog" else pytest.approx(1.5))
    assert (prior.velocity_en_m_s, prior.gimballed, prior.lat) == (None, False, None)
    assert telemetry.gnss_at(start_s + 0.1) is None
    assert start_s + telemetry.utc_offset_s == pytest.approx(UNIX_S, abs=1e-3)
    assert telemetry.warnings == ()


@pytest.mark.parametrize("name", AUTOPILOTS)
def test_a_gimbal_and_a_rangefinder(tmp_path, name):
    write, start_s = LOGS[name]
    prior = read_telemetry(write(tmp_path / name, extras=True)).prior_at(start_s + 2)
    angles = prior.heading_deg, prior.pitch_deg, prior.roll_deg, prior.airframe_heading_deg
    assert angles == pytest.approx((3 + logfiles.GIMBAL_TURN_DEG, 30, 0, 3), abs=0.01)
    upright = math.cos(math.radians(PITCH_DEG)) * math.cos(math.radians(ROLL_DEG))
    assert prior.height_m == pytest.approx(logfiles.RANGE_M * upright, abs=0.01)


def test_records_of_a_newer_firmware_are_stepped_over(tmp_path):
    path = logfiles.write_dataflash(tmp_path / "a.bin")
    path.write_bytes(path.read_bytes().replace(b"Qffffff", b"Q?fffff"))
    telemetry = read_telemetry(path)
    check_moment(telemetry, BOOT_S, 2)
    assert telemetry.warnings == ()


def test_a_radios_bursts_are_taken_out(tmp_path):
    path = logfiles.write_tlog(tmp_path / "a.tlog", delay_s=lambda index: 0.2 - index % 3 / 10)
    headings = read_telemetry(path).columns["heading"]
    np.testing.assert_allclose(headings.times_s - UNIX_S, np.arange(30) / 10, atol=1e-5)


@pytest.mark.parametrize("name", AUTOPILOTS)
def test_a_truncated_log_gives_what_there_is(tmp_path, name):
    write, start_s = LOGS[name]
    path = write(tmp_path / name, seconds=10)
    content = path.read_bytes()
    for size in range(len(content) // 2, len(content) // 2 + 60, 7):
        path.write_bytes(content[:size])
        telemetry = read_telemetry(path)
        assert 4 < telemetry.times_s[-1] - start_s < 5.1
        check_moment(telemetry, start_s, 4)


@pytest.mark.parametrize(
    "filler", [bytes(1000), bytes(range(250)) * 4, b"\xa3\x95\x07" * 333], ids=["zeros", "ramp", "heads"]
)
@pytest.mark.parametrize("name", AUTOPILOTS)
def test_a_log_is_read_past_a_damaged_stretch(tmp_path, capfd, name, filler):
    write, start_s = LOGS[name]
    path = write(tmp_path / name, seconds=10, others=40)
    content = bytearray(path.read_bytes())
    middle = len(content) // 2
    content[middle : middle + len(filler)] = filler
    path.write_bytes(content)
    telemetry = read_telemetry(path)
    for time_s in (2, 4.9, 5.2, 9):
        check_moment(telemetry, start_s, time_s)
    assert telemetry.times_s[[0, -1]] - start_s == pytest.approx([0, 9.9], abs=1e-5)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("name", [*AUTOPILOTS, "a.bag"])
def test_random_damage_gives_usable_values_or_one_line(tmp_path, name):
    path = LOGS[name][0](tmp_path / name, seconds=1)
    content = np.frombuffer(path.read_bytes(), np.uint8)
    rng = np.random.default_rng(5)
    read = 0
    for _ in range(25):
        damaged = content.copy()
        damaged[rng.integers(len(content), size=4)] = rng.integers(256, size=4)
        path.write_bytes(damaged.tobytes())
        with suppress(InputError):
            telemetry = read_telemetry(path)
            read += 1
        if read:
            assert (np.diff(telemetry.times_s) > 0).all()
            assert all(telemetry.prior_at(time_s).lat is None for time_s in telemetry.times_s)
    assert read


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.bin", "not an ArduPilot log"),
        ("a.tlog", "not a MAVLink"),
        ("a.ulg", "not a PX4 log"),
        ("a.mcap", "mcap recover"),
    ],
)
def test_another_kind_of_file_gets_one_line(run, tmp_path, name, cause):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(5000))
    run("telemetry", tmp_path / name).refused(name, cause)
    (tmp_path / name).write_bytes(b"")
    run("telemetry", tmp_path / name).refused(name, "empty")
    run("telemetry", tmp_path / f"no-{name}").refused(name, "no such file")


def test_a_bag_that_was_cut_off_says_how_to_mend_it(run, tmp_path):
    path = logfiles.write_bag(tmp_path / "a.bag", seconds=1)
    path.write_bytes(path.read_bytes()[:9000])
    run("telemetry", path).refused("a.bag", "rosbag reindex")


@pytest.mark.parametrize("name", ["sqlite", "mcap"])
def test_a_ros2_bags_own_file_is_read_without_its_folder(tmp_path, name):
    folder = logfiles.write_bag(tmp_path / name)
    (folder / "metadata.yaml").unlink()
    check_moment(read_telemetry(next(folder.iterdir())), UNIX_S, 2)


def test_an_estimators_position_is_not_the_receivers(tmp_path):
    telemetry = read_telemetry(logfiles.write_bag(tmp_path / "a.bag", seconds=1, raw=False))
    assert not telemetry.has_position
    assert "global_position/global" in telemetry.warnings[0]


def test_px4s_own_messages_in_a_bag(tmp_path):
    with BagWriter(tmp_path / "px4") as bag:
        bag.define("px4_msgs/VehicleAttitude", "uint64 timestamp\nfloat32[4] q")
        bag.define("px4_msgs/SensorGps", "float64 latitude_deg\nfloat64 longitude_deg\nuint8 fix_type")
        bag.define("px4_msgs/VehicleLocalPosition", "float32 z\nbool z_valid")
        for state in logfiles.flight(1):
            turn = np.array(quaternion(state.heading, PITCH_DEG, ROLL_DEG), np.float32)
            bag.add("/fmu/out/vehicle_attitude", state.unix_us, bag.make("px4_msgs/VehicleAttitude", 0, turn))
            bag.add("/fmu/out/gps", state.unix_us, bag.make("px4_msgs/SensorGps", state.lat, state.lon, 3))
            bag.add(
                "/fmu/out/local", state.unix_us, bag.make("px4_msgs/VehicleLocalPosition", -state.above_takeoff, True)
            )
    check_moment(read_telemetry(tmp_path / "px4"), UNIX_S, 0.75)


@pytest.mark.parametrize(("name", "module"), [("a.ulg", "pyulog"), ("a.bag", "rosbags.highlevel")])
def test_a_missing_library_names_the_extra(run, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    run("telemetry", name).refused("navmatch[logs]")


@given(st.floats(0, 360), st.floats(-90, 90) | st.just(-90), st.floats(-180, 180))
def test_euler_angles_give_the_quaternions_rotation_back(yaw_deg, pitch_deg, roll_deg):
    angles = euler_deg(np.array([quaternion(yaw_deg, pitch_deg, roll_deg)], np.float32))
    np.testing.assert_allclose(rotation(*np.ravel(angles)), rotation(yaw_deg, pitch_deg, roll_deg), atol=4e-3)


def test_a_damaged_time_costs_only_its_own_message():
    assert in_order(np.array([1, 2, 9e5, 3, 0, 4, np.nan, 4, 1e300, 5])).tolist() == [0, 1, 3, 5, 7, 9]


def test_the_command_shows_what_was_understood(run, tmp_path):
    path = logfiles.write_dataflash(tmp_path / "a.bin")
    shown = run("telemetry", path)
    assert (shown.status, shown.err) == (0, "")
    assert "ArduPilot log, 30 samples from 100.000 s to 102.900 s, starting at 2026-05-01 10:00:00 UTC" in shown.out
    assert ["above_takeoff", "m", "30", "50.00", "50.00", "50.29"] in [line.split() for line in shown.out.splitlines()]
    samples = run("telemetry", path, "--json").json
    assert (len(samples), samples[0]["lat"], samples[0]["heading"]) == (30, None, 355)
    assert [samples[20][name] for name in ("time", "lat", "lon", "heading")] == pytest.approx(
        [102, -35.4998, 149.25, 3]
    )


def test_the_commands_samples_are_a_table_that_reads_back(run, tmp_path):
    samples = run("telemetry", logfiles.write_ulog(tmp_path / "a.ulg", extras=True), "--json").json
    rows = [samples[0], *(["" if value is None else value for value in sample.values()] for sample in samples)]
    (tmp_path / "a.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    again = run("telemetry", tmp_path / "a.csv", "--json")
    assert (again.json, again.err) == (samples, "")
