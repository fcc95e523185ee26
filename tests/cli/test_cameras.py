"""`match` and `batch` place the aircraft, however its camera is described. It is always over one point."""

import json
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base
from scipy.spatial.transform import Rotation

FOCAL_PX = 330
HFOV_DEG = np.degrees(2 * np.arctan(160 / FOCAL_PX))
GIMBAL = {"GimbalYawDegree": 70, "GimbalPitchDegree": -65, "GimbalRollDegree": 0, "RelativeAltitude": 120}
FLYING = "--heading", 70, "--height", 120, "--roll", 0


@pytest.fixture
def photo(world, tmp_path):
    """A frame from 120 m that looks 25 degrees ahead, on a heading of 70."""

    def write(xmp=None, zoom=1, orientation=1, **camera_tags):
        matrix = np.array([[zoom * FOCAL_PX, 0, 159.5], [0, zoom * FOCAL_PX, 119.5], [0, 0, 1]])
        earth_from_lens = Rotation.from_euler("ZYZ", [70, 25, 90], degrees=True).as_matrix()
        east_south = np.array([[0, 120, 0], [-120, 0, 0], [0, 0, 1]]) @ earth_from_lens @ np.linalg.inv(matrix)
        map_from_frame = world.homography(400, 330, 0, 1, (1, 1)) @ east_south
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        pixels = cv2.warpPerspective(world.later[..., :3], map_from_frame, (320, 240), flags=flags)
        exif = Image.Exif()
        exif[Base.Orientation] = orientation
        exif.get_ifd(0x8769).update({Base[name]: value for name, value in camera_tags.items()})
        text = " ".join(f'drone-dji:{name}="{value}"' for name, value in (xmp or {}).items())
        Image.fromarray(pixels).save(tmp_path / "photo.jpg", exif=exif, xmp=text.encode(), quality=95)
        return tmp_path / "photo.jpg"

    return write


@pytest.fixture
def calibration(tmp_path):
    matrix = [[FOCAL_PX, 0, 159.5], [0, FOCAL_PX, 119.5], [0, 0, 1]]
    values = {"image_width": 320, "image_height": 240, "K": matrix, "D": [0] * 5, "mount_deg": [0, 25, 0]}
    (tmp_path / "camera.json").write_text(json.dumps(values))
    return tmp_path / "camera.json"


@pytest.fixture
def placed(run, world):
    def match(frame, *options):
        (fix,) = run("match", frame, world.path, "--json", *options).json
        aircraft = SimpleNamespace(**fix["camera"])
        assert world.miss_m(aircraft) < 4
        assert aircraft.height_m == pytest.approx(120, abs=8)
        assert fix["contradicted_priors"] == []
        return aircraft

    return match


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_exif_rotation_turns_the_calibration_and_the_mount(placed, photo, calibration, orientation):
    aircraft = placed(photo(orientation=orientation), "--camera", calibration, *FLYING, "--pitch", 0)
    assert aircraft.airframe_heading_deg == pytest.approx(70, abs=1)


@pytest.mark.parametrize("orientation", [1, 8])
def test_a_gimbals_tags_take_the_place_of_a_calibrations_mount(placed, photo, calibration, orientation):
    assert placed(photo(GIMBAL, orientation=orientation), "--camera", calibration).airframe_heading_deg is None


def test_options_overrule_tags_one_by_one(placed, photo, calibration):
    frame = photo(GIMBAL | {"GimbalPitchDegree": -40}, orientation=6)
    placed(frame, "--camera", calibration, "--pitch", 0, "--roll", 0)
    placed(frame, "--hfov", HFOV_DEG, "--mount", "0,25,0", *FLYING, "--pitch", 0)


def test_digital_zoom_reaches_a_camera_from_any_source(placed, photo, calibration):
    frame = photo(GIMBAL, zoom=1.6, FocalLengthIn35mmFilm=36, DigitalZoomRatio=1.6)
    placed(frame)
    placed(frame, "--camera", calibration)
    placed(frame, "--hfov", np.degrees(2 * np.arctan(100 / FOCAL_PX)))  # the zoomed view's own


def test_a_plain_photographs_focal_length_serves_once_an_option_needs_it(run, world, placed, photo):
    frame = photo(FocalLengthIn35mmFilm=36)
    placed(frame, *FLYING, "--pitch", 25)
    outcome = run("match", frame, world.path, "--no-tags", *FLYING, "--gsd", 0.42)
    assert "are not used" in outcome.err
    assert "aircraft" not in outcome.out


def test_match_leads_with_the_aircraft_and_draws_it(run, world, photo, tmp_path):
    outcome = run(
        "match", photo(), world.path, "--hfov", HFOV_DEG, *FLYING, "--pitch", 25, "--plot", tmp_path / "a.png"
    )
    assert [line.split()[0] for line in outcome.out.splitlines()[:5]] == [
        "aircraft", "error", "height", "heading", "centre"
    ]  # fmt: skip
    is_blue = (cv2.imread(tmp_path / "a.png") == (0xB2, 0x72, 0)).all(axis=2)
    assert is_blue[:540].sum() > 20  # above the legend


def test_a_rows_field_of_view_overrules_the_commands_calibration(run, world, photo, calibration, tmp_path):
    row = f"{photo()},{world.path},70,120,0,25,{HFOV_DEG}"
    (tmp_path / "t.csv").write_text(f"id,live,map,heading,height,roll,pitch,hfov,camera\na,{row},\nb,{row},camera.json")
    first, second = run("batch", tmp_path / "t.csv", "--camera", calibration).json
    assert world.miss_m(SimpleNamespace(**first["camera"])) < 3
    assert "not both" in second["error"]


def test_cameras_that_cannot_serve_are_named(run, world, photo, calibration):
    run("match", photo(), world.path, "--hfov", 50, "--camera", calibration).refused("not both")
    run("match", photo(), world.path, "--mount", "0,25,0").refused("--hfov")
    run("match", photo(), world.path, "--hfov", 50, "--pitch", -90).refused("photo.jpg", "0 looks down")
    steep = photo(GIMBAL | {"GimbalPitchDegree": -15}, FocalLengthIn35mmFilm=36)
    run("match", steep, world.path).refused("photo.jpg", "75 degrees", "--no-tags")


def test_match_names_a_height_in_feet(run, world, photo):
    outcome = run("match", photo(), world.path, "--hfov", HFOV_DEG, *FLYING, "--pitch", 25, "--height", 394)
    assert (outcome.status, "feet" in outcome.out) == (1, True)
