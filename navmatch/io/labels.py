"""A folder of frames whose objects are boxed."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from navmatch.core.errors import InputError
from navmatch.core.geometry import same_shape
from navmatch.core.types import Array
from navmatch.imagery.arrays import check_same_view, checked
from navmatch.io.images import SUFFIXES, images_in, read_image
from navmatch.io.label_formats import Entry, class_names, coco_entries, yolo_entry
from navmatch.io.pairs import pairs_in, sensor_folders
from navmatch.io.text import read_json

CLASS_FILES = ("classes.txt", "obj.names", "data.y*ml", "dataset.y*ml")
LABEL_FOLDERS = ("labels", "annotations")

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Labelled:
    """One moment. Boxes are left, top, right and bottom, as shares of the frame. A crowd is neither right nor wrong."""

    files: Mapping[str, Path]  # by sensor
    entry: Entry
    classes: Array
    boxes: Array
    crowd: Array

    @classmethod
    def of(cls, files: Mapping[str, Path], entry: Entry) -> "Labelled":
        table = np.array(entry.boxes, float).reshape(-1, 6)
        return cls(files, entry, table[:, 0].astype(int), table[:, 1:5], table[:, 5] > 0)

    def frames(self) -> tuple[Array | None, Array | None]:
        images = {sensor: checked(str(path), read_image(path)) for sensor, path in self.files.items()}
        if len(images) == 2:
            check_same_view(images["visible"], images["infrared"], str(self.files["infrared"]))
        (height, width), stated = next(iter(images.values())).shape[:2], self.entry.size
        if stated and not same_shape(stated, (width, height)):
            raise InputError(
                f"{self.entry.where}: was labelled at {stated[0]} x {stated[1]} px, and the frame, once upright,"
                f" is {width} x {height} px"
            )
        return images.get("visible"), images.get("infrared")


def read_labelled(folder: Path) -> tuple[list[str], list[Labelled]]:
    """The class names, and the frames in the order of their names."""
    sensors = _sensors(folder)
    folders = list(sensors.values())
    moments = pairs_in(*folders) if len(folders) == 2 else [(path,) for path in images_in(folders[0])]
    numbers = {path.stem: number for number, paths in enumerate(moments) for path in paths}
    if len(set(numbers.values())) < len(moments):
        raise InputError(f"{folder}: two frames differ only in their suffix, so their labels cannot be told apart")
    names, entries, is_yolo = _entries(folder, folders)
    found: dict[int, Entry] = {}
    for entry in entries:
        if entry.stem not in numbers:
            raise InputError(f"{entry.where}: no frame is named {entry.stem}")
        if (other := found.setdefault(numbers[entry.stem], entry)).boxes != entry.boxes:
            raise InputError(f"{entry.where}: labels the same frame as {other.where}, with other boxes; keep one")
    if not any(entry.boxes for entry in entries):
        raise InputError(f"{folder}: its labels hold no boxes")
    if absent := len(moments) - len(found):
        # YOLO's tools write no file for an empty frame; COCO's list it, so what they leave out was never labelled.
        fate = "count as empty" if is_yolo else "are left out"
        log.warning("%s: %d of %d frames have no labels, and %s", folder, absent, len(moments), fate)
    return names, [
        Labelled.of(dict(zip(sensors, paths, strict=True)), found.get(number) or Entry(paths[0].stem, str(paths[0])))
        for number, paths in enumerate(moments)
        if is_yolo or number in found
    ]


def _sensors(folder: Path) -> dict[str, Path]:
    sensors = sensor_folders(folder)
    if "visible" not in sensors and (folder / "images").is_dir():
        sensors = {"visible": folder / "images", **sensors}
    if not sensors:
        raise InputError(f"{folder}: a labelled folder holds visible/, infrared/ or both, and this has neither")
    for other in sorted(set(filter(Path.is_dir, folder.glob("[!.]*"))) - set(sensors.values())):
        if any(path.suffix.lower() in SUFFIXES for path in other.iterdir()):
            log.warning("%s: these images are not used; a sensor's folder is named visible or infrared", other)
    return sensors


def _entries(folder: Path, frames: list[Path]) -> tuple[list[str], list[Entry], bool]:
    """The class names, the entries, and whether they are YOLO's."""
    homes = [*(each for each in sorted(folder.glob("*/")) if each.name.lower() in LABEL_FOLDERS), *frames]
    files = [path for home in homes for path in sorted(home.glob("[!.]*"))]
    texts = [path for path in files if path.suffix.lower() == ".txt" and path.name not in CLASS_FILES]
    listed = next((path for home in (*homes, folder) for name in CLASS_FILES for path in home.glob(name)), None)
    if texts and listed:
        names = class_names(listed)
        return names, [yolo_entry(path, len(names)) for path in texts], True
    documents = {path: read_json(path) for path in (*folder.glob("[!.]*"), *files) if path.suffix.lower() == ".json"}
    coco = sorted(path for path, content in documents.items() if isinstance(content, dict) and "annotations" in content)
    if len(coco) > 1:
        raise InputError(f"{folder}: holds both {coco[0].name} and {coco[1].name}; keep one COCO file in it")
    if coco:
        return *coco_entries(coco[0], documents[coco[0]]), False
    if texts:
        raise InputError(f"{folder}: needs a classes.txt, with one class name on each line")
    raise InputError(f"{folder}: needs YOLO files directly in labels/, or a COCO .json file")
