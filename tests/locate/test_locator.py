import json
import math
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from rasterio import Affine
from rasterio.transform import from_origin

import navmatch
from navmatch import Locator, Prior, Reason
from navmatch.core.geometry import apply

PRIOR = Prior(heading_deg=45, gsd_m=0.42)
BOTH = pytest.mark.parametrize("method", ["sift", "dense"])
GRIDS = {
    "grid north off true north": ("EPSG:32633", from_origin(340_000, 6_650_000, 0.5, 0.5)),
    "southern hemisphere": ("EPSG:32756", from_origin(330_000, 6_250_000, 0.5, 0.5)),
    "mercator at 60 north": ("EPSG:3857", from_origin(1_000_000, 8_400_000, 1, 1)),
    "degrees": ("EPSG:4326", from_origin(8, 50, 6e-6, 5e-6)),
    "feet": ("EPSG:2263", from_origin(1_000_000, 200_000, 1.6, 1.6)),
    "polar": ("EPSG:3031", from_origin(300_000, 400_000, 0.5, 0.5)),
    "rotated": ("EPSG:32632", from_origin(500_000, 5_000_000, 0.5, 0.5) * Affine.rotation(33)),
    "south up": ("EPSG:32632", Affine(0.5, 0, 500_000, 0, 0.5, 5_000_000)),
    "antimeridian in degrees": ("EPSG:4326", from_origin(179.9985, -17, 4.7e-6, 4.5e-6)),
    "antimeridian in metres": ("EPSG:32760", from_origin(819_290, 8_118_200, 0.5, 0.5)),
}


