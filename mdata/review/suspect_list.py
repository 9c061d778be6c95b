"""The suspects that the user is shown, kept so that a decision is on just what was seen."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import bson
import msgspec
import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.encoding import decode_objects, encode_objects
from mdata.core.files import write_atomically
from mdata.core.geometry import box_ious, box_ring
from mdata.core.objects import Objects, Shape
from mdata.core.sample import DECISIONS, Sample
from mdata.history.repository import Repository
from mdata.review.drafts import SAME_PLACE
from mdata.review.suspects import Suspect
from mdata.store.derived import update_derived, write_derived
from mdata.store.schema import SUSPECTS, SUSPICION


@dataclass(frozen=True)
class SuspectList:
    """In columns, so that one suspect is decoded without the others."""

    run: str = ""
    classes: dict[str, int] = field(default_factory=dict)  # when it was made
    ids: list[str] = field(default_factory=list)
    sample_ids: list[str] = field(default_factory=list)
    documents: list[bytes] = field(default_factory=list)

    @classmethod
    def of(cls, run: str, dataset: Dataset, suspects: Sequence[Suspect]) -> SuspectList:
        documents = [
            bson.encode(
                vars(suspect) | {"removed": encode_objects(suspect.removed), "added": encode_objects(suspect.added)}
            )
            for suspect in suspects
        ]
        ids, sample_ids = [suspect.id for suspect in suspects], [suspect.sample_id for suspect in suspects]
        return cls(run, dict(dataset.classes), ids, sample_ids, documents)

    @classmethod
    def load(cls, repository: Repository) -> SuspectList:
        try:
            return msgspec.msgpack.decode(_file(repository).read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()

    def save(self, repository: Repository) -> None:
        write_atomically(_file(repository), msgspec.msgpack.encode(self))

    def with_ids(self, ids: Collection[str], dataset: Dataset) -> dict[str, Suspect]:
        return self._decoded([row for row, id_ in enumerate(self.ids) if id_ in ids], dataset)

    def of_images(self, sample_ids: Collection[str], dataset: Dataset) -> dict[str, Suspect]:
        return self._decoded([row for row, id_ in enumerate(self.sample_ids) if id_ in sample_ids], dataset)

    def _decoded(self, rows: Iterable[int], dataset: Dataset) -> dict[str, Suspect]:
        """By id, and under the classes' present names. Those about a class that was dropped are no more."""
        changes, suspects = dataset.class_changes_since(self.classes), {}
        for row in rows:
            document = bson.decode(self.documents[row])
            removed, added = decode_objects(document["removed"]), decode_objects(document["added"])
            if all(changes.get(label, label) for label in removed.labels + added.labels):
                about = document["sample_id"], document["kind"], document["suspicion"]
                suspects[self.ids[row]] = Suspect(*about, removed.renamed(changes), added.renamed(changes))
        return suspects


def decisions(sample: Sample) -> list[tuple[str, bool, list[float]]]:
    try:
        return msgspec.json.decode(sample.fields.get(DECISIONS) or "[]", type=list[tuple[str, bool, list[float]]])
    except msgspec.DecodeError, TypeError:  # FiftyOne lets users type in any field
        return []


def with_decision(sample: Sample, suspect: Suspect, accept: bool) -> Sample:
    decided = [*decisions(sample), (suspect.kind, accept, suspect.box_xyxy.round(1).tolist())]
    return replace(sample, fields={**sample.fields, DECISIONS: json.dumps(decided)})


def undecided(suspects: Mapping[str, Suspect], dataset: Dataset) -> dict[str, Suspect]:
    """A dismissal holds for that kind of fault in that place. Where a fix was accepted, nothing more is suspect."""

    def is_open(suspect: Suspect) -> bool:
        sample = dataset.by_id.get(suspect.sample_id)
        return sample is not None and not any(
            (accepted or kind == suspect.kind) and box_ious(np.array([box]), suspect.box_xyxy[None]) > SAME_PLACE
            for kind, accepted, box in decisions(sample)
        )

    return {id_: suspect for id_, suspect in suspects.items() if is_open(suspect)}


def show_suspects(
    repository: Repository, dataset: Dataset, suspects: Mapping[str, Suspect], only: Collection[str] | None = None
) -> None:
    """In the store, for the App: each as the shape that it proposes, or else as the label that it would remove.

    They take the place of all the earlier ones, or `only` of those of some images.
    """
    shapes = defaultdict(list)
    for id_, suspect in suspects.items():
        shown = suspect.added or suspect.removed
        rings = tuple(ring for shape in shown for ring in shape.outline or [box_ring(shape.box_xyxy)])
        shape = Shape(suspect.caption, (), rings, score=suspect.suspicion, id=id_, attributes={"kind": suspect.kind})
        shapes[suspect.sample_id].append(shape)
    labels = {sample_id: Objects.of(of_image) for sample_id, of_image in shapes.items()}
    highest = {sample_id: float(objects.scores.max()) for sample_id, objects in labels.items()}
    with repository.store() as stored:
        if only is None:
            write_derived(stored, dataset, {SUSPECTS: labels}, {SUSPICION: highest})
        else:
            update_derived(stored, dataset, only, {SUSPECTS: labels}, {SUSPICION: highest})


def show_again(repository: Repository, dataset: Dataset, sample_ids: Collection[str]) -> None:
    """After a change to these images, such as a decision or a restore."""
    saved = SuspectList.load(repository)
    if changed := set(sample_ids).intersection(saved.sample_ids):
        show_suspects(repository, dataset, undecided(saved.of_images(changed, dataset), dataset), only=changed)


def _file(repository: Repository) -> Path:
    return repository.work / "cache" / "suspects.msgpack"
