"""How the ground changes between the map's date and the frame's. Each takes bands or grey on 0..1."""

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.imagery.pixels import smooth
from navmatch.training.sensors import Rng, blotches, blur, log_uniform, noise, plants, standardised, visible


def snow(bands: Array, rng: Rng) -> Array:
    """Open ground turns white and loses its texture. Trees stay dark, and cleared paving turns darker than before."""
    image = visible(bands, rng)
    green = plants(bands)
    trees = green * np.clip(0.5 - standardised(image), 0, 1)
    cleared = (1 - green) * np.clip(rng.normal(0.3, 0.5) + blotches(image.shape, rng, 15, 60), 0, 1)
    cover = np.clip(rng.uniform(0.6, 1.3) + 0.25 * blotches(image.shape, rng, 6, 40), 0, 0.92)
    cover *= (1 - trees) * (1 - cleared)
    return 0.6 * image * (1 - cover) + 0.9 * cover


def leaf_off(bands: Array, rng: Rng) -> Array:
    """Some plants lose their leaves, or dry out: their tone changes, and twigs take the place of their texture."""
    image = visible(bands, rng)
    bare = plants(bands) * np.clip(0.7 + blotches(image.shape, rng, 6, 40), 0, 1)
    tone = cv2.mean(image)[0] * rng.uniform(0.7, 1.35)
    twigs = blur(noise(image.shape, rng), 0.7) * rng.uniform(0.02, 0.12)
    return np.maximum(image + bare * (tone + twigs + 0.3 * (image - smooth(image, 3)) - image), 0)


def overcast(bands: Array, rng: Rng) -> Array:
    """Without sun, what the imagery has in shadow is about as bright as its surroundings."""
    image = visible(bands, rng)
    level = cv2.mean(image)[0] * rng.uniform(0.55, 0.9)
    return image + rng.uniform(0.5, 1.1) * np.maximum(level - blur(image, 0.7), 0)


def cluttered(image: Array, rng: Rng) -> Array:
    """Cars and other small things that come and go."""
    image = image.copy()
    length_px = log_uniform(rng, 2, 9)
    middle = rng.uniform(0, image.shape[::-1])
    heading = rng.uniform(0, np.pi)
    half = length_px / 2 * np.array([np.cos(heading), np.sin(heading)])
    for position in rng.normal(middle, 25, (rng.integers(3, 25), 2)):
        ends = np.rint([position - half, position + half]).astype(int).tolist()
        cv2.line(image, ends[0], ends[1], rng.uniform(0.05, 1), max(1, round(length_px / 3.5)))
    return image
