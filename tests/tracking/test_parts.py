import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from navmatch import TrackPoint
from navmatch.tracking.fixes.widening import Uncertainty, scopes
from navmatch.tracking.frames.views import Pinhole
from navmatch.tracking.odometry.bundle import FOCAL, Bundle, Pose, Readings, Scale, adjust
from navmatch.tracking.odometry.window import levelled


@given(st.floats(-3, 3), st.floats(-60, 60), st.floats(-30, 30))
def test_a_levelled_camera_has_its_yaw_and_sees_down_where_it_should(yaw_rad, pitch_deg, roll_deg):
    down = Rotation.from_euler("YX", [pitch_deg, roll_deg], degrees=True).as_matrix()[2]
    rotation = levelled(down, yaw_rad)
    assert rotation @ down == pytest.approx([0, 0, 1], abs=1e-9)
    assert Pose(np.zeros(3), rotation).yaw_rad == pytest.approx(yaw_rad)


@given(st.floats(0, 479), st.floats(0, 269), st.floats(-0.05, 0.05))
def test_a_pinholes_rays_come_back_to_their_pixels(x, y, radial):
    pinhole = Pinhole((480, 270), 345, radial)
    assert pinhole.pixels(pinhole.rays(np.array([x, y]))) == pytest.approx([x, y], abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_an_adjustment_finds_the_poses_and_the_focal_length_despite_outliers(seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform([0.6, -0.4, 0.8], [1.6, 0.6, 1.2], (150, 3))
    down = Rotation.from_euler("Y", 45, degrees=True).as_matrix()[2]
    true = [Pose(np.array([0.1 * step, 0.02 * step, 0]), levelled(down, 0.1 * step)) for step in range(4)]
    rays = np.array([(points - pose.position) @ pose.world_from_camera for pose in true])
    seen = 1.03 * rays[..., :2] / rays[..., 2:] + rng.normal(0, 0.1 / 345, (4, 150, 2))
    seen[3, :15] += rng.normal(0, 0.05, (15, 2))
    rough = [true[0], *(Pose(pose.position + rng.normal(0, 0.01, 3), pose.world_from_camera) for pose in true[1:])]
    readings = (Readings(down, np.radians([0.3, 0.3]), None),) * 4
    unknown = np.zeros(4), np.zeros(4), np.diag(np.array([0.05, 0.005, 0.01, 0.01]) ** -2)
    bundle = Bundle(
        tuple(rough),
        readings,
        seen,
        points + rng.normal(0, 0.02, points.shape),
        points[:, 2],
        np.full(150, 0.1),
        *unknown,
    )
    solution = adjust(bundle, 345, Scale(100, 0.1))
    assert solution.bundle.poses[-1].position == pytest.approx(true[-1].position, abs=0.006)
    assert solution.bundle.calibration[FOCAL] == pytest.approx(0.03, abs=0.01)
    assert (solution.errors_px[3, :15] > 1.5).sum() >= 13


def test_the_widening_search_leaves_no_hole_and_stays_within_reach():
    tried = [look for _, look in zip(range(90), scopes(Uncertainty(2, 3.0, True)), strict=False)]
    centres = np.array([look.offset for look in tried])
    points = 3 * np.sqrt(np.random.default_rng(0).random((500, 1))) * np.exp(1j * np.arange(500))[:, None]
    assert np.abs(points - centres).min(axis=1).max() < 1
    assert np.abs(centres).max() < 4
    assert {look.scale_steps for look in tried} == {-2, -1, 0, 1, 2}


def test_a_predicted_point_moves_on_and_grows_less_sure():
    point = TrackPoint(
        time_s=1, state="fixed", lat=47, lon=8, velocity_en_m_s=(0, 10), cov_en_m2=((4, 0), (0, 4)), speed_sigma_m_s=0.3
    )
    later = point.predicted(3)
    assert ((later.lat - 47) * 111_170, later.state) == (pytest.approx(20, abs=0.01), "coasting")
    assert (later.sigma_m, later.speed_sigma_m_s) == pytest.approx((np.sqrt(4 + 0.36 + 16), np.hypot(0.3, 4)))
