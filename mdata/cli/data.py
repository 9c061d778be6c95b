"""The commands that bring data in, take it out, and keep its history."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from mdata.cli import deploy_summaries, summaries
from mdata.cli.choosing import Classes, Images, Tags, View, chosen
from mdata.cli.deploying import Threshold
from mdata.cli.terminal import AllowLeaks, Json, open_project, show
from mdata.core.errors import UsageError


def import_(
    format: Annotated[
        Literal["labelme", "yolo", "coco", "voc", "masks", "cvat", "label-studio", "dota", "images", "video"],
        Argument(help="The format of the files."),
    ],
    path: Annotated[Path, Argument(help="A folder, or one file such as a data.yaml or a video.")],
    encoding: Annotated[str, Option(help="The label files' encoding, such as gb18030 or cp1252.")] = "utf-8-sig",
    prefer: Annotated[
        Literal["file", "store"] | None, Option(help="If both changed: keep the file or the project.")
    ] = None,
    strip_numbers: Annotated[bool, Option("--strip-numbers", help="labelme: read rock1 and rock_2 as rock.")] = False,
    missing_labels: Annotated[
        Literal["empty", "unlabelled"] | None, Option(help="YOLO, CVAT: what an image with no txt file or shape is.")
    ] = None,
    mask_values: Annotated[
        Literal["classes", "instances"] | None,
        Option(help="Masks: what their values are.", show_default="by the masks"),
    ] = None,
    empty: Annotated[bool, Option("--empty", help="Images: they show no object, and train as background.")] = False,
    fps: Annotated[float | None, Option(help="Video: frames to take each second.", show_default="1")] = None,
    keep_still_frames: Annotated[bool, Option("--keep-still-frames", help="Video: keep unchanged frames too.")] = False,
    as_json: Json = False,
) -> None:
    """Add labelled images, unlabelled images or video frames. The first import makes this folder a project."""
    result = open_project().import_(
        format,
        path,
        encoding=encoding,
        prefer=prefer,
        strip_numbers=strip_numbers,
        missing_labels=missing_labels,
        mask_values=mask_values,
        empty=empty,
        frames_per_second=fps,
        keep_still_frames=keep_still_frames,
    )
    show(result, as_json, summaries.imported)
    raise typer.Exit(0 if result.is_complete else 1)


def export(
    format: Annotated[
        Literal["labelme", "yolo", "coco", "voc", "masks", "cvat", "label-studio", "onnx"],
        Argument(help="The format to write."),
    ],
    out: Annotated[Path, Argument(help="A new folder, or that of an earlier export; for onnx, a file.")],
    images: Images = None,
    tags: Tags = None,
    classes: Classes = None,
    view: View = None,
    release: Annotated[str | None, Option(help="Write this release, with its card and checksums.")] = None,
    fold: Annotated[
        int | None, Option(help="Write this fold as val and the others, with their copies, as train.")
    ] = None,
    link: Annotated[
        bool, Option("--link", help="Link the images. Tools that write to them then change yours.")
    ] = False,
    boxes: Annotated[bool, Option("--boxes", help="Write outlines as their boxes.")] = False,
    allow_leaks: AllowLeaks = False,
    run: Annotated[str | None, Option(help="onnx: the run.", show_default="the latest --final run")] = None,
    threshold: Threshold = None,
    as_json: Json = False,
) -> None:
    """Write the images and labels for another tool, or a trained model as an ONNX file."""
    choice = chosen(images, tags, classes, view)
    has_dataset_options = choice or release or fold is not None or link or boxes or allow_leaks
    if has_dataset_options if format == "onnx" else (run or threshold):
        raise UsageError("--run and --threshold go with onnx, and all other options with the other formats.")
    if format == "onnx":
        result = open_project(store=False).export_onnx(out, run=run, threshold=threshold)
        show(result, as_json, deploy_summaries.exported)
        return
    exported = open_project().export(
        format, out, release=release, fold=fold, link=link, boxes=boxes, allow_leaks=allow_leaks, **choice
    )
    show(exported, as_json, summaries.exported)


def stats(as_json: Json = False) -> None:
    """Count images, objects and sizes for each class, split and fold."""
    show(open_project().stats(), as_json, summaries.stats)


def rename(old: str, new: str, as_json: Json = False) -> None:
    """Give a class another name."""
    show(open_project().rename_class(old, new), as_json, summaries.classes)


def merge(
    names: Annotated[list[str], Argument(help="The classes to join.")],
    into: Annotated[str | None, Option(help="The class that they become.", show_default="the last one named")] = None,
    as_json: Json = False,
) -> None:
    """Join classes into one."""
    if into is None and len(names) < 2:
        raise typer.BadParameter("name two classes or more, or give --into")
    show(open_project().merge_classes(names, names[-1] if into is None else into), as_json, summaries.classes)


def drop(names: list[str], as_json: Json = False) -> None:
    """Remove classes with their objects, which then count as background."""
    show(open_project().drop_classes(names), as_json, summaries.classes)


def reorder(
    names: Annotated[list[str], Argument(help="These come first; the others follow.")], as_json: Json = False
) -> None:
    """Change the order of the classes, which gives them their ids in a YOLO export."""
    show(open_project().reorder_classes(names), as_json, summaries.classes)


def history(as_json: Json = False) -> None:
    """List the states that the project has been in."""
    show({"states": open_project().history()}, as_json, lambda result: summaries.history(result["states"]))


def restore(
    state: Annotated[int | None, Argument(metavar="ID", help="From `mdata history`.")] = None, as_json: Json = False
) -> None:
    """Undo the last change. With an ID, return to that state of the history."""
    show(open_project().restore(state), as_json, summaries.restored)


def relink(old: Path, new: Path, as_json: Json = False) -> None:
    """Find images that have moved. They were below the folder OLD, and are below NEW."""
    show(open_project().relink(old, new), as_json, summaries.relinked)
