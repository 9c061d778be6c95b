"""The files below an imported path, and which image a label file belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import unquote

from mdata.converters.companions import Companions, find_companions, looks_like_mask
from mdata.converters.paths import (
    IMAGE_FOLDERS,
    are_alternatives,
    by_stem,
    folder_of,
    native,
    split_named,
    stem_of,
    subset_words,
    suffix_of,
    words_apart,
    words_of,
)
from mdata.converters.reading import LabelError
from mdata.core.files import UNFINISHED_FILE, WORK_FOLDER
from mdata.core.images import IMAGE_SUFFIXES

_SKIPPED_FOLDERS = re.compile(rf"\..*|__MACOSX|{WORK_FOLDER}|x-anylabeling-exif-backup|\$RECYCLE\.BIN")
# Label Studio puts eight random hex digits before a name. A date or a counter is part of the name itself.
_UPLOAD_PREFIX = re.compile(r"^(?!(19|20|00)\d{6})[0-9a-f]{8}(-|__)")
_UNREAD_SUFFIXES = ".arw .cr2 .cr3 .dcm .dng .exr .heic .heif .hif .jp2 .jxl .nef .orf .pgm .ppm .raf .rw2"


def walk(folder: str) -> Iterator[str]:
    """Every file below `folder` that a person would see, in a fixed order."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        is_part_of_results = parent != folder and UNFINISHED_FILE in names
        if real in visited or is_part_of_results:  # visited: through a link
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not _SKIPPED_FOLDERS.fullmatch(name))
        prefix = os.path.join(parent, "")
        yield from (prefix + name for name in sorted(names) if not name.startswith("."))


