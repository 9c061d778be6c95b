import numpy as np

from mdata.curate.embeddings import cell_shares, unit
from mdata.curate.selection import Needs, best_distinct, representative

KINDS = np.repeat([0, 1, 2, 3], [30, 20, 10, 5])
VECTORS = unit((np.eye(40)[KINDS] + np.random.default_rng(0).normal(0, 0.04, (len(KINDS), 40))).astype(np.float32))
ALONE, NONE_TAKEN = range(len(KINDS)), np.zeros(len(KINDS), bool)


def test_each_kind_gets_an_image_and_what_is_labelled_needs_none():
    assert KINDS[representative(VECTORS, NONE_TAKEN, ALONE, 4)].tolist() == [0, 1, 2, 3]
    assert KINDS[representative(VECTORS, np.arange(len(KINDS)) == 0, ALONE, 3)].tolist() == [1, 2, 3]


def test_no_family_gets_a_second_image_while_another_has_none():
    families = np.arange(len(KINDS)) // 5
    assert sorted(families[representative(VECTORS, NONE_TAKEN, families.tolist(), 13)]) == list(range(13))


def test_another_photo_of_a_family_comes_before_a_copy_however_different_that_looks():
    vectors, is_taken = VECTORS[[0, 1, 40]], np.array([True, False, False])
    assert representative(vectors, is_taken, ["family"] * 3, 2, sources=["a", "b", "a"]) == [1, 2]


def test_doubt_and_a_thin_class_each_come_first():
    nothing = np.zeros((len(KINDS), 2), bool)
    doubtful = Needs((KINDS == 2).astype(float), nothing, np.array([9.0, 9.0]))
    thin = Needs(np.zeros(len(KINDS)), np.column_stack([KINDS != 3, KINDS == 3]), np.array([40.0, 0.0]))
    assert [KINDS[representative(VECTORS, NONE_TAKEN, ALONE, 1, needs)[0]] for needs in (doubtful, thin)] == [2, 3]


def test_a_near_copy_of_a_better_match_comes_last():
    assert best_distinct(np.array([3.0, 2.0, 1.0]), VECTORS[[0, 0, 40]], 3) == [0, 2, 1]


def test_a_box_is_shared_among_the_patches_that_it_covers():
    (shares,) = cell_shares(np.array([[1.5, 2, 3, 3]]) / 16)
    assert np.flatnonzero(shares).tolist() == [33, 34] and np.allclose(shares[33:35], [1 / 3, 2 / 3])
