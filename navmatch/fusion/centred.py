"""Fusing frames about their own means, so that what stands out in one is not lost under a brighter other."""

from dataclasses import dataclass

from navmatch.core.types import Array
from navmatch.fusion.methods import Method
from navmatch.imagery.pixels import Picture

KIND = "fusion-centred"


@dataclass(frozen=True)
class Centred:
    """`inner` sees each frame with its mean at mid-grey. The result takes the mean of their brightness."""

    inner: Method

    def __call__(self, visible: Picture, infrared: Picture) -> Array:
        filled = visible.filled(), infrared.filled()
        lifts = [0.5 - float(pixels.mean()) for pixels in filled]
        return self.inner(Picture(filled[0] + lifts[0]), Picture(filled[1] + lifts[1])) - sum(lifts) / 2
