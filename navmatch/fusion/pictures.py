"""`navmatch.fuse`: whole images in, a picture for people out."""

from collections.abc import Sequence
from os import PathLike

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.fusion import multifocus
from navmatch.fusion.methods import METHODS, Method, check_name, load_method
from navmatch.fusion.tiles import in_tiles
from navmatch.imagery.alignment import Alignment
from navmatch.imagery.arrays import check_same_view, checked, clean_grey, value_range
from navmatch.imagery.pixels import Picture
from navmatch.imagery.sources import Frame
from navmatch.models.runtime import load_network

MIN_COUNTS = 255  # a fused 16-bit image spans at least this, so that a dark first frame does not flatten it


def fuse(
    visible: Array,
    infrared: Array,
    method: str | PathLike[str] = "resnet34",
    *,
    color: bool = False,
    alignment: Alignment | None = None,
    threads: int | None = None,
) -> Array:
    """Fuse two frames of one view. The result has the first one's size and depth, and is grey unless `color`."""
    if selects_focus(method):
        return fuse_stack([visible, infrared], method, threads=threads)[0]
    visible, infrared = checked("visible", visible), checked("infrared", infrared)
    if color and visible.ndim == 2:
        raise InputError("color needs a first frame in colour, and this one is grey")
    if alignment is None:
        check_same_view(visible, infrared, "infrared")
    fused, low, high = _fused(visible, infrared, load_method(method, threads), alignment)
    if visible.dtype == np.uint16:
        high = max(high, low + MIN_COUNTS)
        low, high = low - max(0, high - 65535), min(high, 65535)
    fused = fused * np.float32(high - low) + np.float32(low)
    return _in_depth(_coloured(fused, visible, max(high, 0)) if color else fused, visible.dtype)


def _fused(visible: Array, infrared: Array, method: Method, alignment: Alignment | None) -> tuple[Array, float, float]:
    """On 0..1, with the first frame's black and white. Its large working copies end with it."""
    pixels = clean_grey(visible)
    low, high = value_range(pixels, visible.dtype)
    first = Picture.of(pixels := (pixels - np.float32(low)) / np.float32(high - low))
    second = Frame(infrared, find_borders=False)
    source = alignment.warp(second, first.size) if alignment else second
    return np.clip(in_tiles(method, first, source.at(first.size)), 0, 1), low, high


def selects_focus(method: str | PathLike[str]) -> bool:
    name = check_name(method)
    return name == "multifocus" or (name not in METHODS and load_network(name, None).kind == multifocus.KIND)


def fuse_stack(
    images: Sequence[Array], method: str | PathLike[str] = "multifocus", *, threads: int | None = None
) -> tuple[Array, Array]:
    """Fuse a focus stack, in colour if it is. Also returns the decision map: the index of each pixel's image."""
    if not 2 <= len(images) <= multifocus.MAX_IMAGES:
        raise InputError(f"a focus stack has 2 to {multifocus.MAX_IMAGES} images, not {len(images)}")
    images = [checked(f"image {number}", image, 16) for number, image in enumerate(images, 1)]
    images = [image[..., :3] if image.ndim == 3 else image for image in images]
    for number, image in enumerate(images, 1):
        if (image.shape, image.dtype) != (images[0].shape, images[0].dtype):
            raise InputError(
                f"image {number}: is {image.dtype} {image.shape}, and the first {images[0].dtype} {images[0].shape};"
                " a focus stack needs one size, depth and number of colours"
            )
    low, high = value_range(clean_grey(images[0]), images[0].dtype)
    pictures = (Picture.of((clean_grey(image) - np.float32(low)) / np.float32(high - low)) for image in images)
    decision, fused = multifocus.decide(pictures, str(method), threads), np.zeros(images[0].shape, np.float32)
    for image, weight in zip(images, multifocus.weights(decision, len(images)), strict=True):
        fused += np.nan_to_num(image) * (weight if image.ndim == 2 else weight[..., None])
    return _in_depth(fused, images[0].dtype), decision


def _coloured(brightness: Array, colours: Array, white: float) -> Array:
    """Scale all three planes alike, which keeps hue and saturation; and no further than the brightest allows."""
    planes = colours[..., :3].astype(np.float32)
    np.fmax(planes, np.float32(1e-4 * white + 1e-20), out=planes)  # which also replaces NaN
    np.minimum(planes, np.finfo(np.float32).max, out=planes)
    ceiling = np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else np.inf
    red, green, blue = planes.transpose(2, 0, 1)
    gain = np.minimum(3 * brightness / (red + green + blue), ceiling / np.maximum(np.maximum(red, green), blue))
    planes *= gain[..., None]
    return planes


def _in_depth(values: Array, dtype: np.dtype[np.generic]) -> Array:
    return np.rint(values, out=values).astype(dtype) if dtype.kind == "u" else values
