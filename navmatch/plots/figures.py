"""Pictures of a match, a track and a map. Figures are made without pyplot, which keeps global state."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.markers import MarkerStyle
from matplotlib.patches import ConnectionPatch, Ellipse
from matplotlib.path import Path as Polyline
from matplotlib.transforms import Affine2D

from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, bounds, box_corners, centre, corners, shift, similarity
from navmatch.core.results import CameraFix, Fix, NoFix
from navmatch.core.types import Array, Size
from navmatch.imagery.pixels import stretch
from navmatch.imagery.sources import Source
from navmatch.io.output import replacing
from navmatch.maps import ReferenceMap
from navmatch.maps.plane import Plane

BLUE = "#0072b2"
SKY = "#56b4e9"
ORANGE = "#e69f00"
GREEN = "#00c48c"
ABSENT = "#f3e9e0"
ARROWHEAD = [(0, 1), (0.7, -0.8), (0, -0.4), (-0.7, -0.8), (0, 1)]
CHI2_95 = 5.991
MAX_FALL = 0.6  # of the way from the frame's centre to the horizon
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
    image = plane.render(shift(*box_m[0] + gsd_m / 2) @ similarity(0, gsd_m), size, Clock()).with_nan()
    left, top = box_m[0]
    right, bottom = box_m[0] + np.multiply(size, gsd_m)
    pixels = np.where(np.isfinite(image), stretch(image), np.nan)
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=1, extent=(left, right, bottom, top))
    axes.set(xlim=(left, right), ylim=(bottom, top), facecolor=ABSENT)
    if plane.sheet.georeference:
        axes.set(xlabel="metres east", ylabel="metres south")
    else:
        axes.set(xlabel="pixels")


def plane_under(reference: ReferenceMap, lon_lat: Array) -> Plane:
    def outside_m(plane: Plane) -> float:
        point_m = np.nan_to_num(plane.points_m(lon_lat), nan=1e9, posinf=1e9, neginf=1e9)
        return float(np.linalg.norm(point_m - np.clip(point_m, *plane.box_m(plane.zone_px))))

    return min(reference.planes, key=outside_m)


def plot_match(path: Path, result: Fix | NoFix, live: Source, infrared: Source | None, reference: ReferenceMap) -> None:
    save(match_figure(result, live, infrared, reference), path)


def match_figure(result: Fix | NoFix, live: Source, infrared: Source | None, reference: ReferenceMap) -> Figure:
    figure = Figure((11, 6.2), layout="constrained")
    frames = {"live": live} if infrared is None else {"live": live, "infrared": infrared}
    axes = figure.subplot_mosaic([[name, "map"] for name in frames], width_ratios=(2, 3))
    for name, frame in frames.items():
        draw_frame(axes[name], frame, name)
    if not result:
        figure.suptitle(f"No fix. {result.message}", parse_math=False, wrap=True)
        axes["map"].set_axis_off()
        return figure
    plane, plane_from_file = _place(result, reference)
    _draw_footprint(axes["map"], result, plane, plane_from_file @ np.array(result.homography), live.size)
    _draw_matches(figure, axes.get(result.sensors[-1], axes["live"]), axes["map"], result, plane_from_file)
    axes["map"].legend(loc="upper center", bbox_to_anchor=(0.5, -0.09), ncols=3, frameon=False)
    axes["map"].yaxis.set(ticks_position="right", label_position="right")
    figure.suptitle(_title(result))
    return figure


def _title(fix: Fix) -> str:
    matches = f"{fix.inliers} of {fix.matches} matches agree ({fix.method})"
    if camera := fix.camera:
        place = f"{camera.lat:.6f}, {camera.lon:.6f} ± {camera.sigma_m:.1f} m"
        return f"Aircraft at {place}, {camera.height_m:.0f} m above the ground; {matches}"
    if fix.lat is None:
        return matches
    return f"{fix.lat:.6f}, {fix.lon:.6f} ± {fix.sigma_m:.1f} m, heading {fix.heading_deg:.1f}°; {matches}"


def _draw_footprint(axes: Axes, fix: Fix, plane: Plane, plane_from_frame: Array, size: Size) -> None:
    outline_m = _outline_m(plane_from_frame, size)
    centre_m = apply(plane_from_frame, centre(size))
    aircraft_m = plane.points_m(np.array([fix.camera.lon, fix.camera.lat])) if fix.camera else centre_m
    shown_m = bounds(np.vstack([outline_m, aircraft_m]))
    margin_m = 0.2 * np.ptp(shown_m, axis=0).max()
    around_m = np.clip([shown_m[0] - margin_m, shown_m[1] + margin_m], *plane.sheet_box_m)
    draw_map(axes, plane, bounds(np.vstack([around_m, shown_m, aircraft_m - margin_m / 2, aircraft_m + margin_m / 2])))
    axes.plot(*outline_m[[1, 2, 3, 0]].T, color=ORANGE, linewidth=1.5)
    axes.plot(*outline_m[:2].T, color=ORANGE, linewidth=4, label="the frame's top")
    axes.plot(*centre_m, "+", color="red", markersize=16, markeredgewidth=2, label="the frame's centre", zorder=5)
    if fix.camera:
        axes.plot(*np.array([aircraft_m, centre_m]).T, "--", color="white", linewidth=1, zorder=4)
        _draw_aircraft(axes, fix.camera, aircraft_m)


def _outline_m(plane_from_frame: Array, size: Size) -> Array:
    """The frame's corners on the ground. One near or above the horizon is drawn in, towards the centre."""
    middle = centre(size)
    reach_px = corners(size) - middle
    centre_depth = plane_from_frame[2] @ [*middle, 1]
    falls = -reach_px @ plane_from_frame[2, :2] / centre_depth  # 1 on the horizon
    return apply(plane_from_frame, middle + reach_px * (MAX_FALL / np.maximum(falls, MAX_FALL))[:, None])


