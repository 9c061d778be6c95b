"""The files that describe a YOLO set: data.yaml, darknet's obj.data, and lists of class names."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from mdata.converters.folder import IMAGE_FOLDERS, Folder, folder_of, split_named, suffix_of, walk
from mdata.converters.reading import LabelError, class_name, read_text
from mdata.core.images import IMAGE_SUFFIXES

_NO_CLASSES = "Nothing was read, since the classes depend on this file"
_CLASS_FILE = re.compile(r"(_?classes|predefined_classes|labels?|names)(\.txt){1,2}|.*\.(names|labels)", re.IGNORECASE)


@dataclass
class Description:
    """What one such file says."""

    file: Path
    classes: Mapping[int, str] | None
    splits: dict[str, tuple[str, ...]] = field(default_factory=dict)  # image -> its split tags
    lists: set[str] = field(default_factory=set)  # the txt files that list images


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
    found = [description for description in descriptions if description]
    if errors and not found:
        raise errors[0]
    for parent in () if found else Path(folder.root).parents[:2]:
        for file in sorted(parent.glob("data*.y*ml")):
            try:
                above = _describe(file, folder, encoding, [])
            except LabelError as error:
                raise error.fatal(file, _NO_CLASSES) from error
            within = os.path.join(folder.root, "")
            own = {
                image: tags
                for image, tags in (above.splits if above else {}).items()
                if image.startswith(within) or (label_folder(folder_of(image)) + os.sep).startswith(within)
            }
            if above and own:
                return [replace(above, splits={} if folder.is_file else own)]
    return found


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
    text = read_text(file, encoding)
    is_darknet = file.suffix.lower() == ".data"
    raw = dict(re.findall(r"^\s*(\w+)\s*=\s*(.*?)\s*$", text, re.MULTILINE)) if is_darknet else _yaml(text)
    settings = {str(key).strip().lower(): value for key, value in raw.items()}
    splits = {key: value for key, value in settings.items() if split_named([key]) and value}
    if "names" not in settings and not ("train" in splits and {"nc", "classes"} & settings.keys()):
        if file.stem.lower() in ("data", "dataset") or ("names" in text and "train" in text):
            raise LabelError("it has no `names` key; check its colons and indentation")
        return None
    bases = _bases(file, folder, settings.get("path"))
    names = settings.get("names")
    if is_darknet and names:
        names_file = _locate(names, bases)
        description = Description(file, read_class_file(names_file, encoding) if names_file else None)
    else:
        description = Description(file, _classes(names, settings.get("nc")))
    for key, value in splits.items():
        for written in value if isinstance(value, list) else [value]:
            if location := _locate(str(written), bases):
                for image in _images(location, bases, encoding, description):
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


def _classes(names: Any, count: Any) -> dict[int, str] | None:
    if names is None:
        return None
    if isinstance(names, dict) and all(str(key).isdecimal() for key in names):
        classes = {int(key): class_name(name) for key, name in names.items()}
    elif isinstance(names, list):
        classes = dict(enumerate(map(class_name, names)))
    else:
        raise LabelError("`names` must be a list such as [bolt, nut], or lines such as `0: bolt`")
    if str(count).isdecimal() and int(count) != len(classes):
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


def _images(location: Path, bases: list[Path], encoding: str, description: Description) -> Iterator[str]:
    if location.is_dir():
        yield from (file for file in walk(str(location)) if suffix_of(file) in IMAGE_SUFFIXES)
        return
    description.lists.add(str(location))
    for line in read_text(location, encoding).splitlines():
        if line.strip() and (image := _locate(line, [location.parent, *bases])):
            yield str(image)
