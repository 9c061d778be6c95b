"""How a project's folds were dealt, kept so that new images can join them by the same rule."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Folding:
    k: int
    seed: int = 0
    group_by: str | None = None
    allow_leaks: bool = False
