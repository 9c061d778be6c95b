"""Fills a template. The page needs no network and no script, and users' text is escaped."""

from pathlib import Path

import jinja2

from mdata.core.files import write_atomically


def write_page(file: Path, template: str, title: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mdata.pages", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    write_atomically(file, environment.get_template(f"{template}.html").render(title=title, **values).encode())
