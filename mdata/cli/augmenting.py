"""The `augment` command."""

import re
from typing import Annotated

import typer
from typer import Option

from mdata.cli import summaries
from mdata.cli.choosing import Classes, Images, Tags, View, chosen
from mdata.cli.terminal import Json, open_project, show

_NUMBER = r"(\d*\.?\d+)"
_SEVERITY = re.compile(rf"(?:([a-z_-]+)=)?{_NUMBER}(?:[:-]{_NUMBER})?")


def augment(
    images: Images = None,
    dust: Annotated[bool, Option("--dust", help="Coal or rock dust, at random.")] = False,
    coal_dust: Annotated[bool, Option("--coal-dust", help="Dust that darkens.")] = False,
    rock_dust: Annotated[bool, Option("--rock-dust", help="Dust that greys.")] = False,
    low_light: Annotated[bool, Option("--low-light", help="One lamp, less exposure, more noise.")] = False,
    mist: Annotated[bool, Option("--mist", help="Water spray, with halos.")] = False,
    glare: Annotated[bool, Option("--glare", help="A cap lamp in view.")] = False,
    lens_dirt: Annotated[bool, Option("--lens-dirt", help="Film and splashes on the lens.")] = False,
    motion_blur: Annotated[bool, Option("--motion-blur", help="A smear along the belt.")] = False,
    noise: Annotated[bool, Option("--noise", help="Sensor noise.")] = False,
    brightness: Annotated[bool, Option("--brightness", help="Up to two stops either way.")] = False,
    rotate: Annotated[
        bool, Option("--rotate", help="Outlines turn freely; boxes only in ways that keep them tight.")
    ] = False,
    mirror: Annotated[bool, Option("--mirror", help="Left to right.")] = False,
    flip: Annotated[bool, Option("--flip", help="Top to bottom.")] = False,
    preset: Annotated[str | None, Option(help="underground, foreign-objects or rocks.")] = None,
    severity: Annotated[
        list[str] | None,
        Option(
            help="From 0 to 1: 0.5 or 0.3:0.9 for all effects, dust=0.9 for one. Repeatable.", show_default="0.2:0.8"
        ),
    ] = None,
    copies: Annotated[int, Option(min=1, help="Copies of each original, each with all the effects.")] = 1,
    tags: Tags = None,
    classes: Classes = None,
    view: View = None,
    seed: Annotated[int, Option(min=0, help="The same seed gives the same pixels.")] = 0,
    workers: Annotated[
        int | None, Option(min=1, help="Images made at a time.", show_default="one for each core")
    ] = None,
    preview: Annotated[bool, Option("--preview", help="Write a contact sheet and store nothing.")] = False,
    clear: Annotated[bool, Option("--clear", help="Remove all copies.")] = False,
    as_json: Json = False,
) -> None:
    """Add copies of the labelled images as a mine would spoil them."""
    flags = dict(locals())
    project = open_project()
    from mdata.augment.effects import EFFECTS, GEOMETRY

    effects = _severities(
        [name for name in (*EFFECTS, *GEOMETRY) if flags[name.replace("-", "_")]], preset, severity or []
    )
    choice = chosen(images, tags, classes, view)
    if clear:
        if effects or preset or preview or choice:
            raise typer.BadParameter("--clear removes all copies, and takes no other option")
        show(project.clear_copies(), as_json, summaries.cleared)
    elif preview:
        sheet = project.preview(effects, preset=preset, seed=seed, **choice)
        show({"preview": sheet}, as_json, lambda _: [f"Wrote {sheet}. Nothing was stored."])
    else:
        result = project.augment(effects, preset=preset, copies=copies, seed=seed, workers=workers, **choice)
        show(result, as_json, summaries.augmented)


def _severities(flagged: list[str], preset: str | None, written: list[str]) -> dict[str, tuple[float, float] | None]:
    from mdata.augment.recipe import make_recipe

    effects: dict[str, tuple[float, float] | None] = dict.fromkeys(flagged)
    for text in sorted(written, key=lambda text: "=" in text):  # one effect's own severity wins over the general one
        if not (match := _SEVERITY.fullmatch(text.replace(",", ".").replace(" ", ""))):
            raise typer.BadParameter(f"{text!r} is not like 0.5, 0.3:0.9 or dust=0.9", param_hint="--severity")
        # A mirror's severity is its chance, which a severity for everything is not meant to lower.
        names = (
            [match[1]]
            if match[1]
            else [name for name in make_recipe(flagged, preset) if name not in ("mirror", "flip")]
        )
        effects |= dict.fromkeys(names, (float(match[2]), float(match[3] or match[2])))
    return effects
