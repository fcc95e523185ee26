"""The solver on points alone, whose truth SciPy's rotations give."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from navmatch.pose.budget import SLOPE, slope_sigma
from navmatch.pose.explanations import Doubts, StatedHeight, weighed_pose
from navmatch.pose.solve import Observations

HEIGHT_M = 120
DOUBTS = Doubts(pitch_deg=1.2, roll_deg=1.2, focal_share=0.05, slope=SLOPE)


def solved(rng, pitch=40, tilt_off=(0, 0), focal=1.0, slope=(0, 0), noise_m=0.4, doubts=DOUBTS, height=None):
    """The horizontal miss, and the pose, of an aircraft that heads north."""
    stated = np.column_stack([rng.uniform(-0.35, 0.35, 120), rng.uniform(-0.5, 0.5, 120), np.ones(120)])
    true_turn = Rotation.from_euler("ZYX", [0, pitch + tilt_off[0], tilt_off[1]], degrees=True)
    rays = true_turn.apply(stated / [focal, focal, 1])
    place_m = np.array([-HEIGHT_M * np.tan(np.radians(pitch)), 0])
    run = rays[:, :2] / rays[:, 2:]
    ground_m = place_m + run * ((HEIGHT_M - place_m @ slope) / (1 + run @ slope))[:, None]
    points_m = np.column_stack([ground_m + rng.normal(0, noise_m, (120, 2)), np.zeros(120)])
    expected = np.array([*place_m + 5, 1.1 * HEIGHT_M, 2, pitch, 0, 0, 0, 0])
    pose = weighed_pose(Observations(stated, np.array([0, 0, 1.0]), points_m, 1.5), expected, doubts, height)
    return pose.values[:2] - place_m, pose


def squared_sigmas(miss_m, pose):
    return miss_m @ np.linalg.solve(sum(pose.covariances.values())[:2, :2], miss_m)


def sigma_m(pose, source):
    return np.sqrt(np.trace(pose.covariances[source][:2, :2]) / 2)


def test_exact_points_give_the_exact_pose():
    miss_m, pose = solved(np.random.default_rng(0), noise_m=0)
    assert np.hypot(*miss_m) < 0.01
    assert pose.values[2:6] == pytest.approx([HEIGHT_M, 0, 40, 0], abs=0.01)


@pytest.mark.parametrize("pitch", [0, 45])
@pytest.mark.parametrize("slope", [0, SLOPE])
def test_the_ellipse_holds_under_a_slope_a_tilt_and_a_guessed_focal_length(pitch, slope):
    rng = np.random.default_rng(1)
    trials = [
        solved(rng, pitch, rng.normal(0, 1.2, 2), rng.normal(1, 0.05), rng.normal(0, slope, 2)) for _ in range(60)
    ]
    held = np.mean([squared_sigmas(*trial) < 5.99 for trial in trials])
    assert held > 0.8
    assert max(squared_sigmas(*trial) for trial in trials) < 25
    assert np.median([np.hypot(*miss_m) for miss_m, _ in trials]) < (6 if slope else 3)


def test_a_focal_length_matters_only_where_the_camera_is_tilted():
    down, ahead = (solved(np.random.default_rng(2), pitch)[1] for pitch in (0, 20))
    assert sigma_m(down, "focal_length") < 0.2
    assert sigma_m(ahead, "focal_length") > 0.8


@pytest.mark.parametrize("focal", [0.6, 1.5])
def test_a_focal_length_that_is_far_off_is_overruled_and_named(focal):
    miss_m, pose = solved(np.random.default_rng(3), 30, focal=focal)
    assert pose.contradicted == ("focal_length",)
    assert squared_sigmas(miss_m, pose) < 9
    assert np.hypot(*miss_m) < 6


def test_the_stated_height_decides_a_doubt_about_the_focal_length():
    def contradicted(stated_m):
        return solved(np.random.default_rng(0), 20, focal=1.5, height=StatedHeight(stated_m, 0.05, 0))[1].contradicted

    assert contradicted(HEIGHT_M) == ("focal_length",)
    assert contradicted(HEIGHT_M / 1.5) == ()


def test_an_unknown_roll_is_measured_and_not_held_at_zero():
    miss_m, pose = solved(np.random.default_rng(4), 20, (0, 15), doubts=Doubts(1.2, 12, 0.02, SLOPE))
    assert (pose.values[5], pose.contradicted) == (pytest.approx(15, abs=1), ())
    assert np.hypot(*miss_m) < 2.5


def test_an_elevation_model_takes_most_of_the_slope_out_of_a_wide_view():
    places_m = np.random.default_rng(5).uniform(-300, 300, (50, 2))
    assert slope_sigma(places_m, modelled=True) < slope_sigma(places_m, modelled=False) / 5


@pytest.mark.parametrize("tilt_off", [(50, 0), (-45, 20)])
def test_the_solver_finds_its_way_from_a_start_that_no_point_agrees_with(tilt_off):
    miss_m, _ = solved(np.random.default_rng(6), 0, tilt_off, doubts=Doubts(12, 12, 0.05, SLOPE))
    assert np.hypot(*miss_m) < 4


def test_a_zoom_that_was_counted_twice_is_measured_away():
    miss_m, pose = solved(np.random.default_rng(7), 35, focal=0.5, doubts=Doubts(2, 2, 0.35, SLOPE))
    assert np.hypot(*miss_m) < 2
    assert pose.values[2] == pytest.approx(HEIGHT_M, rel=0.03)
