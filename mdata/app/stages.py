"""The stages of FiftyOne's views, as its SDK serialises them. The SDK takes seconds to import; the tests compare."""

from collections.abc import Iterable, Sequence
from typing import Any

Stage = dict[str, Any]


def _stage(name: str, **arguments: Any) -> Stage:
    return {"_cls": f"fiftyone.core.stages.{name}", "kwargs": [list(argument) for argument in arguments.items()]}


def exclude_fields(names: Iterable[str]) -> Stage:
    """The view still opens after one of the fields has gone."""
    return _stage("ExcludeFields", field_names=sorted(names), meta_filter=None, _allow_missing=True)


def exists(field: str, wanted: bool = True) -> Stage:
    return _stage("Exists", field=field, bool=wanted)


def filter_labels(field: str, condition: object, *, only_matches: bool = True) -> Stage:
    """`condition` is a MongoDB expression in which the label is `$$this`."""
    return _stage("FilterLabels", field=field, filter=condition, only_matches=only_matches, trajectories=False)


def match(query: dict[str, Any]) -> Stage:
    return _stage("Match", filter=query)


def select(sample_ids: Sequence[str]) -> Stage:
    return _stage("Select", sample_ids=list(sample_ids), ordered=True)


def sort_by(field_or_expression: object, *, reverse: bool = False) -> Stage:
    return _stage("SortBy", field_or_expr=field_or_expression, reverse=reverse, create_index=False)
