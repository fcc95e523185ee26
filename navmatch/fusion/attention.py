"""How two feature maps (N x C x H x W) become one. It is written for NumPy arrays and torch tensors alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

Features = Any
SOFTMAX_SHARPNESS = 8  # an autoencoder blended in proportion comes out almost as flat as the average


def mean_pool(features: Features) -> Features:
    return features.mean(axis=(2, 3), keepdims=True)


def max_pool(features: Features) -> Features:
    return features.max(axis=(2, 3), keepdims=True)


def nuclear_pool(features: Features) -> Features:
    """The sum of each channel's singular values. ONNX has no SVD, so this one is for NumPy only."""
    return np.linalg.svd(features, compute_uv=False).sum(axis=2)[..., None, None]


def attend(
    first: Features,
    second: Features,
    pool: Callable[[Features], Features] = mean_pool,
    sharpness: int = SOFTMAX_SHARPNESS,
) -> Features:
    """Blend by the activity at each pixel, and by that of each channel, and average the two blends.

    Shares are a softmax of the activities' logarithms, times `sharpness`: at 1, each is in proportion to its activity.
    """

    def share(ours: Features, theirs: Features) -> Features:
        plain = (ours + 1e-4) / (ours + theirs + 2e-4)
        return plain if sharpness == 1 else plain**sharpness / (plain**sharpness + (1 - plain) ** sharpness)

    by_pixel = share(first.mean(axis=1, keepdims=True), second.mean(axis=1, keepdims=True))
    return second + (first - second) * (by_pixel / 2 + share(pool(first), pool(second)) / 2)


def add(first: Features, second: Features) -> Features:
    """Addition with equal weights."""
    return (first + second) / 2
