"""What all commands share: progress on standard error, and a result as words or as JSON on standard output."""

import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from mdata.core.progress import Reporter

if TYPE_CHECKING:
    from mdata.project import Project

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
AllowLeaks = Annotated[bool, typer.Option("--allow-leaks", help="Ignore families, to compare with published figures.")]
Lang = Annotated[Literal["en", "zh"] | None, typer.Option(help="The report's language.", show_default="the system's")]
Device = Annotated[
    Literal["auto", "cpu", "cuda"] | None,
    typer.Option(help="cuda is an NVIDIA GPU.", show_default="auto: a GPU if it works"),
]
Seed = Annotated[int, typer.Option(min=0, help="For all random choices.")]


def half_width(written: str) -> str:
    """A Chinese keyboard types wide digits, letters and signs. Not for names, which must stay as they are."""
    return unicodedata.normalize("NFKC", written).replace("、", ",").replace("。", ".")


def listed(written: str) -> list[str]:
    return half_width(written).replace(",", " ").replace(";", " ").split()


class TerminalReporter(Reporter):
    def say(self, message: str) -> None:
        print(printable(message), file=sys.stderr, flush=True)

    def track[T](self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        if not sys.stderr.isatty() or (isinstance(items, Sized) and not items):
            return iter(items)
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import track

        return iter(track(items, escape(description), total, console=Console(stderr=True), transient=True))


def open_project(*, store: bool = True) -> Project:
    """With `store`, the database starts while the rest is imported."""
    if store:
        from mdata.store.service import start_early

        start_early()
    from mdata.project import Project

    return Project(reporter=TerminalReporter())


def show[T](result: T, as_json: bool, describe: Callable[[T], Iterable[str]]) -> None:
    if as_json:
        import json

        import msgspec

        print(json.dumps(msgspec.to_builtins(result, enc_hook=str)))  # escaped, so that any code page carries it
    else:
        print(printable("\n".join(describe(result))))


def printable(text: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return "".join(c if c == "\n" or c >= " " else repr(c)[1:-1] for c in text)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Aligned lines: text to the left and numbers to the right."""
    from rich.cells import cell_len  # a Chinese character is two cells wide

    lines = [header, *rows]
    texts = [list(map(_cell_text, line)) for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*texts, strict=True)]
    numeric = [any(isinstance(cell, int | float) for cell in column) for column in zip(*lines, strict=True)]
    for line in texts:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)]
        cells = (gap + text if right else text + gap for text, gap, right in zip(line, gaps, numeric, strict=True))
        yield "  " + "  ".join(cells).rstrip()


def _cell_text(cell: object) -> str:
    if isinstance(cell, int | float):
        return f"{cell:,}" if isinstance(cell, int) else f"{cell:.3f}"
    return "-" if cell is None else str(cell)
