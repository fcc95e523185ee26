"""Pictures of a match, a track and a map. Figures are made without pyplot, which keeps global state."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import ConnectionPatch

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, bounds, centre, corners, shift, similarity
from navmatch.core.results import Fix, NoFix
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import stretch
from navmatch.imagery.sources import Source
from navmatch.io.output import replacing
from navmatch.maps import ReferenceMap
from navmatch.maps.plane import Plane
from navmatch.maps.raster import Files

BLUE, ORANGE, GREEN, ABSENT = "#0072b2", "#e69f00", "#00c48c", "#f3e9e0"
SHOWN_PX = 900
LINES = 40


def save(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=100)


def draw_map(axes: Axes, plane: Plane, box_m: Array) -> None:
    """North up, on axes in the plane's metres."""
    extent_m = box_m[1] - box_m[0]
    gsd_m = max(extent_m.max() / SHOWN_PX, plane.gsd_m / 2)
    size = tuple(np.maximum(np.ceil(extent_m / gsd_m), 1).astype(int).tolist())
    picture = plane.render(shift(*box_m[0] + gsd_m / 2) @ similarity(0, gsd_m), size, Clock())
    (left, top), (right, bottom) = box_m[0], box_m[0] + np.multiply(size, gsd_m)
    pixels = np.where(np.isfinite(image := picture.with_nan()), stretch(image), np.nan)
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=1, extent=(left, right, bottom, top))
    axes.set(xlim=(left, right), ylim=(bottom, top), facecolor=ABSENT)
    axes.set(
        **({"xlabel": "metres east", "ylabel": "metres south"} if plane.sheet.georeference else {"xlabel": "pixels"})
    )


def plane_under(reference: ReferenceMap, lon_lat: Array) -> Plane:
    def outside_m(plane: Plane) -> float:
        point, zone = (
            np.nan_to_num(plane.points_m(lon_lat), nan=1e9, posinf=1e9, neginf=1e9),
            plane.box_m(plane.zone_px),
        )
        return float(np.linalg.norm(point - np.clip(point, *zone)))

    return min(reference.planes, key=outside_m)


def plot_match(path: Path, result: Fix | NoFix, live: Source, infrared: Source | None, reference: ReferenceMap) -> None:
    save(match_figure(result, live, infrared, reference), path)


def match_figure(result: Fix | NoFix, live: Source, infrared: Source | None, reference: ReferenceMap) -> Figure:
    figure = Figure((11, 6.2), layout="constrained")
    names = ["live"] if infrared is None else ["live", "infrared"]
    axes = figure.subplot_mosaic([[name, "map"] for name in names], width_ratios=(2, 3))
    size = live.size
    for name, image in zip(names, (live, infrared), strict=False):
        assert image is not None
        draw_frame(axes[name], image, name)
    if not result:
        figure.suptitle(f"No fix. {result.message}", parse_math=False)
        axes["map"].set_axis_off()
        return figure
    plane, plane_from_file = _place(result, size, reference)
    footprint = apply(plane_from_file @ np.array(result.homography), np.vstack([corners(size), centre(size)]))
    reach_m = 0.9 * np.ptp(footprint, axis=0).max()
    around = np.clip(footprint[4] + np.array([[-reach_m], [reach_m]]), *plane.sheet_box_m)
    draw_map(axes["map"], plane, bounds(np.vstack([around, footprint])))
    axes["map"].plot(*footprint[[1, 2, 3, 0]].T, color=ORANGE, linewidth=1.5)
    axes["map"].plot(*footprint[:2].T, color=ORANGE, linewidth=4, label="the frame's top")
    axes["map"].plot(*footprint[4], "+", color="red", markersize=16, markeredgewidth=2, label="fix", zorder=5)
    pairs, shown = result.correspondences, axes[result.sensors[-1] if result.sensors[-1] in axes else "live"]
    frame_px, plane_m = pairs.frame_px[pairs.inlier], apply(plane_from_file, pairs.map_px[pairs.inlier])
    for side, points in ((shown, frame_px), (axes["map"], plane_m)):
        side.plot(*points.T, ".", markersize=3, color=GREEN, label="inliers")
    for index in np.random.default_rng(0).permutation(len(frame_px))[:LINES]:
        ends = tuple(frame_px[index]), tuple(plane_m[index]), shown.transData, axes["map"].transData
        figure.add_artist(ConnectionPatch(*ends, color=GREEN, linewidth=0.5, alpha=0.6, in_layout=False))
    axes["map"].legend(loc="lower right")
    axes["map"].yaxis.set(ticks_position="right", label_position="right")
    where = (
        ""
        if result.lat is None
        else f"{result.lat:.6f}, {result.lon:.6f} ± {result.sigma_m:.1f} m, heading {result.heading_deg:.1f}°; "
    )
    figure.suptitle(f"{where}{result.inliers} of {result.matches} matches agree ({result.method})")
    return figure


def draw_frame(axes: Axes, frame: Source, name: str) -> None:
    """Bytes are shown as they are, so that a dark frame looks dark. What is masked or absent is tinted."""
    size = frame.size
    shrunk = frame.scaled(min(1.0, SHOWN_PX / max(size))).with_nan()
    axes.imshow(shrunk, cmap="gray", vmin=0, vmax=1, extent=(-0.5, size[0] - 0.5, size[1] - 0.5, -0.5))
    axes.set(title=f"{name} frame", xticks=[], yticks=[], facecolor=ABSENT)


def _place(fix: Fix, size: Size, reference: ReferenceMap) -> tuple[Plane, Array]:
    """The plane under a fix, and the transform to it from the pixels of the fix's own file."""
    if fix.lat is None or not (georeference := Files().header(Path(fix.map_file)).georeference):
        return reference.planes[0], reference.planes[0].plane_from_map
    plane = plane_under(reference, np.array([fix.lon, fix.lat]))
    pixels = apply(np.array(fix.homography), corners(size))
    points = plane.points_m(georeference.lon_lat(pixels))
    local = cv2.getPerspectiveTransform(*((side - side[0]).astype(np.float32) for side in (pixels, points)))
    return plane, shift(*points[0]) @ local @ shift(*-pixels[0])


def plot_track(
    path: Path, reference: ReferenceMap, lon_lat: Array, fixed: Sequence[bool], truth: Array | None = None
) -> None:
    """`lon_lat` is NaN where the tracker was lost."""
    figure = Figure((9, 8), layout="constrained")
    axes, known = figure.add_subplot(), np.isfinite(lon_lat).all(axis=1)
    axes.set_title(f"{sum(fixed)} fixed, {known.sum() - sum(fixed)} coasting and {(~known).sum()} lost frames")
    if known.any():
        plane = plane_under(reference, lon_lat[known][known.sum() // 2])
        points = plane.points_m(lon_lat)
        reach_m = 0.15 * np.ptp(points[known], axis=0).max() + 150 * plane.gsd_m
        around = np.clip(bounds(points[known]) + np.array([[-reach_m], [reach_m]]), *plane.sheet_box_m)
        draw_map(axes, plane, bounds(np.vstack([around, points[known]])))
        if truth is not None:
            axes.plot(*plane.points_m(truth).T, color="white", linewidth=4, alpha=0.8, label="true route")
        axes.plot(*points[np.array(fixed)].T, ".", markersize=4, color=BLUE, label="fixed", zorder=3)
        axes.plot(*points[known & ~np.array(fixed)].T, ".", markersize=4, color=ORANGE, label="coasting", zorder=3)
        axes.legend(loc="lower right", facecolor="#dddddd")
    save(figure, path)
