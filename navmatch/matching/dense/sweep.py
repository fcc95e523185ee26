"""The dense matcher's coarse search: every position, for a set of headings, at each scale."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.geometry import angle_between, apply, centre, corners, shift, similarity, zoom
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import Picture
from navmatch.imagery.sources import Source
from navmatch.matching.dense.features import Coarse
from navmatch.matching.dense.pyramid import LEAD, OVERHANG_CELLS, Pyramid, Tile, level_gsd_m
from navmatch.matching.dense.settings import DENSE
from navmatch.matching.dense.spectra import TEMPLATE, correlate, template_spectra
from navmatch.matching.search import Area, Search, same_pose

MS_PER_SURFACE = 0.03


@dataclass(frozen=True, eq=False)
class Templates:
    """The frame's coarse features, turned to each of some headings."""

    spectra: Array
    upright_from_frame: Array  # for each, to level pixels about the frame's centre
    headings_deg: Array


@dataclass(frozen=True, eq=False)
class Peak:
    area: Area
    gsd_m: float
    centre_m: Array
    templates: Templates
    template_scores: Array
    score: float
    in_area: bool
    at_other_levels: list["Peak"] = field(default_factory=list)

    @cached_property
    def plane_from_frame(self) -> Array:
        """Between the headings that were tried, as their scores suggest."""
        headings_deg = self.templates.headings_deg
        near = angle_between(headings_deg, headings_deg[self.template_scores.argmax()]) < DENSE.neighbour_deg
        pose = _blended(self.templates.upright_from_frame[near], self.template_scores[near])
        return shift(*self.centre_m) @ similarity(0, self.gsd_m) @ pose

    @cached_property
    def best_guess(self) -> Array:
        """Between the levels too."""
        peaks = self, *self.at_other_levels
        return _blended(np.array([peak.plane_from_frame for peak in peaks]), np.array([peak.score for peak in peaks]))


def _blended(poses: Array, scores: Array) -> Array:
    """The mean of like poses, weighted toward the best score."""
    weights = np.exp(DENSE.pose_sharpness * (scores / scores.max() - 1))
    return np.einsum("n,nij->ij", weights / weights.sum(), poses)


def headings(search: Search, feature: Coarse) -> Array:
    """Rows of headings that cover the search. Each row fits one computation of the features."""
    range_deg = 360 if search.heading_deg is None else 2 * search.heading_error_deg
    runs = max(1, math.ceil(range_deg / (feature.heading_step_deg * feature.headings_per_run)))
    steps = np.arange(runs * feature.headings_per_run, dtype=float)
    return ((search.heading_deg or 0) + (steps - steps.mean()) * feature.heading_step_deg).reshape(runs, -1)


def make_templates(source: Source, factor: float, headings_deg: Array, pyramid: Pyramid, clock: Clock) -> Templates:
    """`factor` is level pixels for each frame pixel."""
    feature = pyramid.feature
    picture = source.scaled(factor)
    centred = similarity(0, factor) @ shift(*-centre(source.size))
    centred_from_picture = centred @ zoom(*np.divide(source.size, picture.size))
    templates, poses = [], []
    for run in headings_deg:
        middle_deg = float(run.mean())
        cells, middle = _upright_cells(picture, similarity(middle_deg) @ centred_from_picture, feature, clock)
        for turn_deg in run - middle_deg:
            turned = feature.turned(cells, turn_deg)
            for scale in feature.scales:
                template_from_cells = shift(LEAD, LEAD) @ similarity(turn_deg, scale) @ shift(*-middle)
                template = cv2.warpAffine(turned, template_from_cells[:2], (TEMPLATE, TEMPLATE))
                templates.append(template / np.float32(cv2.norm(template.ravel()) + 1e-6))
                poses.append(similarity(middle_deg + turn_deg, scale) @ centred)
    spectra = template_spectra(np.stack(templates, axis=3), pyramid.product)
    return Templates(spectra, np.array(poses), headings_deg.repeat(len(feature.scales)))


