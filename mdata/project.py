"""The Python API. Each command of the command line is one method here, and each method one function further down.

Methods import that function when they are called, so that a quick command does not wait for torch or scipy.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from mdata.core.collector import collector_paused
from mdata.core.dataset import Dataset
from mdata.core.devices import on_chosen_device, using_device
from mdata.core.folding import Folding
from mdata.core.limits import with_checked_numbers
from mdata.core.progress import SILENT, Reporter
from mdata.core.sample import EXCLUDED
from mdata.history.log import History, State
from mdata.history.project_file import find_root
from mdata.history.repository import Repository

if TYPE_CHECKING:
    from mdata.augment.recipe import Severity
    from mdata.core.counts import Counts
    from mdata.curate.folding import Folded
    from mdata.curate.splitting import SplitSummary
    from mdata.deploy.clearances import Clearances
    from mdata.deploy.exporting import Onnx
    from mdata.deploy.predicting import Predicted
    from mdata.deploy.rock_sizes import RockSizes
    from mdata.editing.choosing import Choice
    from mdata.editing.copies import Augmented
    from mdata.editing.diffing import Diff
    from mdata.editing.exporting import Exported
    from mdata.editing.fixing import Audit
    from mdata.editing.importing import Imported
    from mdata.editing.releasing import Released
    from mdata.editing.relinking import Relinked
    from mdata.editing.statistics import Stats
    from mdata.editing.tagging import Tagged
    from mdata.experiments.comparing import Compared
    from mdata.experiments.curve import Curve
    from mdata.experiments.training import FinalRun, Ranking
    from mdata.experiments.tuning import Tuned
    from mdata.history.releases import Release
    from mdata.history.restoring import Restored
    from mdata.review.annotating import RoundTrip
    from mdata.review.deciding import Decided, Suspects
    from mdata.review.drafting import Drafted
    from mdata.review.selecting import Selected
    from mdata.scoring.evaluation import Evaluation

    Effects = Iterable[str] | Mapping[str, Severity | None]
    Names = str | Path | Iterable[str | Path]
    Prefer = Literal["file", "store"]


@with_checked_numbers
class Project:
    """The project at or above `folder`; if there is none, the first import makes one in `folder`.

    Mistakes raise `mdata.MdataError`. Pass a `Reporter` to hear of progress.

    Where a method takes a `choice` of images, that is any of `images` (file names), `tags`, `classes` and `view`.
    Those that run a model take a `device`: "auto", "cpu" or "cuda".
    """

    def __init__(self, folder: str | Path = ".", reporter: Reporter = SILENT) -> None:
        self.root = find_root(Path(folder)) or Path(folder).resolve()
        self.reporter = reporter
        self._repository = Repository(self.root, reporter)

    # The data and its history

    @property
    def dataset_name(self) -> str:
        """What to give `fiftyone.load_dataset`."""
        return self._repository.dataset_name

    def dataset(self) -> Dataset:
        """The images and labels as they are now, edits in the App included."""
        return self._repository.read()

    def record(self) -> Dataset:
        """Add the present to the history, if edits have changed it. Every changing method does this first."""
        return self._repository.record()

    def history(self) -> list[State]:
        """Every state that the project has been in, oldest first."""
        self._repository.read()
        return History(self.root).states

    @collector_paused()
    def restore(self, state: int | None = None) -> Restored:
        """Return to a state of the history; by default, to just before the last command that changed something."""
        from mdata.history.restoring import restore
        from mdata.review.suspect_list import show_again

        return restore(self._repository, state, then=show_again)

    @collector_paused()
    def stats(self) -> Stats:
        """Images, objects and sizes for each class, split and fold."""
        from mdata.editing.statistics import statistics

        return statistics(self._repository)

    # Editing

    @collector_paused()
    def import_(self, format: str, path: str | Path, *, prefer: Prefer | None = None, **options: Any) -> Imported:
        """Add what is at `path`. Files that cannot be read are left out, and listed in the result's `problems`.

        `options` are the fields of `mdata.converters.reading.ReadOptions`, such as `encoding`.
        """
        from mdata.converters.reading import ReadOptions
        from mdata.editing.importing import import_labels

        read_options = ReadOptions(self._repository.work, reporter=self.reporter, **options)
        return import_labels(self._repository, format, Path(path).expanduser(), read_options, prefer)

    @collector_paused()
    def export(
        self,
        format: str,
        out: str | Path,
        *,
        images: Names = (),
        tags: Names = (),
        classes: Names = (),
        view: str | None = None,
        **options: Any,
    ) -> Exported:
        """Write the project, a `release`, or one `fold`'s train and val sets; all of it, or the chosen images.

        `link` links the images, `boxes` drops outlines, and `allow_leaks` writes an imported split that leaks.
        """
        from mdata.editing.exporting import export

        return export(self._repository, format, _absolute(out), self._choice(images, tags, classes, view), **options)

    @collector_paused()
    def release(self, name: str, *, allow_leaks: bool = False, lang: str | None = None) -> Released:
        """Freeze the labels, classes and split. `lang` is the language of the card: "en" or "zh"."""
        from mdata.editing.releasing import release

        return release(self._repository, name, allow_leaks=allow_leaks, lang=lang)

    def releases(self) -> list[Release]:
        """Oldest first."""
        from mdata.history.releases import list_releases

        self._repository.require_project()
        return list_releases(self.root)

    @collector_paused()
    def diff(self, first: str | int, second: str | int | None = None) -> Diff:
        """What has changed from one release or state to another, which is by default the present."""
        from mdata.editing.diffing import diff

        return diff(self._repository, first, second)

    @collector_paused()
    def relink(self, old: str | Path, new: str | Path) -> Relinked:
        """Look below the folder `new` for the images that were below `old`."""
        from mdata.editing.relinking import relink

        return relink(self._repository, _absolute(old), _absolute(new))

    @collector_paused()
    def tag(self, tag: str, images: Names = (), *, remove: bool = False, **choice: Any) -> Tagged:
        """Give the chosen images a tag, or `remove` it."""
        from mdata.editing.tagging import tag_images

        return tag_images(self._repository, tag, self._choice(images=images, **choice), remove=remove)

    def exclude(self, images: Names = (), **choice: Any) -> Tagged:
        """The chosen images stay in the project, but they and their copies never train, score or export."""
        return self.tag(EXCLUDED, images, **choice)

    def include(self, images: Names = (), **choice: Any) -> Tagged:
        return self.tag(EXCLUDED, images, remove=True, **choice)

    @collector_paused()
    def rename_class(self, old: str, new: str) -> Counts:
        """Like merging and dropping, this is remembered and applied to later imports."""
        from mdata.editing.classes import rename_class

        return rename_class(self._repository, old, new)

    @collector_paused()
    def merge_classes(self, names: Sequence[str], into: str) -> Counts:
        from mdata.editing.classes import merge_classes

        return merge_classes(self._repository, names, into)

    @collector_paused()
    def drop_classes(self, names: Sequence[str]) -> Counts:
        """Remove the classes and their objects, which then count as background."""
        from mdata.editing.classes import drop_classes

        return drop_classes(self._repository, names)

    @collector_paused()
    def reorder_classes(self, names: Sequence[str]) -> Counts:
        """Put these classes first, in this order. A class's place is its id in a YOLO export."""
        from mdata.editing.classes import reorder_classes

        return reorder_classes(self._repository, names)

    def augment(
        self,
        effects: Effects = (),
        *,
        preset: str | None = None,
        pipeline: str | Path | None = None,
        paste: Names = (),
        copies: int | None = None,
        seed: int = 0,
        workers: int | None = None,
        **choice: Any,
    ) -> Augmented:
        """Store `copies` copies of each labelled original (by default one), each under all the effects.

        `effects` is names, or names with a severity or a range of them: `{"dust": (0.3, 0.9), "mirror": None}`.
        `pipeline`, in their place, is a file that `albumentations.save` wrote.
        `paste` names classes whose objects are blended into the chosen images, before any effects. `copies` then
        counts for each object; by default a class gets about 300.
        """
        from mdata.augment.recipe import make_recipe
        from mdata.editing.copies import augment

        return augment(
            self._repository,
            make_recipe(effects, preset),
            copies=copies,
            seed=seed,
            choice=self._choice(**choice),
            workers=workers,
            pipeline=pipeline,
            paste=_listed(paste or ()),
        )

    def preview(
        self,
        effects: Effects = (),
        *,
        preset: str | None = None,
        pipeline: str | Path | None = None,
        paste: Names = (),
        seed: int = 0,
        **choice: Any,
    ) -> Path:
        """Write a contact sheet of the effects, or of all of them, and return its path. Stores nothing."""
        from mdata.augment.recipe import make_recipe
        from mdata.editing.copies import preview

        recipe, chosen = make_recipe(effects, preset), self._choice(**choice)
        return preview(
            self._repository, recipe, seed=seed, choice=chosen, pipeline=pipeline, paste=_listed(paste or ())
        )

    def clear_copies(self) -> Augmented:
        """Remove every augmented copy and its image. `restore` makes them again."""
        from mdata.editing.copies import clear_copies

        return clear_copies(self._repository)

    # Curating

    @collector_paused()
    def split(self, **options: Any) -> SplitSummary:
        """Make train, `val` and `test` from whole families, or `keep` the imported split; and lock the test set.

        `val` and `test` are shares; `group_by` and `seed` are as for `kfold`. Once there is a split, only new images
        are added to it, unless `anew` is given.
        """
        from mdata.curate.splitting import split

        return split(self._repository, **options)

    @collector_paused()
    def kfold(
        self,
        k: int = 10,
        *,
        seed: int = 0,
        group_by: str | None = None,
        leave_one_out: bool = False,
        order_by: str | None = None,
        allow_leaks: bool = False,
    ) -> Folded:
        """Find the families anew and split them into `k` folds."""
        from mdata.curate.folding import kfold

        return kfold(self._repository, Folding(k, seed, group_by, leave_one_out, order_by, allow_leaks))

    @collector_paused()
    def audit(self, fix: str | Sequence[str] = (), *, lang: str | None = None) -> Audit:
        """Look for what would make a score wrong. Each finding is saved as a view in the App, and shown on a page.

        `fix` names kinds of findings whose cures are applied first, as one change that `restore` undoes.
        """
        from mdata.app.views import save_audit_views
        from mdata.editing.fixing import audit_project

        findings = audit_project(self._repository, [fix] if isinstance(fix, str) else fix, lang)
        save_audit_views(self._repository, findings)
        return findings

    # Experiments

    @on_chosen_device
    def train(self, **options: Any) -> Evaluation | FinalRun | Ranking | Curve:
        """Train and evaluate a model for every fold, one fold or a held-out tag; or (`final`) train on everything.

        `options` are the fields of `mdata.experiments.options.TrainOptions`. `model="all"` gives a ranking, and
        `curve` a learning curve.
        """
        from mdata.experiments.options import TrainOptions
        from mdata.experiments.training import train

        return train(self._repository, TrainOptions(**options))

    @on_chosen_device
    def tune(self, search: str = "swarm", *, trials: int | None = None, **options: Any) -> Tuned:
        """Search for settings by `swarm`, `random` or `grid`, within the training images of one split.

        That is fold 0's unless another is named. `minutes` is for the whole search, and `steps` for each trial.
        """
        from mdata.experiments.options import TrainOptions
        from mdata.experiments.tuning import tune

        return tune(self._repository, search, trials, TrainOptions(**options))

    @collector_paused()
    @on_chosen_device
    def evaluate(
        self,
        run: str | None = None,
        *,
        on: Names | None = None,
        tags: Names = (),
        classes: Names = (),
        view: str | None = None,
        **options: Any,
    ) -> Evaluation:
        """Score a run, by default the latest, against the labels as they are now, and write its report.

        `on` (a tag, a saved view or images; `[]` for all), `tags`, `classes` and `view` choose other images to score
        its model on, less those that it saw. That makes a new run, which `name` may name.
        `predictions` is another detector's output, which becomes a run; `fold`, `split` and `name` go with it.
        `by` names fields to break the score down by, `under` effects to simulate, and `false_alarms` a budget for
        each image that sets the threshold in the place of the best F1. The run keeps that budget until `best_f1`.
        `lang` is the report's language: "en" or "zh", and by default the system's.
        """
        from mdata.editing.choosing import as_choice
        from mdata.experiments.evaluating import evaluate

        words = _listed(on or ())
        named: dict[str, Any] = as_choice(words[0], self.dataset()) if len(words) == 1 else {"images": words}
        choice = self._choice(
            named.get("images", ()), [*named.get("tags", ()), *_listed(tags)], classes, named.get("view", view)
        )
        return evaluate(self._repository, run, on=choice if choice or on is not None else None, **options)

    @collector_paused()
    def compare(self, *runs: str, under: Sequence[str] = (), device: str | None = None) -> Compared:
        """Each later run against the first, on the same images."""
        from mdata.experiments.comparing import compare

        with using_device(device):
            return compare(self._repository, runs, under)

    # Review

    def app(self, run: str | None = None, *, port: int | None = None) -> AbstractContextManager[str]:
        """Serve the FiftyOne App within a `with` block, showing a run's predictions. Yields its address."""
        from mdata.app.opening import open_app

        return open_app(self._repository, run, port=port)

    @collector_paused()
    def suspects(self, run: str | None = None, *, embed: bool | None = None, device: str | None = None) -> Suspects:
        """The labels that look like another class, or that a run disagrees with: the worst first, less those decided.

        By default, images are embedded first unless there is a run and thousands are waiting. `embed` settles that.
        """
        from mdata.review.deciding import list_suspects

        with using_device(device):
            return list_suspects(self._repository, run, embed)

    def accept(self, ids: Sequence[str]) -> Decided:
        """Apply the fixes of suspects, and make labels of drafts. An image's id is all its drafts; "drafts" is all."""
        from mdata.review.deciding import decide

        return decide(self._repository, ids, accept=True)

    def dismiss(self, ids: Sequence[str]) -> Decided:
        """Drop drafts, and keep suspects from coming back, in later runs too."""
        from mdata.review.deciding import decide

        return decide(self._repository, ids, accept=False)

    def finish(self, images: Sequence[str]) -> Decided:
        """Say that these images, by id or name, are complete. Their drafts become labels; with none, they are empty."""
        from mdata.review.deciding import finish

        return finish(self._repository, images)

    @on_chosen_device
    def select(self, count: int, *, like: str | Path | None = None, **choice: Any) -> Selected:
        """Tag the `count` unlabelled images that are best labelled next, as `batch-1`, `batch-2` and so on.

        `like` is a class or an image, to find more of.
        """
        from mdata.review.selecting import select

        return select(self._repository, count, None if like is None else str(like), self._choice(**choice))

    @on_chosen_device
    def prelabel(
        self, *, images: Names = (), tags: Names = (), classes: Names = (), view: str | None = None, **options: Any
    ) -> Drafted:
        """Draft labels for the unlabelled images, with a `run`, a detector of people (`pretrained`), or `sam`.

        SAM outlines every rock of an unlabelled image as `label`, and the boxes of labelled ones. `limit` keeps the
        most informative images; `threshold` and `side` are as for `predict`.
        """
        from mdata.app.views import save_drafts_view
        from mdata.review.drafting import prelabel

        drafted = prelabel(self._repository, self._choice(images, tags, classes, view), **options)
        save_drafts_view(self._repository)
        return drafted

    def annotate(self, selection: str | None = None, *, out: str | Path | None = None, **choice: Any) -> RoundTrip:
        """Open the chosen originals in labelme, on a working copy, and merge it when that closes.

        `selection` is a tag, an image or a saved view. With `out`, or where labelme cannot open, the copy is only
        written; `merge_annotations` takes it back.
        """
        from mdata.editing.choosing import as_choice
        from mdata.review.annotating import annotate

        selected = as_choice(selection, self.dataset()) if selection else {}
        return annotate(self._repository, self._choice(**selected | choice), out=out)

    @collector_paused()
    def merge_annotations(self, folder: str | Path, *, prefer: Prefer | None = None) -> RoundTrip:
        """Take back a working copy. An image that has changed in the project too is listed in `problems`."""
        from mdata.review.annotating import merge_annotations

        return merge_annotations(self._repository, _absolute(folder), prefer=prefer)

    # Deployment

    @on_chosen_device
    def predict(self, source: str | Path, **options: Any) -> Predicted:
        """Find objects in a photo, a video or a folder of them. It starts no store.

        `run` is a run's name or an ONNX file; with such a file or with `pretrained`, no project is needed.
        `alarms` are rules such as "3/5" or "person=5/8", and `zone` is a box or a polygon in pixels.
        """
        from mdata.deploy.predicting import predict

        return predict(self._repository, source, **options)

    def export_onnx(self, out: str | Path, *, run: str | None = None, threshold: float | None = None) -> Onnx:
        """Write a model as one file, with its classes, threshold and preprocessing inside."""
        from mdata.deploy.exporting import export_onnx

        return export_onnx(self._repository, out, run=run, threshold=threshold)

    @collector_paused()
    @on_chosen_device
    def measure_rocks(self, photos: str | Path | None = None, **options: Any) -> RockSizes:
        """Size the rocks of the labels; or of a `run`'s held-out predictions; or of new `photos`.

        Those are outlined by the project's model, or where there is none by their labelme files or by SAM.
        `by` says what makes a blast. `drawings` is how many photos are drawn with their sizes, coarsest first.
        """
        from mdata.deploy.rock_sizes import measure_rocks

        return measure_rocks(self._repository, photos, **options)

    @on_chosen_device
    def measure_clearance(
        self, moving: str, fixed: str, source: str | Path | None = None, **options: Any
    ) -> Clearances:
        """The vertical gap from `moving` up to `fixed` (or down, if it works `above`), judged against the limits.

        As for rocks, it goes by the labels, by a `run`'s held-out predictions, or by new photos and video.
        """
        from mdata.deploy.clearances import measure_clearance

        return measure_clearance(self._repository, moving, fixed, source, **options)

    def _choice(self, images: Names = (), tags: Names = (), classes: Names = (), view: str | None = None) -> Choice:
        from mdata.editing.choosing import Choice

        view_ids = []
        if view:
            from mdata.app.sdk import ids_in_view

            view_ids = ids_in_view(self.dataset_name, view)
        return Choice(_listed(images), _listed(tags), _listed(classes), view, view_ids)


def _listed(names: Names) -> list[str]:
    return [str(names)] if isinstance(names, str | Path) else list(map(str, names))


def _absolute(path: str | Path) -> Path:
    return Path(path).expanduser().resolve()
