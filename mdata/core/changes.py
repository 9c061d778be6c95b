"""What differs between two versions of some images, counted and in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mdata.core.objects import NO_OBJECTS, Objects, Shape, to_steps
from mdata.core.sample import Sample
from mdata.core.words import many

LABEL_CHANGES = ("added", "removed", "redrawn", "relabelled")


def label_changes(old: Objects | None, new: Objects | None) -> Counter[str]:
    """How many objects underwent each of `LABEL_CHANGES`.

    They are paired by their shapes first, since an import numbers them by their place in the file, and then by ids.
    """
    if old is new:
        return Counter()
    by_geometry: dict[tuple[bytes, ...], list[Shape]] = defaultdict(list)
    for shape in old or NO_OBJECTS:
        by_geometry[_geometry(shape)].append(shape)
    counts, redrawn = Counter[str](), []
    for shape in new or NO_OBJECTS:
        if alike := by_geometry[_geometry(shape)]:
            row = next((row for row, before in enumerate(alike) if _class(before) == _class(shape)), 0)
            counts["relabelled"] += _class(alike.pop(row)) != _class(shape)
        else:
            redrawn.append(shape)
    unpaired = [shape for shapes in by_geometry.values() for shape in shapes]
    by_id = {shape.id: shape for shape in unpaired}
    for shape in redrawn:
        if before := by_id.pop(shape.id, None):
            counts["redrawn"] += 1
            counts["relabelled"] += _class(before) != _class(shape)
        else:
            counts["added"] += 1
    counts["removed"] = len(unpaired) - counts["redrawn"]
    return +counts


@dataclass(frozen=True)
class Changes:
    images_added: int
    images_deleted: int
    labels: dict[str, int]  # objects, by `LABEL_CHANGES`
    images_relabelled: int  # that those objects are on
    confirmed_empty: int
    drafts_changed: int  # images
    otherwise_changed: int  # images: their tags, fields, paths or attributes

    @classmethod
    def of(cls, pairs: Iterable[tuple[Sample | None, Sample | None]]) -> Changes:
        """Each pair is an image before and after, and the two differ."""
        labels, images = Counter[str](), Counter[str]()
        for old, new in pairs:
            if old is None or new is None:
                images["added" if new else "deleted"] += 1
            elif counts := label_changes(old.objects, new.objects):
                labels += counts
                images["relabelled"] += 1
            elif new.is_labelled and not new.objects and not old.is_labelled:
                images["empty"] += 1
            else:
                images["drafts" if label_changes(old.drafts, new.drafts) else "other"] += 1
        return cls(
            images_added=images["added"],
            images_deleted=images["deleted"],
            labels={change: labels[change] for change in LABEL_CHANGES},
            images_relabelled=images["relabelled"],
            confirmed_empty=images["empty"],
            drafts_changed=images["drafts"],
            otherwise_changed=images["other"],
        )

    def __str__(self) -> str:
        labels = ", ".join(f"{many(count, 'label')} {change}" for change, count in self.labels.items() if count)
        phrases = (
            (self.images_relabelled, labels + " on {}"),
            (self.images_added, "{} added"),
            (self.images_deleted, "{} deleted"),
            (self.confirmed_empty, "{} confirmed empty"),
            (self.drafts_changed, "drafts changed on {}"),
            (self.otherwise_changed, "tags, fields or attributes changed on {}"),
        )
        return "; ".join(phrase.format(many(count, "image")) for count, phrase in phrases if count)


def _geometry(shape: Shape) -> tuple[bytes, ...]:
    return tuple(to_steps(np.asarray(points)).tobytes() for points in shape.outline or [shape.box_xyxy])


def _class(shape: Shape) -> tuple[str, bool]:
    return shape.label, shape.ignore
