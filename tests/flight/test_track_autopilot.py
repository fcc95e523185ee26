"""`track --autopilot`, against the mock on loopback. Nothing here depends on how quick the computer is."""

import time

import click
import pytest

from navmatch import Autopilot, Prior, now_s
from navmatch.autopilot import link
from navmatch.flight.pacing import Pacer
from navmatch.simulation.autopilot import MockAutopilot, served
from navmatch.simulation.gates import Truth


@pytest.fixture
def mock(recording, monkeypatch):
    monkeypatch.setattr(link, "HEARTBEAT_WAIT_S", 30)
    monkeypatch.setattr(Pacer, "wait_for", lambda self, time_s: now_s())
    lon, lat = recording.lon_lat(-1)
    truth = Truth(lat=lat, lon=lon, above_takeoff_m=100, velocity_en_m_s=(0, 0), heading_deg=88, gnss_error_en_m=None)
    return MockAutopilot("ardupilot", lambda time_s: truth, {"GPS1_TYPE": 14})


@pytest.fixture
def feed(run, world, recording, mock):
    def track(*more):
        with served(mock) as address:
            return run("track", "frames", world.path, "--threads", 1, "--link", address, *more)

    return track


def positions(mock):
    return [message for message in mock.all("GPS_INPUT") if message.fix_type >= 3]


def test_the_track_reaches_the_autopilot(feed, mock, recording, monkeypatch):
    give = Autopilot.give

    def only_the_last(self, point, exposed_s):
        for _ in range(3000 if point.time_s == 2.25 else 0):
            give(self, point, now_s())
            time.sleep(0.01)
            if positions(mock):
                return

    monkeypatch.setattr(Autopilot, "give", only_the_last)
    known = "--telemetry", "log.csv", "--camera", "camera.json", "--gps-until", 0.5, "--takeoff-elevation", 40
    outcome = feed("--autopilot", "auto", *known)
    assert "positions sent to ArduPilot" in outcome.err
    sent = positions(mock)[0]
    assert recording.miss_m({"lat": sent.lat / 1e7, "lon": sent.lon / 1e7}) < 12
    assert sent.ve == pytest.approx(12, abs=3)


def test_a_flight_that_sent_nothing_fails_and_the_link_is_its_telemetry(feed, given, monkeypatch):
    monkeypatch.setattr(Autopilot, "prior_at", lambda self, time_s: Prior(heading_deg=123))
    outcome = feed("--autopilot", "ardupilot", "--camera", "camera.json", "--fps", 4)
    assert outcome.status == 1
    assert "no position" in outcome.err
    assert given[-1]["prior"].heading_deg == 123
    assert given[-1]["background"]


def test_a_full_disk_under_standard_output_does_not_end_the_feed(feed, given, monkeypatch):
    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(click, "echo", full)
    outcome = feed("--autopilot", "ardupilot", "--camera", "camera.json", "--fps", 4)
    assert (outcome.status, len(given)) == (2, 10)
    assert outcome.err.count("standard output: no space left on device; navigation goes on") == 1


def test_refusals(feed):
    feed("--autopilot", "auto", "--fps", 4).refused("--camera or --hfov")
    feed("--autopilot", "px4", "--camera", "camera.json", "--fps", 4).refused("ArduPilot")
