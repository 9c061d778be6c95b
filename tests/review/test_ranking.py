from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import mdata
from making import Listener, labels_of, sample, scene, scorer, write_labelme, write_scenes
from mdata.core.objects import NO_OBJECTS, Objects, Shape
from mdata.curate.class_probabilities import class_probabilities, swap_chances
from mdata.review.ranking import rank_suspects
from mdata.review.suspects import LOOSE, MISSING, WRONG_CLASS, Suspect, find_suspects


def test_swapped_classes_are_found_and_mended_straight_after_import(project, tmp_path, monkeypatch):
    photos = write_scenes(tmp_path / "photos", 16)
    for seed, old, new in ((3, "rock", "marker"), (8, "marker", "rock")):
        shapes = scene(seed)[1]
        next(shape for shape in shapes if shape["label"] == old)["label"] = new
        write_labelme(photos / f"{seed}.json", shapes, image=False)
    project.import_("labelme", photos)
    result = project.suspects()
    suspects = {suspect.image: suspect for suspect in result.suspects}
    assert result.run is None and {image: (suspect.kind, suspect.what) for image, suspect in suspects.items()} == {
        "3.jpg": ("wrong class", "marker should be rock"),
        "8.jpg": ("wrong class", "rock should be marker"),
    }
    monkeypatch.setenv("MDATA_WEIGHTS", str(tmp_path))  # nothing is embedded again
    project.accept([suspects["3.jpg"].id])
    project.dismiss([suspects["8.jpg"].id])
    assert sorted(labels_of(project)["3.jpg"]) == ["marker", "rock", "rock"] and project.suspects().suspects == []


def test_without_the_weights_a_run_is_still_heard(faulty, tmp_path, monkeypatch):
    monkeypatch.setenv("MDATA_WEIGHTS", str(tmp_path))
    listener = Listener()
    assert mdata.Project(faulty.root, listener).suspects().suspects[0].kind == "wrong class"
    assert "not by their appearance" in "".join(listener.heard)
    with pytest.raises(mdata.MdataError, match="Without a network"):
        faulty.suspects(embed=True)


def test_a_rare_class_is_not_suspected_for_being_rare():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [300, 100, 6])
    vectors = (np.eye(30)[truth] + rng.normal(0, 0.12, (len(truth), 30))).astype(np.float32)
    given = truth.copy()
    given[[0, 1, 350]] = 1, 2, 0
    probabilities = class_probabilities(vectors, rng.uniform(0.1, 0.2, (len(truth), 2)), given)
    assert (probabilities.argmax(axis=1) == truth).all()
    assert np.flatnonzero(swap_chances(probabilities, given) > 0.1).tolist() == [0, 1, 350]


def test_the_ranking_goes_by_harm_and_joins_what_both_find():
    def label(id_, name="rock"):
        return Objects.of([Shape(name, (0, 0, 9, 9), id=id_)])

    def swap(id_, suspicion):
        return Suspect("image", WRONG_CLASS, suspicion, label(id_), label(id_, "wood"))

    loose = Suspect("image", LOOSE, 0.7, label("a"), label(""))
    of_run = [loose, Suspect("image", MISSING, 0.7, NO_OBJECTS, label("")), swap("b", 0.6), swap("c", 0.6)]
    looks = SimpleNamespace(suspects=lambda: [swap("b", 0.5)], agreement=lambda: {("image", "c"): 0.98})
    ranked = rank_suspects([*of_run, replace(loose, removed=label("b"))], looks)
    assert [(suspect.kind, suspect.removed.ids) for suspect in ranked] == [
        (WRONG_CLASS, ("b",)),
        (MISSING, ()),
        (LOOSE, ("a",)),
        (WRONG_CLASS, ("c",)),
    ]
    assert ranked[0].suspicion == pytest.approx(0.8)


def test_a_label_beside_a_prediction_of_its_own_shape_outranks_one_of_another_shape():
    box, moved, reshaped = (20, 20, 40, 40), (28, 20, 48, 40), (20, 20, 60, 30)
    truth = [moved, reshaped, *[box] * 4, *[(70, 50, 90, 70)] * 4]
    samples = [sample(f"{number}.jpg", [Shape("rock", corners)]) for number, corners in enumerate(truth)]
    predictions = [Objects.of([Shape("rock", box, score=0.5 - number / 100)]) for number in range(len(samples))]
    loose = [suspect for suspect in find_suspects(scorer(samples, predictions, ["rock"])) if suspect.kind == LOOSE]
    assert [suspect.sample_id for suspect in loose] == [samples[0].id, samples[1].id]
    assert loose[0].suspicion > 1.5 * loose[1].suspicion
