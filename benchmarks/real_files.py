"""Ordinary files as users have them, and true thermal frames.

python benchmarks/real_files.py DATA formats|thermal|mirrored
"""

import sys
import warnings
from pathlib import Path

import cv2
import numpy as np
import rasterio
from common import GEOD, lon_lat

import navmatch
from navmatch.core.geometry import apply, centre, corners
from navmatch.imagery.pixels import Picture, grey, stretch, to_bytes
from navmatch.maps.picture import picture_map
from navmatch.simulation.shots import nadir_view, shoot


def cut_and_locate(path):
    """A frame is cut from the middle of the data, and located with no priors."""
    with navmatch.open_map(path) as reference, rasterio.open(path) as dataset:
        if not reference.georeferenced:
            return "opens, with no georeferencing"
        gsd_m, side = reference.planes[0].gsd_m, min(dataset.shape) * 2 // 3
        if min(dataset.shape) < 200 or gsd_m >= 250:
            here = reference.sheets[0].georeference.lon_lat(np.array([3.0, 5]))
            miss_px = GEOD.inv(*here, *lon_lat(dataset, 3, 5))[2] / gsd_m
            return f"small or coarse; a pixel lies {miss_px:.3f} px from GDAL's place"
        image = dataset.read([1, 2, 3] if dataset.count >= 3 else [1]).mean(axis=0)
        side, present = min(side, 320), np.float32((dataset.dataset_mask() > 0) & (np.nan_to_num(image) != 0))
        share = cv2.boxFilter(present, -1, (side, side), anchor=(0, 0), borderType=cv2.BORDER_CONSTANT)
        top, left = min(
            np.argwhere(share >= share.max() - 1e-3)[::97], key=lambda at: np.hypot(*(2 * at + side - image.shape))
        )
        frame = np.where(present, image, np.nan)[top : top + side - 1 + side % 2, left : left + side - 1 + side % 2]
        axes = reference.planes[0].plane_from_map[:2, :2]
        fix = navmatch.Locator(reference).locate(frame if np.linalg.det(axes) > 0 else frame[::-1])
        true = lon_lat(dataset, left + len(frame) // 2, top + len(frame) // 2)
        return (
            f"located {GEOD.inv(fix.lon, fix.lat, *true)[2] / gsd_m:.2f} px from GDAL's place" if fix else fix.message
        )


def formats(data):
    folder = data / "formats"
    for path in sorted(set(folder.iterdir()) - set(folder.glob("*.wld"))):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                print(f"{path.name[-34:]:35}{cut_and_locate(path)}", flush=True)
        except navmatch.NavmatchError as error:
            print(f"{path.name[-34:]:35}{str(error).removeprefix(str(path))}")
    red, infrared = (navmatch.read_image(folder / f"IMG_0001_{band}.tif") for band in (3, 4))
    alignment = navmatch.align([(red, infrared)])
    print(
        "MicaSense: the corners move by",
        (apply(alignment.visible_from_infrared, corners((1280, 960))) - corners((1280, 960))).round(1).tolist(),
    )
    print("DJI thermal:", navmatch.read_image(next(folder.glob("DJI_*_T.JPG"))).shape)
    upright, turned = (navmatch.read_image(folder / f"Landscape_{number}.jpg") for number in (1, 6))
    print(f"EXIF rotation: {np.abs(upright - turned.astype(int)).mean():.1f} grey levels apart")


def stock_sift(frame, image):
    (ours, descriptors), (theirs, others) = (
        cv2.SIFT_create().detectAndCompute(to_bytes(stretch(each)), None) for each in (frame, image)
    )
    nearest = cv2.BFMatcher().knnMatch(descriptors, others, 2) if ours and len(theirs) > 1 else []
    pairs = np.float32(
        [(ours[a.queryIdx].pt, theirs[a.trainIdx].pt) for a, b in nearest if a.distance < 0.85 * b.distance]
    )
    affine, inliers = (
        cv2.estimateAffinePartial2D(pairs[:, 0].copy(), pairs[:, 1].copy(), maxIters=20000)
        if len(pairs) > 3
        else (None, 0)
    )
    return (
        np.vstack([affine, [0, 0, 1]])
        if affine is not None and len(np.unique(pairs[inliers.ravel() > 0, 1], axis=0)) >= 8
        else None
    )


def thermal(data):
    """A square of each thermal frame, at any heading and shifted, on its visible partner, with no priors."""
    rng, folder, misses = np.random.default_rng(0), data / "fusion/roadscene", {"navmatch": [], "stock SIFT": []}
    for path in sorted((folder / "visible").iterdir())[::4]:
        visible, infrared = (grey(navmatch.read_image(each)) for each in (path, folder / "infrared" / path.name))
        size = (int(0.68 * min(visible.shape)),) * 2
        slack = np.maximum(centre(visible.shape[::-1]) - 0.72 * size[0], 0)
        true = nadir_view(centre(visible.shape[::-1]) + rng.uniform(-slack, slack), rng.uniform(0, 360), 1, size)
        frame = shoot(infrared, true, size)
        fix = navmatch.Locator(picture_map(Picture(visible))).locate(frame)
        for name, found in (
            ("navmatch", np.array(fix.homography) if fix else None),
            ("stock SIFT", stock_sift(frame, visible)),
        ):
            misses[name].append(
                np.nan if found is None else np.hypot(*(apply(found, centre(size)) - apply(true, centre(size))))
            )
    for name, each in misses.items():
        print(
            f"{name}: of {len(each)}, {np.less_equal(each, 5).sum()} within 5 px,"
            f" {np.greater(each, 15).sum()} over 15 px, {np.isnan(each).sum()} refused"
        )


def mirrored(data):
    """Frames flipped each way, under true priors, on a map of their own 256 px site two years before."""
    rng, fixes = np.random.default_rng(3), []
    for path in sorted(data.glob("naip/*_2018_*.tif")):
        if (later := path.with_name(path.name.replace("_2018_", "_2020_"))).exists():
            prior = navmatch.Prior(heading_deg=rng.uniform(0, 360), gsd_m=0.36)
            frame = shoot(
                navmatch.read_image(later), nadir_view(np.full(2, 128), prior.heading_deg, 0.6, (256, 256)), (256, 256)
            )
            locator = navmatch.Locator(navmatch.open_map(path))
            fixes += [bool(locator.locate(np.flip(frame, axis), prior=prior)) for axis in (0, 1)]
    print(f"{sum(fixes)} of {len(fixes)} mirrored frames got a fix")


if __name__ == "__main__":
    {"formats": formats, "thermal": thermal, "mirrored": mirrored}[sys.argv[2]](Path(sys.argv[1]))
