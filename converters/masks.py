"""Masks: an image for each photo, whose pixels hold a class or an instance."""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
from PIL import Image

from mdata.converters.folder import Folder
from mdata.converters.intake import Intake, Labels
from mdata.converters.mask_legend import VOID, Legend, describe, name_values, read_legend, voc_colour
from mdata.converters.mask_pairs import find_masks, masks_by_photo
from mdata.converters.mask_patches import WHITE, Mask, Region, Value
from mdata.converters.paths import are_alternatives, folder_of, stem_of, subset_words, words_of
from mdata.converters.reading import LabelError, Reading, ReadOptions, class_name
from mdata.converters.repair import MAX_POINTS, Place
from mdata.converters.writing import Export, File, outline_or_box
from mdata.core.errors import MdataError
from mdata.core.geometry import areas_px2, ring_areas
from mdata.core.images import Header, ImageError, read_header
from mdata.core.masks import fill_outline
from mdata.core.objects import IGNORE_LABEL, NO_OBJECTS, Ring, Shape
from mdata.core.parallel import map_threads
from mdata.core.sample import Sample

UNNAMED_CLASS = "object"
_INSTANCE_WORD = re.compile(r"segmentationobject\w*|instances?|inst|instanceids|pedmasks")
_SINGLE_PATCH_SHARE = 0.7  # of instances; the others are cut in two by what lies on them
_ON_WHITE_SHARE = 0.7  # of masks; in the others, objects may cover much of the frame
_BORDER_PX = 8  # VOC draws a void line about this wide around each object
_PALETTE = b"".join(voc_colour(number).to_bytes(3) for number in range(256))


class _Traced(NamedTuple):
    """A mask, or a class mask together with its instance mask."""

    file: str
    photo: str
    header: Header
    size: tuple[int, int]
    regions: list[Region]
    repairs: list[str]
    is_deep: bool
    has_zero: bool
    has_white_frame: bool
    holds_instances: bool  # by its name, with no class mask beside it


def read(folder: Folder, options: ReadOptions) -> Reading:
    if not find_masks(folder):
        if gifs := folder.with_suffix(".gif"):
            raise MdataError(f"GIF files such as {gifs[0]} are not read. If they are the masks, save them as PNG.")
        return Reading([])
    intake = Intake(folder, options)
    parents = () if folder.images else Path(folder.root, "*").parents[:3]  # where the path names the masks alone
    nearby = [str(file) for parent in parents for file in parent.glob("*.*")]
    legend = read_legend(folder.files + nearby, options.encoding)
    masks_of, endings = masks_by_photo(intake)
    traced = _trace_all(intake, masks_of, legend)
    if not legend.says_values and (inverted := _as_black_on_white(intake, traced, masks_of)):
        traced = inverted
        intake.notes.append(
            "Black was taken as the object, since white surrounds it. "
            "If white is, add a classes.txt with two lines: `background`, and the class's name."
        )
    splits = intake.image_sets("Segmentation")
    classes = _add(intake, traced, endings, legend, splits)
    intake.add_remaining(splits=splits)
    return intake.finish(classes, took_masks=True)


def _trace_all(
    intake: Intake, masks_of: Mapping[str, list[str]], legend: Legend, *, invert: bool = False
) -> list[_Traced]:
    traced = []
    outcomes = map_threads(partial(_trace, folder=intake.folder, legend=legend, invert=invert), masks_of.items())
    tracked = intake.options.reporter.track(outcomes, "Reading masks", len(masks_of))
    for photo, outcome in zip(masks_of, tracked, strict=True):
        if isinstance(outcome, MdataError):
            intake.leave_out(photo)
            with intake.reading(masks_of[photo][0]):
                raise outcome
        else:
            traced += outcome
    return traced


def _as_black_on_white(intake: Intake, traced: list[_Traced], masks_of: Mapping[str, list[str]]) -> list[_Traced]:
    """The masks with black as the object, if they are drawn so; else none.

    Where black lines part white rocks, the frame is white too, but white has far more patches than black.
    """
    values = {region.value for mask in traced for region in mask.regions if region.value and region.value.colour != 0}
    if not values or not all(value.is_white for value in values) or not _lie_on_white(traced):
        return []
    inverted = _trace_all(intake, {mask.photo: masks_of[mask.photo] for mask in traced}, Legend(), invert=True)
    white_patches = sum(len(region.outline) for mask in traced for region in mask.regions if region.value in values)
    black_patches = sum(len(region.outline) for mask in inverted for region in mask.regions)
    return inverted if black_patches and white_patches <= len(traced) + 2 * black_patches else []


