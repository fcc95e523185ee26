"""How far an infrared stream lags the visible one, from which earlier visible frame its edges lie on."""

from collections import deque
from statistics import median

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture, resize
from navmatch.matching.dense.features import edge_field

LONGEST_S = 2.0
FIELD_PX = 128
CLEAR = 0.12  # the least correlation of the best pair; unrelated views give about 0.02
KEPT = 9


class Lag:
    def __init__(self) -> None:
        self._visible: deque[tuple[float, Array]] = deque()
        self._lags_s: deque[float] = deque(maxlen=KEPT)
        self.in_step = False  # whether the latest two frames plainly show one view

    @property
    def seconds(self) -> float:
        return median(self._lags_s) if self._lags_s else 0.0

    def measure(self, time_s: float, visible: Picture, infrared: Picture) -> None:
        self._visible.append((time_s, _field(visible)))
        while self._visible[0][0] < time_s - LONGEST_S:
            self._visible.popleft()
        field = _field(infrared)
        scores = np.array([np.vdot(field, earlier) for _, earlier in self._visible])
        best = int(scores.argmax())
        self.in_step = bool(scores[-1] > max(CLEAR, 0.8 * scores[best]))
        if scores[best] > CLEAR and scores.min() < 0.5 * scores[best]:  # in a hover, every frame fits
            self._lags_s.append(time_s - self._visible[best][0])


def _field(picture: Picture) -> Array:
    factor = FIELD_PX / max(picture.size)
    size = max(8, round(picture.size[0] * factor)), max(8, round(picture.size[1] * factor))
    field = edge_field(Picture.of(resize(picture.with_nan(), size)))
    field = field - cv2.blur(field, (9, 9))
    return np.asarray(field / np.float32(cv2.norm(field) + 1e-9))
