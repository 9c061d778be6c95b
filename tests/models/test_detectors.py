from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load, save
from torchvision.ops import roi_align

from making import numbered, read, sample, scorer, write_scenes
from mdata.core.errors import MdataError
from mdata.core.images import load_image
from mdata.core.objects import Shape
from mdata.core.progress import SILENT
from mdata.models import weights
from mdata.models.backbone import Backbone
from mdata.models.batches import Batches
from mdata.models.boxes import anchor_grid, assign, focal_loss
from mdata.models.catalog import MODELS, choose_model
from mdata.models.config import Budget, fit_config
from mdata.models.dense import dense_loss
from mdata.models.detector import Target
from mdata.models.prediction import predict
from mdata.models.regions import align, mask_targets
from mdata.models.training import build, train_steps

CLASSES = ["rock", "marker"]
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return numbered(read("labelme", write_scenes(tmp_path_factory.mktemp("scenes"), 4)))


def predictions(model, config, scenes):
    return [predict(model, config, load_image(s.path), s.width, s.height) for s in scenes]


@pytest.mark.parametrize("name", MODELS)
def test_overfits_a_tiny_set_and_survives_saving(scenes, name):
    config = fit_config(name, CLASSES, scenes, seed=0)
    model = build(config, weights.provide_weights(SILENT))
    assert len(list(train_steps(model, config, scenes, Budget(steps=90)))) == 90
    found = predictions(model, config, scenes)
    assert scorer(scenes, found, CLASSES).overall("mask" if model.draws_outlines else "box").ap50 > 0.85
    loaded = build(config, None)
    loaded.load_state_dict(load(save({key: tensor.contiguous() for key, tensor in model.state_dict().items()})))
    assert predictions(loaded, config, scenes)[0].digest() == found[0].digest()


@pytest.mark.parametrize("name", MODELS)
def test_empty_and_ignored_images_train(scenes, name):
    config = fit_config(name, CLASSES, scenes, seed=0)
    ignored = [Shape("__ignore__", (0, 0, 160, 120), ignore=True)]
    for shapes in ([], ignored):
        empty, model = [sample("empty", shapes, (160, 120), scenes[0].path)], build(config, None)
        (*_, (_, losses)) = train_steps(model, config, empty, Budget(steps=2))
        assert np.isfinite(list(losses.values())).all()
        assert len(predictions(model, config, empty)[0]) <= config.max_objects


def test_tiles_keep_labels_on_their_pixels(scenes):
    batches = Batches(scenes, fit_config("mask-rcnn", CLASSES, scenes, 0), masks=True, upside_down=True)
    pixels, targets = next(iter(batches))
    for image, target in zip(pixels.float(), targets, strict=True):
        markers = target.classes == 1
        red = ((image[0] - image[1]) > 90).float()[None, None]
        seen = align(red, 1, [target.boxes[markers]], 24)[..., 0] > 0.5
        wanted = mask_targets(target.masks[markers], target.mask_frames[markers], target.boxes[markers], 24) > 0.5
        assert (seen & wanted).sum() / (seen | wanted).sum() > 0.85


def test_align_is_roi_align():
    features, boxes = (
        torch.randn(2, 5, 12, 16),
        [torch.tensor([[9.0, 7, 70, 50]]), torch.tensor([[20.0, 30, 99, 80], [0, 0, 128, 96]])],
    )
    expected = roi_align(features, boxes, 6, 1 / 8, sampling_ratio=1, aligned=True)
    assert torch.allclose(align(features, 8, boxes, 6).permute(0, 3, 1, 2), expected, atol=1e-5)


def test_folding_the_norms_keeps_the_pretrained_features():
    import timm

    resnet = timm.create_model(weights.BACKBONE, features_only=True).eval()
    resnet.load_state_dict(load(weights.provide_weights(SILENT).read_bytes()), strict=False)
    backbone, pixels = Backbone(weights.provide_weights(SILENT)), torch.rand(1, 3, 64, 64) * 255
    assert torch.allclose(backbone(pixels)[-1], resnet((pixels - backbone.mean) / backbone.spread)[-1], atol=1e-3)


def test_focal_loss_is_the_papers():
    logits, wanted = torch.tensor([2.0, -1.0]), torch.tensor([1.0, 0.0])
    right = torch.tensor([2.0, 1.0]).sigmoid()
    assert torch.allclose(focal_loss(logits, wanted, 1, 0), -right.log())
    assert torch.allclose(focal_loss(logits, wanted, 0.75, 2), -0.75 * (1 - right) ** 2 * right.log())


def test_tiny_and_thin_objects_get_anchors_and_ignore_regions_no_loss():
    anchors = anchor_grid(64, 64, (((16, 16),), ((32, 32),), ((64, 64),)), CPU)
    assert set(assign(anchors, torch.tensor([[7.0, 7, 9, 9], [2, 40, 62, 42]]))[1].tolist()) == {0, 1}
    none, boxes = torch.zeros(0, 4), anchors.boxes(torch.zeros(1, len(anchors.centres), 4))

    def objectness(regions):
        target = Target(none, torch.zeros(0, dtype=torch.long), regions, none, none)
        return dense_loss(anchors, boxes, torch.zeros(boxes.shape[:2]), [target], 1, 0).objectness

    assert objectness(torch.tensor([[-99.0, -99, 99, 99]])) == 0 < objectness(none)


def test_small_objects_in_large_photos_get_a_larger_input_and_tiles():
    nuts = [sample("a", [Shape("rock", (0, 0, 40, 40))], (2592, 1944))]
    config = fit_config("yolov3-focal", CLASSES, nuts, 0)
    assert (config.longest_side_px, config.tile_px) == (736, (320, 320))


def test_the_model_follows_the_labels(scenes):
    boxes = [sample("a", [Shape("rock", (0, 0, 9, 9))])]
    assert (choose_model(None, scenes), choose_model(None, boxes)) == ("mask-rcnn", "yolov3-focal")
    with pytest.raises(MdataError, match="yolov3-focal"):
        choose_model("mask-rcnn", boxes)


def test_weights_from_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv(weights.WEIGHTS_VARIABLE, str(tmp_path))
    with pytest.raises(MdataError, match="Without a network"):
        weights.provide_weights(SILENT)
    (tmp_path / f"{weights.BACKBONE}.safetensors").write_bytes(b"half a download")
    with pytest.raises(MdataError, match="damaged"):
        Backbone(weights.provide_weights(SILENT))


def test_effects_on_the_fly_spoil_about_half_the_tiles(scenes):
    config = replace(fit_config("yolov3-focal", CLASSES, scenes, 0), effects=("low-light",), batch_size=40)
    pixels, _ = next(iter(Batches(scenes, config, masks=False, upside_down=False)))
    assert 10 < (pixels.float().mean(dim=(1, 2, 3)) < 90).sum() < 30
