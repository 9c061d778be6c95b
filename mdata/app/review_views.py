"""The saved views that a day of review goes through."""

from collections.abc import Iterator
from typing import Any

from mdata.core.sample import DRAFT_PRIORITY
from mdata.scoring.marking import Marking
from mdata.scoring.outcomes import FALSE_ALARMS, UNSURE, WRONG_CLASS
from mdata.store.schema import BRIGHTENED, DRAFTS, SUSPECTS, SUSPICION, TRUTH

_GROUP = "review: "


def save_review_views(dataset: Any, run: Marking | None, *, has_dark: bool) -> Any:
    """In the place of the earlier ones. Returns the view to open on."""
    for name in dataset.list_saved_views():
        if name.startswith(_GROUP):
            dataset.delete_saved_view(name)
    everything = confident(dataset, run) if run else dataset.view()
    for name, description, view in _views(dataset, everything, run, has_dark):
        dataset.save_view(_GROUP + name, view, description=description)
    if run:
        return confident(dataset.exists(run.field), run)
    return dataset.sort_by([("augmented_from", 1), ("image_id", 1)])


def confident(view: Any, run: Marking) -> Any:
    from fiftyone import ViewField

    return view.filter_labels(run.field, ViewField("outcome") != UNSURE, only_matches=False)


def _views(dataset: Any, everything: Any, run: Marking | None, has_dark: bool) -> Iterator[tuple[str, str, Any]]:
    from fiftyone import ViewField as F

    if run:
        plain, outcome = everything.exclude_fields(SUSPECTS), F("outcome")
        missed = plain.filter_labels(TRUTH, F(f"{run.key}_missed") == True)  # noqa: E712
        yield "missed objects", "Labels that no prediction found", missed.sort_by(f"{run.key}_fn", reverse=True)
        false = plain.filter_labels(run.field, outcome.is_in(FALSE_ALARMS))
        yield "false alarms", "Predictions that hit no label", false.sort_by(f"{run.key}_fp", reverse=True)
        yield "wrong class", "Predictions in the right place", plain.filter_labels(run.field, outcome == WRONG_CLASS)
        suspect = dataset.exclude_fields(run.field).match(F(SUSPICION) > 0)
        yield "suspect labels", "Select some, then accept or dismiss them", suspect.sort_by(SUSPICION, reverse=True)
    if dataset.exists(DRAFTS).count("id"):
        yield (
            "drafts",
            "Model-labelled; the most informative first",
            dataset.exists(DRAFTS).sort_by(DRAFT_PRIORITY, reverse=True),
        )
    originals = everything.exists("augmented_from", False)
    if dataset.exists("augmented_from").count("id"):
        source = F("augmented_from").if_null(F("_id").to_string())
        yield "sources beside their copies", "", everything.sort_by(source.concat(F("augmented_from").if_null("")))
    if has_dark:
        yield (
            "dark images",
            "Shown brightened; the media field `filepath` shows them as taken",
            originals.exists(BRIGHTENED),
        )
    for fold in dataset.distinct("fold"):
        yield f"fold {fold}", "Its held-out originals", originals.match(F("fold") == fold)
