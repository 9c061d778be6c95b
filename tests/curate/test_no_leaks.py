"""Whatever the order of commands, no way out of a project has one scene on two sides."""

import os
import re
import shutil
from contextlib import suppress
from itertools import combinations, count

import numpy as np
import pytest

import mdata
from making import scene, write_image, write_labelme, write_mirrored, write_scenes
from mdata.curate.joining import with_families
from mdata.curate.seen import contents, would_leak
from mdata.curate.splits import search_split, settle_leaks
from mdata.experiments.curve import share_of
from mdata.experiments.options import TrainOptions
from mdata.experiments.preparing import choose_splits

SCENES, STEPS = 12, 14
EXPORTED_SIDES = {
    "yolo": "images/{}/*",
    "labelme": "{}/*.json",
    "coco": "{}/images/*",
}


def scene_of(name):
    return int(re.match(r"\d+", name)[0])


def copy_key(name):
    return "".join(re.findall(r"_aug[0-9a-f]{8}", name))


class Story:
    """A file's name begins with the number of the scene that it shows. A pasted copy shows a second one too."""

    def __init__(self, folder, rng):
        self.folder, self.rng, self.numbers = folder, rng, count()
        self.project = mdata.Project(folder / "project")
        self.models = []  # what each has seen: contents, and scenes
        self.pasted_scenes = {}  # by `copy_key`
        for side, amount, first in (("train", 8, 0), ("val", 2, 8), ("test", 2, 10)):
            write_scenes(folder / "first" / side, amount, first)
        self.project.import_("labelme", folder / "first")

    def new_folder(self):
        return self.folder / f"folder-{next(self.numbers)}"

    def delivery(self, write):
        folder = self.new_folder()
        write(folder / self.rng.choice(["", "", "train", "val", "test"]), self.rng.choice(SCENES + 4, 3, replace=False))
        self.project.import_("labelme", folder)

    def import_mirrors(self):
        self.delivery(write_mirrored)

    def import_saved_again(self):
        def write(folder, seeds):
            for seed in seeds:
                pixels, shapes = scene(seed)
                write_image(folder / f"{seed}-saved.jpg", pixels, quality=int(self.rng.integers(70, 90)))
                write_labelme(folder / f"{seed}-saved.json", shapes, image=False)

        self.delivery(write)

    def some_originals(self):
        ids = [sample.id for sample in self.project.dataset().samples if sample.is_original]
        return self.rng.choice(ids, 2).tolist()

    def augment(self):
        self.project.augment(["mirror"], seed=next(self.numbers))

    def paste(self):
        self.project.augment(paste="marker", copies=1, seed=int(self.rng.integers(2)))
        dataset = self.project.dataset()
        for copy in (sample for sample in dataset.samples if sample.is_pasted):
            self.pasted_scenes[copy_key(copy.name)] = scene_of(dataset.by_id[copy.lineage.donor_id].file_name)

    def scenes_in(self, names):
        pasted = {self.pasted_scenes.get(copy_key(name)) for name in names} - {None}
        return set(map(scene_of, names)) | pasted

    def exclude(self):
        self.project.exclude(self.some_originals())

    def include(self):
        self.project.include(tags=["exclude"])

    def tag(self):
        self.project.tag(self.rng.choice(["train", "val", "test", "night"]), self.some_originals())

    def kfold(self):
        self.project.kfold(2, seed=next(self.numbers))

    def split(self):
        self.project.split()

    def split_anew(self):
        self.project.split(anew=True, seed=next(self.numbers))

    def keep_split(self):
        self.project.split(keep=True)

    def settle_leaks(self):
        with_families(self.project._repository)
        with self.project._repository.change("settle") as change:
            change.dataset = settle_leaks(change.dataset)

    def restore(self):
        self.project.restore(int(self.rng.integers(1, len(self.project.history()))))

    def check_training(self):
        for options in ({}, {"final": True}, *({"holdout": tag} for tag in ("val", "test", "night"))):
            with suppress(mdata.MdataError):
                dataset, _, splits = choose_splits(self.project._repository, TrainOptions(**options))
                for split in splits:
                    self.check_split(dataset, split)
                    self.check_split(dataset, search_split(dataset, split, 0))
                    self.check_split(dataset, share_of(dataset, split, 50, 0))

    def check_split(self, dataset, split):
        train, test = ([dataset.by_id[id_] for id_ in ids] for ids in (split.train_ids, split.test_ids))
        trained, scored = (self.scenes_in([sample.file_name for sample in samples]) for samples in (train, test))
        assert trained == {scene_of(sample.file_name) for sample in train if sample.is_original}
        assert trained.isdisjoint(scored | self.locked_scenes(dataset))
        assert all(sample.is_original for sample in test)
        assert not any(sample.is_excluded for sample in train + test + dataset.originals_of(train))
        known = {sample.content for sample in dataset.samples}
        for seen, seen_scenes in self.models:  # as `--weights` and `--tuned` ask
            if seen <= known and not seen_scenes.isdisjoint(scored):
                assert would_leak(seen, dataset, split)
        self.models = [*self.models[-5:], (contents(dataset, split.train_ids), trained)]

    def locked_scenes(self, dataset):
        return {scene_of(dataset.by_id[id_].file_name) for id_ in dataset.locked_ids}

    def check_exports(self):
        name = f"v{next(self.numbers)}"
        with suppress(mdata.MdataError):
            self.project.release(name)
        for options in ({}, {"fold": 0}, {"release": name}):
            with suppress(mdata.MdataError):
                format_name = self.rng.choice(["yolo", "labelme", "coco"] if "fold" in options else ["yolo", "labelme"])
                out = self.project.export(format_name, self.new_folder(), **options).folder
                files = [list(out.glob(EXPORTED_SIDES[format_name].format(side))) for side in ("train", "val", "test")]
                files[0] += out.glob("[!.]*.json")
                train, val, test = (self.scenes_in([file.name for file in side]) for side in files)
                assert all(one.isdisjoint(other) for one, other in combinations((train, val, test), 2))
                assert (train | val).isdisjoint(self.locked_scenes(self.project.dataset()))
                assert not any("_aug" in file.name for file in files[1] + files[2])
                shutil.rmtree(out)
                yield options


COMMANDS = [
    *("import_mirrors", "import_saved_again", "import_mirrors", "import_saved_again", "augment", "exclude", "include"),
    *("tag", "kfold", "split", "split_anew", "keep_split", "settle_leaks", "restore", "paste"),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MDATA_MODEL_SEEDS", 3))))
def test_no_scene_is_on_two_sides_after_any_order_of_commands(database, tmp_path, seed):
    rng = np.random.default_rng(seed)
    story, exports = Story(tmp_path, rng), 0
    story.paste()
    for command in rng.permutation(COMMANDS)[:STEPS]:
        print(command)
        with suppress(mdata.MdataError):
            getattr(story, command)()
        if rng.random() < 0.6:  # a check finds families too, so some steps must go without one
            story.check_training()
            exports += len(list(story.check_exports()))
    assert exports and story.models and story.pasted_scenes
