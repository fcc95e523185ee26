import cv2
import numpy as np
import pytest

import navmatch
from navmatch import Locator, Prior, Reason
from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, centre, jacobian, shift, turn_and_scale
from navmatch.imagery.pixels import Picture, grey
from navmatch.maps.picture import picture_map
from navmatch.matching.look_alikes import look_alikes, self_similarity
from navmatch.matching.search import Area, Proposal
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


def pinwheel(quarter):
    return np.block([[quarter, np.rot90(quarter, -1)], [np.rot90(quarter), np.rot90(quarter, 2)]])


def test_self_similarity_tells_shifts_from_turns(scene):
    turns = [0, 1, 2, 3]
    tiled = self_similarity(Picture(np.tile(grey(scene[200:240, 300:330, :3]), (4, 5))), turns)
    assert tiled[0] > 0.7 > 0.35 > max(tiled[1], tiled[2], tiled[3])
    turning = self_similarity(Picture(pinwheel(grey(scene[200:270, 300:370, :3]))), turns)
    assert min(turning[1], turning[2], turning[3]) > 0.55 > 0.2 > turning[0]


@pytest.mark.parametrize("turns", [0, 1, 2])
def test_look_alikes_are_the_patterns_other_places(scene, turns):
    ground = np.tile(pinwheel(grey(scene[200:230, 300:330, :3])), (7, 7))  # repeats every 60 px
    plane = picture_map(Picture(ground)).planes[0]
    found = Proposal(Area(plane, plane.sheet_box_m), None, None, 0, plane.plane_from_map @ shift(140, 160), 2.5)
    likest = look_alikes(Picture(ground[160:260, 140:280]), found, (140, 100), [turns], Clock())[0]
    middle = centre((140, 100))
    moved = apply(likest.plane_from_frame, middle) - apply(found.plane_from_frame, middle)
    assert likest.share > 0.55  # a turn may land between two cells
    assert turn_and_scale(jacobian(likest.plane_from_frame, middle))[0] % 359.9 == pytest.approx(90 * turns, abs=0.2)
    assert (moved + 30) % 60 - 30 == pytest.approx([0, 0], abs=1.5)
    assert turns or np.hypot(*moved) > 58


def test_repeating_scenes_follow_their_seed_and_date():
    first, again, later = (make_repeating("orchard", (96, 80), 1, date, margin_px=8) for date in (0, 0, 1))
    assert first.shape == (80, 96, 4)
    assert np.array_equal(first, again)
    assert 0.6 < np.corrcoef(first[..., 0].ravel(), later[..., 0].ravel())[0, 1] < 0.99