def _lie_on_white(traced: list[_Traced]) -> bool:
    """No mask is all black, as an empty one would be, and most have a white frame."""
    has_white = all(any(region.value and region.value.is_white for region in mask.regions) for mask in traced)
    return has_white and sum(mask.has_white_frame for mask in traced) >= _ON_WHITE_SHARE * len(traced)


def _trace(
    photo_and_masks: tuple[str, list[str]], folder: Folder, legend: Legend, invert: bool
) -> list[_Traced] | MdataError:
    photo, files = photo_and_masks
    instance_files = [file for file in files if _names_instances(file, folder)]
    class_files = [file for file in files if file not in instance_files]
    traced = []
    try:
        header = read_header(photo)
        for file in class_files or instance_files:
            mask = Mask(file)
            if invert:
                mask.invert()
            if class_files and instance_files:
                regions = Mask(instance_files[0]).instances(mask)
            else:
                regions = mask.regions(with_zero=legend.has_class_at_zero)
            traced.append(
                _Traced(
                    file,
                    photo,
                    header,
                    mask.size,
                    regions,
                    mask.repairs,
                    is_deep=mask.is_deep,
                    has_zero=not mask.codes.all(),
                    has_white_frame=mask.has_white_frame(),
                    holds_instances=not class_files,
                )
            )
    except (LabelError, ImageError) as error:
        return error
    return traced


def _names_instances(mask: str, folder: Folder) -> bool:
    root = folder.root if folder.images else folder_of(folder.root)  # a path of masks alone counts with its name
    return any(map(_INSTANCE_WORD.fullmatch, words_of(mask[len(root) :])))


def _add(
    intake: Intake,
    traced: list[_Traced],
    endings: Mapping[str, str],
    legend: Legend,
    splits: Mapping[str, tuple[str, ...]],
) -> list[str]:
    """Returns the classes."""
    if not traced:
        return []
    traced, legend = _with_one_meaning(intake, _without_white_background(intake, traced, legend), endings, legend)
    names = name_values([[region.value for region in mask.regions if region.value] for mask in traced], legend)
    ranks: dict[Value | None, int] = {value: rank for rank, value in enumerate(names)}
    for mask in traced:
        mask.regions.sort(key=lambda region: -1 if region.is_instance else ranks.get(region.value, 0))
        with intake.reading(mask.file):
            try:
                labels = _labels(mask, names, legend)
                intake.add(mask.file, mask.photo, labels, mask.header, splits.get(stem_of(mask.photo), ()))
            except LabelError:
                intake.leave_out(mask.photo)
                raise
    if any(names.values()) and not legend.file:
        intake.notes.append("No file names the classes, so they are named by value. See `mdata classes rename`.")
    if legend.has_class_at_zero:
        zero = legend.by_colour.get(0) or legend.by_number[0]
        intake.notes.append(f"The masks' 0 is the class {zero}. If that is the background, see `mdata classes drop`.")
    return legend.classes or [name for name in names.values() if name and name != IGNORE_LABEL]


def _without_white_background(intake: Intake, traced: list[_Traced], legend: Legend) -> list[_Traced]:
    values = {region.value for mask in traced for region in mask.regions if region.value}
    # Among shades of grey, 255 may as well be a class, and among classes that count from 1 it is void.
    is_grey_on_white = _lie_on_white(traced) and 3 < min((value.number or 0 for value in values), default=0) < VOID
    white = Value(VOID, None) if is_grey_on_white else Value(None, WHITE)
    if legend.file or any(mask.has_zero or white not in (region.value for region in mask.regions) for mask in traced):
        return traced
    intake.notes.append("White was taken as the background, as every mask has it and none has black.")
    return [mask._replace(regions=[region for region in mask.regions if region.value != white]) for mask in traced]


