"""The pictures that a measurement goes by: the labels, held-out predictions, or new photos and video."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mdata.converters.reading import Problem
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.objects import NO_OBJECTS
from mdata.core.sample import Sample
from mdata.history.repository import Repository
from mdata.pages.language import tr
from mdata.runs import scored_run

_ACCEPT_DRAFTS = "Drafts do not count: correct them in `mdata app`, or take all with `mdata review --accept drafts`."


class Pictures(NamedTuple):
    samples: Iterable[Sample]
    classes: Sequence[str]
    origin: str
    dataset: Dataset | None  # where the pictures are the project's
    problems: list[Problem]
    saved_outlines: Path | None = None  # a labelme folder
    notes: Sequence[str] = ()
    is_predicted: bool = False  # so that nobody has looked at the objects yet


def pictures_to_measure(
    repository: Repository, source: str | Path | None, run: str | Path | None, side: int | None, *, videos: bool
) -> Pictures:
    if source is not None:
        from mdata.deploy.choosing import default_run, open_predictor
        from mdata.deploy.sources import Sources

        sources = Sources(source, repository.reporter)
        predictor = open_predictor(repository.root, run, False, None, side, repository.reporter)
        pictures = sources.everything(predictor) if videos else (photo for photo, _ in sources.photos(predictor))
        card = predictor.network.card
        origin = tr("model-labelled, by {run}", run=run or default_run(repository.root).name)
        return Pictures(pictures, card.classes, origin, None, sources.problems, is_predicted=True)
    dataset = repository.read()
    if run is None:
        if not dataset.labelled_originals:
            has_drafts = any(sample.drafts for sample in dataset.samples)
            cure = _ACCEPT_DRAFTS if has_drafts else "Label some with `mdata annotate`, or name a folder of photos."
            raise MdataError(f"No image is labelled, so there is nothing to measure. {cure}")
        return Pictures(dataset.labelled_originals, list(dataset.classes), tr("the project's labels"), dataset, [])

    from mdata.experiments.evaluating import saved_scorer

    scorer = saved_scorer(repository.root, scored_run(repository.root, str(run)), dataset)
    origin = tr("model-labelled: the held-out predictions of {run}", run=run)
    if not scorer.has_threshold:
        note = tr("{run} has no usable threshold, so none of its predictions counts.", run=run)
        empty = [replace(sample, objects=NO_OBJECTS) for sample in scorer.samples]
        return Pictures(empty, list(dataset.classes), origin, dataset, [], notes=[note])
    pairs = zip(scorer.samples, scorer.confident, strict=True)
    pictures = (replace(sample, objects=objects) for sample, objects in pairs)
    return Pictures(pictures, list(dataset.classes), origin, dataset, [], is_predicted=True)
