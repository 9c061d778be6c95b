"""How long work tells its caller where it stands."""

from collections.abc import Iterable, Iterator


class Reporter:
    """Receives announcements and progress. This base class is silent; the command line prints."""

    def say(self, message: str) -> None:
        """Announce something the user should know before the result, such as a download or an estimate."""

    def track[T](self, items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
        """Yield `items`, showing how many of `total` are done."""
        return iter(items)


SILENT = Reporter()
