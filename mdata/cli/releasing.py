"""The commands that freeze a dataset, and show what has changed since."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from mdata.cli.summaries import LISTED, parts_table
from mdata.cli.terminal import AllowLeaks, Json, Lang, open_project, show, table
from mdata.core.words import first_few, many

if TYPE_CHECKING:
    from mdata.editing.diffing import Diff
    from mdata.editing.releasing import Released
    from mdata.history.releases import Release

_IMAGE_CHANGES = {
    "added": "added",
    "removed": "removed",
    "replaced": "replaced by another picture",
    "renamed": "renamed",
    "labels": "with other labels",
    "split": "in another split",
    "excluded": "excluded",
    "included": "included again",
    "tags": "with other tags",
    "fold": "in another fold",
}


def release(
    name: Annotated[
        str | None, Argument(metavar="NAME", help="Such as v1. With none, the releases are listed.")
    ] = None,
    allow_leaks: AllowLeaks = False,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Freeze the labels, classes and split under a name, with checksums and a dataset card."""
    if name is None:
        show({"releases": open_project(store=False).releases()}, as_json, lambda result: _listed(result["releases"]))
    else:
        show(open_project().release(name, allow_leaks=allow_leaks, lang=lang), as_json, _released)


def diff(
    first: Annotated[str, Argument(metavar="A", help="A release, or a state from `mdata history`.")],
    second: Annotated[str | None, Argument(metavar="B", help="The same.", show_default="the current state")] = None,
    as_json: Json = False,
) -> None:
    """Show what has changed from one release or state to another."""
    show(open_project().diff(first, second), as_json, _differences)


def _released(result: Released) -> Iterator[str]:
    yield f"Released {result.release}: {many(result.images, 'image')} and {many(result.objects, 'object')}."
    yield from parts_table("split", list(result.splits.items())) if result.splits else ()
    yield from result.notes
    yield f"Card: {result.card}"
    yield f"Next: mdata export yolo {result.release}-yolo --release {result.release}"


def _listed(releases: Sequence[Release]) -> Iterator[str]:
    if not releases:
        yield "There is no release yet.\nNext: mdata release v1"
        return
    rows = [(item.name, item.time[:19].replace("T", " "), item.images, item.objects) for item in releases]
    yield from table(("release", "time", "images", "objects"), rows)
    yield f"Next: mdata diff {releases[-1].name}"


def _differences(result: Diff) -> Iterator[str]:
    counts = {
        "Images": {text: result.images.get(kind, 0) for kind, text in _IMAGE_CHANGES.items()},
        "Labels": result.labels,
        "Augmented copies": {"added": result.copies_added, "removed": result.copies_removed},
    }
    lines = [
        f"{subject}: {', '.join(f'{count:,} {text}' for text, count in by_kind.items() if count)}."
        for subject, by_kind in counts.items()
        if any(by_kind.values())
    ]
    lines += [f"Classes: {'; '.join(result.classes)}."] if result.classes else []
    yield f"From {result.first} to {result.second}" + (
        ":" if lines else ", no image, label, class or split has changed."
    )
    yield from lines
    changes = [f"{change.image}: {'; '.join(change.changes)}" for change in result.changed]
    yield from (f"  {line}" for line in first_few(changes, LISTED, ", which --json lists"))
