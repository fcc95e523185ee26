"""`navmatch bench`."""

import json
from pathlib import Path
from typing import Any

import click

from navmatch.cli import options, report
from navmatch.cli.common import print_table, with_progress
from navmatch.experiments.bench import PAPER_METHODS, plan_tasks, results_of, task_key, usable
from navmatch.experiments.experiments import SWEEPS, Conditions, run_task
from navmatch.experiments.imagery import find_imagery
from navmatch.experiments.report import write_report
from navmatch.experiments.summary import as_table
from navmatch.experiments.tiles import cut_tiles
from navmatch.fusion.methods import METHODS, check_name, load_method
from navmatch.io.output import check_writable, make_folder, write_text
from navmatch.io.records import write_records
from navmatch.jobs.runner import Journal, run_all

PAPER_TILES = {512: 60, 256: 75}
SYNTHETIC_TILES = {512: 2, 256: 6}


@click.command("bench", epilog="Example: navmatch bench rit18_data.mat --sweep all --jobs 2")
@click.argument("path", type=options.PATH, required=False)
@click.option("-o", "--output", type=options.PATH, default="navmatch-bench", metavar="FOLDER", show_default=True)
@click.option("--bands", metavar="NAMES", help="A raster's bands in order, as in blue,green,red,-,nir.")
@click.option(
    "--tiles", type=click.IntRange(1, 2000), metavar="N", help="Of each size.  [default: 60 of 512 px, 75 of 256]"
)
@click.option(
    "--size", "sides", type=click.IntRange(128, 1024), multiple=True, metavar="PX", help="Tile sides; repeatable."
)
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, metavar="N", show_default=True)
@options.number("--gain", 0.001, 4, "GAIN", "Of the live visible frame.", default=0.3, show_default=True)
@options.number("--noise", 0.5, 128, "SIGMA", "Of both live frames.", default=2, show_default=True)
@click.option(
    "--method",
    "matchers",
    type=click.Choice(["sift", "dense", "auto"]),
    multiple=True,
    default=["sift"],
    show_default=True,
)
@click.option("--fusion", default="resnet34-nav", metavar="NAME", show_default=True, help="For the matching tables.")
@click.option(
    "--compare",
    metavar="NAMES",
    help="For the fusion table: names between commas, all or none.  [default: the paper's]",
)
@click.option("--sweep", "sweeps", type=click.Choice([*SWEEPS, "all"]), multiple=True, help="Add curves; repeatable.")
@options.workers
@options.threads
def command(path: Path | None, output: Path, jobs: int, scheduler: str | None, **values: Any) -> None:
    """Run the paper's experiments on PATH: rit18_data.mat, a multi-band raster, or a folder of rasters or of pairs.

    With no PATH it runs a small synthetic set. It writes report.html, results.json and results.csv. Run it again to
    resume.
    """
    threads = values["threads"] or (1 if jobs > 1 or scheduler else None)
    load_method(values["fusion"], threads)
    named = {None: PAPER_METHODS, "all": METHODS, "none": ()}.get(values["compare"])
    wanted = [check_name(name.strip()) for name in values["compare"].split(",")] if named is None else list(named)
    usual = PAPER_TILES if path else SYNTHETIC_TILES
    counts = {
        side: values["tiles"] or usual.get(side, usual[512]) for side in sorted(values["sides"] or usual, reverse=True)
    }
    imagery = find_imagery(path, values["bands"])
    tiles = cut_tiles(imagery, counts, values["seed"])
    make_folder(output)
    files = [output / name for name in ("results.json", "results.csv", "report.html")]
    for file in files:
        check_writable(file)
    methods, skipped = usable(wanted, threads)
    for method, cause in skipped.items():
        report(f"skipped {method}: {cause}")
    for side in counts.keys() - {tile.side_px for tile in tiles}:
        report(f"skipped tiles of {side} px: no image has room for one")

    conditions = Conditions(
        values["seed"], values["gain"], values["noise"], values["fusion"], methods, values["matchers"], threads
    )
    tasks = plan_tasks(tiles, conditions, list(SWEEPS) if "all" in values["sweeps"] else values["sweeps"])
    journal = Journal(output / "journal")
    finished = run_all(run_task, [(task_key(task), task) for task in tasks], jobs, scheduler, journal)
    rows = [row for result in with_progress(finished, "measuring", len(tasks)) for row in result["rows"]]
    results = results_of(rows, tiles, conditions, path.resolve().name if path else "synthetic scenes", skipped)
    write_text(files[0], json.dumps(results, indent=1))
    write_records(files[1], rows)
    write_report(files[2], results, tiles, conditions)
    journal.path.unlink(missing_ok=True)

    for each in results["tiles"]:
        click.echo("{count} tiles of {size_px} px, of which {independent} are independent".format(**each))
    click.echo(f"live visible gain {conditions.gain:g}, noise sigma {conditions.noise:g}; means with 95% intervals\n")
    for name in ("matching", "fusion", "sweeps"):
        if results[name]:
            print_table(f"{name.capitalize()}: {results['source']}", *as_table(results[name]))
    click.echo(f"report: {files[2]}")
