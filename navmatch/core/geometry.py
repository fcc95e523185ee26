"""Plane transforms as 3 x 3 matrices. Pixels are (x right, y down), with whole numbers at their centres."""

import math
from typing import Any

import numpy as np

from navmatch.core.types import Array, Size


def shift(x: float, y: float) -> Array:
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def similarity(clockwise_deg: float, scale: float = 1.0) -> Array:
    """Turn and scale about the origin; clockwise as seen on a screen."""
    cos, sin = scale * math.cos(math.radians(clockwise_deg)), scale * math.sin(math.radians(clockwise_deg))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1.0]])


def zoom(x_factor: float, y_factor: float | None = None) -> Array:
    """What resizing does to coordinates: it is the image's outer corner that stays put, not its first centre."""
    y_factor = x_factor if y_factor is None else y_factor
    return np.array([[x_factor, 0, (x_factor - 1) / 2], [0, y_factor, (y_factor - 1) / 2], [0, 0, 1.0]])


def apply(transform: Array, points: Array) -> Array:
    """Transform points of shape (..., 2)."""
    moved = np.asarray(points, np.float64) @ transform[:, :2].T + transform[:, 2]
    return moved[..., :2] / moved[..., 2:]


def centre(size: Size) -> Array:
    return (np.array(size) - 1) / 2


def corners(size: Size) -> Array:
    """An image's outer corners, clockwise from the top left."""
    return np.array([[0, 0], [size[0], 0], size, [0, size[1]]]) - 0.5


def box_corners(boxes: Array) -> Array:
    """The four corners of boxes of shape (..., 2, 2), each a least and a greatest corner."""
    return np.stack([boxes[..., [0, 1, 1, 0], 0], boxes[..., [0, 0, 1, 1], 1]], axis=-1)


def bounds(points: Array) -> Array:
    """The box around points of shape (..., N, 2)."""
    return np.stack([points.min(axis=-2), points.max(axis=-2)], axis=-2)


def grid(size: Size, count: int) -> Array:
    """`count` x `count` points from edge to edge of an image, as a flat list."""
    return np.stack(np.meshgrid(*(np.linspace(-0.5, side - 0.5, count) for side in size)), axis=-1).reshape(-1, 2)


def pixel_grid(size: Size) -> Array:
    """Every pixel's own x and y, H x W x 2."""
    return np.dstack(np.meshgrid(*(np.arange(side, dtype=np.float32) for side in size)))


def scale_at(transform: Array, point: Array) -> float:
    return math.sqrt(abs(np.linalg.det(jacobian(transform, point))))


def jacobian(transform: Array, point: Array) -> Array:
    """The 2 x 2 linear part of a homography at a point."""
    depth = transform[2, :2] @ point + transform[2, 2]
    return (transform[:2, :2] - np.outer(apply(transform, point), transform[2, :2])) / depth


def turn_and_scale(linear: Array) -> tuple[float, float]:
    """The clockwise degrees and the scale of the similarity nearest to a 2 x 2 matrix."""
    cos, sin = (linear[0, 0] + linear[1, 1]) / 2, (linear[1, 0] - linear[0, 1]) / 2
    return math.degrees(math.atan2(sin, cos)) % 360, math.hypot(cos, sin)


def angle_between(first_deg: Any, second_deg: Any) -> Any:
    return abs((first_deg - second_deg + 180) % 360 - 180)


def same_shape(first: Size, second: Size) -> bool:
    """Frames of another size may show one view; frames of another shape cannot."""
    return abs(math.log(first[0] * second[1] / (first[1] * second[0]))) <= 0.02 + 1 / min(*first, *second)