def noise(seed=0, shape=(240, 288)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


@BOTH
@pytest.mark.parametrize("grid", GRIDS)
def test_position_heading_and_scale_are_true_on_any_grid(world_on, grid, method):
    world = world_on(*GRIDS[grid])
    lon, lat = world.lon_lat(380, 350)
    with navmatch.open_map(world.path) as reference:
        prior = Prior(heading_deg=45, gsd_m=0.42, lat=lat, lon=lon, radius_m=60)
        fix = Locator(reference, method).locate(world.visible(), prior=prior)
    assert world.miss_m(fix) < 0.125  # a quarter of a pixel
    assert -180 <= fix.lon <= 180
    assert fix.heading_deg == pytest.approx(40, abs=0.2)
    assert fix.gsd_m == pytest.approx(0.4, rel=0.004)
    corners = np.array([[0, 0], [287, 239]])
    true = apply(world.homography(400, 330, 40, 0.4, (288, 240)), corners)
    assert apply(np.array(fix.homography), corners) == pytest.approx(true, abs=0.7)


@BOTH
@pytest.mark.parametrize(("heading_deg", "gsd_m"), [(0, 0.5), (137, 0.25), (260, 0.8)])
def test_no_prior_is_needed(world, reference, method, heading_deg, gsd_m):
    fix = Locator(reference, method).locate(world.visible(400, 330, heading_deg, gsd_m))
    assert world.miss_m(fix) < 0.6
    assert abs((fix.heading_deg - heading_deg + 180) % 360 - 180) < 1


@BOTH
def test_a_dark_frame_is_fused_with_16_bit_infrared(world, reference, method):
    bands, rng = world.frame(), np.random.default_rng(0)
    dark = np.clip(8 + 0.01 * bands[..., :3] + rng.normal(0, 4, (240, 288, 3)), 0, 255).astype(np.uint8)
    counts = 7400 + 3 * bands[..., 3].astype(np.uint16)
    counts[5, 7], counts[100, 200] = 65535, 0
    fix = Locator(reference, method).locate(dark, counts, PRIOR)
    assert world.miss_m(fix) < 0.6
    assert fix.fusion == "resnet34-nav"
    assert 0 < fix.timing_ms.fusion < fix.timing_ms.total


def test_reversed_contrast_and_speckle_match(world, reference):
    speckle = np.random.default_rng(1).gamma(4, 1 / 4, (240, 288))
    assert world.miss_m(Locator(reference).locate((255 - world.frame()[..., 3]) * speckle, prior=PRIOR)) < 1


@pytest.mark.parametrize("fault", ["flat", "noise", "another place"])
def test_a_bad_infrared_frame_costs_nothing(world, reference, fault):
    infrared = {"flat": np.zeros((240, 288)), "noise": noise(), "another place": world.frame(200, 220)[..., 3]}[fault]
    assert world.miss_m(Locator(reference).locate(world.visible(), infrared, PRIOR)) < 0.6


def test_a_dead_visible_camera_costs_nothing(world, reference):
    assert (
        world.miss_m(Locator(reference).locate(np.zeros((240, 288, 3), np.uint8), world.frame()[..., 3], PRIOR)) < 0.6
    )


@BOTH
def test_a_pair_out_of_register_gives_the_visible_frames_centre(world, reference, method):
    infrared = world.frame(414, 322, 42, 0.36)[..., 3]
    assert world.miss_m(Locator(reference, method).locate(world.visible(), infrared, PRIOR)) < 0.6


@pytest.mark.parametrize("method", ["sift", "auto"])
@pytest.mark.parametrize(
    "frame", [np.zeros((240, 288), np.uint8), np.full((240, 288, 3), 255, np.uint8), noise(), np.full((64, 64), np.nan)]
)
def test_a_frame_of_nothing_is_refused(reference, method, frame):
    result = Locator(reference, method).locate(frame, prior=PRIOR)
    assert not result
    assert result.reason == Reason.NO_TEXTURE
    assert set(result.to_dict()) == {"fix", "reason", "message", "timing_ms"}


def test_texture_too_fine_for_the_usual_size_is_still_texture(raster):
    grain = cv2.GaussianBlur(np.float32(noise(shape=(640, 640))), (0, 0), 1.2)
    with navmatch.open_map(raster("grain.tif", grain)) as reference:
        assert Locator(reference, "sift").locate(grain[60:572, 60:572], prior=Prior(heading_deg=357.5, gsd_m=0.5))


@BOTH
def test_another_place_and_a_mirrored_frame_are_refused(world, reference, other_scene, method):
    locator = Locator(reference, method)
    assert locator.locate(other_scene[100:340, 200:488, :3], prior=PRIOR).reason == Reason.NOT_ON_MAP
    assert not locator.locate(world.visible()[:, ::-1], prior=PRIOR)


@BOTH
def test_a_place_that_is_on_the_map_twice_needs_a_position_prior(raster, scene, world, method):
    with navmatch.open_map(raster("twice.tif", np.tile(scene[100:500, 200:584, :3], (1, 2, 1)))) as reference:
        locator, frame = Locator(reference, method), world.later[180:420, 270:510, :3]
        assert not locator.locate(frame, prior=Prior(heading_deg=0, gsd_m=0.5))
        lon, lat = world.lon_lat(570, 200)
        fix = locator.locate(frame, prior=Prior(heading_deg=0, gsd_m=0.5, lat=lat, lon=lon, radius_m=40))
    assert world.miss_m(fix, 573.5, 199.5) < 0.6


@BOTH
def test_one_straight_road_is_refused(raster, method):
    rng = np.random.default_rng(2)
    road = np.where(np.abs(np.arange(600) - 300) < 6, 200, 90)
    ground, frame = (
        np.uint8(road[part] + rng.normal(0, 2, (side, side)))
        for part, side in ((slice(None), 600), (slice(180, 420), 240))
    )
    with navmatch.open_map(raster("road.tif", ground)) as reference:
        assert not Locator(reference, method).locate(frame, prior=Prior(heading_deg=0, gsd_m=0.5))


@BOTH
def test_captions_and_borders_do_no_harm(world, reference, method):
    frame = world.visible().copy()
    frame[:24], frame[-24:] = 0, 0
    cv2.putText(frame, "REC 12:04:31 ALT 120", (8, 56), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    assert world.miss_m(Locator(reference, method).locate(frame, prior=PRIOR)) < 0.6


@BOTH
def test_masked_pixels_count_for_nothing(world, reference, method):
    frame, mask = world.frame(size=(360, 300)), np.zeros((300, 360), np.uint8)
    frame[:, :216], mask[:, :216] = world.frame(220, 240, size=(360, 300))[:, :216], 1
    locator = Locator(reference, method)
    fix = locator.locate(frame[..., :3], frame[..., 3], PRIOR, mask)
    assert world.miss_m(fix) < 1
    frame[:, :216] = 255 - frame[:, :216]
    assert locator.locate(frame[..., :3], frame[..., 3], PRIOR, mask).homography == fix.homography


def test_a_refusal_names_a_mask_that_hides_most_of_the_frame(world, reference):
    assert "mask hides 100%" in Locator(reference).locate(world.visible(), mask=np.ones((24, 29))).message


@pytest.mark.parametrize(("size", "x"), [((480, 110), 400), ((288, 240), 20)])
def test_a_strip_and_a_frame_over_the_edge(world, reference, size, x):
    assert world.miss_m(Locator(reference).locate(world.visible(x, size=size), prior=PRIOR), x) < 1


@BOTH
@pytest.mark.parametrize(
    ("prior", "named"),
    [
        (PRIOR, ()),
        (Prior(heading_deg=222, gsd_m=0.4), ("heading",)),
        (Prior(heading_deg=64, gsd_m=0.5), ("heading", "scale")),
    ],
)
def test_a_wrong_prior_is_survived_and_named(world, reference, method, prior, named):
    fix = Locator(reference, method).locate(world.visible(), prior=prior)
    assert world.miss_m(fix) < 0.6
    assert fix.contradicted_priors == named


def test_everything_is_swept_only_on_request(world, reference):
    prior = Prior(heading_deg=130, gsd_m=0.4)
    assert not Locator(reference).locate(world.visible(), prior=prior)
    assert Locator(reference, exhaustive=True).locate(world.visible(), prior=prior).contradicted_priors == ("heading",)


@BOTH
@pytest.mark.parametrize(("radius_m", "found"), [(48, False), (52, True)])
def test_a_fix_never_leaves_the_radius(world, reference, method, radius_m, found):
    lon, lat = world.lon_lat(300, 330)
    prior = Prior(heading_deg=40, gsd_m=0.4, lat=lat, lon=lon, radius_m=radius_m)
    assert bool(Locator(reference, method, exhaustive=True).locate(world.visible(), prior=prior)) == found


def test_refusals_that_name_what_to_change(world, reference):
    lon, lat = world.lon_lat(400, 330)
    locator = Locator(reference)
    assert "swapped" in locator.locate(world.visible(), prior=Prior(lat=lon, lon=lat)).message
    assert "swapped" not in locator.locate(world.visible(), prior=Prior(lat=lat + 1, lon=lon)).message
    assert locator.locate(world.visible(), prior=Prior(gsd_m=0.01)).reason == Reason.MAP_TOO_COARSE
    assert locator.locate(world.visible(), deadline_ms=0.01).reason == Reason.OUT_OF_TIME


def test_a_diagnosis_names_a_wrong_position_and_blames_no_prior_for_another_place(world, reference, other_scene):
    lon, lat = world.lon_lat(100, 330)
    locator = Locator(reference, "dense")
    prior = Prior(heading_deg=40, gsd_m=0.4, lat=lat, lon=lon, radius_m=30)
    assert locator.locate(world.visible(), prior=prior).contradicted_priors == ()
    assert "150 m from it" in locator.locate(world.visible(), prior=prior, diagnose=True).message
    assert locator.locate(other_scene[100:340, 200:488, :3], prior=prior, diagnose=True).reason == Reason.NOT_ON_MAP


def test_a_wrong_scale_is_named_on_a_map_of_many_megapixels(raster, scene):
    large = cv2.resize(scene[..., :3], None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    with navmatch.open_map(raster("large.tif", large)) as reference:
        prior = Prior(heading_deg=0, gsd_m=6)
        refusal = Locator(reference, "dense").locate(scene[200:440, 300:588, :3], prior=prior, diagnose=True)
    assert "fits the map at 1.5 m a pixel" in refusal.message


def test_a_diagnosis_keeps_the_hint_that_latitude_and_longitude_are_swapped(world, reference):
    lon, lat = world.lon_lat(100, 330)
    refusal = Locator(reference).locate(world.visible(), prior=Prior(lat=lon, lon=lat), diagnose=True)
    assert "swapped" in refusal.message and refusal.contradicted_priors == ("position",)


def test_one_picture_given_as_both_frames_is_named_and_not_fused(world, reference, caplog):
    fix = Locator(reference, "dense").locate(world.visible(), world.visible(), PRIOR)
    assert (fix.fusion, fix.sensors) == (None, ("live",))
    assert "same pixels" in fix.notes[0]
    assert "same pixels" in caplog.text


def test_a_locator_without_its_camera_keeps_the_maps_error(world, reference):
    locator = Locator(reference, camera=navmatch.Camera.from_hfov((640, 200), 70), map_error_m=2)
    fix = locator.without_camera().locate(world.visible(), prior=PRIOR)
    assert (fix.camera, fix.map_error_m) == (None, 2)


def test_the_covariance_is_the_fits_plus_the_maps(world, reference):
    own, with_map = (Locator(reference, map_error_m=error).locate(world.visible(), prior=PRIOR) for error in (0, 2))
    assert 0.005 < own.sigma_m < 0.5
    assert np.subtract(with_map.cov_en_m2, own.cov_en_m2) == pytest.approx(4 * np.eye(2))


def test_a_map_without_georeferencing_gives_the_homography_alone(scene, tmp_path):
    cv2.imwrite(tmp_path / "plain.png", scene[..., :3])
    with navmatch.open_map(tmp_path / "plain.png") as reference:
        fix = Locator(reference).locate(scene[200:440, 300:588, :3])
        with pytest.raises(navmatch.InputError, match="no georeferencing"):
            Locator(reference).locate(scene[..., :3], prior=Prior(lat=1, lon=2))
    assert apply(np.array(fix.homography), np.array([143.5, 119.5])) == pytest.approx([443.5, 319.5], abs=0.2)
    record = json.loads(json.dumps(fix.to_dict()))
    assert [record[name] for name in ("lat", "lon", "heading_deg", "gsd_m", "cov_en_m2")] == [None] * 5


@pytest.mark.parametrize("turns", [1, 2])
def test_turning_and_enlarging_a_frame_moves_the_answer_as_it_must(world, reference, turns):
    frame = cv2.resize(np.rot90(world.visible(), turns), None, fx=8, fy=8, interpolation=cv2.INTER_CUBIC)
    fix = Locator(reference).locate(frame, prior=Prior(heading_deg=40 + 90 * turns, gsd_m=0.05))
    assert world.miss_m(fix) < 0.6
    assert (fix.heading_deg, fix.gsd_m) == pytest.approx((40 + 90 * turns, 0.05), rel=0.01)


def test_arrays_may_be_read_only_strided_or_of_any_type(world, reference):
    frame = np.asfortranarray(world.visible())
    frame.flags.writeable = False
    for image in (frame, frame[..., ::-1], frame.astype(">u2") * 200, frame / 255, frame[..., :1].astype(int)):
        assert world.miss_m(Locator(reference).locate(image, prior=PRIOR)) < 0.6


def test_threads_share_a_map(world):
    places = [(250 + 40 * index, 330) for index in range(6)]
    with navmatch.open_map(world.path) as reference, ThreadPoolExecutor(3) as pool:
        fixes = list(pool.map(lambda place: Locator(reference).locate(world.visible(*place), prior=PRIOR), places))
    assert all(world.miss_m(fix, *place) < 0.6 for fix, place in zip(fixes, places, strict=True))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("live.png",), "NumPy array"),
        ((np.zeros((3, 64, 64)),), "H x W"),
        ((np.zeros((8, 8)),), "at least 32"),
        ((np.broadcast_to(np.uint8(0), (40_000, 100)),), "limit"),
        ((np.zeros((64, 64)), np.zeros((64, 128))), "one view"),
    ],
)
def test_bad_arrays_are_named(reference, arguments, cause):
    with pytest.raises(navmatch.InputError, match=cause):
        Locator(reference).locate(*arguments)


@pytest.mark.parametrize(
    "values",
    [{"lat": 91, "lon": 0}, {"lat": 1}, {"radius_m": 5}, {"gsd_m": 0}, {"heading_deg": math.nan}, {"gsd_m": "1"}],
)
def test_bad_priors_are_refused(values):
    with pytest.raises(navmatch.InputError):
        Prior(**values)
