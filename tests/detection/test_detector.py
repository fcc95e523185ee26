"""One small detector learns generated shapes: discs that only the visible frame shows, and bars that only the other does."""

import json

import cv2
import numpy as np
import pytest
import torch

import navmatch
from navmatch.cli import main
from navmatch.detection.detector import Detection
from navmatch.io.labels import read_labelled
from navmatch.metrics.detection import score_detector
from navmatch.models.runtime import SHIPPED
from navmatch.training.detector_loss import overlaps
from navmatch.training.detector_recipe import anchors_of, detector_course
from navmatch.training.recipe import Settings

WIDTH, HEIGHT = 64, 48


def shapes(seed):
    """A visible and an infrared frame, and each shape's class, centre and size as shares of the frame."""
    rng = np.random.default_rng(seed)
    visible, infrared = rng.normal(90, 8, (HEIGHT, WIDTH, 3)), rng.normal(7000, 10, (HEIGHT, WIDTH))
    rows = []
    for kind, left in enumerate(rng.permutation([0, 32])):
        x, y = int(left + rng.integers(10, 22)), int(rng.integers(12, 36))
        if kind == 0:
            cv2.circle(visible, (x, y), 7, (230, 200, 180), -1)
        else:
            infrared[y - 10 : y + 11, x - 4 : x + 5] += 200
        size = (15, 15) if kind == 0 else (9, 21)
        rows.append([kind, *np.array([x + 0.5, y + 0.5, *size]) / ([WIDTH, HEIGHT] * 2)])
    return visible.astype(np.uint8), infrared.astype(np.uint16), rows


def write_folder(folder, seeds):
    for part in ("visible", "infrared", "labels"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("disc\nbar\n")
    for seed in seeds:
        visible, infrared, rows = shapes(seed)
        cv2.imwrite(str(folder / f"visible/{seed}.png"), visible[..., ::-1])
        cv2.imwrite(str(folder / f"infrared/{seed}.png"), infrared)
        np.savetxt(folder / f"labels/{seed}.txt", rows, "%.6g")
    return folder


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("unseen"), range(100, 112))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("shapes"), range(40))
    options = "--model", "detector", "--steps", "110", "--image-px", "64"
    torch.set_num_threads(1)
    assert main(["train", str(folder), "-o", str(folder / "shapes.onnx"), *options]) == 0
    return folder / "shapes.onnx"


def test_it_finds_what_only_one_sensor_shows(model, unseen, run, tmp_path):
    scores = run("detect", unseen, "--model", model, "--json", "--plot", tmp_path / "curve.png").json[0]
    assert min(scores["classes"][name]["AP50"] for name in ("disc", "bar")) > 0.8
    assert (scores["boxes"], scores["frames"]) == (24, 12)
    assert (tmp_path / "curve.png").stat().st_size > 5000
    assert "AP50:95" in run("detect", unseen, "--model", model).out


def test_one_sensor_alone_finds_its_own_kind(model):
    detector, (visible, infrared, _) = navmatch.Detector(model), shapes(100)
    assert detector.detect(visible)[0].name == "disc"
    assert detector.detect(None, infrared)[0].name == "bar"


def test_boxes_are_in_the_callers_pixels(model, run, tmp_path):
    visible, infrared, rows = shapes(101)
    cv2.imwrite(str(tmp_path / "big.png"), cv2.resize(visible[..., ::-1], None, fx=5, fy=5))
    cv2.imwrite(str(tmp_path / "ir.png"), infrared)
    arguments = "--ir", tmp_path / "ir.png", "--model", model, "--plot", tmp_path / "boxes.png"
    found = run("detect", tmp_path / "big.png", *arguments, "--json").json[0]["detections"]
    for name, row in zip(("disc", "bar"), rows, strict=True):
        box = next(each["box"] for each in found if each["name"] == name)
        assert np.reshape(box, (2, 2)).mean(axis=0) == pytest.approx(np.multiply(row[1:3], (320, 240)) - 0.5, abs=10)
    assert "disc" in run("detect", tmp_path / "big.png", *arguments).out


def test_the_mask_covers_the_objects_and_keeps_the_users(model):
    detector, (visible, infrared, rows) = navmatch.Detector(model), shapes(102)
    theirs = np.zeros((HEIGHT, WIDTH), bool)
    theirs[0] = True
    mask = detector.mask(visible, infrared, None, theirs)
    assert mask[0].all()
    assert mask[(visible[..., 0] > 200) | (infrared > 7100)].all()
    assert mask.mean() < 0.6
    for alone in (infrared, np.dstack([infrared] * 3)):  # as a video gives it
        assert detector.mask(alone, None, None, None)[int(rows[1][2] * HEIGHT), int(rows[1][1] * WIDTH)]


