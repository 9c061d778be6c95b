"""An image as labelme is to show it, and the image that its edited file makes."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from mdata.converters.source_keys import keep, kept
from mdata.core.geometry import box_ious
from mdata.core.objects import SOURCE_KEYS, Objects, Shape
from mdata.core.sample import Sample
from mdata.review.drafts import with_drafts

_ID, _CHECKED = "mdata_id", "checked"
_SAME_OBJECT = 0.3  # IoU, for a shape that came back without its id


def for_labelme(sample: Sample) -> Sample:
    """With its drafts in place, each shape with its id, and a box to tick for an image that needs no change."""
    shapes = [
        shape._replace(attributes=keep("labelme", [keys | {_ID: shape.id} for keys in _part_keys(shape) or [{}]]))
        for shape in with_drafts(sample, sample.drafts or ())
    ]
    file_keys = kept("labelme", sample.fields) or {}
    flags = {**(file_keys.get("flags") or {}), _CHECKED: False}
    fields = keep("labelme", file_keys | {"flags": flags})
    return replace(sample, objects=Objects.of(shapes), drafts=None, fields=fields)


def file_digest(sample: Sample) -> str:
    """Of a sample as it was read from its file: its labels and its flags."""
    flags = (kept("labelme", sample.fields) or {}).get("flags") or {}
    return sample.labels_digest() + msgspec.json.encode(flags, order="sorted").decode()


def from_labelme(stored: Sample, returned: Sample) -> Sample:
    """`stored` with the file's objects, which get the ids and attributes of those that they came from."""
    unpaired = {shape.id: shape for shape in with_drafts(stored, stored.drafts or ())}
    incoming = list(returned.objects or ())
    ids = [str((_part_keys(shape) or [{}])[0].get(_ID)) for shape in incoming]
    originals = [unpaired.pop(id_, None) for id_ in ids]  # of two with one id, as after a paste, the first keeps it
    shapes = []
    for new, old in zip(incoming, originals, strict=True):
        old = old or _take_overlapping(new, unpaired)
        part_keys = [{key: value for key, value in keys.items() if key != _ID} for keys in _part_keys(new)]
        attributes = {key: value for key, value in (old.attributes if old else {}).items() if key != SOURCE_KEYS}
        attributes |= keep("labelme", any(part_keys) and part_keys)
        shapes.append(new._replace(id=old.id if old else "", score=old.score if old else None, attributes=attributes))
    file_keys = kept("labelme", returned.fields) or {}
    if flags := {name: value for name, value in (file_keys.pop("flags", None) or {}).items() if name != _CHECKED}:
        file_keys["flags"] = flags
    fields = dict(stored.fields)
    if kept("labelme", fields):
        del fields[SOURCE_KEYS]
    fields |= keep("labelme", file_keys)
    objects = Objects.of(shapes).with_ids(stored.id + returned.labels_digest())
    return replace(stored, objects=objects, marks=returned.marks, drafts=None, fields=fields)


def _take_overlapping(shape: Shape, unpaired: dict[str, Shape]) -> Shape | None:
    if not unpaired:
        return None
    ious = box_ious(np.array([shape.box_xyxy]), np.array([other.box_xyxy for other in unpaired.values()]))[0]
    return unpaired.pop(list(unpaired)[ious.argmax()]) if ious.max() > _SAME_OBJECT else None


def _part_keys(shape: Shape) -> list[dict[str, Any]]:
    """labelme's other keys, for each of the shapes that make the object."""
    return kept("labelme", shape.attributes) or []
