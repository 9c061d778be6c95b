"""What the audit reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    kind: str  # also the name of its saved view
    message: str
    cure: str
    sample_ids: list[str]
