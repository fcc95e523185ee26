"""The transform between a visible and an infrared camera, from pairs of their frames."""

import math
from collections.abc import Iterable

import numpy as np

from navmatch.core.clock import Clock
from navmatch.core.errors import InputError
from navmatch.core.geometry import apply, centre, scale_at, zoom
from navmatch.core.types import Array
from navmatch.imagery.alignment import Alignment
from navmatch.imagery.arrays import MIN_SIDE_PX, checked
from navmatch.imagery.sources import Frame
from navmatch.maps.picture import picture_map
from navmatch.matching.dense.features import Learned
from navmatch.matching.dense.refine import Refiner
from navmatch.matching.fit import errors_m, fit
from navmatch.matching.search import Area
from navmatch.models.runtime import matrix_product
from navmatch.registration.register import Registration, register

SIDES_PX = (300, 560)
# Views of about the same width; an infrared view much narrower; then a camera mounted at any angle.
ATTEMPTS = ((10.0, 0.6, 300), (10.0, 3.0, 500), (180.0, 1.5, 400))


def align(pairs: Iterable[tuple[Array, Array]], threads: int | None = None) -> Alignment:
    """Fit one homography to (visible, infrared) pairs from the same two cameras. Pairs that disagree are outvoted."""
    found: list[Registration] = []
    sizes = None
    for number, pair in enumerate(pairs, 1):
        visible, infrared = (Frame(checked(f"pair {number}", image, MIN_SIDE_PX)) for image in pair)
        sizes = sizes or (visible.size, infrared.size)
        if (visible.size, infrared.size) != sizes:
            raise InputError(f"pair {number}: its frames differ in size from the first pair's")
        tries = (register(visible, infrared, Clock(), threads, 0, *attempt) for attempt in ATTEMPTS)
        if rough := next(filter(None, tries), None):
            found.append(_sharpened(visible, infrared, rough, threads))
    if not found or sizes is None:
        raise InputError("the frames share too little to be aligned; use pairs of textured ground, taken at one moment")
    infrared_px = np.vstack([each.second_px for each in found])
    visible_px = np.vstack([each.first_px for each in found])
    scale = scale_at(found[0].first_from_second, centre(sizes[1]))
    tolerance_px = 2.5 * scale * max(1.0, math.sqrt(math.prod(sizes[1])) / SIDES_PX[-1])
    guesses = [each.first_from_second for each in found]
    guess = max(guesses, key=lambda each: (errors_m(each, infrared_px, visible_px) < 2 * tolerance_px).sum())
    homography = fit(infrared_px, visible_px, guess, tolerance_px, sizes[1]).plane_from_frame
    return Alignment(homography / homography[2, 2], *sizes)


def _sharpened(visible: Frame, infrared: Frame, rough: Registration, threads: int | None) -> Registration:
    """Correlate again with more pixels."""
    for side_px in SIDES_PX:
        factor = min(1.0, side_px / math.sqrt(math.prod(infrared.size)))
        picture = visible.scaled(min(1.0, factor / scale_at(rough.first_from_second, centre(infrared.size))))
        plane = picture_map(picture).planes[0]
        visible_from_plane = zoom(*np.divide(visible.size, picture.size)) @ plane.map_from_plane
        pose = np.linalg.inv(visible_from_plane) @ rough.first_from_second
        refiner = Refiner(infrared.scaled(factor), infrared.size, Learned(threads), matrix_product(threads))
        proposal, _ = refiner.refine(Area(plane, plane.sheet_box_m), pose, Clock())
        if len(proposal.frame_px) >= len(rough.second_px) / 2:
            first_px = apply(visible_from_plane, proposal.plane_m)
            rough = Registration(
                visible_from_plane @ proposal.plane_from_frame, first_px, proposal.frame_px, rough.centre_cov_px2
            )
    return rough
