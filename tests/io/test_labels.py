import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from navmatch import InputError
from navmatch.io.label_formats import yolo_entry
from navmatch.io.labels import read_labelled

BOX = [0.1, 0.2, 0.5, 0.8]


@pytest.fixture
def folder(tmp_path):
    for sensor in ("visible", "infrared"):
        (tmp_path / sensor).mkdir()
        for name in ("a1", "a2"):
            cv2.imwrite(str(tmp_path / sensor / f"{name}.png"), np.zeros((50, 100), np.uint8))
    return tmp_path


def yolo(folder, text="1 0.3 0.5 0.4 0.6\n", home="labels", names=("classes.txt", "car\nperson\n")):
    (folder / home).mkdir(exist_ok=True)
    (folder / home / "a2.txt").write_text(text, newline="")
    (folder / names[0]).write_text(names[1], newline="")
    return folder


def coco(folder, **changes):
    content = {
        "images": [{"id": 5 + n, "file_name": f"visible\\a{n}.png", "width": 100, "height": 50} for n in (1, 2)],
        "categories": [{"id": 0, "name": "car"}, {"id": 3, "name": "car"}, {"id": 9, "name": "person"}],
        "annotations": [{"id": 41, "image_id": 7, "category_id": 9, "bbox": [10, 10, 40, 30], **changes}],
    }
    (folder / "boxes.json").write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    "write",
    [
        yolo,
        coco,
        lambda folder: coco(yolo(folder, "Notes", names=("rig.json", "{}")), iscrowd="0"),
        lambda folder: yolo(yolo(folder), home="infrared"),
        lambda folder: yolo(folder, "\ufeff\r\n 1.0\t0.3 5e-1 .4 0.6 \r\n\r\n"),
        lambda folder: yolo(folder, home="visible", names=("visible/classes.txt", "car\r\nperson")),
        lambda folder: yolo(folder, names=("data.yaml", "names:\n  1: person\n  0: car\n")),
        lambda folder: yolo(folder, names=("data.yml", "names: [car, person]")),
    ],
)
def test_every_form_gives_the_same_boxes(folder, write):
    names, (empty, labelled) = read_labelled(write(folder))
    assert names == ["car", "person"]
    assert (len(empty.boxes), labelled.classes.tolist()) == (0, [1])
    assert labelled.boxes[0] == pytest.approx(BOX)
    assert not labelled.crowd.any()
    assert labelled.files["infrared"] == folder / "infrared/a2.png"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 0.9 0.5 0.4 0.6", "outside the image"),
        ("1 30 25 40 30", "outside the image"),
        ("1 nan 0.5 0.4 0.6", "outside the image"),
        ("2 0.3 0.5 0.4 0.6", "class 2 is unknown"),
        ("0.5 0.3 0.5 0.4 0.6", "class 0.5 is unknown"),
        ("1 0.3 0.5 0 0.6", "no area"),
        ("1 0.3 0.5 0.4", "five numbers"),
        ("person 0.3 0.5 0.4 0.6", "five numbers"),
    ],
)
def test_a_bad_line_is_named(folder, line, cause):
    with pytest.raises(InputError, match=rf"a2\.txt, line 3: .*{cause}"):
        read_labelled(yolo(folder, f"0 0.5 0.5 0.1 0.1\n\n{line}\n"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"bbox": [90, 10, 40, 30]}, "outside the image"),
        ({"category_id": 4}, "category_id 4 is unknown"),
        ({"image_id": 8}, "image_id 8 is unknown"),
        ({"bbox": None}, "COCO's format"),
    ],
)
def test_a_bad_annotation_is_named(folder, change, cause):
    with pytest.raises(InputError, match=rf"boxes\.json, annotation 41: .*{cause}"):
        read_labelled(coco(folder, **change))


def test_missing_partners_and_names(folder):
    with pytest.raises(InputError, match="needs YOLO files"):
        read_labelled(folder)
    (yolo(folder) / "labels/a3.txt").write_text("")
    with pytest.raises(InputError, match=r"a3\.txt: no frame is named a3"):
        read_labelled(folder)
    (folder / "classes.txt").unlink()
    with pytest.raises(InputError, match=r"needs a classes\.txt"):
        read_labelled(folder)
    (folder / "infrared/a1.png").unlink()
    with pytest.raises(InputError, match=r"a1\.png: has no partner"):
        read_labelled(folder)


def test_labels_that_do_not_fit_their_frames(folder, caplog):
    path = coco(folder) / "boxes.json"
    content = json.loads(path.read_text())
    content["images"] = [content["images"][1] | {"width": 50, "height": 100}]
    path.write_text(json.dumps(content))
    (labelled,) = read_labelled(folder)[1]
    assert "1 of 2 frames have no labels, and are left out" in caplog.text
    with pytest.raises(InputError, match="image 7: was labelled at 50 x 100 px"):
        labelled.frames()
    with pytest.raises(InputError, match="labels the same frame"):
        read_labelled(yolo(yolo(folder), "0 0.5 0.5 0.1 0.1", home="infrared"))


def test_a_misnamed_sensor_is_not_dropped_in_silence(folder, caplog):
    (folder / "infrared").rename(folder / "infra-red")
    assert list(read_labelled(yolo(folder))[1][0].files) == ["visible"]
    assert "infra-red: these images are not used" in caplog.text


@given(st.lists(st.integers(0, 1000), min_size=4, max_size=4, unique=True))
def test_any_box_in_the_image_survives_rounding(tmp_path_factory, edges):
    (left, right), (top, bottom) = sorted(edges[:2]), sorted(edges[2:])
    path = tmp_path_factory.getbasetemp() / "one.txt"
    values = np.array([(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]) / 1000
    path.write_text("0 " + " ".join(f"{value:.3f}" for value in values))
    assert yolo_entry(path, 1).boxes[0][1:5] == pytest.approx(np.array([left, top, right, bottom]) / 1000, abs=1e-3)
