"""Lists suspect labels, and accepts or dismisses them and drafts."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.core.files import write_atomically
from mdata.core.geometry import box_ious
from mdata.core.objects import MODEL_LABELLED, NO_OBJECTS, Objects
from mdata.core.sample import Sample
from mdata.core.words import many
from mdata.editing.choosing import named_images
from mdata.history.repository import Repository
from mdata.review import drafts
from mdata.review.suspect_list import SuspectList, show_again, show_suspects, undecided, with_decision
from mdata.review.suspects import LOOSE, WRONG_CLASS, Suspect
from mdata.runs import Run, list_runs, scored_run

if TYPE_CHECKING:
    from mdata.scoring.scores import Scorer

ALL_DRAFTS = "drafts"


@dataclass(frozen=True)
class SuspectLabel:
    id: str  # for `accept` and `dismiss`
    image: str
    kind: str
    what: str
    suspicion: float
    box_xyxy: list[float]


@dataclass(frozen=True)
class Suspects:
    run: str | None  # without one, only wrong classes are found
    suspects: list[SuspectLabel]


@dataclass(frozen=True)
class Decided:
    accepted: bool
    suspects: int
    drafts: int
    outdated: int  # suspects that were passed over, as their labels have been edited since
    completed: int  # images that count as labelled from now on
    waiting: int  # images that were chosen, but have no draft to decide on and are not said to be complete

    def __str__(self) -> str:
        sentences = [
            f"{'Accepted' if self.accepted else 'Dismissed'} suspects: {self.suspects}, drafts: {self.drafts}."
        ]
        if self.outdated:
            sentences.append(f"Skipped, as their labels have changed since: {self.outdated}.")
        if self.completed:
            sentences.append(f"Images that are now complete: {self.completed:,}.")
        if self.waiting:
            sentences.append(
                f"Still unlabelled, until someone checks them and presses Done: {many(self.waiting, 'image')}."
            )
        return " ".join(sentences)


def list_suspects(repository: Repository, run: str | None, embed: bool | None) -> Suspects:
    from mdata.experiments.evaluating import saved_scorer
    from mdata.review.ranking import embed_for_review

    dataset = repository.read()
    has_run = run is not None or any(known.is_scored for known in list_runs(repository.root))
    chosen = scored_run(repository.root, run) if has_run else None
    embed_for_review(repository, dataset, embed, has_run=has_run)
    scorer = saved_scorer(repository.root, chosen, dataset) if chosen else None
    rows = [
        SuspectLabel(
            id=id_,
            image=dataset.by_id[suspect.sample_id].name,
            kind=suspect.kind,
            what=suspect.caption,
            suspicion=suspect.suspicion,
            box_xyxy=suspect.box_xyxy.tolist(),
        )
        for id_, suspect in refresh_suspects(repository, chosen, dataset, scorer).items()
    ]
    return Suspects(chosen.name if chosen else None, rows)


def refresh_suspects(
    repository: Repository, run: Run | None, dataset: Dataset, scorer: Scorer | None
) -> dict[str, Suspect]:
    """Finds them anew and shows them. Returns those that are open, by id."""
    from mdata.review.ranking import all_suspects

    name = run.name if run else ""
    suspects = {suspect.id: suspect for suspect in all_suspects(repository, dataset, scorer)}
    earlier = SuspectList.load(repository)
    gone = earlier.with_ids(set(earlier.ids) - suspects.keys(), dataset) if earlier.run == name else {}
    never_decided = undecided(gone, dataset)
    mended = [suspect for id_, suspect in gone.items() if id_ not in never_decided]  # `restore` opens them again
    SuspectList.of(name, dataset, [*suspects.values(), *mended]).save(repository)
    shown = undecided(suspects, dataset)
    show_suspects(repository, dataset, shown)
    return shown


def decide(repository: Repository, ids: Sequence[str], *, accept: bool) -> Decided:
    """`ids` are of suspects, of drafts, or of images for all their drafts; or `ALL_DRAFTS`."""
    verb, wanted = "accept" if accept else "dismiss", set(ids)
    with repository.change("review") as change:
        before, saved = change.dataset, SuspectList.load(repository)
        suspects = saved.with_ids(wanted, before)
        open_suspects = undecided(suspects, before)
        dataset, applied = _with_suspects_decided(before, saved.run, open_suspects.values(), accept)
        chosen = _chosen_drafts(dataset, wanted)
        known = {ALL_DRAFTS, *open_suspects, *chosen, *(id_ for draft_ids in chosen.values() for id_ in draft_ids)}
        _refuse_unknown(repository, verb, wanted, known)
        decided = [
            drafts.decided(dataset.by_id[id_], draft_ids, accept=accept)
            for id_, draft_ids in chosen.items()
            if draft_ids or not accept
        ]
        change.dataset = dataset.updated(decided)
        draft_count = sum(map(len, chosen.values()))
        change.event = f"{verb} {applied + draft_count} in review"
    show_again(repository, change.dataset, {suspect.sample_id for suspect in open_suspects.values()})
    images = [change.dataset.by_id[id_] for id_ in chosen]
    return Decided(
        accepted=accept,
        suspects=applied,
        drafts=draft_count,
        outdated=len(open_suspects) - applied,
        completed=sum(image.is_labelled and not before.by_id[image.id].is_labelled for image in images),
        waiting=sum(image.drafts is not None and not image.drafts for image in images),
    )


def finish(repository: Repository, images: Sequence[str]) -> Decided:
    """`images` are ids or names."""
    with repository.change("review") as change:
        samples = named_images(change.dataset, images)
        if copy := next((sample for sample in samples if sample.lineage), None):
            raise MdataError(f"{copy.name} is an augmented copy. Review {change.dataset.source_of(copy).name} instead.")
        change.dataset = change.dataset.updated(map(drafts.finished, samples))
        change.event = f"finish {many(len(samples), 'image')} in review"
    draft_count = sum(len(sample.drafts or ()) for sample in samples)
    completed = sum(not sample.is_labelled for sample in samples)
    return Decided(accepted=True, suspects=0, drafts=draft_count, outdated=0, completed=completed, waiting=0)


def _chosen_drafts(dataset: Dataset, wanted: set[str]) -> dict[str, set[str]]:
    """The ids of the drafts, by the id of their image."""
    table = dataset.base_table()
    whole = table["is_drafted"] & (True if ALL_DRAFTS in wanted else table.among("id", wanted))
    chosen = {}
    for id_ in table.ids(whole | table.with_drafts(wanted)):
        draft_ids = set((dataset.by_id[id_].drafts or NO_OBJECTS).ids)
        chosen[id_] = draft_ids if wanted & {ALL_DRAFTS, id_} else draft_ids & wanted
    return chosen


def _refuse_unknown(repository: Repository, verb: str, wanted: set[str], known: set[str]) -> None:
    """What the last call decided in the same way is passed over, so that a double click is one click."""
    file, decisions = repository.work / "cache" / "last-decision.txt", {f"{verb} {id_}" for id_ in wanted}
    last = set(file.read_text(encoding="utf-8").splitlines()) if file.exists() else set()
    if unknown := [id_ for id_ in wanted - known if f"{verb} {id_}" not in last]:
        raise MdataError(
            f"{min(unknown)} is not an open suspect or draft: it may have been decided already. "
            "`mdata review` lists the suspects; give all 24 characters of an id."
        )
    write_atomically(file, "\n".join(decisions).encode())


def _with_suspects_decided(
    dataset: Dataset, run: str, suspects: Collection[Suspect], accept: bool
) -> tuple[Dataset, int]:
    """With how many of them still applied."""
    changed: dict[str, Sample] = {}
    applied = 0
    for suspect in suspects:
        sample = changed.get(suspect.sample_id) or dataset.by_id[suspect.sample_id]
        if not accept or _still_applies(suspect, sample):
            sample = with_decision(sample, suspect, accept)
            changed[sample.id] = replace(sample, objects=_fixed(sample, suspect, run)) if accept else sample
            applied += 1
    return dataset.updated(changed.values()), applied


def _still_applies(suspect: Suspect, sample: Sample) -> bool:
    """Not if the user has meanwhile mended the place by hand."""
    objects = sample.objects or NO_OBJECTS
    if not suspect.removed:
        return (
            sample.is_labelled
            and not (box_ious(suspect.added.boxes_xyxy, objects.boxes_xyxy) > drafts.SAME_PLACE).any()
        )
    rows = [objects.ids.index(id_) for id_ in suspect.removed.ids if id_ in objects.ids]
    return objects[np.array(rows, dtype=int)].digest() == suspect.removed.digest()


def _fixed(sample: Sample, suspect: Suspect, run: str) -> Objects:
    kept = {shape.id: shape for shape in sample.objects or ()}
    if suspect.kind in (WRONG_CLASS, LOOSE):
        (old,), (new,) = suspect.removed, suspect.added
        changed = old._replace(label=new.label) if suspect.kind == WRONG_CLASS else drafts.redrawn(old, new, run)
        return Objects.of((kept | {old.id: changed}).values())
    added = (shape._replace(score=None, id="", attributes={MODEL_LABELLED: run}) for shape in suspect.added)
    return Objects.of([*(shape for id_, shape in kept.items() if id_ not in suspect.removed.ids), *added])
