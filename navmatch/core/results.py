"""What comes out of a search."""

import math
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Any, Literal

import numpy as np

from navmatch.core.types import Array

Matrix = tuple[tuple[float, ...], ...]
NO_ERROR: Matrix = ((0.0, 0.0), (0.0, 0.0))


class Reason(str, Enum):
    """Why there is no fix."""

    NO_TEXTURE = "no_texture"
    NOT_ON_MAP = "not_on_map"
    AMBIGUOUS = "ambiguous"
    OUTSIDE_PRIORS = "outside_priors"
    IMPLAUSIBLE = "implausible"
    MAP_TOO_COARSE = "map_too_coarse"
    OUT_OF_TIME = "out_of_time"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Timing:
    """Milliseconds. `map` is work on the map that later frames will not repeat, and is not part of `total`."""

    total: float = 0.0
    fusion: float = 0.0
    matching: float = 0.0
    map: float = 0.0


@dataclass(frozen=True, eq=False)
class Correspondences:
    """Pairs of points, N x 2 each, in the pixels of the caller's frame and of the map file."""

    frame_px: Array
    map_px: Array
    inlier: Array
    guided: Array  # found with the pose's help, after RANSAC


@dataclass(frozen=True, kw_only=True)
class ErrorBudget:
    """What each source adds to a position's covariance: east and north, in square metres."""

    match: Matrix = NO_ERROR  # the scatter of the matched points, and what their fit leaves out
    attitude: Matrix = NO_ERROR
    focal_length: Matrix = NO_ERROR  # with the principal point
    relief: Matrix = NO_ERROR  # the ground's shape, or what an elevation model misses of it
    map: Matrix = NO_ERROR

    def total(self) -> Matrix:
        return as_matrix(np.sum(list(vars(self).values()), axis=0))

    def sigmas_m(self) -> dict[str, float]:
        """Each source as a single figure. Their squares add up to the square of the position's sigma."""
        return {source: sigma_of(covariance) for source, covariance in vars(self).items()}


@dataclass(frozen=True)
class CameraFix:
    """The aircraft itself. Under a gimbal, the heading, roll and pitch are the camera's."""

    lat: float
    lon: float
    height_m: float
    heading_deg: float
    roll_deg: float
    pitch_deg: float
    cov_en_m2: Matrix
    altitude_m: float | None = None  # where an elevation model was used
    altitude_datum: str | None = None  # that model's: "sea level", "ellipsoid" or "unknown"
    gimballed: bool = False
    airframe_heading_deg: float | None = None  # under a gimbal it is the logged one, since no frame shows it
    error_budget: ErrorBudget | None = None

    @property
    def sigma_m(self) -> float:
        return sigma_of(self.cov_en_m2)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        return _with_budget_in_metres(vars(self))


@dataclass(frozen=True, kw_only=True)
class Fix:
    """Where the frame's centre lies on the ground. Values that need the ground are None on a map without one."""

    lat: float | None = None
    lon: float | None = None
    heading_deg: float | None = None
    gsd_m: float | None = None
    cov_en_m2: Matrix | None = None
    homography: Matrix
    map_file: str
    method: str = ""
    fusion: str | None = None
    sensors: tuple[str, ...] = ()
    matches: int
    inliers: int
    margin_nats: float = 0.0  # by which the evidence passed what the integrity check asked of it
    map_error_m: float | None = None  # the part of each covariance that is the map's
    error_budget: ErrorBudget | None = None
    contradicted_priors: tuple[str, ...] = ()
    priors_from_tags: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what was given and could not be used
    camera: CameraFix | None = None
    timing_ms: Timing = Timing()
    correspondences: Correspondences = field(repr=False, compare=False)

    @property
    def sigma_m(self) -> float | None:
        """One sigma of each horizontal axis, as a single figure."""
        return sigma_of(self.cov_en_m2) if self.cov_en_m2 else None

    def __bool__(self) -> Literal[True]:
        return True

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        values = {name: value for name, value in vars(self).items() if name not in ("correspondences", "camera")}
        record = {"fix": True, **_with_budget_in_metres(values), "timing_ms": asdict(self.timing_ms)}
        if self.camera:
            record["camera"] = self.camera.to_dict()
        return record


@dataclass(frozen=True)
class NoFix:
    """A refusal. It is falsy, and holds no position."""

    reason: Reason
    message: str
    timing_ms: Timing = Timing()
    contradicted_priors: tuple[str, ...] = ()  # those without which the frame would have been placed

    def __bool__(self) -> Literal[False]:
        return False

    def to_dict(self) -> dict[str, Any]:
        """The JSON form."""
        record = {"fix": False, **asdict(self)}
        if not self.contradicted_priors:
            del record["contradicted_priors"]
        return record


def _with_budget_in_metres(values: dict[str, Any]) -> dict[str, Any]:
    record = dict(values)
    budget = record.pop("error_budget")
    record["error_budget_m"] = budget.sigmas_m() if budget else None
    return record


def sigma_of(covariance: Matrix) -> float:
    return math.sqrt((covariance[0][0] + covariance[1][1]) / 2)


def as_matrix(values: Array) -> Matrix:
    return tuple(map(tuple, values.tolist()))
