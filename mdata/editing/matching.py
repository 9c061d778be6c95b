"""Which of the project's images each imported image is. An image is its content; a path is where it was last seen."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from mdata.converters.reading import Entry
from mdata.core.dataset import Dataset
from mdata.core.sample import Sample


class Match(NamedTuple):
    sample_id: str  # which may have been deleted from the project since
    path: str  # where it was seen; a key of the ledger, unless it was added through FiftyOne
    content: str


def match_images(entries: Sequence[Entry], dataset: Dataset) -> list[Match | None]:
    """None for a new image. Twins within one import stay apart, since each has labels of its own."""
    at_same_path = [
        Match(line.sample_id, key, line.content) if (line := dataset.ledger.get(key := str(entry.key))) else None
        for entry in entries
    ]
    matches = [
        match if match and match.content in ("", entry.sample.content) else None
        for entry, match in zip(entries, at_same_path, strict=True)
    ]
    if all(matches):
        return matches
    taken = {match.sample_id for match in matches if match}
    wanted = {entry.sample.content for entry, match in zip(entries, matches, strict=True) if not match}
    candidates = [match for match in _with_contents(dataset, wanted | {""}) if match.sample_id not in taken]
    candidates.sort(key=lambda match: os.path.exists(match.path))  # one that is gone has more likely moved

    def pair(key_of_candidate: Callable[[Match], Hashable], key_of_entry: Callable[[Entry], Hashable]) -> None:
        waiting: dict[Hashable, deque[Match]] = defaultdict(deque)
        for candidate in candidates:
            waiting[key_of_candidate(candidate)].append(candidate)
        for row, entry in enumerate(entries if candidates else ()):
            alike = waiting.get(key_of_entry(entry))
            while alike and not matches[row]:
                if (candidate := alike.popleft()).sample_id not in taken:
                    matches[row] = candidate
                    taken.add(candidate.sample_id)

    def unknown(match: Match) -> Sample | None:
        """The image, if its content is not known, as its file was away when the project was upgraded."""
        return None if match.content or os.path.exists(match.path) else dataset.by_id.get(match.sample_id)

    def name_and_size(match: Match) -> Hashable:
        return (sample := unknown(match)) and (sample.name, sample.width, sample.height)

    def labels_in_file(match: Match) -> Hashable:
        line = dataset.ledger.get(match.path)
        return line and (sample := unknown(match)) and _labels_key(sample, line.file_digest)

    pair(
        lambda match: (match.content, os.path.basename(match.path)),
        lambda entry: (entry.sample.content, entry.key.name),
    )
    pair(lambda match: match.content, lambda entry: entry.sample.content)
    pair(name_and_size, lambda entry: (entry.sample.name, entry.sample.width, entry.sample.height))
    if any(map(unknown, candidates)):
        pair(labels_in_file, lambda entry: _labels_key(entry.sample, entry.sample.labels_digest()))
    for row, (entry, match) in enumerate(zip(entries, at_same_path, strict=True)):
        # Another picture in the place of one that is nowhere else. A frame stays, as mdata holds its pixels.
        is_replaced = (
            match and match.sample_id not in taken and match.sample_id in dataset.by_id and not entry.sample.clip
        )
        if is_replaced and not matches[row]:
            matches[row] = match
    return matches


def _labels_key(sample: Sample, labels_digest: str) -> Hashable:
    """The very same labels tell a photo, unless there are none."""
    return labels_digest, sample.width, sample.height, "" if sample.objects else sample.file_name


def _with_contents(dataset: Dataset, contents: set[str]) -> list[Match]:
    lines = dataset.ledger.where("content", contents.__contains__)
    seen = [Match(line.sample_id, key, line.content) for key, line in lines.items()]
    table, in_ledger = dataset.table, {(match.sample_id, match.content) for match in seen}
    rows = table.is_original & table.among("content", contents)
    others = (pair for pair in zip(table.ids(rows), table.texts("content", rows), strict=True) if pair not in in_ledger)
    return seen + [Match(id_, str(dataset.by_id[id_].path), content) for id_, content in others]
