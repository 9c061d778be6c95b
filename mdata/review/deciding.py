"""Accepting and dismissing suspect labels and drafts."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import bson
import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.encoding import decode_objects, encode_objects
from mdata.core.errors import MdataError
from mdata.core.files import WORK_FOLDER, write_atomically
from mdata.core.geometry import box_ious, box_ring
from mdata.core.objects import MODEL_LABELLED, NO_OBJECTS, Objects, Shape
from mdata.core.sample import DECISIONS, Sample
from mdata.history.repository import Repository
from mdata.review.suspects import LOOSE, WRONG_CLASS, Suspect, find_suspects
from mdata.runs import Run, scored_run
from mdata.scoring.scores import Scorer
from mdata.store.derived import write_derived
from mdata.store.schema import SUSPECTS, SUSPICION

REPLACES, ACCEPTED = "replaces", "accepted"  # attributes of a draft
ALL_DRAFTS = "drafts"
_SAME_PLACE = 0.5


@dataclass(frozen=True)
class SuspectLabel:
    id: str  # for `accept` and `dismiss`
    image: str
    kind: str
    what: str
    suspicion: float
    box_xyxy: list[float]


@dataclass(frozen=True)
class Suspects:
    run: str
    suspects: list[SuspectLabel]


@dataclass(frozen=True)
class Decided:
    accepted: bool
    suspects: int
    drafts: int
    outdated: int  # suspects that were passed over, as their labels have been edited since

    def __str__(self) -> str:
        outdated = f" Passed over, as their labels have changed since: {self.outdated}." if self.outdated else ""
        verb = "Accepted" if self.accepted else "Dismissed"
        return f"{verb} suspects: {self.suspects}, drafts: {self.drafts}.{outdated}"


def undecided(suspects: Iterable[Suspect], dataset: Dataset) -> list[Suspect]:
    """A dismissal holds for that kind of fault in that place. Where a fix was accepted, nothing more is suspect."""

    def is_open(suspect: Suspect) -> bool:
        return not any(
            (accepted or kind == suspect.kind) and box_ious(np.array([box]), suspect.box_xyxy[None]) > _SAME_PLACE
            for kind, accepted, box in _decisions(dataset.by_id[suspect.sample_id])
        )

    return [suspect for suspect in suspects if suspect.sample_id in dataset.by_id and is_open(suspect)]


def save_suspects(root: Path, run: str, suspects: Sequence[Suspect]) -> None:
    """Those that the user is shown, so that a decision is on just what was seen."""
    rows = (
        vars(own) | {"run": run, "removed": encode_objects(own.removed), "added": encode_objects(own.added)}
        for own in suspects
    )
    write_atomically(_file(root), b"".join(map(bson.encode, rows)))


def load_suspects(root: Path) -> tuple[str, list[Suspect]]:
    """With the run that they came from."""
    rows = bson.decode_all(_file(root).read_bytes()) if _file(root).exists() else []
    return rows[0]["run"] if rows else "", [
        Suspect(row["sample_id"], row["kind"], row["suspicion"], *map(decode_objects, (row["removed"], row["added"])))
        for row in rows
    ]


def suspect_labels(suspects: Iterable[Suspect]) -> dict[str, Objects]:
    """For the App, by sample id: each as the shape that it proposes, or else as the label that it would remove."""
    shapes = defaultdict(list)
    for suspect in suspects:
        shown = suspect.added or suspect.removed
        rings = tuple(ring for shape in shown for ring in shape.outline or [box_ring(shape.box_xyxy)])
        attributes = {"kind": suspect.kind}
        shapes[suspect.sample_id].append(
            Shape(suspect.caption, (), rings, score=suspect.suspicion, id=suspect.id, attributes=attributes)
        )
    return {id_: Objects.of(own) for id_, own in shapes.items()}


def _decided(
    dataset: Dataset, run: str, suspects: Sequence[Suspect], ids: Collection[str], accept: bool
) -> tuple[Dataset, Decided]:
    """`ids` are of suspects, of drafts, or of images for all their drafts; or `ALL_DRAFTS`."""
    by_id, left = {suspect.id: suspect for suspect in suspects}, set(ids)
    changed: dict[str, Sample] = {}
    done = outdated = drafts = 0
    for suspect in (by_id[id_] for id_ in dict.fromkeys(ids) if id_ in by_id):
        sample = changed.get(suspect.sample_id) or dataset.by_id[suspect.sample_id]
        if accept and not (set(suspect.added.labels) <= dataset.classes.keys() and _still_applies(suspect, sample)):
            outdated += 1
            continue
        decisions = [*_decisions(sample), (suspect.kind, accept, suspect.box_xyxy.round(1).tolist())]
        sample = replace(sample, fields={**sample.fields, DECISIONS: json.dumps(decisions)})
        changed[sample.id], done = replace(sample, objects=_fixed(sample, suspect, run)) if accept else sample, done + 1
    left -= {*by_id, ALL_DRAFTS}
    left |= {sample.id for sample in dataset.samples if sample.drafts is not None} if ALL_DRAFTS in ids else set()
    for sample in dataset.samples:
        if sample.drafts is not None and (sample.id in left or not left.isdisjoint(sample.drafts.ids)):
            chosen = np.array([sample.id in left or id_ in left for id_ in sample.drafts.ids], dtype=bool)
            changed[sample.id] = _with_drafts_decided(changed.get(sample.id, sample), chosen, accept)
            drafts, left = drafts + int(chosen.sum()), left - {sample.id, *sample.drafts.ids}
    if left:
        raise MdataError(f"{min(left)} is no open suspect or draft. `mdata review` lists the suspects.")
    return dataset.updated(changed.values()), Decided(accept, done, drafts, outdated)


def _file(root: Path) -> Path:
    return root / WORK_FOLDER / "cache" / "suspects.bson"


def _decisions(sample: Sample) -> list[tuple[str, bool, list[float]]]:
    return json.loads(sample.fields.get(DECISIONS) or "[]")


def _still_applies(suspect: Suspect, sample: Sample) -> bool:
    """Not if the user has meanwhile mended the place by hand."""
    objects = sample.objects or NO_OBJECTS
    if not suspect.removed:
        return sample.is_labelled and not (box_ious(suspect.added.boxes_xyxy, objects.boxes_xyxy) > _SAME_PLACE).any()
    rows = [objects.ids.index(id_) for id_ in suspect.removed.ids if id_ in objects.ids]
    return objects[np.array(rows, dtype=int)].digest() == suspect.removed.digest()


def _fixed(sample: Sample, suspect: Suspect, run: str) -> Objects:
    kept = {shape.id: shape for shape in sample.objects or ()}
    if suspect.kind in (WRONG_CLASS, LOOSE):
        (old,), (new,) = suspect.removed, suspect.added
        changed = old._replace(label=new.label) if suspect.kind == WRONG_CLASS else _redrawn(old, new, run)
        return Objects.of((kept | {old.id: changed}).values())
    added = (shape._replace(score=None, id="", attributes={MODEL_LABELLED: run}) for shape in suspect.added)
    return Objects.of([*(shape for id_, shape in kept.items() if id_ not in suspect.removed.ids), *added])


def _redrawn(old: Shape, new: Shape, model: str) -> Shape:
    return old._replace(
        box_xyxy=new.box_xyxy, outline=new.outline, attributes={**old.attributes, MODEL_LABELLED: model}
    )


def _with_drafts_decided(sample: Sample, chosen: np.ndarray, accept: bool) -> Sample:
    """Drafts become labels only when all of an image's are decided: until then the rest would train as background."""
    drafts = [
        shape._replace(attributes={**shape.attributes, ACCEPTED: True}) if own else shape
        for shape, own in zip(sample.drafts or (), chosen, strict=True)
        if accept or not own
    ]
    if not all(shape.attributes.get(ACCEPTED) for shape in drafts):
        return replace(sample, drafts=Objects.of(drafts))
    return replace(sample, drafts=None, objects=with_drafts(sample, drafts) if drafts or accept else sample.objects)


