"""The errors that no match can see."""

import math

from navmatch.maps.plane import Plane

DEFAULT_MAP_ERROR_M = 5.0  # web satellite tiles lie 5 to 10 m off; public orthophotos are better


def map_sigma_m(plane: Plane, stated_m: float | None = None) -> float:
    """One sigma of the map's place along each axis: what the user states, with what its georeferencing adds."""
    if stated_m is None:
        stated_m = max(DEFAULT_MAP_ERROR_M, plane.gsd_m)
    georeference = plane.sheet.georeference
    return math.hypot(stated_m, georeference.error_m if georeference else 0.0)
