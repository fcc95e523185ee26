"""One self-contained page of a benchmark's results."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from navmatch.experiments.experiments import (
    LIVES,
    SWEEP_UNITS,
    TURNS_DEG,
    Conditions,
    Row,
    Task,
    live_frames,
    match_once,
    reference_image,
)
from navmatch.experiments.summary import as_table
from navmatch.experiments.tiles import Tile
from navmatch.fusion.pictures import fuse
from navmatch.imagery.alignment import paired
from navmatch.imagery.pixels import Picture
from navmatch.io.output import write_text
from navmatch.maps.picture import picture_map
from navmatch.metrics.fusion import as_grey
from navmatch.plots.figures import BLUE, GREEN, ORANGE, match_figure

WORST = 3


def write_report(path: Path, results: Mapping[str, Any], tiles: Sequence[Tile], conditions: Conditions) -> None:
    fused = [row for row in results["rows"] if row["experiment"] == "matching" and row["live"] == "fused"]
    fused.sort(key=lambda row: (row["success"], row["correct_after"]))
    pictures = {
        "matching": results["matching"] and _embedded(_matching_chart(results["matching"])),
        "sweeps": results["sweeps"] and _embedded(_sweep_chart(results["sweeps"])),
        "fusion": results["fusion"] and _embedded(_fusion_pictures(tiles[0], conditions), "jpeg"),
    }
    template = jinja2.Environment(autoescape=True).from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    page = template.render(
        results=results,
        tables={name: as_table(results[name]) for name in ("matching", "fusion") if results[name]},
        pictures=pictures,
        typical=[_example(row, tiles, conditions) for row in fused[len(fused) // 2 :][:1]],
        worst=[_example(row, tiles, conditions) for row in fused[:WORST]],
    )
    write_text(path, page)


def _embedded(figure: Figure, kind: str = "png") -> str:
    content = io.BytesIO()
    figure.savefig(content, format=kind, dpi=90)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"


def _example(row: Row, tiles: Sequence[Tile], conditions: Conditions) -> Row:
    task = Task("matching", row["index"], tiles[row["index"]], conditions)
    frames, reference = (
        live_frames(task),
        picture_map(Picture.of(reference_image(task.tile, TURNS_DEG[row["condition"]])[0])),
    )
    figure = match_figure(match_once(task, reference, row["matcher"], frames), *paired(*frames, None), reference)
    return row | {"picture": _embedded(figure, "jpeg")}


def _bounds(rows: Sequence[Row], name: str) -> tuple[list[float], ...]:
    return tuple(
        [row[name][part] if row[name][part] is not None else row[name]["mean"] for row in rows]
        for part in ("mean", "low", "high")
    )


def _matching_chart(rows: Sequence[Row]) -> Figure:
    figure = Figure((11, 3.8), layout="constrained")
    for axes, name, label in zip(
        figure.subplots(1, 2), ("correct_after", "time_ms"), ("correct matches", "time, ms"), strict=True
    ):
        for place, (live, colour) in enumerate(zip(LIVES, (BLUE, ORANGE, GREEN), strict=True)):
            chosen = [row for row in rows if row["live"] == live]
            means, _, highs = _bounds(chosen, name)
            axes.bar(
                np.arange(len(chosen)) + (place - 1) * 0.27,
                means,
                0.27,
                yerr=np.subtract(highs, means),
                color=colour,
                label=live,
            )
        axes.set_xticks(
            range(len(chosen)), [f"{r['size_px']} px, {r['matcher']}\n{r['condition']}" for r in chosen], fontsize=8
        )
        axes.set(ylabel=label, ylim=(0, None))
        axes.legend()
    return figure


def _sweep_chart(rows: Sequence[Row]) -> Figure:
    kinds = list(dict.fromkeys(row["experiment"] for row in rows))
    columns = min(3, len(kinds))
    figure = Figure((3.7 * columns, 3 * -(-len(kinds) // columns)), layout="constrained")
    for place, kind in enumerate(kinds, 1):
        axes = figure.add_subplot(-(-len(kinds) // columns), columns, place)
        for matcher, colour, style in (("sift", BLUE, "o-"), ("dense", ORANGE, "s--")):
            chosen = [row for row in rows if (row["experiment"], row["matcher"]) == (kind, matcher)]
            means, lows, highs = _bounds(chosen, "success")
            axes.plot(means, style, color=colour, label=matcher, markersize=4)
            axes.fill_between(range(len(chosen)), lows, highs, color=colour, alpha=0.12, linewidth=0)
        axes.set_xticks(range(len(chosen)), [f"{row['value']:g}" for row in chosen])
        axes.set(title=kind, xlabel=SWEEP_UNITS[kind], ylabel="success rate", ylim=(-0.03, 1.03))
        axes.legend(loc="lower left")
    return figure


def _fusion_pictures(tile: Tile, conditions: Conditions) -> Figure:
    visible, infrared = as_grey(tile.bands[..., :3]).astype(np.uint8), tile.bands[..., 3]
    images = {"visible": visible, "infrared": infrared}
    images |= {
        method: fuse(visible, infrared, method=method, threads=conditions.threads) for method in conditions.methods
    }
    figure = Figure((12, 2.6 * -(-len(images) // 5)), layout="constrained")
    for place, (name, image) in enumerate(images.items(), 1):
        axes = figure.add_subplot(-(-len(images) // 5), 5, place, xticks=[], yticks=[])
        axes.imshow(image, cmap="gray", vmin=0, vmax=255)
        axes.set_title(Path(name).name, parse_math=False)
    return figure
