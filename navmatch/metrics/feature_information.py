"""Feature mutual information (Haghighat and Razian, 2014) on one level of the discrete Meyer wavelet.

A 3 x 3 window is read as a distribution over its nine places. Two windows' joint distribution is the mix of
independence and a Frechet bound that has their correlation. A bound has at most 17 cells that are not zero, so only
those are visited.
"""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pywt

from navmatch.core.types import Array

PLACES = 9
CHUNK = 8192  # windows at a time, which keeps them in the processor's cache


def fmi_wavelet(first: Array, second: Array, fused: Array) -> float:
    windows = [np.lib.stride_tricks.sliding_window_view(_features(image), (3, 3)) for image in (first, second, fused)]
    rows = max(1, CHUNK // windows[0].shape[1])

    def chunk(start: int) -> float:
        a, b, f = (
            _distributions(each[start : start + rows].transpose(3, 2, 0, 1).reshape(PLACES, -1)) for each in windows
        )
        return float(shared_information(a, f).sum(dtype=float) + shared_information(b, f).sum(dtype=float))

    with ThreadPoolExecutor(cv2.getNumThreads()) as pool:
        total = sum(pool.map(chunk, range(0, len(windows[0]), rows)))
    return total / (2 * windows[0].shape[0] * windows[0].shape[1])


def _features(image: Array) -> Array:
    low, (horizontal, vertical, diagonal) = pywt.dwt2(image, "dmey")
    return np.block([[low, horizontal], [vertical, diagonal]]).astype(np.float32)


def _distributions(windows: Array) -> Array:
    raised = windows - windows.min(axis=0)
    raised += raised.max(axis=0) == 0
    return raised / raised.sum(axis=0)


def _surprise(shares: Array) -> Array:
    return -shares * np.log2(np.maximum(np.abs(shares), np.float32(1e-30)))


def shared_information(ours: Array, theirs: Array) -> Array:
    """2 I / (H + H) for each column of two 9 x N arrays of distributions; 1 where they are the same."""
    same, places, count = (ours == theirs).all(axis=0), np.arange(PLACES, dtype=np.float32)[:, None], ours.shape[1]
    x, y = ours - np.float32(1 / PLACES), theirs - np.float32(1 / PLACES)
    correlation = (x * y).sum(axis=0) / np.maximum(np.sqrt((x * x).sum(axis=0) * (y * y).sum(axis=0)), 1e-12)
    theirs = np.where(correlation < 0, theirs[::-1], theirs)  # the lower bound is the upper one, mirrored

    # The upper bound pairs equal quantiles. Each step of either cumulative sum ends a cell; the lowest bit says whose.
    steps = np.vstack([np.cumsum(ours[:-1], axis=0), np.cumsum(theirs[:-1], axis=0)]).view(np.int32) & ~1
    steps[PLACES - 1 :] |= 1
    steps = np.ascontiguousarray(np.sort(np.ascontiguousarray(steps.T), axis=1).T)
    masses = np.diff((steps & ~1).view(np.float32), axis=0, prepend=np.float32(0), append=np.float32(1))
    columns = np.vstack([np.zeros(count, np.int32), np.cumsum(steps & 1, axis=0, dtype=np.int32)])
    rows = np.arange(len(columns), dtype=np.int32)[:, None] - columns

    (our_mean, our_variance), (their_mean, their_variance) = (
        (mean := (places * each).sum(axis=0), ((places - mean) ** 2 * each).sum(axis=0)) for each in (ours, theirs)
    )
    covariance = (masses * (rows * columns).astype(np.float32)).sum(axis=0) - our_mean * their_mean
    mix = np.where(
        covariance > 1e-6,
        np.abs(correlation) * np.sqrt(our_variance * their_variance) / np.maximum(covariance, 1e-6),
        0,
    )
    window = np.arange(count, dtype=np.int32)
    independent = (1 - mix) * ours.take(rows * count + window) * theirs.take(columns * count + window)
    apart = _surprise(ours).sum(axis=0) + _surprise(theirs).sum(axis=0)
    together = (
        (1 - mix) * apart
        + _surprise(1 - mix)
        + (_surprise(independent + mix * masses) - _surprise(independent)).sum(axis=0)
    )
    return np.where(same, 1, 2 * (apart - together) / np.maximum(apart, 1e-12))
