import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navmatch.core import geo
from navmatch.core.geometry import apply, jacobian, shift, similarity, turn_and_scale, zoom


def test_halving_keeps_the_outer_corner():
    assert apply(zoom(0.5), np.array([[-0.5, -0.5], [0.5, 0.5], [99.5, 99.5]])).tolist() == [
        [-0.5, -0.5],
        [0, 0],
        [49.5, 49.5],
    ]


def test_a_clockwise_quarter_turn_takes_up_to_right():
    assert apply(similarity(90), np.array([0, -1])) == pytest.approx([1, 0])


@given(st.floats(0.1, 359.9), st.floats(0.01, 100))
def test_turn_and_scale_are_recovered(turn_deg, scale):
    assert turn_and_scale(jacobian(shift(3, 4) @ similarity(turn_deg, scale), np.zeros(2))) == pytest.approx(
        (turn_deg, scale)
    )


def test_a_degree_at_the_equator_has_its_textbook_lengths():
    offsets = geo.offsets_m(np.zeros(2), np.array([[1.0, 0], [0, 1.0]]))
    assert offsets.ravel() == pytest.approx([111_319.49, 0, 0, 110_574.39], abs=0.02)


@given(st.floats(-180, 180), st.floats(-89, 89), st.floats(-5e4, 5e4), st.floats(-5e4, 5e4))
def test_moving_and_measuring_are_inverses(lon, lat, east, north):
    origin = np.array([lon, lat])
    assert geo.offsets_m(origin, geo.moved(origin, np.array([east, north]))) == pytest.approx([east, north], abs=1e-4)
