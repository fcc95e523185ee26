"""Which experiments run on which tiles, and what their rows come to."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from navmatch.core.errors import NavmatchError
from navmatch.experiments.experiments import SWEEPS, Conditions, Row, Task
from navmatch.experiments.machine import machine
from navmatch.experiments.summary import MATCHING, summarise
from navmatch.experiments.tiles import Tile, count_independent
from navmatch.fusion.methods import load_method
from navmatch.jobs.runner import fingerprint
from navmatch.metrics.fusion import METRICS
from navmatch.models.runtime import SHIPPED

PAPER_METHODS = ("average", "cbf", "gtf", "curvelet", "resnet-zca", "deepfuse", "resnet34", "resnet34-nav")
SWEEP_TILES = 12


def usable(methods: Sequence[str], threads: int | None) -> tuple[tuple[str, ...], dict[str, str]]:
    """The methods that load here, and why each of the others does not."""
    skipped = {}
    for method in methods:
        try:
            load_method(method, threads)
        except NavmatchError as error:
            skipped[method] = str(error)
    return tuple(method for method in methods if method not in skipped), skipped


def plan_tasks(tiles: Sequence[Tile], conditions: Conditions, sweeps: Sequence[str]) -> list[Task]:
    """Fusion is scored on the largest tiles, as in the paper; sweeps use some of the smallest."""
    sides = [tile.side_px for tile in tiles]
    largest, smallest = (
        [index for index, side in enumerate(sides) if side == wanted] for wanted in (max(sides), min(sides))
    )
    chosen = {
        "matching": range(len(tiles)) if conditions.matchers else [],
        "fusion": largest if conditions.methods else [],
    }
    chosen |= dict.fromkeys(sweeps, smallest[:: -(-len(smallest) // SWEEP_TILES)])
    return [Task(name, index, tiles[index], conditions) for name, indices in chosen.items() for index in indices]


def task_key(task: Task) -> str:
    conditions = replace(task.conditions, threads=None)
    pixels = hashlib.sha256(task.tile.bands.tobytes()).hexdigest()
    models = [*sorted(SHIPPED.glob("*.onnx")), *map(Path, (conditions.fusion, *conditions.methods))]
    return fingerprint((task.experiment, task.index, task.tile.name, pixels, conditions), models)


def results_of(
    rows: Sequence[Row], tiles: Sequence[Tile], conditions: Conditions, source: str, skipped: dict[str, str]
) -> dict[str, Any]:
    by_side = {
        side: [tile for tile in tiles if tile.side_px == side] for side in dict.fromkeys(t.side_px for t in tiles)
    }
    independent = {side: count_independent(each) for side, each in by_side.items()}

    def rows_of(*experiments: str) -> list[Row]:
        return [row for row in rows if row["experiment"] in experiments]

    return {
        "source": source,
        "conditions": asdict(conditions),
        "machine": machine(),
        "tiles": [
            {"size_px": side, "count": len(each), "independent": independent[side]} for side, each in by_side.items()
        ],
        "skipped": skipped,
        "matching": summarise(rows_of("matching"), ("size_px", "condition", "matcher", "live"), MATCHING, independent),
        "fusion": summarise(rows_of("fusion"), ("method",), (*METRICS, "time_ms"), independent),
        "sweeps": summarise(
            rows_of(*SWEEPS), ("experiment", "matcher", "value"), ("success", "correct_after"), independent
        ),
        "rows": list(rows),
    }
