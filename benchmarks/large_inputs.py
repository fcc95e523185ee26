"""Inputs at the size of a mission, written to a scratch folder.

python benchmarks/large_inputs.py SCRATCH map|jpeg|build|rit18|fuse
python benchmarks/large_inputs.py SCRATCH library TRIALS DATA
"""

import csv
import json
import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import rasterio
from common import GEOD, NAVMATCH, lon_lat, process, write
from rasterio.transform import from_origin
from rasterio.windows import Window
from scipy.io import savemat

import navmatch
from navmatch.simulation.scene import CRS, GSD_M, ORIGIN_M, make_scene
from navmatch.simulation.shots import nadir_view, shoot


def frame_of(scene, side=512):
    return np.uint8(
        np.clip(
            shoot(
                scene[..., :3], nadir_view(np.array(scene.shape[1::-1]) / 2, 30, 300 / side, (side, side)), (side, side)
            ),
            0,
            255,
        )
    )


def huge_map(scratch):
    """The large map is a sparse GeoTIFF, with imagery for 2,000 px around the frame and no overviews."""
    scene = make_scene((4000, 4000), 1)[..., :3]
    cv2.imwrite(scratch / "frame.png", frame_of(scene)[..., ::-1])
    small = write(scratch / "small.tif", scene[1500:2500, 1500:2500], compress="deflate")
    corner = from_origin(ORIGIN_M[0] - 49_500 * GSD_M, ORIGIN_M[1] + 49_500 * GSD_M, GSD_M, GSD_M)
    options = {"tiled": True, "sparse_ok": True, "bigtiff": "yes", "compress": "deflate"}
    with rasterio.open(
        large := scratch / "large.tif", "w", "GTiff", 100_000, 100_000, 3, CRS, corner, "uint8", **options
    ) as file:
        file.write(scene.transpose(2, 0, 1), window=Window(48_000, 48_000, 4000, 4000))
        lon, lat = lon_lat(file, 50_040, 49_950)
    for path in (small, large):
        priors = "--near", f"{lat},{lon}", "--radius", 100, "--heading", 35, "--gsd", 0.3, "--json"
        runs = [process(*NAVMATCH, "match", scratch / "frame.png", path, *priors) for _ in range(5)]
        assert all(json.loads(text)["fix"] for text, _, _ in runs)
        total_ms, seconds, megabytes = np.median(
            [(json.loads(text)["timing_ms"]["total"], *rest) for text, *rest in runs], axis=0
        )
        print(f"{path.name}: search {total_ms:.0f} ms; the cold process {seconds:.2f} s and {megabytes:.0f} MB")


def jpeg(scratch):
    scene = make_scene((1000, 1000), 1)
    locator = navmatch.Locator(navmatch.open_map(write(scratch / "small.tif", scene[..., :3])))
    for side in (512, 4480):
        cv2.imwrite(path := scratch / "frame.jpg", frame_of(scene, side)[..., ::-1])
        prior, times = navmatch.Prior(heading_deg=35, gsd_m=150 / side), []
        for _ in range(6):
            started = time.perf_counter()
            cv2.imread(path)
            decoded = time.perf_counter()
            assert locator.locate(navmatch.read_image(path), prior=prior)
            times.append((decoded - started, time.perf_counter() - decoded))
        print(
            "{} px: decoding alone {:.0f} ms; reading and locating {:.0f} ms".format(
                side, *1000 * np.median(times, axis=0)
            )
        )


