"""Cutting training views out of a place."""

import math

import cv2
import numpy as np

from navmatch.core.geometry import shift, similarity, zoom
from navmatch.core.types import Array
from navmatch.imagery.pixels import resize
from navmatch.io.places import Place
from navmatch.training import sensors
from navmatch.training.sensors import Rng, blur


def random_view(shape: tuple[int, ...], side_px: int, zoom_out: float, rng: Rng) -> Array:
    """A `place_from_view` transform at any heading, mirrored or not. At `zoom_out` 1 it keeps pixels whole."""
    heading_deg = 90.0 * rng.integers(4) if zoom_out == 1 else rng.uniform(0, 360)
    size = np.array(shape[1::-1])
    margin = np.minimum(side_px * zoom_out, size) / 2
    centre = np.floor(rng.uniform(margin, size - margin + 1e-6)) - 0.5
    mirror = np.diag([rng.choice([-1.0, 1.0]), 1, 1])
    middle = (side_px - 1) / 2
    return shift(*centre) @ similarity(heading_deg, zoom_out) @ mirror @ shift(-middle, -middle)


def cut(bands: Array, place_from_view: Array, side_px: int) -> Array:
    """The view's bands on 0..1. Past the place's edge the ground is mirrored."""
    zoom_out = np.sqrt(abs(np.linalg.det(place_from_view)))
    if zoom_out > 1.2:
        bands = blur(bands, 0.4 * np.sqrt(zoom_out**2 - 1))
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    view = cv2.warpAffine(bands, place_from_view[:2], (side_px, side_px), flags=flags, borderMode=cv2.BORDER_REFLECT)
    return view.astype(np.float32) / 255


class Pyramids:
    """Cuts views as `cut` does, but from smaller copies that it keeps. Blurring a whole place for each view is slow."""

    LEVELS_PER_OCTAVE = 2

    def __init__(self) -> None:
        self._copies: dict[tuple[int, int], tuple[Array, Array]] = {}

    def cut(self, bands: Array, place_from_view: Array, side_px: int) -> Array:
        zoom_out = math.sqrt(abs(np.linalg.det(place_from_view)))
        level = max(0, math.floor(self.LEVELS_PER_OCTAVE * math.log2(zoom_out)))
        copy = self._copy(bands, level)
        copy_from_view = zoom(copy.shape[1] / bands.shape[1], copy.shape[0] / bands.shape[0]) @ place_from_view
        flags = (cv2.INTER_CUBIC if zoom_out < 1.2 else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
        view = cv2.warpAffine(copy, copy_from_view[:2], (side_px, side_px), flags=flags, borderMode=cv2.BORDER_REFLECT)
        return view * np.float32(1 / 255)

    def _copy(self, bands: Array, level: int) -> Array:
        key = id(bands), level
        if key not in self._copies:
            shrink = 2 ** (level / self.LEVELS_PER_OCTAVE)
            size = round(bands.shape[1] / shrink), round(bands.shape[0] / shrink)
            self._copies[key] = bands, resize(bands, size)  # holding the original keeps its id from being reused
        return self._copies[key][1]


def thermal_pair(place: Place, side_px: int, rng: Rng) -> tuple[Array, Array]:
    """A visible and a simulated thermal view, 1 x H x W each, in the range of brightness that real pairs have."""
    view = random_view(place.dates[0].shape, side_px, sensors.log_uniform(rng, 0.35, 1.3), rng)
    bands = cut(place.dates[rng.integers(len(place.dates))], view, side_px)
    pair = sensors.exposed(sensors.visible(bands, rng), rng), sensors.thermal(bands, rng)
    return pair[0][None], pair[1][None]
