import contextlib
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from making import sample
from mdata.core.geometry import box_ring
from mdata.core.objects import NO_OBJECTS, Objects, Shape
from mdata.scoring.precision import average_precision

CLASSES = ["a", "b", "c"]


def blob(rng, box, **keys):
    return Shape(outline=(box_ring(box) + rng.uniform(-2, 2, (4, 2)),), **keys)


def random_image(rng):
    corners = rng.uniform(2, 50, (rng.integers(0, 7), 2))
    boxes = np.hstack([corners, corners + rng.uniform(8, 25, corners.shape)])
    truth = [blob(rng, box, label=rng.choice(CLASSES[:2]), ignore=rng.random() < 0.2) for box in boxes]
    guesses = [
        blob(
            rng,
            shape_box,
            label=shape.label if rng.random() < 0.8 else rng.choice(CLASSES),
            score=round(rng.random(), 1),
        )
        for shape, shape_box in zip(truth, boxes, strict=True)
        for _ in range(rng.integers(0, 4))
    ]
    return truth, Objects.of(guesses)


def as_coco(per_image):
    coco, annotations = COCO(), []
    for image, objects in enumerate(per_image):
        for s in objects:
            x0, y0, x1, y1 = s.box_xyxy
            geometry = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": 1, "segmentation": [s.outline[0].ravel().tolist()]}
            ids = {"id": len(annotations) + 1, "image_id": image, "category_id": CLASSES.index(s.label)}
            annotations.append(geometry | ids | {"iscrowd": int(s.ignore), "score": s.score})
    images = [{"id": image, "width": 100, "height": 80} for image in range(len(per_image))]
    coco.dataset = {"images": images, "annotations": annotations, "categories": [{"id": n} for n in range(3)]}
    coco.createIndex()
    return coco


@pytest.mark.parametrize(("kind", "their_kind"), [("box", "bbox"), ("mask", "segm")])
@given(seed=st.integers(0, 10_000))
def test_equals_pycocotools(kind, their_kind, seed):
    rng = np.random.default_rng(seed)
    truths, predictions = zip(*(random_image(rng) for _ in range(5)), strict=True)
    samples = [sample(str(n), truth) for n, truth in enumerate(truths)]
    with contextlib.redirect_stdout(io.StringIO()):
        oracle = COCOeval(as_coco([s.objects for s in samples]), as_coco(predictions), their_kind)
        oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    ours = average_precision(samples, predictions, CLASSES, kind)
    assert ((ours.ap, ours.ap50) if ours else (-1, -1)) == pytest.approx(oracle.stats[:2], abs=1e-6)


@pytest.mark.parametrize("kind", ["box", "mask"])
def test_three_hundred_perfect_rocks_score_one_and_no_predictions_zero(kind):
    rocks = [
        Shape("a", outline=(box_ring((x, y, x + 90, y + 90)),), score=0.9)
        for x in range(0, 2000, 100)
        for y in range(0, 1500, 100)
    ]
    pile = [sample("pile", rocks, (2592, 1944))]
    assert average_precision(pile, [Objects.of(rocks)], CLASSES, kind).ap == 1
    assert average_precision(pile, [NO_OBJECTS], CLASSES, kind).ap == 0


def test_a_region_without_a_class_excuses_every_class():
    truth = [Shape("a", (0, 0, 10, 10)), Shape("__ignore__", (50, 0, 100, 80), ignore=True)]
    guesses = Objects.of([Shape("a", (60, 10, 70, 20), score=0.9), Shape("a", (0, 0, 10, 10), score=0.5)])
    assert average_precision([sample("x", truth)], [guesses], CLASSES, "box").ap == 1
