"""`navmatch calibrate`."""

import json
from pathlib import Path
from typing import Any

import click

from navmatch.cli import options
from navmatch.cli.common import with_progress
from navmatch.io.output import check_writable


@click.command("calibrate", epilog="Example: navmatch calibrate imagery/ --features mine.onnx")
@click.argument("folder", type=options.PATH)
@options.file("--features", "A model from `navmatch train --model dense`. By default, the shipped one.")
@click.option(
    "-o", "--output", type=options.PATH, metavar="FILE", help="By default beside --features, else in this folder."
)
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, metavar="N", help="The model's training seed.")
def command(folder: Path, features: Path | None, output: Path | None, seed: int) -> None:
    """Fit the integrity check to a dense model, on the imagery in FOLDER. It takes a few minutes.

    It prints the weights, and the false fixes on places that it held out. It exits 1 if there are any.
    """
    from navmatch.matching.dense.features import SHIPPED_MODEL
    from navmatch.verify.calibration import calibration_path

    if features is None and output is None:
        output = Path(calibration_path(SHIPPED_MODEL).name)  # never into the installed package
    report = calibrate_model(folder, features or SHIPPED_MODEL, output, seed)
    click.echo(json.dumps(report))
    if report["held_out"]["false_fixes"]:
        raise click.exceptions.Exit(1)


def calibrate_model(folder: Path, model: Path, output: Path | None = None, seed: int = 0) -> dict[str, Any]:
    """`seed` is the one that the model was trained with, which chose the places that it never saw."""
    from navmatch.io.places import load_places, split
    from navmatch.matching.dense.features import Learned
    from navmatch.training.calibration.run import THREADS, calibrate
    from navmatch.verify.calibration import calibration_path, write_calibration

    output = output or calibration_path(model)
    check_writable(output, [model, model.with_suffix(".fine.onnx")])
    Learned(THREADS, model)  # a bad model shows before the imagery is read
    calibration, report = calibrate(model, *split(load_places(folder), seed), with_progress)
    write_calibration(output, calibration, report)
    return {"calibration": str(output), "weights": calibration.weights, **report}
