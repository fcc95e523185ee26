"""Start-up, and a cold `navmatch match` with no priors beside the trials' SIFT peer, each as a whole process.

python benchmarks/startup.py TRIALS PEERS_PY
"""

import csv
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import NAVMATCH, process


def main(trials, peers):
    bare, helped = (
        np.median([process(*each)[1] for _ in range(9)])
        for each in ((sys.executable, "-c", "pass"), (*NAVMATCH, "--help"))
    )
    print(f"--help {1000 * helped:.0f} ms; a bare interpreter {1000 * bare:.0f} ms")
    years, rows = Path(trials).absolute() / "years", []
    with (years / "cases.csv").open() as file, tempfile.TemporaryDirectory() as folder:
        for case in {row["map"]: row for row in csv.DictReader(file)}.values():
            case |= {"live": years / case["live"], "map": years / case["map"], "gsd": "", "heading": ""}
            (table := Path(folder) / "one.csv").write_text(",".join(case) + "\n" + ",".join(map(str, case.values())))
            ours, theirs = (
                process(*NAVMATCH, "match", case["live"], case["map"], "--json"),
                process(sys.executable, peers, "sift", table),
            )
            rows.append([(json.loads(text)["fix"], *rest) for text, *rest in (ours, theirs)])
    for name, runs in zip(("navmatch", "the SIFT peer"), np.array(rows).transpose(1, 2, 0), strict=True):
        print(
            f"{name}: {runs[0].sum():.0f} of {len(rows)} fixed;"
            f" median {np.median(runs[1]):.2f} s and {np.median(runs[2]):.0f} MB"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
