"""`curvelet`: the mean of the coarsest band, and the stronger of each other coefficient (Nencini et al., 2007)."""

from functools import lru_cache
from typing import Any

import numpy as np
from curvelets.numpy import UDCT

from navmatch.core.types import Array
from navmatch.fusion.methods import Method
from navmatch.imagery.pixels import Picture

SCALES = 4
MULTIPLE_PX, MARGIN_PX = 32, 16  # the transform is periodic, so the edges are mirrored


def load(name: str, threads: int | None) -> Method:
    return fuse


@lru_cache(maxsize=2)
def _transform(shape: tuple[int, ...]) -> UDCT:
    return UDCT(shape=shape, num_scales=SCALES)


def fuse(visible: Picture, infrared: Picture) -> Array:
    margins = [(MARGIN_PX, MARGIN_PX + -side % MULTIPLE_PX) for side in visible.pixels.shape]
    images = [np.pad(picture.filled(), margins, "symmetric") for picture in (visible, infrared)]
    transform: Any = _transform(images[0].shape)
    first, second = (transform.forward(image) for image in images)
    merged = [
        [
            [np.where(np.abs(a) >= np.abs(b), a, b) if scale else (a + b) / 2 for a, b in zip(*wedges, strict=True)]
            for wedges in zip(*directions, strict=True)
        ]
        for scale, directions in enumerate(zip(first, second, strict=True))
    ]
    return np.asarray(transform.backward(merged)[MARGIN_PX : -margins[0][1], MARGIN_PX : -margins[1][1]], np.float32)
