"""CVAT's XML, for images and for video, of a job, a task or a project."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from mdata.converters import video
from mdata.converters.folder import Folder
from mdata.converters.ignore_flags import is_set, says_ignore, without_ignore_flags
from mdata.converters.intake import Intake, Labels
from mdata.converters.paths import folder_of, native, split_named, stem_of, suffix_of, words_of
from mdata.converters.reading import LabelError, Reading, ReadOptions, class_name
from mdata.converters.repair import Place
from mdata.converters.source_keys import keep, kept
from mdata.converters.writing import Export, File
from mdata.converters.xml_files import number_in, pixels_text, read_xml, xml_bytes
from mdata.core.geometry import box_ring, ellipse_ring, rotated_ring
from mdata.core.images import IMAGE_SUFFIXES, MAX_PIXELS
from mdata.core.masks import mask_of_runs, outline_of_mask
from mdata.core.objects import IGNORE_LABEL, Floats, Outline, Shape
from mdata.core.sample import Mark

MAX_TRACKED_SHAPES = 2_000_000
_NUMBERS = {"box": ("xtl", "ytl", "xbr", "ybr"), "ellipse": ("cx", "cy", "rx", "ry")}
_CUBOID = [f"{axis}{corner}{face}" for face in "12" for corner in ("tl", "tr", "br", "bl") for axis in "xy"]
_MARK_KINDS = {"polyline": "linestrip", "points": "points", "skeleton": "points", "cuboid": "cuboid"}
_FRAME_NAME = re.compile(r"frame_(\d{6,9})")


class _Drawn(NamedTuple):
    """A shape's element, and what its track says. Between two key frames, it has moved towards the `next_element`."""

    element: Element
    name: str  # for messages
    track: Element | None = None
    next_element: Element | None = None
    progress: float = 0


@dataclass
class _Image:
    name: str
    subset: str
    size: tuple[float, float]
    frame: int | None = None  # in the video
    shapes: list[_Drawn] = field(default_factory=list)

    @property
    def path(self) -> str:
        name = self.name if suffix_of(self.name) in IMAGE_SUFFIXES else f"{self.name}.png"
        return f"{self.subset}/{name}" if self.subset else name


def read(folder: Folder, options: ReadOptions) -> Reading:
    intake = Intake(folder, options)
    classes: list[str] = []

    def read_file(file: str) -> str | None:
        root = read_xml(file, options.encoding)
        if root.tag != "annotations":
            return "is not a CVAT file"
        classes.extend(class_name(label.findtext("name")) for label in _declared_labels(root))
        _add_images(intake, file, root)
        if root.find(".//tag") is not None and options.missing_labels != "empty":
            intake.doubt_empty_images(file)
        return None

    intake.read_listings(folder.with_suffix(".xml"), read_file)
    reading = intake.finish(name for name in classes if name != IGNORE_LABEL)
    empty = sum(entry.sample.is_labelled and not entry.sample.objects for entry in reading.entries)
    if empty and options.missing_labels is None:
        reading.notes.append(
            f"Images with no shape, which train as background: {empty:,}. "
            "If the task is not finished, run `mdata restore` and import with --missing-labels unlabelled."
        )
    return reading


def _declared_labels(root: Element) -> list[Element]:
    """Those that objects can have: not the tags of whole images, nor lines, nor the joints of a skeleton."""
    labels = root.findall("meta/*/labels/label")
    return [label for label in labels if label.findtext("type", "").strip() not in ("tag", *_MARK_KINDS)]


def _add_images(intake: Intake, file: str, root: Element) -> None:
    images = [*_listed_images(root), *_tracked_frames(intake.folder, file, root)]
    file_split = split_named(words_of(stem_of(file)))
    clip = _video_of(intake.folder, file, root)
    if clip and not any(intake.folder.listed_image(file, image.path) for image in images):
        _add_frames(intake, file, root, clip, images)
        return
    usual_subset = root.findtext("meta/*/subset", "").strip()  # once, as a search passes every image
    for image in intake.options.reporter.track(images, "Reading CVAT"):
        tags = split_named([image.subset or usual_subset]) or file_split
        intake.add_listed(file, image.path, partial(_labels, image, intake.options), tags)


def _listed_images(root: Element) -> Iterator[_Image]:
    for element in root.findall("image"):
        if not (name := element.get("name")):
            raise LabelError(f"the image with the id {element.get('id')} has no name")
        size = _number(element, "width", 0), _number(element, "height", 0)
        frame = _FRAME_NAME.fullmatch(name.partition(".")[0])
        shapes = [_Drawn(shape, f"shape {number}") for number, shape in enumerate(element, 1)]
        yield _Image(name, element.get("subset", ""), size, int(frame[1]) if frame else None, shapes)


