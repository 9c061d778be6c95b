"""The commands that show labels and correct them."""

import sys
import time
import webbrowser
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from mdata.cli.choosing import Classes, Images, Tags, View, chosen
from mdata.cli.deploying import Side, Threshold
from mdata.cli.summaries import LISTED, after_batches, batch_progress, many, unread
from mdata.cli.terminal import Device, Json, open_project, show, table
from mdata.core.desktop import has_desktop
from mdata.core.errors import UsageError
from mdata.core.words import first_few

if TYPE_CHECKING:
    from mdata.review.annotating import RoundTrip
    from mdata.review.deciding import Suspects
    from mdata.review.drafting import Drafted
    from mdata.review.selecting import Selected

_RECORD_EVERY_S = 300


def app(
    run: Annotated[str | None, Option(help="The run whose predictions to show.", show_default="the latest")] = None,
    port: Annotated[
        int | None, Option(min=1, max=65535, help="On this computer.", show_default="5151 or the next free")
    ] = None,
    browser: Annotated[bool, Option(help="Open a browser.")] = True,
    as_json: Json = False,
) -> None:
    """Review labels, predictions, suspects and drafts in the FiftyOne App."""
    project = open_project()
    with project.app(run, port=port) as address, suppress(KeyboardInterrupt):
        lines = [f"The App is at {address}. Press Ctrl-C to stop it."]
        # With no desktop, Python would start a text browser in this terminal.
        if browser and not (has_desktop() and webbrowser.open(address)):
            place = address.removeprefix("http://")
            lines.append(f"There is no browser here. From another computer: ssh -L {place}:{place} THIS-COMPUTER")
        show({"url": address}, as_json, lambda _: lines)
        sys.stdout.flush()
        while True:
            time.sleep(_RECORD_EVERY_S)
            project.record()


