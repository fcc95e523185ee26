"""How an infrared camera's view lies in the visible camera's."""

from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.geometry import same_shape, zoom
from navmatch.core.types import Array, Size
from navmatch.imagery.arrays import check_same_view
from navmatch.imagery.sources import Frame, Resized, Source, Warped


@dataclass(frozen=True, eq=False)
class Alignment:
    """A homography between frames of these sizes. It also serves the same cameras at other resolutions."""

    visible_from_infrared: Array
    visible_size: Size
    infrared_size: Size

    def carry(self, ignore: Array | None) -> Array | None:
        """A mask of the visible view, as one of the infrared view."""
        if ignore is None:
            return None
        mask_from_infrared = zoom(*np.divide(ignore.shape[::-1], self.visible_size)) @ self.visible_from_infrared
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(ignore.view(np.uint8), mask_from_infrared, self.infrared_size, flags=flags) > 0

    def warp(self, infrared: Source, visible_size: Size) -> Source:
        """The infrared frame as the visible camera would see it."""
        for name, size, known in (
            ("visible", visible_size, self.visible_size),
            ("infrared", infrared.size, self.infrared_size),
        ):
            if not same_shape(size, known):
                raise InputError(
                    f"the {name} frame is {size[0]} x {size[1]} px, and the alignment was made for"
                    f" {known[0]} x {known[1]} px; run `navmatch align` on frames of this shape"
                )
        infrared_from_visible = (
            zoom(*np.divide(infrared.size, self.infrared_size))
            @ np.linalg.inv(self.visible_from_infrared)
            @ zoom(*np.divide(self.visible_size, visible_size))
        )
        return Warped(infrared, infrared_from_visible, visible_size)


def paired(
    image: Array, infrared: Array | None, alignment: Alignment | None, ignore: Array | None = None
) -> tuple[Source, Source | None]:
    """Both frames in the first one's pixels."""
    live = Frame(image, ignore)
    if infrared is None:
        return live, None
    if alignment:
        return live, alignment.warp(Frame(infrared, alignment.carry(ignore)), live.size)
    check_same_view(image, infrared, "infrared")
    return live, Resized(Frame(infrared, ignore), live.size)
