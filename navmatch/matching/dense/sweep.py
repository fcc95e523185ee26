"""The dense matcher's coarse search: every position, for a fan of headings, at each scale."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import angle_between, apply, centre, corners, shift, similarity, zoom
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture
from navmatch.imagery.sources import Source
from navmatch.matching.dense.features import Coarse
from navmatch.matching.dense.pyramid import LEAD, OVERHANG_CELLS, Pyramid, Tile, level_gsd_m
from navmatch.matching.dense.spectra import TEMPLATE, correlate, template_spectra
from navmatch.matching.search import Area, Search

BATCH_SURFACES = 96
PEAKS_PER_TILE, MIN_PEAKS = 3, 18
NEIGHBOUR_DEG = 8.0
SHARPNESS = 10.0  # with which scores weigh the poses between which the best one lies
PEAK_WINDOW = np.ones((5, 5), np.uint8)


@dataclass(frozen=True, eq=False)
class Fan:
    """The frame's coarse features, turned to each of some headings."""

    spectra: Array
    upright_from_frame: Array  # for each, to level pixels about the frame's centre
    headings_deg: Array


@dataclass(frozen=True, eq=False)
class Candidate:
    area: Area
    gsd_m: float
    centre_m: Array
    fan: Fan
    fits: Array  # the correlation at each of the fan's headings
    score: float
    wanted: bool  # else it lies outside the area, and serves only for comparison
    twins: list["Candidate"] = field(default_factory=list)  # the same peak at the next levels

    @cached_property
    def plane_from_frame(self) -> Array:
        """Between the headings that were tried, as their scores suggest."""
        turns_deg = self.fan.headings_deg
        near = angle_between(turns_deg, turns_deg[self.fits.argmax()]) < NEIGHBOUR_DEG
        pose = _blended(self.fan.upright_from_frame[near], self.fits[near])
        return shift(*self.centre_m) @ similarity(0, self.gsd_m) @ pose

    @property
    def best_guess(self) -> Array:
        """Between the levels too."""
        peaks = self, *self.twins
        return _blended(np.array([peak.plane_from_frame for peak in peaks]), np.array([peak.score for peak in peaks]))


def _blended(poses: Array, scores: Array) -> Array:
    """The mean of like poses, weighted toward the best score."""
    weights = np.exp(SHARPNESS * (scores / scores.max() - 1))
    return np.einsum("n,nij->ij", weights / weights.sum(), poses)


def headings(search: Search, feature: Coarse) -> Array:
    """Rows of headings that cover the search. Each row fits one computation of the features."""
    run_deg = feature.heading_step_deg * feature.headings_per_run
    runs = max(1, math.ceil(2 * (180 if search.heading_deg is None else search.heading_error_deg) / run_deg))
    steps = np.arange(runs * feature.headings_per_run, dtype=float)
    return ((search.heading_deg or 0) + (steps - steps.mean()) * feature.heading_step_deg).reshape(runs, -1)


def turn_frame(source: Source, factor: float, headings_deg: Array, pyramid: Pyramid, clock: Clock) -> Fan:
    """`factor` is level pixels for each frame pixel."""
    feature, picture = pyramid.feature, source.scaled(factor)
    centred = similarity(0, factor) @ shift(*-centre(source.size))
    frame_from_picture = zoom(*np.divide(source.size, picture.size))
    pixels, templates, poses = picture.with_nan(), [], []
    for run in headings_deg:
        middle_deg = float(run.mean())
        upright_from_picture = similarity(middle_deg) @ centred @ frame_from_picture
        reach_px = np.abs(apply(upright_from_picture, corners(picture.size))).max(axis=0)
        reach = np.minimum(np.ceil(reach_px / feature.cell_px - 1), LEAD + 2)
        size = tuple(int(side) for side in (2 * reach + 1) * feature.cell_px)
        clock.check(feature.ms_per_pixel * size[0] * size[1])
        canvas_from_picture = (shift(*reach * feature.cell_px) @ upright_from_picture)[:2]
        canvas = cv2.warpAffine(pixels, canvas_from_picture, size, flags=cv2.INTER_CUBIC, borderValue=math.nan)
        cells = feature.cells(Picture.of(canvas))
        for turn_deg in run - middle_deg:
            turned = feature.turned(cells, turn_deg)
            for scale in feature.scales:
                template_from_cells = shift(LEAD, LEAD) @ similarity(turn_deg, scale) @ shift(*-reach)
                templates.append(cv2.warpAffine(turned, template_from_cells[:2], (TEMPLATE, TEMPLATE)))
                poses.append(similarity(middle_deg + turn_deg, scale) @ centred)
    stacked = np.stack([template / np.float32(cv2.norm(template.ravel()) + 1e-6) for template in templates], axis=3)
    return Fan(template_spectra(stacked, pyramid.product), np.array(poses), headings_deg.repeat(len(feature.scales)))


def sweep(fan: Fan, wanted: list[tuple[Area, Tile]], pyramid: Pyramid, clock: Clock) -> Iterator[Candidate]:
    """The best few poses in each tile that has data. Scores are in deviations of a correlation of white noise."""
    feature, batch = pyramid.feature, max(1, BATCH_SURFACES // len(fan.upright_from_frame))
    for start in range(0, len(wanted), batch):
        made = [(area, tile, pyramid.spectrum(area.plane, tile, clock)) for area, tile in wanted[start : start + batch]]
        if not (tiles := [(area, tile, *spectrum) for area, tile, spectrum in made if spectrum]):
            continue
        clock.check(0.03 * len(tiles) * len(fan.upright_from_frame))
        scores = correlate([spectrum for _, _, spectrum, _ in tiles], fan.spectra, pyramid.product)
        best = _best_heading(scores)
        for number, (area, tile, _, power) in enumerate(tiles):
            surface = best[:, :, number] * np.sqrt(feature.channels / (power + feature.power_floor))
            count = max(PEAKS_PER_TILE, MIN_PEAKS // len(wanted))
            for y, x, centre_m, inside in _peaks(surface, area, tile, pyramid.cell_m(tile.level), count):
                yield Candidate(
                    area,
                    level_gsd_m(tile.level),
                    centre_m,
                    fan,
                    scores[y, x, number].copy(),
                    float(surface[y, x]),
                    inside,
                )


def _best_heading(scores: Array) -> Array:
    """The maximum over the last axis, which NumPy reduces slowly when it is short."""
    return cv2.reduce(scores.reshape(-1, scores.shape[-1]), 1, cv2.REDUCE_MAX).reshape(scores.shape[:-1])


def _peaks(surface: Array, area: Area, tile: Tile, cell_m: float, count: int) -> Iterator[tuple[int, int, Array, bool]]:
    """The highest peaks, and the highest within the area if those are not."""
    ys, xs = np.nonzero((surface >= cv2.dilate(surface, PEAK_WINDOW)) & (surface > 0.5))
    order = np.argsort(-surface[ys, xs])
    ys, xs = ys[order], xs[order]
    centres_m = (np.column_stack([xs, ys]) + tile.first) * cell_m
    inside = area.holds(centres_m, cell_m, OVERHANG_CELLS * cell_m)
    for peak in dict.fromkeys([*range(min(count, len(ys))), *np.flatnonzero(inside)[:2].tolist()]):
        yield ys[peak], xs[peak], centres_m[peak], bool(inside[peak])
