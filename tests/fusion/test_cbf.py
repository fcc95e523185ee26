import numpy as np
import pytest

from navmatch.fusion import cbf


def test_the_cross_bilateral_filter_follows_its_definition():
    image, guide = np.random.default_rng(0).random((2, 11, 11), np.float32)
    guide *= 0.4
    distance_px = np.hypot(*np.mgrid[-5:6, -5:6])
    exponent = (distance_px / cbf.SPACE_SIGMA_PX) ** 2 + ((guide - guide[5, 5]) / cbf.RANGE_SIGMA) ** 2
    weights = np.exp(-exponent / 2) * (distance_px <= 5)
    assert cbf._cross_bilateral(image, guide)[5, 5] == pytest.approx(np.average(image, weights=weights), abs=1e-4)