def _tracked_frames(folder: Folder, file: str, root: Element) -> list[_Image]:
    """The frames that tracks are on, and the task's other frames whose images are there."""
    frames: dict[tuple[str, int], _Image] = {}
    tasks = {task.findtext("id"): task for task in root.findall("meta//task")}
    meta = next(root.iterfind("meta"), Element("meta"))
    is_project = meta.find("project") is not None

    def frame_of(track: Element, number: int) -> _Image:
        subset = track.get("subset", "") if is_project else ""
        if (subset, number) not in frames:
            size = _video_size(tasks.get(track.get("task_id"), meta))
            frames[subset, number] = _Image(f"frame_{number:06d}", subset, size, number)
        return frames[subset, number]

    shape_count = 0
    for track in root.findall("track"):
        for number, drawn in _track_shapes(track, _frame_step(tasks.get(track.get("task_id"), meta))):
            frame_of(track, number).shapes.append(drawn)
            shape_count += 1
            if shape_count > MAX_TRACKED_SHAPES:
                raise LabelError(f"its tracks have more than {MAX_TRACKED_SHAPES:,} shapes; export it job by job")
    if root.find("image") is None and not is_project:
        task_frames = _task_frames(root)
        for image in folder.images:
            match = _FRAME_NAME.fullmatch(stem_of(image))
            if match and int(match[1]) in task_frames and folder.may_describe(file, image):
                frame_of(root, int(match[1]))
    return [frames[key] for key in sorted(frames)]


def _video_size(task: Element) -> tuple[float, float]:
    width, height = (task.findtext(f".//original_size/{side}") for side in ("width", "height"))
    return number_in(width, "<width>", 0), number_in(height, "<height>", 0)


def _task_frames(root: Element) -> range:
    first, last = (root.findtext(f"meta/*/{tag}") for tag in ("start_frame", "stop_frame"))
    stop = int(number_in(last, "<stop_frame>", -1)) + 1
    return range(int(number_in(first, "<start_frame>", 0)), stop, _frame_step(root))


def _frame_step(task: Element) -> int:
    step = re.search(r"step\s*=\s*([1-9]\d{0,8})", task.findtext(".//frame_filter") or "")
    return int(step[1]) if step else 1


def _track_shapes(track: Element, step: int) -> Iterator[tuple[int, _Drawn]]:
    """CVAT writes a track's shape on every frame. Other tools write the key frames, between which it moves evenly."""
    name = f"track {track.get('id')}"
    try:
        shapes = [(int(_number(shape, "frame")), shape) for shape in track if shape.tag != "attribute"]
    except LabelError as error:
        raise LabelError(f"{name}: {error}") from error
    shapes.sort(key=lambda frame_and_shape: frame_and_shape[0])
    for (start, shape), (stop, next_shape) in pairwise([*shapes, *shapes[-1:]]):
        if not is_set(shape.get("outside")):
            yield start, _Drawn(shape, name, track)
            for number in range(start + step, stop, step):
                yield number, _Drawn(shape, name, track, next_shape, (number - start) / (stop - start))


def _video_of(folder: Folder, file: str, root: Element) -> str | None:
    """The video beside the file that it names as its source; or the only one, where it names none."""
    source = os.path.basename(native(root.findtext("meta//source", "").strip()))
    files = [str(child) for child in Path(folder.root).iterdir()] if folder.is_file else folder.files
    clips = [clip for clip in files if suffix_of(clip) in video.VIDEO_SUFFIXES and clip.startswith(folder_of(file))]
    if source:
        clips = [clip for clip in clips if os.path.basename(clip) == source]
    return clips[0] if len(clips) == 1 and root.find("meta/project") is None else None


def _add_frames(intake: Intake, file: str, root: Element, clip: str, images: list[_Image]) -> None:
    size = _video_size(root)
    by_frame, task_frames = {image.frame: image for image in images}, _task_frames(root)
    last = max([*(frame or 0 for frame in by_frame), task_frames.stop - 1])
    damage_s: list[float] = []
    frames = zip(range(last + 1), video.read_frames(Path(clip), None, damage_s), strict=False)
    try:
        stored_in, name = video.frames_folder(Path(clip), intake.options), intake.folder.name_of(clip)
        for number, (time_s, pixels) in intake.options.reporter.track(frames, name, last + 1):
            if damage_s:
                raise video.VideoError(f"the video is damaged at {damage_s[0]:g} s, so later frames cannot be counted")
            if number in by_frame or number in task_frames:
                image = by_frame.pop(number, None) or _Image("", "", size)
                entry = video.frame_entry(Path(clip), name, time_s, pixels, stored_in)
                with intake.reading(file):
                    intake.add_frame(file, entry, _labels(image, intake.options))
    except video.VideoError as error:
        intake.reject(clip, str(error))
    if by_frame:
        intake.reject(file, f"{len(by_frame):,} of its frames, such as {min(by_frame, key=str)}, are not in {clip}")


