"""Frames and a prior in; a `Fix` or a `NoFix` out."""

import logging
import math
from dataclasses import replace
from functools import partial
from os import PathLike

import cv2
import numpy as np

from navmatch.core.camera import Camera
from navmatch.core.clock import Clock, OutOfTime
from navmatch.core.errors import InputError, check_range
from navmatch.core.geo import offsets_m
from navmatch.core.geometry import centre, jacobian, turn_and_scale
from navmatch.core.priors import Prior
from navmatch.core.results import Fix, NoFix, Reason
from navmatch.core.types import Array, Size
from navmatch.detection.detector import Detector
from navmatch.fusion.methods import check_name, load_method
from navmatch.imagery.alignment import Alignment, paired
from navmatch.imagery.arrays import MIN_SIDE_PX, checked, checked_mask
from navmatch.locate import plan
from navmatch.locate.finder import Finder, Frames
from navmatch.locate.sensors import Order
from navmatch.maps import ReferenceMap
from navmatch.maps.terrain import Terrain
from navmatch.pose.answer import answer
from navmatch.pose.level import Levelled, Levelling
from navmatch.pose.priors import expected_view

DEFAULT_FUSION = "resnet34-nav"
OUT_OF_TIME = NoFix(Reason.OUT_OF_TIME, "The deadline came before an answer was verified.")

log = logging.getLogger(__name__)


