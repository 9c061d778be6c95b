"""The commands of the `mdata` program, in the order of its help."""

import typer

from mdata.cli import augmenting, choosing, curating, data, deploying, releasing, reviewing, scoring, starting, training

_USUAL_VALUES = {"--ray": "local", "--on": ""}

app = typer.Typer(
    help="Label, check and split image datasets for mines, train detectors and size rocks. Try `mdata demo`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
classes = typer.Typer(help="Rename, merge, drop or reorder classes, now and in later imports.", no_args_is_help=True)
measure = typer.Typer(help="Measure rock sizes, or the clearance between two machines.", no_args_is_help=True)


app.command("import")(data.import_)
for command in (
    *(data.stats, curating.audit, choosing.exclude, choosing.include, choosing.tag),
    *(augmenting.augment, curating.split, curating.kfold, releasing.release, releasing.diff),
    *(training.train, training.tune),
    *(scoring.evaluate, scoring.compare),
    *(reviewing.app, reviewing.review, reviewing.select, reviewing.annotate, reviewing.prelabel),
    *(deploying.predict, data.export, data.history, data.restore, data.relink, starting.demo, starting.doctor),
):
    app.command()(command)
for change in (data.rename, data.merge, data.drop, data.reorder):
    classes.command()(change)
for measurement in (deploying.rocks, deploying.clearance):
    measure.command()(measurement)
app.add_typer(measure, name="measure")
app.add_typer(classes, name="classes")


def with_usual_values(arguments: list[str]) -> list[str]:
    """typer has no option whose value may be left out."""
    following = [*arguments[1:], "-"]
    return [
        f"{argument}={_USUAL_VALUES[argument]}" if argument in _USUAL_VALUES and after.startswith("-") else argument
        for argument, after in zip(arguments, following, strict=False)
    ]
