"""Frames and a prior in; a `Fix` or a `NoFix` out."""

import logging
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from types import UnionType

import cv2
import numpy as np

from navmatch.core.camera import Camera
from navmatch.core.clock import Clock, OutOfTime
from navmatch.core.errors import InputError, check_range
from navmatch.core.geometry import centre, jacobian, turn_and_scale
from navmatch.core.priors import Prior
from navmatch.core.results import Fix, NoFix, Reason
from navmatch.core.types import Array, Size
from navmatch.detection.detector import Detector
from navmatch.fusion.methods import check_name, load_method
from navmatch.imagery.alignment import Alignment, paired
from navmatch.imagery.arrays import MIN_SIDE_PX, checked, checked_mask
from navmatch.locate import plan
from navmatch.locate.diagnosis import distance_from_prior_m, wrong_prior
from navmatch.locate.finder import Finder, Frames, Match
from navmatch.locate.sensors import Order
from navmatch.maps import ReferenceMap
from navmatch.maps.terrain import Terrain
from navmatch.matching.search import Search
from navmatch.pose.answer import answer
from navmatch.pose.level import Levelled, Levelling
from navmatch.pose.priors import expected_view

DEFAULT_FUSION = "resnet34-nav"
NO_PRIORS_FAULT = (Reason.NO_TEXTURE, Reason.AMBIGUOUS)
OUT_OF_TIME = NoFix(Reason.OUT_OF_TIME, "The deadline came before an answer was verified.")
ALL_NODATA = NoFix(Reason.NOT_ON_MAP, "The map is all nodata within the radius of the position prior.")
SAME_FRAMES = "the infrared frame has the same pixels as the live one, so only the live one is used"

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Request:
    """What every search for one frame shares."""

    frames: Frames
    levelling: Levelling | None
    clock: Clock

    @property
    def view_size(self) -> Size:
        return self.levelling.size if self.levelling else self.frames.live.size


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
        features: str | PathLike[str] | None = None,
    ) -> None:
        _check_type("reference", reference, ReferenceMap, "a map from navmatch.open_map")
        _check_type("camera", camera, Camera | None, "a navmatch.Camera")
        _check_type("detector", detector, Detector | None, "a navmatch.Detector")
        self.reference = reference
        self.camera = camera
        self.dem = dem or reference.terrain
        self.alignment = alignment
        self.detector = detector
        self.map_error_m = None if map_error_m is None else check_range("map_error", map_error_m, 0, 1e6)
        self.deadline_ms = None if deadline_ms is None else _checked_deadline(deadline_ms)
        self.threads = None if threads is None else int(check_range("threads", threads, 1, 1024))
        if self.threads:
            cv2.setNumThreads(self.threads)  # OpenCV has one pool for the whole process
        self._method = method
        self._fusion = check_name(fusion)
        self._exhaustive = exhaustive
        self._features = features
        self._order = _order(method, self._fusion, fused_only)
        self._finder = self._new_finder(method)
        self._warned: set[str] = set()

    def without_camera(self) -> "Locator":
        """A locator on the same map for pictures that are level already, such as a mosaic. It may run beside this."""
        plain = Locator(
            self.reference,
            self._method,
            self._fusion,
            map_error_m=self.map_error_m,
            deadline_ms=self.deadline_ms,
            threads=self.threads,
            exhaustive=self._exhaustive,
            fused_only=self._order is Order.FUSED_ONLY,
            features=self._features,
        )
        plain.dem = None
        return plain

    def locate(
        self,
        image: Array,
        infrared: Array | None = None,
        prior: Prior | None = None,
        mask: Array | None = None,
        *,
        deadline_ms: float | None = None,
        map_work_ms: float | None = None,
        detect: bool = True,
        brief: bool = False,
        diagnose: bool = False,
    ) -> Fix | NoFix:
        """Locate one sensor's frame, or a visible and an infrared frame of one view. Non-zero in `mask` is ignored.

        `detect` is false where `mask` came from `ignored`, and so holds what the detector found. `brief` gives up
        soon, for a caller that widens the search itself from frame to frame. `diagnose` searches again after a
        refusal, without each prior in turn, to name one that is wrong. `map_work_ms` gives up after about that much
        work on the map, which is kept for the next call.
        """
        image = checked("image", image, MIN_SIDE_PX)
        infrared = None if infrared is None else checked("infrared", infrared, MIN_SIDE_PX)
        notes = []
        if infrared is not None and self._order is not Order.FUSED_ONLY and _same_picture(image, infrared):
            infrared = None
            notes.append(SAME_FRAMES)
        fusion = None if infrared is None else load_method(self._fusion, self.threads)
        prior = self._checked(prior)
        clock = Clock(self.deadline_ms if deadline_ms is None else _checked_deadline(deadline_ms), map_work_ms)
        result: Fix | NoFix
        try:
            clock.check(self.detector.usual_ms if self.detector and detect else 0)
            ignore = self.ignored(image, infrared, mask, detect)
            live, other = paired(image, infrared, self.alignment, ignore)
            levelling = self.levelling(live.size, prior)
            view = partial(Levelled, levelling=levelling) if levelling else lambda source: source
            request = Request(Frames(live, other, view, fusion), levelling, clock)
            result = self._search(request, prior, brief)
            if not result:
                result = self._diagnosed(result, request, prior) if diagnose else result
                result = _naming_mask(result, ignore)
        except OutOfTime:
            result = OUT_OF_TIME
        log.debug("%s", result)
        return replace(self._noted(result, notes), timing_ms=clock.timing())

    def ignored(self, image: Array, infrared: Array | None, mask: Array | None, detect: bool = True) -> Array | None:
        """True where `mask` is non-zero, and on what the detector finds."""
        ignore = None if mask is None else checked_mask(mask, image)
        if self.detector and detect:
            return self.detector.mask(image, infrared, self.alignment, ignore)
        return ignore

    def levelling(self, size: Size, prior: Prior) -> Levelling | None:
        return Levelling.under(prior, self.camera.resized(size)) if self.camera else None

    def _new_finder(self, method: str) -> Finder:
        return Finder(self.reference, method, self._order, self.threads, self._exhaustive, self._features)

    @cached_property
    def _diagnosis_finder(self) -> Finder:
        """With no scale, `auto` would go on to SIFT, which takes seconds to prepare a map."""
        return self._new_finder("dense") if self._method == "auto" else self._finder

    def _checked(self, prior: Prior | None) -> Prior:
        _check_type("prior", prior, Prior | None, "a navmatch.Prior")
        if prior and prior.lat is not None and not self.reference.georeferenced:
            raise InputError(f"{self.reference.path}: has no georeferencing, so a position prior cannot be used")
        return prior or Prior()

    def _plan(self, request: Request, prior: Prior) -> Search | NoFix:
        return plan.first_search(self.reference, expected_view(prior, request.levelling, self.dem), request.view_size)

    def _search(self, request: Request, prior: Prior, brief: bool) -> Fix | NoFix:
        first = self._plan(request, prior)
        if isinstance(first, NoFix):
            return first
        result = self._first_within_priors(self._finder, request, prior, first, brief)
        if result or result.reason is not Reason.NOT_ON_MAP:
            return result
        if any(area.may_show_ground(request.clock) for area in first.areas):
            return result
        if self.reference.damage:
            return NoFix(Reason.NOT_ON_MAP, self.reference.damage[0])
        if prior.lat is None:
            raise InputError(f"{self.reference.path}: holds no picture: it is all nodata")
        return ALL_NODATA

    def _first_within_priors(
        self, finder: Finder, request: Request, prior: Prior, first: Search, brief: bool
    ) -> Fix | NoFix:
        outside = None
        for match in finder.find(request.frames, first, request.clock, brief):
            if isinstance(match, NoFix):
                return match if outside is None else outside
            result = self._answer(match, request, prior, first)
            if result:
                return result
            outside = result
        raise AssertionError("a finder ends with a refusal")

    def _answer(self, match: Match, request: Request, prior: Prior, first: Search) -> Fix | NoFix:
        heading_deg, gsd_m = turn_and_scale(jacobian(match.fit.plane_from_frame, centre(request.view_size)))
        if missed := plan.contradicted(match.search, heading_deg, gsd_m, plan.WIDENING + 1):
            return _outside(missed[0])
        size = request.frames.live.size
        fix = answer(match.proposal, match.fit, size, prior, request.levelling, self.dem, self.map_error_m)
        if prior.radius_m is not None and distance_from_prior_m(prior, fix) > prior.radius_m:
            return _outside("position")
        return replace(
            fix,
            method=match.method,
            fusion=self._fusion if len(match.sensors) > 1 else None,
            sensors=match.sensors,
            margin_nats=match.margin_nats,
            contradicted_priors=plan.contradicted(first, heading_deg, gsd_m) + fix.contradicted_priors,
            priors_from_tags=prior.from_tags,
        )

    def _diagnosed(self, refusal: NoFix, request: Request, prior: Prior) -> NoFix:
        if refusal.contradicted_priors or refusal.reason in NO_PRIORS_FAULT or not self.reference.georeferenced:
            return refusal
        named = wrong_prior(prior, partial(self._probe, request))
        return refusal if named is None else named

    def _probe(self, request: Request, prior: Prior) -> Fix | None:
        search = self._plan(request, prior)
        quick = None if isinstance(search, NoFix) else plan.for_diagnosis(search, request.view_size)
        if quick is None:
            return None
        try:
            return self._first_within_priors(self._diagnosis_finder, request, prior, quick, brief=True) or None
        except (InputError, OutOfTime):  # too large a search, which the user did not ask for
            return None

    def _noted(self, result: Fix | NoFix, notes: list[str]) -> Fix | NoFix:
        """Each note is logged once, since a flight would repeat it on every frame."""
        if result:
            notes = [*notes, *result.notes]
            result = replace(result, notes=tuple(notes))
        for note in notes:
            if note not in self._warned:
                self._warned.add(note)
                log.warning("%s", note)
        return result


