"""A frame standing in as a map, so that another frame can be placed on it."""

from pathlib import Path

from navmatch.core.clock import Clock
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture, resize
from navmatch.maps.cache import Cache
from navmatch.maps.reference import ReferenceMap
from navmatch.maps.sheet import Box, Sheet


class PictureSheet(Sheet):
    def __init__(self, picture: Picture) -> None:
        super().__init__(Path("frame"), picture.size, None, Cache(32 << 20))
        self._image = picture.with_nan()

    def read(self, box: Box, shrink: int, clock: Clock) -> Array:
        left, top, right, bottom = box
        return resize(
            self._image[top * shrink : bottom * shrink, left * shrink : right * shrink], (right - left, bottom - top)
        )


def picture_map(picture: Picture) -> ReferenceMap:
    return ReferenceMap(Path("frame"), [PictureSheet(picture)])
