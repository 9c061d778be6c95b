"""Random edits, labelme merges, class changes and imports, held against a plain model of the labels.

MDATA_MODEL_SEEDS sets how many sequences are tried.
"""

import json
import os
import random
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from making import edit_json, shape, texture, write_image, write_labelme
from mdata.core.images import load_image

NAMES = ["bolt", "nut", "rag", "rod"]  # so few that each is used again and again
WIDTH, HEIGHT = 400, 48


@dataclass
class Photo:
    """Labels map a place, which is the left edge of a triangle and never used twice, to a class."""

    seed: int  # of its pixels
    stem: Path  # of its files; they may be gone
    in_file: dict
    labels: dict = None  # in the project; None until it is imported
    is_edited: bool = False  # in the project, since its file was last taken
    lent: dict = field(default_factory=dict)  # as its working copy's file has them
    lent_name: str = ""
    is_lent_edited: bool = False  # in the project, since that file was last in step


def corners(place):
    return [(place, 10), (place + 0.5, 10), (place, 30)]


def renamed(labels, changes):
    return {place: new for place, name in labels.items() if (new := changes.get(name, name))}


class Model:
    def __init__(self, project, fo, folder, seed):
        self.project, self.fo, self.folder, self.rng = project, fo, folder, random.Random(seed)
        self.numbers, self.photos = count(1), []
        self.remembered = {}  # for imported files
        self.lent_folder, self.meanings = None, {}  # the working copy, and what the names in it now stand for
        for _ in range(3):
            self.add_photo()

    def some_labels(self):
        return {next(self.numbers): self.rng.choice(NAMES) for _ in range(3)}

    def write(self, photo):
        write_image(photo.stem.with_suffix(".png"), texture(photo.seed, WIDTH, HEIGHT))
        shapes = [shape(name, corners(place)) for place, name in photo.in_file.items()]
        write_labelme(photo.stem.with_suffix(".json"), shapes, image=False, imagePath=f"{photo.stem.name}.png")

    def new_stem(self):
        return self.folder / "set" / self.rng.choice(["train", "val"]) / str(next(self.numbers))

    def import_(self, changed=None, conflicts=False):
        result = self.project.import_("labelme", self.folder / "set")
        assert conflicts or result.is_complete
        if not result.is_complete:
            assert self.project.import_("labelme", self.folder / "set", prefer="file").is_complete
        if changed:
            changed.labels = renamed(changed.in_file, self.remembered)
            changed.is_edited, changed.is_lent_edited = False, True

    def add_photo(self):
        self.photos.append(photo := Photo(next(self.numbers), self.new_stem(), self.some_labels()))
        self.write(photo), self.import_(photo)

    def edit_file(self):
        photo = self.rng.choice(self.photos)
        photo.in_file = self.some_labels()
        self.write(photo), self.import_(photo, conflicts=photo.is_edited)

    def replace_photo(self):
        photo = self.rng.choice(self.photos)
        photo.seed, photo.in_file, photo.lent = next(self.numbers), self.some_labels(), {}
        self.write(photo), self.import_(photo, conflicts=photo.is_edited)

    def move_files(self):
        """To a new name, perhaps in the other split; or two photos change places."""
        photos = self.rng.sample(self.photos, self.rng.choice([1, 2]))
        stems = [photo.stem for photo in reversed(photos)] if photos[1:] else [self.new_stem()]
        for photo in photos:
            photo.stem.with_suffix(".png").unlink(), photo.stem.with_suffix(".json").unlink()
        for photo, stem in zip(photos, stems, strict=True):
            photo.stem = stem
            self.write(photo)
        self.import_()

    def delete_files_for_a_while(self):
        photo = self.rng.choice(self.photos)
        for suffix in (".json", ".png"):
            photo.stem.with_suffix(suffix).unlink()
            result = self.project.import_("labelme", self.folder / "set")
            assert photo.stem.name in f"{result.problems} {result.notes}"
            self.check()
        self.write(photo), self.import_()

    def edit_through_fiftyone(self):
        photo, dataset = self.rng.choice(self.photos), self.fo.load_dataset(self.project.dataset_name, reload=True)
        sample = dataset[str(photo.stem.with_suffix(".png"))]
        polylines, place, name = sample.ground_truth.polylines, next(self.numbers), self.rng.choice(NAMES)
        points = [[(x / WIDTH, y / HEIGHT) for x, y in corners(place)]]
        how = self.rng.choice(["draw", "delete", "move", "relabel"]) if polylines else "draw"
        if how == "draw":
            polylines.append(self.fo.Polyline(label=name, points=points, closed=True))
        else:
            row = self.rng.randrange(len(polylines))
            old_place = round(polylines[row].points[0][0][0] * WIDTH)
            old_name = photo.labels.pop(old_place)
            if how == "delete":
                del polylines[row]
            elif how == "move":
                polylines[row].points, name = points, old_name
            else:
                polylines[row].label, place = name, old_place
        if how != "delete":
            photo.labels[place] = name
        sample.save()
        photo.is_edited = photo.is_lent_edited = True

    def change_classes(self):
        if not (classes := list(self.project.stats().classes)):
            return
        old, new = self.rng.choice(classes), self.rng.choice([None, *NAMES, *NAMES])
        changes = {old: new}
        if new is None:
            self.project.drop_classes([old])
        elif new in classes or self.rng.random() < 0.3:
            changes[self.rng.choice(classes)] = new
            self.project.merge_classes(list(changes), new)
        else:
            self.project.rename_class(old, new)
        for photo in self.photos:
            photo.labels = renamed(photo.labels, changes)
        self.remembered = changes | {name: changes.get(now, now) for name, now in self.remembered.items()}
        self.remembered = {name: now for name, now in self.remembered.items() if name != now}
        self.meanings = {name: changes.get(now, now) for name, now in self.meanings.items()}

    def lend(self):
        self.lent_folder = self.project.annotate(out=self.folder / f"lent-{next(self.numbers)}").folder
        self.meanings = {name: name for name in self.project.stats().classes}
        for photo in self.photos:
            photo.lent, photo.lent_name, photo.is_lent_edited = dict(photo.labels), f"{photo.stem.name}.json", False

    def edit_in_labelme(self):
        if not (photos := [photo for photo in self.photos if photo.lent]):
            return self.lend()
        photo, place = self.rng.choice(photos), next(self.numbers)
        shapes = json.loads((file := self.lent_folder / photo.lent_name).read_bytes())["shapes"]
        if self.rng.random() < 0.5:
            shapes.append(shape(self.rng.choice(NAMES), corners(place)))
        else:
            self.rng.choice(shapes)["points"] = corners(place)
        edit_json(file, lambda content: content.update(shapes=shapes))
        if self.project.merge_annotations(self.lent_folder).problems:
            assert photo.is_lent_edited
            self.check()
            assert not self.project.merge_annotations(self.lent_folder, prefer="file").problems
        photo.lent = {round(drawn["points"][0][0]): drawn["label"] for drawn in shapes}
        self.meanings = {name: name for name in photo.lent.values()} | self.meanings
        photo.labels, photo.is_edited, photo.is_lent_edited = renamed(photo.lent, self.meanings), True, False
        return None

    def augment(self):
        self.project.augment({"mirror": 1})

    def change_and_undo(self):
        """With names that trade places, so that undoing it cannot go by names."""
        if len(classes := list(self.project.stats().classes)) > 1:
            state = self.project.history()[-1].id
            first, second = self.rng.sample(classes, 2)
            if self.rng.random() < 0.5:
                self.project.drop_classes([first])
            else:
                self.project.rename_class(first, "spare")
            self.project.rename_class(second, first), self.project.restore(state)

    def check(self):
        dataset = self.project.dataset()
        originals = {sample.path: sample for sample in dataset.samples if sample.is_original}
        assert originals.keys() == {photo.stem.with_suffix(".png") for photo in self.photos}
        in_store = self.fo.load_dataset(self.project.dataset_name, reload=True).values(
            ["id", "ground_truth.polylines.label"]
        )
        assert dict(zip(*in_store, strict=True)) == {
            sample.id: list(sample.objects.labels) for sample in dataset.samples
        }
        for photo in self.photos:
            sample = originals[photo.stem.with_suffix(".png")]
            assert {round(drawn.box_xyxy[0]): drawn.label for drawn in sample.objects} == photo.labels
            assert (len(sample.objects), sample.split) == (len(photo.labels), photo.stem.parent.name)
            copies = [copy for copy in dataset.samples if copy.lineage and copy.lineage.source_id == sample.id]
            assert len(copies) <= 1
            for copy in copies:
                assert {round(WIDTH - drawn.box_xyxy[2]): drawn.label for drawn in copy.objects} == photo.labels
                assert (
                    np.abs(load_image(copy.path)[:, ::-1].astype(int) - texture(photo.seed, WIDTH, HEIGHT)).mean() < 4
                )
        labels = [name for sample in dataset.samples for name in sample.objects.labels]
        counted = {name: objects for name, objects in self.project.stats().classes.items() if objects}
        assert counted == {name: labels.count(name) for name in labels}


STEPS = {
    Model.edit_through_fiftyone: 5,
    Model.change_classes: 5,
    Model.edit_in_labelme: 5,
    Model.move_files: 2,
    **dict.fromkeys([Model.add_photo, Model.edit_file, Model.replace_photo, Model.delete_files_for_a_while], 1),
    **dict.fromkeys([Model.lend, Model.augment, Model.change_and_undo], 1),
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("MDATA_MODEL_SEEDS", 4))))
def test_the_project_agrees_with_the_model(project, fo, tmp_path, seed):
    model = Model(project, fo, tmp_path, seed)
    for step in model.rng.choices(list(STEPS), list(STEPS.values()), k=40):
        print(step.__name__)
        step(model)
        if model.rng.random() < 0.6:  # else the next command is the first to see an edit
            model.check()
    model.check()
    states = len(project.history())
    project._repository.record(thorough=True)
    assert len(project.history()) == states
