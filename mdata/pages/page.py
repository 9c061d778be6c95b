"""Fills a template. The page needs no network and no script, and users' text is escaped."""

from pathlib import Path

import jinja2

from mdata.core.files import write_atomically
from mdata.pages.language import choose_language, tr, translated


def write_page(file: Path, template: str, title: str, lang: str | None = None, **values: object) -> None:
    """`lang` is "en", "zh", or None for the system's language."""
    language = choose_language(lang)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mdata.pages", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: translated(value, language),
    )
    environment.globals |= {"tr": tr, "language": language}
    write_atomically(file, environment.get_template(f"{template}.html").render(title=title, **values).encode())
