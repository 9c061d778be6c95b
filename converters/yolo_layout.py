"""The files that describe a YOLO set: data.yaml, darknet's obj.data, and lists of class names."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from mdata.converters.folder import Folder, walk
from mdata.converters.paths import IMAGE_FOLDERS, folder_of, split_named, suffix_of
from mdata.converters.reading import LabelError, class_name, read_text
from mdata.core.images import IMAGE_SUFFIXES

MAX_CLASSES = 10_000
_MAX_YAML_BYTES = 1 << 20
_NO_CLASSES = "Nothing was read, since the classes depend on this file"
_CLASS_FILE = re.compile(r"(_?classes|predefined_classes|labels?|names)(\.txt){1,2}|.*\.(names|labels)", re.IGNORECASE)


@dataclass
class Description:
    """What one such file says."""

    file: Path
    classes: Mapping[int, str] | None
    splits: dict[str, tuple[str, ...]] = field(default_factory=dict)  # image -> its split tags
    lists: set[str] = field(default_factory=set)  # the txt files that list images
    keypoint_shape: tuple[int, int] | None = None  # how many follow each box, and how many numbers each has
    class_count: int = 0  # where no names are given


def is_class_file(file: str) -> bool:
    return bool(_CLASS_FILE.fullmatch(file.rpartition(os.sep)[2]))


@cache
def label_folder(image_folder: str) -> str:
    parts = image_folder.split(os.sep)
    for index in reversed(range(len(parts))):
        if parts[index].lower() in IMAGE_FOLDERS:
            return os.sep.join([*parts[:index], "labels", *parts[index + 1 :]])
    return image_folder


def read_descriptions(folder: Folder, encoding: str, notes: list[str]) -> list[Description]:
    """The data.yaml and obj.data files of the folder, or those above it that list its images."""
    files = [Path(file) for file in folder.with_suffix(".yaml", ".yml", ".data")]
    descriptions, errors = [], []
    for file in files:
        try:
            descriptions.append(_describe(file, folder, encoding, notes))
        except LabelError as error:
            errors.append(error.fatal(file, _NO_CLASSES))
    readable = [description for description in descriptions if description]
    if errors and not readable:
        raise errors[0]
    for parent in () if readable else Path(folder.root).parents[:2]:
        for file in sorted(parent.glob("data*.y*ml")):
            try:
                above = _describe(file, folder, encoding, [])
            except LabelError as error:
                raise error.fatal(file, _NO_CLASSES) from error
            within = os.path.join(folder.root, "")
            listed = {
                image: tags
                for image, tags in (above.splits if above else {}).items()
                if image.startswith(within) or (label_folder(folder_of(image)) + os.sep).startswith(within)
            }
            if above and listed:
                return [replace(above, splits={} if folder.is_file else listed)]
    return readable


def read_class_file(file: Path, encoding: str) -> dict[int, str]:
    try:
        lines = read_text(file, encoding).strip().splitlines()
        for number, line in enumerate(lines, 1):
            if not line.strip():
                raise LabelError("a blank line among the names makes their numbers ambiguous; remove it", number)
        if not lines:
            raise LabelError("the file is empty")
        return dict(enumerate(map(class_name, lines)))
    except LabelError as error:
        raise error.fatal(file, _NO_CLASSES) from error


def _describe(file: Path, folder: Folder, encoding: str, notes: list[str]) -> Description | None:
    text = read_text(file, encoding, _MAX_YAML_BYTES)
    is_darknet = file.suffix.lower() == ".data"
    raw = dict(re.findall(r"^\s*(\w+)\s*=\s*(.*?)\s*$", text, re.MULTILINE)) if is_darknet else _yaml(text)
    settings = {str(key).strip().lower(): value for key, value in raw.items()}
    splits = {key: value for key, value in settings.items() if split_named([key]) and value}
    if "names" not in settings and not ("train" in splits and {"nc", "classes"} & settings.keys()):
        if file.stem.lower() in ("data", "dataset") or ("names" in text and "train" in text):
            raise LabelError("it has no `names` key; check its colons and indentation")
        return None
    bases = _bases(file, folder, settings.get("path"))
    names, class_count = settings.get("names"), _count(settings.get("nc") or settings.get("classes"))
    if is_darknet and names:
        names_file = _locate(names, bases)
        description = Description(file, read_class_file(names_file, encoding) if names_file else None)
    else:
        description = Description(file, _classes(names, class_count))
    description.class_count = class_count or 0
    description.keypoint_shape = _keypoint_shape(settings.get("kpt_shape"))
    for key, value in splits.items():
        for written in _paths(key, value):
            if location := _locate(written, bases):
                for image in _images(location, bases, encoding, description, notes):
                    known = description.splits.get(image, ())
                    description.splits[image] = tuple(dict.fromkeys(known + split_named([key])))
            else:
                notes.append(f"{file.name} lists {written} as its {key} split, which is not there.")
    return description


def _yaml(text: str) -> dict[Any, Any]:
    try:
        content = yaml.load(text, Loader=yaml.BaseLoader)  # every scalar stays text: `no`, `010`
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise LabelError(f"the YAML is broken: {error.problem}", line) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise LabelError(f"the YAML is broken: {error}") from error
    return content if isinstance(content, dict) else {}


def _paths(key: str, value: Any) -> list[str]:
    """No value is turned into text unchecked: through aliases, a short file can hold a billion entries."""
    paths = value if isinstance(value, list) else [value]
    if not all(isinstance(path, str) for path in paths):
        raise LabelError(f"`{key}` must be a path or a list of paths")
    return list(dict.fromkeys(paths))


def _count(value: Any) -> int | None:
    if not (isinstance(value, str) and value.isdecimal()):
        return None
    if len(value) > 9 or int(value) > MAX_CLASSES:
        raise LabelError(f"{value[:20]} is too large: there may be {MAX_CLASSES:,} classes or keypoints")
    return int(value)


def _keypoint_shape(value: Any) -> tuple[int, int] | None:
    if not value:
        return None
    if not (isinstance(value, list) and len(value) == 2 and _count(value[0]) and value[1] in ("2", "3")):
        raise LabelError("`kpt_shape` must be the number of keypoints and 2 or 3, such as [17, 3]")
    return int(value[0]), int(value[1])


def _classes(names: Any, count: int | None) -> dict[int, str] | None:
    if names is None:
        return None
    if isinstance(names, dict) and all(_count(key) is not None for key in names):
        classes = {int(key): class_name(name) for key, name in names.items()}
    elif isinstance(names, list):
        classes = dict(enumerate(map(class_name, names)))
    else:
        raise LabelError("`names` must be a list such as [bolt, nut], or lines such as `0: bolt`")
    if count is not None and count != len(classes):
        raise LabelError(f"`nc` is {count}, but `names` has {len(classes)} entries")
    return dict(sorted(classes.items()))


def _bases(file: Path, folder: Folder, declared: Any) -> list[Path]:
    """The folders that the file's paths may start from, the likeliest first."""
    inside = [parent for parent in file.parents if parent.is_relative_to(folder.root)]
    bases = list(file.parents[:3]) if folder.is_file else inside or [file.parent]
    root = _locate(declared, bases) if isinstance(declared, str) else None
    if root and not folder.is_file and not root.is_relative_to(folder.root):
        return [*bases, root]  # a copied set may still name the place of its original
    return [root, *bases] if root else bases


