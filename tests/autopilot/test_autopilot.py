"""The public object and the command, over a real port of this computer."""

import socket
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from navmatch import Autopilot, Camera, InputError, Prior
from navmatch.autopilot import link
from navmatch.autopilot.autopilot import takeoff_altitude_m
from navmatch.autopilot.ports import Port
from navmatch.cli import main
from navmatch.core.clock import now_s
from navmatch.simulation.autopilot import served

CAMERA = Camera.from_hfov((640, 480), 70)


def wait_for(condition):
    for _ in range(1500):
        if found := condition():
            return found
        time.sleep(0.02)
    pytest.fail("it never happened")


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """These run in real time, and must pass on a busy computer."""
    monkeypatch.setattr(link, "HEARTBEAT_WAIT_S", 30)


def test_an_autopilot_is_an_output_and_a_source_and_is_told_of_the_end(bench):
    flight = bench("ardupilot", gnss=lambda t: True)
    mock = flight.mock
    with served(mock) as address, Autopilot(address, camera=CAMERA) as autopilot:
        assert wait_for(lambda: autopilot.gnss_at(now_s())).sigma_m == 1.5
        assert wait_for(lambda: autopilot.prior_at(now_s()).above_takeoff_m) > 100

        def is_fed():
            autopilot.give(flight.point_at(mock.now_s), mock.boot_unix_s + mock.now_s)
            return mock.rules.measurements

        wait_for(is_fed)
    autopilot.close()
    assert mock.all("GPS_INPUT")[-1].fix_type == 1
    assert "positions sent to ArduPilot 4.6.3 as GPS_INPUT" in autopilot.summary().text


@pytest.mark.parametrize(
    ("address", "kind", "camera", "message"),
    [
        ("udpout:127.0.0.1:9", "px4", None, "--camera or --hfov"),
        ("udpout:127.0.0.1:9", "nmea", CAMERA, "use one of auto, ardupilot, px4, vision"),
        ("127.0.0.1", "px4", CAMERA, "not an address"),
        ("udpout:127.0.0.1:99999", "px4", CAMERA, "at most 65535"),
        ("/dev/navmatch-absent,57600", "px4", CAMERA, "cannot be opened"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_sent(address, kind, camera, message):
    with pytest.raises(InputError, match=message):
        Autopilot(address, kind, camera=camera)


@pytest.mark.parametrize(
    ("datum", "start", "altitude_m"),
    [
        (None, Prior(takeoff_elevation_m=300), 300),
        ("ellipsoid", Prior(takeoff_elevation_m=300), None),
        ("sea level", Prior(lat=47, lon=8, radius_m=5), 412),
        ("sea level", Prior(lat=47, lon=8), None),
        ("unknown", Prior(lat=47, lon=8, radius_m=5), None),
    ],
)
def test_the_take_off_altitude_is_above_sea_level_or_unknown(datum, start, altitude_m):
    terrain = datum and SimpleNamespace(datum=datum, heights_m=lambda lon_lat: np.array([412.0]))
    assert takeoff_altitude_m(start, terrain) == altitude_m


def test_the_preflight_command(bench, capsys):
    with served(bench("ardupilot", parameters={"GPS2_TYPE": 0}).mock) as address:
        assert main(["preflight", address]) == 1
    printed = capsys.readouterr().out
    assert "ArduPilot 4.6.3" in printed and "Set GPS2_TYPE to 14" in printed and printed.endswith("Not ready.\n")


def test_a_lost_link_is_opened_again():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        closing(Port(f"tcp:127.0.0.1:{server.getsockname()[1]}")) as port,
    ):
        server.accept()[0].close()
        for _ in range(4):
            port.read(0.01)
            port.write(b"lost")
        server.settimeout(10)
        with server.accept()[0] as again:
            again.sendall(b"back")
            assert wait_for(lambda: port.read(0.01)) == b"back"
