"""Families: images that must stay on one side of a split."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mdata.core.sample import Sample
from mdata.curate.comparison import Comparison
from mdata.curate.disjoint_sets import DisjointSets
from mdata.curate.frames import close_in_number, close_in_time
from mdata.curate.likeness import Likeness, Pair
from mdata.curate.neighbours import find_neighbours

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
    families = DisjointSets(len(samples))
    families.merge_equal(sample.family for sample in samples)
    families.merge_equal(source_names(samples))
    families.merge_equal(map(likeness.digests.get, range(len(samples))))
    limit = max(_MIN_CHAIN, int(_CHAIN_SHARE * len(samples)))
    by_content = _links_by_content(likeness, families, limit)
    by_time = _with_a_new_image(samples, close_in_time(samples))
    # A mosaic joins four photos that have nothing else in common, so its links are the first to be cut.
    mosaics = [pair for pair, comparison in by_content.items() if comparison.is_mosaic]
    views = [pair for pair, comparison in by_content.items() if not comparison.is_mosaic]
    for pair in [*views, *by_time, *mosaics]:
        if not families.connected(*pair) and (_size(families, pair) <= limit or _all_alike(likeness, families, *pair)):
            families.merge(*pair)
    by_number = _with_a_new_image(samples, close_in_number(likeness, families))
    neighbours = {*find_neighbours(likeness, families, by_content), *by_time, *by_number}
    names = {families[rows[0]]: _name([samples[row] for row in rows]) for rows in families.groups()}
    return Families(
        names=[names[families[row]] for row in range(len(samples))],
        neighbours=[(samples[a].id, samples[b].id) for a, b in sorted(neighbours) if not families.connected(a, b)],
    )


def _with_a_new_image(samples: Sequence[Sample], pairs: Iterable[Pair]) -> list[Pair]:
    return [pair for pair in pairs if not all(samples[row].family for row in pair)]


def _size(sets: DisjointSets, pair: Pair) -> int:
    """Of the set that joining the two would make."""
    return sum(len(sets.members(row)) for row in pair)


def source_names(samples: Sequence[Sample]) -> list[str | None]:
    matches = [_COPY_NAME.fullmatch(sample.file_name) for sample in samples]
    sources = {match[2] for match in matches if match and match[2]}
    stems = [sample.file_name.rpartition(".")[0] for sample in samples]
    return [
        (match[1] or match[2]) if match else stem if stem in sources else None
        for match, stem in zip(matches, stems, strict=True)
    ]


def _links_by_content(likeness: Likeness, known: DisjointSets, limit: int) -> dict[Pair, Comparison]:
    """The surest first."""
    samples = likeness.samples
    settled = DisjointSets(len(samples))  # what is sure to end in one family needs no more comparing
    settled.merge_equal(known[row] for row in range(len(samples)))

    def is_needed(pair: Pair) -> bool:
        return not all(samples[row].family for row in pair) and not settled.connected(*pair)

    links = {}
    for pair, comparison in likeness.related(likeness.candidates, is_needed):
        links[pair] = comparison
        if comparison.is_copy and not comparison.is_partial and _size(settled, pair) <= limit // 2:
            settled.merge(*pair)
    return dict(sorted(links.items(), key=lambda link: (_doubt(link[1]), link[0])))


def _doubt(comparison: Comparison) -> tuple[int, float]:
    """Copies come first, then images of the same objects, then crops and tiles."""
    if comparison.is_partial:
        return 2, -comparison.overlap
    return (0, comparison.difference) if comparison.is_copy else (1, -comparison.correlation)


def _all_alike(likeness: Likeness, sets: DisjointSets, first: int, second: int) -> bool:
    """Copies of one picture all resemble each other, however many they are. The ends of a chain do not."""
    if likeness.samples[first].clip or likeness.samples[second].clip:
        return False  # a frame that is left apart still has its neighbours kept from training
    rng = np.random.default_rng([first, second])
    firsts, seconds = (rng.choice(sorted(sets.members(row)), _PROBES).tolist() for row in (first, second))
    ends = min(sets.members(first)), max(sets.members(second))
    for pair in [ends, *zip(firsts, seconds, strict=True)]:
        (comparison,) = likeness.compare([(min(pair), max(pair))])
        if not (comparison and comparison.is_copy) or comparison.is_mosaic:
            return False
    return True


def _name(members: list[Sample]) -> str:
    """The name that most members have had, so that names last; else that of the earliest member."""
    had = Counter(sorted(sample.family for sample in members if sample.family))
    return had.most_common(1)[0][0] if had else f"family-{min(sample.number for sample in members)}"
