"""Keys of a label file that mdata has no use for, kept so that an export to that format writes them back."""

from collections.abc import Mapping
from typing import Any

import msgspec

from mdata.core.objects import NO_ATTRIBUTES, SOURCE_KEYS

MODEL_LABELLED_FLAG = "model-labelled"  # of a labelme file that `predict` or `measure` wrote

_decoded = msgspec.json.Decoder(dict).decode


def keep(format_name: str, keys: Any) -> Mapping[str, Any]:
    """Attributes or fields that hold `keys`. As text, so that a key such as `$ne` means nothing to MongoDB."""
    return {SOURCE_KEYS: msgspec.json.encode({format_name: keys}).decode()} if keys else NO_ATTRIBUTES


def kept(format_name: str, attributes: Mapping[str, Any]) -> Any:
    """What `keep` was given, or None."""
    try:
        return _decoded(text).get(format_name) if (text := attributes.get(SOURCE_KEYS)) else None
    except msgspec.DecodeError:  # the App lets users type in any attribute
        return None


def labelme_flags(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Those of the labelme file that an image came from."""
    keys = kept("labelme", fields)
    flags = keys.get("flags") if isinstance(keys, dict) else None
    return flags if isinstance(flags, dict) else {}