def generated_tiles(folder, count):
    """Eight scenes of 4 megapixels, each in its eight turns and mirrors, side by side."""
    folder.mkdir(parents=True, exist_ok=True)
    scenes = [make_scene((2000, 2000), seed)[..., 1].copy() for seed in range(min(8, -(-count // 8)))]
    for index in range(count):
        image = np.rot90(scenes[index // 8 % 8], index)[:: 1 if index % 8 < 4 else -1]
        write(
            folder / f"{index}.tif",
            image,
            transform=from_origin(ORIGIN_M[0] + index % 8 * 1000, ORIGIN_M[1] - index // 8 * 1000, GSD_M, GSD_M),
        )
    return folder


def build(scratch, *counts):
    for count in map(int, counts or (25, 250)):
        shutil.rmtree(scratch / "built", ignore_errors=True)
        text, seconds, megabytes = process(
            *NAVMATCH, "map", "build", generated_tiles(scratch / f"tiles{count}", count), "-o", scratch / "built"
        )
        print(
            f"{4 * count} megapixels: {seconds:.0f} s and {megabytes:.0f} MB of memory; {text.split(': ')[-1].strip()}",
            flush=True,
        )


def library(scratch, trials, data):
    years = Path(trials) / "years"
    sources = [
        *sorted(years.glob("map*.tif")),
        *sorted(Path(data).glob("naip/*_2018_*.tif")),
        generated_tiles(scratch / "tiles22", 22),
    ]
    text, seconds, megabytes = process(*NAVMATCH, "map", "build", *sources, "-o", scratch / "library")
    print(f"{text.strip()}; built in {seconds:.0f} s and {megabytes:.0f} MB", flush=True)
    verdicts, times = [], []
    with (
        navmatch.open_map(scratch / "library") as reference,
        (years / "cases.csv").open() as cases,
        (years / "truth.csv").open() as truths,
    ):
        for case, truth in zip(csv.DictReader(cases), csv.DictReader(truths), strict=True):
            prior = navmatch.Prior(heading_deg=float(case["heading"]), gsd_m=float(case["gsd"]))
            fix = navmatch.Locator(reference).locate(navmatch.read_image(years / case["live"]), prior=prior)
            miss = fix and GEOD.inv(fix.lon, fix.lat, float(truth["true_lon"]), float(truth["true_lat"]))[2] / float(
                truth["tolerance_m"]
            )
            verdicts.append("refused" if not fix else "right" if miss <= 1 else "loose" if miss <= 3 else "wrong")
            times.append((fix.timing_ms.total + fix.timing_ms.map, bool(fix)))
    print({verdict: verdicts.count(verdict) for verdict in ("right", "loose", "wrong", "refused")})
    for name, wanted in (("fixes", True), ("refusals", False)):
        print(
            f"{name}, median and worst ms with the map's work:",
            np.percentile([ms for ms, fixed in times if fixed == wanted] or [0], [50, 100]).round(),
        )


def rit18(scratch):
    """A file of RIT-18's layout and full size, filled with a generated scene."""
    scene = make_scene((2048, 2048), 1).astype(np.uint16)[..., [2, 1, 0, 0, 3, 3, 3]].transpose(2, 0, 1) * 20
    scene[6] = 65535
    content = {"band_centers": np.array([[490.0, 550, 680, 720, 800, 900]])}
    for name, (rows, columns) in {
        "train_data": (9393, 5642),
        "val_data": (8833, 6918),
        "test_data": (12446, 7654),
    }.items():
        content[name] = np.asfortranarray(np.tile(scene, (1, 7, 4))[:, :rows, :columns])
        content[name][:, :2000, :1500] = 0
    savemat(scratch / "rit18_data.mat", content)
    del content
    options = "--tiles", 3, "--compare", "average", "-o", scratch / "bench"
    _, seconds, megabytes = process(*NAVMATCH, "bench", scratch / "rit18_data.mat", *options)
    print(
        f"bench on {(scratch / 'rit18_data.mat').stat().st_size / 1e9:.1f} GB: {seconds:.0f} s and {megabytes:.0f} MB"
    )


def fuse(scratch, *methods):
    scene = np.tile(make_scene((2000, 2000), 1), (2, 3, 1))
    cv2.imwrite(scratch / "visible.jpg", scene[..., 2::-1])
    cv2.imwrite(scratch / "infrared.jpg", np.dstack([scene[..., 3]] * 3))
    for method in methods or ("resnet34", "ccafusion", "fpnfuse", "densefuse", "multifocus"):
        pair = scratch / "visible.jpg", scratch / "infrared.jpg"
        _, seconds, megabytes = process(
            *NAVMATCH, "fuse", *pair, "-o", scratch / "fused.jpg", "--method", method, "--color"
        )
        print(f"{method}, 24 megapixels in colour: {seconds:.0f} s and {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    parts = {"map": huge_map, "jpeg": jpeg, "build": build, "library": library, "rit18": rit18, "fuse": fuse}
    parts[sys.argv[2]](Path(sys.argv[1]), *sys.argv[3:])
