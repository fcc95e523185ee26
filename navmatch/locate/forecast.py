"""How well a flight would match a map: frames are made from the map, as the camera would see it, and searched for.

A map matches itself everywhere, so the frames get what real ones have and the map lacks: other fine detail, ground
that has changed, and buildings and trees that lean away from the camera. No map says how tall those are.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geo import offsets_m, wrap_lon
from navmatch.core.geometry import apply, centre, shift, similarity, zoom
from navmatch.core.priors import Prior
from navmatch.core.types import Array, Size
from navmatch.imagery.arrays import MIN_SIDE_PX
from navmatch.imagery.pixels import stretch
from navmatch.locate.footprint import Footprint
from navmatch.locate.locator import Locator
from navmatch.locate.survey import GAP, Survey
from navmatch.maps.plane import Plane

USUAL_RELIEF_M = 10.0  # grown trees, or three storeys
GOOD_SHARE, FAIR_SHARE = 0.8, 0.6  # of the frames
CLEAR_OF_RELIEF = 3.0  # times its height; lower down, too little of the ground shows for frames to be joined


@dataclass(frozen=True)
class Settings:
    places: int = 30
    side_px: int = 448  # of a levelled frame
    lasting_m: float = 0.5  # one sigma of the blur that leaves what two dates share; cars and leaves go
    changed_share: float = 0.15  # of the ground
    patch_m: float = 12.0  # the width of a roof, a crown, or a patch of change
    least_patch_px: float = 8.0  # on a coarse map it is whole fields that change
    noise: float = 0.03  # of the frame's range
    right_within: float = 0.2  # of the frame's side


SETTINGS = Settings()


@dataclass(frozen=True, eq=False)
class Place:
    plane: Plane
    middle_m: Array


class Forecast:
    """For a camera with that footprint, `height_m` above the ground."""

    def __init__(self, locator: Locator, footprint: Footprint, height_m: float) -> None:
        self._locator = locator
        self._height_m = height_m
        self._levelling = footprint.levelling
        self.span_m = height_m * footprint.span
        factor = SETTINGS.side_px / max(self._levelling.size)
        width, height = (max(MIN_SIDE_PX, round(side * factor)) for side in self._levelling.size)
        self._size: Size = width, height
        self._gsd_m = height_m / self._levelling.focal_px / factor
        self._frame_from_view = zoom(*np.divide(self._size, self._levelling.size))

    def trials(self, places: Sequence[Place], relief_m: float) -> Iterator[bool]:
        """Whether a frame of each place is found, among buildings and trees that are `relief_m` tall."""
        for seed, place in enumerate(places):
            rng = np.random.default_rng(seed)
            heading_deg = rng.uniform(0, 360)
            yield self._is_found(self._frame(place, heading_deg, relief_m, rng), place, heading_deg)

    def _is_found(self, frame: Array, place: Place, heading_deg: float) -> bool:
        """With the priors of a flight that is being tracked."""
        lon_lat = place.plane.lon_lat(place.middle_m)
        lon, lat = lon_lat.tolist()
        prior = Prior(lat=lat, lon=wrap_lon(lon), radius_m=self.span_m / 2, heading_deg=heading_deg, gsd_m=self._gsd_m)
        fix = self._locator.locate(frame, prior=prior, brief=True)
        if not fix:
            return False
        miss_m = np.hypot(*offsets_m(lon_lat, np.array([fix.lon, fix.lat])))
        return bool(miss_m < SETTINGS.right_within * self.span_m)

    def _frame(self, place: Place, heading_deg: float, relief_m: float, rng: np.random.Generator) -> Array:
        """Levelled, with NaN outside the camera's view."""
        plane_from_frame = shift(*place.middle_m) @ similarity(heading_deg, self._gsd_m) @ shift(*-centre(self._size))
        ground = place.plane.render(plane_from_frame, self._size, Clock())
        patch_px = max(SETTINGS.patch_m, SETTINGS.least_patch_px * place.plane.gsd_m) / self._gsd_m
        lasting_px = max(SETTINGS.lasting_m, 0.8 * place.plane.gsd_m) / self._gsd_m
        pixels = _aged(stretch(ground.filled()), lasting_px, patch_px, rng)
        # From none to twice the usual height. Their mean only changes the scale, so it is left out.
        heights_m = relief_m * (2 * _field(self._size, patch_px, rng) - 1)
        pixels = self._leaning(pixels, heights_m) + rng.normal(0, SETTINGS.noise, pixels.shape)

        outline = np.rint(apply(self._frame_from_view, self._levelling.outline_px)).astype(np.int32)
        seen = cv2.fillPoly(np.zeros(pixels.shape, np.uint8), [outline], 1) > 0
        if ground.valid is not None:
            seen &= ground.valid
        return np.where(seen, pixels, np.nan).astype(np.float32)

    def _leaning(self, pixels: Array, heights_m: Array) -> Array:
        """What stands tall is seen further from the point below the aircraft, by its share of the aircraft's height."""
        below_x, below_y = apply(self._frame_from_view @ np.linalg.inv(self._levelling.rays_from_view), np.zeros(2))
        nearer = np.clip(1 - heights_m / self._height_m, 0.2, 1.8)
        ys, xs = np.indices(pixels.shape)
        from_xs = (below_x + nearer * (xs - below_x)).astype(np.float32)
        from_ys = (below_y + nearer * (ys - below_y)).astype(np.float32)
        return cv2.remap(pixels, from_xs, from_ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def outlook(flat_share: float, share: float, height_m: float, relief_m: float) -> Literal["good", "fair", "poor"]:
    """The tracker joins frames into an overhead view, which takes out the lean: that view fares like flat ground."""
    if share >= GOOD_SHARE:
        return "good"
    if flat_share >= FAIR_SHARE and height_m >= CLEAR_OF_RELIEF * relief_m:
        return "fair"
    return "poor"


def _aged(pixels: Array, lasting_px: float, patch_px: float, rng: np.random.Generator) -> Array:
    """What has changed is taken from the frame's other end, mirrored, so that it is as busy as what it replaces."""
    size = pixels.shape[1], pixels.shape[0]
    elsewhere = np.roll(pixels[::-1], size[0] // 2, axis=1)
    sigma_px = min(lasting_px, max(size) / 8)
    aged = elsewhere + cv2.GaussianBlur(pixels - elsewhere, (0, 0), sigma_px)
    return np.where(_field(size, patch_px, rng) < SETTINGS.changed_share, elsewhere, aged)


def _field(size: Size, patch_px: float, rng: np.random.Generator) -> Array:
    """Squares `patch_px` wide, each with its own value from 0 to 1."""
    cells = np.clip(np.divide(size, patch_px), 2, size).astype(int)
    return cv2.resize(rng.random(cells[::-1], np.float32), size, interpolation=cv2.INTER_NEAREST)


def spread_places(surveys: Sequence[Survey]) -> list[Place]:
    """Cells that hold data, by preference far enough from the map's edge for a whole frame."""
    inner, outer = [], []
    for survey in surveys:
        for row, column in np.argwhere(survey.grades > GAP):
            place = Place(survey.plane, survey.middle_m(row, column))
            if np.abs(survey.box_m - place.middle_m).min() > survey.span_m / 2:
                inner.append(place)
            else:
                outer.append(place)
    places = inner or outer
    if not places:
        return []
    order = np.random.default_rng(0).permutation(len(places))
    return [places[index] for index in np.resize(order, SETTINGS.places)]
