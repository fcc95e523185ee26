"""A picture of where a map can be navigated by."""

import math
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from navmatch.core.geo import wrap_lon
from navmatch.locate.survey import GAP, GRADES, Survey
from navmatch.plots.figures import ABSENT, BLUE, ORANGE, draw_map, save

SHOWN_PLANES = 12


def plot_surveys(path: Path, surveys: list[Survey]) -> None:
    colours = (ABSENT, "#c1272d", ORANGE, BLUE)
    shown = sorted(surveys, key=lambda survey: -survey.grades.size)[:SHOWN_PLANES]
    columns = math.ceil(math.sqrt(len(shown)))
    figure = Figure((7 + 2 * columns, 6 + 2 * math.ceil(len(shown) / columns)), layout="constrained")
    for place, survey in enumerate(shown, 1):
        axes = figure.add_subplot(math.ceil(len(shown) / columns), columns, place)
        draw_map(axes, survey.plane, survey.box_m)
        left, top = survey.box_m[0]
        right, bottom = survey.box_m[0] + np.multiply(survey.grades.shape[::-1], survey.step_m)
        layer = np.ma.masked_less_equal(survey.grades, GAP)
        axes.imshow(layer, cmap=ListedColormap(colours), vmin=0, vmax=3, alpha=0.35, extent=(left, right, bottom, top))
        axes.set(xlim=survey.box_m[:, 0], ylim=survey.box_m[::-1, 1])
        if survey.plane.sheet.georeference:
            lon, lat = survey.plane.middle_lon_lat
            axes.set_title(f"around {lat:.4f}, {wrap_lon(lon):.4f}; frames of {survey.span_m:.0f} m", fontsize=10)
    patches = [Patch(color=colour, alpha=0.6, label=name) for colour, name in zip(colours, GRADES, strict=True)]
    figure.legend(handles=patches, loc="outside lower center", ncols=4)
    if len(shown) < len(surveys):
        figure.suptitle(f"The {len(shown)} largest of {len(surveys)} parts")
    save(figure, path)
