"""Chooses the objects that `augment --paste` takes, and the photos that receive them.

A pasted copy trains only where both its sources do. So the two come from one fold and one split, where they can.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import NamedTuple

from mdata.augment.copies import Planner, plan_pasted_copy
from mdata.augment.effects import random_stream
from mdata.augment.pasting import Cutout, cutouts_of, is_alone, shape_key
from mdata.augment.places import Surroundings, find_place, thumbnail
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.ids import stable_id
from mdata.core.images import ImageError, Pixels
from mdata.core.leaving_out import leave_out
from mdata.core.parallel import map_threads
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.core.words import many
from mdata.curate.closeness import left_out_of_split, reserved_for_test
from mdata.curate.sides import has_held_out
from mdata.editing.classes import require_classes

USUAL_COPIES = 300  # of a class
USUAL_COPIES_EACH = 30  # at most, of an object

_PHOTOS_TRIED = 24  # for a copy, of its own group and then of the others
_THUMBNAILS = 2_000  # kept in memory, at 77 KB each
_EXAMPLES_TRIED = 5  # objects, for each that a preview shows
_NO_PLACE = (
    "No object found a place: the other training photos have no free ground that looks like its surroundings. "
    "Import photos of the same scene with room in them, such as empty ones (`mdata import images FOLDER --empty`)."
)

Group = tuple[int | None, str | None]  # a fold and a split


class Order(NamedTuple):
    """One copy that is asked for. `key` is the same whenever the command is, wherever the object then goes."""

    cutout: Cutout
    key: str


class Pastes(NamedTuple):
    copies: list[Sample]  # planned, or stored already
    outdated: list[str]  # ids of stored copies whose sources have parted, and that new ones replace
    notes: list[str]


class Pairing:
    """`receivers` are the chosen originals, and `command` is what else tells one command's copies from another's."""

    def __init__(
        self, dataset: Dataset, receivers: Sequence[Sample], plan: Planner, seed: int, command: str, reporter: Reporter
    ) -> None:
        self._dataset, self._plan, self._seed, self._command, self._reporter = dataset, plan, seed, command, reporter
        self._groups = _groups(dataset)
        self._receivers = sorted(
            (sample for sample in receivers if sample.id in self._groups), key=lambda sample: stable_id(seed, sample.id)
        )
        self._unreadable: dict[str, ImageError] = {}
        self._thumbnail: Callable[[Sample], Pixels | None] = lru_cache(_THUMBNAILS)(self._read)
        if not self._receivers:
            raise MdataError("Objects are pasted only into images that train, and the chosen ones are all held out.")

    def orders(self, label: str, count: int | None) -> list[Order]:
        """`count` copies of each object of the class, or else the usual number."""
        cutouts = self.cutouts(label, None if count else USUAL_COPIES)
        count = count or min(USUAL_COPIES_EACH, round(USUAL_COPIES / len(cutouts)))
        return [self.order(cutout, index) for cutout in cutouts for index in range(count)]

    def order(self, cutout: Cutout, index: int) -> Order:
        return Order(cutout, stable_id(cutout.donor.id, shape_key(cutout.shape), self._command, self._seed, index))

    def cutouts(self, label: str, most: int | None = None) -> list[Cutout]:
        """The class's objects that can be pasted, in an order that the seed fixes."""
        dataset = self._dataset
        require_classes([label], dataset.classes)
        ids = dataset.table.ids(dataset.table.with_targets([dataset.classes[label]]))
        cutouts = [cutout for id_ in ids if id_ in self._groups for cutout in cutouts_of(dataset.by_id[id_], label)]
        if not cutouts:
            raise MdataError(f"No image that trains has an object of {label!r}. Held-out objects are never pasted.")
        cutouts.sort(key=lambda cutout: stable_id(self._seed, cutout.donor.id, shape_key(cutout.shape)))
        alone = list(islice(filter(is_alone, cutouts), most))
        if not alone:
            raise MdataError(
                f"Every object of {label!r} overlaps another, which would be pasted with no label. "
                "Label one that stands alone, or draw outlines in the place of boxes."
            )
        if len(alone) != most and (crowded := len(cutouts) - len(alone)):
            self._reporter.say(
                f"{label}: {crowded:,} of {many(len(cutouts), 'object')} overlap others, and are not used."
            )
        return alone

    def plan(self, orders: Sequence[Order], workers: int | None = None) -> Pastes:
        stored = self._stored()
        shortlists = self._shortlists(orders)

        def fill(order: Order) -> Sample | None:
            if (copy := stored.get(order.key)) and self._is_together(copy):
                return copy
            return self._planned(order, *shortlists)

        filled = list(self._reporter.track(map_threads(fill, orders, workers), "Finding places", len(orders)))
        if self._unreadable:
            errors = [error for _, error in sorted(self._unreadable.items())]
            leave_out(errors, len(self._groups), self._reporter)
        replaced = ((stored.get(order.key), copy) for order, copy in zip(orders, filled, strict=True))
        outdated = [old.id for old, new in replaced if old and new and old.id != new.id]
        if not (copies := list(filter(None, filled))):
            raise MdataError(_NO_PLACE)
        return Pastes(copies, outdated, list(self._notes(copies, len(orders))))

    def examples(self, labels: Sequence[str], objects: int, count: int) -> list[tuple[Cutout, list[Sample]]]:
        """About that many objects, each with up to `count` planned copies. Those that find no place are passed over."""
        examples: list[tuple[Cutout, list[Sample]]] = []
        for label in dict.fromkeys(labels):
            cutouts = self.cutouts(label, _EXAMPLES_TRIED * objects)
            orders = [[self.order(cutout, index) for index in range(count)] for cutout in cutouts]
            shortlists = self._shortlists(list(chain(*orders)))
            planned = (list(filter(None, (self._planned(order, *shortlists) for order in row))) for row in orders)
            placed = ((cutout, copies) for cutout, copies in zip(cutouts, planned, strict=True) if copies)
            examples += islice(placed, max(1, objects // len(labels)))
        if not examples:
            raise MdataError(_NO_PLACE)
        return examples

    def _notes(self, copies: Sequence[Sample], asked: int) -> Iterator[str]:
        if unplaced := asked - len(copies):
            yield f"Copies not made, as no free place looked like the object's own: {unplaced:,} of {asked:,}."
        if apart := sum(not self._is_together(copy) for copy in copies):
            yield f"Copies of two photos from different folds or splits, which train for fewer models: {apart:,}."
        if not self._dataset.folding and not has_held_out(self._dataset):
            yield (
                "A pasted copy trains only where both its photos do. After `mdata kfold` or `mdata split`, "
                "run this command again: it replaces the copies whose photos have parted."
            )

    def _stored(self) -> dict[str, Sample]:
        """The project's pasted copies, by the keys of their orders."""
        table = self._dataset.table
        copies = map(self._dataset.by_id.__getitem__, table.ids(table.is_pasted))
        return {copy.lineage.parameters["paste"]["order"]: copy for copy in copies if copy.lineage}

    def _is_together(self, copy: Sample) -> bool:
        source, donor = self._dataset.sources_of(copy)
        return self._groups.get(source.id) == self._groups[donor.id]

    def _shortlists(self, orders: Sequence[Order]) -> tuple[dict[Group, list[Sample]], list[Sample]]:
        """The photos to try, for each group and for any. Few are read, however many the project has."""
        room: dict[Group, int] = defaultdict(lambda: _PHOTOS_TRIED)
        for order in orders:
            room[self._groups[order.cutout.donor.id]] += 1
        own: dict[Group, list[Sample]] = defaultdict(list)
        for sample in self._receivers:
            if len(own[group := self._groups[sample.id]]) < room.get(group, 0):
                own[group].append(sample)
        return own, self._receivers[: _PHOTOS_TRIED + len(orders)]

    def _planned(
        self, order: Order, own: Mapping[Group, Sequence[Sample]], everywhere: Sequence[Sample]
    ) -> Sample | None:
        donor = order.cutout.donor
        if (small := self._thumbnail(donor)) is None:
            return None
        surroundings = Surroundings.of(order.cutout, small)
        rng = random_stream(int(order.key[:13], 16), "paste")

        def some(photos: Sequence[Sample]) -> Iterator[Sample]:
            return (photos[row] for row in rng.choice(len(photos), min(len(photos), _PHOTOS_TRIED), replace=False))

        group = self._groups[donor.id]
        others = (sample for sample in some(everywhere) if self._groups[sample.id] != group)
        new_scenes_first = sorted(some(own.get(group, ())), key=lambda sample: sample.family == donor.family)
        for source in (*new_scenes_first, *others):
            is_itself = source.id == donor.id or (source.content and source.content == donor.content)
            if is_itself or (small := self._thumbnail(source)) is None:
                continue
            if paste := find_place(surroundings, source, small, rng):
                return plan_pasted_copy(source, donor, paste, order.key, self._plan)
        return None

    def _read(self, sample: Sample) -> Pixels | None:
        try:
            return thumbnail(sample)
        except ImageError as error:
            self._unreadable[sample.id] = error
            return None


def _groups(dataset: Dataset) -> dict[str, Group]:
    """By id, the originals that can train. Those of one group train for the same models."""
    left_out = left_out_of_split(dataset) if has_held_out(dataset) else set()
    reserved = reserved_for_test(dataset)
    sides = {
        sample: None if sample.id in left_out else sample.split or "train"
        for sample in dataset.labelled_originals
        if sample.id not in reserved
    }
    # Folds are made of val images too.
    return {sample.id: (sample.fold, side) for sample, side in sides.items() if dataset.folding or side == "train"}
