"""Every fusion method on TNO, Lytro and RoadScene.

python benchmarks/fusion.py DATA tno|lytro|warm|saliency|reconstruction|gain|time [METHOD...]
"""

import csv
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from cachetools import cached

import navmatch
from navmatch.fusion.methods import METHODS
from navmatch.metrics.fusion import as_grey, fusion_metrics, ssim

THERMAL = [name for name in METHODS if name not in ("multifocus", "fpnfuse-nuclear")]  # the last takes minutes


def grey(path):
    return as_grey(navmatch.read_image(path)).astype(np.uint8)


def show(name, rows):
    print(f"{name:22}", "  ".join(f"{key} {np.mean([row[key] for row in rows]):.3f}" for key in rows[0]), flush=True)


def tno(data, methods):
    folder, names = data / "fusion/tno", ("EN", "SD", "MI", "VIF", "Qabf")
    pairs = {n: (grey(folder / f"VIS{n}.png"), grey(folder / f"IR{n}.png")) for n in range(1, 22)}
    published = {"DeepFuse, published": "deepfuse/fused{}_*", "RFN-Nest, published": "rfn-nest/*_IR{}.png"}
    for name, pattern in published.items():
        show(
            name,
            [fusion_metrics(*pair, grey(next(folder.glob(pattern.format(n)))), names) for n, pair in pairs.items()],
        )
    for method in methods or THERMAL:
        show(method, [fusion_metrics(*pair, navmatch.fuse(*pair, method), names) for pair in pairs.values()])


def lytro(data, methods):
    rows = defaultdict(list)
    for path in sorted((data / "fusion/lytro").glob("*_A.jpg")):
        a, b, cnn = (
            navmatch.read_image(path.with_name(path.name.replace("_A.", f"_{part}."))) for part in ("A", "B", "CNN")
        )
        fused = navmatch.fuse(a, b, *methods or ["multifocus"])
        for name, image in (("CNN, published", cnn), ("multifocus", fused)):
            rows[name].append(fusion_metrics(a, b, image, ("Qabf", "MI")))
    for name, each in rows.items():
        show(name, each)


def people(data):
    """RoadScene's pairs that have boxes around people."""
    folder, boxes = data / "fusion/roadscene", defaultdict(list)
    with (folder / "boxes_person.csv").open() as file:
        for row in csv.DictReader(file):
            boxes[row["image"]].append([round(float(row[name])) for name in ("x1", "y1", "x2", "y2")])
    for name, each in boxes.items():
        yield grey(folder / f"visible/{name}.jpg"), grey(folder / f"infrared/{name}.jpg"), each


def contrast(image, box):
    """The mean within a box, less the mean of a surround twice as wide and high."""
    left, top, right, bottom = box
    dx, dy = (right - left + 1) // 2, (bottom - top + 1) // 2
    inner, outer = image[top:bottom, left:right], image[max(top - dy, 0) : bottom + dy, max(left - dx, 0) : right + dx]
    return inner.mean() - (outer.sum(dtype=float) - inner.sum(dtype=float)) / (outer.size - inner.size)


def warm(data, methods):
    for method in methods or THERMAL:
        totals = np.zeros(2)
        for visible, infrared, boxes in people(data):
            fused = navmatch.fuse(visible, infrared, method)
            totals += np.sum([[contrast(image, box) for image in (fused, infrared)] for box in boxes], axis=0)
        print(f"{method:22} people keep {totals[0] / totals[1]:.0%} of their infrared contrast", flush=True)


def saliency(data, methods):
    """The area under the ROC curve of OpenCV's spectral residual, for pixels inside the boxes against the rest."""
    rows = defaultdict(list)
    for visible, infrared, boxes in people(data):
        inside = np.zeros(visible.shape, bool)
        for left, top, right, bottom in boxes:
            inside[top:bottom, left:right] = True
        images = {"visible": visible, "infrared": infrared}
        for name, image in (
            images | {m: navmatch.fuse(visible, infrared, m) for m in methods or ["ccafusion"]}
        ).items():
            salient = cv2.saliency.StaticSaliencySpectralResidual_create().computeSaliency(image)[1]
            others = np.sort(salient[~inside])
            rows[name].append({"AUC": np.searchsorted(others, salient[inside]).mean() / len(others)})
    for name, each in rows.items():
        show(name, each)


def reconstruction(data, methods):
    """An image fused with itself passes through the autoencoder unchanged by attention."""
    for name, pattern in (("naip", "naip/*_2020_*.tif"), ("tno", "fusion/tno/*.png")):
        images = [grey(path) for path in sorted(data.glob(pattern))]
        for method in methods or ["resnet34"]:
            show(
                f"{method} on {name}", [{"SSIM": ssim(image, navmatch.fuse(image, image, method))} for image in images]
            )


def gain(data, methods):
    """The trials' own `gain.py`, from beside DATA, with the fusion done in this process and each count made once."""
    sys.path.insert(0, str(data.parent / "trials"))
    import gain as trial

    trial.fuse = lambda method, visible, infrared: navmatch.fuse(visible, infrared, method)
    trial.correct_matches = cached({}, lambda *images: tuple(hash(each.tobytes()) for each in images))(
        trial.correct_matches
    )
    for method in methods or THERMAL:
        gains = {light: trial.measure(data, light, method)["gain"] for light in ("day", "dark", "haze")}
        print(f"{method:22}", gains, flush=True)


def timing(data, methods):
    from navmatch.training.export import export
    from navmatch.training.fusion_recipes import Reconstruction
    from navmatch.training.recipe import Settings

    pair = [cv2.resize(grey(data / f"fusion/tno/{name}1.png"), (512, 512)) for name in ("VIS", "IR")]
    with tempfile.TemporaryDirectory() as folder:
        wide = Path(folder) / "resnet34-width-64.onnx"
        export(Reconstruction(Settings("resnet34", 1, width=64)), wide, {})
        for method in (wide, *(methods or METHODS)):
            times = []
            for _ in range(4):
                started = time.perf_counter()
                navmatch.fuse(*pair, method)
                times.append(time.perf_counter() - started)
            print(f"{Path(method).stem:22} {1000 * np.median(times[1:]):.0f} ms", flush=True)


if __name__ == "__main__":
    parts = {
        "tno": tno,
        "lytro": lytro,
        "warm": warm,
        "saliency": saliency,
        "reconstruction": reconstruction,
        "gain": gain,
        "time": timing,
    }
    parts[sys.argv[2]](Path(sys.argv[1]), sys.argv[3:])
