"""Pictures of what a detector found, and of how well it does."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from navmatch.core.types import Array
from navmatch.detection.detector import Detection, sources_of
from navmatch.imagery.alignment import Alignment
from navmatch.plots.figures import draw_frame, save


def plot_boxes(
    path: Path, found: Sequence[Detection], visible: Array | None, infrared: Array | None, alignment: Alignment | None
) -> None:
    frames = sources_of(visible, infrared, alignment)
    shown = {name: frame for name, frame in zip(("visible", "infrared"), frames, strict=True) if frame}
    width, height = next(iter(shown.values())).size
    figure = Figure((7 * len(shown), np.clip(7 * height / width, 2, 12) + 0.4), layout="constrained")
    names = sorted({each.name for each in found})
    for axes, (sensor, frame) in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown.items(), strict=True):
        draw_frame(axes, frame, sensor)
        for each in reversed(found):
            (left, top, right, bottom), colour = each.box, f"C{names.index(each.name) + 1}"
            axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color=colour))
            label = {"facecolor": colour, "pad": 1, "linewidth": 0}
            text = f"{each.name} {each.score:.2f}"
            axes.text(left, top, text, size=7, va="bottom", bbox=label, parse_math=False, in_layout=False)
    save(figure, path)


def plot_precision(path: Path, curves: Mapping[str, Array]) -> None:
    figure = Figure((6, 5), layout="constrained")
    axes = figure.add_subplot(
        xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02), title="At an IoU of 0.5"
    )
    lines = [axes.plot(np.linspace(0, 1, len(curve)), curve)[0] for curve in curves.values()]
    legend = axes.legend(lines, [f"{name}: AP {curve.mean():.3f}" for name, curve in curves.items()], loc="lower left")
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.grid(alpha=0.3)
    save(figure, path)
