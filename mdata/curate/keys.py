"""What `--group-by` and `--order-by` read from each image: its folder, a field, or a part of its name."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.images import taken_at
from mdata.core.sample import Sample


def read_keys(dataset: Dataset, samples: Sequence[Sample], key: str) -> list[Any]:
    """The value of `key` for each sample. One without a value is an error: there is no safe place for it."""
    values = list(map(key_reader(dataset, key), samples))
    if missing := [sample.name for sample, value in zip(samples, values, strict=True) if value is None]:
        raise MdataError(
            f"{len(missing)} of {len(samples)} images have no value for {key!r}; the first is {missing[0]}."
        )
    return values


def sort_key(value: Any) -> tuple[Any, ...]:
    """Numbers by value, and text as people sort it: `shift 9` before `shift 10`."""
    if isinstance(value, int | float):
        return ("", value)
    return tuple(
        int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", str(value).casefold()))
    )


def key_reader(dataset: Dataset, key: str) -> Callable[[Sample], Any]:
    # The ledger knows where an image came from even if its pixels had to be put in the work folder.
    found_at = {line.sample_id: path for path, line in dataset.ledger.items()} if key == "folder" else {}
    built_in: dict[str, Callable[[Sample], Any]] = {
        "folder": lambda sample: os.path.dirname(found_at.get(sample.id, sample.path)),
        "name": lambda sample: sample.file_name,
        "split": lambda sample: sample.split,
        "clip": lambda sample: sample.clip,
        "time": lambda sample: f"{sample.clip} {sample.time_s:.3f}" if sample.clip else taken_at(sample.path),
    }
    fields = sorted({name for sample in dataset.samples for name in sample.fields})
    if key in fields:
        return lambda sample: _plain(sample.fields.get(key))
    if key in built_in:
        return built_in[key]
    if re.fullmatch(r"\w+", key):
        raise MdataError(
            f"There is no field {key!r}. Use {', '.join([*built_in, *fields])}, or a pattern such as 'cam(\\d+)'."
        )
    try:
        pattern = re.compile(key)
    except re.error as error:
        raise UsageError(f"{key!r} is not a regular expression: {error}.") from error

    def from_name(sample: Sample) -> str | None:
        match = pattern.search(sample.file_name) or pattern.search(sample.name)
        return " ".join(match.groups("") or [match[0]]) if match else None

    return from_name


def _plain(value: Any) -> Any:
    return value.get("label") if isinstance(value, dict) else value  # a Classification, as FiftyOne stores it
