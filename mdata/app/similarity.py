"""Gives the App's Embeddings panel and its search by similarity the embeddings that there are. It makes none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mdata.app.sdk import import_fiftyone
from mdata.core.dataset import Dataset
from mdata.core.files import write_atomically
from mdata.core.ids import stable_id
from mdata.core.objects import NO_OBJECTS
from mdata.curate.embeddings import Vectors, has_embeddings, open_embeddings
from mdata.history.repository import Repository
from mdata.store.schema import TRUTH

_DIMENSIONS = 96  # FiftyOne reads a whole index for each search
_MAX_TSNE_POINTS = 1500  # which take a few seconds. More are laid out by their first two principal components.
_LEAST_POINTS = 3
# FiftyOne centres the vectors. That keeps their distances, but its cosines would put an odd image among the usual ones.
_METRIC = "euclidean"


def register_embeddings(repository: Repository, dataset: Dataset) -> None:
    """As the brain keys `images_map`, `images_similar`, `objects_map` and `objects_similar`, each after `mdata_`."""
    if not has_embeddings(repository):
        return
    memo = repository.work / "cache" / "app-embeddings.txt"
    with open_embeddings(repository) as embeddings:
        samples = embeddings.embedded(sample for sample in dataset.samples if sample.is_original)
        targets = [(sample.objects or NO_OBJECTS).targets for sample in samples]
        inputs = stable_id(
            _METRIC,
            [(sample.id, sample.content) for sample in samples],
            [(objects.ids, objects.boxes_xyxy.tobytes()) for objects in targets],
        )
        if memo.exists() and memo.read_text(encoding="utf-8") == _state(repository, inputs):
            return
        stored = import_fiftyone().load_dataset(repository.dataset_name, reload=True)
        _register(stored, "images", embeddings.images(samples), [sample.id for sample in samples], None)
        image_ids = [sample.id for sample, objects in zip(samples, targets, strict=True) for _ in objects.ids]
        object_ids = [id_ for objects in targets for id_ in objects.ids]
        _register(stored, "objects", embeddings.objects(samples), image_ids, object_ids)
    write_atomically(memo, _state(repository, inputs).encode())


def _state(repository: Repository, inputs: str) -> str:
    """Also changes when a key is deleted, or the dataset is built anew."""
    with repository.store() as stored:
        return stable_id(inputs, sorted(stored.record().get("brain_methods") or ()))


def _register(
    stored: Any, name: str, vectors: Vectors, sample_ids: Sequence[str], object_ids: Sequence[str] | None
) -> None:
    import fiftyone.brain
    from sklearn.decomposition import PCA

    map_key, similar_key = f"mdata_{name}_map", f"mdata_{name}_similar"
    for key in {map_key, similar_key}.intersection(stored.list_brain_runs()):
        stored.delete_brain_run(key)
    if len(vectors) < _LEAST_POINTS or not np.ptp(vectors, axis=0).any():
        return
    components = PCA(min(_DIMENSIONS, len(vectors)), random_state=0).fit_transform(vectors)
    field = TRUTH if object_ids else None
    index = fiftyone.brain.compute_similarity(
        stored, patches_field=field, embeddings=False, backend="sklearn", metric=_METRIC, brain_key=similar_key
    )
    index.add_to_index(components, np.array(sample_ids), label_ids=np.array(object_ids) if object_ids else None)
    index.save()
    points = dict(zip(object_ids or sample_ids, _laid_out(components), strict=True))
    fiftyone.brain.compute_visualization(stored, patches_field=field, points=points, brain_key=map_key)


def _laid_out(components: Vectors) -> Vectors:
    """(n, 2)."""
    from sklearn.manifold import TSNE

    if len(components) > _MAX_TSNE_POINTS:
        return components[:, :2]
    return np.asarray(
        TSNE(perplexity=min(30, len(components) / 3), max_iter=400, random_state=0).fit_transform(components)
    )
