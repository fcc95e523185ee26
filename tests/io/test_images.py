import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from navmatch import InputError, read_image, read_tags

RGB = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp", "ö 雪 #1?!%20.PNG"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_lossless_files_read_as_pillow_reads_them(tmp_path, name, mode):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / name, lossless=True)
    assert np.array_equal(read_image(tmp_path / name)[..., :3], image.convert("RGB"))


@pytest.mark.parametrize(("name", "dtype"), [("a.png", np.uint16), ("a.tif", np.uint16), ("a.tif", np.float32)])
def test_deep_pixels_keep_their_values(tmp_path, name, dtype):
    counts = 7400 + RGB.astype(dtype)
    for image, stored in ((counts[..., 0], counts[..., 0]), (counts, counts[..., ::-1])):
        cv2.imwrite(tmp_path / name, stored)
        assert np.array_equal(read_image(tmp_path / name), image)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(tmp_path / name, exif=exif)
    expected = np.array(ImageOps.exif_transpose(Image.open(tmp_path / name)), int)
    assert np.abs(read_image(tmp_path / name) - expected).mean() < 1


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_a_truncated_file_is_refused(tmp_path, name, capfd):
    Image.fromarray(np.tile(RGB, (4, 4, 1))).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        read_image(path)
    assert capfd.readouterr().err == ""


def test_a_huge_frame_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.vrt").write_text(
        '<VRTDataset rasterXSize="90000" rasterYSize="90000"><VRTRasterBand/></VRTDataset>'
    )
    with pytest.raises(InputError, match="limit"):
        read_image(tmp_path / "huge.vrt")


def dji_frame(path, xmp):
    exif = Image.Exif()
    exif.get_ifd(0x8769)[41989] = 24
    exif.get_ifd(0x8825).update({1: "S", 2: (33.0, 30.0, 0.0), 3: "E", 4: (18.0, 15.0, 0.0)})
    Image.new("RGB", (400, 300)).save(path, exif=exif, xmp=xmp.encode())
    return read_tags(path)


def test_dji_tags_give_priors_but_never_the_position(tmp_path):
    angles = 'drone-dji:GimbalYawDegree="+30.0" drone-dji:GimbalPitchDegree="-90.0" drone-dji:GimbalRollDegree="180"'
    tags = dji_frame(
        tmp_path / "a.jpg", f"<d {angles}><drone-dji:RelativeAltitude>+40.1</drone-dji:RelativeAltitude></d>"
    )
    prior = tags.prior
    assert (prior.heading_deg, prior.pitch_deg, prior.roll_deg, prior.above_takeoff_m) == pytest.approx(
        (210, 0, 0, 40.1), abs=1e-6
    )
    assert tags.camera.focal_px == pytest.approx(24 * 500 / 43.267, rel=1e-3)
    assert (prior.lat, tags.lat_lon) == (None, (-33.5, 18.25))


def test_tags_that_make_no_sense_are_left_out(tmp_path):
    angles = 'drone-dji:GimbalYawDegree="1" drone-dji:GimbalPitchDegree="+1.2" drone-dji:GimbalRollDegree="0"'
    assert dji_frame(tmp_path / "a.jpg", f'<d {angles} drone-dji:RelativeAltitude="nan"/>').prior.from_tags == ()
