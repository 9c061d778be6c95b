"""The commands that look for what would spoil a score, and deal folds."""

from typing import Annotated

from typer import Option

from mdata.cli import summaries
from mdata.cli.terminal import AllowLeaks, Json, Seed, open_project, show

KEYS = "folder, clip, split, name, time, a field, or a pattern for names such as 'cam(\\d+)'"


def audit(as_json: Json = False) -> None:
    """Look for leaks, duplicates, bad images and bad labels. Each finding becomes a saved view in the App."""
    show({"findings": open_project().audit()}, as_json, lambda result: summaries.audited(result["findings"]))


def kfold(
    k: Annotated[int, Option("--k", "-k", min=2, help="The number of folds.")] = 10,
    group_by: Annotated[str | None, Option(help=f"Also keep together images that share this: {KEYS}.")] = None,
    leave_one_out: Annotated[bool, Option("--leave-one-out", help="Make each group of --group-by a fold.")] = False,
    order_by: Annotated[
        str | None, Option(help="Past, then future: folds follow this, and train on earlier ones.")
    ] = None,
    allow_leaks: AllowLeaks = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Deal the images to balanced folds. Copies and look-alikes stay together."""
    result = open_project().kfold(
        k, seed=seed, group_by=group_by, leave_one_out=leave_one_out, order_by=order_by, allow_leaks=allow_leaks
    )
    show(result, as_json, summaries.folded)
