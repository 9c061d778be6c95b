"""The views that a day of review goes through. Each shows only the shapes that it is about."""

from collections.abc import Iterator
from typing import NamedTuple

from mdata.app.stages import Stage, exclude_fields, exists, filter_labels, match, sort_by
from mdata.core.sample import DRAFT_PRIORITY, EXCLUDED
from mdata.editing.batches import Batch
from mdata.runs import field_suffix
from mdata.scoring.outcomes import FALSE_ALARMS, UNSURE, WRONG_CLASS
from mdata.store.dataset import StoredDataset
from mdata.store.derived import derived_label_fields
from mdata.store.schema import BRIGHTENED, DRAFTS, SCORING_PREFIX, SUSPECTS, SUSPICION, TRUTH

REVIEW = "review: "
PLAIN_ENDING = "-plain.jpg"  # of a picture in the field `brightened` that only stands in for a TIFF
_INCLUDED = match({"tags": {"$ne": EXCLUDED}})


class View(NamedTuple):
    name: str
    description: str
    stages: list[Stage]


def predictions_field(run: str) -> str:
    return f"predictions_{field_suffix(run)}"


def labels_only(stored: StoredDataset, *, but: str | None = None) -> Stage:
    """Leaves out drafts, suspects and predictions, but for one such field."""
    overlays = {DRAFTS, SUSPECTS, *derived_label_fields(stored.record())}
    return exclude_fields(overlays - {but})


def opening_view(stored: StoredDataset, run: str | None) -> list[Stage]:
    """A run's held-out images with its confident predictions, the worst first; or else all, originals first."""
    if run is None:
        return [labels_only(stored, but=DRAFTS), sort_by([["augmented_from", 1], ["image_id", 1]])]
    field, key = predictions_field(run), SCORING_PREFIX + field_suffix(run)
    worst_first = sort_by({"$add": [f"${key}_fp", f"${key}_fn"]}, reverse=True)
    confident = filter_labels(field, {"$ne": ["$$this.outcome", UNSURE]}, only_matches=False)
    return [exists(field), _INCLUDED, confident, worst_first, labels_only(stored, but=field)]


def run_views(stored: StoredDataset, run: str) -> Iterator[View]:
    field, key = predictions_field(run), SCORING_PREFIX + field_suffix(run)
    with_predictions = labels_only(stored, but=field)

    missed = filter_labels(TRUTH, {"$eq": [f"$$this.{key}_missed", True]})
    yield View(
        REVIEW + "missed objects",
        "Labels that no prediction found",
        [missed, _INCLUDED, sort_by(f"{key}_fn", reverse=True), labels_only(stored)],
    )

    false_alarms = filter_labels(field, {"$in": ["$$this.outcome", list(FALSE_ALARMS)]})
    no_labels = filter_labels(TRUTH, {"$literal": False}, only_matches=False)  # the field stays, for the editor
    yield View(
        REVIEW + "false alarms",
        "Predictions that match no label",
        [false_alarms, _INCLUDED, no_labels, sort_by(f"{key}_fp", reverse=True), with_predictions],
    )

    wrong_class = filter_labels(field, {"$eq": ["$$this.outcome", WRONG_CLASS]})
    is_confused = {"$and": [{"$eq": [f"$$this.{key}", "fn"]}, {"$ne": [f"$$this.{key}_id", ""]}]}
    yield View(
        REVIEW + "wrong class",
        "Predictions in the right place, and the labels that they overlap",
        [wrong_class, _INCLUDED, filter_labels(TRUTH, is_confused, only_matches=False), with_predictions],
    )


def suspects_view(stored: StoredDataset) -> View:
    worst_first = [match({SUSPICION: {"$gt": 0}}), sort_by(SUSPICION, reverse=True)]
    return View(
        REVIEW + "suspect labels",
        "Select some, then accept or dismiss them",
        [_INCLUDED, *worst_first, labels_only(stored, but=SUSPECTS)],
    )


def batch_view(stored: StoredDataset, batch: Batch) -> View:
    return View(
        REVIEW + batch.tag,
        f"{batch.labelled:,} of {batch.images:,} were labelled when the App started",
        [match({"tags": batch.tag}), _INCLUDED, labels_only(stored, but=DRAFTS)],
    )


def drafts_view(stored: StoredDataset) -> View:
    return View(
        REVIEW + "drafts",
        "Model-labelled, the most informative first. Correct an image, then press Done",
        [exists(DRAFTS), _INCLUDED, sort_by(DRAFT_PRIORITY, reverse=True), labels_only(stored, but=DRAFTS)],
    )


def project_views(stored: StoredDataset, *, dark_pending: bool = False) -> Iterator[View]:
    """Those that need no run. `dark_pending` says that dark images may yet be found."""
    without_overlays, originals = labels_only(stored), exists("augmented_from", False)
    is_dark = {BRIGHTENED: {"$type": "string", "$not": {"$regex": f"{PLAIN_ENDING}$"}}}

    if stored.samples.find_one({DRAFTS: {"$ne": None}}, {"_id": True}):
        yield drafts_view(stored)
    if SUSPECTS in derived_label_fields(stored.record()):
        yield suspects_view(stored)
    yield View(  # also while it is empty, as the App's own button fills it
        REVIEW + "excluded images",
        "They never train, score or export. Select some, then press Include",
        [match({"tags": EXCLUDED}), without_overlays],
    )
    if stored.samples.find_one({"augmented_from": {"$ne": None}}, {"_id": True}):
        source_id = {"$ifNull": ["$augmented_from", {"$toString": "$_id"}]}
        source_first = {"$concat": [source_id, {"$ifNull": ["$augmented_from", ""]}]}
        yield View(REVIEW + "sources beside their copies", "", [exists(TRUTH), sort_by(source_first), without_overlays])
    if dark_pending or stored.samples.find_one(is_dark, {"_id": True}):
        is_picture_of_tiff = {"$regexMatch": {"input": f"${BRIGHTENED}", "regex": f"{PLAIN_ENDING}$"}}
        yield View(
            REVIEW + "dark images",
            "Shown brightened; the media field `filepath` shows them as taken",
            [exists(BRIGHTENED), match({"$expr": {"$not": is_picture_of_tiff}}), without_overlays],
        )
    for fold in sorted(fold for fold in stored.samples.distinct("fold") if isinstance(fold, int)):
        held_out = [originals, _INCLUDED, match({"fold": fold}), without_overlays]
        yield View(f"{REVIEW}fold {fold}", "Its held-out originals", held_out)
