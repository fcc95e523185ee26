"""Which of the frames, or their fusion, to match, and in what order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from itertools import islice

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, corners
from navmatch.fusion.methods import Method
from navmatch.fusion.source import Fused
from navmatch.imagery.sources import Frame, Source, Warped
from navmatch.imagery.texture import FAINT, shows_texture
from navmatch.matching.dense.matcher import usual_factor
from navmatch.registration.register import in_register, register

WELL_LIT = 0.15, 0.75  # the mean of a frame that is neither dark nor veiled
OUT_OF_REGISTER = 0.006  # of the frame's long side, at its worst corner
REGISTER_SIDE_PX = 200


@dataclass(frozen=True)
class Frames:
    """The frames of one moment."""

    live: Source
    infrared: Source | None
    view: Callable[[Source], Source]  # turns a frame into what the matchers see, such as its levelled view
    fusion: Method | None


@dataclass(frozen=True, eq=False)
class Choice:
    source: Source
    sensors: tuple[str, ...]


class Order(Enum):
    CHEAPEST_FIRST = auto()  # a clear live frame seldom needs the other
    FUSED_FIRST = auto()
    FUSED_ONLY = auto()


class Sensors:
    """Each choice is made only when it is asked for, since fusing and registering take time."""

    def __init__(self, frames: Frames, order: Order, clock: Clock, threads: int | None) -> None:
        self._frames = frames
        self._order = order
        self._clock = clock
        self._threads = threads
        self.in_colour = isinstance(frames.live, Frame) and frames.live.in_colour
        self._factor = usual_factor(frames.live)
        self._size = frames.live.scaled_size(self._factor)
        self._live = Choice(frames.view(frames.live), ("live",))

    def choices(self, most: int | None) -> Iterator[Choice]:
        """All, likeliest first; or a few, where frames that plainly agree are matched only as a pair."""
        if self._frames.infrared is None:
            return iter([self._live])
        if self._order is Order.FUSED_ONLY or (most is not None and self._in_register):
            return iter([self._fused])
        return islice(self._of_a_pair(), most)

    def _of_a_pair(self) -> Iterator[Choice]:
        # Frames that are not in register may show two places at once when fused, so then the live one leads.
        if (self._order is Order.FUSED_FIRST or not self._well_lit) and self._in_register:
            yield from (self._fused, self._live, self._infrared)
            return
        if self._live_textured:
            yield self._live
        yield self._fused
        if self._infrared_textured:
            yield self._infrared

    @property
    def show_texture(self) -> bool:
        frames = [frame for frame in (self._frames.live, self._frames.infrared) if frame is not None]
        return self._live_textured or any(shows_texture(frame, self._factor, FAINT) for frame in frames)

    @property
    def _well_lit(self) -> bool:
        return bool(WELL_LIT[0] < self._frames.live.at(self._size).pixels.mean() < WELL_LIT[1])

    @cached_property
    def _live_textured(self) -> bool:
        return shows_texture(self._frames.live, self._factor)

    @cached_property
    def _infrared_textured(self) -> bool:
        return self._frames.infrared is not None and shows_texture(self._frames.infrared, self._factor)

    @cached_property
    def _in_register(self) -> bool:
        assert self._frames.infrared
        return in_register(self._frames.live.at(self._size), self._frames.infrared.at(self._size))

    @cached_property
    def _fused(self) -> Choice:
        assert self._frames.fusion
        fused = Fused(self._live.source, self._infrared.source, self._frames.fusion, self._clock)
        return Choice(fused, ("live", "infrared"))

    @cached_property
    def _infrared(self) -> Choice:
        """In the live frame's pixels."""
        infrared = self._frames.infrared
        assert infrared
        can_register = self._order is not Order.FUSED_ONLY and self._live_textured and self._infrared_textured
        if can_register and not self._in_register:
            infrared = self._registered(infrared)
        return Choice(self._frames.view(infrared), ("infrared",))

    def _registered(self, infrared: Source) -> Source:
        live = self._frames.live
        found = register(live, infrared, self._clock, self._threads, side_px=REGISTER_SIDE_PX)
        outline = corners(live.size)
        if found and np.abs(apply(found.first_from_second, outline) - outline).max() > OUT_OF_REGISTER * outline.max():
            return Warped(infrared, np.linalg.inv(found.first_from_second), live.size)
        return infrared
