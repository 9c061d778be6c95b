"""The images that a model or a search has seen, so that it is never scored on them or their family.

They are known by their content, so this holds in another project too.
"""

from collections.abc import Iterable, Set

from mdata.core.dataset import Dataset, Split
from mdata.core.images import read_header
from mdata.core.sample import Sample, is_intact
from mdata.curate.closeness import near_duplicates
from mdata.history.format1 import FILE_ID_DIGITS, format1_file_id


def contents(dataset: Dataset, ids: Iterable[str]) -> frozenset[str]:
    """Of these images, or of their originals."""
    return frozenset(map(_content, dataset.originals_of(dataset.by_id[id_] for id_ in ids))) - {""}


def would_leak(seen: Set[str], dataset: Dataset, split: Split) -> bool:
    if not seen:
        return False
    barred = set(split.test_ids) if split.allows_leaks else near_duplicates(dataset, split.test_ids)
    samples = [dataset.by_id[id_] for id_ in barred if id_ in dataset.by_id]
    known_as = set(map(_content, samples))
    known_as.update(
        *(line.earlier_contents for line in dataset.ledger.where("sample_id", barred.__contains__).values())
    )
    if any(len(id_) == FILE_ID_DIGITS for id_ in seen):
        known_as.update(format1_file_id(sample.path) for sample in samples)
    return not seen.isdisjoint(known_as)


def seen_ids(seen: Set[str], dataset: Dataset) -> set[str]:
    """The originals that have one of these contents, or had it earlier."""
    originals = [sample for sample in dataset.samples if sample.is_original]
    ids = {sample.id for sample in originals if _content(sample) in seen}
    ids.update(line.sample_id for line in dataset.ledger.values() if not seen.isdisjoint(line.earlier_contents))
    if any(len(id_) == FILE_ID_DIGITS for id_ in seen):
        ids.update(sample.id for sample in originals if format1_file_id(sample.path) in seen)
    return ids


def _content(sample: Sample) -> str:
    return sample.content or (read_header(sample.path).content if is_intact(sample) else "")
