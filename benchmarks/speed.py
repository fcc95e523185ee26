"""Every feature, as a cold process and as a warm Python call, on a usual input and on one ten times as large.

python benchmarks/speed.py SCRATCH [FEATURE...]

Inputs are generated from a seed that nothing was tuned to. Each baseline runs in the same process as the Python call.
`detect` and `train` need the `train` extra.
"""

import contextlib
import io
import shutil
import sys
import time
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
from common import NAVMATCH, process, write

import navmatch
from navmatch.cli import main
from navmatch.experiments.machine import machine
from navmatch.jobs.cases import forget_files
from navmatch.metrics.fusion import fusion_metrics
from navmatch.models.runtime import load_network
from navmatch.simulation.scene import GSD_M, make_scene, write_scene
from navmatch.simulation.shots import exposed, nadir_view, shoot

SEED, SCENE_PX = 4242, 3200
HEADING_DEG, SPAN_PX = 30, 300
FEATURES = {}


@dataclass
class Job:
    size: str
    command: list
    baseline_name: str
    baseline: object
    call: object = None  # else the command, run in this process
    before: object = lambda: None


def feature(function):
    FEATURES[function.__name__] = function
    return function


@cache
def scene(date=0):
    return make_scene((SCENE_PX, SCENE_PX), SEED, date)


def side_of(usual_px, times):
    return round(usual_px * times**0.5)


