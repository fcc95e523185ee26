"""The keypoint matcher's settings. Pixels are those of the grid on which the frame and the map are compared."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SiftSettings:
    # The frame's size
    max_side_px: int = 640  # a frame that covers more is compared with the map at half its resolution, or less
    max_upsampling: float = 1.5  # of the frame
    blind_side_px: int = 512  # the most, where the scale is unknown
    blind_shares: tuple[float, ...] = (0.7, 1.0, 0.4)  # of that side, in turn; SIFT bridges the gaps between them

    # Keypoints
    contrast_threshold: float = 0.03  # OpenCV's 0.04 leaves fields and haze with too few
    max_blocks: int = 100  # of the map in one search; each takes a tenth of a second
    max_stored_megapixels: float = 50.0  # a larger library holds no keypoints: they would take minutes to make
    strongest: int = 500  # keypoints of the frame, which are tried before all are
    upright_span_deg: float = 24.0  # the range of headings that one set of upright descriptors covers
    upright_span_scale: float = 1.3  # and of scales

    # Pairs
    ratio: float = 0.85  # Lowe's test on distances; his 0.8 keeps too few between dates
    lenient_vote: float = 0.4  # for a pair that fails that test, as most right pairs do between dates
    size_slack: float = 1.35  # by which the sizes of a pair's keypoints may differ

    # Voting
    bin_share: float = 0.16  # of the frame's diagonal: a bin's side in position
    turn_bins: int = 12
    bins_tried: int = 12  # the fullest, each by RANSAC
    ransac_iterations: int = 400
    ransac_slack: float = 1.4  # times the tolerance, since a similarity leaves out the frame's tilt
    max_turn_error_deg: float = 25.0  # between a pair's own turn and the pose's
    max_scale_error: float = 0.4  # likewise, as a share
    min_votes: int = 3  # two pairs fit any similarity

    # The guided pass
    tolerance_px: float = 2.5  # of an inlier
    guide_px: float = 40.0  # this far from where the pose expects it, a keypoint's likeness counts 0.1 less
    ring_tolerances: tuple[float, float] = (1.5, 4.0)  # the ring of near misses, which shows what chance gives
    cluster_px: float = 10.0  # keypoints this close share most of their pixels, and count as one


SIFT = SiftSettings()
