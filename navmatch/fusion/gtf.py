"""`gtf`: the infrared frame's brightness with the visible frame's gradients (Ma, Chen, Li and Huang, 2016).

It lowers |fused - infrared| + 4 |grad fused - grad visible| by five rounds of reweighted least squares, as its authors
do. That stops well short of the minimum, and the published pictures owe their look to it.
"""

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.fusion.methods import Method
from navmatch.imagery.pixels import Picture, magnitude

WEIGHT = 4.0
ROUNDS, STEPS = 5, 15
SMALL_RESIDUAL, SMALL_GRADIENT = 0.01, 0.027  # below these, a term is weighted as a square
FORWARD, BACKWARD = np.array([[0, -1, 1]], np.float32), np.array([[1, -1, 0]], np.float32)


def load(name: str, threads: int | None) -> Method:
    return fuse


def fuse(visible: Picture, infrared: Picture) -> Array:
    detail = visible.filled()
    image = target = infrared.filled() - detail
    for _ in range(ROUNDS):
        closeness = 1 / np.maximum(np.abs(image - target), SMALL_RESIDUAL)
        flatness = WEIGHT / np.maximum(magnitude(*_gradient(image)), SMALL_GRADIENT)
        image = _conjugate_gradients(image, target, closeness, flatness)
    return detail + image


def _gradient(image: Array) -> tuple[Array, Array]:
    across, down = (cv2.filter2D(image, -1, kernel, borderType=cv2.BORDER_REPLICATE) for kernel in (FORWARD, FORWARD.T))
    return across, down


def _conjugate_gradients(image: Array, target: Array, closeness: Array, flatness: Array) -> Array:
    def system(values: Array) -> Array:
        parts = zip(_gradient(values), (BACKWARD, BACKWARD.T), strict=True)
        across, down = (
            cv2.filter2D(flatness * part, -1, kernel, borderType=cv2.BORDER_CONSTANT) for part, kernel in parts
        )
        return closeness * values + across + down

    residual = closeness * target - system(image)
    direction = residual / closeness
    size = (residual * direction).sum()
    for _ in range(STEPS):
        if size < 1e-12:
            break
        response = system(direction)
        step = size / (direction * response).sum()
        image, residual = image + step * direction, residual - step * response
        scaled, previous = residual / closeness, size
        size = (residual * scaled).sum()
        direction = scaled + size / previous * direction
    return image
