"""Where to search while there is no fix. No one search is large; together they cover all that may be true."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, cycle

import numpy as np

from navmatch.tracking.fixes.settings import FIXES

EXTENTS = (1.0, 1.0, 1.6, 1.0, 1.0, 0.0)  # of the mosaic: the usual, a larger one, and the latest frame alone
HEXAGON = np.exp(1j * np.pi / 3 * np.arange(6))


@dataclass(frozen=True)
class Scope:
    """What one search covers."""

    extent: float = 1.0
    wide: bool = False  # any heading, and wherever the aircraft can have got to, rather than where it is expected
    scale_steps: int = 0  # from the expected scale
    offset: complex = 0j  # north and east, in radii of the largest search
    whole_map: bool = False

    @property
    def as_expected(self) -> bool:
        return not self.wide and self.scale_steps == 0


@dataclass
class Uncertainty:
    """What the searches must cover between them. The caller keeps it up to date."""

    scale_steps: int = 0  # each way
    radii: float = 0.0  # of the largest search, to where the aircraft can have got to
    wide: bool = False  # whether that, or a wrong heading, lies past the usual search
    past_the_map: bool = False  # whether the whole map is the smaller area to search


def scopes(uncertainty: Uncertainty) -> Iterator[Scope]:
    """The expected place keeps coming back, since that is where a growing mosaic will most likely first fit."""
    others: Iterator[Scope] = iter(())
    for number, extent in enumerate(cycle(EXTENTS)):
        yield Scope(extent)
        for _ in range(_others_between(uncertainty, number)):
            other = next(others, None)
            if other is None:
                others = _others(uncertainty)
                other = next(others, None)
            if other is not None:
                yield other


def _others_between(uncertainty: Uncertainty, number: int) -> int:
    if uncertainty.scale_steps > 1 or uncertainty.radii > 1:
        return 2
    return 1 if uncertainty.wide or number % 2 else 0


def _others(uncertainty: Uncertainty) -> Iterator[Scope]:
    if uncertainty.wide:
        yield Scope(wide=True)
    for steps in range(1, min(uncertainty.scale_steps, FIXES.most_scale_steps) + 1):
        yield Scope(scale_steps=steps)
        yield Scope(scale_steps=-steps)
    if uncertainty.past_the_map:
        yield Scope(wide=True, whole_map=True)
        return
    for ring in count(1):
        for offset in _ring(ring):
            if 1.5 * ring - 0.5 > uncertainty.radii:
                return
            yield Scope(wide=True, offset=offset)


def _ring(ring: int) -> Iterator[complex]:
    """The centres of unit discs that, ring by ring, cover the plane."""
    for corner, following in zip(HEXAGON, np.roll(HEXAGON, -1), strict=True):
        for step in range(ring):
            yield complex(1.7 * (corner * (ring - step) + following * step))