def _number(element: Element, name: str, default: float | None = None) -> float:
    return number_in(element.get(name), f"`{name}`", default)


def _labels(image: _Image, options: ReadOptions, _header: object = None) -> Labels:
    labels = Labels(declared_size=image.size, confirms_empty=options.missing_labels != "unlabelled")
    groups: dict[tuple[str, str, bool], int] = {}  # to the row of the object
    image_tags = []
    for drawn in image.shapes:
        place = Place(name=drawn.name)
        element = drawn.element
        labelled = element if drawn.track is None else drawn.track  # which holds the label and the group
        written_label = labelled.get("label", "")
        if element.tag == "tag":
            image_tags.append(written_label)
            continue
        try:
            label = class_name(written_label) if written_label.strip() else IGNORE_LABEL
            keys = _keys(drawn)
            if element.tag in _MARK_KINDS:
                labels.marks.append(
                    Mark(label, _MARK_KINDS[element.tag], _points(drawn), attributes=keep("cvat", keys))
                )
                continue
            ignore = label == IGNORE_LABEL or says_ignore(keys)
            shape = _with_geometry(Shape(label, ignore=ignore, attributes=keep("cvat", keys)), drawn)
        except (LabelError, ValueError) as error:
            raise LabelError(place.describe(str(error))) from error
        if not written_label.strip():
            labels.repairs.append(f"{image.name}, {drawn.name}: a shape with no label is an ignore region")
        group = labelled.get("group_id", "0")
        row = len(labels.shapes)
        if group not in ("", "0") and element.tag in ("polygon", "mask") and shape.outline:
            row = groups.setdefault((label, group, ignore), row)
        if row < len(labels.shapes):
            labels.shapes[row] = labels.shapes[row]._replace(outline=labels.shapes[row].outline + shape.outline)
        else:
            labels.add(shape, Place(name=f"{image.name}, {drawn.name}"))
    labels.fields = keep("cvat", image_tags and {"tags": image_tags})
    return labels


def _keys(drawn: _Drawn) -> dict[str, Any]:
    listed = [*(() if drawn.track is None else drawn.track.findall("attribute")), *drawn.element.findall("attribute")]
    keys = {
        "attributes": {attribute.get("name", ""): (attribute.text or "").strip() for attribute in listed},
        "occluded": is_set(drawn.element.get("occluded")),
        "track_id": drawn.track is not None and drawn.track.get("id"),
    }
    return {key: value for key, value in keys.items() if value}


def _points(drawn: _Drawn) -> Floats:
    """A box or an ellipse is two points: its corners, or its centre and its radii."""
    points = _points_of(drawn.element)
    if drawn.next_element is None:
        return points
    next_points = _points_of(drawn.next_element)
    if next_points.shape != points.shape:
        raise LabelError("it has other points on its next key frame; export it from CVAT, which writes every frame")
    return points + drawn.progress * (next_points - points)


def _points_of(element: Element) -> Floats:
    if names := _CUBOID if element.tag == "cuboid" else _NUMBERS.get(element.tag):
        return np.reshape([_number(element, name) for name in names], (-1, 2))
    if element.tag == "skeleton":
        joints = [_points_of(joint) for joint in element.findall("points") if not is_set(joint.get("outside"))]
        return np.concatenate([np.empty((0, 2)), *joints])
    pairs = [pair.split(",") for pair in element.get("points", "").split(";") if pair.strip()]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        raise LabelError("`points` is not a list such as 1.5,2;3,4")
    points = np.array([[number_in(text, "a coordinate") for text in pair] for pair in pairs])
    if abs(points).max() >= 2e5:
        raise LabelError("a point is far outside the image")
    return points