def with_drafts(sample: Sample, drafts: Iterable[Shape]) -> Objects:
    """The image's labels as they would be."""
    shapes = {shape.id: shape for shape in sample.objects or ()}
    labelled = (sample.objects or NO_OBJECTS).boxes_xyxy
    for draft in drafts:
        model, replaced = draft.attributes.get(MODEL_LABELLED, "a model"), draft.attributes.get(REPLACES)
        if replaced in shapes and not shapes[replaced].outline:
            shapes[replaced] = _redrawn(shapes[replaced], draft, model)
        elif not replaced and not (box_ious(np.array([draft.box_xyxy]), labelled) > _SAME_PLACE).any():
            shapes[draft.id] = draft._replace(score=None, attributes={MODEL_LABELLED: model})
    return Objects.of(shapes.values())


def list_suspects(repository: Repository, run: str | None = None) -> Suspects:
    from mdata.experiments.evaluating import saved_scorer

    chosen, dataset = scored_run(repository.root, run), repository.read()
    rows = [
        SuspectLabel(
            own.id, dataset.by_id[own.sample_id].name, own.kind, own.caption, own.suspicion, own.box_xyxy.tolist()
        )
        for own in refresh_suspects(repository, chosen, dataset, saved_scorer(repository.root, chosen, dataset))
    ]
    return Suspects(chosen.name, rows)


def refresh_suspects(repository: Repository, run: Run, dataset: Dataset, scorer: Scorer) -> list[Suspect]:

    save_suspects(repository.root, run.name, suspects := find_suspects(scorer))
    return _show_suspects(repository, dataset, suspects)


def _show_suspects(repository: Repository, dataset: Dataset, suspects: Sequence[Suspect]) -> list[Suspect]:

    labels = suspect_labels(shown := undecided(suspects, dataset))
    highest = {id_: float(own.scores.max()) for id_, own in labels.items()}
    with repository.store() as stored:
        write_derived(stored, dataset, {SUSPECTS: labels}, {SUSPICION: highest})
    return shown


def decide(repository: Repository, ids: Sequence[str], *, accept: bool) -> Decided:

    run, suspects = load_suspects(repository.root)
    with repository.change("review") as change:
        change.dataset, decided = _decided(change.dataset, run, undecided(suspects, change.dataset), ids, accept)
        change.event = f"{'accept' if accept else 'dismiss'} {decided.suspects + decided.drafts} in review"
    if suspects:
        _show_suspects(repository, change.dataset, suspects)
    return decided


def finish(repository: Repository, image_ids: Sequence[str]) -> Decided:
    return decide(repository, image_ids, accept=True)
