"""The commands that look for what would make a score wrong, and that split the images."""

from typing import Annotated

from typer import Option

from mdata.cli import summaries
from mdata.cli.terminal import AllowLeaks, Json, Lang, Seed, open_project, show
from mdata.core.splitting import USUAL_SHARE

KEYS = "folder, clip, split, name, time, a field, or a pattern for names such as 'cam(\\d+)'"
GroupBy = Annotated[str | None, Option(help=f"Also keep together images that share this: {KEYS}.")]


def audit(
    fix: Annotated[
        list[str] | None, Option(metavar="FINDING", help="Fix this finding first. `mdata restore` undoes it.")
    ] = None,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Look for leaks, copies, bad images and bad labels. Writes a report, and saved views for the App."""
    result = open_project().audit(fix or (), lang=lang)
    fields = {"findings": list(result), "fixes": result.fixes, "report": result.report}
    show(fields, as_json, lambda _: summaries.audited(result))


def split(
    val: Annotated[
        float | None, Option(help="The fraction of the images for val.", show_default=str(USUAL_SHARE))
    ] = None,
    test: Annotated[float | None, Option(help="The fraction for test.", show_default=str(USUAL_SHARE))] = None,
    group_by: GroupBy = None,
    keep: Annotated[bool, Option("--keep", help="Use the imported split instead, and lock its test set.")] = False,
    anew: Annotated[bool, Option("--anew", help="Replace an earlier split, instead of adding new images.")] = False,
    seed: Annotated[int | None, Option(min=0, help="For all random choices.", show_default="0")] = None,
    as_json: Json = False,
) -> None:
    """Make balanced train, val and test sets from whole families, and lock the test set."""
    result = open_project().split(val=val, test=test, group_by=group_by, keep=keep, anew=anew, seed=seed)
    show(result, as_json, summaries.split)


def kfold(
    k: Annotated[int, Option("--k", "-k", min=2, help="The number of folds.")] = 10,
    group_by: GroupBy = None,
    leave_one_out: Annotated[bool, Option("--leave-one-out", help="Make each group of --group-by a fold.")] = False,
    order_by: Annotated[
        str | None, Option(help="Order the folds by this. Each is scored by a model of the earlier folds.")
    ] = None,
    allow_leaks: AllowLeaks = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Split the images into balanced folds, for cross-validation. Copies and near-duplicates stay together."""
    result = open_project().kfold(
        k, seed=seed, group_by=group_by, leave_one_out=leave_one_out, order_by=order_by, allow_leaks=allow_leaks
    )
    show(result, as_json, summaries.folded)