def _upright_cells(picture: Picture, upright_from_picture: Array, feature: Coarse, clock: Clock) -> tuple[Array, Array]:
    """The features of the picture when it is turned north up, and the cell at its centre."""
    reach_px = np.abs(apply(upright_from_picture, corners(picture.size))).max(axis=0)
    middle = np.minimum(np.ceil(reach_px / feature.cell_px - 1), LEAD + 2)
    size = tuple(int(side) for side in (2 * middle + 1) * feature.cell_px)
    clock.check(feature.ms_per_pixel * size[0] * size[1])
    canvas_from_picture = (shift(*middle * feature.cell_px) @ upright_from_picture)[:2]
    canvas = cv2.warpAffine(picture.with_nan(), canvas_from_picture, size, flags=cv2.INTER_CUBIC, borderValue=math.nan)
    return feature.cells(Picture.of(canvas)), middle


def sweep(templates: Templates, tiles: list[tuple[Area, Tile]], pyramid: Pyramid, clock: Clock) -> Iterator[Peak]:
    """The best few poses in each tile that has data. Scores are in deviations of a correlation of white noise."""
    feature = pyramid.feature
    batch = max(1, DENSE.batch_surfaces // len(templates.headings_deg))
    peaks_per_tile = max(DENSE.peaks_per_tile, DENSE.min_peaks // max(1, len(tiles)))
    for start in range(0, len(tiles), batch):
        with_data = []
        for area, tile in tiles[start : start + batch]:
            if spectrum_and_power := pyramid.spectrum(area.plane, tile, clock):
                with_data.append((area, tile, *spectrum_and_power))
        if not with_data:
            continue
        clock.check(MS_PER_SURFACE * len(with_data) * len(templates.headings_deg))
        scores = correlate([spectrum for _, _, spectrum, _ in with_data], templates.spectra, pyramid.product)
        best = _best_heading(scores)
        for number, (area, tile, _, power) in enumerate(with_data):
            surface = best[:, :, number] * np.sqrt(feature.channels / (power + feature.power_floor))
            gsd_m = level_gsd_m(tile.level)
            for y, x, centre_m, inside in _peaks(surface, area, tile, pyramid.cell_m(tile.level), peaks_per_tile):
                yield Peak(area, gsd_m, centre_m, templates, scores[y, x, number].copy(), float(surface[y, x]), inside)


def _best_heading(scores: Array) -> Array:
    """The maximum over the last axis, which NumPy reduces slowly when it is short."""
    return cv2.reduce(scores.reshape(-1, scores.shape[-1]), 1, cv2.REDUCE_MAX).reshape(scores.shape[:-1])


def _peaks(surface: Array, area: Area, tile: Tile, cell_m: float, count: int) -> Iterator[tuple[int, int, Array, bool]]:
    """The highest peaks, and the highest within the area if those are not."""
    highest_near = cv2.dilate(surface, np.ones((DENSE.peak_window_cells,) * 2, np.uint8))
    ys, xs = np.nonzero((surface >= highest_near) & (surface > DENSE.min_score))
    order = np.argsort(-surface[ys, xs])
    ys, xs = ys[order], xs[order]
    centres_m = (np.column_stack([xs, ys]) + tile.first) * cell_m
    inside = area.holds(centres_m, cell_m, OVERHANG_CELLS * cell_m)
    for peak in dict.fromkeys([*range(min(count, len(ys))), *np.flatnonzero(inside)[: DENSE.peaks_in_area].tolist()]):
        yield ys[peak], xs[peak], centres_m[peak], bool(inside[peak])


def best_peaks(peaks: list[Peak], size: Size) -> list[Peak]:
    """The best few, without those that repeat a better one from the next level or sheet; and a few in the area."""
    kept: list[Peak] = []
    for peak in sorted(peaks, key=lambda each: -each.score):
        better = next((other for other in kept if _same_peak(peak, other, size)), None)
        if better is None:
            if len(kept) < DENSE.shortlist_length or peak.in_area:
                kept.append(peak)
        elif peak.area is better.area and peak.gsd_m != better.gsd_m:
            better.at_other_levels.append(peak)
        if len(kept) >= DENSE.shortlist_length and sum(each.in_area for each in kept) >= DENSE.peaks_in_area:
            break
    return kept


def _same_peak(peak: Peak, other: Peak, size: Size) -> bool:
    apart_m = math.dist(peak.centre_m, peak.area.plane.from_other(other.area.plane, other.centre_m))
    if apart_m >= DENSE.same_peak_px * other.gsd_m:
        return False
    return same_pose(peak.area, peak.plane_from_frame, other.area, other.plane_from_frame, size, DENSE.same_peak_slack)
