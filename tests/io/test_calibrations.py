from pathlib import Path

import cv2
import numpy as np
import pytest

from navmatch import InputError, read_camera

MATRIX = np.array([[500, 0, 319.5], [0, 510, 239.5], [0, 0, 1]])
ROS = """image_width: 640
image_height: 480
camera_matrix: {rows: 3, cols: 3, data: [500, 0, 319.5, 0, 510, 239.5, 0, 0, 1]}
distortion_model: equidistant
distortion_coefficients: {rows: 1, cols: 4, data: [1e-2, 0, 0, 0]}
"""


@pytest.mark.parametrize("suffix", ["yaml", "xml", "json"])
def test_files_that_opencv_wrote(tmp_path, suffix):
    storage = cv2.FileStorage(str(path := tmp_path / f"c.{suffix}"), cv2.FILE_STORAGE_WRITE)
    values = {
        "image_width": 640,
        "image_height": 480,
        "camera_matrix": MATRIX,
        "distortion_coefficients": np.arange(5.0) / 100,
    }
    for name, value in values.items():
        storage.write(name, value)
    storage.release()
    camera = read_camera(path)
    assert (camera.size, camera.distortion, camera.fisheye) == ((640, 480), (0, 0.01, 0.02, 0.03, 0.04), False)
    assert np.array_equal(camera.matrix, MATRIX)


def test_a_ros_fisheye_with_a_mount_is_rescaled(tmp_path):
    (tmp_path / "c.yaml").write_text(ROS + "mount_deg: [0, 20, 0]\n")
    camera = read_camera(tmp_path / "c.yaml").resized((320, 240))
    assert (camera.fisheye, camera.mount_deg) == (True, (0, 20, 0))
    assert camera.matrix[:2].tolist() == [[250, 0, 159.5], [0, 255, 119.5]]
    with pytest.raises(InputError, match="calibration of its own"):
        camera.resized((320, 180))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("distortion_model: equidistant\n", "", "fisheye's or a pinhole's"),
        ("equidistant", "omni", "distortion_model"),
        ("image_width: 640\n", "", "no image_width"),
        ("500, 0, 319.5, 0, 510, 239.5, 0, 0, 1", "500, 0, 0, 0, 510, 0, 319.5, 239.5, 1", "transposed"),
        ("[500,", "[4.5,", "in pixels"),
        ("[500,", "[.nan,", "numbers"),
        ("{rows", "[rows", "not valid"),
    ],
)
def test_a_bad_calibration_is_named(tmp_path, old, new, cause):
    (tmp_path / "c.yaml").write_text(ROS.replace(old, new))
    with pytest.raises(InputError, match=f"c.yaml.*{cause}"):
        read_camera(tmp_path / "c.yaml")


KALIBR = """cam0:
  camera_model: pinhole
  distortion_coeffs: [-0.2, 0.05, 0.001, -0.002]
  distortion_model: radtan
  intrinsics: [500, 510, 319.5, 239.5]
  resolution: [640, 480]
  rostopic: /down/image_raw
"""
SECOND = KALIBR.replace("cam0", "cam1").replace("radtan", "equidistant").replace("[640, 480]", "[512, 512]")


def test_a_kalibr_chain_gives_the_camera_that_is_named_or_fits_the_frame(tmp_path, caplog):
    (path := tmp_path / "camchain.yaml").write_text(KALIBR + SECOND)
    first = read_camera(path, frame_size=(640, 480))
    assert (first.size, first.distortion, first.fisheye) == ((640, 480), (-0.2, 0.05, 0.001, -0.002), False)
    assert np.array_equal(first.matrix, MATRIX)
    assert read_camera(f"{path}:cam1").fisheye
    assert read_camera(path, frame_size=(512, 512)).fisheye
    assert not caplog.text
    assert not read_camera(path).fisheye
    assert "cam0 is used" in caplog.text
    with pytest.raises(InputError, match="no camera cam2"):
        read_camera(f"{path}:cam2")


@pytest.mark.parametrize(("old", "new"), [("pinhole", "omni"), ("radtan", "fov")])
def test_kalibrs_other_models_are_refused(tmp_path, old, new):
    (tmp_path / "c.yaml").write_text(KALIBR.replace(old, new))
    with pytest.raises(InputError, match=r"c\.yaml: its \w+_model"):
        read_camera(tmp_path / "c.yaml")


def test_the_manuals_calibration_can_be_copied(tmp_path):
    page = (Path(__file__).parents[2] / "docs/cameras.md").read_text("utf-8")
    (tmp_path / "camera.yaml").write_text(page.split("```yaml")[1].split("```")[0])
    camera = read_camera(tmp_path / "camera.yaml")
    assert (camera.size, camera.focal_px, camera.mount_deg) == ((1920, 1080), 1400, (0, 20, 0))


def test_a_file_may_state_its_focal_lengths_error(tmp_path):
    (tmp_path / "c.yaml").write_text(ROS + "focal_error: 0.003\n")
    assert read_camera(tmp_path / "c.yaml").focal_error == 0.003
