"""Visual information fidelity in the pixel domain (Sheikh and Bovik), and its form for fusion (Han et al., 2013)."""

from collections.abc import Iterator

import cv2
import numpy as np

from navmatch.core.types import Array

WINDOWS_PX = (17, 9, 5, 3)
VIF_NOISE, VIFF_NOISE = 2.0, 0.005 * 255**2
VIFF_WEIGHTS = np.array([1, 0, 0.15, 1]) / 2.15
TINY = 1e-10


def vif(source: Array, fused: Array) -> float:
    kept, offered = np.sum(
        [(kept.sum(), offered.sum()) for _, kept, offered in _scales(source, fused, VIF_NOISE)], axis=0
    )
    return float(kept / offered) if offered else 0.0


def viff(first: Array, second: Array, fused: Array) -> float:
    """Each pixel counts for the source whose gain is the lower."""
    scores = []
    for ours, theirs in zip(_scales(first, fused, VIFF_NOISE), _scales(second, fused, VIFF_NOISE), strict=True):
        kept, offered = (np.where(ours[0] < theirs[0], ours[part], theirs[part]) + 1e-7 for part in (1, 2))
        scores.append(kept.sum() / offered.sum())
    return float(VIFF_WEIGHTS @ scores)


def _scales(source: Array, fused: Array, noise: float) -> Iterator[tuple[Array, Array, Array]]:
    """At each scale and pixel: the gain, the information that the fused image keeps, and what the source offers."""
    for scale, side in enumerate(WINDOWS_PX):
        if scale:
            source, fused = (np.ascontiguousarray(_mean(image, side)[::2, ::2]) for image in (source, fused))
        ours, theirs = _mean(source, side), _mean(fused, side)
        variance = np.maximum(_mean(source * source, side) - ours**2, 0)
        shared = _mean(source * fused, side) - ours * theirs
        gain = np.where(variance < TINY, 0, np.maximum(shared / (variance + TINY), 0))
        distortion = np.maximum(_mean(fused * fused, side) - theirs**2 - gain * shared, TINY)
        yield (
            gain,
            np.log1p(gain**2 * variance / (distortion + noise)),
            np.log1p(np.where(variance < TINY, 0, variance) / noise),
        )


def _mean(image: Array, side: int) -> Array:
    return cv2.GaussianBlur(image, (side, side), side / 5)[side // 2 : -(side // 2), side // 2 : -(side // 2)]
