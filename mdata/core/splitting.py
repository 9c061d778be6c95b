"""How a project was split into train, val and test, kept so that new images can join by the same rule."""

from dataclasses import dataclass
from typing import NamedTuple

USUAL_SHARE = 0.15


class FormerImage(NamedTuple):
    """A locked test image that was deleted or replaced. Old scores used it, so its near-duplicates never train."""

    id: str
    name: str
    width: int
    height: int
    content: str
    family: str | None


@dataclass(frozen=True)
class Splitting:
    """Images carry their split as a tag. Only the test set is listed here, since no edit of a tag may change it."""

    val: float = USUAL_SHARE  # of the labelled originals
    test: float = USUAL_SHARE
    seed: int = 0
    group_by: str | None = None  # images that agree in this stay together
    is_adopted: bool = False  # the tags were there, and mdata did not choose them
    test_ids: frozenset[str] = frozenset()  # with those of `former`
    former: tuple[FormerImage, ...] = ()

    @property
    def shares(self) -> dict[str, float]:
        """Of the splits that are to have any images."""
        shares = {"train": 1 - self.val - self.test, "val": self.val, "test": self.test}
        return {name: share for name, share in shares.items() if share > 0}
