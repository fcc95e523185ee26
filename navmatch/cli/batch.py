"""`navmatch batch`."""

from pathlib import Path
from typing import Any

import click

from navmatch.cli import BAD_INPUT, options, report
from navmatch.cli.common import with_progress
from navmatch.fusion.methods import check_name
from navmatch.io.records import check_records_file, to_json, write_records
from navmatch.jobs.cases import Case, read_cases, run_case
from navmatch.jobs.runner import Journal, fingerprint, run_all


@click.command("batch", epilog="Example: navmatch batch cases.csv --output fixes.geojson")
@click.argument("table", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, metavar="FILE", help="Write .jsonl, .csv or .geojson; this resumes.")
@options.workers
@options.setup
@options.stills
@options.diagnose(default=False)
def command(table: Path, output: Path | None, jobs: int, scheduler: str | None, **values: Any) -> int:
    """Locate every row of TABLE, and print one JSON object for each.

    The columns are id, live and map and, where known, ir, gsd, heading, near_lat, near_lon, radius, camera, hfov,
    height, roll, pitch, dem, map_error and mask. Paths are relative to the table. Options serve rows that leave them
    empty.
    """
    check_name(values["fusion"])
    options.check_one_camera(values)
    if values["threads"] is None and (jobs > 1 or scheduler):
        values["threads"] = 1  # the processes share the cores
    cases = read_cases(table.absolute() if scheduler else table, values)
    files = [case.files if isinstance(case, Case) else [] for _, case in cases]
    journal = None
    if output:
        inputs = {table, *(path for each in files for path in each)}
        check_records_file(output, inputs, (".jsonl", ".json", ".ndjson", ".csv", ".geojson"))
        journal = Journal(output.with_name(f"{output.name}.journal"))
    tasks = [(fingerprint(case, each) if journal else "", case) for case, each in zip(cases, files, strict=True)]
    results = []
    failures = 0
    for result in with_progress(run_all(run_case, tasks, jobs, scheduler, journal), "locating", len(tasks), not output):
        if "error" in result:
            failures += 1
            report(f"row '{result['id']}': {result['error']}")
        if output:
            results.append(result)
        else:
            click.echo(to_json(result))
    if output and journal:
        write_records(output, results)
        journal.path.unlink(missing_ok=True)
    return BAD_INPUT if failures else 0
