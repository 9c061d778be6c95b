"""What the names of files and folders say.

Paths are plain strings here and in `folder`: with 60,000 files, pathlib would cost more than reading them.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile

from mdata.core.images import IMAGE_SUFFIXES

IMAGE_FOLDERS = ("images", "jpegimages")
_SPLIT_NAME = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:\d{4})?", re.IGNORECASE)
# Words that say what kind of file a folder holds, and not which part of the set.
_KIND_WORD = re.compile(
    r"(jpeg|png|ped)?(image|img|pic|picture|photo|frame|jpe?g|png|rgb|raw|label|labeltxt|annotation|annot|anno|ann"
    r"|xml|json|txt|mask|gt|gtfine|groundtruth|leftimg8bit|instance|output|data|dataset|dir|yolo|voc|coco|labelme|default)s?"
    r"|segmentation\w*|图片|图像|照片|原图|标注|标签|"
)


def suffix_of(path: str) -> str:
    return "." + path.rpartition(".")[2].lower()


def stem_of(path: str) -> str:
    """The name that an image and its label file share: `x` for `x.JPG`, `x.json` and `x.png.json`."""
    stem = path.rpartition(os.sep)[2].rpartition(".")[0]
    return (stem.rpartition(".")[0] if "." in stem and suffix_of(stem) in IMAGE_SUFFIXES else stem).casefold()


def folder_of(path: str) -> str:
    """With no separator at its end. Add one before the system sees it: `E:` is not the top of that drive."""
    return path.rpartition(os.sep)[0]


def native(declared: str) -> str:
    """A path that was written on any computer, with this one's separator."""
    return declared.replace("\\", "/").replace("/", os.sep)


def by_stem(files: Iterable[str]) -> dict[str, list[str]]:
    index = defaultdict(list)
    for file in files:
        index[stem_of(file)].append(file)
    return dict(index)


def words_of(text: str) -> list[str]:
    return re.split(r"[\W_]+", text.casefold())


def split_named(words: Iterable[str]) -> tuple[str, ...]:
    """The split tag that the last such word of `words` names, if any does."""
    return tuple(match[1].lower() for word in words if (match := _SPLIT_NAME.fullmatch(word)))[-1:]


@lru_cache(maxsize=4096)
def subset_words(folder: str) -> frozenset[str]:
    """The words that may name a part of a set, such as a camera or a split: `cam1` and `val` in `cam1/labels/valid`."""
    folder = re.sub(r"(?i)ground[ _-]truth", "gt", folder)
    words = (word for word in words_of(folder) if not _KIND_WORD.fullmatch(word))
    return frozenset((*split_named([word]), word)[0] for word in words)


@lru_cache(maxsize=4096)
def words_apart(first_folder: str, second_folder: str) -> tuple[frozenset[str], frozenset[str]]:
    """The subset words of each, from where the two paths part. A folder above both may be called `cam1` too."""
    first, second = first_folder.split(os.sep), second_folder.split(os.sep)
    shared = sum(takewhile(bool, map(str.__eq__, first, second, strict=False)))
    return subset_words(os.sep.join(first[shared:])), subset_words(os.sep.join(second[shared:]))


def are_alternatives(first_words: Iterable[str], second_words: Iterable[str]) -> bool:
    """Whether two sets of words, with none in common, name two of a series: `cam1` and `cam2`, `train` and `val`."""

    def series(words: Iterable[str]) -> set[str]:
        return {"train" if split_named([word]) else re.sub(r"\d+|^[a-z]$", "0", word) for word in words}

    return not series(first_words).isdisjoint(series(second_words))
