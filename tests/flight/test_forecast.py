from dataclasses import replace

import pytest

from navmatch import Camera, Prior
from navmatch.locate import forecast
from navmatch.locate.footprint import Footprint


@pytest.fixture
def info(run, world, monkeypatch):
    monkeypatch.setattr(forecast, "SETTINGS", replace(forecast.SETTINGS, places=4))
    return lambda *options, path=world.path: run("map", "info", path, "--threads", 1, *options)


def test_a_footprint():
    camera = Camera.from_hfov((400, 100), 90)
    down = Footprint.of(camera, Prior())
    assert (down.span, down.ahead, down.right, down.tilt_deg) == pytest.approx((1, 0, 0, 0), abs=0.01)  # 2 by 0.5
    ahead = Footprint.of(replace(camera, mount_deg=(90, 30, 0)), Prior())
    assert (ahead.ahead, ahead.tilt_deg) == pytest.approx((0.627, 30), abs=0.01)  # between tan(16) and tan(44)


def test_tall_things_spoil_a_low_flight_that_flat_ground_allows(info):
    found = info("--height", 40, "--hfov", 70, "--gimbal-pitch", -45, "--relief", 25, "--json").json[0]["forecast"]
    assert found["flat_share"] >= 0.75
    assert found["share"] <= 0.25
    assert found["outlook"] == "poor"


def test_the_tracker_is_expected_to_overcome_relief_from_well_above_it():
    outlooks = [forecast.outlook(flat, 0.2, height_m, 10) for flat, height_m in ((1, 50), (1, 20), (0.3, 50))]
    assert outlooks == ["fair", "poor", "poor"]


def test_a_flight_too_low_for_the_map_is_told_how_high_to_fly(info):
    printed = info("--height", 8, "--hfov", 90, "--size", "800x800", "--relief", 0).out
    assert "16 m a side, which is 32 map pixels" in printed
    assert "poor: " in printed
    assert "fly at least 24 m up" in printed


def test_a_good_forecast_and_a_bare_map(info, raster, scene):
    flight = "--height", 120, "--hfov", 60, "--relief", 0
    assert "good: " in info(*flight).out
    assert "poor: " in info(*flight, path=raster("bare.tif", 0 * scene[..., 0] + 90)).out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--height", 100], "--camera or --hfov"),
        (["--hfov", 70], "needs --height"),
        (["--height", 100, "--hfov", 70, "--span", 50], "not both"),
        (["--height", 100, "--hfov", 70, "--gimbal-pitch", -10], "80 degrees from straight down"),
    ],
)
def test_refusals(info, options, words):
    info(*options).refused(words)
