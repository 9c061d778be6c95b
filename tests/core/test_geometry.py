import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from pycocotools import mask as rle

from mdata.core.geometry import areas_px2, box_ious, box_ring, clip_outline, cross_themselves, to_region
from mdata.core.masks import (
    fill_outline,
    mask_of_outline,
    outline_of_field,
    outline_of_mask,
    outline_of_runs,
    runs_of_text,
)
from mdata.core.objects import NO_OBJECTS, Objects, Shape

TRIANGLE = np.array([(1.0, 2), (9, 2), (1, 8)])


def rasterised(outline, rows, columns):
    if not outline:
        return np.zeros((rows, columns), bool)
    return rle.decode(rle.merge(rle.frPyObjects([r.ravel().tolist() for r in outline], rows, columns))).astype(bool)


def test_boxes_come_from_outlines_and_rows_filter_together():
    objects = Objects.of(
        [Shape("a", (0, 0, 2, 3), score=0.5), Shape("b", outline=(TRIANGLE, TRIANGLE + 10), ignore=True)]
    )
    assert objects.boxes_xyxy.tolist() == [[0, 0, 2, 3], [1, 2, 19, 18]]
    assert areas_px2(objects).tolist() == [6, 48]
    assert [(s.label, s.score) for s in objects.targets] == [("a", 0.5)]
    assert len(NO_OBJECTS[np.zeros(0, bool)]) == len(areas_px2(NO_OBJECTS)) == 0


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(ValueError, match="1 rows"):
        Objects(("a",), np.zeros((2, 4)), ((),), np.zeros(1, bool), np.zeros(1), ("",), ({},))


def test_the_digest_sees_labels_but_not_ids_or_rounding_noise():
    objects = Objects.of([Shape("a", outline=(TRIANGLE,))])
    assert objects.with_ids("x").digest() == Objects.of([Shape("a", outline=(TRIANGLE + 1e-9,))]).digest()
    assert objects.digest() != Objects.of([Shape("a", outline=(TRIANGLE + 0.01,))]).digest()
    assert objects.digest() != objects.ignoring(np.array([True])).digest()


def test_box_ious():
    assert box_ious(np.array([[0.0, 0, 2, 2]]), np.array([[1.0, 0, 3, 2], [5, 5, 6, 6]])).tolist() == [[1 / 3, 0]]


def test_clipping_can_part_an_outline():
    horseshoe = np.array([(1.0, 5), (1, -5), (9, -5), (9, 5), (7, 5), (7, -2), (3, -2), (3, 5)])
    clipped = clip_outline((horseshoe,), 10, 10)
    assert (len(clipped), to_region(clipped).area) == (2, 20)
    assert clip_outline((horseshoe - 50,), 10, 10) == ()


@given(arrays(bool, (9, 11)))
def test_masks_and_rle_become_outlines_of_exactly_their_pixels(mask):
    runs = runs_of_text(rle.encode(np.asfortranarray(mask, np.uint8))["counts"].decode())
    for outline in (outline_of_mask(mask), outline_of_runs(runs, 9)):
        assert (rasterised(outline, 9, 11) == mask).all()
        filled = np.zeros_like(mask)
        fill_outline(filled, outline, True)
        assert (filled == mask).all() and to_region(outline).area == mask.sum()
        assert not outline or areas_px2(Objects.of([Shape("a", outline=outline)]))[0] == mask.sum()


def test_a_hole_is_one_ring_and_no_twist():
    mask = np.ones((9, 9), bool)
    mask[2:7, 2:7] = False
    (ring,) = outline_of_mask(mask)
    assert to_region((ring,)).area == 56
    shapes = [
        Shape("", (0, 0, 1, 1)),
        Shape("", (), (ring,)),
        Shape("", (), (ring, box_ring((0, 0, 4, 4))[[0, 2, 1, 3]])),
    ]
    assert cross_themselves(Objects.of(shapes)).tolist() == [False, False, True]


def test_an_outline_survives_a_coarse_grid():
    field = mask_of_outline((TRIANGLE,), (1, 2, 9, 8), 24).astype(np.float32) - 127
    found, true = to_region(outline_of_field(field, (1, 2, 9, 8))), to_region((TRIANGLE,))
    assert found.intersection(true).area / found.union(true).area > 0.95