class Folder:
    """The path that the user named: a folder, or one label file among its images."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_file = path.is_file()
        self.root = str(path.parent if self.is_file else path)
        self.files = [str(path)] if self.is_file else list(walk(self.root))
        self.described_stems: Mapping[str, str] = {}  # of the photos of label files that are named otherwise
        self.split_of_folder = lru_cache(maxsize=None)(self._split_of_folder)
        self._folders_match = lru_cache(maxsize=None)(self._match_folders)

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [file for suffix, file in self._suffixes if suffix in suffixes]

    def extend(self, files: list[str], images: list[str]) -> None:
        """Take in files and photos that lie outside the path."""
        self.files = list(dict.fromkeys([*self.files, *images, *files]))
        self.images = list(dict.fromkeys([*self.images, *images]))
        del self._suffixes

    @cached_property
    def _suffixes(self) -> list[tuple[str, str]]:
        return [(suffix_of(file), file) for file in self.files]

    @cached_property
    def companions(self) -> Companions:
        return find_companions(self.with_suffix(*IMAGE_SUFFIXES), self.root)

    @cached_property
    def not_photos(self) -> frozenset[str]:
        return frozenset(self.companions.masks + self.companions.previews)

    @cached_property
    def images(self) -> list[str]:
        """The photos: without masks and previews."""
        return [file for file in self.with_suffix(*IMAGE_SUFFIXES) if file not in self.not_photos]

    @cached_property
    def _photos(self) -> frozenset[str]:
        return frozenset(self.images)

    @cached_property
    def unreadable_images(self) -> list[str]:
        """Photos in a format that mdata does not read, but for those that the camera also saved as a JPEG."""
        files = self.with_suffix(*_UNREAD_SUFFIXES.split())
        return [file for file in files if (folder_of(file), stem_of(file)) not in self._by_place]

    def name_of(self, path: str) -> str:
        """The path below the imported folder, with forward slashes."""
        for base in (self.root, folder_of(self.root)):
            if path.startswith(base + os.sep):
                return path[len(base) + 1 :].replace(os.sep, "/")
        return os.path.basename(path)

    def _split_of_folder(self, folder: str) -> tuple[str, ...]:
        is_image_folder = os.path.basename(self.root).lower() in IMAGE_FOLDERS
        root_names = Path(self.root).parts[-2 if is_image_folder else -1 :]
        return split_named([*root_names, *self.name_of(folder + os.sep).split("/")])

    def image_of(self, label_file: str, declared: str = "", *, search: bool = True) -> str | None:
        """The image of a label file that holds one image's labels and calls it `declared`.

        Files get renamed in pairs while the name inside stays, so the label file's name counts first.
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
        images = [image for image in self.namesakes(label_file, declared) if self.may_describe(label_file, image)]
        images = [image for image in images if stem_of(image) == stem] or images
        return self._closest(images, label_file, declared) if images else None

    def namesakes(self, label_file: str, declared: str) -> list[str]:
        """The images, in any folder, of the label file's name or the declared one, with no such file beside them."""
        stems = dict.fromkeys([stem_of(label_file), stem_of(native(declared))])
        images = [image for stem in stems for image in self._with_stem(stem) if image != label_file]
        if not images and _UPLOAD_PREFIX.match(stem_of(label_file)):
            images = self._uploaded_as(stem_of(label_file))
        labels_beside = {image: image.rpartition(".")[0] + suffix_of(label_file) for image in images}
        return [image for image, beside in labels_beside.items() if beside == image or not os.path.exists(beside)]

    def may_describe(self, label_file: str, image: str) -> bool:
        """Whether the two folders belong together. Every camera has a 0001.jpg, so a name alone proves nothing."""
        return self._folders_match(folder_of(label_file), folder_of(image), suffix_of(label_file))

    def _match_folders(self, label_folder: str, image_folder: str, suffix: str) -> bool:
        if label_folder == image_folder:
            return True
        label_stems = self._label_stems(label_folder, suffix)
        pairs_beside = sum((label_folder, stem) in self._by_place for stem in label_stems)
        pairs_across = sum(image_folder in map(folder_of, self._with_stem(stem)) for stem in label_stems)
        label_words, image_words = words_apart(label_folder, image_folder)
        if label_words <= image_words or image_words <= label_words:
            return image_words <= label_words or not pairs_beside
        if pairs_beside or self._label_stems(image_folder, suffix) or self._is_elsewhere(label_words, image_words):
            return False
        return pairs_across > max(1, len(label_stems) / 2)

    def _label_stems(self, folder: str, suffix: str) -> list[str]:
        return self._stems_by_folder.get((folder, suffix), [])

    @cached_property
    def _stems_by_folder(self) -> dict[tuple[str, str], list[str]]:
        stems = defaultdict(list)
        for suffix, file in self._suffixes:
            if file not in self._photos:
                stems[folder_of(file), suffix].append(self.described_stems.get(file) or stem_of(file))
        return stems

    def _is_elsewhere(self, wanted: frozenset[str], present: frozenset[str]) -> bool:
        """Whether an image's folder, by its words, is another part of the set than the one that is wanted."""
        missing, extra = wanted - present, present - wanted
        return bool(missing and extra) and (are_alternatives(missing, extra) or bool(missing & self._image_words))

    @cached_property
    def _image_words(self) -> frozenset[str]:
        folders = {folder_of(image) for images in self._by_stem.values() for image in images}
        return frozenset(word for folder in folders for word in words_apart(self.root, folder)[1])

    def listed_image(self, listing: str, declared: str) -> str | None:
        """The image that a file with many images' labels calls `declared`, which may be a URL."""
        here = folder_of(listing)
        bases = here, f"{here}{os.sep}images"
        for base in bases:
            if (path := base + os.sep + native(declared)) in self._photos:
                return path
        if literal := self._literal(bases[0], declared) or self._literal(bases[1], declared):
            return literal
        stem = stem_of(native(declared))
        if not (images := self._with_stem(stem)):
            declared = path_in_url(declared)
            stem = stem_of(native(declared))
            images = self._with_stem(stem) or self._uploaded_as(stem)
        declared_folders = folder_of(native(declared)).split(os.sep)
        named = subset_words(declared_folders[-1])
        if self._has_namesakes:
            named |= {*split_named(words_of(stem_of(listing)))}

        def is_in_place(image: str) -> bool:
            listing_words, image_words = words_apart(here, folder_of(image))
            named_and_present = named & subset_words(folder_of(image))
            return not self._is_elsewhere(listing_words | named, image_words | named_and_present)

        images = list(filter(is_in_place, images))
        return self._closest(images, listing, declared) if images else None

    def _literal(self, folder: str, declared: str) -> str | None:
        if suffix_of(declared) not in IMAGE_SUFFIXES or native(declared).startswith(2 * os.sep):
            return None  # on Windows, a look at a network path would send the user's credentials there
        path = os.path.normpath(os.path.join(folder + os.sep, native(declared)))
        if path in self.not_photos and looks_like_mask(path):
            return None
        return path if path in self._photos or os.path.isfile(path) else None

    def _with_stem(self, stem: str) -> list[str]:
        return self._by_stem.get(stem, [])

    def _uploaded_as(self, stem: str) -> list[str]:
        return self._by_uploaded_stem.get(_as_uploaded(_UPLOAD_PREFIX.sub("", stem)), [])

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        return by_stem(self.images or self.images_nearby)

    @cached_property
    def _has_namesakes(self) -> bool:
        return any(len(images) > 1 for images in self._by_stem.values())

    @cached_property
    def _by_uploaded_stem(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = defaultdict(list)
        for stem, images in self._by_stem.items():
            index[_as_uploaded(re.sub(r"^[0-9a-f]{8}__", "", stem))] += images
        return index

    @cached_property
    def images_nearby(self) -> list[str]:
        """For a path that holds only labels: the photos beside it, in sibling folders, and in `images`."""
        parent = Path(self.root).parent
        folders = [Path(self.root), parent, *(_children(Path(self.root)) if self.is_file else ())]
        files = [str(file) for folder in [*folders, *_children(parent)] for file in _children(folder)]
        for base in (Path(self.root), parent, parent.parent):
            image_folders = [child for child in _children(base) if child.name.lower() in IMAGE_FOLDERS]
            files += [file for folder in image_folders for file in walk(str(folder))]
        images = [file for file in dict.fromkeys(files) if suffix_of(file) in IMAGE_SUFFIXES]
        shared = os.path.commonpath([self.root, *{folder_of(image) + os.sep for image in images}])
        masks, previews = find_companions(images, shared)
        not_photos = {*masks, *previews, *self.not_photos}
        return [image for image in images if image not in not_photos]

    @cached_property
    def _by_place(self) -> dict[tuple[str, str], list[str]]:
        places = defaultdict(list)
        for image in self.images:
            places[folder_of(image), stem_of(image)].append(image)
        return places

    def _closest(self, images: list[str], label_file: str, declared: str) -> str:
        if len(images) == 1:
            return images[0]
        declared_parts = native(declared).casefold().split(os.sep)
        words = _words(label_file) | set(declared_parts[:-1])
        subsets = subset_words(folder_of(label_file)) | subset_words(folder_of(native(declared)))
        names = {declared_parts[-1], os.path.basename(label_file).casefold().rpartition(".")[0]}

        def closeness(image: str) -> tuple[int, ...]:
            image_words = _words(folder_of(image))
            shared = len(image_words & words) + len(subset_words(folder_of(image)) & subsets)
            is_named = os.path.basename(image).casefold() in names
            return shared, is_named, not image_words.isdisjoint(IMAGE_FOLDERS), -len(image_words)

        best, second = sorted(images, key=closeness, reverse=True)[:2]
        if closeness(best) == closeness(second):
            raise LabelError(f"the labels fit both {best} and {second}; rename or remove one of them")
        return best


def path_in_url(url: str) -> str:
    """Label Studio serves local files as `/data/local-files/?d=PATH`; any other query is a signature."""
    path, _, query = url.partition("?")
    return unquote(query[2:].partition("&")[0] if query.startswith("d=") else path)


def _as_uploaded(stem: str) -> str:
    """What a web server makes of a file's name."""
    return re.sub(r"[^-\w.]", "", stem.strip().replace(" ", "_"))


def _words(path: str) -> set[str]:
    parts = path.casefold().split(os.sep)
    return {*parts, *words_of(parts[-1])}


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(child for child in folder.iterdir() if not _SKIPPED_FOLDERS.fullmatch(child.name))
    except OSError:  # a file, or somebody else's folder
        return []
