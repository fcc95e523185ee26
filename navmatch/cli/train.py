"""`navmatch train`."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from navmatch.cli import options
from navmatch.cli.calibrate import calibrate_model
from navmatch.cli.common import progress
from navmatch.core.errors import MissingExtraError, OutputError
from navmatch.io.output import check_writable

if TYPE_CHECKING:
    from navmatch.training.run import Run

MODELS = [
    "resnet34-nav",
    "resnet34",
    "dense",
    "deepfuse",
    "ccafusion",
    "fpnfuse",
    "densefuse",
    "multifocus",
    "detector",
]
FUSION_OPTIONS, DETECTOR_OPTIONS = ("width", "alpha", "pretrained"), ("size", "sensors", "image_px", "encoders", "gate")
CHECKPOINT_EVERY_S = 120
seed_option = click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, metavar="N", show_default=True)


@click.command("train", epilog="Example: navmatch train imagery/ -o mine.onnx --steps 5000")
@click.argument("folder", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, metavar="FILE", required=True, help="The ONNX file to write.")
@click.option("--model", type=click.Choice(MODELS), default=MODELS[0], show_default=True)
@click.option("--steps", type=click.IntRange(1), default=9000, metavar="N", show_default=True)
@click.option("--width", type=click.IntRange(8, 128), default=16, show_default=True, help="64 is the paper's.")
@seed_option
@options.number("--alpha", 0, 1e6, "WEIGHT", "Of MS-SSIM in the loss.", default=100, show_default=True)
@click.option("--pretrained", is_flag=True, help="Start the stages from ImageNet weights (a download; width 64).")
@click.option("--start-from", metavar="FILE", help="A dense model whose weights to go on from.")
@click.option("--size", type=click.Choice(["n", "s"]), default="n", show_default=True, help="Of a detector.")
@click.option(
    "--sensors", type=click.Choice(["all", "visible", "infrared"]), default="all", help="That a detector uses."
)
@click.option(
    "--image-px", type=click.IntRange(64, 4096), default=640, show_default=True, help="A detector's frames' long side."
)
@click.option("--encoders/--no-encoders", default=True, help="Without, a detector has a plain first layer.")
@click.option("--gate/--no-gate", default=True, help="Without, a detector only stacks the sensors' features.")
@click.option("--resume", is_flag=True, help="Go on from the checkpoint beside the output.")
@options.threads
def command(folder: Path, output: Path, resume: bool, threads: int | None, **settings: Any) -> None:
    """Train a network on the imagery in FOLDER, and export it to ONNX.

    For a detector, FOLDER holds visible/, infrared/ or both; and labels/ with classes.txt (YOLO), or a COCO .json.
    """
    _check_options(settings["model"])
    if settings["start_from"] and settings["model"] != "dense":
        raise click.UsageError("--start-from applies only to --model dense")
    checkpoint = output.with_suffix(".checkpoint")
    if output.suffix != ".onnx":
        raise OutputError(f"{output}: a model's name must end in .onnx")
    check_writable(output)
    if not resume and (earlier := next((path for path in (checkpoint, output) if path.exists()), None)):
        raise OutputError(f"{earlier}: holds an earlier run; add --resume to its command, or choose another output")
    run = trained(folder, settings, checkpoint, resume, threads)
    summary = save_model(run, output)
    if settings["model"] == "dense":
        summary |= calibrate_model(folder, output, seed=settings["seed"])
    click.echo(json.dumps({"model": str(output), **summary}))


def _check_options(model: str) -> None:
    context = click.get_current_context()
    for name in FUSION_OPTIONS if model == "detector" else DETECTOR_OPTIONS:
        if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(f"--{name.replace('_', '-')} does not apply to --model {model}")


def trained(folder: Path, settings: dict[str, Any], checkpoint: Path, resume: bool, threads: int | None) -> "Run":
    try:
        import cv2
        import torch

        import navmatch.training.export  # noqa: F401 (so that a missing package shows before the training, not after)
        from navmatch.training.recipe import Settings
        from navmatch.training.run import Run
    except ModuleNotFoundError as error:
        raise MissingExtraError("training", "train") from error
    if threads:
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
    run = Run(folder, Settings(**settings))
    if resume:
        run.resume(checkpoint)
    click.echo(
        f"{len(run.course.training)} to train on, {len(run.course.validation)} to validate on; {run.device}", err=True
    )
    with progress() as bar:
        task = bar.add_task("training", total=run.settings.steps, completed=run.step)
        saved_s = time.monotonic()
        for loss in run.steps():
            bar.update(task, advance=1, description=f"loss {loss:.3f}")
            if time.monotonic() - saved_s > CHECKPOINT_EVERY_S or run.step == run.settings.steps:
                run.save(checkpoint)
                click.echo(f"step {run.step}: saved; validation {json.dumps(run.validate(batches=4))}", err=True)
                saved_s = time.monotonic()
    return run


def save_model(run: "Run", output: Path) -> dict[str, Any]:
    from navmatch.training.export import export

    summary = {"settings": asdict(run.settings), "validation": run.validate()}
    export(run.recipe, output, {**run.course.notes, "navmatch.training": json.dumps(summary)})
    return summary
