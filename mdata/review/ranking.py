"""One ranking of suspects, from how the objects look and from a run's predictions."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.geometry import box_ious
from mdata.core.objects import NO_OBJECTS, Objects, owners_of
from mdata.core.sample import Sample
from mdata.curate.class_probabilities import class_probabilities, swap_chances
from mdata.curate.embeddings import Embeddings, has_embeddings, open_embeddings
from mdata.history.repository import Repository
from mdata.review.suspects import LOOSE, MERGED, MISSING, SPLIT, SPURIOUS, WRONG_CLASS, Suspect, find_suspects
from mdata.scoring.scores import Scorer

# A wrong class teaches two false things, and a missing or spurious label one.
_HARM = {WRONG_CLASS: 1.0, MISSING: 0.8, SPURIOUS: 0.8, MERGED: 0.7, SPLIT: 0.7}
# A label that lies beside its object is nearly as bad as a wrong class. One that is a little loose is mostly right.
_LOOSE_IOUS, _LOOSE_HARMS = (0.5, 0.7), (0.95, 0.4)
_LEAST_OBJECTS = 5  # of a class, to know what it looks like
_LEAST_SWAP_CHANCE = 0.02
_MANY_IMAGES = 2000  # that take minutes to embed


def embed_for_review(repository: Repository, dataset: Dataset, embed: bool | None, *, has_run: bool) -> None:
    """A run's evidence is of use by itself, so it waits neither for many images nor for a network, unless asked to."""
    if not (samples := dataset.labelled_originals):
        raise MdataError("No image is labelled yet. `mdata select 30` chooses the first to label.")
    if embed is False:
        return
    is_optional, without = has_run and embed is None, "Labels are checked against the run, but not by their appearance"
    with open_embeddings(repository) as embeddings:
        if is_optional and (waiting := len(embeddings.missing(samples))) > _MANY_IMAGES:
            repository.reporter.say(f"{without}: {waiting:,} images have no embedding. `--embed` makes those.")
            return
        try:
            embeddings.embed(samples)
        except MdataError as error:
            if not is_optional:
                raise
            repository.reporter.say(f"{without}. {error}")


def all_suspects(repository: Repository, dataset: Dataset, scorer: Scorer | None) -> list[Suspect]:
    """By the embeddings that there are; it makes none."""
    looks = None
    if has_embeddings(repository):
        with open_embeddings(repository) as embeddings:
            looks = Looks(embeddings, dataset.labelled_originals)
    return rank_suspects(find_suspects(scorer) if scorer else [], looks)


class Looks:
    """What class the objects of the embedded samples look like."""

    def __init__(self, embeddings: Embeddings, samples: Sequence[Sample]) -> None:
        self.samples = embeddings.embedded(samples)
        targets = [(sample.objects or NO_OBJECTS).targets for sample in self.samples]
        objects = Objects.joined(targets)
        self.names = sorted(name for name, count in Counter(objects.labels).items() if count >= _LEAST_OBJECTS)
        numbers = {name: number for number, name in enumerate(self.names)} if self.names[1:] else {}
        is_judged = np.array([label in numbers for label in objects.labels], bool)
        self.objects, self.images = objects[is_judged], owners_of(targets)[is_judged]
        self.classes = np.array([numbers[label] for label in self.objects.labels], int)
        self.probabilities = np.empty((0, 2))
        if numbers:
            image_sizes = np.array([(sample.width, sample.height) for sample in self.samples])[self.images]
            sizes = (self.objects.boxes_xyxy[:, 2:] - self.objects.boxes_xyxy[:, :2]) / image_sizes
            self.probabilities = class_probabilities(embeddings.objects(self.samples)[is_judged], sizes, self.classes)

    def suspects(self) -> Iterator[Suspect]:
        chances, likeliest = swap_chances(self.probabilities, self.classes), self.probabilities.argmax(axis=1)
        for row in np.flatnonzero((chances >= _LEAST_SWAP_CHANCE) & (likeliest != self.classes)).tolist():
            label = self.objects[row : row + 1]
            proposed = replace(label, labels=(self.names[likeliest[row]],))
            # The root puts a chance on the scale of a run's suspicions, which are far higher than their chances.
            yield Suspect(self.samples[self.images[row]].id, WRONG_CLASS, float(chances[row] ** 0.5), label, proposed)

    def agreement(self) -> dict[tuple[str, str], float]:
        """How much each object looks like its class, by the ids of its image and itself."""
        keys = zip((self.samples[image].id for image in self.images), self.objects.ids, strict=True)
        return dict(zip(keys, self.probabilities[np.arange(len(self.classes)), self.classes].tolist(), strict=True))


def rank_suspects(of_run: Sequence[Suspect], looks: Looks | None) -> list[Suspect]:
    """The most harmful first. No label is part of two, and where both find one fault, their suspicions add up."""
    agreement = looks.agreement() if looks else {}
    by_id = {suspect.id: suspect for suspect in looks.suspects()} if looks else {}
    for suspect in of_run:
        suspicion = suspect.suspicion * _harm(suspect)
        if suspect.kind == WRONG_CLASS:  # which counts for less where the object looks just like its class
            suspicion *= min(1, 2 * (1 - agreement.get((suspect.sample_id, suspect.removed.ids[0]), 0))) ** 0.5
        if same := by_id.get(suspect.id):
            suspicion = 1 - (1 - suspicion) * (1 - same.suspicion)
        by_id[suspect.id] = replace(suspect, suspicion=suspicion)
    ranked, used = [], set[tuple[str, str]]()
    for suspect in sorted(by_id.values(), key=lambda suspect: -suspect.suspicion):
        if used.isdisjoint(labels := [(suspect.sample_id, id_) for id_ in suspect.removed.ids]):
            used.update(labels)
            ranked.append(suspect)
    return ranked


def _harm(suspect: Suspect) -> float:
    if suspect.kind != LOOSE:
        return _HARM[suspect.kind]
    iou = box_ious(suspect.removed.boxes_xyxy, suspect.added.boxes_xyxy)[0, 0]
    return float(np.interp(iou, _LOOSE_IOUS, _LOOSE_HARMS))
