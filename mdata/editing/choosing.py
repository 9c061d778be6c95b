"""Choosing images."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.images import MISSING, ImageError
from mdata.core.leaving_out import leave_out
from mdata.core.progress import Reporter
from mdata.core.sample import Sample


def named_images(dataset: Dataset, names: Sequence[str]) -> list[Sample]:
    """Each name is an image's id, its path, or the end of its path: as much of it as tells it from the others."""
    if all(name in dataset.by_id for name in names):
        return [dataset.by_id[id_] for id_ in dict.fromkeys(names)]
    by_file_name = defaultdict(list)
    for sample in dataset.samples:
        for file_name in {sample.file_name.casefold(), sample.path.name.casefold()}:
            by_file_name[file_name].append(sample)
    return list(dict.fromkeys(dataset.by_id.get(name) or _named(by_file_name, name) for name in names))


def _named(by_file_name: dict[str, list[Sample]], name: str) -> Sample:
    written = name.replace("\\", "/").casefold()
    alike = by_file_name.get(written.rpartition("/")[2], [])
    fitting = (
        [sample for sample in alike if sample.path == Path(name).expanduser().resolve()]
        or [sample for sample in alike if sample.name.casefold() == written]
        or [
            sample
            for sample in alike
            if any(f"/{path}".casefold().endswith(f"/{written}") for path in (sample.name, sample.path.as_posix()))
        ]
    )
    if not fitting:
        raise MdataError(f"There is no image {name!r} in the project.")
    if fitting[1:]:
        raise MdataError(f"{name!r} fits both {fitting[0].path} and {fitting[1].path}. Give more of its path.")
    return fitting[0]


def without_missing(dataset: Dataset, reporter: Reporter) -> Dataset:
    """For work on pixels, and never to be stored: the originals whose files are gone are named, and left out."""
    originals = [sample for sample in dataset.samples if sample.is_original and not sample.is_excluded]
    missing = [ImageError(sample.path, MISSING) for sample in originals if not sample.path.exists()]
    if not missing:
        return dataset
    leave_out(missing, len(originals), reporter)
    paths = {error.path for error in missing}
    return dataset.without(sample.id for sample in dataset.samples if dataset.source_of(sample).path in paths)
