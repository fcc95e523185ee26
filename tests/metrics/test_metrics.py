import cv2
import numpy as np
import pytest
from scipy.signal import convolve2d

from navmatch.metrics import fusion as metrics
from navmatch.metrics.feature_information import shared_information
from navmatch.metrics.fidelity import vif, viff
from navmatch.metrics.matches import count_correct

COLUMNS = np.tile([0.0, 100], (64, 32))
ROWS = COLUMNS.T


def test_cases_worked_on_paper():
    scores = metrics.fusion_metrics(*np.uint8([COLUMNS, ROWS, COLUMNS]))
    expected = {"EN": 1, "SD": 50, "MI": 1, "SF": 100, "AG": 100 / 2**0.5, "Q_TE": (2**0.85 - 1) / 0.85}
    eigenvalues = np.array([1 + 1 / 8, 1, 1 - 1 / 8]) / 3
    expected["Q_NCIE"] = 1 + eigenvalues @ np.log(eigenvalues) / np.log(256)
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_an_image_against_itself(scene):
    scores = metrics.fusion_metrics(*[scene[:100, :100, 1]] * 3)
    ceiling = 0.9994 / (1 + np.exp(-7.5)) * 0.9879 / (1 + np.exp(-4.4))
    assert [scores[name] for name in ("SSIM", "VIF", "VIFF", "FMI_w", "Qabf")] == pytest.approx(
        [1, 2, 1, 1, ceiling], abs=1e-4
    )


def test_vif_is_its_definition(scene):
    source = scene[:90, :90, 1].astype(float)
    fused = blurred = cv2.GaussianBlur(source, (0, 0), 1)
    image, kept, offered = source, 0, 0
    for side in (17, 9, 5, 3):
        window = np.outer(*[cv2.getGaussianKernel(side, side / 5)] * 2)
        if side < 17:
            image, fused = (convolve2d(each, window, "valid")[::2, ::2] for each in (image, fused))
        x, y, xx, yy, xy = (
            convolve2d(each, window, "valid") for each in (image, fused, image**2, fused**2, image * fused)
        )
        gain = np.maximum((xy - x * y) / (xx - x * x), 0)
        kept += np.log10(1 + gain**2 * (xx - x * x) / (yy - y * y - gain * (xy - x * y) + 2)).sum()
        offered += np.log10(1 + (xx - x * x) / 2).sum()
    assert vif(source, blurred) == pytest.approx(kept / offered)
    assert 0 < viff(source, source, blurred) < 1 < viff(source, source, 1.5 * source)


def test_feature_information_is_that_of_the_whole_joint_table():
    def bits(shares):
        return -(shares * np.log2(np.abs(shares) + 1e-300)).sum()

    ours, theirs = np.random.default_rng(0).dirichlet(np.ones(9), (2, 50))
    expected = []
    for p, q in zip(ours, theirs, strict=True):
        correlation, (f, g), places = (
            np.corrcoef(p, q)[0, 1],
            np.meshgrid(np.cumsum(p), np.cumsum(q), indexing="ij"),
            np.arange(9),
        )
        bound = np.minimum(f, g) if correlation >= 0 else np.maximum(f + g - 1, 0)
        spread = np.sqrt(np.prod([places**2 @ each - (places @ each) ** 2 for each in (p, q)]))
        mix = correlation * spread / (bound - f * g).sum()
        table = mix * np.diff(np.diff(bound, axis=0, prepend=0), axis=1, prepend=0) + (1 - mix) * np.outer(p, q)
        expected.append(2 * (bits(p) + bits(q) - bits(table)) / (bits(p) + bits(q)))
    assert shared_information(np.float32(ours.T), np.float32(theirs.T)) == pytest.approx(expected, abs=1e-3)


def test_a_point_matched_twice_counts_once():
    frame_px = np.array([[0, 0], [0, 0], [50, 0], [90, 90.0]])
    assert count_correct(frame_px, frame_px + np.array([[1, 0], [0, 2], [0, 0], [4, 0]]), np.eye(3)) == (2, 0.75)
