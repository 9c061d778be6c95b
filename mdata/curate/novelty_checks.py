"""The audit's checks for images unlike the rest, and for new ones unlike what a model trained on.

They use the embeddings that there are, and make none: the audit stays quick, and needs no weights.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mdata.core.objects import Flags, Floats, Indices
from mdata.core.sample import Sample
from mdata.curate.embeddings import DIMENSIONS, Vectors, has_embeddings, open_embeddings
from mdata.curate.finding import Finding
from mdata.curate.likeness import Likeness
from mdata.history.repository import Repository
from mdata.pages.language import sentences, tr
from mdata.runs import EXTERNAL, Run, list_runs

_NEIGHBOURS = 5  # so that a few strangers do not vouch for each other
_LEAST_IMAGES, _LEAST_BATCH = 20, 5
_MAX_REFERENCES, _MAX_CONTRASTS = 4000, 500
_AT_ONCE = 2000
_FAR_COSINE_DISTANCE, _FAR_RATIO = 0.5, 2.0  # an unusual image is beyond that, and so many times the upper quartile
_CONTRAST_RATIO, _DISTANCE_RATIO = 1.6, 1.5  # of the medians, for a batch to be unlike
_SEPARATION = 0.8  # and the share of the pairs of a new and a known image that must differ in that direction


def check_novelty(repository: Repository, likeness: Likeness, families: Sequence[str]) -> list[Finding]:
    samples = likeness.samples
    has_vector, vectors = _vectors(repository, samples)
    family_numbers = np.unique(families, return_inverse=True)[1]
    rows = np.flatnonzero(has_vector)
    unusual = rows[unusual_rows(vectors[rows], family_numbers[rows])]
    finding = Finding(
        "unusual images",
        tr("Images that look unlike all the others: {count:,}.", count=len(unusual)),
        tr("Exclude those that do not belong here. Collect more images like the rest."),
        [samples[row].id for row in unusual],
    )
    runs = [run for run in list_runs(repository.root) if run.finished and run.model != EXTERNAL]
    return [finding, *([_unlike_training(runs[-1], likeness, has_vector, vectors, family_numbers)] if runs else [])]


def unusual_rows(vectors: Vectors, families: Indices) -> Indices:
    """The most unusual first."""
    if len(np.unique(families)) < _LEAST_IMAGES:
        return np.zeros(0, np.intp)
    everything = np.arange(len(vectors))
    distances = _distances(vectors, families, everything, everything)
    is_far = distances > max(_FAR_COSINE_DISTANCE, _FAR_RATIO * np.quantile(distances, 0.75))
    return np.flatnonzero(is_far)[np.argsort(-distances[is_far])]


def _unlike_training(run: Run, likeness: Likeness, has_vector: Flags, vectors: Vectors, families: Indices) -> Finding:
    """A batch is the images of one folder that the run neither trained nor was scored on."""
    samples = likeness.samples
    trained = {id_ for split in run.splits for id_ in split.train_ids}
    newest = max((sample.number for sample in samples if sample.id in trained), default=0)
    scored = {id_ for split in run.splits for id_ in split.test_ids}
    known = np.array([row for row in likeness.digests if samples[row].id in trained], np.intp)
    by_folder: dict[Path, list[int]] = defaultdict(list)
    for row in likeness.digests:
        sample = samples[row]
        if sample.id not in trained and sample.id not in scored and (sample.number > newest or not sample.is_labelled):
            by_folder[sample.path.parent].append(row)
    batches = [np.array(rows) for rows in by_folder.values() if min(len(rows), len(known)) >= _LEAST_BATCH]

    def contrasts(rows: Indices) -> Floats:
        return np.array([likeness.fingerprint(row).contrast for row in _thinned(rows, _MAX_CONTRASTS).tolist()])

    def distances(rows: Indices) -> Floats:
        return _distances(vectors, families, _thinned(rows[has_vector[rows]], _AT_ONCE), known[has_vector[known]])

    messages, unlike = [], []
    usual_contrasts = contrasts(known if batches else known[:0])
    is_embedded = len(np.unique(families[known[has_vector[known]]])) >= _LEAST_IMAGES
    usual_distances = distances(known) if batches and is_embedded else np.zeros(0)
    for rows in batches:
        about = {"count": len(rows), "folder": samples[rows[0]].path.parent.name, "run": run.name}
        if _exceeds(usual_contrasts, found := contrasts(rows), _CONTRAST_RATIO):
            messages.append(
                tr("{count:,} new images in {folder} are darker or hazier than the training images of {run}.", **about)
            )
        elif _exceeds(found, usual_contrasts, _CONTRAST_RATIO):
            messages.append(
                tr("{count:,} new images in {folder} have more contrast than the training images of {run}.", **about)
            )
        elif is_embedded and _exceeds(distances(rows), usual_distances, _DISTANCE_RATIO):
            messages.append(
                tr("{count:,} new images in {folder} show other scenes than the training images of {run}.", **about)
            )
        else:
            continue
        unlike += rows.tolist()
    return Finding(
        "unlike the training",
        sentences(messages) if messages else "",
        tr("The score says little about these. Label some of them, and train again."),
        [samples[row].id for row in unlike],
    )


def _exceeds(values: Floats, others: Floats, ratio: float) -> bool:
    if min(len(values), len(others)) < _LEAST_BATCH:
        return False
    return bool(np.median(values) > ratio * np.median(others) and (values[:, None] > others).mean() >= _SEPARATION)


def _distances(vectors: Vectors, families: Indices, rows: Indices, references: Indices) -> Floats:
    """From each of `rows` to its fifth nearest of the `references`, outside its family."""
    references = _thinned(references, _MAX_REFERENCES)
    distances = np.zeros(len(rows))
    for start in range(0, len(rows), _AT_ONCE):
        part = rows[start : start + _AT_ONCE]
        cosines = vectors[part] @ vectors[references].T
        cosines[families[part, None] == families[references]] = -1
        distances[start : start + _AT_ONCE] = 1 - np.partition(cosines, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS]
    return distances


def _thinned(rows: Indices, most: int) -> Indices:
    return rows[:: 1 + len(rows) // most]


def _vectors(repository: Repository, samples: Sequence[Sample]) -> tuple[Flags, Vectors]:
    """Which samples are embedded, and a row for every sample."""
    has_vector, vectors = np.zeros(len(samples), bool), np.zeros((len(samples), DIMENSIONS), np.float32)
    if has_embeddings(repository):
        with open_embeddings(repository) as embeddings:
            embedded = dict.fromkeys(embeddings.embedded(samples))
            has_vector[:] = [sample in embedded for sample in samples]
            vectors[has_vector] = embeddings.images(embedded)
    return has_vector, vectors
