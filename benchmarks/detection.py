"""The detector on RoadScene's people.

python benchmarks/detection.py DATA OUT split        # OUT/train and OUT/test, in YOLO's format
python benchmarks/detection.py DATA OUT train [RUN...]
python benchmarks/detection.py DATA OUT score
python benchmarks/detection.py DATA OUT time
"""

import csv
import json
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import NAVMATCH, process
from PIL import Image

from navmatch.models.runtime import load_network

STEPS = 1500
SCENE_GAP = 100  # frames whose numbers are closer than this belong to one scene
VARIANTS = {
    "both": [],
    "infrared": ["--sensors", "infrared"],
    "visible": ["--sensors", "visible"],
    "no-encoders": ["--no-encoders"],
    "no-gate": ["--no-gate"],
}
RUNS = [f"{name}.{seed}" for seed in range(3) for name in VARIANTS if seed == 0 or not name.startswith("no-")]


def split(data, out):
    """Every third scene is kept for the test."""
    source, boxes = data / "fusion/roadscene", defaultdict(list)
    with (source / "boxes_person.csv").open() as file:
        for row in csv.DictReader(file):
            boxes[row["image"]].append([float(row[name]) for name in ("x1", "y1", "x2", "y2")])
    names = sorted(boxes)
    scenes = np.cumsum(np.diff([int(name[-5:]) for name in names], prepend=0) >= SCENE_GAP)
    for name, scene in zip(names, scenes, strict=True):
        folder = out / ("test" if scene % 3 == 0 else "train")
        for part in ("visible", "infrared", "labels"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        for sensor in ("visible", "infrared"):
            shutil.copyfile(source / sensor / f"{name}.jpg", folder / sensor / f"{name}.jpg")
        corners = np.clip(np.reshape(boxes[name], (-1, 2, 2)) / Image.open(source / f"visible/{name}.jpg").size, 0, 1)
        rows = np.column_stack([np.zeros(len(corners)), corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
        np.savetxt(folder / f"labels/{name}.txt", rows, "%.6g")
        (folder / "classes.txt").write_text("person\n")
    print(f"{scenes[-1]} scenes;", {part: len([*(out / part).glob("labels/*")]) for part in ("train", "test")})


def train(data, out, *runs):
    for run in runs or RUNS:
        name, seed = run.split(".")
        options = "--model", "detector", "--steps", STEPS, "--seed", seed, "--threads", 1, *VARIANTS[name]
        subprocess.run(
            [*NAVMATCH, *map(str, ["train", out / "train", "-o", out / f"{run}.onnx", *options])], check=True
        )


def score(data, out):
    for model in sorted(out.glob("*.onnx")):
        scores = json.loads(process(*NAVMATCH, "detect", out / "test", "--model", model, "--json")[0])
        print(f"{model.stem:16}", {name: value for name, value in scores.items() if name != "classes"})


def timing(data, out):
    """The network alone, on 640 x 640 px. The one with a plain first layer is all but untrained."""
    if not (plain := out / "timing/plain.onnx").exists():
        plain.parent.mkdir(exist_ok=True)
        options = "--model", "detector", "--steps", 1, "--sensors", "visible", "--no-encoders"
        process(*NAVMATCH, "train", out / "train", "-o", plain, *options)
    planes = {"both.0": (3, 1), "visible.0": (3,), "infrared.0": (1,), "timing/plain": (3,)}
    times = defaultdict(list)
    for _ in range(25):
        for name, counts in planes.items():
            network, frames = load_network(out / f"{name}.onnx", None), [np.ones((n, 640, 640), "f") for n in counts]
            started = time.perf_counter()
            network(*frames)
            times[name].append(1000 * (time.perf_counter() - started))
    print({name: round(float(np.median(each)), 1) for name, each in times.items()}, "ms")


if __name__ == "__main__":
    parts = {"split": split, "train": train, "score": score, "time": timing}
    parts[sys.argv[3]](Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[4:])
