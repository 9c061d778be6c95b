"""Numbers and long lists in sentences."""

from collections.abc import Sequence


def many(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: Sequence[object], limit: int, hint: str = "") -> list[str]:
    """The first `limit` as text, and then how many more there are, followed by `hint`."""
    rest = [f"and {len(items) - limit:,} more{hint}"] if items[limit:] else []
    return [*map(str, items[:limit]), *rest]
