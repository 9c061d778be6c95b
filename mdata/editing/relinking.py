"""Points a project at images that have moved."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.ledger import LedgerLine
from mdata.core.sample import is_intact
from mdata.history.repository import Repository
from mdata.history.settling import remake_missing_copies


@dataclass(frozen=True)
class Relinked:
    relinked: int
    missing: int  # images that are still not where the project expects them


def relink(repository: Repository, old: Path, new: Path) -> Relinked:
    with repository.change(f"relink {old} {new}") as change:
        change.dataset, found = _relinked(change.dataset, old, new)
    remake_missing_copies(change.dataset, repository.reporter)
    return Relinked(found, sum(not sample.path.exists() for sample in change.dataset.samples))


def _relinked(dataset: Dataset, old: Path, new: Path) -> tuple[Dataset, int]:
    """The dataset with `new` for `old` wherever the same picture is there, and how many those are."""
    moved = partial(moved_path, old=str(old), new=str(new))
    below = [sample for sample in dataset.samples if moved(sample.path) != str(sample.path)]
    if not below and not any(moved(key) != key for key in dataset.ledger):
        folders = shared_folders({str(sample.path.parent) for sample in dataset.samples if not sample.path.exists()})
        hint = f"The missing images were in {' and '.join(folders)}." if folders else "No image is missing."
        raise MdataError(f"No image of the project is below {old}. {hint}")
    candidates = (replace(sample, path=Path(moved(sample.path))) for sample in below)
    found = list(filter(is_intact, candidates))
    if below and not found:
        raise MdataError(f"None of the {len(below)} images is below {new}. The first would be {moved(below[0].path)}.")
    stayed = {sample.id for sample in below} - {sample.id for sample in found}
    lines: dict[str, LedgerLine | None] = {}
    for key, line in dataset.ledger.items():
        if line.sample_id not in stayed and (moved(key), moved(line.label_file)) != (key, line.label_file):
            lines.setdefault(key, None)
            lines[moved(key)] = line._replace(label_file=moved(line.label_file))
    sources = [*(dataset.sources if stayed else ()), *(Path(moved(source)) for source in dataset.sources)]
    relinked = replace(
        dataset.updated(found),
        ledger=dataset.ledger.changed(lines),
        sources=tuple(dict.fromkeys(sources)),
        repairs={Path(moved(source)): counts for source, counts in dataset.repairs.items()},
    )
    return relinked, len(found)


def moved_path(path: Path | str, old: str, new: str) -> str:
    """With the folder `new` for `old`, if it is below that. Windows ignores case."""
    text, prefix = str(path), os.path.join(old, "")
    is_below = os.path.normcase((text + os.sep)[: len(prefix)]) == os.path.normcase(prefix)
    return os.path.normpath(os.path.join(new, text[len(prefix) :])) if is_below else text


def shared_folders(folders: Iterable[str]) -> list[str]:
    """For each drive, the deepest folder that holds all of those on it."""
    by_drive = defaultdict(list)
    for folder in sorted(folders):
        by_drive[os.path.normcase(os.path.splitdrive(folder)[0])].append(folder)
    return [os.path.commonpath(on_drive) for on_drive in by_drive.values()]