def _locate(written: str, bases: list[Path]) -> Path | None:
    """A path written on any computer: the longest ending of it that exists here, else the path as it stands."""
    native = written.strip().replace("\\", "/")
    parts = [part for part in native.split("/") if part not in ("", ".", "..") and not part.endswith(":")]
    endings = [parts[start:] for start in range(len(parts)) if start == 0 or parts[start:] != ["images"]]
    candidates = [os.path.join(base, *ending) for ending in endings for base in bases]
    if not native.startswith("//"):
        candidates.append(os.path.normpath(os.path.join(bases[0], native)))
    return next((Path(candidate) for candidate in candidates if os.path.exists(candidate)), None)


def _images(
    location: Path, bases: list[Path], encoding: str, description: Description, notes: list[str]
) -> Iterator[str]:
    if location.is_dir():
        yield from (file for file in walk(str(location)) if suffix_of(file) in IMAGE_SUFFIXES)
        return
    description.lists.add(str(location))
    missing = []
    for line in filter(str.strip, read_text(location, encoding).splitlines()):
        if image := _locate(line, [location.parent, *bases]):
            yield str(image)
        else:
            missing.append(line.strip())
    if missing:
        notes.append(f"Images that {location.name} lists and that are not there: {len(missing)}, such as {missing[0]}.")
