"""A frame and the map around it, as the dense matcher meets them: of another date, sensor, season or viewpoint."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from navmatch.core.geometry import shift, similarity
from navmatch.core.types import Array
from navmatch.io.places import Place
from navmatch.training import relief, seasons, sensors
from navmatch.training.crops import Pyramids, random_view
from navmatch.training.sensors import Rng, log_uniform

FRAME_PX, MAP_PX = 96, 144
# How often each kind of frame is drawn, from a place without radar and from a place with it.
KINDS = {"visible": 0.19, "oblique": 0.26, "infrared": 0.21, "other band": 0.08, "thermal": 0.05, "made radar": 0.21}
RADAR_PLACE_KINDS = {"real radar": 0.74, "other band": 0.18, "thermal": 0.03, "made radar": 0.05}
# Pixels of the place to one of the view.
ZOOM_OUT = {"oblique": (0.6, 2.8), "real radar": (0.8, 3.2)}
USUAL_ZOOM_OUT = 0.7, 3.6
TALLEST_PX = 5, 20  # in pixels of the place
SEASONS = {sensors.visible: 0.65, seasons.overcast: 0.08, seasons.leaf_off: 0.15, seasons.snow: 0.12}
OBLIQUE_SEASONS = {sensors.visible: 0.45, seasons.overcast: 0.38, seasons.leaf_off: 0.12, seasons.snow: 0.05}
LIGHTS = {sensors.daylight: 0.45, sensors.haze: 0.35, sensors.darkness: 0.1, sensors.smear: 0.1}

Choice = TypeVar("Choice")


@dataclass(frozen=True, eq=False)
class Pair:
    """Grey float32 pixels, of any brightness."""

    frame: Array
    map: Array
    map_from_frame: Array
    kind: str


def frame_and_map(place: Place, pyramids: Pyramids, rng: Rng, kind: str | None = None) -> Pair:
    kinds = KINDS if place.radar is None else RADAR_PLACE_KINDS
    kind = kind or _draw(kinds, rng)
    zoom_out = log_uniform(rng, *ZOOM_OUT.get(kind, USUAL_ZOOM_OUT))
    place_from_map = random_view(place.dates[0].shape, MAP_PX, zoom_out, rng)
    map_from_frame = _pose(kind, rng)
    order = rng.permutation(len(place.dates))
    map_bands = pyramids.cut(place.dates[order[0]], place_from_map, MAP_PX)
    tallest_px = rng.uniform(*TALLEST_PX) / zoom_out
    ground = _satellite_map(map_bands, tallest_px, rng) if kind == "oblique" else _map(map_bands, rng)

    if kind == "real radar" and place.radar is not None:
        seen = place.radar
    elif kind in ("infrared", "other band") and rng.random() < 0.4:
        seen = place.dates[order[0]]
    else:
        seen = place.dates[order[-1]]
    bands = pyramids.cut(seen, place_from_map @ map_from_frame, FRAME_PX)
    return Pair(_frame(bands, kind, tallest_px, rng), ground, map_from_frame, kind)


def _draw(shares: Mapping[Choice, float], rng: Rng) -> Choice:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def _pose(kind: str, rng: Rng) -> Array:
    """Anywhere on the map, and off in heading and scale by about as much as the search's steps leave."""
    reach = (MAP_PX - FRAME_PX) / 2
    position = shift(*((MAP_PX - 1) / 2 + rng.uniform(-reach, reach, 2)))
    linear = similarity(rng.normal(0, 4.5), math.exp(rng.normal(0, 0.05)))
    if kind == "oblique":  # an error in pitch, or a slope, stretches the levelled frame
        linear[:2, :2] += rng.normal(0, 0.025, (2, 2))
    return position @ linear @ shift(-(FRAME_PX - 1) / 2, -(FRAME_PX - 1) / 2)


def _map(bands: Array, rng: Rng) -> Array:
    image = sensors.visible(bands, rng) if rng.random() < 0.85 else sensors.other_band(bands, rng)
    if rng.random() < 0.25:
        image = sensors.blur(image, rng.uniform(0.3, 1.3))
    return sensors.daylight(image, rng)


def _satellite_map(bands: Array, tallest_px: float, rng: Rng) -> Array:
    """Softer than a drone's frame, with hard shadows and strong contrast."""
    image = sensors.visible(bands, rng)
    if rng.random() < 0.4:
        height = np.maximum(*relief.guess_height(bands, rng))
        image = relief.shadowed(image, height, tallest_px * rng.uniform(0.3, 0.9), rng)
    image = np.maximum(image - rng.uniform(0, 0.6) * image.mean(), 0.02)
    if rng.random() < 0.6:
        image = sensors.blur(image, rng.uniform(0.4, 1.4))
    return sensors.daylight(image, rng)


def _frame(bands: Array, kind: str, tallest_px: float, rng: Rng) -> Array:
    if kind == "real radar":
        return sensors.reprocessed_radar(bands, rng)
    if kind == "made radar":
        return sensors.radar(bands, rng)
    if kind == "oblique":
        return _oblique(bands, tallest_px, rng)
    if kind == "visible":
        image = _visible(bands, tallest_px, rng)
    elif kind == "thermal":
        image = sensors.uncooled(sensors.thermal(bands, rng), rng)
    else:
        image = _infrared(bands, kind, rng)
    return sensors.blur(image, rng.uniform(0.2, 0.6))  # as turning a frame upright does


def _visible(bands: Array, tallest_px: float, rng: Rng) -> Array:
    season = _draw(SEASONS, rng)
    image = season(bands, rng)
    if rng.random() < 0.25:  # a low sun
        height = np.maximum(*relief.guess_height(bands, rng))
        image = relief.shadowed(image, height, tallest_px * rng.uniform(0.5, 2), rng)
    light = _draw(LIGHTS, rng)
    return light(image, rng)


def _oblique(bands: Array, tallest_px: float, rng: Rng) -> Array:
    season = _draw(OBLIQUE_SEASONS, rng)
    image = season(bands, rng)
    if rng.random() < 0.5:
        image = seasons.cluttered(image, rng)
    crowns, roofs = relief.guess_height(bands, rng)
    leaves = sensors.blur(sensors.noise(image.shape, rng), rng.uniform(0.5, 1.2))
    image = image * (1 + rng.uniform(0, 0.8) * leaves * np.minimum(3 * crowns, 1))  # detail that the map lacks
    if rng.random() < 0.4:
        image = relief.shadowed(image, np.maximum(crowns, roofs), tallest_px * rng.uniform(0.3, 1.3), rng)
    towards = rng.uniform(0, 2 * math.pi)
    image = relief.leaning(image, crowns, roofs, tallest_px * rng.uniform(0.3, 1.2), towards, rng)
    image = relief.over_hills(image, towards, rng)
    if rng.random() < 0.3:
        return sensors.daylight(relief.foreshortened(image, towards, rng), rng)
    return sensors.daylight(sensors.sharpened(image, rng), rng)


def _infrared(bands: Array, kind: str, rng: Rng) -> Array:
    band = np.ascontiguousarray(bands[..., 3]) if kind == "infrared" else sensors.other_band(bands, rng)
    if rng.random() < 0.3:
        band = sensors.patchwork(band, rng)
    if rng.random() < 0.2:
        band = -band
    return sensors.infrared(band, rng, poor=rng.random() < 0.25)
