"""The `augment` command."""

import re
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from mdata.augment.catalog import EFFECTS, GEOMETRY
from mdata.cli import summaries
from mdata.cli.choosing import Classes, Images, Tags, View, chosen
from mdata.cli.terminal import Json, half_width, open_project, show

_NUMBER = r"(\d*\.?\d+)"
_SEVERITY = re.compile(rf"(?:([a-z_-]+)=)?{_NUMBER}(?:[:-]{_NUMBER})?")


def _with_effect_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Gives typer a flag for each effect of the catalog, in the place of the command's `**effect_flags`."""
    summaries = {name: listing.help for name, listing in EFFECTS.items()} | GEOMETRY
    flags = [
        Parameter(
            name.replace("-", "_"),
            Parameter.POSITIONAL_OR_KEYWORD,
            default=False,
            annotation=Annotated[bool, Option(f"--{name}", help=summary)],
        )
        for name, summary in summaries.items()
    ]
    *others, _ = signature(command).parameters.values()
    vars(command)["__signature__"] = Signature([*flags, *others])
    command.__annotations__ |= {flag.name: flag.annotation for flag in flags}
    return command


@_with_effect_flags
def augment(
    images: Images = None,
    preset: Annotated[str | None, Option(help="underground, foreign-objects or rocks.")] = None,
    pipeline: Annotated[
        Path | None, Option(metavar="FILE", help="A saved albumentations pipeline, instead of effects.")
    ] = None,
    paste: Annotated[
        list[str] | None,
        Option(metavar="CLASS", help="Blend objects of this class into other training images. Repeatable."),
    ] = None,
    severity: Annotated[
        list[str] | None,
        Option(
            metavar="[EFFECT=]RANGE",
            help="From 0 to 1: 0.5 or 0.3:0.9 for all effects, dust=0.9 for one. Repeatable.",
            show_default="0.2:0.8",
        ),
    ] = None,
    copies: Annotated[
        int | None,
        Option(
            min=1,
            help="Copies of each original, or of each pasted object. Each has all the effects.",
            show_default="1; with --paste, about 300 in all",
        ),
    ] = None,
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
    **effect_flags: bool,
) -> None:
    """Add copies of the labelled images under a mine's dust, darkness and glare."""
    project = open_project()
    effects = _severities(
        [name.replace("_", "-") for name, is_given in effect_flags.items() if is_given], preset, severity or []
    )
    choice = chosen(images, tags, classes, view)
    if pipeline and severity:
        raise typer.BadParameter("a --pipeline holds its own severities", param_hint="--severity")
    if clear:
        if effects or preset or pipeline or paste or preview or choice:
            raise typer.BadParameter("--clear removes all copies, and takes no other option")
        show(project.clear_copies(), as_json, summaries.cleared)
    elif preview:
        sheet = project.preview(effects, preset=preset, pipeline=pipeline, paste=paste or (), seed=seed, **choice)
        show({"preview": sheet}, as_json, lambda _: [f"Wrote {sheet}. Nothing was stored."])
    else:
        result = project.augment(
            effects,
            preset=preset,
            pipeline=pipeline,
            paste=paste or (),
            copies=copies,
            seed=seed,
            workers=workers,
            **choice,
        )
        show(result, as_json, summaries.augmented)


def _severities(flagged: list[str], preset: str | None, written: list[str]) -> dict[str, tuple[float, float] | None]:
    from mdata.augment.recipe import make_recipe

    effects: dict[str, tuple[float, float] | None] = dict.fromkeys(flagged)
    for text in sorted(
        map(half_width, written), key=lambda text: "=" in text
    ):  # one effect's severity wins over the general one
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
