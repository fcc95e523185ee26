"""Boxes in YOLO's text files and in COCO's JSON."""

from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any

from navmatch.core.errors import InputError
from navmatch.core.types import Size
from navmatch.io.text import read_text, read_yaml

ROUNDING = 0.01  # of the frame, by which a box may pass its edge

Box = tuple[int, float, float, float, float, bool]  # class; left, top, right, bottom; whether it is a crowd


@dataclass(frozen=True)
class Entry:
    """One frame's boxes, as shares of it."""

    stem: str
    where: str
    boxes: list[Box] = field(default_factory=list)
    size: Size | None = None  # of the frame that was labelled, where the format says


def class_names(path: Path) -> list[str]:
    """From a list with a name on each line, or from the `names` of a YAML file."""
    names: Any = [line.strip() for line in read_text(path).strip().splitlines()]
    if path.suffix.lower() in (".yaml", ".yml"):
        names = content.get("names") if isinstance(content := read_yaml(path), dict) else None
        names = [names.get(number, "") for number in range(len(names))] if isinstance(names, dict) else names
    if not isinstance(names, list) or not all(isinstance(name, str | int) for name in names):
        raise InputError(f"{path}: has no list of names")
    names = [str(name) for name in names]
    if not names or not all(names) or len(set(names)) < len(names):
        raise InputError(f"{path}: each class needs a name of its own, with no gaps between them")
    return names


def yolo_entry(path: Path, class_count: int) -> Entry:
    entry = Entry(path.stem, str(path))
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
        if min(width, height) > 1 + ROUNDING:
            raise InputError(f"{where}: the box lies outside the image; give shares of the frame, not pixels")
        entry.boxes.append(_box(where, int(kind), x - width / 2, y - height / 2, width, height))
    return entry


def coco_entries(path: Path, content: Any) -> tuple[list[str], list[Entry]]:
    """Categories of one name are one class: some tools list a parent category under its child's name."""
    where = str(path)
    try:
        names = list(dict.fromkeys(str(each["name"]) for each in content["categories"]))
        kinds = {each["id"]: names.index(str(each["name"])) for each in content["categories"]}
        entries = {each["id"]: _coco_image(path, each) for each in content["images"]}
        for index, each in enumerate(content["annotations"]):
            where = f"{path}, annotation {each.get('id', index + 1)}"
            for key, known in (("category_id", kinds), ("image_id", entries)):
                if each[key] not in known:
                    raise InputError(f"{where}: the {key} {each[key]} is unknown")
            entry = entries[each["image_id"]]
            assert entry.size
            box = (float(value) / side for value, side in zip(each["bbox"], entry.size * 2, strict=True))
            entry.boxes.append(_box(where, kinds[each["category_id"]], *box, crowd=bool(int(each.get("iscrowd") or 0))))
    except KeyError as error:
        raise InputError(f"{where}: not in COCO's format: {error} is missing") from error
    except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise InputError(f"{where}: not in COCO's format: {error}") from error
    return names, list(entries.values())


def _coco_image(path: Path, image: dict[str, Any]) -> Entry:
    where, size = f"{path}, image {image['id']}", (int(image["width"]), int(image["height"]))
    if not 0 < min(size) <= max(size) < 1e6:
        raise InputError(f"{where}: its size is {size[0]} x {size[1]} px")
    return Entry(PureWindowsPath(image["file_name"]).stem, where, size=size)


def _box(where: str, kind: int, *corner_and_size: float, crowd: bool = False) -> Box:
    left, top, width, height = corner_and_size
    edges = left, top, left + width, top + height
    if not all(-ROUNDING <= edge <= 1 + ROUNDING for edge in edges):
        raise InputError(f"{where}: the box lies outside the image")
    left, top, right, bottom = (min(max(edge, 0.0), 1.0) for edge in edges)
    if right <= left or bottom <= top:
        raise InputError(f"{where}: the box has no area")
    return kind, left, top, right, bottom, crowd