def _with_geometry(shape: Shape, drawn: _Drawn) -> Shape:
    kind = drawn.element.tag
    if kind not in ("box", "ellipse", "polygon", "mask"):
        raise LabelError(f"the shape type <{kind}> is unknown")
    if kind == "mask":
        return shape._replace(box_xyxy=(0, 0, 0, 0), outline=_mask_outline(drawn.element))
    points, degrees = _points(drawn), _number(drawn.element, "rotation", 0)
    if kind == "polygon":
        return shape._replace(box_xyxy=(0, 0, 0, 0), outline=(points,) if len(points) >= 3 else ())
    if drawn.next_element is not None:
        turn = _number(drawn.next_element, "rotation", 0) - degrees
        degrees += drawn.progress * ((turn + 180) % 360 - 180)  # the shorter way round
    if kind == "box" and not degrees % 360:
        return shape._replace(box_xyxy=points.ravel().tolist())
    ring = box_ring(points.ravel().tolist()) if kind == "box" else ellipse_ring(points[0], points[1].tolist())
    return shape._replace(outline=(rotated_ring(ring, degrees),))


def _mask_outline(element: Element) -> Outline:
    """Its runs go along the rows of its box, and start with the background."""
    left, top, width, height = (int(_number(element, name)) for name in ("left", "top", "width", "height"))
    runs = np.array([number_in(run, "`rle`") for run in element.get("rle", "").split(",")], dtype=np.int64)
    if min(width, height, int(runs.min())) < 0 or width * height > MAX_PIXELS or runs.sum() != width * height:
        raise LabelError(f"its `rle` does not fill its {width}x{height} pixels")
    return outline_of_mask(mask_of_runs(runs).reshape(height, width), left, top)


def write(export: Export) -> Iterator[File]:
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    labels = SubElement(SubElement(SubElement(root, "meta"), "task"), "labels")
    for number, item in enumerate(export.items):
        sample, groups = item.sample, count(1)
        yield f"images/{item.image_name}", sample
        image = SubElement(root, "image", id=str(number), name=item.image_name)
        image.attrib |= {"width": str(sample.width), "height": str(sample.height)}
        image.attrib |= {"subset": item.split} if item.split else {}
        for shape in sample.objects or ():
            _write_shape(image, shape, groups, export.boxes_only)
        for mark in sample.marks:
            kind = "polyline" if mark.kind in ("line", "linestrip") else "points"
            _write_element(image, kind, mark.label, kept("cvat", mark.attributes) or {}, points=_text(mark.points))
        for label in (kept("cvat", sample.fields) or {}).get("tags", ()):
            SubElement(image, "tag", label=label)
    _declare_labels(labels, list(export.classes), root.findall("image/*"))
    yield "annotations.xml", b'<?xml version="1.0" encoding="utf-8"?>\n' + xml_bytes(root)


def _declare_labels(labels: Element, classes: list[str], elements: list[Element]) -> None:
    """A label that only marks or tags have is declared for their kind of shape, and so comes back as no class."""
    elements_of: dict[str, list[Element]] = {name: [] for name in classes}
    for element in elements:
        elements_of.setdefault(element.attrib["label"], []).append(element)
    for name, labelled in elements_of.items():
        kinds = {element.tag for element in labelled}
        label = SubElement(labels, "label")
        SubElement(label, "name").text = name
        SubElement(label, "type").text = "any" if name in (*classes, IGNORE_LABEL) or len(kinds) > 1 else kinds.pop()
        attributes = SubElement(label, "attributes")
        for attribute in dict.fromkeys(attribute.attrib["name"] for element in labelled for attribute in element):
            declared = SubElement(attributes, "attribute")
            for tag, text in {"name": attribute, "mutable": "False", "input_type": "text", "values": ""}.items():
                SubElement(declared, tag).text = text


def _write_shape(image: Element, shape: Shape, groups: Iterator[int], boxes_only: bool) -> None:
    keys = kept("cvat", shape.attributes) or {}
    if not shape.ignore:
        keys = without_ignore_flags(keys)
    elif shape.label != IGNORE_LABEL and not says_ignore(keys):
        keys["attributes"] = keys.get("attributes", {}) | {"ignore": "true"}
    if boxes_only or not shape.outline:
        edges = dict(zip(_NUMBERS["box"], map(pixels_text, shape.box_xyxy), strict=True))
        _write_element(image, "box", shape.label, keys, **edges)
        return
    group = {"group_id": str(next(groups))} if len(shape.outline) > 1 else {}
    for ring in shape.outline:
        _write_element(image, "polygon", shape.label, keys, points=_text(ring), **group)


def _write_element(image: Element, kind: str, label: str, keys: Mapping[str, Any], **geometry: str) -> None:
    occluded = "1" if keys.get("occluded") else "0"
    element = SubElement(image, kind, {"label": label, "occluded": occluded, **geometry, "z_order": "0"})
    for name, value in keys.get("attributes", {}).items():
        SubElement(element, "attribute", name=name).text = value


def _text(points: Floats) -> str:
    return ";".join(f"{pixels_text(x)},{pixels_text(y)}" for x, y in points.tolist())
