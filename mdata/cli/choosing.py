"""The options that choose images, and the commands that only act on a choice."""

from typing import Annotated, Any

from typer import Argument, Option

from mdata.cli import summaries
from mdata.cli.terminal import Json, open_project, show

Images = Annotated[
    list[str] | None, Argument(metavar="IMAGE", help="Only these: file names, folders, or patterns like cam1*.")
]
Tags = Annotated[list[str] | None, Option("--tag", metavar="TAG", help="Only images with this tag. Repeatable.")]
Classes = Annotated[
    list[str] | None, Option("--class", metavar="CLASS", help="Only images that show this class. Repeatable.")
]
View = Annotated[str | None, Option(help="Only the images of this saved view of the App.")]


def chosen(
    images: list[str] | None, tags: list[str] | None, classes: list[str] | None, view: str | None
) -> dict[str, Any]:
    """Those that were given, as the keyword arguments of the Python API."""
    values = {"images": images, "tags": tags, "classes": classes, "view": view}
    return {name: value for name, value in values.items() if value}


def exclude(
    images: Images = None, tags: Tags = None, classes: Classes = None, view: View = None, as_json: Json = False
) -> None:
    """Keep images out of training, scores and exports. They stay in the project."""
    show(open_project().exclude(**chosen(images, tags, classes, view)), as_json, summaries.tagged)


def include(
    images: Images = None, tags: Tags = None, classes: Classes = None, view: View = None, as_json: Json = False
) -> None:
    """Use excluded images again. `--tag exclude` chooses all of them."""
    show(open_project().include(**chosen(images, tags, classes, view)), as_json, summaries.tagged)


def tag(
    name: Annotated[str, Argument(metavar="TAG", help="Any word. train, val and test put an image in that split.")],
    images: Images = None,
    tags: Tags = None,
    classes: Classes = None,
    view: View = None,
    remove: Annotated[bool, Option("--remove", help="Take the tag away.")] = False,
    as_json: Json = False,
) -> None:
    """Tag images, so that other commands can choose them with --tag."""
    show(open_project().tag(name, remove=remove, **chosen(images, tags, classes, view)), as_json, summaries.tagged)
