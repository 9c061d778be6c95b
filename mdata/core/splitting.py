"""How a project was split into train, val and test, kept so that new images can join by the same rule."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Splitting:
    """Images carry their split as a tag. Only the test set is listed here, since no edit of a tag may change it."""

    val: float  # shares of the labelled originals
    test: float
    seed: int = 0
    group_by: str | None = None  # images that agree in this stay together
    is_adopted: bool = False  # the tags were there, and mdata did not choose them
    test_ids: frozenset[str] = frozenset()
