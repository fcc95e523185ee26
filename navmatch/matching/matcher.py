"""What every matcher provides. It ranks poses and measures them on request, and never decides.

`M` is the matcher's own record of named measurements, which its evidence model in `verify` turns into nats.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from navmatch.core.clock import Clock
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture
from navmatch.imagery.sources import Source
from navmatch.matching.search import Area, Proposal, Search

M = TypeVar("M")


@dataclass(frozen=True, eq=False)
class Measured(Generic[M]):
    """A proposal, and how well the frame and the map agree there."""

    proposal: Proposal
    measurements: M
    picture: Picture  # the frame, at the size at which it was measured
    tolerance_share: float  # the proposal's tolerance as a share of the frame's side, which sizes the search
    spare_zoom: float  # how many times finer a closer look could be; 1 where the map has no more detail


class Candidate(Protocol[M]):
    """A pose that is worth measuring."""

    @property
    def score(self) -> float:
        """What the search ranked it by."""

    @property
    def in_area(self) -> bool:
        """False where it lies outside the searched area, and serves only for comparison."""

    @property
    def area(self) -> Area: ...

    @property
    def centre_m(self) -> Array:
        """Roughly where it puts the frame's centre on the area's plane."""

    @property
    def gsd_m(self) -> float:
        """Roughly what a pixel of the frame covers there."""

    def measure(self) -> Measured[M]: ...

    def measure_at(self, plane_from_frame: Array) -> Measured[M]:
        """In the same way, at another pose of about the same scale on the same plane."""

    def measure_closer(self, first: Measured[M]) -> Measured[M] | None:
        """Again with more pixels, to settle a doubt. None where the matcher has no closer look."""

    def sharpen(self, first: Measured[M]) -> Measured[M] | None:
        """Again from the first result, for precision. None where that would gain nothing."""


@dataclass(frozen=True, eq=False)
class Shortlist(Generic[M]):
    """The best poses of one search, best first. At least one is in the area. Rivals must be on the same list."""

    candidates: Sequence[Candidate[M]]
    surfaces: int  # how many surfaces of scores, one for each heading, scale and piece of the map, they head


class Matcher(Protocol[M]):
    def shortlists(self, source: Source, search: Search, clock: Clock) -> Iterator[Shortlist[M]]:
        """Cheapest first. The caller stops at the first that holds a verified place."""