def frame(path, side_px=512, centre_px=(500, 500), band=slice(0, 3), span_px=SPAN_PX, turn_deg=HEADING_DEG):
    view = nadir_view(np.array(centre_px), turn_deg, span_px / side_px, (side_px, side_px))
    pixels = exposed(shoot(scene(1)[:1000, :1400, band], view, (side_px, side_px)), np.random.default_rng(SEED))
    cv2.imwrite(path, pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    return path


def pair(folder, side_px):
    return frame(folder / "visible.jpg", side_px), frame(folder / "infrared.jpg", side_px, band=3)


def read(*paths):
    return [navmatch.read_image(path) for path in paths]


def sift_features(image):
    return cv2.SIFT_create().detectAndCompute(image, None)


def stock_sift(ground):
    """OpenCV's SIFT, FLANN and RANSAC, with the map's features made beforehand."""
    theirs, descriptors = sift_features(ground)
    index = cv2.FlannBasedMatcher({"algorithm": 1, "trees": 4}, {"checks": 64})
    index.add([descriptors])
    index.train()

    def locate(*paths):
        for path in paths:
            ours, queries = sift_features(cv2.imread(path, cv2.IMREAD_GRAYSCALE))
            good = [a for a, b in index.knnMatch(queries, k=2) if a.distance < 0.85 * b.distance]
            points = np.float32([(ours[each.queryIdx].pt, theirs[each.trainIdx].pt) for each in good])
            cv2.estimateAffinePartial2D(points[:, 0].copy(), points[:, 1].copy(), maxIters=20000)

    return locate


def ground(folder, side_px=1000):
    return write(folder / "map.tif", scene()[:side_px, :side_px, :3]), scene()[:side_px, :side_px, 1].copy()


def matching(folder, size, frame_px, map_px):
    live, (path, pixels) = frame(folder / "live.jpg", frame_px), ground(folder, map_px)
    prior = navmatch.Prior(heading_deg=HEADING_DEG + 5, gsd_m=1.04 * GSD_M * SPAN_PX / frame_px)
    locator = navmatch.Locator(navmatch.open_map(path))

    def call():
        assert locator.locate(*read(live), prior=prior)

    command = ["match", live, path, "--heading", prior.heading_deg, "--gsd", prior.gsd_m]
    return Job(size, command, "stock SIFT", partial(stock_sift(pixels), live), call)


@feature
def match_frame(folder, times):
    return matching(folder, f"{side_of(512, times)} px frame", side_of(512, times), 1000)


@feature
def match_map(folder, times):
    return matching(folder, f"{side_of(1000, times)} px map", 512, side_of(1000, times))


def route(folder, count):
    (folder / "frames").mkdir()
    xs = 500 + 200 * np.sin(np.arange(count) / 40)
    return [frame(folder / f"frames/{index}.jpg", centre_px=(x, 500)) for index, x in enumerate(xs)]


@feature
def batch(folder, times):
    frames, (path, pixels) = route(folder, 5 * times), ground(folder)
    rows = [f"{each.stem},{each},{path},{HEADING_DEG},{GSD_M * SPAN_PX / 512}" for each in frames]
    (table := folder / "cases.csv").write_text("\n".join(["id,live,map,heading,gsd", *rows]))
    return Job(f"{len(frames)} rows", ["batch", table], "stock SIFT", partial(stock_sift(pixels), *frames))


@feature
def track(folder, times):
    frames, (path, pixels) = route(folder, 5 * times), ground(folder)
    prior = navmatch.Prior(heading_deg=HEADING_DEG, gsd_m=GSD_M * SPAN_PX / 512)
    locator = navmatch.Locator(navmatch.open_map(path))

    def call():
        tracker = navmatch.Tracker(locator, prior)
        points = [tracker.update(index / 5, *read(each)) for index, each in enumerate(frames)]
        assert points[-1].state == "fixed"

    command = ["track", folder / "frames", path, "--fps", 5, "--heading", HEADING_DEG, "--gsd", prior.gsd_m]
    return Job(f"{len(frames)} frames", command, "stock SIFT", partial(stock_sift(pixels), *frames), call)


def network_alone(name, *shapes):
    return partial(load_network(name, None), *(np.zeros(shape, np.float32) for shape in shapes))


@feature
def fuse(folder, times):
    paths, floor = pair(folder, side := side_of(512, times)), network_alone("resnet34", *[(1, 512, 512)] * 2)
    command, baseline = ["fuse", *paths, "-o", folder / "fused.jpg"], lambda: [floor() for _ in range(times)]
    return Job(f"{side} px", command, "its network", baseline, lambda: navmatch.fuse(*read(*paths)))


@feature
def align(folder, times):
    visible = frame(folder / "visible.jpg", side := side_of(640, times))
    infrared = frame(folder / "infrared.jpg", side // 2, (505, 497), 3, 0.8 * SPAN_PX, HEADING_DEG + 2)
    return Job(
        f"{side} px",
        ["align", visible, infrared, "-o", folder / "rig.json"],
        "stock SIFT",
        lambda: stock_sift(cv2.imread(visible, cv2.IMREAD_GRAYSCALE))(infrared),
        lambda: navmatch.align([read(visible, infrared)]),
    )


@feature
def metrics(folder, times):
    from skimage.metrics import structural_similarity

    paths = pair(folder, side := side_of(512, times))
    greys = [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in paths]
    return Job(
        f"{side} px",
        ["metrics", *paths, paths[0]],
        "12 of scikit-image's SSIM",
        lambda: [structural_similarity(*greys, gaussian_weights=True) for _ in range(12)],
        lambda: fusion_metrics(*read(*paths, paths[0])),
    )


@feature
def map_build(folder, times):
    """The 15 levels that it prepares have 3.6 times the map's pixels."""
    (path, pixels), floor = ground(folder, side_of(1000, times)), network_alone("dense", (2, 424, 424))
    return Job(
        f"{times} MP",
        ["map", "build", path, "-o", folder / "library"],
        "its network",
        lambda: [floor() for _ in range(round(3.6 * pixels.size / 424**2))],
        before=partial(shutil.rmtree, folder / "library", ignore_errors=True),
    )


@feature
def map_info(folder, times):
    path = ground(folder, side_of(1000, times))[0]

    def baseline():
        with rasterio.open(path) as dataset:
            cv2.cornerMinEigenVal(dataset.read().mean(axis=0, dtype=np.float32), 3)

    return Job(f"{times} MP", ["map", "info", path], "reading, and OpenCV's corner strength", baseline)


@feature
def bench(folder, times):
    """Three frames, upright and turned, for each tile."""
    path, tile = write(folder / "bands.tif", scene()[:1600, :1600]), frame(folder / "tile.png", 256, span_px=256)
    command = ["bench", path, "--size", 256, "--tiles", 2 * times, "--compare", "none", "-o", folder / "bench"]
    pixels = cv2.imread(tile, cv2.IMREAD_GRAYSCALE)
    return Job(
        f"{2 * times} tiles", command, "stock SIFT", lambda: [stock_sift(pixels)(*[tile] * 6) for _ in range(2 * times)]
    )


@feature
def detect(folder, times):
    for part in ("visible", "infrared", "labels"):
        (folder / "labelled" / part).mkdir(parents=True)
    for name in "ab":
        frame(folder / f"labelled/visible/{name}.jpg"), frame(folder / f"labelled/infrared/{name}.jpg", band=3)
        (folder / f"labelled/labels/{name}.txt").write_text("0 0.5 0.5 0.1 0.1")
    (folder / "labelled/classes.txt").write_text("thing")
    if not (model := folder.parent / "detector.onnx").exists():
        process(*NAVMATCH, "train", folder / "labelled", "--model", "detector", "--steps", 2, "-o", model)
    paths, detector = pair(folder, side := side_of(640, times)), navmatch.Detector(model)
    floor = network_alone(model, (3, 640, 640), (1, 640, 640))
    return Job(
        f"{side} px",
        ["detect", paths[0], "--ir", paths[1], "--model", model],
        "decoding, and its network",
        lambda: ([cv2.imread(path, cv2.IMREAD_UNCHANGED) for path in paths], floor()),
        lambda: detector.detect(*read(*paths)),
    )


@feature
def train(folder, times):
    """The Python call is the loop alone; the command also validates and exports."""
    import torch

    from navmatch.training.recipe import Settings
    from navmatch.training.run import Run

    (imagery := folder / "imagery").mkdir()
    for index in range(3):
        write_scene(
            imagery / f"{index}.tif", scene()[:400, 400 * index :][:, :400], (465_000 + 1000 * index, 5_250_000)
        )
    run = Run(imagery, Settings("resnet34-nav", 10**6))
    steps, planes, count = run.steps(), torch.rand(6, 2, 128, 128).to(memory_format=torch.channels_last), 3 * times
    return Job(
        f"{count} steps",
        ["train", imagery, "--steps", count, "-o", folder / "mine.onnx"],
        "forward and backward",
        lambda: [run.recipe.network(planes, planes).sum().backward() for _ in range(count)],
        lambda: [next(steps) for _ in range(count)],
        lambda: [path.unlink() for path in folder.glob("mine.*")],
    )


def in_this_process(command):
    forget_files()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert main([str(each) for each in command]) == 0


def median_ms(call, before=lambda: None):
    """Of up to seven runs in two seconds, after the first. A call that takes longer than that runs once."""
    times = []
    while len(times) < 8 and sum(times) < 2:
        before()
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return 1000 * np.median(times[1:] or times)


def measure(scratch, names):
    print(machine(), end="\n\n")
    print("| Feature | Input | Command, s | Its peak, MB | Python, ms | Baseline, ms | The baseline is |")
    print("|---|---|---|---|---|---|---|")
    for name in names or FEATURES:
        for times in (1, 10):
            shutil.rmtree(folder := scratch / "input", ignore_errors=True)
            folder.mkdir(parents=True)
            job = FEATURES[name](folder, times)
            _, seconds, megabytes = process(*NAVMATCH, *job.command)
            python_ms = median_ms(job.call or partial(in_this_process, job.command), job.before)
            command = " ".join(word for word in job.command[:2] if isinstance(word, str))
            figures = f"{seconds:.1f} | {megabytes:.0f} | {python_ms:,.0f} | {median_ms(job.baseline):,.0f}"
            print(f"| `{command}` | {job.size} | {figures} | {job.baseline_name} |", flush=True)


if __name__ == "__main__":
    measure(Path(sys.argv[1]).absolute(), sys.argv[2:])