def _with_one_meaning(
    intake: Intake, traced: list[_Traced], endings: Mapping[str, str], legend: Legend
) -> tuple[list[_Traced], Legend]:
    """One mask for each photo, whose regions are instances or else have a class's value."""
    is_black_and_white = all(len(mask.regions) <= 1 for mask in traced)
    meaning = _meaning_of_endings(traced, endings) if is_black_and_white else None
    if meaning and (intake.options.mask_values or meaning) == "instances":
        intake.notes.append("Each mask file was taken as one object (or use --mask-values classes).")
        return _joined_by_photo(list(map(_as_instances, traced))), legend
    if meaning:
        intake.notes.append("The endings of the masks' names were taken as classes (or use --mask-values instances).")
        return _with_file_classes(traced, {mask.file: class_name(endings[mask.file]) for mask in traced})
    if _are_instances(intake, traced, legend):
        return list(map(_as_instances, traced)), legend
    if is_black_and_white and (folder_classes := _folder_classes(traced)):
        return _with_file_classes(traced, {mask.file: folder_classes[folder_of(mask.file)] for mask in traced})
    return traced, legend


def _meaning_of_endings(traced: list[_Traced], endings: Mapping[str, str]) -> Literal["classes", "instances"] | None:
    """`7_coal.png` and `7_gangue.png` are classes. `7_1.png` and `7_2.png` are instances, if each is one patch."""
    written = {endings.get(mask.file, "") for mask in traced}
    if "" in written or len(written) < 2:
        return None
    if not any(re.search(r"\d", ending) for ending in written):
        return "classes"
    if len({mask.photo for mask in traced}) == len(traced):
        return None
    return "instances" if _are_single_patches(traced) else "classes"


def _are_single_patches(traced: list[_Traced]) -> bool:
    patch_counts = [len(region.outline) for mask in traced for region in mask.regions]
    return patch_counts.count(1) >= _SINGLE_PATCH_SHARE * len(patch_counts)


def _are_instances(intake: Intake, traced: list[_Traced], legend: Legend) -> bool:
    """Whether the values number objects: then nearly each is one patch, and they are many or count up to the last."""
    if any(region.is_instance for mask in traced for region in mask.regions):
        return False
    if intake.options.mask_values:
        return intake.options.mask_values == "instances"
    may_be_instances = len(legend.classes) <= 1 and _are_single_patches(traced)
    if (may_be_instances and _values_count_objects(traced)) or all(mask.holds_instances for mask in traced):
        intake.notes.append("Each mask value was taken as one object (or use --mask-values classes).")
        return True
    intake.notes.append("Mask values were taken as classes, and patches as objects (or use --mask-values instances).")
    return False


def _values_count_objects(traced: list[_Traced]) -> bool:
    values_per_mask = {len(mask.regions) for mask in traced} - {0}
    most = max(values_per_mask, default=0)
    distinct_values = {region.value for mask in traced for region in mask.regions}
    are_many = most >= 8 or len(distinct_values) > 32 or any(mask.is_deep for mask in traced)
    have_no_gaps = all(
        [region.value and region.value.number for region in mask.regions] == [*range(1, len(mask.regions) + 1)]
        for mask in traced
    )
    return (most > 1 and are_many) or (most > 2 and have_no_gaps and len(values_per_mask) > 1)


def _as_instances(mask: _Traced) -> _Traced:
    """A palette's last entry is still void, and its first the background."""
    regions = [
        region if region.value == Value(VOID, voc_colour(VOID)) else Region(None, region.outline, is_instance=True)
        for region in mask.regions
        if region.value and region.value.number != 0 and region.value.colour != 0
    ]
    return mask._replace(regions=regions)


def _folder_classes(traced: Sequence[_Traced]) -> dict[str, str]:
    """The class of each folder, where photos have a black and white mask for each, as in `masks/coal/a.png`."""
    if len({mask.photo for mask in traced}) == len(traced):
        return {}
    folders = {folder_of(mask.file): folder_of(mask.photo) for mask in traced}
    names = {
        folder: [name for name in folder.split(os.sep) if subset_words(name) - subset_words(photo_folder)]
        for folder, photo_folder in folders.items()
    }
    if not all(names.values()):
        return {}
    first, *others = {folder_names[-1] for folder_names in names.values()}
    if any(are_alternatives([first], [other]) for other in others):  # such as two people's masks
        return {}
    return {folder: class_name(folder_names[-1]) for folder, folder_names in names.items()}


