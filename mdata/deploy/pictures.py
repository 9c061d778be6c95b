"""The pictures that a measurement goes by: the labels, held-out predictions, or new photos and video."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mdata.converters.reading import Problem
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.sample import Sample
from mdata.history.repository import Repository
from mdata.runs import scored_run


class Pictures(NamedTuple):
    samples: Iterable[Sample]
    classes: Sequence[str]
    origin: str
    dataset: Dataset | None  # where the pictures are the project's
    problems: list[Problem]


def pictures_to_measure(
    repository: Repository, source: str | Path | None, run: str | Path | None, side: int | None, *, videos: bool
) -> Pictures:
    if source is not None:
        from mdata.deploy.choosing import open_predictor
        from mdata.deploy.sources import Sources

        sources = Sources(source, repository.reporter)
        if not videos and not sources.images:
            raise UsageError("Rocks are measured in photos: in a video, each would count once for every frame.")
        predictor = open_predictor(repository.root, run, False, None, side, repository.reporter)
        pictures = sources.everything(predictor) if videos else (photo for photo, _ in sources.photos(predictor))
        card = predictor.network.card
        return Pictures(pictures, card.classes, f"model-labelled, by {run or card.model}", None, sources.problems)
    dataset = repository.read()
    if run is None:
        return Pictures(dataset.labelled_originals, list(dataset.classes), "the project's labels", dataset, [])

    from mdata.experiments.evaluating import saved_scorer

    scorer = saved_scorer(repository.root, scored_run(repository.root, str(run)), dataset)
    if not scorer.has_threshold:
        raise MdataError(
            f"{run} has no usable threshold, so nothing can be measured by it. See `mdata evaluate {run}`."
        )
    pairs = zip(scorer.samples, scorer.confident, strict=True)
    pictures = (replace(sample, objects=objects) for sample, objects in pairs)
    return Pictures(pictures, list(dataset.classes), f"model-labelled: the held-out predictions of {run}", dataset, [])
