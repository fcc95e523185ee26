"""The fusion methods by name. Each is one small file, imported when it is first asked for."""

import importlib
from os import PathLike
from pathlib import Path
from typing import Protocol

from navmatch.core.errors import InputError
from navmatch.core.types import Array
from navmatch.imagery.pixels import Picture
from navmatch.io.text import check_file


class Method(Protocol):
    def __call__(self, visible: Picture, infrared: Picture, /) -> Array:
        """Two pictures of one size on 0..1, to one on about 0..1."""


# The module in this package whose `load(name, threads)` gives the method.
METHODS = {
    "resnet34": "network",
    "resnet34-nav": "network",
    "ccafusion": "network",
    "fpnfuse": "network",
    "fpnfuse-max": "strategies",
    "fpnfuse-nuclear": "strategies",
    "fpnfuse-add": "strategies",
    "densefuse": "network",
    "densefuse-add": "strategies",
    "multifocus": "multifocus",
    "average": "average",
    "cbf": "cbf",
    "gtf": "gtf",
    "curvelet": "curvelet",
    "deepfuse": "network",
    "resnet-zca": "resnet_zca",
}


def check_name(name: str | PathLike[str]) -> str:
    """A method is named, or is the path of a model that `navmatch train` wrote."""
    name = str(name)
    if name not in METHODS and Path(name).suffix.lower() != ".onnx":
        raise InputError(f"unknown fusion method '{name}'; choose {', '.join(METHODS)}, or an .onnx file")
    if name not in METHODS:
        check_file(Path(name))
    return name


def load_method(name: str | PathLike[str], threads: int | None = None) -> Method:
    name = check_name(name)
    method: Method = importlib.import_module(f"{__package__}.{METHODS.get(name, 'network')}").load(name, threads)
    return method
