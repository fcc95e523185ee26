"""Turning, scaling or reprojecting the inputs moves the answer as it must, and no further."""

import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.enums import Resampling
from rasterio.shutil import copy
from rasterio.vrt import WarpedVRT

import navmatch
from navmatch import Locator, Prior
from navmatch.core.geometry import angle_between
from navmatch.imagery.pixels import resize

FEW = settings(max_examples=8)
POSES = st.tuples(st.floats(220, 540), st.floats(220, 420), st.floats(0, 360), st.floats(0.35, 0.5))


def located(reference, frame, heading_deg, gsd_m):
    return Locator(reference).locate(frame, prior=Prior(heading_deg=heading_deg % 360 - 4, gsd_m=1.05 * gsd_m))


@FEW
@given(POSES, st.integers(1, 3))
def test_turning_the_frame_turns_only_the_heading(world, reference, pose, quarters):
    x, y, heading_deg, gsd_m = pose
    heading_deg += 90 * quarters  # turned to the left, the frame's right side is its top
    fix = located(reference, np.rot90(world.visible(*pose), quarters), heading_deg, gsd_m)
    assert world.miss_m(fix, x, y) < 0.5
    assert angle_between(fix.heading_deg, heading_deg) < 0.6


@FEW
@given(POSES, st.integers(25, 160))
def test_resizing_the_frame_changes_only_its_scale(world, reference, pose, units):
    x, y, heading_deg, gsd_m = pose
    gsd_m *= 48 / units
    fix = located(reference, resize(world.visible(*pose), (6 * units, 5 * units)), heading_deg, gsd_m)
    assert world.miss_m(fix, x, y) < 0.5
    assert fix.gsd_m == pytest.approx(gsd_m, rel=0.012)


@FEW
@given(POSES, st.sampled_from([4326, 3857, 3035, 3413, 32631, 25833]))
def test_reprojecting_the_map_changes_nothing(world, tmp_path_factory, pose, code):
    path = tmp_path_factory.mktemp("warped") / "map.tif"
    with (
        rasterio.open(world.path) as source,
        WarpedVRT(source, crs=f"EPSG:{code}", resampling=Resampling.cubic) as view,
    ):
        copy(view, path, driver="GTiff")
    with navmatch.open_map(path) as reference:
        fix = located(reference, world.visible(*pose), *pose[2:])
    assert world.miss_m(fix, *pose[:2]) < 0.5
    assert angle_between(fix.heading_deg, pose[2]) < 0.6
    assert fix.gsd_m == pytest.approx(pose[3], rel=0.012)
