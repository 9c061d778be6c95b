"""Chooses the next images to label, and tags them as a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.objects import NO_OBJECTS, Flags, Floats
from mdata.core.progress import Reporter
from mdata.core.sample import Sample, is_intact
from mdata.core.words import many
from mdata.curate.embeddings import Embeddings, open_embeddings
from mdata.curate.families import find_families, source_names
from mdata.curate.likeness import open_likeness
from mdata.curate.selection import Needs, best_distinct, discriminant, representative
from mdata.deploy.choosing import open_predictor, trained_runs
from mdata.editing.batches import SELECT, Batch, batch_number, list_batches, next_tag
from mdata.editing.choosing import Choice, UnknownImageError, named_images
from mdata.history.repository import Repository
from mdata.review.drafting import by_detector, spread_over

_EXAMPLE_IMAGES, _BACKGROUND_IMAGES = 200, 50  # at most, for `like` a class
_NEW_TAKEN, _NEW_CANDIDATES = 500, 2000  # images that one call embeds at most: two minutes' work for two cores
_CANDIDATES_EACH = 5  # for each image of the batch, where that is more
_BEST_PATCHES = 3  # that make an image's score


@dataclass(frozen=True)
class Selected:
    tag: str
    selected: list[str]  # the images' names, the most useful first
    like: str | None
    run: str | None  # whose doubts counted
    left: int  # unlabelled images that are in no batch yet, less exact copies of others
    batches: list[Batch]  # this one is the last


def select(repository: Repository, count: int, like: str | None, choice: Choice) -> Selected:
    dataset = repository.read()
    originals = [sample for sample in dataset.samples if sample.is_original and not sample.is_excluded]
    taken = [sample for sample in originals if sample.is_labelled or any(map(batch_number, sample.tags))]
    candidates = _candidates(choice.originals(dataset) if choice else originals, taken)
    run = None
    with open_embeddings(repository) as embeddings:
        if like is not None:
            chosen = _most_like(embeddings, dataset, like, candidates, count)
        else:
            run = next((run.name for run in reversed(trained_runs(repository.root))), None)
            chosen = _most_useful(embeddings, repository, taken, candidates, count, run)
    if not chosen:
        raise MdataError(
            f"No unlabelled image{f' that fits {choice}' if choice else ''} is left, other than excluded ones, copies "
            "and those of earlier batches. Add photos with `mdata import images FOLDER`."
        )

    with repository.change(SELECT) as change:
        present = change.dataset.by_id
        tag = next_tag(tag for sample in change.dataset.samples for tag in sample.tags)
        chosen = [present[sample.id] for sample in chosen if sample.id in present]
        change.dataset = change.dataset.updated(sample.tagged(tag) for sample in chosen)
        change.rebase = lambda old, new, edited: edited and edited.tagged(tag)
        change.event = f"{SELECT} {many(len(chosen), 'image')} as {tag}"
    return Selected(
        tag=tag,
        selected=[sample.name for sample in chosen],
        like=like,
        run=run,
        left=len(candidates) - len(chosen),
        batches=list_batches(repository, change.dataset),
    )


def _candidates(samples: Sequence[Sample], taken: Sequence[Sample]) -> list[Sample]:
    """One of each picture that is not taken."""
    seen, candidates = {sample.content or sample.id for sample in taken}, []
    for sample in samples:
        if (picture := sample.content or sample.id) not in seen and not sample.is_excluded:
            seen.add(picture)
            candidates.append(sample)
    return candidates


def _most_useful(
    embeddings: Embeddings,
    repository: Repository,
    taken: list[Sample],
    candidates: list[Sample],
    count: int,
    run: str | None,
) -> list[Sample]:
    if not candidates:
        return []
    embeddings.embed(_to_embed(embeddings, taken, candidates, count, repository.reporter))
    samples = list(filter(is_intact, embeddings.embedded([*taken, *candidates])))
    is_taken = np.isin([sample.id for sample in samples], [sample.id for sample in taken])
    if is_taken.all():
        return []
    needs = _needs(repository, samples, is_taken, run) if run else None
    sources = [name or sample.id for sample, name in zip(samples, source_names(samples), strict=True)]
    rows = representative(embeddings.images(samples), is_taken, _families(repository, samples), count, needs, sources)
    return [samples[row] for row in rows]


def _to_embed(
    embeddings: Embeddings, taken: list[Sample], candidates: list[Sample], count: int, reporter: Reporter
) -> list[Sample]:
    """In a large project an even sample, as all would take hours and give much the same batch."""
    missing_taken, missing = embeddings.missing(taken), embeddings.missing(candidates)
    some = spread_over(missing, max(_NEW_CANDIDATES, _CANDIDATES_EACH * count))
    some_taken = spread_over(missing_taken, _NEW_TAKEN)
    if left := len(missing_taken) + len(missing) - len(some_taken) - len(some):
        unseen = many(left, "image")
        reporter.say(f"The project is large, so this batch leaves {unseen} unseen. The next `select` sees more.")
    return [*embeddings.embedded([*taken, *candidates]), *some_taken, *some]


def _families(repository: Repository, samples: Sequence[Sample]) -> list[str]:
    """They are not stored, as labels tell more of who is related. Without those, the comparisons are done only once."""
    bare = [replace(sample, objects=None, family=None) for sample in samples]
    with open_likeness(bare, repository.work / "cache", repository.reporter) as likeness:
        return find_families(likeness).names


def _needs(repository: Repository, samples: Sequence[Sample], is_taken: Flags, run: str) -> Needs:
    predictor = open_predictor(repository.root, run, False, None, None, repository.reporter)
    classes, draft = predictor.network.card.classes, by_detector(predictor, run)
    doubt, shows = np.zeros(len(samples)), np.zeros((len(samples), len(classes)), bool)
    for row, sample in enumerate(repository.reporter.track(samples, "Asking the model")):
        objects = (sample.objects or NO_OBJECTS).targets
        if not is_taken[row]:
            objects, doubt[row] = draft(sample)
        shows[row] = [name in objects.labels for name in classes]
    return Needs(doubt, shows, shows[is_taken].sum(axis=0).astype(float))


def _most_like(
    embeddings: Embeddings, dataset: Dataset, like: str, candidates: list[Sample], count: int
) -> list[Sample]:
    """`like` is a class, or else names images."""
    examples = _examples(dataset, like)
    embeddings.embed([*examples, *candidates])
    if not (examples := embeddings.embedded(examples)):
        raise MdataError(f"No image of {like!r} can be read. `mdata audit` names the cause.")
    if not (candidates := embeddings.embedded(filter(is_intact, _candidates(candidates, examples)))):
        return []
    vectors = embeddings.images(candidates)
    if like in dataset.classes:
        scores = _class_scores(embeddings, like, examples, candidates)
    else:
        scores = (vectors @ embeddings.images(examples).T).max(axis=1).astype(float)
    return [candidates[row] for row in best_distinct(scores, vectors, count)]


def _examples(dataset: Dataset, like: str) -> list[Sample]:
    if like in dataset.classes:
        table = dataset.table
        ids = table.ids(table.is_original & ~table.is_excluded & table.with_targets([dataset.classes[like]]))
        if not ids:
            raise MdataError(f"No image shows a {like!r} yet. Label one, or give an image's name to --like.")
        return spread_over([dataset.by_id[id_] for id_ in ids], _EXAMPLE_IMAGES)
    try:
        return [dataset.source_of(sample) for sample in named_images(dataset, [like])]
    except UnknownImageError:
        classes = f" The classes are: {', '.join(dataset.classes)}." if dataset.classes else ""
        raise MdataError(f"There is no class and no image {like!r} in the project.{classes}") from None


def _class_scores(embeddings: Embeddings, name: str, examples: list[Sample], candidates: list[Sample]) -> Floats:
    """By an image's best patches, so that a small thing counts whatever surrounds it.

    The examples are part of the background, or else their scenery would pass for the class.
    """
    objects = []
    for sample in examples:
        targets = (sample.objects or NO_OBJECTS).targets
        boxes_xyxy = targets.boxes_xyxy[[label == name for label in targets.labels]]
        objects.append(embeddings.boxes(sample, boxes_xyxy))
    background = [*spread_over(examples, _BACKGROUND_IMAGES), *spread_over(candidates, _BACKGROUND_IMAGES)]
    direction = discriminant(np.concatenate(objects), np.concatenate([*map(embeddings.patches, background)]))
    return np.array([np.sort(embeddings.patches(sample) @ direction)[-_BEST_PATCHES:].mean() for sample in candidates])
