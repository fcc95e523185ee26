import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from navmatch import Camera, Prior
from navmatch.core.priors import gimbal_prior, merge_priors
from navmatch.pose.attitude import UNKNOWN_TILT_DEG, camera_attitude

AHEAD = Camera((320, 240), np.array([[330, 0, 163], [0, 330, 117], [0, 0, 1.0]]), mount_deg=(0, 30, 0))


def angles(record):
    return record.heading_deg, record.pitch_deg, record.roll_deg


def test_the_first_prior_wins_even_with_a_zero():
    merged = merge_priors(Prior(roll_deg=0, pitch_deg=0), None, Prior(roll_deg=9, pitch_deg=5, heading_deg=70))
    assert angles(merged) == (70, 0, 0)


def test_a_later_scale_does_not_undo_a_height_nor_a_later_radius_a_position():
    merged = merge_priors(Prior(height_m=90, lat=1, lon=2), Prior(gsd_m=3, lat=5, lon=6, radius_m=7))
    assert (merged.height_m, merged.gsd_m, merged.lat, merged.radius_m) == (90, None, 1, 500)


def test_an_error_comes_with_its_value_unless_one_was_stated_before():
    tags = Prior(heading_deg=5, heading_error_deg=22, from_tags=("heading_deg",))
    assert merge_priors(pickle.loads(pickle.dumps(Prior())), tags) == tags
    assert merge_priors(Prior(heading_error_deg=10), tags).heading_error_deg == 10
    assert merge_priors(Prior(heading_deg=9), tags) == Prior(heading_deg=9)


def test_an_airframes_bank_is_not_taken_for_a_gimbals():
    gimbal = gimbal_prior(None, -60, None)
    merged = merge_priors(gimbal, Prior(roll_deg=25, pitch_deg=3))
    assert (merged.gimballed, merged.pitch_deg, merged.roll_deg) == (True, pytest.approx(30), None)
    assert merge_priors(Prior(roll_deg=0), gimbal).roll_deg == 0
    overruled = merge_priors(Prior(pitch_deg=5), gimbal_prior(None, -60, 0))
    assert (overruled.gimballed, overruled.pitch_deg, overruled.roll_deg) == (False, 5, 0)


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ((30, -70, 0, 80), (30, 20, 0)),
        ((None, -45, 0, None), (None, 45, 0)),
        ((None, -45, None, 80), (80, 45, None)),
        ((30, None, None, None), (30, None, None)),
        ((30, None, 0, None), (30, None, 0)),
        ((30, -90, 180, None), (210, 0, 0)),
        ((None, -90, 180, 80), (80, 0, 0)),
        ((30, 15, 0, None), (30, 89.9, 0)),
    ],
)
def test_every_known_part_of_a_gimbals_attitude_is_kept(known, expected):
    prior = gimbal_prior(*known)
    assert angles(prior) == pytest.approx(expected, abs=1e-6)
    assert (prior.gimballed, prior.airframe_heading_deg) == (True, known[3])


def test_a_mount_is_added_to_an_airframes_angles_and_not_to_a_gimbals():
    assert angles(camera_attitude(Prior(heading_deg=10, pitch_deg=5), AHEAD)) == pytest.approx((10, 35, 0))
    assert angles(camera_attitude(gimbal_prior(10, -60, 0), AHEAD)) == pytest.approx((10, 30, 0), abs=1e-9)


def test_an_unknown_angle_has_a_wide_error_which_turns_with_the_mount():
    ahead = camera_attitude(Prior(pitch_deg=0), AHEAD)
    sideways = camera_attitude(Prior(pitch_deg=0), AHEAD.turned(90))
    assert (ahead.heading_deg, ahead.pitch_error_deg, ahead.roll_error_deg) == (None, 1.2, UNKNOWN_TILT_DEG)
    assert (sideways.pitch_error_deg, sideways.roll_error_deg) == pytest.approx((UNKNOWN_TILT_DEG, 1.2))


@given(st.floats(0, 359), st.floats(-50, 50), st.floats(-50, 50), st.sampled_from([90, 180, 270]), st.booleans())
def test_a_turned_picture_looks_at_the_same_ground(heading, pitch, roll, turn, gimballed):
    lens = (-0.2, 0.05, 0.004, -0.007, 0, 0, 0, 0, 0.003, 0.001, -0.005, 0.002)
    camera = Camera((32, 24), np.array([[33, 0, 17], [0, 35, 10], [0, 0, 1.0]]), lens, mount_deg=(20, 10, -5))
    prior = Prior(heading_deg=heading, pitch_deg=pitch, roll_deg=roll, gimballed=gimballed)

    def ground_rays(prior, camera):
        width, height = camera.size
        rays = camera.unmounted().rays(np.dstack(np.meshgrid(range(width), range(height))))
        earth_from_camera = Rotation.from_euler("ZYX", angles(camera_attitude(prior, camera)), degrees=True)
        return earth_from_camera.apply(rays).reshape(height, width, 3)

    expected = np.rot90(ground_rays(prior, camera), -turn // 90)
    assert np.allclose(ground_rays(prior.turned(turn), camera.turned(turn)), expected, atol=1e-6)


def test_a_field_of_view_is_across_the_width():
    left, right = Camera.from_hfov((400, 300), 70).rays([[-0.5, 149.5], [399.5, 149.5]])
    assert np.degrees(np.arctan(right[1]) - np.arctan(left[1])) == pytest.approx(70)
