"""Frames from and to files. OpenCV decodes JPEG and WebP, the quickest way; GDAL decodes the rest, at any depth."""

import warnings
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader

from navmatch.core.errors import InputError, OutputError
from navmatch.core.types import Array
from navmatch.imagery.arrays import check_size
from navmatch.io.output import replacing
from navmatch.io.rasters import infrared_band, open_raster, palette_of, reading, visible_bands
from navmatch.io.text import check_file

SUFFIXES = {".tif", ".tiff", ".jp2", ".png", ".jpg", ".jpeg", ".webp", ".bmp", ".pgm", ".ppm"}
DEPTHS = {
    ".png": ("uint8", "uint16"), ".tif": ("uint8", "uint16", "float32"), ".tiff": ("uint8", "uint16", "float32"),
    ".jpg": ("uint8",), ".jpeg": ("uint8",), ".webp": ("uint8",), ".bmp": ("uint8",),
}  # fmt: skip
# EXIF orientation: whether to transpose, then how to flip.
ORIENTATIONS = {
    2: (False, 1), 3: (False, -1), 4: (False, 0), 5: (True, None), 6: (True, 1), 7: (True, -1), 8: (True, 0),
}  # fmt: skip
MAIN_TAGS = ExifTags.Base.Orientation, ExifTags.Base.Make
CLOCKWISE_DEG = {1: 0, 6: 90, 3: 180, 8: 270}  # the orientations that only turn


def read_image(path: str | PathLike[str], with_nodata: bool = True) -> Array:
    """A frame as H x W, H x W x 3 (RGB) or H x W x 4 (RGBA), upright, in the file's own depth.

    A nodata value becomes transparency or NaN, unless `with_nodata` is false, as for a mask.
    """
    path = Path(path)
    header = read_header(path)
    if header and header.format in ("JPEG", "MPO", "WEBP"):
        check_size(str(path), *header.size)
        image = _decode(path, colour=header.mode in ("RGB", "CMYK"))
    else:
        with open_raster(path) as dataset, reading(path):
            check_size(str(path), dataset.width, dataset.height)
            image = _pixels(dataset, with_nodata)
    transposed, flip = ORIENTATIONS.get(orientation(header), (False, None))
    if transposed:
        image = cv2.transpose(image)
    return image if flip is None else cv2.flip(image, flip)


def read_header(path: Path) -> Image.Image | None:
    """The size and tags of a picture, with no pixels. None for formats that only GDAL knows."""
    check_file(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            with Image.open(path) as header:
                # A PNG's own getexif would decode it.
                tags = Image.Image.getexif(header)
                # Pillow reads a TIFF's tags only when they are asked for, and by then the file would be closed.
                header.info["tags"] = {tag: tags[tag] for tag in MAIN_TAGS if tag in tags}
                header.info["camera_tags"] = tags.get_ifd(ExifTags.IFD.Exif)
                header.info["gps_tags"] = tags.get_ifd(ExifTags.IFD.GPSInfo)
                return header
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return None


def orientation(header: Image.Image | None) -> int:
    value = header.info["tags"].get(ExifTags.Base.Orientation) if header else None
    return value if isinstance(value, int) else 1


def _decode(path: Path, colour: bool) -> Array:
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION if colour else cv2.IMREAD_UNCHANGED
    image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    if image is None:
        raise InputError(f"{path}: its pixels cannot be decoded: the file is truncated or damaged")
    return cv2.cvtColor(image, cv2.COLOR_BGRA2RGBA) if image.shape[2:] == (4,) else image


def _pixels(dataset: DatasetReader, with_nodata: bool) -> Array:
    bands = visible_bands(dataset)
    planes = dataset.read(bands)
    if (palette := palette_of(dataset)) is not None:
        colours = palette[planes[0]]
        return colours if colours[..., 3].min() == 0 else np.ascontiguousarray(colours[..., :3])
    if np.iscomplexobj(planes):  # radar
        planes = np.abs(planes)
    if planes.dtype not in (np.uint8, np.uint16):
        planes = planes.astype(np.float32)
    if _has_mask(dataset, bands[0], with_nodata):
        planes = _without_absent(planes, dataset.read_masks(bands).any(axis=0))
    return planes[0] if len(planes) == 1 else cv2.merge(list(planes))


def _has_mask(dataset: DatasetReader, band: int, with_nodata: bool) -> bool:
    flags = dataset.mask_flag_enums[band - 1]
    if MaskFlags.all_valid in flags or (MaskFlags.nodata in flags and not with_nodata):
        return False
    alpha_is_infrared = dataset.colorinterp[-1] == ColorInterp.alpha and infrared_band(dataset) == dataset.count
    return not alpha_is_infrared


def _without_absent(planes: Array, present: Array) -> Array:
    """Floats get NaN, and whole numbers an alpha plane."""
    if present.all():
        return planes
    if planes.dtype == np.float32:
        planes[:, ~present] = np.nan
        return planes
    alpha = np.zeros(present.shape, planes.dtype)
    alpha[present] = np.iinfo(planes.dtype).max
    return np.stack([*np.broadcast_to(planes, (3, *present.shape)), alpha])


def images_in(folder: Path) -> list[Path]:
    """A folder's pictures, with numbers in their names in numeric order."""
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder")
    from natsort import natsorted

    paths = natsorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in SUFFIXES)
    if not paths:
        raise InputError(f"{folder}: holds no images")
    return paths


def check_depth(path: Path, dtype: np.dtype[np.generic]) -> None:
    suitable = [suffix for suffix, depths in DEPTHS.items() if dtype.name in depths]
    if path.suffix.lower() not in suitable:
        raise OutputError(f"{path}: a {dtype.name} image needs a name that ends in {', '.join(suitable)}")


def write_image(path: Path, image: Array) -> None:
    """Write grey or RGB pixels in the format that the suffix names."""
    check_depth(path, image.dtype)
    encoded, content = cv2.imencode(path.suffix, image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
    if not encoded:
        raise OutputError(f"{path}: an image of this size does not fit the format; use .tif")
    with replacing(path) as partial:
        partial.write_bytes(content.tobytes())
