"""A folder of frames whose objects are boxed, in YOLO's text files or in COCO's JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from navmatch.errors import InputError
from navmatch.frames import check_same_view, checked
from navmatch.imaging import Array
from navmatch.io.images import images_in, read_image
from navmatch.io.pairs import pairs_in, sensor_folders
from navmatch.io.text import read_json, read_text, read_yaml

CLASS_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")
ROUNDING = 0.005  # of the frame, by which a box may pass its edge

Box = tuple[int, float, float, float, float, bool]  # class; left, top, right, bottom; whether it is a crowd
Boxes = list[list[Box]]  # for each frame


@dataclass(frozen=True, eq=False)
class Labelled:
    """One moment. Boxes are left, top, right and bottom, as shares of the frame. A crowd is neither right nor wrong."""

    files: Mapping[str, Path]  # by sensor
    classes: Array
    boxes: Array
    crowd: Array

    def frames(self) -> tuple[Array | None, Array | None]:
        images = {sensor: checked(str(path), read_image(path)) for sensor, path in self.files.items()}
        if len(images) == 2:
            check_same_view(images["visible"], images["infrared"], str(self.files["infrared"]))
        return images.get("visible"), images.get("infrared")


def read_labelled(folder: Path) -> tuple[list[str], list[Labelled]]:
    """The class names, and the frames in the order of their names."""
    if not (sensors := sensor_folders(folder)):
        raise InputError(f"{folder}: holds no folder named visible or infrared")
    folders = list(sensors.values())
    moments = pairs_in(*folders) if len(folders) == 2 else [(path,) for path in images_in(folders[0])]
    numbers = {path.stem: number for number, paths in enumerate(moments) for path in paths}
    if len(set(numbers.values())) < len(moments):
        raise InputError(f"{folder}: two frames differ only in their suffix, so their labels cannot be told apart")
    boxes: Boxes = [[] for _ in moments]
    homes = [*(each for each in folder.iterdir() if each.name.lower() in ("labels", "annotations")), *folders]
    texts = next(filter(None, ([*filter(_is_label, sorted(home.glob("[!.]*.txt")))] for home in homes)), None)
    documents = sorted(path for home in (folder, *homes) for path in home.glob("[!.]*.json"))
    if texts:
        names = _class_names([texts[0].parent, folder])
        for path in texts:
            boxes[_frame(path.stem, numbers, str(path))] += yolo_boxes(path, len(names))
    elif len(documents) == 1:
        names = add_coco_boxes(documents[0], numbers, boxes)
    else:
        raise InputError(f"{folder}: needs YOLO files in labels/, or one COCO .json file, and has {len(documents)}")
    if not any(boxes):
        raise InputError(f"{folder}: its labels hold no boxes")
    tables = [np.array(each, float).reshape(-1, 6) for each in boxes]
    return names, [
        Labelled(dict(zip(sensors, paths, strict=True)), table[:, 0].astype(int), table[:, 1:5], table[:, 5] > 0)
        for paths, table in zip(moments, tables, strict=True)
    ]


def _is_label(path: Path) -> bool:
    return path.name not in CLASS_FILES


def _frame(stem: str, numbers: Mapping[str, int], where: str) -> int:
    if stem not in numbers:
        raise InputError(f"{where}: no frame is named {stem}")
    return numbers[stem]


def _class_names(homes: list[Path]) -> list[str]:
    path = next((home / name for home in homes for name in CLASS_FILES if (home / name).exists()), None)
    if path is None:
        raise InputError(f"{homes[-1]}: needs a classes.txt, with one class name on each line")
    if path.suffix != ".yaml":
        return _distinct([line.strip() for line in read_text(path).strip().splitlines()], path)
    names = content.get("names") if isinstance(content := read_yaml(path), dict) else None
    if isinstance(names, dict):
        names = [names.get(number, "") for number in range(len(names))]
    if not isinstance(names, list):
        raise InputError(f"{path}: has no list of names")
    return _distinct([str(name) for name in names], path)


def _distinct(names: list[str], path: Path) -> list[str]:
    if not names or not all(names) or len(set(names)) < len(names):
        raise InputError(f"{path}: each class needs a name of its own, with no gaps between them")
    return names


def yolo_boxes(path: Path, class_count: int) -> list[Box]:
    boxes = []
    for number, line in enumerate(read_text(path, may_be_empty=True).splitlines(), 1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        try:
            kind, x, y, width, height = map(float, line.split())
        except ValueError:
            raise InputError(f"{where}: needs five numbers: class, centre x and y, width and height") from None
        if not (kind.is_integer() and 0 <= kind < class_count):
            raise InputError(f"{where}: the class {kind:g} is unknown; the classes are 0 to {class_count - 1}")
        boxes.append(_box(where, int(kind), x - width / 2, y - height / 2, width, height))
    return boxes


def add_coco_boxes(path: Path, numbers: Mapping[str, int], boxes: Boxes) -> list[str]:
    """Returns the class names."""
    content: Any = read_json(path)
    where = str(path)
    try:
        kinds = {each["id"]: index for index, each in enumerate(content["categories"])}
        images = {each["id"]: each for each in content["images"]}
        for index, each in enumerate(content["annotations"]):
            where = f"{path}, annotation {each.get('id', index + 1)}"
            for key, known in (("category_id", kinds), ("image_id", images)):
                if each[key] not in known:
                    raise InputError(f"{where}: the {key} {each[key]} is unknown")
            image, (x, y, width, height) = images[each["image_id"]], map(float, each["bbox"])
            across, down = float(image["width"]), float(image["height"])
            box = x / across, y / down, width / across, height / down
            frame = _frame(PureWindowsPath(image["file_name"]).stem, numbers, where)
            boxes[frame].append(_box(where, kinds[each["category_id"]], *box, crowd=bool(each.get("iscrowd"))))
        return _distinct([str(each["name"]) for each in content["categories"]], path)
    except KeyError as error:
        raise InputError(f"{where}: not in COCO's format: {error} is missing") from error
    except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{where}: not in COCO's format: {error}") from error


def _box(where: str, kind: int, left: float, top: float, width: float, height: float, crowd: bool = False) -> Box:
    edges = left, top, left + width, top + height
    if not all(-ROUNDING <= edge <= 1 + ROUNDING for edge in edges):
        raise InputError(f"{where}: the box lies outside the image")
    left, top, right, bottom = (min(max(edge, 0.0), 1.0) for edge in edges)
    if right <= left or bottom <= top:
        raise InputError(f"{where}: the box has no area")
    return kind, left, top, right, bottom, crowd
