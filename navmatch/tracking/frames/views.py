"""A frame as odometry sees it: small, grey, without distortion, and with what must be ignored marked."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from navmatch.core.camera import Camera
from navmatch.core.geometry import centre, zoom
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import Picture, map_look, to_bytes
from navmatch.imagery.sources import Source

VIEW_PIXELS = 130_000  # 480 x 270; more would cost time and steady the track little
WIDEST_TANGENT = 1.4  # of a view's half side; a fisheye's rim would be stretched past use


def squared_radius(tangents: Array) -> Array:
    """It stops at 1, past which a small distortion that was fitted within the frame would fold the picture."""
    return np.minimum(tangents[..., :1] ** 2 + tangents[..., 1:] ** 2, 1)


def distorted(tangents: Array, radial: float) -> Array:
    return tangents * (1 + radial * squared_radius(tangents))


@dataclass(frozen=True)
class Pinhole:
    """A camera whose axis meets the middle of its picture. Rays are forward, right and down.

    `radial` is a slight distortion, which the two matrices leave out.
    """

    size: Size
    focal_px: float
    radial: float = 0.0

    @cached_property
    def pixel_from_ray(self) -> Array:
        x, y = centre(self.size)
        return np.array([[0, self.focal_px, x], [-self.focal_px, 0, y], [0, 0, 1]])

    @cached_property
    def ray_from_pixel(self) -> Array:
        return np.linalg.inv(self.pixel_from_ray)

    def rays(self, pixels: Array) -> Array:
        rays = pixels @ self.ray_from_pixel[:, :2].T + self.ray_from_pixel[:, 2]
        nearly = distorted(rays[..., :2], -self.radial)
        rays[..., :2] /= 1 + self.radial * squared_radius(nearly)
        return rays

    def pixels(self, rays: Array) -> Array:
        tangents = distorted(rays[..., :2] / np.maximum(rays[..., 2:], 1e-6), self.radial)
        return tangents @ self.pixel_from_ray[:2, :2].T + self.pixel_from_ray[:2, 2]

    def halved(self) -> "Pinhole":
        return Pinhole((self.size[0] // 2, self.size[1] // 2), self.focal_px / 2, self.radial)


@dataclass(frozen=True, eq=False)
class View:
    """`picture` is what is tracked. `other` is the second sensor's picture of the same view, where there is one."""

    picture: Picture
    other: Picture | None = None

    @cached_property
    def contrast(self) -> Array:
        """Bytes with even contrast, so that a change of exposure does not look like motion."""
        return to_bytes(map_look(self.picture.pixels, self.picture.valid))

    @cached_property
    def usable(self) -> Array:
        """Non-zero where a small patch holds only valid pixels."""
        if self.picture.valid is None:
            return np.ones(self.picture.pixels.shape, np.uint8)
        return cv2.erode(self.picture.valid.view(np.uint8), np.ones((9, 9), np.uint8))


class Lens:
    """Turns frames of one size into pictures of one pinhole. Without a calibration, a usual lens is assumed."""

    def __init__(self, frame_size: Size, camera: Camera | None) -> None:
        self.frame_size = frame_size
        factor = min(1.0, math.sqrt(VIEW_PIXELS / math.prod(frame_size)))
        size = 2 * round(frame_size[0] * factor / 2), 2 * round(frame_size[1] * factor / 2)
        self.frame_px_per_px = frame_size[0] / size[0]
        self._maps: tuple[Array, Array] | None = None
        if camera is None:
            self.pinhole = Pinhole(size, max(size))
            return
        camera = camera.resized(frame_size).unmounted()
        focal_px = camera.focal_px / self.frame_px_per_px
        self.pinhole = Pinhole(size, max(focal_px, max(size) / 2 / WIDEST_TANGENT))
        xs, ys = camera.maps(self.pinhole.ray_from_pixel, size)
        shrink = zoom(*np.divide(size, frame_size))
        xs = (xs * shrink[0, 0] + shrink[0, 2]).astype(np.float32)
        ys = (ys * shrink[1, 1] + shrink[1, 2]).astype(np.float32)
        rows, columns = np.indices(size[::-1])
        if max(np.abs(xs - columns).max(), np.abs(ys - rows).max()) > 0.2:
            self._maps = xs, ys

    def picture(self, frame: Source) -> Picture:
        picture = frame.at(self.pinhole.size)
        if self._maps is None:
            return picture
        return Picture.of(cv2.remap(picture.with_nan(), *self._maps, cv2.INTER_LINEAR, borderValue=math.nan))
