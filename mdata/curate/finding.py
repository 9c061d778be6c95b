"""What the audit reports."""

from dataclasses import dataclass, field

# The kinds that `mdata audit --fix` can cure, in the order in which it does so. Leaks come last, as excluding copies
# removes some.
FIXABLE = (
    "unreadable images",
    "blank images",
    "blurred images",
    "similar class names",
    "doubled labels",
    "duplicates",
    "re-encoded copies",
    "duplicates that disagree",
    "leaks",
)

COPIES = ("duplicates", "re-encoded copies")


@dataclass(frozen=True)
class Finding:
    """One kind of fault, with the images that have it.

    `groups` holds sample ids. For copies, each group is one picture, with the best copy first. For leaks, each is a
    family that crosses the splits. `class_groups` holds class names that may be one class, the commonest first.
    """

    kind: str  # in English; also the name of its saved view
    message: str
    cure: str
    sample_ids: list[str]
    groups: list[list[str]] = field(default_factory=list)
    class_groups: list[list[str]] = field(default_factory=list)
    object_ids: dict[str, list[str]] = field(default_factory=dict)  # by sample id; of a copy, those the best one lacks
    command: str = field(init=False, default="")  # that applies the cure, if there is one

    def __post_init__(self) -> None:
        if self.kind in FIXABLE and not (self.kind in COPIES and all_have_own_labels(self.groups, self.object_ids)):
            object.__setattr__(self, "command", f"mdata audit --fix {option_name(self.kind)}")


def all_have_own_labels(groups: list[list[str]], object_ids: dict[str, list[str]]) -> bool:
    """Whether each copy has a label that the best of its group lacks, so that none can go without a loss."""
    return all(id_ in object_ids for _, *others in groups for id_ in others)


def option_name(kind: str) -> str:
    """A kind as one word, which needs no quotes in a shell."""
    return kind.replace(" ", "-")
