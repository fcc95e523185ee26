"""Simulated sensors and their faults. Each takes bands or grey on 0..1, and a generator that decides all else."""

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.imagery.pixels import grey, magnitude, resize, smooth

Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def noise(shape: tuple[int, ...], rng: Rng) -> Array:
    return rng.standard_normal(shape, np.float32)


def blotches(shape: tuple[int, ...], rng: Rng, low_px: float = 24, high_px: float = 110) -> Array:
    """A smooth random field of unit deviation."""
    cell = log_uniform(rng, low_px, high_px)
    cells = int(shape[0] / cell) + 2, int(shape[1] / cell) + 2
    field = cv2.resize(noise(cells, rng), None, fx=cell, fy=cell, interpolation=cv2.INTER_CUBIC)
    return field[: shape[0], : shape[1]]


def blur(image: Array, sigma_px: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma_px)


def standardised(image: Array) -> Array:
    mean, deviation = cv2.meanStdDev(image)
    return (image - float(mean[0, 0])) / (float(deviation[0, 0]) + 1e-6)


def plants(bands: Array) -> Array:
    """How surely each pixel is a plant, on 0..1, by how much more infrared than red it reflects."""
    red, near_infrared = bands[..., 0], bands[..., 3]
    return np.clip(3 * (near_infrared - red) / (near_infrared + red + 0.05), 0, 1)


def sharpened(image: Array, rng: Rng) -> Array:
    return image + rng.uniform(0, 1.5) * (image - blur(image, 1))


def daylight(image: Array, rng: Rng) -> Array:
    return image + noise(image.shape, rng) * (rng.uniform(0.2, 2) / 255)


def darkness(image: Array, rng: Rng) -> Array:
    return image * log_uniform(rng, 0.005, 0.1) + noise(image.shape, rng) * (rng.uniform(1.4, 2.8) / 255)


def haze(image: Array, rng: Rng) -> Array:
    veil = np.clip(rng.uniform(0.65, 1) + rng.uniform(0.15, 0.45) * blotches(image.shape, rng, 40), 0.2, 1)
    return image * (1 - veil) + rng.uniform(0.7, 0.95) * veil + noise(image.shape, rng) * (rng.uniform(0.5, 1.6) / 255)


def glare(image: Array, rng: Rng) -> Array:
    return np.minimum(daylight(image + np.maximum(blotches(image.shape, rng), 0), rng), 1)


def smear(image: Array, rng: Rng) -> Array:
    """Motion blur."""
    kernel = np.zeros((9, 9), np.float32)
    dx, dy = (int(step) for step in rng.integers(-4, 5, 2))
    cv2.line(kernel, (4 - dx, 4 - dy), (4 + dx, 4 + dy), 1)
    return daylight(blur(cv2.filter2D(image, -1, kernel / kernel.sum()), rng.uniform(0.3, 1.2)), rng)


def dead(image: Array, rng: Rng) -> Array:
    return noise(image.shape, rng) * int(rng.integers(2))


def visible(bands: Array, rng: Rng) -> Array:
    return grey(bands[..., :3]) ** log_uniform(rng, 0.75, 1.33)


def other_band(bands: Array, rng: Rng) -> Array:
    """A band that no sensor has: a random function of all four, which keeps edges but not brightness or polarity."""
    means, deviations = cv2.meanStdDev(bands)
    spread = np.sqrt((deviations**2).mean() + means.var()) + 1e-3
    mix = noise((4, 5), rng) * rng.uniform(0.3, 1)
    mix[:, :4] /= spread
    mix[:, 4:] -= mix[:, :4] @ means
    hidden = np.tanh(cv2.transform(bands, mix))
    return 0.5 + 0.17 * standardised(cv2.transform(hidden, noise((1, 4), rng)))


def patchwork(image: Array, rng: Rng) -> Array:
    """Contrast that is kept, lost or reversed from one material to the next, with small dark ponds among them."""
    detail = image - smooth(image, log_uniform(rng, 3, 12))
    mixed = detail * np.tanh(1.5 * blotches(image.shape, rng, 10, 50) + rng.normal(0, 0.7))
    ponds = blotches(image.shape, rng, 2, 6) > rng.uniform(1.3, 2.5)
    return 0.5 + 0.15 * (standardised(mixed) - rng.uniform(0, 3) * ponds.astype(np.float32))


def infrared(image: Array, rng: Rng, poor: bool) -> Array:
    """An infrared camera. A poor one has fewer pixels, stripes, and patches where the contrast is washed out."""
    size = image.shape[1], image.shape[0]
    shrink = rng.uniform(1.1, 2.4) if poor or rng.random() < 0.1 else 1
    image = resize(image, (round(size[0] / shrink), round(size[1] / shrink)))
    if poor:
        contrast = np.clip(rng.uniform(0.1, 0.5) + 0.35 * blotches(image.shape, rng, 20, 60), 0, 0.8)
        stripes = noise((1, image.shape[1]) if rng.random() < 0.8 else (image.shape[0], 1), rng)
        image = (image - image.mean()) * contrast + stripes * (rng.uniform(0, 3) / 255)
    return resize(image + noise(image.shape, rng) * (rng.uniform(0.5, 2.8) / 255), size)


