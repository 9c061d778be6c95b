"""Runs a network on photos of another size than those it learned from.

Their size cannot tell the usual view with more pixels from a wider view, which is searched in overlapping tiles. So
both are tried.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from mdata.core.geometry import box_areas, from_region, moved, regions_of
from mdata.core.images import Pixels, load_image, scaled
from mdata.core.objects import Floats, Objects, Shape, outline_box, owners_of
from mdata.inference.network import ANY_SIDE_PX, Network, detect_objects

_SAME_SIZE = 1.2  # a network does not mind objects this many times larger or smaller than it knows them
_SAME_VIEW = 2.0  # a photo over this many times the usual side may always be a wider view
_OTHER_VIEW_LEAD = 2.0  # times the evidence for the usual view
_CONFIDENCE_POWER = 4  # so that many weak detections do not outweigh a few sure ones
_OVERLAP = 0.25  # of a tile, at least
_EDGE = 0.015  # of a tile: an object that comes this near a seam may be cut by it
_AGREEMENT = 0.4  # IoU, within what two tiles both see, of two pieces of one object


@dataclass(frozen=True)
class Predictor:
    """Runs a network on photos of any size."""

    network: Network
    side_px: int | None = None  # what photos are shrunk to; None follows the network's training

    def sides_for(self, width: int, height: int) -> tuple[int, ...]:
        """The longest sides to try a photo at: as the usual view, and perhaps as another view at the usual scale."""
        card, side = self.network.card, max(width, height)
        as_in_training = min(side, card.longest_side_px)
        if self.side_px or card.photo_side_px == ANY_SIDE_PX:
            return (min(side, self.side_px or card.longest_side_px),)
        usual = min(card.longest_side_px, card.photo_side_px)
        if 1 / _SAME_SIZE < as_in_training / usual < _SAME_SIZE and side <= _SAME_VIEW * card.photo_side_px:
            return (usual,)
        return usual, max(1, round(side * usual / card.photo_side_px))

    def load(self, path: Path, width: int, height: int) -> Pixels:
        return load_image(path, max(self.sides_for(width, height)))

    def __call__(self, pixels: Pixels, width: int, height: int) -> Objects:
        """The objects of a `width` x `height` photo, which `pixels` show at its full size or as `load` gives it."""
        return self.search(pixels, width, height, self.sides_for(width, height))[0]

    def search(self, pixels: Pixels, width: int, height: int, sides: Sequence[int]) -> tuple[Objects, int]:
        """The objects at the side that suits the photo, and that side. The first needs the least evidence."""
        first, *others = [(self._at_side(pixels, width, height, side), side) for side in sides]
        best = max(others, key=lambda tried: _evidence(tried[0]), default=None)
        return best if best and _evidence(best[0]) > _OTHER_VIEW_LEAD * _evidence(first[0]) else first

    def _at_side(self, pixels: Pixels, width: int, height: int, side: int) -> Objects:
        pixels, card = scaled(pixels, side), self.network.card
        if side <= card.longest_side_px:
            return detect_objects(self.network, pixels, width, height)
        tiles = tile_windows(pixels.shape[1], len(pixels), min(card.longest_side_px, card.photo_side_px or side))
        pieces = [
            moved(detect_objects(self.network, pixels[y0:y1, x0:x1], x1 - x0, y1 - y0), (1, 1), (x0, y0))
            for x0, y0, x1, y1 in tiles.astype(int).tolist()
        ]
        return moved(join_seams(pieces, tiles), (width / pixels.shape[1], height / len(pixels)), (0, 0))


def _evidence(objects: Objects) -> float:
    """Confident objects, each by its side. A count would favour the tiles, and an area one large false alarm."""
    return float(np.sqrt(box_areas(objects.boxes_xyxy)) @ objects.scores**_CONFIDENCE_POWER)


def tile_windows(width: int, height: int, side: int) -> Floats:
    """(tiles, 4) boxes of one size that cover the picture."""

    def starts(length: int) -> Floats:
        spare = max(length - side, 0)
        return np.linspace(0, spare, 1 + math.ceil(spare / (side * (1 - _OVERLAP)))).round()

    return np.array(
        [(x, y, x + min(side, width), y + min(side, height)) for y in starts(height) for x in starts(width)]
    )


def join_seams(per_tile: list[Objects], tiles: Floats) -> Objects:
    """Pieces from two tiles are one object if they agree within what both tiles see.

    An object that some tile saw whole is taken from there. Else its pieces are joined.
    """
    pieces = Objects.joined(per_tile)
    windows = tiles[owners_of(per_tile)]
    is_seam = windows != [0, 0, *tiles[:, 2:].max(axis=0)]
    is_cut = (is_seam & (abs(pieces.boxes_xyxy - windows) < _EDGE * (tiles[0, 2:]).max())).any(axis=1)
    regions, labels = regions_of(pieces), np.array(pieces.labels)
    first, second = shapely.STRtree(regions).query(regions, "intersects")
    rivals = (first < second) & (labels[first] == labels[second]) & (windows[first] != windows[second]).any(axis=1)
    first, second = first[rivals], second[rivals]
    both_see = shapely.intersection(shapely.box(*windows[first].T), shapely.box(*windows[second].T))
    in_first = shapely.intersection(regions[first], both_see)
    in_second = shapely.intersection(regions[second], both_see)
    shared = shapely.area(shapely.intersection(in_first, in_second))
    agree = shared > _AGREEMENT * shapely.area(shapely.union(in_first, in_second))
    shapes, joined = list(pieces), []
    for rows in _groups(len(pieces), first[agree].tolist(), second[agree].tolist()):
        best = shapes[min(rows, key=lambda row: (is_cut[row], -pieces.scores[row]))]
        joined.append(_united(best, regions[rows]) if is_cut[rows].all() else best)
    objects = Objects.of(joined)
    return objects[np.argsort(-objects.scores)]


def _united(best: Shape, regions: np.ndarray) -> Shape:
    outline = from_region(shapely.union_all(regions))
    return best._replace(box_xyxy=outline_box(outline), outline=best.outline and outline) if outline else best


def _groups(count: int, first: list[int], second: list[int]) -> list[list[int]]:
    from scipy.sparse import coo_array, csgraph

    _, numbers = csgraph.connected_components(coo_array((np.ones(len(first)), (first, second)), (count, count)))
    groups = defaultdict(list)
    for row, number in enumerate(numbers.tolist()):
        groups[number].append(row)
    return list(groups.values())
