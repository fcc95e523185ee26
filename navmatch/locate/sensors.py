"""Which of the frames, or their fusion, to match, and in what order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, corners
from navmatch.fusion.methods import Method
from navmatch.fusion.source import Fused
from navmatch.imagery.sources import Frame, Source, Warped
from navmatch.imagery.texture import FAINT, shows_texture
from navmatch.matching.dense.matcher import usual_factor
from navmatch.matching.registration.register import in_register, register

WELL_LIT = 0.15, 0.75  # the mean of a frame that is neither dark nor veiled
OUT_OF_REGISTER = 0.006  # of the frame's long side, at its worst corner


@dataclass(frozen=True, eq=False)
class Choice:
    source: Source
    sensors: tuple[str, ...]


class Order(Enum):
    CHEAPEST_FIRST = auto()  # a clear live frame seldom needs the other
    FUSED_FIRST = auto()
    FUSED_ONLY = auto()


class Sensors:
    """The frames of one moment. `view` turns a frame into what the matchers see."""

    def __init__(
        self,
        live: Source,
        infrared: Source | None,
        view: Callable[[Source], Source],
        fusion: Method | None,
        order: Order,
        clock: Clock,
        threads: int | None,
    ) -> None:
        self._live, self._infrared, self._view, self._fusion = live, infrared, view, fusion
        self._order, self._clock, self._threads = order, clock, threads
        self.in_colour = isinstance(live, Frame) and live.in_colour
        self._factor = usual_factor(live)
        self._size = live.scaled_size(self._factor)
        self._alone = Choice(view(live), ("live",))

    def __iter__(self) -> Iterator[Choice]:
        if self._infrared is None:
            yield self._alone
        elif self._order is Order.FUSED_ONLY:
            yield self._paired[0]
        elif (self._order is Order.FUSED_FIRST or not self._well_lit) and self._in_register:
            yield from (self._paired[0], self._alone, self._paired[1])
        else:
            # Frames that are not in register may show two places at once when fused, so then too the live one leads.
            yield from [self._alone] * self._live_textured
            yield from self._paired if self._infrared_textured else self._paired[:1]

    @property
    def few(self) -> Iterator[Choice]:
        """For attempts that seldom pay. Frames that plainly agree are then matched only as a pair."""
        if self._infrared and self._in_register:
            return iter(self._paired[:1])
        return iter(self)

    @property
    def show_texture(self) -> bool:
        frames = filter(None, (self._live, self._infrared))
        return self._live_textured or any(shows_texture(frame, self._factor, FAINT) for frame in frames)

    @property
    def _well_lit(self) -> bool:
        return bool(WELL_LIT[0] < self._live.at(self._size).pixels.mean() < WELL_LIT[1])

    @cached_property
    def _live_textured(self) -> bool:
        return shows_texture(self._live, self._factor)

    @cached_property
    def _infrared_textured(self) -> bool:
        return self._infrared is not None and shows_texture(self._infrared, self._factor)

    @cached_property
    def _in_register(self) -> bool:
        assert self._infrared
        return in_register(self._live.at(self._size), self._infrared.at(self._size))

    @cached_property
    def _paired(self) -> tuple[Choice, Choice]:
        """The fused pair and the infrared frame, both in the live frame's pixels."""
        assert self._infrared and self._fusion
        infrared = self._infrared
        if (
            self._order is not Order.FUSED_ONLY
            and self._live_textured
            and self._infrared_textured
            and not self._in_register
        ):
            infrared = self._registered(infrared)
        infrared = self._view(infrared)
        fused = Fused(self._alone.source, infrared, self._fusion, self._clock)
        return Choice(fused, ("live", "infrared")), Choice(infrared, ("infrared",))

    def _registered(self, infrared: Source) -> Source:
        found = register(self._live, infrared, self._clock, self._threads, side_px=200)
        outline = corners(self._live.size)
        if found and np.abs(apply(found.first_from_second, outline) - outline).max() > OUT_OF_REGISTER * outline.max():
            return Warped(infrared, np.linalg.inv(found.first_from_second), self._live.size)
        return infrared