def test_what_is_detected_counts_for_nothing_in_a_fix(model, world, reference, monkeypatch):
    """The larger part of this frame shows another place, as a train or a ship might."""
    frame = world.visible(size=(360, 300)).copy()
    frame[:, :230] = world.visible(220, 240, size=(360, 300))[:, :230]
    detector, prior = navmatch.Detector(model), navmatch.Prior(heading_deg=40, gsd_m=0.4)
    plain = navmatch.Locator(reference).locate(frame, prior=prior)
    assert not plain or world.miss_m(plain) > 50
    monkeypatch.setattr(detector, "_find", lambda *_: [Detection("bar", 1, (30, 30, 185, 270))])
    locator = navmatch.Locator(reference, detector=detector)
    assert world.miss_m(locator.locate(frame, prior=prior)) < 1.5
    tracker = navmatch.Tracker(locator, prior)
    points = [tracker.update(step, np.roll(frame, step % 2, 0)) for step in range(4)]
    assert world.miss_m(points[-1]) < 1.5


@pytest.mark.parametrize("command", [("match", "live.png", "ref.tif", "--ir", "ir.png"), ("batch", "cases.csv")])
def test_the_commands_take_a_detector(command, model, run, sample):
    assert run(*command, "--detector", model).status in (0, 1)
    assert "fusion-grey" in run(*command, "--detector", SHIPPED / "resnet34.onnx").err


def test_refusals(model, unseen, run, sample):
    run("detect", "live.png").refused("navmatch train", "--model detector")
    run("detect", "live.png", "--model", SHIPPED / "dense.onnx").refused("dense-features", "detector")
    run("fuse", "live.png", "ir.png", "-o", "out.png", "--method", model).refused("kind detector")
    run("detect", "live.png", "--model", model, "--plot", "live.png").refused("also an input")
    run("train", unseen, "--model", "detector", "--width", 8, "-o", "a.onnx").refused("--width does not apply")
    run("train", unseen, "--no-gate", "-o", "a.onnx").refused("--gate does not apply")
    other = write_folder(sample / "other", [1])
    (other / "classes.txt").write_text("disc\nlorry\n")
    run("detect", other, "--model", model).refused("lorry", "unknown")


def test_scores_follow_from_the_boxes(unseen):
    """All discs are found and no bars, beside as many false discs of a lower score."""
    names, moments = read_labelled(unseen)
    answers = iter(moments)

    class Oracle:
        design = type("Design", (), {"classes": ["bar", "disc"]})

        def detect(self, *frames, min_score):
            box = next(answers).boxes[0] * ([WIDTH, HEIGHT] * 2) - 0.5
            return [Detection("disc", 0.9, tuple(box)), Detection("disc", 0.5, (0, 0, 2, 2))]

    scores = score_detector(Oracle(), unseen, names, moments, 0.25).to_dict()
    assert scores["classes"]["disc"] == {"AP50": 1, "AP50:95": 1, "precision": 0.5, "recall": 1, "boxes": 12}
    assert (scores["AP50"], scores["classes"]["bar"]["recall"]) == (0.5, 0)


def test_augmentation_moves_frames_and_boxes_together(unseen):
    course, checked, lost = detector_course(unseen, Settings("detector", 1, image_px=64)), 0, 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        *frames, labels = course.recipe.sample(course.training.draw(rng), rng)
        for kind, x, y, *_ in labels[labels[:, 0] >= 0]:
            value = frames[int(kind)][0, int(y), int(x)]
            assert value == 0 or value > 0.5
            checked, lost = checked + 1, lost + (value == 0)
    assert checked > 50
    assert 0 < lost < checked / 4
    assert json.loads(course.notes["navmatch.detector"])["classes"] == ["disc", "bar"]


def test_anchors_span_the_sizes_in_order():
    areas = anchors_of(np.array([[10.0, 20], [100, 50]])).prod(axis=1)
    assert (np.diff(areas) > 0).all()
    assert areas[0] < 200 < 5000 < areas[-1]


def test_overlap_of_known_boxes():
    centres, sizes = torch.tensor([[0.0, 0], [1, 0], [0, 0], [9, 0]]), torch.tensor([[2.0, 2], [2, 2], [1, 1], [2, 2]])
    iou, complete = overlaps(centres, sizes, torch.zeros(4, 2), torch.full((4, 2), 2.0))
    assert iou.tolist() == pytest.approx([1, 1 / 3, 1 / 4, 0], abs=1e-5)
    assert complete.tolist() == pytest.approx([1, 1 / 3 - 1 / 13, 1 / 4, -81 / 125], abs=1e-5)
