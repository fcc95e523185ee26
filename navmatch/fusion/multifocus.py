"""`multifocus`: each pixel from the image in which it is sharpest (Zang, Zhou, Wang and Xia)."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.fusion.methods import Method
from navmatch.fusion.tiles import in_tiles
from navmatch.imagery.pixels import Picture
from navmatch.models.runtime import load_network

KIND = "focus-measure"
WINDOW_PX = 11
DISC = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
MIN_REGION = 0.02  # of an image's even share of the area
FEATHER_PX = 0.8
MAX_IMAGES = 255
UNDECIDED = 255


def load(name: str, threads: int | None) -> Method:
    def fuse(first: Picture, second: Picture) -> Array:
        ours, theirs = weights(decide((first, second), name, threads), 2)
        return ours * first.filled() + theirs * second.filled()

    return fuse


def decide(pictures: Iterable[Picture], name: str, threads: int | None) -> Array:
    """The decision map: for each pixel, the index of the picture to take it from."""
    network = load_network(name, (KIND,), threads)

    def laplacian(picture: Picture, _: Picture) -> Array:
        return network(picture.filled()[None])[0][0, : picture.size[1], : picture.size[0]]

    for index, picture in enumerate(pictures):
        sharpness = cv2.blur(in_tiles(laplacian, picture, picture), (WINDOW_PX, WINDOW_PX))
        sharpness = sharpness if picture.valid is None else sharpness * picture.valid
        if index == 0:
            best, choice = sharpness, np.zeros(sharpness.shape, np.uint8)
        choice[sharpness > best] = index
        np.maximum(best, sharpness, out=best)
    return _cleaned(choice, index + 1)


def _cleaned(choice: Array, count: int) -> Array:
    """Open and close each picture's region and drop its small parts; what is left over goes to the nearest region."""
    cleaned = np.full(choice.shape, UNDECIDED, np.uint8)
    for index in range(count):
        region = cv2.morphologyEx(
            cv2.morphologyEx((choice == index).view(np.uint8), cv2.MORPH_OPEN, DISC), cv2.MORPH_CLOSE, DISC
        )
        _, parts, stats, _ = cv2.connectedComponentsWithStats(region)
        large = stats[:, cv2.CC_STAT_AREA] >= MIN_REGION * choice.size / count
        kept = large[np.asarray(parts, np.int32)] & (region > 0)
        cleaned[kept & ((cleaned == UNDECIDED) | (choice == index))] = index
    if (undecided := cleaned == UNDECIDED).all():
        return choice
    nearest = cv2.distanceTransformWithLabels(undecided.view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[
        1
    ]
    return cleaned[~undecided][nearest - 1]


def weights(decision: Array, count: int) -> Iterator[Array]:
    return (cv2.GaussianBlur((decision == index).astype(np.float32), (0, 0), FEATHER_PX) for index in range(count))