def exposed(image: Array, rng: Rng) -> Array:
    """Any contrast and brightness, on 0..1."""
    image = (image - image.mean()) * log_uniform(rng, 0.3, 2) + rng.uniform(0.05, 0.85)
    return np.clip(daylight(image, rng), 0, 1)


def thermal(bands: Array, rng: Rng) -> Array:
    """A soft image of another band, often reversed, with warm objects that the visible frame does not show."""
    band = other_band(bands, rng) if rng.random() < 0.6 else np.ascontiguousarray(bands[..., 3])
    image = 0.8 * exposed(blur(band * (-1 if rng.random() < 0.4 else 1), rng.uniform(0.4, 2.5)), rng)
    warmth = np.zeros_like(image)
    for _ in range(rng.poisson(1 + image.size / 4000)):
        middle, axes = rng.uniform(0, image.shape[::-1]).tolist(), (log_uniform(rng, 3, 20), log_uniform(rng, 5, 50))
        cv2.ellipse(warmth, (middle, axes, rng.uniform(0, 180)), (rng.uniform(0.3, 1),), -1)
    warmth = blur(warmth, rng.uniform(0.5, 1.5))
    return image + (1 - image) * warmth


def uncooled(image: Array, rng: Rng) -> Array:
    """A small thermal camera: uneven gain, and the fixed pattern of its columns."""
    detail = (image - smooth(image, 12)) * np.exp(0.4 * blotches(image.shape, rng, 20, 70))
    columns = noise((1, image.shape[1]), rng) * rng.uniform(0, 0.25) * detail.std()
    return 0.5 + detail + columns


def radar(bands: Array, rng: Rng) -> Array:
    """Side-looking radar: smooth ground is dark, plants are grey, walls and corners flash, and all is speckled."""
    optical = standardised(grey(bands[..., :3]))
    green = plants(bands)
    dx, dy = (cv2.Sobel(optical, -1, *order) for order in ((1, 0), (0, 1)))
    edges = magnitude(dx, dy)
    rough = standardised(np.log(blur(edges, rng.uniform(0.7, 2.5)) + 0.3))
    level = (
        rng.uniform(0, 0.7) * rough
        + rng.uniform(-0.2, 1.2) * green
        + rng.uniform(0, 0.6) * standardised(other_band(bands, rng))
        + rng.normal(0, 0.2) * optical
        + rng.uniform(0, 0.4) * blotches(optical.shape, rng, 5, 40)
    )
    look = rng.uniform(0, 2 * np.pi)
    facing = float(np.cos(look)) * dx + float(np.sin(look)) * dy
    walls = np.abs(facing) if rng.random() < 0.6 else np.maximum(facing, 0)
    flashes = (
        (walls / (edges.mean() + 1e-3)) ** 2 * (1 - 0.8 * green) * np.exp(1.2 * blotches(optical.shape, rng, 2, 9))
    )
    layover = np.eye(2, 3, dtype=np.float32)
    layover[:, 2] = rng.uniform(0, 2.5) * np.array([np.cos(look), np.sin(look)])
    flashes = cv2.warpAffine(flashes, layover, optical.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    power = blur(np.exp(np.clip(level, -5, 5)) + log_uniform(rng, 0.05, 3) * flashes, rng.uniform(0.2, 0.8))
    looks = log_uniform(rng, 1.2, 10)
    power = blur(power * rng.standard_gamma(looks, power.shape, np.float32), rng.uniform(0.2, 0.65))
    amplitude = np.maximum(power, 0) ** rng.uniform(0.3, 0.75)
    return np.minimum(amplitude, amplitude.mean() + rng.uniform(2, 6) * amplitude.std())


def reprocessed_radar(echoes: Array, rng: Rng) -> Array:
    """A real radar image as another product might give it: with another tone curve, and often more speckle."""
    image = np.maximum(echoes, 0.004) ** log_uniform(rng, 0.6, 1.8)
    if rng.random() < 0.4:
        looks = log_uniform(rng, 3, 30)
        image = image * np.sqrt(rng.standard_gamma(looks, image.shape, np.float32))
    return blur(image, rng.uniform(0.2, 0.7))


def coverage(shape: tuple[int, ...], rng: Rng) -> Array:
    """Which pixels exist: all but a corner or side, or all but some holes."""
    if rng.random() < 0.3:
        return blotches(shape, rng, 12, 60) < rng.uniform(0.6, 1.5)
    ys, xs = np.ogrid[: shape[0], : shape[1]]
    angle = rng.uniform(0, 2 * np.pi)
    return (xs / shape[1] - 0.5) * np.cos(angle) + (ys / shape[0] - 0.5) * np.sin(angle) < rng.uniform(0.1, 0.5)
