"""Run every command and every fusion method once, in the current folder, on an install with no extras."""

import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import navmatch
from navmatch.cli import COMMANDS
from navmatch.fusion.methods import METHODS
from navmatch.simulation.scene import ORIGIN_M, make_scene, write_scene

NAVMATCH = Path(sys.executable).with_name("navmatch")
BAD_INPUT = 2


class Call(NamedTuple):
    arguments: str
    refusal: str | None = None  # words of the message that it must answer with, where it cannot succeed here


def fusion_call(method: str) -> Call:
    refusal = "'train' extra" if method == "resnet-zca" else None
    second = "still/live.png" if method == "multifocus" else "still/ir.png"
    return Call(f"fuse still/live.png {second} --method {method} -o {method}.png", refusal)


# Each stage uses files that the stages before it wrote.
STAGES = [
    [Call("demo -o still"), Call("demo --flight -o flight")],
    [
        Call("bench --tiles 2 --size 128 --compare average,curvelet"),
        Call("map build still/ref.tif -o library"),
        Call("align still/live.png still/ir.png -o rig.json"),
        Call("batch still/cases.csv -o fixes.geojson"),
        Call("train still -o mine.onnx", "'train' extra"),
        Call("ablate still imagery --tiles 1", "'train' extra"),
        Call("calibrate imagery", "one place only"),  # a whole calibration takes minutes
        Call("preflight /dev/no-autopilot,57600", "'autopilot' extra"),
        Call("telemetry flight/flight.csv"),
        Call("detect still/live.png --model still/truth.onnx", "truth.onnx"),  # no detector is shipped
        *(fusion_call(method) for method in METHODS),
    ],
    [
        Call(
            "track flight/frames flight/flight.tif --telemetry flight/flight.csv --camera flight/camera.json"
            " -o track.kml --report report.html"
        ),
        Call("map verify library"),
        Call("map info library"),
        Call("match still/live.png library --ir still/ir.png --plot match.png"),
        Call("metrics still/live.png still/ir.png average.png"),
    ],
]


def failure_of(call: Call) -> str | None:
    done = subprocess.run([NAVMATCH, *shlex.split(call.arguments)], capture_output=True, text=True, check=False)
    if call.refusal is None:
        as_expected = done.returncode == 0
    else:
        as_expected = done.returncode == BAD_INPUT and call.refusal in done.stderr
    return None if as_expected else f"navmatch {call.arguments}: exit status {done.returncode}\n{done.stderr}"


def main() -> None:
    called = {call.arguments.split()[0] for stage in STAGES for call in stage}
    failures = [f"navmatch {name}: add a call of it to {__file__}" for name in COMMANDS if name not in called]
    for name in navmatch.__all__:
        getattr(navmatch, name)
    Path("imagery").mkdir()
    write_scene(Path("imagery/bands.tif"), make_scene((768, 768), 0), ORIGIN_M)
    with ThreadPoolExecutor(int(os.environ.get("JOBS", "2"))) as pool:
        for stage in STAGES:
            failures += filter(None, pool.map(failure_of, stage))
    if failures:
        sys.exit("\n".join(failures))
    print(f"{len(called)} commands and {len(METHODS)} fusion methods answered as they should")


if __name__ == "__main__":
    main()
