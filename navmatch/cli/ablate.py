"""`navmatch ablate`."""

import json
from pathlib import Path
from typing import Any

import click

from navmatch.cli import options
from navmatch.cli.common import print_table, with_progress
from navmatch.cli.train import save_model, seed_option, trained
from navmatch.experiments.bench import plan_tasks, results_of
from navmatch.experiments.experiments import Conditions, run_task
from navmatch.experiments.imagery import find_imagery
from navmatch.experiments.summary import as_table
from navmatch.experiments.tiles import cut_tiles
from navmatch.io.output import make_folder, write_text
from navmatch.jobs.runner import fingerprint

# For each paper's model, what each variant changes in its settings.
STUDIES: dict[str, dict[str, dict[str, Any]]] = {
    "resnet34": {
        "alpha 10": {"alpha": 10.0},
        "alpha 100 (the paper's)": {},
        "alpha 1000": {"alpha": 1000.0},
        "no attention": {"attention": False},
        "plain convolutions": {"residual": False},
    },
    "ccafusion": {
        "complete": {},
        "base loss alone": {"structure_weight": 0.0, "intensity_weight": 0.0},
        "base + structure": {"intensity_weight": 0.0},
        "base + intensity": {"structure_weight": 0.0},
        "no feature-aware module": {"feature_aware": False},
        "no feature-enhancing module": {"feature_enhancing": False},
        "SE attention": {"attention_kind": "se"},
        "CBAM attention": {"attention_kind": "cbam"},
    },
}
AT_INFERENCE = ("attention",)  # settings that leave the training as it is


@click.command("ablate", epilog="Example: navmatch ablate imagery/train imagery/test --steps 1000")
@click.argument("training", type=options.PATH)
@click.argument("testing", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, default="navmatch-ablations", metavar="FOLDER", show_default=True)
@click.option("--model", type=click.Choice(list(STUDIES)), default="resnet34", show_default=True)
@click.option("--steps", type=click.IntRange(1), default=1000, metavar="N", show_default=True, help="For each variant.")
@click.option("--width", type=click.IntRange(8, 128), default=16, show_default=True)
@click.option("--tiles", type=click.IntRange(1, 2000), default=60, metavar="N", show_default=True, help="Of 256 px.")
@seed_option
@options.threads
def command(training: Path, testing: Path, output: Path, tiles: int, threads: int | None, **settings: Any) -> None:
    """Train a paper's ablations on the folder TRAINING, on equal budgets, and score them on TESTING.

    TESTING is anything that `bench` takes. Models are kept in the output folder, so a second run only scores them.
    """
    cut = cut_tiles(find_imagery(testing, None), {256: tiles}, settings["seed"])
    make_folder(output)
    imagery, names = sorted(training.rglob("*")), {}
    for name, change in STUDIES[settings["model"]].items():
        in_training = settings | {key: value for key, value in change.items() if key not in AT_INFERENCE}
        checkpoint = output / f"{fingerprint(sorted(in_training.items()), imagery)}.checkpoint"
        model = output / f"{fingerprint(sorted((settings | change).items()), imagery)}.onnx"
        if not model.exists():
            click.echo(f"{name}:", err=True)
            save_model(trained(training, settings | change, checkpoint, checkpoint.exists(), threads), model)
        names[str(model)] = name
    conditions = Conditions(settings["seed"], methods=tuple(names), matchers=(), threads=threads)
    tasks = plan_tasks(cut, conditions, ())
    rows = [row for task in with_progress(tasks, "scoring", len(tasks)) for row in run_task(task)["rows"]]
    results = results_of([row | {"method": names[row["method"]]} for row in rows], cut, conditions, testing.name, {})
    write_text(output / f"{settings['model']}.json", json.dumps(results | {"settings": settings}, indent=1))
    print_table(f"{settings['model']}, {settings['steps']} steps each, on {testing.name}", *as_table(results["fusion"]))
