"""The commands for a first look at mdata, and at the computer that it runs on."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from mdata.cli import run_summaries, summaries
from mdata.cli.terminal import Device, Json, Lang, TerminalReporter, show
from mdata.core.devices import using_device


def demo(
    folder: Annotated[
        Path | None, Argument(metavar="DIR", help="A new folder.", show_default="mdata-demo, or mdata-demo-JOB")
    ] = None,
    job: Annotated[
        Literal["rocks", "foreign-objects", "belt-defects", "backfill", "people"], Option(help="What the photos show.")
    ] = "rocks",
    minutes: Annotated[float, Option(help="Training time.")] = 1.0,
    device: Device = None,
    lang: Lang = None,
    as_json: Json = False,
) -> None:
    """Run a whole job on synthetic photos. It takes under two minutes."""
    from mdata.demo.job import JOBS, run_demo

    folder = folder or Path("mdata-demo" if job == "rocks" else f"mdata-demo-{job}")
    ending = (
        "These photos are synthetic, so the score says nothing about a real mine.\n"
        f'Next: cd "{folder}", then mdata app, or {JOBS[job].then}'
    )
    with using_device(device):
        evaluation = run_demo(folder, job, minutes, TerminalReporter(), lang)
    show(evaluation, as_json, lambda _: run_summaries.evaluated(evaluation, ending))


def doctor(as_json: Json = False) -> None:
    """Check the database, the device and the weights. It says how to fix what is missing."""
    from mdata.doctor import diagnose

    checks = diagnose(Path.cwd(), TerminalReporter())
    show({"checks": checks}, as_json, lambda _: summaries.diagnosed(checks))
    raise Exit(0 if all(check.ok for check in checks) else 1)
