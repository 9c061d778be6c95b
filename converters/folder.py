"""The files below an imported path, and which image a label file belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from mdata.converters.reading import LabelError
from mdata.core.files import WORK_FOLDER
from mdata.core.images import IMAGE_SUFFIXES

# Paths are plain strings in this module: with 60,000 files, pathlib would cost more than reading them.

IMAGE_FOLDERS = ("images", "jpegimages")
_SKIPPED_FOLDERS = re.compile(
    rf"\..*|__MACOSX|{WORK_FOLDER}|x-anylabeling-exif-backup|Segmentation(Class|Object)\w*|\$RECYCLE\.BIN"
)
_SPLIT_NAME = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:\d{4})?", re.IGNORECASE)


def walk(folder: str) -> Iterator[str]:
    """Every file below `folder` that a person would see, in a fixed order."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in visited else sorted(f for f in folders if not _SKIPPED_FOLDERS.fullmatch(f))
        if real not in visited:
            prefix = os.path.join(parent, "")
            yield from (prefix + name for name in sorted(names) if not name.startswith("."))
        visited.add(real)


def suffix_of(path: str) -> str:
    return "." + path.rpartition(".")[2].lower()


def stem_of(path: str) -> str:
    """The name that an image and its label file share: `x` for `x.JPG`, `x.json` and `x.png.json`."""
    stem = path.rpartition(os.sep)[2].rpartition(".")[0]
    return (stem.rpartition(".")[0] if "." in stem and suffix_of(stem) in IMAGE_SUFFIXES else stem).casefold()


def folder_of(path: str) -> str:
    return path.rpartition(os.sep)[0]


def split_named(words: Iterable[str]) -> tuple[str, ...]:
    """The split tag that the last such word of `words` names, if any does."""
    return tuple(match[1].lower() for word in words if (match := _SPLIT_NAME.fullmatch(word)))[-1:]


class Folder:
    """The path that the user named: a folder, or one label file among its images."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_file = path.is_file()
        self.root = str(path.parent if self.is_file else path)
        self.files = [str(path)] if self.is_file else list(walk(self.root))
        self.split_of_folder = lru_cache(maxsize=None)(self._split_of_folder)

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [file for file in self.files if suffix_of(file) in suffixes]

    @cached_property
    def images(self) -> list[str]:
        return [file for file in self.files if suffix_of(file) in IMAGE_SUFFIXES]

    def name_of(self, path: str) -> str:
        """The path below the imported folder, with forward slashes."""
        for base in (self.root, folder_of(self.root)):
            if path.startswith(base + os.sep):
                return path[len(base) + 1 :].replace(os.sep, "/")
        return os.path.basename(path)

    def _split_of_folder(self, folder: str) -> tuple[str, ...]:
        own = Path(self.root).parts[-2 if os.path.basename(self.root).lower() in IMAGE_FOLDERS else -1 :]
        return split_named([*own, *self.name_of(folder + os.sep).split("/")])

    def image_of(self, label_file: str, declared: str = "", *, search: bool = True) -> str | None:
        """The image of a label file that holds one image's labels and calls it `declared`.

        Files get renamed in pairs while the name inside stays, so the label file's own name counts first.
        `search` goes on to other folders.
        """
        here, stem = folder_of(label_file), stem_of(label_file)
        literal = self._literal(here, declared)
        if literal and stem_of(literal) == stem:
            return literal
        if beside := self._by_place.get((here, stem)):
            return self._closest(beside, label_file, declared)
        if literal or not search:
            return literal
        for wanted in dict.fromkeys([stem, stem_of(_native(declared))]):
            # An image with a label file of its own beside it is spoken for.
            free = [
                image
                for image in self._with_stem(wanted)
                if not os.path.exists(image.rpartition(".")[0] + suffix_of(label_file))
            ]
            if free:
                return self._closest(free, label_file, declared)
        return None

    def listed_image(self, listing: str, declared: str) -> str | None:
        """The image that a file with many images' labels calls `declared`."""
        here = folder_of(listing)
        literal = self._literal(here, declared) or self._literal(os.path.join(here, "images"), declared)
        found = [literal] if literal else self._with_stem(stem_of(_native(declared)))
        return self._closest(found, listing, declared) if found else None

    def _literal(self, folder: str, declared: str) -> str | None:
        if suffix_of(declared) not in IMAGE_SUFFIXES or declared.startswith(("\\\\", "//")):
            return None  # on Windows, a look at a network path would send the user's credentials there
        path = os.path.normpath(os.path.join(folder, _native(declared)))
        return path if os.path.isfile(path) else None

    def _with_stem(self, stem: str) -> list[str]:
        if self.images:
            return self._by_stem.get(stem, [])
        return self._outside_by_stem.get(stem, [])

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        return _index(self.images)

    @cached_property
    def _outside_by_stem(self) -> dict[str, list[str]]:
        """For a path that holds only labels: the images beside it, in sibling folders, and in `images`."""
        parent = Path(self.root).parent
        folders = [Path(self.root), parent, *(Path(self.root).iterdir() if self.is_file else ())]
        files = [str(file) for folder in [*folders, *_children(parent)] for file in _children(folder)]
        for base in (Path(self.root), parent, parent.parent):
            files += [f for c in _children(base) if c.name.lower() in IMAGE_FOLDERS for f in walk(str(c))]
        return _index(file for file in dict.fromkeys(files) if suffix_of(file) in IMAGE_SUFFIXES)

    @cached_property
    def _by_place(self) -> dict[tuple[str, str], list[str]]:
        places = defaultdict(list)
        for image in self.images:
            places[folder_of(image), stem_of(image)].append(image)
        return places

    def _closest(self, images: list[str], label_file: str, declared: str) -> str:
        if len(images) == 1:
            return images[0]
        declared_parts = _native(declared).casefold().split(os.sep)
        words = _words(label_file) | set(declared_parts[:-1])
        names = {declared_parts[-1], os.path.basename(label_file).casefold().rpartition(".")[0]}

        def closeness(image: str) -> tuple[int, ...]:
            own = _words(folder_of(image))
            named = os.path.basename(image).casefold() in names
            return len(own & words), named, any(name in own for name in IMAGE_FOLDERS), -len(own)

        best, second = sorted(images, key=closeness, reverse=True)[:2]
        if closeness(best) == closeness(second):
            raise LabelError(f"the labels fit both {best} and {second}; rename or remove one of them")
        return best


def _native(declared: str) -> str:
    return declared.replace("\\", "/").replace("/", os.sep)


def _words(path: str) -> set[str]:
    parts = path.casefold().split(os.sep)
    return {*parts, *re.split(r"[\W_]+", parts[-1])}


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(child for child in folder.iterdir() if not _SKIPPED_FOLDERS.fullmatch(child.name))
    except OSError:  # a file, or somebody else's folder
        return []


def _index(images: Iterable[str]) -> dict[str, list[str]]:
    by_stem = defaultdict(list)
    for image in images:
        by_stem[stem_of(image)].append(image)
    return by_stem
