"""How large the filter takes its errors to be, and how fast they change."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Noise:
    """Each figure is one sigma. Odometry's were set on real flights at one frame a second."""

    # Odometry's drift, for the square root of each height flown.
    position_heights: float = 0.01
    climb_heights: float = 0.04  # sideways, for each height climbed, which shows less
    scale_share: float = 0.02
    heading_deg: float = 0.4
    turn_share: float = 0.01
    usual_inliers: int = 120  # with fewer, odometry drifts faster
    # Without odometry, for the square root of each second.
    blind_turn_deg: float = 20.0
    blind_climb_m: float = 2.0
    relief_share: float = 0.15  # of the height, by which ground that has not been measured differs from the last
    # The slow errors, and the distance or time over which each changes.
    local_map_share: float = 0.4  # of the map's error: relief and seams make it change from place to place
    local_map_m: float = 400.0
    map_m: float = 10_000.0
    mount_heights: float = 20.0
    lean_heights: float = 3.0
    instrument_s: float = 200.0
    # A satellite receiver.
    receiver_white_share: float = 0.4  # of its error, that changes from second to second
    receiver_m_s: float = 0.4
    clock_s: float = 0.25  # between its clock and the frames'
    oriented_rad: float = 0.4  # with a larger sigma, the heading counts as unknown
    gate: float = 18.0  # chi-squared on two degrees of freedom, which one true measurement in 8,000 fails


NOISE = Noise()