def review(
    run: Annotated[str | None, Argument(metavar="RUN", help="By default the latest, if there is one.")] = None,
    accept: Annotated[
        list[str] | None, Option(metavar="ID", help="Apply this fix. Repeatable. `drafts` is all drafts.")
    ] = None,
    dismiss: Annotated[list[str] | None, Option(metavar="ID", help="Never suggest this again. Repeatable.")] = None,
    done: Annotated[
        list[str] | None,
        Option(metavar="IMAGE", help="This image is complete, with its drafts or with none. Repeatable."),
    ] = None,
    embed: Annotated[
        bool | None,
        Option(help="Compute embeddings for new images first.", show_default="yes; with a run, for up to 2,000 images"),
    ] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """List the labels that are probably wrong. It needs no training, but a scored run finds more."""
    if sum(map(bool, (accept, dismiss, done))) > 1:
        raise UsageError("Give --accept, --dismiss or --done, one at a time.")
    project = open_project()
    if ids := accept or dismiss or done:
        decide = project.accept if accept else project.dismiss if dismiss else project.finish
        show(decide(ids), as_json, lambda decided: [f"{decided} `mdata restore` undoes it."])
    else:
        show(project.suspects(run, embed=embed, device=device), as_json, _suspects)


def select(
    count: Annotated[int, Argument(metavar="N", min=1, help="How many images.")],
    images: Images = None,
    like: Annotated[
        str | None, Option(metavar="IMAGE|CLASS", help="Choose the images most like this image, folder or class.")
    ] = None,
    tags: Tags = None,
    view: View = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Choose the images to label next, and tag them as a batch: varied ones, and those that a model doubts."""
    result = open_project().select(count, like=like, device=device, **chosen(images, tags, None, view))
    show(result, as_json, _selected)


def annotate(
    images: Annotated[
        list[str] | None,
        Argument(metavar="IMAGE", help="File names; or one tag or saved view.", show_default="every original"),
    ] = None,
    tags: Tags = None,
    classes: Classes = None,
    view: View = None,
    out: Annotated[
        Path | None,
        Option(help="Write the working copy here, for later or a colleague. Edits that it holds are merged first."),
    ] = None,
    merge: Annotated[Path | None, Option(help="Merge the edits in such a folder.")] = None,
    prefer: Annotated[
        Literal["file", "store"] | None, Option(help="With --merge, if both changed: keep the file or the project.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Edit labels in labelme, on a working copy, and merge the changes."""
    selection = images.pop() if images and len(images) == 1 else None
    choice = chosen(images, tags, classes, view)
    if (selection or choice or out) if merge else prefer:
        raise UsageError("--merge takes a folder and --prefer, and nothing else; --prefer needs --merge.")
    project = open_project()
    result = (
        project.merge_annotations(merge, prefer=prefer) if merge else project.annotate(selection, out=out, **choice)
    )
    show(result, as_json, _annotated)
    raise Exit(1 if result.problems else 0)


def prelabel(
    images: Images = None,
    tags: Tags = None,
    classes: Classes = None,
    view: View = None,
    run: Annotated[str | None, Option(help="A run, or an ONNX file.", show_default="the latest --final run")] = None,
    pretrained: Annotated[bool, Option("--pretrained", help="Find people, with no training.")] = False,
    sam: Annotated[bool, Option("--sam", help="Outline every rock of unlabelled images, and labelled boxes.")] = False,
    label: Annotated[str, Option(help="With --sam: the class of the rocks.")] = "rock",
    limit: Annotated[int | None, Option(min=1, help="Only this many images, the most informative.")] = None,
    threshold: Threshold = None,
    side: Side = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Draft labels for unlabelled images. Drafts neither train nor score until they are accepted."""
    result = open_project().prelabel(
        run=run,
        pretrained=pretrained,
        sam=sam,
        label=label,
        limit=limit,
        threshold=threshold,
        side=side,
        device=device,
        **chosen(images, tags, classes, view),
    )
    show(result, as_json, _drafted)


def _suspects(result: Suspects) -> Iterator[str]:
    kinds = "".join(
        f"; {count:,} {kind}" for kind, count in Counter(suspect.kind for suspect in result.suspects).most_common()
    )
    if result.run:
        yield f"Suspect labels, with the run {result.run}: {len(result.suspects):,}{kinds}."
    else:
        yield f"Labels that look like another class: {len(result.suspects):,}."
        yield "After `mdata kfold` and `mdata train`, missing, spurious and loose labels are found too."
    if result.suspects:
        rows = [(suspect.id, suspect.suspicion, suspect.image, suspect.what) for suspect in result.suspects[:LISTED]]
        yield from table(("id", "suspicion", "image", "what"), rows)
        yield "The suspicion is a rank from 0 to 1. Labels below 0.5 are often right, so look before you accept."
        yield "Next: mdata app, and its view `review: suspect labels`"


def _selected(result: Selected) -> Iterator[str]:
    why = f"the most like {result.like}" if result.like else "chosen for their variety"
    why += f" and for the uncertainty of {result.run}" if result.run else ""
    yield f"Tagged {many(len(result.selected), 'image')} {result.tag}, {why}. Left to choose from: {result.left:,}."
    yield from (f"  {name}" for name in first_few(result.selected, LISTED))
    yield from batch_progress(result.batches[:-1])
    drafting = f"mdata prelabel --tag {result.tag}, and then " if result.run else ""
    yield f"Next: {drafting}mdata annotate {result.tag}; or mdata app, and its view `review: {result.tag}`"


def _annotated(result: RoundTrip) -> Iterator[str]:
    if not result.merged:
        yield f"Wrote {many(result.lent, 'image')} to {result.folder}. Edit them in labelme, on any computer."
        yield from batch_progress(result.batches)
        yield 'With a desktop and `pip install ".[labelme]"`, `mdata annotate` opens it itself.'
        yield f'Next: mdata annotate --merge "{result.folder}"'
        return
    counts = ", ".join(f"{getattr(result, name):,} {name}" for name in ("added", "removed", "redrawn", "relabelled"))
    yield f"Changed {result.images:,} of {many(result.lent, 'image')}. Objects: {counts}."
    if result.new_classes:
        yield f"New classes: {', '.join(result.new_classes)}. `mdata classes merge` corrects a mistyped one."
    yield from batch_progress(result.batches)
    yield from unread("Not merged", result.problems)
    if result.problems:
        yield f'Next: mdata annotate --merge "{result.folder}"'
    else:
        yield f"Next: {after_batches(result.batches)}" if result.batches else "Next: mdata evaluate"


def _drafted(result: Drafted) -> Iterator[str]:
    yield f"Searched {many(result.images, 'image')}. Drafts, which are model-labelled: {result.objects:,}."
    yield from batch_progress(result.batches)
    yield "Next: mdata app, and its view `review: drafts`; or mdata annotate drafts"
