"""Families: images that must stay on one side of a split."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from mdata.core.sample import Sample
from mdata.curate.likeness import Likeness, Pair

NEIGHBOUR_S = 5.0  # frames of one clip that are no further apart than this
_CHAIN_SHARE, _MIN_CHAIN = 0.1, 8  # a chain of look-alikes is cut where it would pass both
_PROBES = 3

# Roboflow's name for its copies, and that of our own once exported.
_COPY_NAME = re.compile(r"(.+)\.rf\.[0-9a-f]+(?:_\w+)?\.\w+|(.+)_aug[0-9a-f]{8}(?:_\d+)?\.jpg")


@dataclass(frozen=True)
class Families:
    names: list[str]  # for each sample
    neighbours: list[tuple[str, str]]  # ids of look-alikes that a cut left in different families


def find_families(likeness: Likeness) -> Families:
    """Group the samples. Those that have a family keep it, unless one that has none joins it to another."""
    samples = likeness.samples
    sets = DisjointSet(range(len(samples)))
    for keys in ([sample.family for sample in samples], _source_names(samples)):
        join_equal(sets, keys)
    for first, *others in likeness.identical():
        for other in others:
            sets.merge(first, other)
    limit = max(_MIN_CHAIN, int(_CHAIN_SHARE * len(samples)))
    cut = []
    for first, second in [*_links_by_content(likeness, sets, limit), *_links_by_time(samples)]:
        if sets.connected(first, second):
            continue
        if sets.subset_size(first) + sets.subset_size(second) <= limit or _all_alike(likeness, sets, first, second):
            sets.merge(first, second)
        else:
            cut.append((first, second))
    names = {sets[next(iter(rows))]: _name([samples[row] for row in rows]) for rows in sets.subsets()}
    neighbours = [(samples[first].id, samples[second].id) for first, second in cut if not sets.connected(first, second)]
    return Families([names[sets[row]] for row in range(len(samples))], neighbours)


def join_equal(sets: DisjointSet, keys: Iterable[Hashable | None]) -> None:
    """Merge the rows that have equal keys; None is equal to nothing."""
    first_with: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        if key is not None:
            sets.merge(first_with.setdefault(key, row), row)


def _source_names(samples: Sequence[Sample]) -> list[str | None]:
    matches = [_COPY_NAME.fullmatch(sample.file_name) for sample in samples]
    sources = {match[2] for match in matches if match and match[2]}
    stems = [sample.file_name.rpartition(".")[0] for sample in samples]
    return [
        (match[1] or match[2]) if match else stem if stem in sources else None
        for match, stem in zip(matches, stems, strict=True)
    ]


def _links_by_content(likeness: Likeness, known: DisjointSet, limit: int) -> list[Pair]:
    """The surest first: copies, then images of the same objects."""
    samples = likeness.samples
    settled = DisjointSet(range(len(samples)))  # what is sure to end in one family needs no more comparing
    join_equal(settled, (known[row] for row in range(len(samples))))

    def needed(pair: Pair) -> bool:
        return not all(samples[row].family for row in pair) and not settled.connected(*pair)

    links = []
    for pair, found in likeness.compared(likeness.candidates(), needed):
        links.append((0 if found.is_copy else 1, found.difference if found.is_copy else -found.correlation, pair))
        if found.is_copy and sum(map(settled.subset_size, pair)) <= limit // 2:
            settled.merge(*pair)
    return [pair for *_, pair in sorted(links)]


def _links_by_time(samples: Sequence[Sample]) -> Iterator[Pair]:
    clips = defaultdict(list)
    for row, sample in enumerate(samples):
        if sample.clip is not None and sample.time_s is not None:
            clips[sample.clip].append((sample.time_s, row))
    close = []
    for frames in map(sorted, clips.values()):
        for step in range(1, len(frames)):
            pairs = [
                (a, b) for (a_s, a), (b_s, b) in zip(frames, frames[step:], strict=False) if b_s - a_s <= NEIGHBOUR_S
            ]
            if not pairs:
                break
            close += pairs
    return (pair for pair in close if not all(samples[row].family for row in pair))


def _all_alike(likeness: Likeness, sets: DisjointSet, first: int, second: int) -> bool:
    """Copies of one picture all resemble each other, however many they are. The ends of a chain do not."""
    if likeness.samples[first].clip or likeness.samples[second].clip:
        return False  # a frame that is left apart still has its neighbours kept from training
    rng = np.random.default_rng([first, second])
    own, other = (rng.choice(sorted(sets.subset(row)), _PROBES).tolist() for row in (first, second))
    ends = [(min(sets.subset(first)), max(sets.subset(second)))]
    for pair in [*ends, *zip(own, other, strict=True)]:
        (found,) = likeness.compare([(min(pair), max(pair))])
        if not (found and found.is_copy):
            return False
    return True


def _name(members: list[Sample]) -> str:
    """The name that most members have had, so that names last; else that of the earliest member."""
    had = Counter(sorted(sample.family for sample in members if sample.family))
    return had.most_common(1)[0][0] if had else f"family-{min(sample.number for sample in members)}"
