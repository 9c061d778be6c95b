import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import KFold, cross_val_score

from making import numbered, read
from mdata.curate.balancing import UNASSIGNED, assign, worst_share_error
from mdata.curate.dealing import FamilyKFold
from mdata.curate.units import class_counts


def per_fold(counts, folds):
    return np.array([counts[folds == fold].sum(axis=0) for fold in range(folds.max() + 1)])


@given(st.integers(2, 8), st.integers(0, 30), st.integers(0, 1000))
def test_no_fold_is_empty_and_old_groups_stay(k, spare, seed):
    rng = np.random.default_rng(seed)
    counts = np.column_stack([rng.geometric(0.2, k + spare), rng.poisson(0.7, (k + spare, 3))]).astype(float)
    folds = assign(counts, k, seed)
    assert set(folds.tolist()) == set(range(k))
    assert (folds == assign(counts, k, seed)).all()
    joined = assign(np.vstack([counts, counts]), k, seed, np.concatenate([folds, np.full_like(folds, UNASSIGNED)]))
    assert (joined[: len(folds)] == folds).all() and joined.min() >= 0


def test_uneven_parts_get_their_shares_and_a_large_group_goes_to_the_largest():
    counts = np.column_stack([np.ones(400), np.random.default_rng(0).poisson([3, 0.5, 0.1], (400, 3))])
    counts[:2] *= 80
    parts = assign(counts, [0.7, 0.2, 0.1], 0)
    assert np.allclose(per_fold(counts, parts) / counts.sum(axis=0), [[0.7], [0.2], [0.1]], atol=0.03)
    assert set(assign(np.array([[100.0], [90], [1]]), [0.7, 0.2, 0.1], 0).tolist()) == {0, 1, 2}


def test_rare_classes_are_shared_out():
    counts = np.column_stack([np.ones(400), np.random.default_rng(0).poisson([3, 0.5, 0.1], (400, 3))])
    assert worst_share_error(per_fold(counts, assign(counts, 10, 0))) < 0.25


def test_single_images_of_the_real_belt_are_shared_out_twice_as_evenly_as_by_kfold(samples):
    reading = read("yolo", samples / "belt-yolo")
    counts = class_counts(numbered(reading), reading.classes)
    ours, theirs = (
        worst_share_error(np.array([counts[test].sum(axis=0) for _, test in splits]))
        for splits in (
            FamilyKFold(10).split(counts, counts, range(len(counts))),
            KFold(10, shuffle=True, random_state=0).split(counts),
        )
    )
    assert ours <= theirs / 2


def test_works_as_a_scikit_learn_cv():
    groups, classes = np.repeat(np.arange(20), 3), np.repeat(["a", "b"] * 10, 3)
    scores = cross_val_score(DummyClassifier(), np.zeros((60, 1)), classes, groups=groups, cv=FamilyKFold(5))
    assert scores.tolist() == [0.5] * 5
    assert all(
        set(groups[train]).isdisjoint(groups[test]) for train, test in FamilyKFold(5).split(groups, classes, groups)
    )
    with pytest.raises(ValueError, match="20 families cannot fill 30 folds"):
        list(FamilyKFold(30).split(groups, classes, groups))
