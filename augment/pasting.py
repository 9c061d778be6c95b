"""Where an object of one photo, the donor, lies in a copy of another, and the labels that follow from that."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import shapely

from mdata.augment.geometry import MIN_IN_FRAME
from mdata.core.geometry import moved_boxes, regions_of, shared_areas
from mdata.core.ids import stable_id
from mdata.core.objects import NO_OBJECTS, Floats, Objects, Shape, to_steps
from mdata.core.sample import Sample

Rectangle = tuple[int, int, int, int]  # x0, y0, x1, y1, in whole pixels

MIN_MARGIN_PX = 2  # an object that is nearer than this to the frame is cut by it
_MARGIN = 0.25  # around a box, as a share of the root of its area: where light is compared, and the seam fades


class Cutout(NamedTuple):
    """An object that can be pasted."""

    donor: Sample
    shape: Shape

    @property
    def region(self) -> Rectangle:
        """The box with its margin, as far as that is in the frame."""
        x0, y0, x1, y1 = self.shape.box_xyxy
        margin = max(2 * MIN_MARGIN_PX, _MARGIN * size_px(self.shape))
        right, bottom = min(self.donor.width, int(x1 + margin) + 1), min(self.donor.height, int(y1 + margin) + 1)
        return max(0, int(x0 - margin)), max(0, int(y0 - margin)), right, bottom

    @property
    def cut_sides(self) -> tuple[bool, ...]:
        """Whether the frame cuts the object at its left, top, right and bottom."""
        gaps = np.abs(np.subtract(self.shape.box_xyxy, (0, 0, self.donor.width, self.donor.height)))
        return tuple((gaps < MIN_MARGIN_PX).tolist())


@dataclass(frozen=True)
class Paste:
    """The donor's pixels in `region` go to `place`. With the two photos, that fixes every pixel of the result."""

    donor_id: str
    shape_key: str  # of the object; its id would not outlast an import
    region: Rectangle
    place: Rectangle
    mirror: bool

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Paste:
        region, place = tuple(stored["region"]), tuple(stored["place"])
        return cls(stored["donor_id"], stored["shape_key"], region, place, stored["mirror"])

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"region": list(self.region), "place": list(self.place)}

    @cached_property
    def matrix(self) -> Floats:
        """(2, 3), from the donor's continuous coordinates to those of the photo that receives the object."""
        (start, end), (to_start, to_end) = np.reshape(self.region, (2, 2)), np.reshape(self.place, (2, 2))
        scale = (to_end - to_start) / (end - start) * (-1 if self.mirror else 1, 1)
        corner = (to_end[0] if self.mirror else to_start[0], to_start[1])
        return np.column_stack([np.diag(scale), corner - scale * start])

    def moved(self, shape: Shape) -> Shape:
        outline = tuple(ring @ self.matrix[:, :2].T + self.matrix[:, 2] for ring in shape.outline)
        return Shape(shape.label, moved_boxes(np.array([shape.box_xyxy]), self.matrix)[0].tolist(), outline)

    def shape_in(self, donor: Sample) -> Shape | None:
        """The object as the donor has it now, or None if it has been redrawn or removed."""
        return next((shape for shape in donor.objects or () if shape_key(shape) == self.shape_key), None)

    def labelled(self, source: Sample, donor: Sample) -> Sample:
        """`source`, with the pasted object after its own."""
        shape = self.shape_in(donor)
        assert shape is not None and source.objects is not None
        return replace(source, objects=Objects.joined([source.objects, Objects.of([self.moved(shape)])]))

    def fits(self, source: Sample, donor: Sample) -> bool:
        """Whether the labels that both photos have now are still exact for the result."""
        shape = self.shape_in(donor)
        return shape is not None and is_alone(Cutout(donor, shape)) and self.is_clear(shape, source)

    def is_clear(self, shape: Shape, source: Sample) -> bool:
        """Whether the donor's `shape` covers no object, ignore region or mark of `source`."""
        covered = _footprint(self.moved(shape), self.place)
        marks = [shapely.MultiPoint(mark.points).convex_hull for mark in source.marks]
        regions = regions_of(_near(source.objects or NO_OBJECTS, self.place))
        return not shapely.intersects(covered, [*regions, *marks]).any()


def shape_key(shape: Shape) -> str:
    return stable_id(*(to_steps(np.asarray(points)).tobytes() for points in shape.outline or [shape.box_xyxy]))


def size_px(shape: Shape) -> float:
    x0, y0, x1, y1 = shape.box_xyxy
    return float(np.sqrt((x1 - x0) * (y1 - y0)))


def cutouts_of(donor: Sample, label: str) -> Iterator[Cutout]:
    return (Cutout(donor, shape) for shape in donor.objects or () if shape.label == label and not shape.ignore)


def is_alone(cutout: Cutout) -> bool:
    """Whether it is a target that brings no other object along, which would then have no label.

    A small part of a large object may come along, as when a hole lies in a worn stretch of belt.
    """
    if cutout.shape.ignore:
        return False
    near = _near(cutout.donor.objects or NO_OBJECTS, cutout.region)
    regions = regions_of(near)
    carried = regions_of(Objects.of([cutout.shape]))[0] if cutout.shape.outline else shapely.box(*cutout.region)
    is_carried = shapely.area(shapely.intersection(regions, carried)) > MIN_IN_FRAME * shapely.area(regions)
    return int(is_carried.sum()) <= 1  # itself


def _footprint(placed: Shape, place: Rectangle) -> Any:
    """What a pasted object hides. The shadow around an outline only darkens."""
    return regions_of(Objects.of([placed]))[0] if placed.outline else shapely.box(*place)


def _near(objects: Objects, rectangle: Rectangle) -> Objects:
    return objects[shared_areas(objects.boxes_xyxy, np.array(rectangle, float)) > 0]
