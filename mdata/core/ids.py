"""Ids that follow from content, so that the same commands on the same data give the same project."""

from hashlib import blake2b


def stable_id(*parts: object) -> str:
    """24 hex digits, the form of an id in the store."""
    return blake2b(repr(parts).encode(), digest_size=12).hexdigest()
