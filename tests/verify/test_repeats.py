import cv2
import numpy as np
import pytest

import navmatch
from navmatch import Locator, Prior, Reason
from navmatch.core.geometry import apply, centre
from navmatch.imagery.pixels import Picture, grey
from navmatch.matching.symmetry import symmetries
from navmatch.simulation.repeats import KINDS, make_repeating

BOTH = pytest.mark.parametrize("method", ["sift", "dense"])
NORTH_UP = {"heading_deg": 357.5, "gsd_m": 0.5}


@BOTH
@pytest.mark.parametrize("kind", KINDS)
def test_ground_that_repeats_gives_no_fix(raster, kind, method):
    mapped, later = (make_repeating(kind, (384, 384), 5, date, variation=0.1)[..., :3] for date in (0, 1))
    with navmatch.open_map(raster("map.tif", mapped)) as reference:
        result = Locator(reference, method).locate(later[90:250, 110:290], prior=Prior(**NORTH_UP))
    assert not result


@BOTH
def test_the_clearer_of_two_copies_does_not_win(raster, scene, world, method):
    block = scene[100:500, 200:584, :3]
    noise = np.random.default_rng(0).normal(0, 9, block.shape[:2])[..., None]
    duller = np.clip(cv2.GaussianBlur(block, (0, 0), 1.2) + noise, 1, 255).astype(np.uint8)
    frame = scene[180:420, 270:510, :3]
    lon, lat = world.lon_lat(570, 200)
    with navmatch.open_map(raster("twice.tif", np.hstack([block, duller]))) as reference:
        locator = Locator(reference, method)
        assert locator.locate(frame, prior=Prior(**NORTH_UP)).reason == Reason.AMBIGUOUS
        fix = locator.locate(frame, prior=Prior(**NORTH_UP, lat=lat, lon=lon, radius_m=40))
    assert world.miss_m(fix, 573.5, 199.5) < 0.6


@BOTH
def test_a_radius_decides_only_when_it_leaves_out_the_next_repeat(raster, scene, world, method):
    ground = np.tile(scene[200:264, 300:364, :3], (6, 6, 1))  # repeats every 32 m
    lon, lat = world.lon_lat(190, 190)
    with navmatch.open_map(raster("tiled.tif", ground)) as reference:
        locator = Locator(reference, method)
        near, far = (
            locator.locate(ground[96:288, 96:288], prior=Prior(**NORTH_UP, lat=lat, lon=lon, radius_m=radius_m))
            for radius_m in (12, 40)
        )
    assert world.miss_m(near, 191.5, 191.5) < 0.6
    assert far.reason == Reason.AMBIGUOUS


@BOTH
def test_a_place_that_looks_the_same_turned_round_needs_a_heading(raster, scene, world, method):
    half = scene[150:330, 220:580, :3]
    ground = np.vstack([half, half[::-1, ::-1]])
    lon, lat = world.lon_lat(180, 180)
    place = {"lat": lat, "lon": lon, "radius_m": 10, "gsd_m": 0.5}
    with navmatch.open_map(raster("symmetric.tif", ground)) as reference:
        locator = Locator(reference, method)
        assert locator.locate(ground[80:280, 80:280], prior=Prior(**place)).reason == Reason.AMBIGUOUS
        assert locator.locate(ground[80:280, 80:280], prior=Prior(**place, heading_deg=0))


def test_symmetries_are_the_shifts_and_turns_of_a_pattern(scene):
    tile = grey(scene[200:240, 300:330, :3])
    found = symmetries(Picture(np.tile(tile, (4, 5))), [0], 0.3)
    assert {tuple(each.moved_from_picture[:2, 2]) for each in found[:4]} == {(30, 0), (-30, 0), (0, 40), (0, -40)}
    quarter = grey(scene[200:270, 300:370, :3])
    pinwheel = np.block([[quarter, np.rot90(quarter, -1)], [np.rot90(quarter), np.rot90(quarter, 2)]])
    for turns, top_left_goes_to in ((1, (139, 0)), (2, (139, 139))):
        best = symmetries(Picture(pinwheel), [turns], 0.3)[0].moved_from_picture
        assert apply(best, np.array([(0, 0), centre((140, 140))])) == pytest.approx(
            np.array([top_left_goes_to, (69.5, 69.5)]), abs=1.6
        )
    assert not symmetries(Picture(grey(scene[200:347, 300:447, :3])), [0, 1, 2, 3], 0.3)


def test_repeating_scenes_follow_their_seed_and_date():
    first, again, later = (make_repeating("orchard", (96, 80), 1, date, margin_px=8) for date in (0, 0, 1))
    assert first.shape == (80, 96, 4)
    assert np.array_equal(first, again)
    assert 0.6 < np.corrcoef(first[..., 0].ravel(), later[..., 0].ravel())[0, 1] < 0.99
