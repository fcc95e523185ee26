"""Every command, as a process of its own, under each fault. Linux only; needs the `train` extra.

python benchmarks/faults.py SCRATCH [COMMAND...]

A run passes if it ends in time and within the cap on memory, with the expected status, at most one line of error, no
traceback, and every earlier file as it was. Missing, empty, cut-off and wrong-kind inputs are in the tests.
"""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import rasterio
from common import NAVMATCH

from navmatch.simulation.scene import make_scene, write_scene

SAMPLE = Path(__file__).parents[1] / "reference_maps/sample"
LIMIT_S, LIMIT_BYTES = 120, 3 << 30
PRIORS = "--heading 35 --gsd 0.39"
# The command; the input that a huge file replaces; and the file that it writes, if it may replace an earlier one.
COMMANDS = {
    "match": (f"match live.png ref.tif {PRIORS} --plot out/plot.png", "live.png", "out/plot.png"),
    "batch": ("batch cases.csv -o out/fixes.csv", "cases.csv", "out/fixes.csv"),
    "track": (f"track frames ref.tif --fps 5 {PRIORS} --telemetry log.csv -o out/t.gpx", "log.csv", None),
    "fuse": ("fuse live.png ir.png -o out/fused.png", "ir.png", "out/fused.png"),
    "detect": ("detect live.png --model detector.onnx --plot out/boxes.png", "detector.onnx", "out/boxes.png"),
    "align": ("align live.png ir.png -o out/rig.json", "live.png", "out/rig.json"),
    "build": ("map build ref.tif -o out/library --area area.geojson", "area.geojson", None),
    "info": ("map info ref.tif --plot out/info.png", None, "out/info.png"),
    "demo": ("demo -o out/demo", None, None),
    "bench": ("bench imagery/0.tif --size 128 --tiles 1 --compare none -o out", None, "out/results.json"),
    "metrics": ("metrics live.png ir.png live.png", "ir.png", None),
    "train": ("train imagery --model densefuse --steps 2 -o out/mine.onnx", "imagery/0.tif", None),
    "ablate": ("ablate imagery imagery --steps 1 --width 8 --tiles 1 -o out/ablations", "imagery/0.tif", None),
}
PRINTS = {"batch": "batch cases.csv", "track": f"track frames ref.tif --fps 5 {PRIORS}", "fuse": "", "ablate": ""}
PROGRESS = ("to train on", "saved; validation", "alpha ", "frames fixed")


def prepare(folder):
    shutil.copytree(SAMPLE, folder)
    for name in ("frames", "imagery", "labelled/visible", "labelled/labels", "out"):
        (folder / name).mkdir(parents=True)
    for index in range(3):
        write_scene(folder / f"imagery/{index}.tif", make_scene((300, 300), index), (465_000 + 1000 * index, 5_250_000))
        for name in ("frames", "labelled/visible"):
            cv2.imwrite(folder / f"{name}/{index}.png", cv2.imread(folder / "ir.png", -1)[:, 4 * index :][:, :320])
        (folder / f"labelled/labels/{index}.txt").write_text("0 0.5 0.5 0.2 0.2")
    (folder / "labelled/classes.txt").write_text("thing")
    (folder / "log.csv").write_text("time,heading\n0,35\n1,35\n")
    (folder / "area.geojson").write_text('{"type": "Point", "coordinates": [8.539, 47.4012]}')
    train = "train labelled --model detector --steps 1 --image-px 64 -o detector.onnx"
    subprocess.run([*NAVMATCH, *train.split()], cwd=folder, check=True, capture_output=True)


def make_huge(path):
    """Sparse, so that it takes no room: 40 gigapixels, or 8 GB."""
    if path.suffix in (".png", ".tif"):
        options = {"tiled": True, "sparse_ok": True, "blockxsize": 4096, "blockysize": 4096}
        rasterio.open(
            path, "w", "GTiff", 200_000, 200_000, 1, 32632, rasterio.Affine.scale(2), "uint8", **options
        ).close()
    else:
        os.truncate(path, 8 << 30)


def files_in(folder):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def limited(fault):
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT_BYTES,) * 2)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if fault == "full disk":  # a write past 100 bytes fails, as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


def run(folder, name, fault):
    """What was wrong with the run, if anything; and its last line."""
    command, replaced, written = COMMANDS[name]
    command = PRINTS.get(name, command) if fault in ("closed pipe", "full output") else command
    skipped = {"huge input": not replaced, "full disk": "out" not in command, "read-only": "out" not in command}
    if not command or skipped.get(fault):
        return None
    if fault == "huge input":
        make_huge(folder / replaced)
    if written and fault not in ("closed pipe", "full output"):
        (folder / written).write_text("earlier")
    (folder / "out").chmod(0o555 if fault == "read-only" else 0o755)
    # Root writes into any folder, unless it gives that power up.
    drop = ["setpriv", "--bounding-set=-dac_override"] if fault == "read-only" and os.geteuid() == 0 else []
    before = files_in(folder)
    with Path("/dev/full" if fault == "full output" else os.devnull).open("wb") as sink:
        child = subprocess.Popen(
            [*drop, *NAVMATCH, *command.split()],
            cwd=folder,
            stdout=subprocess.PIPE if fault == "closed pipe" else sink,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: limited(fault),
        )
    if child.stdout:
        child.stdout.close()
    if fault == "Ctrl-C":
        while child.poll() is None and "cv2" not in Path(f"/proc/{child.pid}/maps").read_text():
            time.sleep(0.005)
        time.sleep(2 if name in ("train", "ablate") else 0.1)
        child.send_signal(signal.SIGINT)
    child.wait(LIMIT_S)
    lines = [line for line in child.stderr.read().splitlines() if not any(each in line for each in PROGRESS)]
    status, after = {"Ctrl-C": 130, "closed pipe": 141}.get(fault, 2), files_in(folder)
    problems = {
        f"status {child.returncode}": child.returncode != status,
        f"{len(lines)} lines": len(lines) != (fault != "closed pipe"),
        "no cause named": any("out of memory" in line for line in lines),
        "a file changed": any(after.get(path) != state for path, state in before.items()),
        "a partial file is left": any(path.name.startswith(".partial") for path in after),
    }
    return [problem for problem, found in problems.items() if found], lines[-1] if lines else ""


def main(scratch, names):
    shutil.rmtree(scratch / "faults", ignore_errors=True)
    prepare(clean := scratch / "faults/clean")
    runs = failures = 0
    for name in names or COMMANDS:
        for fault in ("huge input", "full disk", "full output", "read-only", "closed pipe", "Ctrl-C"):
            shutil.copytree(clean, folder := scratch / "faults" / f"{name}-{fault}")
            if outcome := run(folder, name, fault):
                runs, failures = runs + 1, failures + bool(outcome[0])
                print(f"{name:8}{fault:12}{', '.join(outcome[0]).upper() or 'passed'}  {outcome[1]}", flush=True)
            shutil.rmtree(folder)
    print(f"{failures} of {runs} runs failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute(), sys.argv[2:]))
