"""Carries a command's change over to a sample that someone has edited since the command read it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mdata.core.errors import MdataError
from mdata.core.sample import Sample
from mdata.history.encoding import are_equal

# The sample as it was read, as the command wants it, and as it is now -> what it should become.
Rebase = Callable[[Sample | None, Sample | None, Sample | None], Sample | None]

# What changes as one. Each of users' fields is a part too.
_PARTS = (
    ("objects", "marks", "drafts", "width", "height", "lineage"),
    ("path", "content"),
    *((name,) for name in ("name", "tags", "number", "fold", "family", "clip", "time_s")),
)


class ConflictError(MdataError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} was edited in the App or through FiftyOne while this command was changing it. The edit is kept, "
            "and the command has changed nothing. Run it again."
        )


def rebased(old: Sample | None, new: Sample | None, edited: Sample | None) -> Sample | None:
    """Refuses where both have changed the same part."""
    if are_equal(edited, old):
        return new
    if edited is None or are_equal(edited, new):
        return edited
    if new is None and edited.lineage:
        return None
    if old is None or new is None:
        raise ConflictError(edited.name)
    result = edited
    for part in _PARTS:
        if not _agree(old, new, part):
            if not (_agree(edited, old, part) or _agree(edited, new, part)):
                raise ConflictError(edited.name)
            result = replace(result, **_values(new, part))
    fields = dict(edited.fields)
    for name in old.fields.keys() | new.fields.keys():
        if (value := new.fields.get(name)) != old.fields.get(name):
            if fields.get(name) not in (value, old.fields.get(name)):
                raise ConflictError(edited.name)
            fields[name] = value
    return replace(result, fields={name: value for name, value in fields.items() if value is not None})


def rebased_or_edited(old: Sample | None, new: Sample | None, edited: Sample | None) -> Sample | None:
    """Where both have changed the same part, the edit stands."""
    try:
        return rebased(old, new, edited)
    except ConflictError:
        return edited


def _agree(first: Sample, second: Sample, part: tuple[str, ...]) -> bool:
    return are_equal(first, replace(first, **_values(second, part)))


def _values(sample: Sample, part: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(sample, name) for name in part}
