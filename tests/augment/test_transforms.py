import pickle

import numpy as np
import pytest

from making import texture
from mdata.augment import transforms
from mdata.augment.catalog import EFFECTS, GEOMETRY

A = transforms.albumentations


@pytest.mark.parametrize("name", [*EFFECTS, *GEOMETRY])
def test_every_effect_is_a_transform(name):
    def result(seed):
        transform = getattr(transforms, name.title().replace("-", ""))(p=1)
        return A.Compose([transform, A.NoOp()], seed=seed)(image=texture(0))["image"]

    assert not np.array_equal(result(1), texture(0))
    assert np.array_equal(result(1), result(1))


def test_boxes_masks_and_keypoints_follow_the_pixels():
    image = np.zeros((60, 100, 3), np.uint8)
    image[10:20, 30:50] = 255
    pipeline = A.Compose(
        [transforms.Mirror(p=1), transforms.Rotate(0.4, p=1)],
        bbox_params=A.BboxParams("pascal_voc", ["labels"]),
        keypoint_params=A.KeypointParams("xy"),
    )
    out = pipeline(image=image, mask=image[..., 0], bboxes=[(30, 10, 50, 20)], labels=["rock"], keypoints=[(40, 15)])
    rows, columns = np.nonzero(out["image"][..., 0])
    assert out["bboxes"][0] == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=1e-3)
    assert out["keypoints"][0] == pytest.approx([columns.mean() + 0.5, rows.mean() + 0.5])
    assert (out["mask"] == out["image"][..., 0]).all()


def test_a_pipeline_can_be_saved_and_loaded():
    pipeline = A.Compose([transforms.Dust((0.3, 0.4), p=1)])
    assert A.from_dict(A.to_dict(pipeline)).transforms[0].severity == (0.3, 0.4)
    assert pickle.loads(pickle.dumps(pipeline)).transforms[0].effect == "dust"  # as for a data loader's workers
