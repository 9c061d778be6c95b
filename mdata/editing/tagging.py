"""Tagging images, and excluding them, which is a tag too."""

from dataclasses import dataclass

from mdata.core.counts import Counts, totals
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.sample import EXCLUDED, SPLITS, Sample
from mdata.editing.choosing import Choice
from mdata.history.repository import Repository


@dataclass(frozen=True)
class Tagged(Counts):
    """The counts are the project's totals afterwards."""

    tag: str
    is_removed: bool
    chosen: int  # images; a copy counts only if it was chosen without its original
    changed: int  # those of them that were not so already


def tag_images(repository: Repository, tag: str, choice: Choice, *, remove: bool) -> Tagged:
    if not (tag := tag.strip()):
        raise UsageError("A tag cannot be empty.")
    tag = EXCLUDED if tag.lower() == EXCLUDED else tag
    if not choice:
        raise UsageError("Say which images: give their file names, --tag, --class or --view.")
    if tag == EXCLUDED:
        command = "include" if remove else "exclude"
    else:
        command = f"tag {tag} --remove" if remove else f"tag {tag}"
    with repository.change(f"{command} {choice}") as change:
        chosen = _without_followers(choice.among(change.dataset), tag)
        retag = Sample.untagged if remove else Sample.tagged
        changed = [new for sample in chosen if (new := retag(sample, tag)) is not sample]
        if tag in SPLITS:
            _check_split_change(change.dataset, changed)
        if remove:
            _check_originals(change.dataset, chosen, tag)
        change.dataset = change.dataset.updated(changed)
        change.rebase = lambda old, new, edited: edited and retag(edited, tag)
    return Tagged(**totals(change.dataset), tag=tag, is_removed=remove, chosen=len(chosen), changed=len(changed))


def _without_followers(samples: list[Sample], tag: str) -> list[Sample]:
    """A copy has the tags of its original already."""
    ids = {sample.id for sample in samples}
    return [sample for sample in samples if ids.isdisjoint(_leaders(sample, tag)) or tag in sample.tags]


def _leaders(sample: Sample, tag: str) -> tuple[str, ...]:
    """The ids of the originals whose tag holds for this copy too. A donor's does where it keeps from training."""
    ids = sample.lineage.source_ids if sample.lineage else ()
    return ids if tag in (EXCLUDED, *SPLITS) else ids[:1]


def _check_split_change(dataset: Dataset, changed: list[Sample]) -> None:
    for sample in changed:
        if sample.lineage:
            raise MdataError(f"{sample.name} is an augmented copy, so it is in the split of its original.")
        if sample.id in dataset.locked_ids:
            raise MdataError(
                f"{sample.name} is in the locked test set. `mdata exclude` takes an image out of it, "
                "and `mdata split --anew` makes another."
            )


def _check_originals(dataset: Dataset, chosen: list[Sample], tag: str) -> None:
    ids = {sample.id for sample in chosen}
    for sample in chosen:
        for source in map(dataset.by_id.__getitem__, _leaders(sample, tag)):
            if tag in source.tags and source.id not in ids:
                raise MdataError(f"{sample.name} has the tag {tag!r} from its original. Choose {source.name} instead.")
