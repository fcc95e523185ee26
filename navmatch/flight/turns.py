"""The offset between a video's clock and a log's, from the turns that both saw."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from navmatch.core.types import Array
from navmatch.imagery.sources import Frame

Headings = Callable[[Array], Array]  # the log's degrees at these times; NaN where it has none
Features = tuple[Sequence[cv2.KeyPoint], Array | None]

SAMPLE_S = 0.45  # between the frames that are compared; every other frame at 4 a second, and each at 2
MAX_APART_S = 2.5
SIDE_PX = 400
KEYPOINTS = 400
MIN_INLIERS = 15
FIRST_TRY_S = 40.0  # of video; each later try reads half as much again
MAX_READ_S = 900.0

COARSE_STEP_S = 0.2
FINE_STEP_S = 0.01
MAX_CANDIDATES = 200_000  # a log of 11 hours
MIN_TURNING_DEG = 40.0
MIN_WITNESSED = 0.3  # share of the picture's squared turns that falls where the log has a heading
MAX_UNEXPLAINED = 0.35  # share of the picture's turning, squared, that the log's does not account for
NOISE_FLOOR = 0.01  # a fit better than this is no reason to prefer it to a rival
RIVAL_FACTOR = 2.0  # every other offset must leave this much more unexplained
RIVAL_APART_S = 1.5
# A camera that looks ahead turns in its picture by the cosine of its tilt, which is 0.4 at the steepest.
GAINS = (0.35, 1.4)


@dataclass(frozen=True)
class Turn:
    """How far the picture turned between two frames; positive where the aircraft turned right."""

    start_s: float
    end_s: float
    angle_deg: float


@dataclass(frozen=True)
class ClockMatch:
    """`offset_s` is the log's time less the frames'."""

    offset_s: float
    explained: float


def find_offset(
    frames: Iterable[tuple[float, Array | None]], headings_at: Headings, limits_s: tuple[float, float]
) -> ClockMatch | None:
    """Read only as much of the video as it takes for one offset within `limits_s` to stand out."""
    turns: list[Turn] = []
    try_at_s = FIRST_TRY_S
    for turn in picture_turns(frames):
        turns.append(turn)
        read_s = turn.end_s - turns[0].start_s
        if read_s > MAX_READ_S:
            break
        if read_s >= try_at_s:
            try_at_s = 1.5 * read_s
            if found := match_turns(turns, headings_at, limits_s):
                return found
    return match_turns(turns, headings_at, limits_s)


def picture_turns(frames: Iterable[tuple[float, Array | None]]) -> Iterator[Turn]:
    detector = cv2.ORB.create(KEYPOINTS, nlevels=3, fastThreshold=7)
    earlier_s = -math.inf
    earlier = None
    for time_s, image in frames:
        if image is None or time_s - earlier_s < SAMPLE_S:
            continue
        features = detector.detectAndCompute(_small_grey(image), None)
        if earlier and time_s - earlier_s <= MAX_APART_S:
            angle_deg = _turn_deg(earlier, features)
            if angle_deg is not None:
                yield Turn(earlier_s, time_s, angle_deg)
        earlier_s = time_s
        earlier = features


def _small_grey(image: Array) -> Array:
    pixels = Frame(image, None).scaled(min(1.0, SIDE_PX / max(image.shape[:2]))).with_nan()
    return cv2.normalize(np.nan_to_num(pixels), np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def _turn_deg(earlier: Features, later: Features) -> float | None:
    if earlier[1] is None or later[1] is None:
        return None
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(earlier[1], later[1])
    if len(pairs) < MIN_INLIERS:
        return None
    before = np.array([earlier[0][pair.queryIdx].pt for pair in pairs])
    after = np.array([later[0][pair.trainIdx].pt for pair in pairs])
    # The tolerance is wide, because perspective and relief keep the motion from being a similarity.
    motion, inliers = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=6)
    if motion is None or inliers.sum() < MIN_INLIERS:
        return None
    return -math.degrees(math.atan2(motion[1, 0], motion[0, 0]))


def match_turns(turns: Sequence[Turn], headings_at: Headings, limits_s: tuple[float, float]) -> ClockMatch | None:
    """None unless one offset fits well and no other comes near."""
    if sum(abs(turn.angle_deg) for turn in turns) < MIN_TURNING_DEG:
        return None
    if not 0 <= limits_s[1] - limits_s[0] <= MAX_CANDIDATES * COARSE_STEP_S:
        return None
    candidates_s = np.arange(limits_s[0], limits_s[1] + COARSE_STEP_S, COARSE_STEP_S)
    coarse = _unexplained(turns, headings_at, candidates_s)
    best_s = candidates_s[coarse.argmin()]
    rivals = coarse[np.abs(candidates_s - best_s) > RIVAL_APART_S]
    if coarse.min() > MAX_UNEXPLAINED or not rivals.size or rivals.min() < RIVAL_FACTOR * (coarse.min() + NOISE_FLOOR):
        return None
    near_s = best_s + np.arange(-COARSE_STEP_S, COARSE_STEP_S, FINE_STEP_S)
    fine = _unexplained(turns, headings_at, near_s)
    return ClockMatch(round(float(near_s[fine.argmin()]), 2), float(1 - fine.min()))


def _unexplained(turns: Sequence[Turn], headings_at: Headings, offsets_s: Array) -> Array:
    """For each offset, the share of the picture's squared turns that the best gain on the log's leaves.

    A log's gaps are left out: a course over the ground knows nothing of a turn made while hovering.
    """
    seen, products, logged = np.full((3, len(offsets_s)), 1e-9)
    for turn in turns:
        change_deg = headings_at(turn.end_s + offsets_s) - headings_at(turn.start_s + offsets_s)
        known = np.isfinite(change_deg)
        change_deg = np.where(known, (change_deg + 180) % 360 - 180, 0.0)
        seen += np.where(known, turn.angle_deg**2, 0.0)
        products += change_deg * turn.angle_deg
        logged += change_deg**2
    gain = np.clip(products / logged, *GAINS)
    unexplained = (seen - 2 * gain * products + gain**2 * logged) / seen
    witnessed = seen / sum(turn.angle_deg**2 for turn in turns)
    return np.where(witnessed >= MIN_WITNESSED, unexplained, 1.0)
