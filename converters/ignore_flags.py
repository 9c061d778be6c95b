"""The flags by which the labelling tools say that a shape is neither a target nor background."""

from collections.abc import Mapping
from typing import Any

_FLAGS = frozenset({"difficult", "ignore", "ignored", "iscrowd", "is_crowd", "crowd"})
_NESTED = ("flags", "attributes")


def is_set(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def says_ignore(keys: Mapping[str, Any]) -> bool:
    """`keys` are those of a shape in any format."""
    return any(
        says_ignore(value) if key in _NESTED and isinstance(value, dict) else key.lower() in _FLAGS and is_set(value)
        for key, value in keys.items()
    )


def without_ignore_flags(keys: Mapping[str, Any]) -> dict[str, Any]:
    """For writing a shape's keys back after a person has made it a target."""
    return {
        key: without_ignore_flags(value) if key in _NESTED and isinstance(value, dict) else value
        for key, value in keys.items()
        if not (key.lower() in _FLAGS and is_set(value))
    }