def _check_type(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name}: must be {wanted}, not {type(value).__name__}")


def _checked_deadline(deadline_ms: float) -> float:
    return check_range("deadline_ms", deadline_ms, 1e-3, 1e9)


def _order(method: str, fusion: str, fused_only: bool) -> Order:
    if fused_only:
        return Order.FUSED_ONLY
    if method != "auto" or fusion != DEFAULT_FUSION:
        return Order.FUSED_FIRST
    return Order.CHEAPEST_FIRST


def _same_picture(first: Array, second: Array) -> bool:
    """Two blank frames, as two covered lenses give, do not count. A sample settles nearly every pair at once."""
    if first.shape != second.shape:
        return False
    sample = first[::16, ::16]
    if not np.array_equal(sample, second[::16, ::16], equal_nan=True) or sample.min() == sample.max():
        return False
    return np.array_equal(first, second, equal_nan=True)


def _outside(name: str) -> NoFix:
    return NoFix(Reason.OUTSIDE_PRIORS, f"The place that fits lies outside the {name} prior.")


def _naming_mask(refusal: NoFix, ignore: Array | None) -> NoFix:
    hidden = 0.0 if ignore is None else ignore.mean()
    if hidden <= 0.5:
        return refusal
    return replace(refusal, message=f"{refusal.message} The mask hides {hidden:.0%} of the frame.")
