"""Why a frame's perspective differs from what the priors say: chance, a slope, a wrong attitude or a wrong lens.

One frame often cannot tell these apart, and they put the aircraft in different places. Each is solved and weighed by
how well it explains the frame, and their spread joins the covariance.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from navmatch.core.camera import NOMINAL_FOCAL_ERROR
from navmatch.core.types import Array
from navmatch.pose import solve
from navmatch.pose.perspective import STILL_LEFT_OUT
from navmatch.pose.solve import Observations, Solution, solve_pose

SOURCES: dict[str, slice | int] = {"attitude": solve.TILT, "focal_length": solve.FOCAL, "relief": solve.SLOPE}
LEVEL_SHARE = 0.1  # of the usual slope, on ground that counts as level
ANY_GROUND_SHARE = 0.55  # the same for level and sloping ground together, by their chances
WRONG_ATTITUDE_DEG = 20.0
WRONG_FOCAL_SHARE = 0.5
WRONG_HEIGHT_CHANCE = 0.1
WRONG_HEIGHT_DENSITY = 0.5  # on the scale of a unit Gaussian's peak: any factor up to about ten


@dataclass(frozen=True)
class Doubts:
    """One sigma of each thing that the pose rests on."""

    pitch_deg: float
    roll_deg: float
    focal_share: float
    slope: float  # rise over run

    @property
    def focal_freedom(self) -> float:
        """The share of its error by which one frame may move the focal length; the rest is only counted.

        A frame measures a focal length with errors of its own that do not average away, and a calibration is better.
        """
        return float(np.clip(self.focal_share / NOMINAL_FOCAL_ERROR, 0.1, 1))

    def sigmas(self) -> Array:
        sigmas = np.full(solve.UNKNOWNS, math.inf)
        sigmas[solve.TILT] = self.pitch_deg, self.roll_deg
        sigmas[solve.FOCAL] = max(self.focal_share * self.focal_freedom, 1e-6)
        sigmas[solve.SLOPE] = self.slope
        return sigmas


@dataclass(frozen=True)
class StatedHeight:
    """It is too often wrong to move the pose. But a wrong focal length scales the height, so it tells of that."""

    height_m: float
    error: float  # one sigma, as a share
    ground_m: float

    def likelihood(self, solution: Solution) -> float:
        found_m = max(solution.values[solve.UP] - self.ground_m, 1e-3)
        log_ratio = math.log(found_m / self.height_m)
        sigma = math.sqrt(self.error**2 + solution.covariance[solve.UP, solve.UP] / found_m**2)
        if_right = math.exp(-((log_ratio / sigma) ** 2) / 2) / sigma
        return (1 - WRONG_HEIGHT_CHANCE) * if_right + WRONG_HEIGHT_CHANCE * WRONG_HEIGHT_DENSITY


@dataclass(frozen=True)
class Explanation:
    source: str  # the part of the budget that it adds to
    chance: float  # before the frame is seen
    doubts: Doubts
    contradicts: bool = False


@dataclass(frozen=True, eq=False)
class Pose:
    """The unknowns of `solve`, their covariance by its source, and the priors that the frame contradicts."""

    values: Array
    covariances: dict[str, Array]
    contradicted: tuple[str, ...]


def weighed_pose(
    observations: Observations, expected: Array, doubts: Doubts, height: StatedHeight | None = None
) -> Pose:
    explanations = _explanations(doubts)
    # The loosest priors choose the inliers, so that every explanation is judged on the same points.
    loose = solve_pose(observations, expected, np.max([each.doubts.sigmas() for each in explanations], axis=0))
    solutions = [solve_pose(observations, expected, each.doubts.sigmas(), like=loose) for each in explanations]
    chances = _chances(explanations, solutions, height)
    values = chances @ np.array([solution.values for solution in solutions])

    covariances = {source: np.zeros_like(loose.covariance) for source in ("match", *SOURCES)}
    for explanation, solution, chance in zip(explanations, solutions, chances, strict=True):
        parts = {source: solution.covariance_from(unknowns) for source, unknowns in SOURCES.items()}
        parts["match"] = solution.covariance - sum(parts.values())
        parts["focal_length"] /= explanation.doubts.focal_freedom**2
        parts[explanation.source] += np.outer(solution.values - values, solution.values - values)
        for source, part in parts.items():
            covariances[source] += chance * part
    left_out = STILL_LEFT_OUT * (values - expected)
    covariances["match"] += np.outer(left_out, left_out)
    likeliest = explanations[int(chances.argmax())]
    return Pose(values, covariances, (likeliest.source,) if likeliest.contradicts else ())


def _explanations(usual: Doubts) -> list[Explanation]:
    level = replace(usual, slope=LEVEL_SHARE * usual.slope)
    any_ground = replace(usual, slope=ANY_GROUND_SHARE * usual.slope)
    # Tags of another moment, a mount that nobody stated, a gimbal at its stop.
    wrong_attitude = replace(
        any_ground,
        pitch_deg=max(usual.pitch_deg, WRONG_ATTITUDE_DEG),
        roll_deg=max(usual.roll_deg, WRONG_ATTITUDE_DEG),
    )
    # A zoom, a crop or a video mode that the calibration does not know.
    wrong_focal = replace(any_ground, focal_share=max(usual.focal_share, WRONG_FOCAL_SHARE))
    return [
        Explanation("relief", 0.597, level),
        Explanation("relief", 0.25, usual),
        Explanation("attitude", 0.15, wrong_attitude, contradicts=True),
        Explanation("focal_length", 0.003, wrong_focal, contradicts=True),
    ]


def _chances(explanations: list[Explanation], solutions: list[Solution], height: StatedHeight | None) -> Array:
    log_chances = np.log([each.chance for each in explanations]) + [each.log_evidence for each in solutions]
    if height:
        log_chances += np.log([height.likelihood(each) for each in solutions])
    chances = np.exp(log_chances - log_chances.max())
    return np.asarray(chances / chances.sum())
