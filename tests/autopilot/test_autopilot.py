"""A mock autopilot on loopback, which decodes with pymavlink."""

import math
import socket
import threading
import time
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timezone

import numpy as np
import pynmea2
import pytest
from pymavlink.dialects.v20 import common as mavlink

from navmatch import Fix, Prior, TrackPoint
from navmatch.autopilot import feed as feeds
from navmatch.autopilot.feed import Feed, Report
from navmatch.autopilot.link import Link
from navmatch.autopilot.messages import MESSAGES, mavlink_feed
from navmatch.autopilot.nmea import NmeaFeed, sentences
from navmatch.autopilot.ports import Port
from navmatch.tracking.filter import Estimate

NOON_S = datetime(2026, 1, 4, 12, tzinfo=timezone.utc).timestamp()  # a Sunday, in GPS week 2400
REPORT = Report(NOON_S, NOON_S + 0.08, -33.5, 151.25, 4.0, (3.0, 4.0), 0.5, 270.0, 1.0, 2.0, 120.0, None, 2)


def wait_for(condition):
    for _ in range(1000):
        if found := condition():
            return found
        time.sleep(0.02)
    pytest.fail("it never happened")


class Autopilot:
    def __init__(self):
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(0.05)
        self.address, self.peer, self.raw, self.received, self.open = (
            f"udpout:127.0.0.1:{self.socket.getsockname()[1]}",
            None,
            b"",
            [],
            True,
        )
        self.thread = threading.Thread(target=self.listen)
        self.thread.start()

    def listen(self):
        parser = mavlink.MAVLink(None)
        parser.robust_parsing = True
        while self.open:
            try:
                content, self.peer = self.socket.recvfrom(4096)
            except TimeoutError:
                continue
            self.raw += content
            self.received += parser.parse_buffer(content) or []

    def say(self, name, *values, component=1):
        codec = mavlink.MAVLink(None, 7, component)
        self.socket.sendto(getattr(codec, f"{name}_encode")(*values).pack(codec), wait_for(lambda: self.peer))

    def all(self, kind):
        return [message for message in self.received if message.get_type() == kind]

    def close(self):
        self.open = False
        self.thread.join()
        self.socket.close()


@pytest.fixture
def autopilot():
    with closing(Autopilot()) as mock:
        yield mock


@pytest.fixture
def link(autopilot):
    with closing(Link(autopilot.address, wants_telemetry=True, wants_origin=True)) as opened:
        autopilot.say("heartbeat", mavlink.MAV_TYPE_GIMBAL, mavlink.MAV_AUTOPILOT_GENERIC, 0, 0, 4, component=154)
        autopilot.say("heartbeat", mavlink.MAV_TYPE_QUADROTOR, mavlink.MAV_AUTOPILOT_PX4, 0, 0, 4)
        wait_for(lambda: opened.autopilot)
        yield opened


def delivered(autopilot, link, name, kind):
    link.send(MESSAGES[name](REPORT, link))
    (message,) = wait_for(lambda: autopilot.all(kind))
    assert (message.get_srcSystem(), message.get_srcComponent()) == (7, 191)
    return message


def fixed_point(time_s=0.0):
    fix = Fix(
        lat=47.0,
        lon=8.0,
        cov_en_m2=((10, 0), (0, 10)),
        homography=(),
        map_file="",
        matches=0,
        inliers=0,
        correspondences=None,
    )
    estimate = Estimate(time_s, np.array([8.0, 47.0]), np.array([0, 10.0]), np.eye(4), 4)
    return TrackPoint(time_s=time_s, state="fixed", map_error_m=3, heading_deg=0, since_fix_s=0, fix=fix).placed(
        estimate
    )


def test_global_position_sensor(autopilot, link):
    message = delivered(autopilot, link, "px4", "GLOBAL_POSITION_SENSOR")
    assert (message.id, message.source, message.lat, message.lon, message.eph) == (1, 2, -335_000_000, 1_512_500_000, 4)
    assert (message.time_usec, message.processing_time) == pytest.approx((NOON_S * 1e6 + 80_000, 80_000), abs=1)
    assert math.isnan(message.alt) and math.isnan(message.alt_ellipsoid)


def test_gps_input(autopilot, link):
    message = delivered(autopilot, link, "ardupilot", "GPS_INPUT")
    assert (message.time_week, message.time_week_ms) == (2400, 12 * 3_600_000 + 18_000)
    assert (message.lat, message.vn, message.ve, message.horiz_accuracy, message.yaw) == (-335_000_000, 4, 3, 4, 0)
    assert message.ignore_flags == 1 + 4 + 16 + 128


def test_vision_position_waits_for_the_origin(autopilot, link):
    assert MESSAGES["vision"](REPORT, link) is None
    autopilot.say("gps_global_origin", -335_010_000, 1_512_510_000, 0)
    wait_for(lambda: link.origin_lon_lat is not None)
    message = delivered(autopilot, link, "vision", "VISION_POSITION_ESTIMATE")
    assert (message.x, message.y, message.z, message.yaw) == pytest.approx((110.9, -92.9, -120, -math.pi / 2), abs=0.1)
    assert ([message.covariance[index] for index in (0, 6, 11)], message.reset_counter) == ([16, 16, 16], 2)