def _with_file_classes(traced: list[_Traced], classes: Mapping[str, str]) -> tuple[list[_Traced], Legend]:
    """As if each photo had one mask, with a number for each file's class."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys(classes.values()), 1)}
    numbered = []
    for mask in traced:
        value = Value(numbers[classes[mask.file]], None)
        numbered.append(mask._replace(regions=[region._replace(value=value) for region in mask.regions]))
    return _joined_by_photo(numbered), Legend("the masks' paths", {number: name for name, number in numbers.items()})


def _joined_by_photo(traced: list[_Traced]) -> list[_Traced]:
    joined: dict[str, _Traced] = {}
    for mask in traced:
        first = joined.setdefault(mask.photo, mask._replace(regions=[]))
        first.regions.extend(mask.regions)
        if mask.size != first.size and sorted(first.size) == sorted(mask.header[:2]):
            joined[mask.photo] = mask._replace(regions=first.regions)  # so that the wrong size is the one checked
    return list(joined.values())


def _labels(mask: _Traced, names: Mapping[Value, str | None], legend: Legend) -> Labels:
    if sorted(mask.size) != sorted(mask.header[:2]):
        sizes = "the mask has the size {}x{}, but its photo is {}x{}".format(*mask.size, *mask.header[:2])
        raise LabelError(
            f"{sizes}; put back the photo that was labelled, or resize the mask with nearest-neighbour interpolation"
        )
    unnamed = legend.classes[0] if len(legend.classes) == 1 else UNNAMED_CLASS
    labels = Labels(declared_size=mask.size, repairs=list(mask.repairs))
    points = sum(len(ring) for region in mask.regions for ring in region.outline)
    if points > MAX_POINTS:
        labels.repairs.append("the outlines were simplified by up to a pixel, as they had too many points")
    for value, outline, is_instance in mask.regions:
        if value and value not in names:
            raise LabelError(f"the mask has the value {describe(value)}, which {legend.file} does not name")
        if (label := names[value] if value else unnamed) is None:
            continue
        rings = [ring for ring in outline if label != IGNORE_LABEL or not _is_border(ring)]
        if len(rings) < len(outline):
            labels.repairs.append("the void lines around objects were left out")
        if points > MAX_POINTS:
            rings = list(map(_simplified, rings))
        outlines = [tuple(rings)] if is_instance else [(ring,) for ring in rings]
        for object_outline in filter(None, outlines):
            labels.add(Shape(label, outline=object_outline, ignore=label == IGNORE_LABEL), Place())
    return labels


def _is_border(ring: Ring) -> bool:
    """Whether it is a thin line that fills little of its box. As an ignore region, it would cover the object."""
    area_px2 = ring_areas(ring, [len(ring)])[0]
    length_px = abs(np.diff(ring, axis=0)).sum() / 2
    return bool(area_px2 < _BORDER_PX * length_px and area_px2 < 0.7 * np.ptp(ring, axis=0).prod())


def _simplified(ring: Ring) -> Ring:
    corners = cv2.approxPolyDP(ring.astype(np.float32), 1.0, closed=True)[:, 0]
    return corners.astype(float) if len(corners) > 4 else ring


def write(export: Export) -> Iterator[File]:
    if len(export.classes) >= VOID:
        raise MdataError(f"A mask holds {VOID - 1} classes, and the project has {len(export.classes)}. Export as coco.")
    numbers = {name: number for number, name in enumerate(export.classes, 1)}
    for item in export.items:
        split = f"{item.split}/" if item.split else ""
        yield f"images/{split}{item.image_name}", item.sample
        yield f"masks/{split}{item.stem}.png", partial(_mask_file, item.sample, numbers, export.boxes_only)
        yield f"instances/{split}{item.stem}.png", partial(_mask_file, item.sample, None, export.boxes_only)
    lines = [f"{number} {name}\n" for name, number in numbers.items()]
    yield "classes.txt", "".join(["0 background\n", *lines]).encode()
    export.notes.append(f"Where objects overlap, the masks show the smaller. Ignore regions have the value {VOID}.")


def _mask_file(sample: Sample, class_numbers: Mapping[str, int] | None, boxes_only: bool) -> bytes:
    """A palette PNG of the classes, or without their numbers a 16-bit PNG of the instances."""
    objects = sample.objects or NO_OBJECTS
    pixels = np.zeros((sample.height, sample.width), np.uint16 if class_numbers is None else np.uint8)
    shapes = list(objects)
    for row in np.lexsort((-areas_px2(objects), ~objects.ignore)).tolist():
        shape = shapes[row]
        if class_numbers is None:
            value = 0 if shape.ignore else row + 1
        else:
            value = VOID if shape.ignore else class_numbers[shape.label]
        fill_outline(pixels, outline_or_box(shape, boxes_only), value)
    image, file = Image.fromarray(pixels), io.BytesIO()
    if class_numbers is not None:
        image.putpalette(_PALETTE)
    image.save(file, "PNG")
    return file.getvalue()
