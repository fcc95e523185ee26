"""Fusion metrics by their textbook definitions, on grey 0..255. docs/experiments.md has other conventions."""

from collections.abc import Callable

import cv2
import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.imagery.arrays import checked, valid_pixels, value_range
from navmatch.imagery.pixels import magnitude
from navmatch.metrics.feature_information import fmi_wavelet
from navmatch.metrics.fidelity import vif, viff

MIN_SIDE_PX = 48  # VIF's fourth scale needs 41
MAX_PIXELS = 40_000_000
TSALLIS_Q = 1.85


def as_grey(image: Array) -> Array:
    """Whole numbers on 0..255. Colour goes by its luma, as in the papers; deeper images as `fuse` sees them."""
    pixels = image if image.ndim == 2 else cv2.cvtColor(np.ascontiguousarray(image[..., :3]), cv2.COLOR_RGB2GRAY)
    if image.dtype != np.uint8 and (valid := valid_pixels(image)) is not None:
        pixels = np.where(valid, pixels, np.nan)  # a hole must not set the range
    low, high = value_range(pixels.astype(np.float32), image.dtype)
    return np.rint(np.nan_to_num((pixels.astype(float) - low) * 255 / (high - low), posinf=255, neginf=0))


def joint(first: Array, second: Array) -> Array:
    """The share of pixels with each pair of values."""
    return np.bincount((first * 256 + second).astype(np.intp).ravel(), minlength=256**2).reshape(256, 256) / first.size


def _bits(shares: Array) -> float:
    return float(abs((shares[shares > 0] * np.log2(shares[shares > 0])).sum()))


def entropy(image: Array) -> float:
    return _bits(np.bincount(image.astype(np.intp).ravel()) / image.size)


def mutual_information(first: Array, second: Array) -> float:
    shares = joint(first, second)
    return _bits(shares.sum(axis=0)) + _bits(shares.sum(axis=1)) - _bits(shares)


def tsallis_information(first: Array, second: Array) -> float:
    shares = joint(first, second)
    ours, theirs = np.nonzero(shares)
    ratios = shares[ours, theirs] / (shares.sum(axis=1)[ours] * shares.sum(axis=0)[theirs])
    return float((shares[ours, theirs] @ ratios ** (TSALLIS_Q - 1) - 1) / (TSALLIS_Q - 1))


def ncie(first: Array, second: Array, fused: Array) -> float:
    ab, af, bf = (mutual_information(*pair) / 8 for pair in ((first, second), (first, fused), (second, fused)))
    return 1 - _bits(np.linalg.eigvalsh([[1, ab, af], [ab, 1, bf], [af, bf, 1]]) / 3) / 8


def spatial_frequency(image: Array) -> float:
    return float(np.sqrt(np.mean(np.diff(image, axis=0) ** 2) + np.mean(np.diff(image, axis=1) ** 2)))


def average_gradient(image: Array) -> float:
    return float(np.mean(np.sqrt((np.diff(image, axis=0)[:, :-1] ** 2 + np.diff(image, axis=1)[:-1] ** 2) / 2)))


def ssim(first: Array, second: Array) -> float:
    from skimage.metrics import structural_similarity

    return float(
        structural_similarity(first, second, data_range=255, gaussian_weights=True, use_sample_covariance=False)
    )


def qabf(first: Array, second: Array, fused: Array, as_vifb: bool = False) -> float:
    """Xydeas and Petrovic's edge transfer. VIFB pads with zeros, and scores equal strengths by the strength, not 1."""

    def edges(image: Array) -> tuple[Array, Array]:
        border = cv2.BORDER_CONSTANT if as_vifb else cv2.BORDER_REPLICATE
        dx, dy = (cv2.Sobel(image, cv2.CV_32F, *order, borderType=border) for order in ((1, 0), (0, 1)))
        return magnitude(dx, dy), np.where(dx == 0, np.float32(np.pi / 2), np.arctan(-dy / np.where(dx == 0, 1, dx)))

    fused_strength, fused_angle = edges(fused.astype(np.float32))
    kept = total = 0.0
    for strength, angle in (edges(source.astype(np.float32)) for source in (first, second)):
        ratio = np.minimum(strength, fused_strength) / np.maximum(np.maximum(strength, fused_strength), 1e-12)
        ratio = np.where(strength == fused_strength, fused_strength if as_vifb else 1, ratio)
        turn = 1 - np.abs(angle - fused_angle) / (np.pi / 2)
        quality = 0.9994 / (1 + np.exp(-15 * (ratio - 0.5))) * 0.9879 / (1 + np.exp(-22 * (turn - 0.8)))
        kept, total = kept + float((quality * strength).sum(dtype=float)), total + float(strength.sum(dtype=float))
    return kept / total if total else 0.0


METRICS: dict[str, Callable[[Array, Array, Array], float]] = {
    "EN": lambda a, b, f: entropy(f),
    "SD": lambda a, b, f: float(f.std()),
    "MI": lambda a, b, f: mutual_information(a, f) + mutual_information(b, f),
    "SSIM": lambda a, b, f: (ssim(a, f) + ssim(b, f)) / 2,
    "VIF": lambda a, b, f: vif(a, f) + vif(b, f),
    "VIFF": viff,
    "SF": lambda a, b, f: spatial_frequency(f),
    "AG": lambda a, b, f: average_gradient(f),
    "Qabf": qabf,
    "FMI_w": fmi_wavelet,
    "Q_NCIE": ncie,
    "Q_TE": lambda a, b, f: tsallis_information(a, f) + tsallis_information(b, f),
}


def fusion_metrics(
    first: Array, second: Array, fused: Array, names: tuple[str, ...] = tuple(METRICS)
) -> dict[str, float]:
    images = [checked(name, image, MIN_SIDE_PX) for name, image in (("A", first), ("B", second), ("FUSED", fused))]
    if len(sizes := {f"{image.shape[1]} x {image.shape[0]}" for image in images}) > 1:
        raise InputError(f"the three images must be of one size, not {' and '.join(sorted(sizes))} px")
    if images[0].shape[0] * images[0].shape[1] > MAX_PIXELS:
        raise InputError(f"metrics take images of at most {MAX_PIXELS // 10**6} megapixels")
    greys = [as_grey(image) for image in images]
    return {name: METRICS[name](*greys) for name in names}
