"""Where to look while there is no fix. No one search is large; together they cover ever more ground."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from navmatch.core.types import Array

PATCH_SPANS = 3.0  # the radius of one search, in lengths of the frame on the ground
PATCHES_BETWEEN_RETURNS = 3
HEXAGON = np.exp(1j * np.pi / 3 * np.arange(6))


@dataclass(frozen=True, eq=False)
class Look:
    """East and north of the predicted position, and the radius, in patch radii. No radius means the gate's."""

    offset: Array
    radius: float | None
    any_heading: bool = False
    any_scale: bool = False


def looks() -> Iterator[Look]:
    here = np.zeros(2)
    yield from (Look(here, None), Look(here, 0.3), Look(here, 1.0), Look(here, 1.0, any_heading=True))
    for rings in count(1):
        for index, patch in enumerate(_spiral(rings)):
            if index % PATCHES_BETWEEN_RETURNS == 0:
                yield Look(here, 1.0, any_heading=True, any_scale=index % (2 * PATCHES_BETWEEN_RETURNS) > 0)
            yield Look(np.array([patch.real, patch.imag]), 1.0, any_heading=True)


def _spiral(rings: int) -> Iterator[complex]:
    """The centres of unit discs that cover the plane, ring by ring."""
    for ring in range(1, rings + 1):
        for corner, following in zip(HEXAGON, np.roll(HEXAGON, -1), strict=True):
            yield from (1.7 * (corner * (ring - step) + following * step) for step in range(ring))
