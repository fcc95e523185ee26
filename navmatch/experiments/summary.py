"""Means with 95% confidence intervals, by group."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from navmatch.experiments.experiments import Row

MATCHING = ("correct_after", "precision_before", "precision_after", "corner_error_px", "success", "time_ms")
HEADINGS = {
    "size_px": "size", "correct_after": "correct matches", "precision_before": "precision before RANSAC",
    "precision_after": "precision after", "corner_error_px": "corner error, px", "time_ms": "time, ms",
}  # fmt: skip
SHARES = {"precision_before", "precision_after", "success"}


def interval(values: Sequence[float], independent: int) -> dict[str, float | None]:
    """Tiles that share ground tell less, so the width rests on the number of independent ones."""
    if not values:
        return {"mean": None, "low": None, "high": None}
    mean, count = float(np.mean(values)), min(len(values), independent)
    if isinstance(values[0], bool):  # Wilson's
        pull = 1.96**2 / count
        middle, half = (mean + pull / 2) / (1 + pull), math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
        return {"mean": mean, "low": max(0.0, middle - half), "high": min(1.0, middle + half)}
    if count < 2:
        return {"mean": mean, "low": None, "high": None}
    half = float(stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / math.sqrt(count))
    return {"mean": mean, "low": mean - half, "high": mean + half}


def summarise(rows: Iterable[Row], by: Sequence[str], of: Sequence[str], independent: Mapping[int, int]) -> list[Row]:
    """Precision and corner error exist only for fixes, and are means over those."""
    groups: dict[tuple[Any, ...], list[Row]] = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in by)].append(row)
    return [
        dict(zip(by, key, strict=True))
        | {"tiles": len(group)}
        | {name: interval([row[name] for row in group if name in row], independent[group[0]["size_px"]]) for name in of}
        for key, group in groups.items()
    ]


def cell(name: str, value: Any) -> str:
    if not isinstance(value, Mapping):
        return str(value)
    if value["mean"] is None:
        return "-"
    if name == "success":
        return f"{value['mean']:.0%} ({value['low']:.0%}-{value['high']:.0%})"
    size = abs(value["mean"])
    style = ".2%" if name in SHARES else ".0f" if size >= 100 else ".1f" if size >= 10 else ".3f"
    return f"{value['mean']:{style}}" + ("" if value["high"] is None else f" ±{value['high'] - value['mean']:{style}}")


def as_table(rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
    return [HEADINGS.get(name, name) for name in rows[0]], [[cell(*item) for item in row.items()] for row in rows]
