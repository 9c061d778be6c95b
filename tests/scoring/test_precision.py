import contextlib
import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from making import numbered, read, sample, scorer
from mdata.core.geometry import areas_px2, box_ring
from mdata.core.objects import NO_OBJECTS, Objects, Shape
from mdata.scoring.matching import match
from mdata.scoring.overlaps import Overlaps
from mdata.scoring.precision import ap_table

CLASSES = ["a", "b", "c"]


def blob(rng, box, **keys):
    return Shape(outline=(box_ring(box) + rng.uniform(-2, 2, (4, 2)),), **keys)


def random_image(rng):
    corners = rng.uniform(2, 28, (rng.integers(0, 7), 2))
    boxes = np.hstack([corners, corners + rng.uniform(8, 50, corners.shape)])
    truth = [blob(rng, box, label=rng.choice(CLASSES[:2]), ignore=rng.random() < 0.2) for box in boxes]
    predicted = [
        blob(
            rng,
            shape_box,
            label=shape.label if rng.random() < 0.8 else rng.choice(CLASSES),
            score=round(rng.random(), 1),
        )
        for shape, shape_box in zip(truth, boxes, strict=True)
        for _ in range(rng.integers(0, 4))
    ]
    return truth, Objects.of(predicted)


def as_coco(samples, per_image, classes):
    coco, annotations = COCO(), []
    for image, objects in enumerate(per_image):
        for s, area in zip(objects, areas_px2(objects), strict=True):
            x0, y0, x1, y1 = s.box_xyxy
            geometry = {
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "area": area,
                "segmentation": [r.ravel().tolist() for r in s.outline],
            }
            ids = {"id": len(annotations) + 1, "image_id": image, "category_id": classes.index(s.label)}
            annotations.append(geometry | ids | {"iscrowd": int(s.ignore), "score": s.score})
    images = [{"id": image, "width": s.width, "height": s.height} for image, s in enumerate(samples)]
    coco.dataset = {
        "images": images,
        "annotations": annotations,
        "categories": [{"id": n} for n in range(len(classes))],
    }
    coco.createIndex()
    return coco


def assert_equal_to_pycocotools(samples, predictions, classes):
    """AP, AP50, and AP for each of the three sizes."""
    ours = scorer(samples, predictions, classes)
    sizes = {row.name: row for row in ours.by_size()}
    for kind in ours.kinds:
        with contextlib.redirect_stdout(io.StringIO()):
            sides = (as_coco(samples, side, classes) for side in ([s.objects for s in samples], predictions))
            oracle = COCOeval(*sides, {"box": "bbox", "mask": "segm"}[kind])
            oracle.evaluate(), oracle.accumulate(), oracle.summarize()
        overall = ours.overall(kind)
        by_size = [getattr(sizes[name], kind).ap if name in sizes else -1 for name in ("small", "medium", "large")]
        figures = [overall.ap, overall.ap50] if overall else [-1, -1]
        assert figures + by_size == pytest.approx(oracle.stats[[0, 1, 3, 4, 5]], abs=1e-6)


@given(st.integers(0, 10_000))
def test_equals_pycocotools_with_crowds_ties_and_empty_images(seed):
    rng = np.random.default_rng(seed)
    truths, predictions = zip(*(random_image(rng) for _ in range(5)), strict=True)
    assert_equal_to_pycocotools([sample(str(n), truth) for n, truth in enumerate(truths)], predictions, CLASSES)


@pytest.mark.parametrize(("format_name", "name"), [("labelme", "ore-labelme"), ("yolo", "belt-yolo")])
def test_equals_pycocotools_on_the_real_sets(samples, format_name, name):
    rng, images = np.random.default_rng(0), numbered(read(format_name, samples / name))
    classes = sorted({label for image in images for label in image.objects.labels})

    def near(shape):
        shift, label = rng.normal(0, 3, 2), shape.label if rng.random() < 0.9 else rng.choice(classes)
        return Shape(
            label, np.tile(shift, 2) + shape.box_xyxy, tuple(ring + shift for ring in shape.outline), score=rng.random()
        )

    predictions = [
        Objects.of([near(s) for s in image.objects for _ in range(rng.integers(3))][:100]) for image in images
    ]
    assert_equal_to_pycocotools(images, predictions, classes)


@given(st.integers(0, 10_000))
def test_a_weight_is_that_many_repeats_of_the_image(seed):
    rng = np.random.default_rng(seed)
    truths, predictions = zip(*(random_image(rng) for _ in range(5)), strict=True)
    samples = [sample(str(n), truth) for n, truth in enumerate(truths)]
    # No ties, which go by order.
    predictions = [replace(objects, scores=rng.random(len(objects))) for objects in predictions]
    weights = rng.integers(0, 3, 5)
    rows = np.repeat(np.arange(5), weights)
    repeated = ap_table(match(Overlaps.of([samples[r] for r in rows], [predictions[r] for r in rows], CLASSES, "box")))
    weighted = ap_table(match(Overlaps.of(samples, predictions, CLASSES, "box")), weights[None].astype(float))
    assert weighted == pytest.approx(repeated, nan_ok=True)


@pytest.mark.parametrize("kind", ["box", "mask"])
def test_three_hundred_perfect_rocks_score_one_and_no_predictions_zero(kind):
    rocks = [
        Shape("a", outline=(box_ring((x, y, x + 90, y + 90)),), score=0.9)
        for x in range(0, 2000, 100)
        for y in range(0, 1500, 100)
    ]
    pile = [sample("pile", rocks, (2592, 1944))]
    assert scorer(pile, [Objects.of(rocks)], CLASSES).overall(kind).ap == 1
    assert scorer(pile, [NO_OBJECTS], CLASSES).overall("box").ap == 0


def test_a_region_without_a_class_excuses_every_class():
    truth = [Shape("a", (0, 0, 10, 10)), Shape("__ignore__", (50, 0, 100, 80), ignore=True)]
    predicted = Objects.of([Shape("a", (60, 10, 70, 20), score=0.9), Shape("a", (0, 0, 10, 10), score=0.5)])
    assert scorer([sample("x", truth)], [predicted], CLASSES).overall("box").ap == 1
