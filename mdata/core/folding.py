"""How a project's folds were made, kept so that new images can join them by the same rule."""

from dataclasses import dataclass

LEAKS_STAMP = (
    "LEAKS ALLOWED: near-duplicates are on both sides, so scores are too high. Compare only with published ones."
)


@dataclass(frozen=True)
class Folding:
    k: int
    seed: int = 0
    group_by: str | None = None  # images that agree in this stay together
    leave_one_out: bool = False  # each group is a fold
    order_by: str | None = None  # folds follow this order, and each is scored by a model of the earlier ones
    allow_leaks: bool = False  # families are ignored
