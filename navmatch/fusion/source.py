"""A pair of frames as one source for the matchers, fused only at the sizes that they ask for."""

from navmatch.core.clock import Clock
from navmatch.core.types import Size
from navmatch.fusion.methods import Method
from navmatch.fusion.tiles import in_tiles
from navmatch.imagery.pixels import Picture
from navmatch.imagery.sources import Source

MS_PER_PIXEL = 1.5e-4  # about what the shipped networks take


class Fused(Source):
    def __init__(self, visible: Source, infrared: Source, method: Method, clock: Clock) -> None:
        super().__init__(visible.size)
        self.coverage = visible.coverage
        self._sources, self._method, self._clock = (visible, infrared), method, clock

    def _make(self, size: Size) -> Picture:
        self._clock.check(MS_PER_PIXEL * size[0] * size[1])
        with self._clock.spending("fusion"):
            visible, infrared = (source.at(size) for source in self._sources)
            valid = None if visible.valid is None or infrared.valid is None else visible.valid | infrared.valid
            return Picture(in_tiles(self._method, visible, infrared), valid)
