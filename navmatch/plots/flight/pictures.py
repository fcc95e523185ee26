"""The report's pictures, as data addresses: the map under the track, and a frame beside the map's view of it."""

import base64
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.camera import Camera
from navmatch.core.clock import Clock
from navmatch.core.geometry import apply, bounds, centre, corners, same_shape, shift, similarity, zoom
from navmatch.core.types import Array, Size
from navmatch.flight.history import Moment
from navmatch.imagery.pixels import stretch, to_bytes
from navmatch.locate.survey import USUAL_SPAN_PX
from navmatch.maps.plane import Plane
from navmatch.pose.attitude import camera_attitude
from navmatch.pose.level import Levelling, TooSteepError

OVERVIEW_PX = 2200
MOMENT_PX = 440
# With the history's limit on moments, these keep a page under 20 MB whatever its pictures show.
OVERVIEW_BYTES = 1_800_000
MOMENT_BYTES = 40_000
QUALITIES = (75, 60, 45, 30, 15, 5)
MAP_GAMMA = 0.75  # satellite imagery is dark
ABSENT = 0.13  # the grey of what has no data, which is the page's behind its pictures
EAST_SOUTH_FROM_FORWARD_RIGHT = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])  # at a heading of north


@dataclass(frozen=True)
class Overview:
    """`box_m` is left, top, width and height on the plane."""

    picture: str
    box_m: list[float]


@dataclass(frozen=True)
class Comparison:
    """A moment's two pictures. `outline_m` is the map picture's place on the plane."""

    frame: str
    frame_caption: str
    map: str | None = None
    map_caption: str = "No position is known, so there is no map to show."
    outline_m: list[list[float]] | None = None


def overview(plane: Plane, points_m: Array) -> Overview:
    """The map around the points, which may be NaN; all of it where there is none."""
    box_m = plane.box_m(plane.zone_px)
    known = points_m[np.isfinite(points_m).all(axis=1)]
    if len(known):
        margin_m = 0.1 * np.ptp(known, axis=0).max() + USUAL_SPAN_PX * plane.gsd_m
        box_m = np.clip(bounds(known) + np.array([[-margin_m], [margin_m]]), *plane.sheet_box_m)
    if (box_m[1] - box_m[0]).min() < 8 * plane.gsd_m:  # the flight lies beside the map
        box_m = plane.box_m(plane.zone_px)
    extent_m = box_m[1] - box_m[0]
    gsd_m = max(extent_m.max() / OVERVIEW_PX, plane.gsd_m)
    width, height = np.maximum(np.ceil(extent_m / gsd_m), 1).astype(int).tolist()
    picture = _map_view(plane, shift(*box_m[0] + gsd_m / 2) @ similarity(0, gsd_m), (width, height), OVERVIEW_BYTES)
    return Overview(picture, [*box_m[0].round(2).tolist(), round(width * gsd_m, 2), round(height * gsd_m, 2)])


def comparison(moment: Moment, camera: Camera | None, plane: Plane, true_lon_lat: Array) -> Comparison:
    """The map is drawn as the frame would see it, if the track is right."""
    image, point = moment.image(), moment.point
    levelling = _levelling(moment, camera, image)
    if levelling:
        size = _fitted(levelling.size)
        frame = _address(_levelled(image, levelling, size))
        frame_caption = "The frame, levelled to look straight down."
    else:
        size = _fitted((image.shape[1], image.shape[0]))
        frame = _address(cv2.resize(image, size, interpolation=cv2.INTER_AREA) / 255)
        frame_caption = "The frame."

    placed = point.lat is not None
    middle_m = plane.points_m(np.array([point.lon, point.lat]) if placed else true_lon_lat)
    if not np.isfinite(middle_m).all():
        return Comparison(frame, frame_caption)
    heading_deg = point.heading_deg if point.camera_heading_deg is None else point.camera_heading_deg
    if levelling and point.height_m and heading_deg is not None:
        from_view = EAST_SOUTH_FROM_FORWARD_RIGHT @ levelling.rays_from_view @ zoom(*np.divide(levelling.size, size))
        plane_from_picture = shift(*middle_m) @ similarity(heading_deg, point.height_m) @ from_view
        caption = "The same ground on the map, if the track is right."
    else:
        gsd_m = 2 * USUAL_SPAN_PX * plane.gsd_m / max(size)
        plane_from_picture = shift(*middle_m) @ similarity(heading_deg or 0, gsd_m) @ shift(*-centre(size))
        where = "the track" if placed else "the true position"
        caption = f"The map around {where}, {'north up' if heading_deg is None else 'turned like the frame'}."
    outline_m = apply(plane_from_picture, corners(size)).round(1).tolist()
    return Comparison(frame, frame_caption, _map_view(plane, plane_from_picture, size), caption, outline_m)


def _levelling(moment: Moment, camera: Camera | None, image: Array) -> Levelling | None:
    """Its top is the camera's own heading."""
    if camera is None or not same_shape(camera.size, (image.shape[1], image.shape[0])):
        return None
    attitude = camera_attitude(moment.prior, camera)
    resized = camera.resized((image.shape[1], image.shape[0])).unmounted()
    try:
        return Levelling(resized, attitude.roll_deg, attitude.pitch_deg)
    except TooSteepError:
        return None


def _levelled(image: Array, levelling: Levelling, size: Size) -> Array:
    """In colour, which the matchers' own level view is not."""
    view_from_picture = zoom(*np.divide(levelling.size, size))
    xs, ys = levelling.camera.maps(levelling.level_from_body.T @ levelling.rays_from_view @ view_from_picture, size)
    pixels = cv2.remap(image, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) / 255
    outline = np.rint(apply(np.linalg.inv(view_from_picture), levelling.outline_px)).astype(np.int32)
    pixels[cv2.fillPoly(np.zeros(size[::-1], np.uint8), [outline], 1) == 0] = np.nan
    return pixels


def _fitted(size: Size) -> Size:
    factor = MOMENT_PX / max(size)
    return max(8, round(size[0] * factor)), max(8, round(size[1] * factor))


def _map_view(plane: Plane, plane_from_picture: Array, size: Size, most_bytes: int = MOMENT_BYTES) -> str:
    pixels = plane.render(plane_from_picture, size, Clock()).with_nan()
    return _address(np.where(np.isfinite(pixels), stretch(pixels) ** MAP_GAMMA, np.nan), most_bytes)


def _address(pixels: Array, most_bytes: int = MOMENT_BYTES) -> str:
    """Of grey or RGB pixels from 0 to 1, with NaN where there is no data."""
    values = to_bytes(np.nan_to_num(pixels, nan=ABSENT))
    blue_first = values if values.ndim == 2 else values[..., ::-1]
    for quality in QUALITIES:
        jpeg = cv2.imencode(".jpg", blue_first, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        if jpeg.size <= most_bytes:
            break
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode("ascii")
