"""The errors that no match can see: the map's place, and the ground's shape."""

import math

import numpy as np

from navmatch.core.results import Matrix, as_matrix
from navmatch.core.types import Array
from navmatch.maps.plane import Plane

DEFAULT_MAP_ERROR_M = 5.0  # web satellite tiles lie 5 to 10 m off; public orthophotos are better
SLOPE = math.tan(math.radians(3.0))  # one sigma along each axis, of ground that is not level
RELIEF_M = 3.0  # one sigma of how far roofs, crowns and banks lie off the surface that is assumed


def map_sigma_m(plane: Plane, stated_m: float | None = None) -> float:
    """One sigma of the map's place along each axis: what the user states, with what its georeferencing adds."""
    if stated_m is None:
        stated_m = max(DEFAULT_MAP_ERROR_M, plane.gsd_m)
    georeference = plane.sheet.georeference
    return math.hypot(stated_m, georeference.error_m if georeference else 0.0)


def slope_sigma(places_m: Array, modelled: bool) -> float:
    """One sigma of the rise over run, along each axis, of the surface through matched points (N x 2).

    With an elevation model only what that misses counts, and it counts for less across a wide view.
    """
    return min(SLOPE, RELIEF_M / (2 * _spread_m(places_m))) if modelled else SLOPE


def height_sigma_m(places_m: Array, modelled: bool) -> float:
    """One sigma of the ground's height at the frame's centre, against the surface through matched points."""
    return RELIEF_M if modelled else math.hypot(RELIEF_M, SLOPE * _spread_m(places_m) / 2)


def _spread_m(places_m: Array) -> float:
    return math.sqrt(places_m.var(axis=0).sum())


def circular(sigma_m: float) -> Matrix:
    return (sigma_m**2, 0.0), (0.0, sigma_m**2)


def along(sigma_en_m: Array) -> Matrix:
    """The covariance of an error in one direction only."""
    return as_matrix(np.outer(sigma_en_m, sigma_en_m))


def symmetric(covariance: Array) -> Matrix:
    return as_matrix((covariance + covariance.T) / 2)
