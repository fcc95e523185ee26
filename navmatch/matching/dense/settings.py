"""The dense matcher's settings. A change to any of them calls for a new calibration.

Pixels are those of the frame at the size at which it is matched, about 147 a side. What stored libraries fix, such as
the ladder of scales and the size of a block, is in `pyramid` and `spectra`.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class DenseSettings:
    # The frame's size
    max_diagonal_px: float = 236  # a long frame must fit a template at any heading
    max_upsampling: float = 1.7  # of the map; a frame that covers few of its pixels is matched smaller
    min_shrink: float = 0.6  # of the usual size; the features fail on less

    # The sweep
    max_tiles: int = 12_000  # a few seconds' work, and about 100,000 frames' worth of ground
    max_edge_surfaces: int = 3000  # edges need four times as many headings and scales, and seldom pay
    group_surfaces: int = 600  # swept between two shortlists, where the scale is unknown
    batch_surfaces: int = 96  # correlated at once; more would not fit the processor's cache
    min_score: float = 0.5  # in deviations of a correlation of white noise
    peak_window_cells: int = 5  # a peak is the highest score in a square of this side
    peaks_per_tile: int = 3
    min_peaks: int = 18  # from all tiles together, so that a small map still has some to compare
    neighbour_deg: float = 8.0  # a pose is interpolated between headings this close to the best
    pose_sharpness: float = 10.0  # in that interpolation, a score a tenth lower weighs 1/e

    # The shortlist
    shortlist_length: int = 8
    peaks_in_area: int = 3  # at least, however many outside a radius score higher
    same_peak_px: float = 16.0  # two cells: peaks this close, at the next level or on another sheet, are one
    same_peak_slack: float = 2.5  # a coarse pose is this much rougher than a measured one
    clear_lead: float = 1.22  # over the peaks behind it; with less, the other groups are swept first
    unclear_groups: int = 3  # that are still offered after that, as among rows of like houses

    # The fine stage
    edge_weight: float = 0.8  # of the edge channels beside the learned ones
    min_patch_power: float = 0.02  # a cell; a patch with less is masked or blank
    vote_sharpness: float = 18.0  # turns a patch's mean correlation into a log likelihood
    vote_windows_cells: tuple[float, ...] = (2.0, 1.3, 0.9, 0.7)  # each round's reach about the last round's warp
    tolerance_px: float = 2.5  # of an inlier

    # A second pass
    closer_zoom: float = 1.38  # at least; about twice the pixels
    max_side_px: float = 300  # past this, it costs time and gains nothing
    rough_change: float = 0.07  # of turn and scale together; a coarse pose this far off biases the first pass
    rough_bend: float = 0.025  # the same at a corner, against the centre; the first pass finds only part of a tilt
    rough_pixel: float = 1.35  # our pixel in map pixels, past which precision is worth a second pass
    coarse_pixel: float = 2.8  # and past which that pass is made with more pixels


DENSE = DenseSettings()
