"""Running a trained detector."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import cv2
import numpy as np

from navmatch.core.errors import InputError, check_range
from navmatch.core.types import Array, Size
from navmatch.detection.design import ANCHORS, KIND, NOTE, PLANES, STRIDES, Design, bands_of, decode, working_size
from navmatch.imagery.alignment import Alignment, paired
from navmatch.imagery.arrays import checked, in_colour
from navmatch.imagery.pixels import resize
from navmatch.imagery.sources import Frame, Source
from navmatch.models.runtime import load_network

MIN_SCORE = 0.25
SAME_OBJECT_IOU = 0.45
MOST_CANDIDATES, MOST_OBJECTS = 3000, 300
MASK_PX = 1024
MASK_MARGIN = 0.2  # of a box's longer side, for its shadow and the box's own error
MS_PER_PIXEL = 1.2e-4  # about what size n takes


@dataclass(frozen=True)
class Detection:
    """`box` is left, top, right and bottom in the caller's pixels, so that a frame's own edge is at -0.5."""

    name: str
    score: float
    box: tuple[float, float, float, float]


class Detector:
    """A model that `navmatch train --model detector` wrote. Threads may share it."""

    def __init__(self, model: str | PathLike[str], *, threads: int | None = None) -> None:
        self.path = Path(model)
        self._network = load_network(self.path, (KIND,), threads)
        try:
            self.design = Design(**json.loads(self._network.notes[NOTE]))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{model}: the detector's classes and anchors are missing or damaged") from error

    def detect(
        self,
        visible: Array | None,
        infrared: Array | None = None,
        *,
        alignment: Alignment | None = None,
        min_score: float = MIN_SCORE,
    ) -> list[Detection]:
        """The objects, surest first. Either frame may be None; boxes are in the pixels of the first that is not."""
        min_score = check_range("min_score", min_score, 1e-6, 1)
        given = [name for name, image in zip(PLANES, (visible, infrared), strict=True) if image is not None]
        if not set(given) & set(self.design.sensors):
            raise InputError(f"{self.path}: takes {' and '.join(self.design.sensors)} frames, and was given none")
        visible, infrared = (
            None if image is None else checked(name, image)
            for name, image in zip(PLANES, (visible, infrared), strict=True)
        )
        sources = sources_of(visible, infrared, alignment)
        return self._find(visible, sources[1], next(filter(None, sources)).size, min_score)

    def mask(self, image: Array, infrared: Array | None, alignment: Alignment | None, ignore: Array | None) -> Array:
        """`ignore`, and the objects with a margin. A grey frame alone may be either sensor's, and is tried as both."""
        live, other = paired(image, infrared, alignment)
        views: list[tuple[Array | None, Source | None]] = [(image, other)]
        if other is None:
            views *= "visible" in self.design.sensors
            views += [(None, live)] * ("infrared" in self.design.sensors and not (views and in_colour(image)))
        size = working_size(live.size, min(MASK_PX, max(live.size)))
        mask = np.zeros(size[::-1], bool) if ignore is None else resize(ignore.astype(np.float32), size) > 0.01
        for found in (each for view in views for each in self._find(*view, live.size, MIN_SCORE)):
            box = (np.reshape(found.box, (2, 2)) + 0.5) * np.divide(size, live.size)
            box += MASK_MARGIN * np.ptp(box, axis=0).max() * np.array([[-1], [1]])
            (left, top), (right, bottom) = np.maximum(box, 0).round().astype(int)
            mask[top:bottom, left:right] = True
        return mask

    @property
    def usual_ms(self) -> float:
        return MS_PER_PIXEL * 0.75 * self.design.image_px**2

    def _find(self, visible: Array | None, infrared: Source | None, size: Size, min_score: float) -> list[Detection]:
        seen = working_size(size, self.design.image_px)
        planes = bands_of(visible, infrared, seen).transpose(2, 0, 1)
        outputs = self._network(*(planes[PLANES[sensor]] for sensor in self.design.sensors), padding="constant")
        centres, sizes, scores = map(np.concatenate, zip(*self._candidates(outputs, min_score), strict=True))
        classes, scores = scores.argmax(axis=1), scores.max(axis=1)
        low, high = (np.clip(centres + side * sizes / 2, 0, seen) for side in (-1, 1))
        scores[(high - low < 1).any(axis=1)] = 0  # found in the padding
        kept = cv2.dnn.NMSBoxesBatched(
            np.hstack([low, high - low]).tolist(),
            scores.tolist(),
            classes.tolist(),
            min_score,
            SAME_OBJECT_IOU,
            top_k=MOST_CANDIDATES,
        )
        boxes = np.hstack([low, high]) * np.tile(np.divide(size, seen), 2) - 0.5
        return [
            Detection(self.design.classes[classes[i]], round(float(scores[i]), 4), tuple(boxes[i].round(2).tolist()))
            for i in kept[:MOST_OBJECTS]
        ]

    def _candidates(self, outputs: list[Array], min_score: float) -> Iterator[tuple[Array, Array, Array]]:
        """Centres, sizes and each class's score, only where there may be an object."""
        anchors_px = np.reshape(self.design.anchors_px, (len(STRIDES), ANCHORS, 2))
        for output, stride, anchors in zip(outputs, STRIDES, anchors_px, strict=True):
            output = output.reshape(ANCHORS, -1, *output.shape[1:])
            anchor, y, x = np.nonzero(_sigmoid(output[:, 4]) > min_score)
            shares = _sigmoid(output[anchor, :, y, x])
            yield *decode(shares, np.column_stack([x, y]), anchors[anchor], stride), shares[:, 4:5] * shares[:, 5:]


def sources_of(
    visible: Array | None, infrared: Array | None, alignment: Alignment | None
) -> tuple[Source | None, Source | None]:
    """Both frames in the pixels of the first that is given."""
    if visible is not None:
        return paired(visible, infrared, alignment)
    return None, None if infrared is None else Frame(infrared)


def _sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(logits / 2)
