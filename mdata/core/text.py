"""English text that a page can translate later. `mdata.pages.language` does that."""

from collections.abc import Mapping


class Text(str):
    """An English string that remembers what it was made from."""

    message: str
    values: Mapping[str, object]


def tr(message: str, /, **values: object) -> Text:
    """`message` is a literal, so that Babel can extract it. A value that is a `Text` is translated too."""
    text = Text(message.format(**values))
    text.message, text.values = message, values
    return text
