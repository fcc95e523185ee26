"""Each term of the evidence, from what it measures to what the shipped weights make of it."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from navmatch.core.clock import Clock
from navmatch.core.geometry import shift
from navmatch.imagery.pixels import Picture, grey
from navmatch.maps.picture import picture_map
from navmatch.matching.dense.measurements import Correlations, consensus
from navmatch.matching.dense.refine import Refiner
from navmatch.matching.search import Area
from navmatch.matching.sift.measurements import PairCounts, count_pairs
from navmatch.models.runtime import matrix_product
from navmatch.verify.calibration import TERMS
from navmatch.verify.evidence import DenseEvidence, Rank, SiftEvidence
from navmatch.verify.methods import shipped_models

USUAL = Correlations(block_peak=8, consensus=2, edge_peak=4, edge_sidelobe=1.3)
RANK = Rank(10, [9, 8, 8, 8, 8], 54)


def measured(frame, ground):
    """The frame, laid on the ground 40 px from its corner."""
    plane = picture_map(Picture(ground)).planes[0]
    refiner = Refiner(Picture(frame), frame.shape[::-1], shipped_models(1).features, matrix_product(1))
    return refiner.refine(Area(plane, plane.sheet_box_m), plane.plane_from_map @ shift(40, 40), Clock())[1]


def dense(swept_edges=False):
    return DenseEvidence(shipped_models(1).calibration, swept_edges)


@pytest.mark.parametrize("name", ["block_peak", "consensus", "edge_peak"])
def test_the_true_place_stands_far_above_a_wrong_one(world, scene, other_scene, name):
    frame = grey(world.later[140:287, 240:387, :3])
    true, wrong = (getattr(measured(frame, grey(each[100:330, 200:430, :3])), name) for each in (scene, other_scene))
    assert true > 12
    assert wrong < true / 2


def test_furrows_have_a_high_sidelobe_and_grain_has_none():
    grain = cv2.GaussianBlur(np.random.default_rng(0).random((230, 230), np.float32), (0, 0), 1)
    furrows = np.tile(grain[:1], (230, 1)) * (np.arange(230) // 9 % 2).astype(np.float32)
    assert measured(grain[40:187, 40:187], grain).edge_sidelobe < 2
    assert measured(furrows[40:187, 40:187], furrows + 0.01 * grain).edge_sidelobe > 5


def test_consensus_counts_near_patches_beyond_chance():
    assert consensus(np.full(100, 2.0), 100) < 0 < consensus(np.full(30, 0.9), 100) < consensus(np.zeros(30), 100)
    assert consensus(np.zeros(0), 0) == 0


def test_the_terms_are_what_their_names_say():
    terms = dense().terms(USUAL, replace(RANK, surfaces=540))
    assert tuple(terms) == TERMS
    expected = 1, 8, 2, 4, 1.3, 4 / 1.3, 10 / 9 - 1.05, 10 / 8 - 1.15, np.log(10), 0
    assert list(terms.values()) == pytest.approx(expected)
    terms = dense(swept_edges=True).terms(USUAL, replace(RANK, surfaces=540))
    assert (terms["log_surfaces"], terms["swept_edges"]) == (0, 1)


@pytest.mark.parametrize("better", [{"block_peak": 12}, {"consensus": 6}, {"edge_peak": 8}, {"edge_sidelobe": 1}])
def test_a_better_measurement_is_more_evidence(better):
    assert dense().nats(replace(USUAL, **better), RANK) > dense().nats(USUAL, RANK)


def test_a_lead_is_evidence_but_never_convinces_by_itself():
    nothing = Correlations(block_peak=0, consensus=0, edge_peak=0, edge_sidelobe=1)
    far_ahead = replace(RANK, score=1000)
    assert dense().nats(nothing, RANK) < dense().nats(nothing, far_ahead) < dense().min_log_poses + 5
    terms = dense().terms(nothing, Rank(1000, [1], 54))
    assert terms["lead_over_next"] == terms["lead_over_rest"] == 0  # too few peaks to compare


def test_pairs_are_counted_with_neighbours_as_one():
    points = np.array([[1, 1], [2, 2], [51, 1], [90, 90], [70, 70], [30, 30]])
    counts = count_pairs(points, np.array([0.1, 0.2, 0.9, 1.2, 2, 9]), 10)
    assert (counts.inliers, counts.near_misses) == (2, 1)


def test_sift_evidence_is_the_inliers_beyond_what_the_near_misses_predict():
    def nats(inliers, near_misses):
        return SiftEvidence().nats(PairCounts(inliers, near_misses, 10), RANK)

    assert nats(10, 92) == 0
    assert 0 < nats(20, 92) < nats(20, 2) < nats(40, 2)
    assert nats(20, 2) == pytest.approx(0.9 * (20 * np.log(20) - 19))
