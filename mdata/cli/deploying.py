"""The commands that put a detector or the labels to use."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Exit, Option

from mdata.cli import deploy_summaries as summaries
from mdata.cli.terminal import Device, Json, Lang, listed, open_project, show
from mdata.core.errors import UsageError

Out = Annotated[Path | None, Option(help="A new folder for the results.", show_default="under mdata-work")]
Run = Annotated[str | None, Option(help="A run or an ONNX file. With no new pictures: the run's held-out predictions.")]
Side = Annotated[int | None, Option(help="Resize photos to this longest side. Large ones are tiled.")]
Threshold = Annotated[float | None, Option(help="The confidence threshold.", show_default="from the run's score")]
MmPerPixel = Annotated[float | None, Option(help="The scale of a fixed camera.")]


def predict(
    source: Annotated[Path, Argument(help="A photo, a video, or a folder of them.")],
    run: Annotated[str | None, Option(help="A run, or an ONNX file.", show_default="the latest --final run")] = None,
    pretrained: Annotated[bool, Option("--pretrained", help="Find people, with no training and no project.")] = False,
    out: Out = None,
    format: Annotated[
        Literal["labelme", "yolo", "coco", "voc"] | None,
        Option(help="Also write the photos with labels in this format."),
    ] = None,
    draw: Annotated[bool, Option(help="Write photos and video with the objects drawn.")] = True,
    threshold: Threshold = None,
    side: Side = None,
    alarm: Annotated[
        list[str] | None,
        Option(metavar="[CLASS=]N/M", help="Video: an event needs N of the last M frames.", show_default="3/5"),
    ] = None,
    zone: Annotated[str, Option(help="Video: only this raises events. left,top,right,bottom, or x,y,x,y,x,y...")] = "",
    fps: Annotated[float | None, Option(help="Video: look at this many frames a second.", show_default="all")] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Find objects in new photos or video. In video, they become events."""
    result = open_project(store=False).predict(
        source,
        run=run,
        pretrained=pretrained,
        out=out,
        format=format,
        draw=draw,
        threshold=threshold,
        side=side,
        alarms=alarm or (),
        zone=_numbers(zone, "--zone"),
        fps=fps,
        device=device,
    )
    _end(result, as_json, summaries.predicted)


def rocks(
    context: Context,
    photos: Annotated[
        Path | None,
        Argument(metavar="PHOTOS", help="New photos, with or without labelme files. By default, the project's labels."),
    ] = None,
    marker_diameter_mm: Annotated[float | None, Option(help="The diameter of a ball or a disc.")] = None,
    marker_area_mm2: Annotated[float | None, Option(help="The area of a flat marker.")] = None,
    marker_aspect: Annotated[
        float | None, Option(help="A flat marker's length over its width; 1 for a square.")
    ] = None,
    mm_per_pixel: MmPerPixel = None,
    run: Run = None,
    sam: Annotated[
        bool, Option("--sam", help="Outline the photos with SAM, even if there are labels or a run.")
    ] = False,
    far: Annotated[
        list[str] | None,
        Option(
            metavar="[PHOTO=]EDGE",
            help="The farthest edge: top, bottom, left, right or none. Repeat it for single photos.",
            show_default="top",
        ),
    ] = None,
    fines: Annotated[
        float | None,
        Option(help="The fraction of the area with no outline that is fines.", show_default="0.5 for SAM, else 0"),
    ] = None,
    sieve: Annotated[
        Path | None, Option(help="A CSV of mm and per cent passing for this pile. It sets --fines.")
    ] = None,
    rock: Annotated[
        list[str] | None, Option(metavar="CLASS", help="A class of rocks. Repeatable.", show_default="rock")
    ] = None,
    marker: Annotated[str, Option(help="The class of the markers.")] = "marker",
    size: Annotated[Literal["width", "length", "diameter"], Option(help="width is closest to sieve size.")] = "width",
    weighting: Annotated[Literal["count", "area", "volume"], Option(help="How rocks count in the curve.")] = "area",
    oversize_mm: Annotated[float | None, Option(help="A rock that is longer than this is oversize.")] = None,
    bins: Annotated[str, Option(help="The two sizes in mm that separate nrock, mrock and srock: 300,600.")] = "",
    by: Annotated[str, Option(help="Group photos into blasts by: folder, a field, or a pattern for names.")] = "folder",
    drawings: Annotated[int, Option(min=0, help="How many photos to draw the sizes on, coarsest first.")] = 8,
    name: Annotated[str | None, Option(help="For the report's title.", show_default="the folder's")] = None,
    lang: Lang = None,
    side: Side = None,
    out: Out = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Size the rocks, and write a blast report. Photos need no project and no labels."""
    options = {name: value for name, value in context.params.items() if name not in ("rock", "bins", "as_json")}
    options |= {"rocks": rock or ["rock"], "far": far or (), "bins_mm": _numbers(bins, "--bins")}
    _end(open_project(store=photos is None).measure_rocks(**options), as_json, summaries.rock_sizes)


def clearance(
    moving: Annotated[str, Argument(metavar="A", help="The class whose height is judged, such as tamper.")],
    fixed: Annotated[str, Argument(metavar="B", help="The class that it works below, such as conveyor.")],
    source: Annotated[Path | None, Argument(metavar="SOURCE", help="New photos or video.")] = None,
    least: Annotated[float, Option("--min", help="The smallest safe gap: mm with --mm-per-pixel, or pixels.")] = 0,
    most: Annotated[float | None, Option("--max", help="The largest safe gap.")] = None,
    mm_per_pixel: MmPerPixel = None,
    above: Annotated[bool, Option("--above", help="A works above B.")] = False,
    run: Run = None,
    side: Side = None,
    out: Out = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Judge the gap between two machines. This is for analysis. It is not a safety interlock."""
    result = open_project(store=source is None).measure_clearance(
        moving,
        fixed,
        source,
        least=least,
        most=most,
        mm_per_pixel=mm_per_pixel,
        above=above,
        run=run,
        side=side,
        out=out,
        device=device,
    )
    _end(result, as_json, summaries.clearances)


def _end(result: Any, as_json: bool, describe: Any) -> None:
    show(result, as_json, describe)
    raise Exit(1 if result.problems else 0)


def _numbers(written: str, option: str) -> list[float]:
    try:
        return [float(word) for word in listed(written)]
    except ValueError as error:
        raise UsageError(f"{option} takes numbers with commas between them; {written!r} is not that.") from error
