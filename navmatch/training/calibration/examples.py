"""Searches whose answer is known: a frame of another date or sensor, on a map pieced together from places."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from navmatch.core.geometry import apply, centre, shift, similarity
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture, grey
from navmatch.imagery.sources import Frame, Source
from navmatch.io.places import Place
from navmatch.maps import ReferenceMap
from navmatch.maps.picture import picture_map
from navmatch.matching.search import Area, Search
from navmatch.training import sensors
from navmatch.training.sensors import Rng

MAP_PX = 768
PIECES_PX = 256, 256, 384  # a place's share of a map, as far as the place reaches
FOOTPRINT = 0.55, 0.68  # the frame's side as a share of a piece's; more would leave it when turned
FRAMES_PER_MAP = 22  # that are on it, and as many that are not
HEADINGS_PER_STRANGER = 3
HEADING_ERROR_DEG = 10.0
SCALE_ERROR = 0.1
CHANGED_SHARE = 0.3  # of the frames, in which part of the ground has been rebuilt since the map
EDGE_SHARE = 0.15  # of the searches, which sweep edges
NO_HEADING_SHARE = 0.05  # of the others
RADIUS_SHARE = 0.12


@dataclass(frozen=True, eq=False)
class Example:
    reference: ReferenceMap
    frame: Source
    search: Search
    sweeps_edges: bool
    true_centre_m: Array | None  # None where the frame is not on the map

    def miss(self, plane_from_frame: Array) -> float:
        """How far a pose puts the frame from the truth, in lengths of the frame."""
        if self.true_centre_m is None:
            return math.inf
        assert self.search.gsd_m
        miss_m = math.dist(apply(plane_from_frame, centre(self.frame.size)), self.true_centre_m)
        return miss_m / (self.search.gsd_m * self.frame.size[0])


@dataclass(frozen=True, eq=False)
class _Piece:
    """A square of a place, and the date on which the map shows it."""

    place: Place
    date: int
    box: tuple[slice, slice]
    side_px: int


@dataclass(frozen=True, eq=False)
class _Shot:
    frame: Source
    centre_px: Array  # in its piece
    heading_deg: float
    gsd_m: float  # a map's pixel stands for a metre


def examples(places: Sequence[Place], rng: Rng) -> Iterator[Example]:
    """Without end. A frame that is not on its map comes from the same folder, since like ground deceives most."""
    folders = sorted({place.collection for place in places})
    by_folder = [[place for place in places if place.collection == folder] for folder in folders]
    # A folder gets maps by the root of its number of places, so that a small one is not drowned.
    shares = np.sqrt([len(each) for each in by_folder])
    maps_made = np.zeros(len(folders))
    while True:
        folder = int(np.argmin((maps_made + 0.5) / shares))
        maps_made[folder] += 1
        yield from _on_one_map(by_folder[folder], rng)


def _on_one_map(places: Sequence[Place], rng: Rng) -> Iterator[Example]:
    shuffled = [places[index] for index in rng.permutation(len(places))]
    side_px = min(int(rng.choice(PIECES_PX)), *(min(place.dates[0].shape[:2]) for place in places))
    across = max(1, min(MAP_PX // side_px, math.isqrt(len(places) - 1)))
    mapped = [_piece(place, side_px, rng) for place in shuffled[: across**2]]
    unmapped = shuffled[across**2 :] or shuffled
    reference = _map(mapped, across)
    for _ in range(FRAMES_PER_MAP):
        stranger = _piece(unmapped[rng.integers(len(unmapped))], side_px, rng)
        index = int(rng.integers(len(mapped)))
        corner_px = np.array([index % across, index // across]) * side_px
        shot = _shoot(mapped[index], stranger, rng)
        yield _example(reference, shot, corner_px + shot.centre_px, rng)
        # Places may overlap unknown to us, but no map holds a mirrored frame. At each heading it meets other ground.
        shot = _shoot(stranger, stranger, rng, mirrored=True)
        for turn_deg in np.linspace(0, 360, HEADINGS_PER_STRANGER, endpoint=False):
            yield _example(reference, replace(shot, heading_deg=shot.heading_deg + turn_deg), None, rng)


def _piece(place: Place, side_px: int, rng: Rng) -> _Piece:
    top, left = (int(rng.integers(side - side_px + 1)) for side in place.dates[0].shape[:2])
    box = slice(top, top + side_px), slice(left, left + side_px)
    return _Piece(place, int(rng.integers(len(place.dates))), box, side_px)


def _map(pieces: Sequence[_Piece], across: int) -> ReferenceMap:
    squares = [grey(piece.place.dates[piece.date][piece.box][..., :3]) for piece in pieces]
    rows = [squares[start : start + across] for start in range(0, len(squares), across)]
    return picture_map(Picture(np.block(rows)))


def _shoot(piece: _Piece, other: _Piece, rng: Rng, mirrored: bool = False) -> _Shot:
    """`other` supplies the ground that has changed."""
    footprint_px = rng.uniform(*FOOTPRINT) * piece.side_px
    side_px = round(footprint_px * rng.uniform(1, 1.3))
    heading_deg = rng.uniform(0, 360)
    gsd_m = footprint_px / side_px
    centre_px = rng.uniform(0.45, 0.55, 2) * piece.side_px
    tilt = np.diag([-1.0 if mirrored else 1.0, 1, 1])
    tilt[2, :2] = rng.normal(0, 0.02 / side_px, 2)
    piece_from_frame = shift(*centre_px) @ similarity(heading_deg, gsd_m) @ tilt @ shift(*-centre((side_px, side_px)))
    return _Shot(Frame(_pixels(piece, other, piece_from_frame, side_px, rng)), centre_px, heading_deg, gsd_m)


def _example(reference: ReferenceMap, shot: _Shot, true_centre_px: Array | None, rng: Rng) -> Example:
    plane = reference.planes[0]
    true_centre_m = None if true_centre_px is None else apply(plane.plane_from_map, true_centre_px)
    search = Search(
        (Area(plane, plane.sheet_box_m),),
        shot.heading_deg + 0.8 * rng.uniform(-HEADING_ERROR_DEG, HEADING_ERROR_DEG),
        HEADING_ERROR_DEG,
        shot.gsd_m * math.exp(0.8 * rng.uniform(-SCALE_ERROR, SCALE_ERROR)),
        SCALE_ERROR,
    )
    sweeps_edges = rng.random() < EDGE_SHARE
    if not sweeps_edges and rng.random() < NO_HEADING_SHARE:
        search = replace(search, heading_deg=None, heading_error_deg=180.0)
    elif rng.random() < RADIUS_SHARE:
        search = replace(search, areas=(_near(search.areas[0], true_centre_m, shot.gsd_m * shot.frame.size[0], rng),))
    return Example(reference, shot.frame, search, sweeps_edges, true_centre_m)


def _near(whole: Area, true_centre_m: Array | None, footprint_m: float, rng: Rng) -> Area:
    radius_m = rng.uniform(0.3, 1) * footprint_m
    if true_centre_m is None:
        centre_m: Array = rng.uniform(whole.box_m[0], whole.box_m[1], 2)
    else:
        centre_m = true_centre_m + rng.uniform(-0.6, 0.6, 2) * radius_m
    box_m = np.clip(centre_m + np.array([[-radius_m], [radius_m]]), *whole.box_m)
    return Area(whole.plane, box_m, centre_m, radius_m)


def _pixels(piece: _Piece, other: _Piece, piece_from_frame: Array, side_px: int, rng: Rng) -> Array:
    """What some sensor sees of the piece, on another date than the map's where there is one."""
    real_radar = piece.place.radar is not None and other.place.radar is not None and rng.random() < 0.8
    ground = _seen(piece, real_radar, piece_from_frame, side_px, rng)
    if other is not piece and rng.random() < CHANGED_SHARE:
        changed = sensors.blotches(ground.shape[:2], rng, 20, 70) > rng.uniform(-0.3, 0.8)
        ground[changed] = _seen(other, real_radar, piece_from_frame, side_px, rng)[changed]
    sensor = sensors.reprocessed_radar if real_radar else SENSORS[rng.integers(len(SENSORS))]
    return sensor(ground, rng).astype(np.float32)


