"""All the look-alikes that the cut of a chain leaves in different families.

The search for candidates gives each image only its few likeliest partners. That is enough to join a family, but not to
guard a cut. So a short chain has all its pairs compared. In a long one the search goes from each link that was cut to
the partners of its ends, for as long as it finds more, and one image stands for all that show the same picture.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, permutations, product

from mdata.curate.comparison import Comparison
from mdata.curate.disjoint_sets import DisjointSets
from mdata.curate.likeness import Likeness, Pair

Links = Mapping[Pair, Comparison]

_SHORT_CHAIN = 128  # images
_MIN_COMMON_SIDE = 0.03  # of an image; less is within the error of an alignment


def find_neighbours(likeness: Likeness, families: DisjointSets, new_links: Links) -> set[Pair]:
    """`new_links` are those of the images that had no family yet."""
    samples = likeness.samples
    # What resembles an old image may resemble the new one beside it, too.
    old_rows = {row for pair in new_links for row in pair if samples[row].family}
    cut = _crossing(families, {**new_links, **_links_of(likeness, old_rows)})
    links = _links_of(likeness, _members(families, cut))
    if not links:
        return set()
    links |= likeness.related(_pairs_of_short_chains(likeness, families, cut))
    twins = _twins(likeness, families, links)
    links |= _search_onward(likeness, families, links, twins)
    pairs = {*_crossing(families, links), *_showing_the_same_part(families, links)}
    first_twins = {(twins[first][0], twins[second][0]) for first, second in pairs}
    return {_ordered(*pair) for first, second in first_twins for pair in product(twins[first], twins[second])}


def _crossing(families: DisjointSets, links: Links) -> dict[Pair, Comparison]:
    return {pair: link for pair, link in links.items() if not families.connected(*pair)}


def _members(families: DisjointSets, pairs: Iterable[Pair]) -> set[int]:
    roots = {families[row] for pair in pairs for row in pair}
    return {row for root in roots for row in families.members(root)}


def _links_of(likeness: Likeness, rows: set[int]) -> dict[Pair, Comparison]:
    return dict(likeness.related([pair for pair in likeness.candidates if not rows.isdisjoint(pair)])) if rows else {}


def _partners(pairs: Iterable[Pair]) -> dict[int, set[int]]:
    partners = defaultdict(set)
    for first, second in pairs:
        partners[first].add(second)
        partners[second].add(first)
    return partners


def _twins(likeness: Likeness, families: DisjointSets, links: Links) -> dict[int, list[int]]:
    """For each linked row, all that show its picture, exactly or re-encoded. The first of them stands for the rest."""
    partners = _partners(pair for pair, link in links.items() if link.is_same_picture and families.connected(*pair))
    identical = {rows[0]: rows for rows in likeness.identical}
    twins: dict[int, list[int]] = {}
    for first in sorted({row for pair in links for row in pair}):
        group: list[int] = []
        found = [] if first in twins else [first]
        while found:  # each is compared with the first, since a slow video drifts
            group += [twin for row in found for twin in identical.get(row, [row])]
            twins |= dict.fromkeys(found, group)
            others = sorted({partner for row in found for partner in partners[row] if partner not in twins})
            related = likeness.related([(first, other) for other in others])
            found = [other for (_, other), link in related if link.is_same_picture]
    return twins


def _pairs_of_short_chains(likeness: Likeness, families: DisjointSets, cut: Links) -> list[Pair]:
    """Those that a cut has parted, in chains of whole views such as the frames of a video."""
    chains = DisjointSets(len(likeness.samples))
    for pair in likeness.candidates:
        chains.merge(*pair)
    roots = {chains[first] for (first, _), link in cut.items() if not link.is_partial}
    short = [sorted(rows) for rows in map(chains.members, sorted(roots)) if len(rows) <= _SHORT_CHAIN]
    return [pair for rows in short for pair in combinations(rows, 2) if not families.connected(*pair)]


def _search_onward(likeness: Likeness, families: DisjointSets, links: Links, twins: Mapping[int, list[int]]) -> Links:
    tried = {_ordered(twins[first][0], twins[second][0]) for first, second in links}
    partners = _partners(_ordered(twins[a][0], twins[b][0]) for a, b in likeness.candidates if (a, b) in links)
    frontier = [pair for pair in tried if not families.connected(*pair)]
    found: dict[Pair, Comparison] = {}
    while frontier:
        steps = [step for pair in frontier for step in (pair, pair[::-1])]
        untried = {_ordered(start, end) for start, middle in steps for end in partners[middle]} - tried
        tried |= untried
        new_links = dict(likeness.related(sorted(pair for pair in untried if not families.connected(*pair))))
        found |= new_links
        frontier = list(new_links)
    return found


def _showing_the_same_part(families: DisjointSets, links: Links) -> Iterator[Pair]:
    """Of a third image. This finds two mosaics of one photo, and tiles that share only a corner."""
    views = defaultdict(list)
    for pair, link in links.items():
        if link.is_copy:
            for row, partner, box in zip(pair, pair[::-1], link.overlaps_xyxy, strict=True):
                views[row].append((partner, box, link.is_partial))
    for row in {row for pair, link in links.items() if link.is_partial for row in pair}:
        for (first, first_box, is_partial), (second, second_box, _) in permutations(views[row], 2):
            x0s, y0s, x1s, y1s = zip(first_box, second_box, strict=True)
            common_side = min(min(x1s) - max(x0s), min(y1s) - max(y0s))
            if is_partial and common_side > _MIN_COMMON_SIDE and not families.connected(first, second):
                yield _ordered(first, second)


def _ordered(first: int, second: int) -> Pair:
    return min(first, second), max(first, second)
