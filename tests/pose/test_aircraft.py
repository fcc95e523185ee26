"""Frames are rendered here ray by ray, with SciPy's rotations and OpenCV's lens models."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from rasterio.transform import from_origin
from scipy.spatial.transform import Rotation

import navmatch
from navmatch import Camera, Locator, Prior
from navmatch.core.camera import gimbal_attitude
from navmatch.core.priors import gimbal_prior

MATRIX = np.array([[330, 0, 163], [0, 330, 117], [0, 0, 1.0]])
PINHOLE = Camera((320, 240), MATRIX)


def flat(x, y):
    return 0 * x


def hills(x, y):
    return 500 + 14 * np.sin(x / 70) * np.cos(y / 90) + 0.03 * x


def shot(world, camera, attitude, height_m=120, ground=flat, x=400, y=330):
    pixels = np.float64(np.dstack(np.mgrid[:240, :320][::-1]).reshape(-1, 1, 2))
    lens = cv2.fisheye if camera.fisheye else cv2
    right, back = lens.undistortPoints(pixels, MATRIX, np.array(camera.distortion or [0.0] * 4)).reshape(-1, 2).T
    turn = Rotation.from_euler("ZYX", attitude, degrees=True) * Rotation.from_euler(
        "ZYX", camera.mount_deg, degrees=True
    )
    north, east, down = turn.apply(np.column_stack([-back, right, np.ones(len(back))])).T
    px_from_m = world.homography(x, y, 0, 1, (1, 1))[:2, :2]
    altitude_m, points = ground(x, y) + height_m, np.array([x, y], float)[:, None]
    for _ in range(8):
        points = [[x], [y]] + px_from_m @ (np.array([east, -north]) / down * (altitude_m - ground(*points)))
    return cv2.remap(world.later[..., :3], *np.float32(points).reshape(2, 240, 320), cv2.INTER_CUBIC)


@pytest.mark.parametrize(
    "camera",
    [
        PINHOLE,
        Camera((320, 240), MATRIX, (-0.2, 0.05, 0.002, 0, 0)),
        Camera((320, 240), MATRIX, (0.03, 0, 0, 0), fisheye=True),
        Camera((320, 240), MATRIX, mount_deg=(90, -12, 0)),
    ],
)
def test_the_aircraft_is_found_under_tilt(world, reference, camera):
    prior = Prior(heading_deg=75, pitch_deg=18, roll_deg=-12, height_m=126)
    fix = Locator(reference, camera=camera).locate(shot(world, camera, (70, 18, -12)), prior=prior)
    assert world.miss_m(fix) > 15
    assert world.miss_m(fix.camera) < 1.5
    assert (fix.camera.heading_deg, fix.camera.height_m) == pytest.approx((70, 120), abs=0.8)


def test_positive_pitch_looks_ahead_and_positive_roll_left(world, reference):
    lon, lat = world.lon_lat(400, 330)
    prior = Prior(heading_deg=0, pitch_deg=15, roll_deg=15, height_m=120, lat=lat, lon=lon, radius_m=10)
    fix = Locator(reference, camera=PINHOLE).locate(shot(world, PINHOLE, (0, 15, 15)), prior=prior)
    assert fix.lat > fix.camera.lat + 2e-4
    assert fix.lon < fix.camera.lon - 2e-4


def test_a_wrong_attitude_is_overruled_and_named(world, reference):
    prior = Prior(heading_deg=70, pitch_deg=0, roll_deg=0, height_m=120)
    fix = Locator(reference, camera=PINHOLE).locate(shot(world, PINHOLE, (70, 10, 0)), prior=prior)
    assert "attitude" in fix.contradicted_priors
    assert world.miss_m(fix.camera) < 5


def test_an_elevation_model_in_degrees_with_holes(world, reference, raster):
    west, north = world.lon_lat(-100, -100)
    rows, columns = np.mgrid[:100, :100] + 0.5
    heights = np.float32(hills(*world.pixel(west + columns * 8e-5, north - rows * 4e-5)))
    heights[40:44, 50:54] = -9999
    lon, lat = world.lon_lat(400, 330)
    prior = Prior(
        heading_deg=70,
        pitch_deg=10,
        roll_deg=0,
        lat=lat,
        lon=lon,
        radius_m=30,
        above_takeoff_m=hills(400, 330) - 180,
        takeoff_elevation_m=300,
    )
    with navmatch.open_dem(raster("dem.tif", heights, "EPSG:4326", from_origin(west, north, 8e-5, 4e-5))) as dem:
        fix = Locator(reference, camera=PINHOLE, dem=dem).locate(
            shot(world, PINHOLE, (70, 10, 0), ground=hills), prior=prior
        )
    assert world.miss_m(fix.camera) < 1.5
    assert (fix.camera.height_m, fix.camera.altitude_m) == pytest.approx((120, hills(400, 330) + 120), abs=1.5)
    assert fix.camera.altitude_datum == "unknown"


def test_a_height_above_takeoff_alone_widens_the_search(world, reference):
    prior = Prior(heading_deg=70, pitch_deg=0, roll_deg=0, above_takeoff_m=85)
    fix = Locator(reference, camera=PINHOLE).locate(shot(world, PINHOLE, (70, 0, 0)), prior=prior)
    assert (fix.camera.height_m, fix.contradicted_priors) == (pytest.approx(120, abs=1), ())


def test_a_gimbal_that_looks_ahead_has_a_positive_pitch():
    assert gimbal_attitude(30, -70, 0) == pytest.approx((30, 20, 0), abs=1e-9)


def test_a_fisheye_that_sees_past_the_horizon(world, reference):
    camera = Camera((424, 400), np.array([[143, 0, 211.5], [0, 143, 199.5], [0, 0, 1]]), (0, 0, 0, 0), fisheye=True)
    offsets = np.dstack(np.mgrid[:400, :424][::-1]) - (211.5, 199.5)
    angles = np.linalg.norm(offsets, axis=2, keepdims=True) / 143
    ground_m = 60 * offsets / 143 / angles * np.tan(np.minimum(angles, 1.5))
    points = ground_m @ world.homography(400, 330, 70, 1, (1, 1))[:2, :2].T + (400, 330)
    frame = cv2.remap(world.later[..., :3], np.float32(points), None, cv2.INTER_CUBIC)
    fix = Locator(reference, camera=camera).locate(frame, prior=Prior(heading_deg=72, height_m=62))
    assert world.miss_m(fix.camera) < 1.5


def test_a_mount_is_not_added_to_a_gimbals_angles_nor_its_yaw_taken_for_the_airframes(world, reference):
    locator = Locator(reference, camera=Camera((320, 240), MATRIX, mount_deg=(0, 25, 0)))
    frame = shot(world, PINHOLE, (70, 25, 0))
    for logged_deg in (None, 200):
        fix = locator.locate(frame, prior=replace(gimbal_prior(70, -65, 0, logged_deg), height_m=120))
        assert world.miss_m(fix.camera) < 1.5
        assert (fix.camera.heading_deg, fix.camera.airframe_heading_deg) == (pytest.approx(70, abs=1), logged_deg)
    fixed = locator.locate(frame, prior=Prior(heading_deg=70, pitch_deg=0, roll_deg=0, height_m=120)).camera
    assert (fixed.gimballed, fixed.airframe_heading_deg) == (False, fixed.heading_deg)


@pytest.mark.parametrize("attitude", [(70, 10, 14), (70, 35, 0)])
def test_angles_that_nobody_gave_are_measured(world, reference, attitude):
    prior = Prior(pitch_deg=10, height_m=90) if attitude[2] else Prior()
    fix = Locator(reference, camera=PINHOLE, map_error_m=0).locate(shot(world, PINHOLE, attitude, 90), prior=prior)
    assert (fix.camera.pitch_deg, fix.camera.roll_deg) == pytest.approx(attitude[1:], abs=3)
    assert world.miss_m(fix.camera) < min(5, 2.5 * fix.camera.sigma_m)
    assert fix.contradicted_priors == ()


@pytest.mark.parametrize("pitch_deg", [40, 48])
def test_a_tilted_frame_with_no_camera_keeps_its_centre(world_on, pitch_deg):
    world = world_on("EPSG:32632", from_origin(500_000, 5_000_000, 0.5, 0.5))
    with navmatch.open_map(world.path) as reference:
        fix = Locator(reference, "sift", map_error_m=0).locate(shot(world, PINHOLE, (0, pitch_deg, 0), 70, y=520))
    north, _, down = Rotation.from_euler("Y", pitch_deg, degrees=True).apply([-2.5 / 330, -3.5 / 330, 1])
    assert world.miss_m(fix, 400 - 140 * 3.5 / 330 / down, 520 - 140 * north / down) < 0.6
    east_m2, north_m2 = np.diagonal(fix.error_budget.relief)
    assert north_m2 > 1 > 10 * east_m2


def test_each_covariance_is_its_budget_summed_once(world, reference):
    prior = Prior(heading_deg=90, pitch_deg=30, roll_deg=0, height_m=120)
    fix = Locator(reference, camera=PINHOLE).locate(shot(world, PINHOLE, (90, 30, 0)), prior=prior)
    for place in (fix.to_dict(), fix.to_dict()["camera"]):
        assert place["error_budget_m"]["map"] == fix.map_error_m == 5
        assert place["error_budget_m"]["relief"] > 0.5
        assert sum(np.square([*place["error_budget_m"].values()])) == pytest.approx(np.trace(place["cov_en_m2"]) / 2)


def test_terrain_that_misses_the_frame_is_named_once(world, reference, raster, caplog):
    path = raster("elsewhere.tif", np.full((9, 9), 300, np.float32), "EPSG:4326", from_origin(20, 40, 1e-3, 1e-3))
    prior = Prior(heading_deg=70, pitch_deg=0, roll_deg=0, height_m=120)
    with navmatch.open_dem(path) as dem:
        locator = Locator(reference, camera=PINHOLE, dem=dem)
        fixes = [locator.locate(shot(world, PINHOLE, (70, 0, 0)), prior=prior) for _ in range(2)]
    assert "elsewhere.tif: has no heights" in fixes[1].notes[0]
    assert caplog.text.count("elsewhere.tif") == 1
    assert (fixes[1].camera.altitude_m, fixes[1].camera.altitude_datum) == (None, None)


@pytest.mark.parametrize(
    ("stated", "name", "words"),
    [
        ({"height_m": 394}, "scale", ("height prior", "120 m", "feet")),
        ({"height_m": 620}, "scale", ("height prior", "sea level")),
        ({"height_m": None, "gsd_m": 0.01}, "scale", ("scale prior", "0.36")),
        ({"heading_deg": 160}, "heading", ("heading prior", "70 degrees")),
        ({"heading_deg": 1.22}, "heading", ("radians",)),
    ],
)
def test_the_prior_that_a_search_failed_by_is_named(world, reference, stated, name, words):
    prior = Prior(**{"heading_deg": 70, "pitch_deg": 0, "roll_deg": 0, "height_m": 120} | stated)
    refusal = Locator(reference, "dense", camera=PINHOLE).locate(
        shot(world, PINHOLE, (70, 0, 0)), prior=prior, diagnose=True
    )
    assert (refusal.reason, refusal.to_dict()["contradicted_priors"]) == ("outside_priors", (name,))
    assert all(word in refusal.message for word in words), refusal.message
