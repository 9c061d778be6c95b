"""Which training image comes next."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mdata.core.objects import NO_OBJECTS, Floats
from mdata.core.sample import Sample


class Sampler:
    """An epoch has as many draws as there are images. Each comes as often as its weight says, to within one draw."""

    def __init__(self, samples: Sequence[Sample], seed: int, *, balance: bool) -> None:
        weights = balanced_weights(samples) if balance else np.ones(len(samples))
        self._seed, self._count = seed, len(samples)
        self._borders = np.cumsum(weights)[:-1] / weights.sum()  # between the images' parts of the range 0 to 1
        self._latest_epoch: dict[int, list[int]] = {}

    def at(self, place: int) -> int:
        epoch, position = divmod(place, self._count)
        if (rows := self._latest_epoch.get(epoch)) is None:
            rng = np.random.default_rng([self._seed, epoch])
            rows = self._rows((rng.permutation(self._count) + rng.random()) / self._count)
            self._latest_epoch = {epoch: rows}
        return rows[position]

    def at_random(self, count: int, rng: np.random.Generator) -> list[int]:
        return self._rows(rng.random(count))

    def _rows(self, points: Floats) -> list[int]:
        return np.searchsorted(self._borders, points, side="right").tolist()


def balanced_weights(samples: Sequence[Sample]) -> Floats:
    """A family counts as the square root of its size, as the frames of one video teach much the same.

    An image then gains the square root of how rare its rarest class is (Gupta et al., 2019). Empty images get half of
    the draws at most.
    """
    families = _families(samples)
    family_sizes = Counter(families)
    weights = 1 / np.sqrt([family_sizes[family] for family in families])
    classes = [set((sample.objects or NO_OBJECTS).targets.labels) for sample in samples]
    draws: Counter[str] = Counter()
    for names, weight in zip(classes, weights, strict=True):
        draws.update(dict.fromkeys(names, weight))
    commonest = max(draws.values(), default=1)
    rarest = [min((draws[name] for name in names), default=commonest) for names in classes]
    weights *= np.sqrt(commonest / np.array(rarest))
    is_empty = np.array([not names for names in classes])
    if is_empty.any() and not is_empty.all():
        weights[is_empty] *= min(1, weights[~is_empty].sum() / weights[is_empty].sum())
    return weights


def _families(samples: Sequence[Sample]) -> list[str]:
    """A copy counts with its source, or if it was pasted into, with the image that its object comes from."""
    by_id = {sample.id: sample.family or sample.id for sample in samples}
    originals = (sample.lineage.source_ids[-1] if sample.lineage else sample.id for sample in samples)
    return [by_id.get(id_, id_) for id_ in originals]