def _seen(piece: _Piece, real_radar: bool, piece_from_frame: Array, side_px: int, rng: Rng) -> Array:
    place = piece.place
    if real_radar and place.radar is not None:
        image = place.radar
    else:
        later = int(rng.integers(1, max(2, len(place.dates))))
        image = place.dates[(piece.date + later) % len(place.dates)]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    size = side_px, side_px
    view = cv2.warpPerspective(image[piece.box], piece_from_frame, size, flags=flags, borderMode=cv2.BORDER_REFLECT)
    return view * np.float32(1 / 255)


SENSORS: tuple[Callable[[Array, Rng], Array], ...] = (
    lambda bands, rng: sensors.daylight(sensors.visible(bands, rng), rng),
    lambda bands, rng: sensors.smear(sensors.visible(bands, rng), rng),
    lambda bands, rng: sensors.haze(sensors.visible(bands, rng), rng),
    lambda bands, rng: sensors.darkness(sensors.visible(bands, rng), rng),
    lambda bands, rng: sensors.infrared(np.ascontiguousarray(bands[..., 3]), rng, poor=rng.random() < 0.5),
    lambda bands, rng: sensors.infrared(sensors.patchwork(sensors.other_band(bands, rng), rng), rng, poor=False),
    sensors.radar,
    sensors.radar,
)