def test_the_external_position_command_and_its_answer(autopilot, link):
    message = delivered(autopilot, link, "external", "COMMAND_INT")
    assert (message.command, message.target_component, message.x, message.y) == (43003, 1, -335_000_000, 1_512_500_000)
    assert (message.param1, message.param2, message.param3) == pytest.approx(((NOON_S + 0.08) % 250, 0.08, 4), abs=1e-3)
    autopilot.say("command_ack", 43003, mavlink.MAV_RESULT_DENIED)
    assert wait_for(lambda: link.refusals) == {"MAV_RESULT_DENIED": 1}


def test_timesync_is_answered_with_our_clock(autopilot, link, monkeypatch):
    monkeypatch.setattr("navmatch.autopilot.link.now_s", lambda: 500.0)
    autopilot.say("timesync", 0, 123)
    (answer,) = wait_for(lambda: autopilot.all("TIMESYNC"))
    assert (answer.tc1, answer.ts1) == (500 * 10**9, 123)


def test_attitude_is_the_autopilots_at_the_moment_of_exposure(autopilot, link, monkeypatch):
    asked = wait_for(lambda: [each for each in autopilot.all("COMMAND_LONG") if each.command == 511])
    assert (asked[0].param1, asked[0].param2) == (30, 20_000)
    monkeypatch.setattr("navmatch.autopilot.link.now_s", lambda: 500.2)
    autopilot.say("attitude", 1100, 1, 1, 1, 0, 0, 0, component=154)
    autopilot.say("attitude", 1000, 0, 0, math.radians(170), 0, 0, 0)
    autopilot.say("attitude", 1200, 0.2, 0, math.radians(-170), 0, 0, 0)
    wait_for(lambda: link.at(500.2).get("roll_deg", 0) > 11)
    assert link.at(500.15) == pytest.approx(
        {"heading_deg": -175, "pitch_deg": 0, "roll_deg": math.degrees(0.15)}, abs=0.01
    )
    assert link.at(503) == {}


def test_a_fix_is_sent_once_and_never_late_coasting_or_lost(monkeypatch):
    monkeypatch.setattr(feeds, "now_s", lambda: 100.0)
    reports = []
    feed = Feed(lambda report: reports.append(report) or True, steady=False)
    feed.give(fixed_point(), 99.9)
    feed.give(replace(fixed_point(), state="coasting", fix=None), 99.95)
    feed.give(TrackPoint(time_s=0, state="lost"), 99.96)
    feed.give(fixed_point(), 99.7)
    assert (feed.counts, reports[0].time_s) == ({"sent": 1, "late": 1}, 99.9)
    assert reports[0].sigma_m ** 2 / (5 * 5) >= 3**2  # five seconds of them, averaged, are no surer than the map


@pytest.mark.parametrize(("telemetry", "least_m"), [(Prior(roll_deg=0, pitch_deg=20), 43), (Prior(), 16)])
def test_the_ground_under_a_tilted_frame_is_not_passed_off_as_the_aircraft(telemetry, least_m):
    point, reports = fixed_point(), []
    point = replace(point, fix=replace(point.fix, gsd_m=0.2))
    feed = Feed(lambda report: reports.append(report) or True, steady=False, averaging_s=0)
    feed.give(point, feeds.now_s() + 60, feeds.aside_m(point, 600, telemetry))
    assert least_m < reports[0].sigma_m < least_m + 2


def test_a_steady_feed_predicts_at_5_hz_for_one_second(monkeypatch):
    clock, reports = [100.0], []
    monkeypatch.setattr(feeds, "now_s", lambda: clock[0])
    monkeypatch.setattr(threading.Thread, "start", lambda self: None)
    feed = Feed(lambda report: reports.append(report) or True, steady=True)
    feed.give(fixed_point(), 99.9)
    monkeypatch.setattr(feed._closed, "wait", lambda seconds: clock.append(clock.pop() + seconds) or clock[0] > 103)
    feed._keep_sending()
    assert [report.time_s for report in reports] == pytest.approx(
        [99.8, 100, 100.2, 100.4, 100.6]
    )  # as old as ArduPilot takes it to be
    assert (reports[-1].lat - 47) * 111_170 == pytest.approx(7, abs=0.01)
    assert reports[-1].sigma_m > reports[0].sigma_m


def test_the_steady_feeds_reach_their_ports(autopilot, link):
    with closing(mavlink_feed(link, "ardupilot")) as first, closing(NmeaFeed(autopilot.address)) as second:
        wait_for(
            lambda: (
                [feed.give(fixed_point(), feeds.now_s()) for feed in (first, second)]
                and b"$GPGST" in autopilot.raw
                and autopilot.all("GPS_INPUT")
            )
        )


def test_nmea_sentences():
    gga, rmc, gst = (
        pynmea2.parse(line, check=True) for line in sentences(replace(REPORT, lon=-7.99999999999)).decode().split()
    )
    assert (gga.latitude, gga.lon, gga.lon_dir, gga.gps_qual) == (-33.5, "00800.00000", "W", 1)
    assert (rmc.datetime.timestamp(), rmc.spd_over_grnd, rmc.true_course, gst.std_dev_latitude) == (
        NOON_S,
        9.72,
        36.9,
        4,
    )


def test_a_lost_link_is_opened_again():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        closing(Port(f"tcp:127.0.0.1:{server.getsockname()[1]}")) as port,
    ):
        server.accept()[0].close()
        for _ in range(4):
            port.read()
            port.write(b"lost")
        server.settimeout(10)
        with server.accept()[0] as again:
            again.sendall(b"back")
            assert wait_for(port.read) == b"back"
