"""Looking at labels and mending them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError, UsageError
from mdata.core.ids import stable_id
from mdata.core.sample import Sample, check_images
from mdata.project.base import ProjectBase
from mdata.runs import Run, scored_run
from mdata.store.derived import mark_truth
from mdata.store.schema import BRIGHTENED, SUSPECTS, SUSPICION
from mdata.workflow import results
from mdata.workflow.brightening import Brightener
from mdata.workflow.settling import remake_missing_copies

if TYPE_CHECKING:
    from mdata.curate.suspects import Suspect
    from mdata.scoring.marking import Marking
    from mdata.scoring.scores import Scorer

_EVALUATED_RUNS = 6  # that the App gets, as each is scored again


class Review(ProjectBase):
    @contextmanager
    def app(self, run: str | None = None, *, port: int | None = None) -> Iterator[str]:
        """Serve the FiftyOne App within a `with` block, showing a run's predictions. Yields its address."""
        from mdata.store.server import starting_server

        self._repository.require_project()
        with starting_server(port) as server:
            from mdata.store.app import serve

            markings = self._prepare_review(dataset := self.record(), run)
            brightener = self._start_brightening(dataset)
            has_dark = bool(brightener.files or brightener.waiting)
            try:
                with (
                    serve(self.dataset_name, markings, list(dataset.classes), server, has_dark=has_dark) as address,
                    brightener.in_background(),
                ):
                    yield address
            finally:
                self.record()

    @collector_paused()
    def suspects(self, run: str | None = None) -> results.Suspects:
        """The labels that a run's held-out predictions disagree with, most suspect first, less those decided on."""
        from mdata.workflow.evaluating import saved_scorer

        chosen, dataset = scored_run(self.root, run), self.dataset()
        rows = [
            results.SuspectLabel(
                own.id, dataset.by_id[own.sample_id].name, own.kind, own.caption, own.suspicion, own.box_xyxy.tolist()
            )
            for own in self._find_suspects(chosen, dataset, saved_scorer(self.root, chosen, dataset))
        ]
        return results.Suspects(chosen.name, rows)

    def accept(self, ids: Sequence[str]) -> results.Decided:
        """Apply the fixes of suspects, and make labels of drafts. An image's id is all its drafts; "drafts" is all."""
        return self._decide(ids, accept=True)

    def dismiss(self, ids: Sequence[str]) -> results.Decided:
        """Drop drafts, and keep suspects from coming back, in later runs too."""
        return self._decide(ids, accept=False)

    def prelabel(
        self,
        *,
        run: str | Path | None = None,
        pretrained: bool = False,
        sam: bool = False,
        label: str = "rock",
        limit: int | None = None,
        threshold: float | None = None,
        side: int | None = None,
    ) -> results.Drafted:
        """Draft labels for the unlabelled images, with a run, a detector of people, or SAM.

        SAM outlines every rock of an unlabelled image as `label`, and the boxes of labelled ones.
        """
        from mdata.converters.reading import class_name
        from mdata.workflow import drafting
        from mdata.workflow.choosing import open_finder

        if (sam and (run or pretrained)) or (limit is not None and limit < 1):
            raise UsageError("Give one of --run, --pretrained and --sam, and a --limit of 1 or more.")
        check_images(samples := drafting.waiting(self.dataset(), boxes_too=sam))
        if sam:  # it is too slow to look at every image first
            samples, draft = drafting.spread_over(samples, limit), drafting.by_sam(class_name(label), self.reporter)
        else:
            finder = open_finder(self.root, run, pretrained, threshold, side, self.reporter)
            draft = drafting.by_detector(finder, finder.network.card.model)
        drafts = drafting.most_informative(samples, [*map(draft, self.reporter.track(samples, "Drafting"))], limit)
        with self._repository.change("prelabel") as change:
            present = change.dataset.by_id
            change.dataset = change.dataset.updated(
                drafting.with_draft(present[id_], own) for id_, own in drafts.items() if id_ in present
            )
        return results.Drafted(
            len(drafts), sum(len(own.objects) for own in drafts.values()), len(samples) - len(drafts)
        )

    def annotate(self, selection: str | None = None, *, out: str | Path | None = None) -> results.Annotated:
        """Open the originals of a tag or a saved view in labelme, on a working copy, and merge it when that closes.

        With `out`, or where labelme cannot open, the copy is only written; `merge_annotations` takes it back.
        """
        from mdata.workflow import annotating

        own = self._work / "annotate" / (stable_id(selection)[:8] if selection else "all")
        folder = Path(out).expanduser().resolve() if out else own
        if annotating.is_working_copy(folder) and (earlier := self.merge_annotations(folder)).problems:
            return earlier
        dataset = self.dataset()
        annotating.lend(dataset, samples := self._selected(dataset, selection), folder, self.root, self.reporter)
        if out or not annotating.can_open_labelme():
            return results.Annotated(folder, len(samples), merged=False)
        self.reporter.say("Opening labelme. What is saved there is merged when you close it.")
        annotating.open_labelme(folder)
        return self.merge_annotations(folder)

    @collector_paused()
    def merge_annotations(
        self, folder: str | Path, *, prefer: Literal["file", "store"] | None = None
    ) -> results.Annotated:
        """Take back a working copy. An image that has changed in the project too is listed in `problems`."""
        from mdata.workflow.annotating import Merge

        merge = Merge(Path(folder).expanduser().resolve(), self.root, prefer)
        with self._repository.change("annotate") as change:
            change.dataset = merge.into(change.dataset)
        return merge.finish()

    @collector_paused()
    def _prepare_review(self, dataset: Dataset, run: str | None) -> list["Marking"]:
        """Stores the runs' errors and the suspects, and returns the markings with the one to show first."""
        from mdata.workflow.evaluating import saved_scorer, shown_runs

        remake_missing_copies(dataset, self.reporter)
        runs = shown_runs(self.root, run, dataset)[:_EVALUATED_RUNS]
        # The first is stored last, as a crowded image keeps the latest.
        markings = [self._store_outcomes(own, dataset, saved_scorer(self.root, own, dataset)) for own in runs[::-1]][
            ::-1
        ]
        if runs:
            self._find_suspects(runs[0], dataset, markings[0].scorer)
        with self._repository.store() as stored:
            mark_truth(stored, dataset, [marking.truth() for marking in markings])
        return markings

    def _start_brightening(self, dataset: Dataset) -> Brightener:
        folder = self._work / "cache" / "brightened"
        brightener = Brightener(dataset, folder, lambda files: self._store_derived(dataset, {}, {BRIGHTENED: files}))
        brightener.take_turn()
        if brightener.waiting:
            self.reporter.say("The search for dark images goes on while the App runs. Reload its page to see them.")
        return brightener

    def _selected(self, dataset: Dataset, selection: str | None) -> list[Sample]:
        from mdata.store.sdk import ids_in_view

        chosen = [sample for sample in dataset.samples if selection in (None, *sample.tags)]
        if selection and not chosen:
            chosen = [dataset.by_id[id_] for id_ in ids_in_view(self.dataset_name, selection) if id_ in dataset.by_id]
        if not chosen:
            raise MdataError(f"There is no image in {selection or 'the project'}.")
        return list(dict.fromkeys(map(dataset.source_of, chosen)))

    def _find_suspects(self, run: Run, dataset: Dataset, scorer: "Scorer") -> list["Suspect"]:
        from mdata.curate.suspects import find_suspects
        from mdata.workflow.reviewing import save_suspects

        save_suspects(self.root, run.name, suspects := find_suspects(scorer))
        return self._show_suspects(dataset, suspects)

    def _show_suspects(self, dataset: Dataset, suspects: Sequence["Suspect"]) -> list["Suspect"]:
        from mdata.workflow.reviewing import suspect_labels, undecided

        labels = suspect_labels(shown := undecided(suspects, dataset))
        highest = {id_: float(own.scores.max()) for id_, own in labels.items()}
        self._store_derived(dataset, {SUSPECTS: labels}, {SUSPICION: highest})
        return shown

    def _decide(self, ids: Sequence[str], *, accept: bool) -> results.Decided:
        from mdata.workflow.reviewing import decide, load_suspects, undecided

        run, suspects = load_suspects(self.root)
        with self._repository.change("review") as change:
            change.dataset, decided = decide(change.dataset, run, undecided(suspects, change.dataset), ids, accept)
            change.event = f"{'accept' if accept else 'dismiss'} {decided.suspects + decided.drafts} in review"
        if suspects:
            self._show_suspects(change.dataset, suspects)
        return decided
