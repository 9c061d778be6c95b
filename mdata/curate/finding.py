"""What the audit reports."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    """One kind of fault, with the images that have it.

    `groups` holds sample ids. For copies, each group is one picture, with the best copy first. For leaks, each is a
    family that crosses the splits. `class_groups` holds class names that may be one class, the commonest first.
    """

    kind: str  # also the name of its saved view
    message: str
    cure: str
    sample_ids: list[str]
    groups: list[list[str]] = field(default_factory=list)
    class_groups: list[list[str]] = field(default_factory=list)
