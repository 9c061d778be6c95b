"""The masks and previews that lie among a set's photos. Each is known by a photo of its name."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mdata.converters.paths import IMAGE_FOLDERS, by_stem, folder_of, stem_of, suffix_of, words_of
from mdata.core.images import ImageError, Pixels, load_image

MASK_SUFFIXES = (".png", ".tif", ".tiff", ".bmp")
_MASK_WORD = r"masks?|labels?|annotations?|annot|anno?|gt|gtfine|groundtruths?|truth|segs?|segmaps?|segmentations?"
_MASK_WORD += r"|instances?|inst|semantic|labelids|instanceids|掩码|掩膜|标注|标签"
_PREVIEW_WORD = r"visuali[sz]ations?|visuali[sz]ed|viz|previews?|overlays?|thumbnails?|thumbs"
_VOC_MASKS = re.compile(r"segmentation(class|object)\w*")
_MASK_FOLDER = re.compile(rf"{_MASK_WORD}|\w+masks|{_VOC_MASKS.pattern}")
_PREVIEW_FOLDER = re.compile(rf"\w*visuali[sz]ation|{_PREVIEW_WORD}")
_MASK_ENDING = re.compile(rf"([_.-]({_MASK_WORD}))+$")
_PREVIEW_ENDING = re.compile(rf"([_.-]({_MASK_WORD}))*[_.-]({_PREVIEW_WORD})$")
_KIND = rf"{_MASK_WORD}|image|img|photo|rgb|raw|orig|original|leftimg8bit"
_KIND_AFFIX = re.compile(rf"^({_KIND})([_.-]|(?=\d))|([_.-]({_KIND}))+$")
# What `labelme_export_json` and a training run of Ultralytics leave behind.
_TOOL_OUTPUT = re.compile(r"(_json[/\\](img|label|label_viz)\.png|[/\\](train|val)_batch\d+(_labels|_pred)?\.jpg)$")
_FILES_TO_LOOK_AT = 3  # in a folder whose name says nothing
_EDGE_SHARE = 0.1  # of pixels that differ from the next; in a photo, most do


class Companions(NamedTuple):
    masks: list[str]
    previews: list[str]


def subject_of(image: str) -> str:
    """What a photo and its mask share: `7` for `7.jpg`, `image_7.jpg`, `7_mask.png` and `mask7.png`."""
    return _KIND_AFFIX.sub("", stem_of(image)) or stem_of(image)


def find_companions(images: Sequence[str], root: str) -> Companions:
    folders = defaultdict(list)
    for image in images:
        folders[folder_of(image)].append(image)
    words = {folder: words_of(folder[len(root) :]) for folder in folders}
    preview_folders = {folder for folder in folders if any(map(_PREVIEW_FOLDER.fullmatch, words[folder]))}
    mask_folders = {folder for folder in folders if _names_masks(folder[len(root) :])} - preview_folders
    photos = by_stem(image for folder in folders.keys() - mask_folders - preview_folders for image in folders[folder])
    companions = Companions([], [])
    subjects = cache(lambda: {subject_of(files[0]): files[0] for stem, files in photos.items() if stem[:4] != "mask"})
    for folder, files in folders.items():
        if folder in preview_folders:
            companions.previews.extend(file for file in files if _PREVIEW_ENDING.sub("", stem_of(file)) in photos)
        elif folder in mask_folders:
            companions.masks.extend(_masks_in_mask_folder(files, words[folder], subjects()))
        else:
            companions.masks.extend(_masks_by_their_pixels(files, photos))
    for stem, files in photos.items():
        if stem.startswith("mask") and subject_of(files[0]) in subjects():
            companions.masks.extend(file for file in files if suffix_of(file) in MASK_SUFFIXES)
        if stem[-1:].isdigit() and "_batch" not in stem:
            continue  # as most names do, and none of those below
        if _TOOL_OUTPUT.search(files[0]) or _has_photo(stem, _PREVIEW_ENDING, photos):
            companions.previews.extend(files)
        elif _has_photo(stem, _MASK_ENDING, photos):
            companions.masks.extend(file for file in files if suffix_of(file) in MASK_SUFFIXES)
    return Companions(sorted({*companions.masks}), sorted({*companions.previews}))


def _names_masks(folder: str) -> bool:
    """By the last word that says either: `labels/images` holds photos, and `images/masks` holds masks."""
    for word in reversed(words_of(folder)):
        if word in IMAGE_FOLDERS or _MASK_FOLDER.fullmatch(word):
            return word not in IMAGE_FOLDERS
    return False


def _has_photo(stem: str, ending: re.Pattern[str], photos: Mapping[str, list[str]]) -> bool:
    match = ending.search(stem)
    return match is not None and stem[: match.start()] in photos


def _masks_in_mask_folder(files: list[str], words: list[str], photo_by_subject: Mapping[str, str]) -> list[str]:
    """A mask whose photo is gone is still a mask, so the folder is judged as a whole."""
    if any(map(_VOC_MASKS.fullmatch, words)):
        return files
    photo = next(filter(None, (photo_by_subject.get(subject_of(file)) for file in files)), None)
    lossless = [file for file in files if suffix_of(file) in MASK_SUFFIXES]
    if photo is None:
        with_ending = [file for file in lossless if subject_of(file).rpartition("_")[0] in photo_by_subject]  # `7_L`
        return lossless if holds_masks(with_ending) else []
    # `mask/1.jpg` beside `no_mask/1.jpg` shows a face.
    if {"mask", "masks"} & {*words} and {*photo.casefold().split(os.sep)} & {*IMAGE_FOLDERS}:
        return files
    return lossless


def _masks_by_their_pixels(files: list[str], photos: Mapping[str, list[str]]) -> list[str]:
    """`a.png` is the mask of `a.jpg`, or of `images/a.png`, if it and its neighbours look like masks."""

    def has_likelier_photo(file: str) -> bool:
        return any(_photo_rank(photo) > _photo_rank(file) for photo in photos[stem_of(file)] if photo != file)

    suspects = [file for file in files if file[-4:].lower() in (".png", ".tif", "tiff") and has_likelier_photo(file)]
    return suspects if holds_masks(suspects) or are_blank(suspects) else []


def holds_masks(files: Sequence[str]) -> bool:
    return any(map(looks_like_mask, _largest(files)))


def are_blank(files: Sequence[str]) -> bool:
    return all(pixels is not None and not pixels.any() for pixels in map(_pixels_or_none, _largest(files)))


def _largest(files: Sequence[str]) -> list[str]:
    """A few to judge the rest by. The small ones may be blank masks, which show nothing."""
    return sorted(filter(os.path.isfile, files[:100]), key=os.path.getsize)[-_FILES_TO_LOOK_AT:]


def _photo_rank(image: str) -> tuple[bool, bool]:
    return suffix_of(image) not in MASK_SUFFIXES, not {*image.casefold().split(os.sep)}.isdisjoint(IMAGE_FOLDERS)


def looks_like_mask(image: str) -> bool:
    """Patches of flat colour on black."""
    if (pixels := _pixels_or_none(image)) is None:
        return False
    changes = (pixels[:, 1:] != pixels[:, :-1]).any(axis=2)
    if not changes.any() or pixels.any(axis=2).all():
        return False
    return bool(changes.mean() < _EDGE_SHARE)


def _pixels_or_none(image: str) -> Pixels | None:
    try:
        return load_image(Path(image))
    except ImageError:
        return None
