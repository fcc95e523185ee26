"""Tables for the trials' scorer with other priors or fewer frames, and the deadline.

python benchmarks/priors.py TRIALS variants    # adds suites such as years-turned and haze-visible
python benchmarks/priors.py TRIALS deadline
"""

import csv
import json
import shutil
import sys
from pathlib import Path

import numpy as np
from common import NAVMATCH, process

CHANGES = {
    "years-turned": lambda row: {"heading": (float(row["heading"]) + 180) % 360},
    **{f"{suite}-visible": lambda row: {"ir": ""} for suite in ("day", "dark", "haze")},
    # A half-size infrared frame has pixels twice as large.
    **{
        f"{suite}-infrared": lambda row, size=size: {"live": row["ir"], "ir": "", "gsd": float(row["gsd"]) * size}
        for suite, size in (("day", 1), ("dark", 1), ("haze", 2))
    },
}


def variants(trials):
    for name, change in CHANGES.items():
        suite = name.split("-")[0]
        (trials / name).mkdir(exist_ok=True)
        shutil.copy(trials / suite / "truth.csv", trials / name)
        with (trials / suite / "cases.csv").open() as source, (trials / name / "cases.csv").open("w") as target:
            rows = csv.DictReader(source)
            writer = csv.DictWriter(target, rows.fieldnames)
            writer.writeheader()
            for row in rows:
                row |= {column: f"../{suite}/{row[column]}" for column in ("live", "ir", "map") if row[column]}
                writer.writerow(row | change(row))


def deadline(trials):
    for deadline_ms in (20, 60):
        lines = process(*NAVMATCH, "batch", trials / "elsewhere/cases.csv", "--deadline-ms", deadline_ms)[
            0
        ].splitlines()
        times = [timing["total"] + timing["map"] for timing in (json.loads(line)["timing_ms"] for line in lines)]
        print(
            f"deadline {deadline_ms} ms: median, 95th and worst of {len(times)}:",
            np.percentile(times, [50, 95, 100]).round(1),
        )


if __name__ == "__main__":
    {"variants": variants, "deadline": deadline}[sys.argv[2]](Path(sys.argv[1]))
