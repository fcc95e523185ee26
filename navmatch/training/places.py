"""Drawing places for the recipes that learn from a folder of imagery."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.io.pairs import sensor_folders
from navmatch.io.places import Place, load_places, split
from navmatch.models.runtime import load_network
from navmatch.training.radar_alignment import aligned
from navmatch.training.recipe import Course, Recipe, Settings

RADAR_SHARE = 0.27  # of the draws, where there are places both with and without radar


class Places:
    """Draws places. A sub-folder counts by the root of its area, so that a small one is not drowned."""

    def __init__(self, places: Sequence[Place]) -> None:
        self.places = list(places)
        weights = _weights(places)
        has_radar = np.array([place.radar is not None for place in places])
        for kind, share in ((has_radar, RADAR_SHARE), (~has_radar, 1 - RADAR_SHARE)):
            weights[kind] = share * weights[kind] / weights[kind].sum()
        self._cumulative = np.cumsum(weights / weights.sum())

    def __len__(self) -> int:
        return len(self.places)

    def draw(self, rng: np.random.Generator) -> Place:
        return self.places[int(np.searchsorted(self._cumulative[:-1], rng.random()))]


def _weights(places: Sequence[Place]) -> Array:
    areas = [place.dates[0].size for place in places]
    totals: Counter[Path] = Counter()
    for place, area in zip(places, areas, strict=True):
        totals[place.collection] += area
    return np.array(areas) / np.sqrt([totals[place.collection] for place in places])


def on_places(
    recipe_of: Callable[[Settings], Recipe], needs_infrared: bool = False, uses_radar: bool = False
) -> Callable[[Path, Settings], Course]:
    """The course of a recipe that learns from places."""

    def course(folder: Path, settings: Settings) -> Course:
        recipe = recipe_of(settings)
        places = load_places(folder)
        if uses_radar:
            network = load_network(
                Path(settings.start_from) if settings.start_from else "dense", ("dense-features",), 1
            )
            places = [aligned(place, network) for place in places]
        else:
            places = [place for place in places if place.radar is None]
            if not places:
                raise InputError(f"{folder}: holds only radar pairs, and {settings.model} does not learn from them")
        if needs_infrared:
            places = [place for place in places if place.has_infrared]
            if not places:
                hint = "; for labelled pairs, give --model detector" if sensor_folders(folder) else ""
                raise InputError(f"{folder}: {settings.model} needs rasters with an infrared band (R, G, B, NIR){hint}")
        digest = hashlib.sha256()
        for place in places:
            digest.update(place.dates[0].tobytes())
        training, validation = split(places, settings.seed)
        return Course(recipe, Places(training), Places(validation), digest.hexdigest())

    return course
