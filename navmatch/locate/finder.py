"""Frames and a search in; verified matches, or the reason why there is none, out."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from navmatch.core.clock import Clock
from navmatch.core.results import NoFix
from navmatch.fusion.methods import Method
from navmatch.imagery.sources import Source
from navmatch.locate.attempts import Attempts
from navmatch.locate.sensors import Order, Sensors
from navmatch.maps import ReferenceMap
from navmatch.matching.fit import Fit
from navmatch.matching.search import Proposal, Search
from navmatch.verify import integrity


@dataclass(frozen=True)
class Frames:
    """The frames of one moment."""

    live: Source
    infrared: Source | None
    view: Callable[[Source], Source]  # turns a frame into what the matchers see, such as its levelled view
    fusion: Method | None


@dataclass(frozen=True, eq=False)
class Match:
    """A place that passed the integrity check. Its points are in the pixels of the frame's view."""

    method: str
    sensors: tuple[str, ...]
    search: Search  # the one that found it, which may be wider than the one asked for
    proposal: Proposal
    fit: Fit


class Finder:
    def __init__(
        self, reference: ReferenceMap, method: str, order: Order, threads: int | None, exhaustive: bool
    ) -> None:
        self._order = order
        self._threads = threads
        self._attempts = Attempts(reference, method, threads, exhaustive)

    def find(self, frames: Frames, search: Search, clock: Clock, brief: bool) -> Iterator[Match | NoFix]:
        """Matches, for as long as the caller turns them down. The last item is always the refusal."""
        sensors = Sensors(frames.live, frames.infrared, frames.view, frames.fusion, self._order, clock, self._threads)
        if not sensors.show_texture:
            yield integrity.NO_TEXTURE
            return
        refusal = integrity.NOT_ON_MAP
        for attempt in self._attempts(sensors, search, clock, brief):
            proposal = attempt.proposal
            verdict = integrity.judge(proposal, attempt.choice.source.size)
            if not isinstance(verdict, NoFix):
                yield Match(attempt.method, attempt.choice.sensors, attempt.search, proposal, verdict)
            elif verdict is integrity.MIRRORED or (verdict is integrity.AMBIGUOUS and integrity.is_repeated(proposal)):
                yield verdict  # another frame or matcher could only pick one of the two by chance
                return
            elif refusal is integrity.NOT_ON_MAP:
                refusal = verdict
        yield refusal