class Locator:
    """Places frames on one map. Use one for each thread; they may share the map. docs/python.md lists the options."""

    def __init__(
        self,
        reference: ReferenceMap,
        method: str = "auto",
        fusion: str | PathLike[str] = DEFAULT_FUSION,
        *,
        camera: Camera | None = None,
        dem: Terrain | None = None,
        alignment: Alignment | None = None,
        detector: Detector | None = None,
        map_error_m: float | None = None,
        deadline_ms: float | None = None,
        threads: int | None = None,
        exhaustive: bool = False,
        fused_only: bool = False,
    ) -> None:
        if not isinstance(reference, ReferenceMap):
            raise InputError(f"reference: must be a map from navmatch.open_map, not {type(reference).__name__}")
        if not isinstance(detector, Detector | None):
            raise InputError(f"detector: must be a navmatch.Detector, not {type(detector).__name__}")
        self.reference, self.camera, self.dem, self.alignment = reference, camera, dem or reference.terrain, alignment
        self.detector = detector
        self.map_error_m = None if map_error_m is None else check_range("map_error", map_error_m, 0, 1e6)
        self.deadline_ms = None if deadline_ms is None else check_range("deadline_ms", deadline_ms, 1e-3, 1e9)
        self.threads = None if threads is None else int(check_range("threads", threads, 1, 1024))
        if self.threads:
            cv2.setNumThreads(self.threads)  # OpenCV has one pool for the whole process
        self._fusion = check_name(fusion)
        chosen = method != "auto" or self._fusion != DEFAULT_FUSION
        order = Order.FUSED_ONLY if fused_only else Order.FUSED_FIRST if chosen else Order.CHEAPEST_FIRST
        self._finder = Finder(reference, method, order, self.threads, exhaustive)

    def locate(
        self,
        image: Array,
        infrared: Array | None = None,
        prior: Prior | None = None,
        mask: Array | None = None,
        *,
        deadline_ms: float | None = None,
        detect: bool = True,
        brief: bool = False,
    ) -> Fix | NoFix:
        """Locate one sensor's frame, or a visible and an infrared frame of one view. Non-zero in `mask` is ignored.

        `detect` is false where `mask` came from `ignored`, and so holds what the detector found. `brief` gives up
        soon, for a caller that widens the search itself from frame to frame.
        """
        image = checked("image", image, MIN_SIDE_PX)
        infrared = None if infrared is None else checked("infrared", infrared, MIN_SIDE_PX)
        fusion = None if infrared is None else load_method(self._fusion, self.threads)
        prior = self._checked(prior)
        clock = Clock(self.deadline_ms if deadline_ms is None else check_range("deadline_ms", deadline_ms, 1e-3, 1e9))
        result: Fix | NoFix
        try:
            clock.check(self.detector.usual_ms if self.detector and detect else 0)
            frames = paired(image, infrared, self.alignment, ignore := self.ignored(image, infrared, mask, detect))
            levelling = self.levelling(frames[0].size, prior)
            view = partial(Levelled, levelling=levelling) if levelling else lambda source: source
            result = self._search(Frames(*frames, view, fusion), prior, levelling, clock, brief)
            if not result and ignore is not None and (hidden := ignore.mean()) > 0.5:
                result = replace(result, message=f"{result.message} The mask hides {hidden:.0%} of the frame.")
        except OutOfTime:
            result = OUT_OF_TIME
        log.debug("%s", result)
        return replace(result, timing_ms=clock.timing())

    def ignored(self, image: Array, infrared: Array | None, mask: Array | None, detect: bool = True) -> Array | None:
        """True where `mask` is non-zero, and on what the detector finds."""
        ignore = None if mask is None else checked_mask(mask, image)
        return self.detector.mask(image, infrared, self.alignment, ignore) if self.detector and detect else ignore

    def levelling(self, size: Size, prior: Prior) -> Levelling | None:
        return Levelling.under(prior, self.camera.resized(size)) if self.camera else None

    def _checked(self, prior: Prior | None) -> Prior:
        if not isinstance(prior, Prior | None):
            raise InputError(f"prior: must be a navmatch.Prior, not {type(prior).__name__}")
        if prior and prior.lat is not None and not self.reference.georeferenced:
            raise InputError(f"{self.reference.path}: has no georeferencing, so a position prior cannot be used")
        return prior or Prior()

    def _search(
        self, frames: Frames, prior: Prior, levelling: Levelling | None, clock: Clock, brief: bool
    ) -> Fix | NoFix:
        size = levelling.size if levelling else frames.live.size
        first = plan.first_search(self.reference, *expected_view(prior, levelling, self.dem), size)
        if isinstance(first, NoFix):
            return first
        refusal: NoFix | None = None
        for match in self._finder.find(frames, first, clock, brief):
            if isinstance(match, NoFix):
                refusal = match if refusal is None else refusal
                break
            fix = answer(match.proposal, match.fit, frames.live.size, prior, levelling, self.dem, self.map_error_m)
            pose = turn_and_scale(jacobian(match.fit.plane_from_frame, centre(size)))
            if missed := plan.contradicted(match.search, *pose, plan.WIDENING + 1) or _outside_radius(fix, prior):
                refusal = NoFix(Reason.OUTSIDE_PRIORS, f"The place that fits lies outside the {missed[0]} prior.")
                continue
            return replace(
                fix,
                method=match.method,
                fusion=self._fusion if len(match.sensors) > 1 else None,
                sensors=match.sensors,
                contradicted_priors=plan.contradicted(first, *pose) + fix.contradicted_priors,
                priors_from_tags=prior.from_tags,
            )
        assert refusal is not None
        if refusal.reason is not Reason.NOT_ON_MAP or any(area.may_show_ground(clock) for area in first.areas):
            return refusal
        if prior.lat is None:
            raise InputError(f"{self.reference.path}: holds no picture: it is all nodata")
        return NoFix(Reason.NOT_ON_MAP, "The map is all nodata within the radius of the position prior.")


def _outside_radius(fix: Fix, prior: Prior) -> tuple[str, ...]:
    """A position prior is the aircraft's, where that is known."""
    if prior.radius_m is None:
        return ()
    place = fix.camera or fix
    offset_m = offsets_m(np.array([prior.lon, prior.lat]), np.array([place.lon, place.lat]))
    return ("position",) if math.hypot(*offset_m) > prior.radius_m else ()
