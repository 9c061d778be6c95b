"""Curate, augment, split and score labelled mine photos. Start with `mdata.Project`."""

from typing import TYPE_CHECKING, Any

from mdata.core.errors import MdataError
from mdata.core.progress import Reporter

if TYPE_CHECKING:
    from mdata.project import Project

__all__ = ["MdataError", "Project", "Reporter"]


def __getattr__(name: str) -> Any:
    if name == "Project":  # on demand, so that `mdata --help` imports next to nothing
        from mdata.project import Project

        return Project
    raise AttributeError(f"module 'mdata' has no attribute {name!r}")
