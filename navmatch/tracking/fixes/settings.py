"""How often and how widely the map is searched, and how much evidence a track needs.

A span is the side of a square with the area that one frame sees.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fixes:
    # While all is well, odometry hardly drifts between searches this far apart.
    routine_spans: float = 0.2
    routine_s: float = 3.0
    stale_spans: float = 0.8  # flown since the last match, after which a frame no longer counts as fixed
    # While there is no fix, searches follow each other closely at first.
    eager_s: float = 0.15
    eager_misses: int = 10
    patient_s: float = 0.45
    # One search.
    least_radius_spans: float = 0.2
    largest_radius_spans: float = 3.0
    scale_step: float = 1.5  # between the scales of two searches, which together leave no gap
    most_scale_steps: int = 4
    map_work_ms: float = 320.0  # of preparing the map in one frame's search; the rest waits for the next
    # Where the aircraft can have got to.
    fastest_m_s: float = 50.0
    cut_spans: float = 4.0  # a recording that was cut may go on from about this far away
    doubt_after_s: float = 30.0  # with odometry but no fix, the last fix is then slowly doubted
    doubt_m_s: float = 5.0
    # Evidence is in nats past the integrity check's threshold; each makes a false match e times as rare.
    sure_spans: float = 0.1  # a track with a smaller sigma leaves a false match almost no room
    begin_nats: float = 4.0
    begin_frames: int = 2
    jump_nats: float = 12.0
    jump_frames: int = 3
    pass_nats: float = 5.0  # what it is worth that ground which was not seen before passes the check at all
    narrow_nats: float = 6.0  # by which a search around a hypothesis flatters a match, against the one that found it
    hypothesis_misses: int = 3


FIXES = Fixes()
