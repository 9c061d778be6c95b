"""A batch is the images that one `mdata select` has tagged for labelling."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from mdata.core.dataset import Dataset
from mdata.core.words import many
from mdata.history.log import History
from mdata.history.repository import Repository

SELECT = "select"  # how the history's event begins
_TAG = re.compile(r"^batch-([0-9]{1,9})$")


@dataclass(frozen=True)
class Batch:
    tag: str
    images: int  # less the excluded
    labelled: int

    @property
    def is_done(self) -> bool:
        return self.labelled == self.images

    def __str__(self) -> str:
        return f"{self.tag}: {self.labelled:,} of {many(self.images, 'image')} labelled"


def batch_number(tag: str) -> int:
    """0 for any other tag."""
    return int(match[1]) if (match := _TAG.match(tag)) else 0


def next_tag(tags: Iterable[str]) -> str:
    return f"batch-{max(map(batch_number, tags), default=0) + 1}"


def has_selected(repository: Repository) -> bool:
    return any(state.event.startswith(SELECT) for state in History(repository.root).states)


def list_batches(repository: Repository, dataset: Dataset) -> list[Batch]:
    """Oldest first. No label is loaded, and a project that has never selected is not searched."""
    if not has_selected(repository):
        return []
    with repository.store() as stored:
        tags = {str(found["_id"]): found["tags"] for found in stored.samples.find({"tags": _TAG}, {"tags": True})}
    table = dataset.table
    rows = table.among("id", tags) & table.is_original & ~table.is_excluded
    images, labelled = (
        Counter(tag for id_ in table.ids(chosen) for tag in set(tags[id_]) if batch_number(tag))
        for chosen in (rows, rows & table["is_labelled"])
    )
    return [Batch(tag, images[tag], labelled[tag]) for tag in sorted(images, key=batch_number)]
