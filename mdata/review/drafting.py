"""Drafts of labels. They are model-labelled, and neither train nor score until someone accepts them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdata.converters.reading import class_name
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.images import load_image
from mdata.core.objects import MODEL_LABELLED, NO_OBJECTS, Objects, Shape
from mdata.core.progress import Reporter
from mdata.core.sample import DRAFT_PRIORITY, REPLACES, Sample, check_images
from mdata.deploy.choosing import open_predictor
from mdata.editing.batches import Batch, list_batches
from mdata.editing.choosing import Choice, without_missing
from mdata.history.encoding import are_equal
from mdata.history.repository import Repository
from mdata.inference.tiling import Predictor
from mdata.measure.sorting import lies_on, sort_outlines

_ROCK, _MARKER = "rock", "marker"


@dataclass(frozen=True)
class Drafted:
    images: int
    objects: int
    passed_over: int  # images that were less informative than the limit allowed
    batches: list[Batch]  # of `mdata select`


class Draft(NamedTuple):
    objects: Objects
    doubt: float  # how much the model would learn from this image's labels


def waiting(dataset: Dataset, choice: Choice, reporter: Reporter, *, boxes_too: bool) -> list[Sample]:
    """The originals that have no drafts yet and lack labels; or, with `boxes_too`, outlines."""
    table = without_missing(dataset, reporter).table
    rows = table.is_original & ~table["is_excluded"] & (table["drafts"] == 0) & (~table["is_labelled"] | boxes_too)
    if choice:
        rows &= table.among("id", (sample.id for sample in choice.originals(dataset)))
    wanting = [sample for id_ in table.ids(rows) if _lacks(sample := dataset.by_id[id_])]
    if not wanting:
        images = f"image that fits {choice}" if choice else "image"
        raise MdataError(f"Every {images} has labels or drafts. Add photos with `mdata import images FOLDER`.")
    return wanting


def _lacks(sample: Sample) -> bool:
    return sample.objects is None or (sample.is_labelled and not all(sample.objects.targets.outlines))


def by_detector(predictor: Predictor, name: str) -> Callable[[Sample], Draft]:
    """Doubt is the weight of detections near the threshold, on either side."""
    network, threshold = predictor.network, predictor.network.card.threshold
    network.card = replace(network.card, threshold=threshold / 2)

    def draft(sample: Sample) -> Draft:
        found = predictor(predictor.load(sample.path, sample.width, sample.height), sample.width, sample.height)
        nearness = np.clip(1 - abs(found.scores / threshold - 1) * 2, 0, 1)
        sure = found[found.scores >= threshold]
        return Draft(replace(sure, attributes=({MODEL_LABELLED: name},) * len(sure)), float(np.sqrt(nearness.sum())))

    return draft


def by_sam(label: str, reporter: Reporter) -> Callable[[Sample], Draft]:
    from mdata.models.sam import NAME, SIDE_PX, Sam

    sam, attributes = Sam(reporter), {MODEL_LABELLED: NAME}

    def draft(sample: Sample) -> Draft:
        pixels, size = load_image(sample.path, 2 * SIDE_PX), (sample.width, sample.height)
        if sample.objects is None:
            found = list(sam.rocks(pixels, *size))
            balls = sort_outlines(pixels, [outline for outline, _ in found], *size).balls if label == _ROCK else []
            shapes = [
                Shape(label, (), outline, score=score, attributes=attributes)
                for outline, score in found
                if not lies_on(outline, balls)
            ]
            shapes += [Shape(_MARKER, (), ball, score=1.0, attributes=attributes) for ball in balls]
        else:
            boxes = Objects.of(shape for shape in (sample.objects or NO_OBJECTS).targets if not shape.outline)
            shapes = [
                Shape(box.label, (), outline, score=score, attributes=attributes | {REPLACES: box.id})
                for box, (outline, score) in zip(boxes, sam.outlines_in(pixels, boxes.boxes_xyxy, *size), strict=True)
                if outline
            ]
        return Draft(Objects.of(shapes), sum(1 - (shape.score or 0) for shape in shapes) ** 0.5)

    return draft


def spread_over(samples: Sequence[Sample], limit: int | None) -> list[Sample]:
    return [samples[n * len(samples) // limit] for n in range(limit)] if limit and limit < len(samples) else [*samples]


def most_informative(samples: Sequence[Sample], drafts: Sequence[Draft], limit: int | None) -> dict[str, Draft]:
    """By sample id, best first. Each further picture of one family, or of ten seconds of a video, counts for less."""
    seen, ranked = Counter[object](), []
    for sample, draft in sorted(zip(samples, drafts, strict=True), key=lambda pair: -pair[1].doubt):
        scene = (sample.clip, (sample.time_s or 0) // 10) if sample.clip else sample.family or sample.id
        seen[scene] += 1
        ranked.append((sample.id, draft._replace(doubt=draft.doubt / seen[scene])))
    return dict(sorted(ranked, key=lambda pair: -pair[1].doubt)[:limit])


def with_draft(sample: Sample, draft: Draft) -> Sample:
    fields = {**sample.fields, DRAFT_PRIORITY: round(draft.doubt, 4)}
    return replace(sample, drafts=draft.objects.with_ids(f"drafts {sample.id} {draft.objects.digest()}"), fields=fields)


def prelabel(
    repository: Repository,
    choice: Choice,
    *,
    run: str | Path | None = None,
    pretrained: bool = False,
    sam: bool = False,
    label: str = _ROCK,
    limit: int | None = None,
    threshold: float | None = None,
    side: int | None = None,
) -> Drafted:
    if (sam and (run or pretrained)) or (limit is not None and limit < 1):
        raise UsageError("Give one of --run, --pretrained and --sam, and a --limit of 1 or more.")
    check_images(samples := waiting(repository.read(), choice, repository.reporter, boxes_too=sam))
    if sam:  # it is too slow to look at every image first
        samples, draft = spread_over(samples, limit), by_sam(class_name(label), repository.reporter)
    else:
        predictor = open_predictor(repository.root, run, pretrained, threshold, side, repository.reporter)
        draft = by_detector(predictor, predictor.network.card.model)
    drafts = most_informative(samples, [*map(draft, repository.reporter.track(samples, "Drafting"))], limit)
    with repository.change("prelabel") as change:
        present = change.dataset.by_id
        # An image that someone has labelled or drafted meanwhile stays as it is.
        untouched = {sample.id for sample in samples if are_equal(sample, present.get(sample.id))}
        drafts = {id_: draft for id_, draft in drafts.items() if id_ in untouched}
        change.dataset = change.dataset.updated(with_draft(present[id_], draft) for id_, draft in drafts.items())
    objects = sum(len(draft.objects) for draft in drafts.values())
    batches = list_batches(repository, change.dataset)
    return Drafted(images=len(drafts), objects=objects, passed_over=len(samples) - len(drafts), batches=batches)
