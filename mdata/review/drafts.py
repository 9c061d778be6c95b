"""Decisions on an image's drafts. An accepted one is a label at once, and the last completes the image."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from mdata.core.geometry import box_ious
from mdata.core.objects import MODEL_LABELLED, NO_OBJECTS, Objects, Shape
from mdata.core.sample import REPLACES, Sample

SAME_PLACE = 0.5  # IoU
_ACCEPTED = "accepted"  # format 1 kept an accepted draft among the drafts, with this attribute


def decided(sample: Sample, draft_ids: Collection[str], *, accept: bool) -> Sample:
    drafts = list(sample.drafts or ())
    chosen = {draft.id for draft in drafts if draft.id in draft_ids}
    accepted = [draft for draft in drafts if (accept and draft.id in chosen) or draft.attributes.get(_ACCEPTED)]
    undecided = [draft for draft in drafts if draft.id not in chosen and not draft.attributes.get(_ACCEPTED)]
    objects = with_drafts(sample, accepted) if accepted else sample.objects
    if undecided:
        return replace(sample, objects=objects, drafts=Objects.of(undecided))
    if sample.is_labelled or objects is None or any(MODEL_LABELLED in shape.attributes for shape in objects) or accept:
        return replace(sample, objects=objects, drafts=None)
    return replace(sample, drafts=NO_OBJECTS)  # to throw all drafts away does not say that what was drawn is all


def finished(sample: Sample) -> Sample:
    if sample.is_labelled and sample.drafts is None:
        return sample
    return replace(sample, objects=with_drafts(sample, sample.drafts or ()), drafts=None)


def with_drafts(sample: Sample, drafts: Iterable[Shape]) -> Objects:
    """The image's labels as they would be. Where someone has drawn over a draft, their label stands for it."""
    labels = sample.objects or NO_OBJECTS
    shapes = {shape.id: shape for shape in labels}
    drawn_xyxy = labels.boxes_xyxy[[MODEL_LABELLED not in attributes for attributes in labels.attributes]]
    for draft in drafts:
        model, replaced = draft.attributes.get(MODEL_LABELLED), draft.attributes.get(REPLACES)
        if replaced:
            if replaced in shapes and not shapes[replaced].outline:
                shapes[replaced] = redrawn(shapes[replaced], draft, model or "a model")
        elif not model or not (box_ious(np.array([draft.box_xyxy]), drawn_xyxy) > SAME_PLACE).any():
            attributes = {key: value for key, value in draft.attributes.items() if key != _ACCEPTED}
            shapes[draft.id] = draft._replace(score=None, attributes=attributes)
    return Objects.of(shapes.values())


def redrawn(label: Shape, like: Shape, model: str) -> Shape:
    attributes = {**label.attributes, MODEL_LABELLED: model}
    return label._replace(box_xyxy=like.box_xyxy, outline=like.outline, attributes=attributes)
