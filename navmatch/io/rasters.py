"""Opening whatever GDAL reads, and telling what its bands hold."""

import html
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.io import DatasetReader
from rasterio.windows import Window

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.io.text import check_file

BAND_NAMES = {
    "red": "red", "r": "red", "green": "green", "g": "green", "blue": "blue", "b": "blue",
    "nir": "nir", "near-infrared": "nir", "near infrared": "nir", "infrared": "nir", "ir": "nir", "thermal": "nir",
}  # fmt: skip
COLOURS = ("red", "green", "blue")
SETTINGS: dict[str, object] = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # a folder may hold thousands of frames
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # else a cut-off JPEG is filled with grey
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # which passes over a cut-off PNG in silence
}
# Maps keep their own blocks. GDAL has one cache for the whole process, so a size that the user has set is left alone.
SETTINGS |= {} if "GDAL_CACHEMAX" in os.environ else {"GDAL_CACHEMAX": 64 << 20}
# No proxy has this scheme, so a request fails before it opens a socket.
OFFLINE = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "none://none",
    "GDAL_HTTPS_PROXY": "none://none",
}
REMOTE_DRIVERS = {
    "DAAS", "EEDAI", "GTI", "HTTP", "KMLSUPEROVERLAY", "NGW", "OGCAPI", "PLMOSAIC", "PLSCENES", "STACIT", "STACTA",
    "WCS", "WMS", "WMTS",
}  # fmt: skip


def url_of(path: Path) -> str | None:
    """The URL that the user gave, whose double slash `Path` has folded."""
    found = re.match(r"(https?|s3|gs):/+(.+)", path.as_posix())
    return found and f"{found[1]}://{found[2]}"


def public_name(path: Path) -> Path:
    """A name that is safe to print and to store: a URL loses its password and its query, where keys are."""
    if not url_of(path):
        return path
    return Path(re.sub(r"(?<=:/)[^/]*@|\?.*", "", path.as_posix()))


def open_raster(path: Path) -> DatasetReader:
    """Open a raster, with or without georeferencing. Only a URL may reach the network."""
    if not (url := url_of(path)):
        check_file(path)
        _check_local(path, path, set())
    elif "{" in url:
        raise InputError("a tile URL is not a map yet; fetch your area with `navmatch map build URL --area FILE`")
    try:
        with _environment(path) as gdal, warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            local = [driver for driver in gdal.drivers() if driver not in REMOTE_DRIVERS]
            dataset = rasterio.open(url) if url else DatasetReader(path.absolute(), driver=local)
    except (RasterioError, UnicodeError) as error:
        name = url_of(public_name(path)) or path
        raise InputError(f"{name}: not an image or raster that can be read, or a damaged one") from error
    if not dataset.count:
        dataset.close()
        raise InputError(f"{public_name(path)}: holds no bands of its own; export one of its layers as a GeoTIFF")
    return dataset


def _check_local(path: Path, given: Path, seen: set[Path]) -> None:
    """A VRT may name anything as a source."""
    if path.resolve() in seen or not path.is_file():
        return
    seen.add(path.resolve())
    with path.open("rb") as file:
        text = file.read(1024)
        if b"<VRTDataset" not in text:
            return
        text += file.read()
    for source in re.findall(rb"<Source(?:Filename|Dataset)[^>]*>([^<]*)", text, re.IGNORECASE):
        name = html.unescape(os.fsdecode(source))
        if re.search(r"://|/vsi(curl|s3|gs|az|adls|oss|swift|webhdfs|hdfs)", name):
            raise InputError(f"{given}: refers to {name}; navmatch reaches the network only for a URL that you give it")
        _check_local(path.parent / name, given, seen)


def _environment(path: Path) -> rasterio.Env:
    return rasterio.Env(**SETTINGS, **({} if url_of(path) else OFFLINE))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a failure to decode pixels."""
    try:
        with _environment(path):
            yield
    except RasterioError as error:
        cause = "the file is truncated or damaged, or a file that it refers to is missing"
        raise InputError(f"{public_name(path)}: its pixels cannot be decoded: {cause}") from error


def described_bands(dataset: DatasetReader) -> dict[str, int]:
    """Band numbers by colour, where the file's descriptions name them."""
    names = [BAND_NAMES.get((text or "").strip().lower()) for text in dataset.descriptions]
    return {name: number for number, name in enumerate(names, 1) if name}


def visible_bands(dataset: DatasetReader) -> list[int]:
    """Red, green and blue by description, else by tag, else in order; one band for a grey raster."""
    tagged = {tag.name: number for number, tag in enumerate(dataset.colorinterp, 1)}
    for known in (described_bands(dataset), tagged):
        if all(colour in known for colour in COLOURS):
            return [known[colour] for colour in COLOURS]
    return [1, 2, 3] if dataset.count >= 3 else [1]


def infrared_band(dataset: DatasetReader) -> int | None:
    """The band described as infrared, else a fourth band that is not transparency."""
    if described := described_bands(dataset).get("nir"):
        return described
    if dataset.count < 4 or 4 in visible_bands(dataset):
        return None
    return 4 if dataset.colorinterp[3] != ColorInterp.alpha or _is_picture(dataset, 4) else None


def _is_picture(dataset: DatasetReader, band: int) -> bool:
    """Transparency is nearly all clear or opaque. Many producers tag near-infrared as alpha, and that is neither."""
    if dataset.driver in ("MBTiles", "GPKG"):  # their tiles are PNG or JPEG
        return False
    if dataset.width * dataset.height <= 4096**2 or dataset.overviews(band):
        sample = dataset.read(band, out_shape=(min(dataset.height, 128), min(dataset.width, 128)))
    else:  # a sample from all over it would decode all of it
        places = [(dataset.width * i // 6, dataset.height * j // 6) for j in range(1, 6) for i in range(1, 6)]
        sample = np.concatenate([dataset.read(band, window=Window(x, y, 64, 8)).ravel() for x, y in places])
    return bool(((sample > 0) & (sample < sample.max())).mean() > 0.5)


def palette_of(dataset: DatasetReader) -> Array | None:
    """The RGBA bytes of each index, where the first band has a palette."""
    if dataset.colorinterp[0] != ColorInterp.palette or dataset.dtypes[0] not in ("uint8", "uint16"):
        return None
    colours = np.zeros((np.iinfo(dataset.dtypes[0]).max + 1, 4), np.uint8)
    for index, colour in dataset.colormap(1).items():
        colours[index] = colour
    return colours