def _draw_aircraft(axes: Axes, camera: CameraFix, point_m: Array) -> None:
    """An arrowhead along the airframe's heading, or a dot where that is unknown, in its 95% ellipse."""
    variances, directions = np.linalg.eigh(camera.cov_en_m2)
    east, north = directions[:, 1]
    short_m, long_m = 2 * np.sqrt(CHI2_95 * variances)
    ellipse = Ellipse(tuple(point_m), long_m, short_m, angle=math.degrees(math.atan2(-north, east)))
    ellipse.set(facecolor=(SKY, 0.35), edgecolor=SKY, linewidth=1.5, label="its 95% ellipse", zorder=6)
    marker = MarkerStyle("o")
    if camera.airframe_heading_deg is not None:
        marker = MarkerStyle(Polyline(ARROWHEAD), transform=Affine2D().rotate_deg(-camera.airframe_heading_deg))
    east_m, south_m = point_m
    axes.scatter(east_m, south_m, marker=marker, s=170, color=BLUE, edgecolors="white", label="the aircraft", zorder=7)
    axes.add_patch(ellipse)


def _draw_matches(figure: Figure, frame_axes: Axes, map_axes: Axes, fix: Fix, plane_from_file: Array) -> None:
    pairs = fix.correspondences
    frame_px = pairs.frame_px[pairs.inlier]
    plane_m = apply(plane_from_file, pairs.map_px[pairs.inlier])
    frame_axes.plot(*frame_px.T, ".", markersize=3, color=GREEN)
    map_axes.plot(*plane_m.T, ".", markersize=3, color=GREEN, label="inliers")
    for index in np.random.default_rng(0).permutation(len(frame_px))[:LINES]:
        ends = tuple(frame_px[index]), tuple(plane_m[index]), frame_axes.transData, map_axes.transData
        figure.add_artist(ConnectionPatch(*ends, color=GREEN, linewidth=0.5, alpha=0.6, in_layout=False))


def draw_frame(axes: Axes, frame: Source, name: str) -> None:
    """Bytes are shown as they are, so that a dark frame looks dark. What is masked or absent is tinted."""
    size = frame.size
    shrunk = frame.scaled(min(1.0, SHOWN_PX / max(size))).with_nan()
    axes.imshow(shrunk, cmap="gray", vmin=0, vmax=1, extent=(-0.5, size[0] - 0.5, size[1] - 0.5, -0.5))
    axes.set(title=f"{name} frame", xticks=[], yticks=[], facecolor=ABSENT)


def _place(fix: Fix, reference: ReferenceMap) -> tuple[Plane, Array]:
    """The plane under a fix, and the transform to it from the pixels of the fix's own file."""
    georeference = reference.georeference_of(fix.map_file)
    if georeference is None:
        return reference.planes[0], reference.planes[0].plane_from_map
    plane = plane_under(reference, np.array([fix.lon, fix.lat]))
    pixels = box_corners(bounds(fix.correspondences.map_px[fix.correspondences.inlier]))
    points = plane.points_m(georeference.lon_lat(pixels))
    local = cv2.getPerspectiveTransform(*((side - side[0]).astype(np.float32) for side in (pixels, points)))
    return plane, shift(*points[0]) @ local @ shift(*-pixels[0])


def plot_track(
    path: Path, reference: ReferenceMap, lon_lat: Array, fixed: Sequence[bool], truth: Array | None = None
) -> None:
    """`lon_lat` is NaN where the tracker was lost."""
    figure = Figure((9, 8), layout="constrained")
    axes = figure.add_subplot()
    known = np.isfinite(lon_lat).all(axis=1)
    is_fixed = np.array(fixed, bool)
    is_coasting = known & ~is_fixed
    axes.set_title(f"{is_fixed.sum()} fixed, {is_coasting.sum()} coasting and {(~known).sum()} lost frames")
    if known.any():
        plane = plane_under(reference, lon_lat[known][known.sum() // 2])
        points_m = plane.points_m(lon_lat)
        least_m, greatest_m = bounds(points_m[known])
        margin_m = 0.15 * (greatest_m - least_m).max() + 150 * plane.gsd_m
        around_m = np.clip([least_m - margin_m, greatest_m + margin_m], *plane.sheet_box_m)
        draw_map(axes, plane, bounds(np.vstack([around_m, least_m, greatest_m])))
        if truth is not None:
            axes.plot(*plane.points_m(truth).T, color="white", linewidth=4, alpha=0.8, label="true route")
        axes.plot(*points_m[is_fixed].T, ".", markersize=4, color=BLUE, label="fixed", zorder=3)
        axes.plot(*points_m[is_coasting].T, ".", markersize=4, color=ORANGE, label="coasting", zorder=3)
        axes.legend(loc="lower right", facecolor="#dddddd")
    save(figure, path)
