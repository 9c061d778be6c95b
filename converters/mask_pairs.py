"""Which files of a set are its masks, and the photo of each."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from mdata.converters.companions import MASK_SUFFIXES, Companions, are_blank, holds_masks, subject_of
from mdata.converters.folder import Folder
from mdata.converters.intake import Intake
from mdata.converters.paths import folder_of, stem_of, suffix_of, words_of
from mdata.converters.reading import LabelError

_COLOURED_WORD = r"colou?r(ed)?|pseudo|vis"
_COLOURED_ENDING = re.compile(rf"[_.-]({_COLOURED_WORD})$")
_COLOURED_COPY = re.compile(rf"([_.-]({_COLOURED_WORD}|rgb)|masks_human)[./\\]", re.IGNORECASE)
_ANY_PHOTO_STEMS = ("image", "img", "photo")


def find_masks(folder: Folder) -> list[str]:
    """Those that any import knows for masks. Where their names gave none away, those that look like masks."""
    if not folder.companions.masks:
        folder.companions = _with_labelme_exports(folder.companions.previews)
    if not folder.companions.masks:
        previews = {*folder.companions.previews}
        groups = defaultdict(list)  # files that are named alike, and so are all masks or all photos
        for file in folder.with_suffix(*MASK_SUFFIXES):
            if file not in previews:
                last_word = words_of(stem_of(file))[-1]
                groups[folder_of(file), suffix_of(file), last_word if last_word.isalpha() else ""].append(file)
        masks = [file for files in groups.values() if holds_masks(files) for file in files]
        if masks:
            masks += [file for files in groups.values() if are_blank(files) for file in files]
            folder.companions = Companions(sorted({*masks}), folder.companions.previews)
    return folder.companions.masks


def _with_labelme_exports(previews: list[str]) -> Companions:
    """`7_json/img.png` and `label.png` are by-products to the other readers, and here a photo and its mask."""
    masks = [file for file in previews if os.path.basename(file) == "label.png"]
    pairs = {*masks, *(os.path.join(folder_of(mask), "img.png") for mask in masks)}
    return Companions(masks, [file for file in previews if file not in pairs])


def masks_by_photo(intake: Intake) -> tuple[dict[str, list[str]], dict[str, str]]:
    """And what the names of masks add to their photos', such as `coal` for `7_coal.png`."""
    folder = intake.folder
    photos = folder.images or folder.images_nearby
    stems_by_subject = {subject_of(photo): stem_of(photo) for photo in photos}
    masks_by_folder = defaultdict(list)
    for mask in folder.companions.masks:
        masks_by_folder[folder_of(mask)].append(mask)
    photo_stems, endings = {}, {}
    for masks in masks_by_folder.values():
        for mask, photo_stem, ending in _photo_stems(masks, stems_by_subject):
            photo_stems[mask], endings[mask] = photo_stem, ending
    folder.described_stems = photo_stems
    masks_of = defaultdict(list)
    for mask in folder.companions.masks:
        with intake.reading(mask):
            if not (photo := folder.image_of(mask, f"{photo_stems.get(mask, '')}.*")):
                raise LabelError("no photo of this mask's name is beside it, nor in a folder nearby")
            masks_of[photo].append(mask)
    return _without_coloured_copies(intake, masks_of), endings


def _photo_stems(masks: Sequence[str], stems_by_subject: Mapping[str, str]) -> Iterator[tuple[str, str, str]]:
    """For the masks of one folder: each that names a photo, that photo's stem, and the rest of the mask's name.

    A name that only starts like a photo's counts where none in the folder is the same: `7_2.jpg` may be gone.
    """
    subjects = {mask: subject_of(_COLOURED_ENDING.sub("", stem_of(mask)) + ".png") for mask in masks}
    if same := [mask for mask in masks if subjects[mask] in stems_by_subject]:
        yield from ((mask, stems_by_subject[subjects[mask]], "") for mask in same)
        return
    photo_folder = os.path.basename(folder_of(folder_of(masks[0]))).casefold()  # `7` of `7/masks/a.png`
    for mask in masks:
        subject = subjects[mask]
        ends = [gap.start() for gap in re.finditer(r"[\W_]", subject) if subject[: gap.start()] in stems_by_subject]
        if ends:
            yield mask, stems_by_subject[subject[: ends[-1]]], _as_written(subject[ends[-1] + 1 :], mask)
        elif photo_folder in stems_by_subject:
            yield mask, stems_by_subject[photo_folder], _as_written(subject, mask)
        elif len(masks) == 1 and (stem := next((stem for stem in _ANY_PHOTO_STEMS if stem in stems_by_subject), None)):
            yield mask, stem, ""  # `7/image.png` and `7/mask.png`


def _as_written(words: str, file: str) -> str:
    """In the letter case of the file's name."""
    return [words, *re.findall(re.escape(words), os.path.basename(file).rpartition(".")[0], re.IGNORECASE)][-1]


def _without_coloured_copies(intake: Intake, masks_of: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Many sets have each mask a second time, in colours for people to look at."""
    kept = {
        photo: [mask for mask in masks if not _COLOURED_COPY.search(intake.folder.name_of(mask))] or masks
        for photo, masks in masks_of.items()
    }
    if copies := [mask for photo, masks in masks_of.items() for mask in masks if mask not in kept[photo]]:
        example = intake.folder.name_of(copies[0])
        intake.notes.append(f"Coloured copies of masks, which were skipped: {len(copies):,}, such as {example}.")
    return kept
