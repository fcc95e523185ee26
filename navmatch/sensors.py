"""Which of the frames, or their fusion, to match, and in what order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from navmatch.clock import Clock
from navmatch.frames import Source, Warped
from navmatch.fusion.methods import Method
from navmatch.fusion.source import Fused
from navmatch.geometry import apply, corners
from navmatch.matching.dense import usual_factor
from navmatch.matching.register import in_register, register
from navmatch.matching.texture import has_texture

OUT_OF_REGISTER = 0.006  # of the frame's long side, at its worst corner


@dataclass(frozen=True, eq=False)
class Choice:
    source: Source
    sensors: tuple[str, ...]


class Sensors:
    """The frames of one moment. `view` turns a frame into what the matchers see; `trusted` pairs are only fused."""

    def __init__(
        self,
        live: Source,
        infrared: Source | None,
        view: Callable[[Source], Source],
        fusion: Method | None,
        trusted: bool,
        clock: Clock,
        threads: int | None,
    ) -> None:
        self._live, self._infrared, self._view, self._fusion = live, infrared, view, fusion
        self._trusted, self._clock, self._threads = trusted, clock, threads
        self._size = live.scaled(usual_factor(live)).size
        self._alone = Choice(view(live), ("live",))

    def __iter__(self) -> Iterator[Choice]:
        if self._infrared is None:
            yield self._alone
        elif self._trusted:
            yield self._paired[0]
        elif self._in_register:
            yield from (self._paired[0], self._alone, self._paired[1])
        else:
            # One frame is poor, shifted or stale. Fused, it might show two places at once, so the live one goes first.
            live, infrared = self._textured
            yield from [self._alone] * live
            yield from self._paired if infrared else self._paired[:live]

    @property
    def show_texture(self) -> bool:
        return any(self._textured)

    @cached_property
    def _textured(self) -> list[bool]:
        return [source is not None and has_texture(source.at(self._size)) for source in (self._live, self._infrared)]

    @cached_property
    def _in_register(self) -> bool:
        assert self._infrared
        return in_register(self._live.at(self._size), self._infrared.at(self._size))

    @cached_property
    def _paired(self) -> tuple[Choice, Choice]:
        """The fused pair and the infrared frame, both in the live frame's pixels."""
        assert self._infrared and self._fusion
        infrared = self._infrared
        if not (self._trusted or self._in_register) and all(self._textured):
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
