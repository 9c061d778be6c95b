"""Text that a page shows in its reader's language, while the terminal, JSON and CSV keep it in English.

Write every such text as `tr("whole sentence with {names}", names=...)`, in Python and in templates alike.
"""

import gettext
import locale
import os
from collections.abc import Iterable
from functools import cache, reduce
from pathlib import Path
from typing import Literal, get_args

from mdata.core.errors import UsageError
from mdata.core.text import Text
from mdata.core.text import tr as tr

Language = Literal["en", "zh"]

_LOCALE_VARIABLES = ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")  # in gettext's order


def listing(texts: Iterable[str]) -> str:
    """A few texts with commas between them, which can still be translated."""
    return reduce(lambda first, second: tr("{first}, {second}", first=first, second=second), texts)


def sentences(texts: Iterable[str]) -> str:
    """The same for whole sentences, one after another."""
    return reduce(lambda first, second: tr("{first} {second}", first=first, second=second), texts)


def translated(value: object, language: Language) -> object:
    """Anything but a `Text`, such as a user's class name, stays as it is."""
    if not isinstance(value, Text):
        return value
    values = {name: translated(part, language) for name, part in value.values.items()}
    return _catalogue(language).gettext(value.message).format(**values)


def choose_language(asked: str | None) -> Language:
    """By default the system's. Windows sets no variable, and names its locale "Chinese (Simplified)_China"."""
    if asked not in (None, *get_args(Language)):
        raise UsageError(f"There is no --lang {asked!r}. Choose {' or '.join(get_args(Language))}.")
    names = [asked, *map(os.environ.get, _LOCALE_VARIABLES), locale.setlocale(locale.LC_CTYPE)]
    return "zh" if next(filter(None, names)).lower().startswith(("zh", "chinese")) else "en"


@cache
def _catalogue(language: Language) -> gettext.NullTranslations:
    if language == "en":
        return gettext.NullTranslations()
    return gettext.translation("mdata", Path(__file__).with_name("locale"), [language])
