import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from navmatch import InputError, read_image

RGB = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp", "ö 雪 #1?!%20.PNG"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_lossless_files_read_as_pillow_reads_them(tmp_path, name, mode):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / name, lossless=True)
    rounding = 1 if (name, mode) == ("a.tif", "P") else 0  # older GDAL scales a TIFF's 16-bit palette by 257, not 256
    assert np.allclose(read_image(tmp_path / name)[..., :3], np.asarray(image.convert("RGB")), rtol=0, atol=rounding)


@pytest.mark.parametrize(("name", "dtype"), [("a.png", np.uint16), ("a.tif", np.uint16), ("a.tif", np.float32)])
def test_deep_pixels_keep_their_values(tmp_path, name, dtype):
    counts = 7400 + RGB.astype(dtype)
    for image, stored in ((counts[..., 0], counts[..., 0]), (counts, counts[..., ::-1])):
        # By default, OpenCV 4.12 writes three planes of floats with a loss.
        lossless = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if name == "a.tif" else []
        cv2.imwrite(tmp_path / name, stored, lossless)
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
