from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision import ops

from making import numbered, read, sample, scene, scorer, write_image, write_labelme, write_scenes
from mdata.core.errors import MdataError
from mdata.core.objects import Shape
from mdata.core.progress import SILENT
from mdata.models.building import build, encode_model, load_model
from mdata.models.catalog import MODELS, choose_models, fit_config
from mdata.models.config import Budget
from mdata.models.networks.boxes import anchor_grid, assign
from mdata.models.networks.dense import dense_loss
from mdata.models.networks.detector import Target
from mdata.models.networks.regions import mask_targets, roi_align
from mdata.models.prediction import TorchNetwork, predictions
from mdata.models.training.batches import Batches
from mdata.models.training.loop import Training
from mdata.models.training.schedule import Schedule
from mdata.models.weights import WEIGHTS_VARIABLE, Pretrained

CLASSES = ["rock", "marker"]
RESNET = Pretrained.backbone("resnet18")


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return numbered(read("labelme", write_scenes(tmp_path_factory.mktemp("scenes"), 4)))


def small(name, samples, **settings):
    return fit_config(name, "small", CLASSES, samples, 0, settings)


def pretrained(config):
    return build(config, Pretrained.backbone(config.backbone).provide(SILENT))


def found_in(model, scenes):
    return list(predictions(TorchNetwork(model), scenes))


@pytest.mark.parametrize("name", [name for name in MODELS if not MODELS[name].searches])  # that network is yolov3's
@pytest.mark.slow
def test_the_small_size_overfits_a_tiny_set(scenes, name):
    model = Training(pretrained(small(name, scenes)), scenes, Budget(steps=70)).run()
    assert (
        scorer(scenes, found_in(model, scenes), CLASSES).overall("mask" if model.draws_outlines else "box").ap50 > 0.85
    )


@pytest.mark.parametrize("size", ["small", "paper"])
@pytest.mark.parametrize("name", MODELS)
def test_trains_on_full_empty_and_ignored_images_and_survives_saving(scenes, tmp_path, name, size):
    settings = {"batch_size": 1, "batch_parts": 1, "tile_px": (96, 64), "max_objects": 5}
    model = build(fit_config(name, size, CLASSES, scenes, 0, settings))
    before = {key: tensor.clone() for key, tensor in model.backbone.stages[-1].named_parameters()}
    ignored = [Shape("__ignore__", (0, 0, 160, 120), ignore=True)]
    images = [scenes[0], *(sample("empty", shapes, (160, 120), scenes[0].path) for shapes in ([], ignored))]
    training = Training(model, images, Budget(steps=3))
    training.run()
    assert np.isfinite([list(losses.values()) for losses in training.losses]).all()
    assert any(not torch.equal(tensor, before[key]) for key, tensor in model.backbone.stages[-1].named_parameters())
    (tmp_path / "model.safetensors").write_bytes(encode_model(model, []))
    loaded = load_model(tmp_path / "model.safetensors")
    assert all(torch.equal(tensor, loaded.state_dict()[key]) for key, tensor in model.state_dict().items())
    assert found_in(loaded, scenes[:1])[0].digest() == found_in(model, scenes[:1])[0].digest()


@pytest.mark.parametrize("drops", [(), (0.4, 0.7), (0.8, 0.9)])
def test_a_timed_schedule_is_that_of_its_steps_and_keeps_to_its_time(scenes, drops):
    def rates(budget):
        schedule, taken = Schedule(small("yolov3", scenes, drops=drops), budget), []
        while not schedule.is_over:
            taken.append(schedule.rate())
            schedule.advance(0.1)
        return taken

    timed = rates(Budget(seconds=30))
    assert 296 <= len(timed) <= 300 and timed == rates(Budget(steps=len(timed)))
    assert timed[0] < max(timed) > 50 * timed[-1] > 0


@pytest.mark.parametrize("size", [(160, 120), (160, 160)])  # a square one is also turned
@pytest.mark.parametrize("mosaic", [0, 1])
def test_tiles_keep_labels_on_their_pixels(tmp_path, size, mosaic):
    pixels, shapes = scene(0, *size)
    write_image(tmp_path / "set/a.jpg", pixels), write_labelme(tmp_path / "set/a.json", shapes, image=False)
    scenes = numbered(read("labelme", tmp_path / "set"))
    pixels, targets = Batches(scenes, small("mask-rcnn", scenes, batch_size=8, mosaic=mosaic), masks=True)[0]
    assert sum(1 in target.classes for target in targets) > 5
    for image, target in zip(pixels.float(), targets, strict=True):
        markers = target.classes == 1
        red = ((image[0] - image[1]) > 90).float()[None, None]
        seen = roi_align([red], 1, target.boxes[markers], 0 * target.classes[markers], 24)[..., 0] > 0.5
        wanted = mask_targets(target.masks[markers], target.mask_frames[markers], target.boxes[markers], 24) > 0.5
        assert (seen & wanted).sum() >= 0.85 * (seen | wanted).sum()


def test_roi_align_is_torchvisions_on_the_map_that_suits_each_box():
    maps, images = [torch.randn(2, 5, 24, 32), torch.randn(2, 5, 12, 16)], torch.tensor([0, 1, 1])
    boxes = torch.tensor([[9.0, 7, 30, 29], [20, 30, 49, 50], [0, 0, 128, 96]])
    for row, level in enumerate([0, 0, 1]):
        region = torch.cat([images[row, None], boxes[row]])[None]
        expected = ops.roi_align(maps[level], region, 6, 1 / (4 << level), sampling_ratio=1, aligned=True)[0]
        assert torch.allclose(roi_align(maps, 4, boxes, images, 6)[row].permute(2, 0, 1), expected, atol=1e-5)


def test_tiny_and_thin_objects_get_anchors_and_ignore_regions_no_loss():
    anchors = anchor_grid([torch.zeros(1, 1, n, n) for n in (8, 4, 2)], (((16, 16),), ((32, 32),), ((64, 64),)))
    none, boxes = torch.zeros(0, 4), anchors.boxes(torch.zeros(1, len(anchors.centres), 4))
    objects = torch.tensor([[7.0, 7, 9, 9], [2, 40, 62, 42]])
    assert set(assign(anchors, objects, boxes[0], torch.zeros(2, len(anchors.centres)))[1].tolist()) == {0, 1}

    def objectness(regions):
        target = Target(none, torch.zeros(0, dtype=torch.long), regions, none, none)
        return dense_loss(anchors, boxes, torch.zeros(*boxes.shape[:2], 1), [target], 1, 0).score

    assert objectness(torch.tensor([[-99.0, -99, 99, 99]])) == 0 < objectness(none)


def test_small_objects_in_large_photos_get_a_larger_input_and_tiles():
    nuts = [sample("a", [Shape("rock", (0, 0, 40, 40))], (2592, 1944))]
    config = small("yolov3-focal", nuts)
    assert (config.longest_side_px, config.tile_px) == (736, (320, 320))


def frames_with(object_px):
    return [sample("a", [Shape("rock", (0, 0, object_px, object_px))], (1280, 720))]


@pytest.mark.parametrize(
    ("name", "wanted"), [("yolov3", [(320, 8), (448, 8), (640, 8)]), ("retinanet", [(320, 8), (448, 8), (448, 4)])]
)
def test_objects_that_are_mostly_small_get_a_larger_input_or_a_finer_level(name, wanted):
    configs = [small(name, frames_with(object_px)) for object_px in (200, 80, 40)]
    assert [(config.longest_side_px, config.strides[0]) for config in configs] == wanted


def test_the_finer_level_gives_way_to_the_users_settings():
    nine = [[10, 10]] * 9
    for settings in ({"fine_level": False}, {"anchors_wh": nine}):
        config = small("retinanet", frames_with(40), **settings)
        assert (config.longest_side_px, config.strides, len(config.anchors_wh)) == (640, (8, 16, 32), 9)
    with pytest.raises(MdataError, match="needs 12 pairs"):
        small("retinanet", frames_with(40), fine_level=True, anchors_wh=nine)
    with pytest.raises(MdataError, match="only for the small retinanet"):
        small("yolov3", frames_with(40), fine_level=True)


def test_images_are_turned_only_where_the_labels_show_no_direction():
    def turns(places, sizes):
        shapes = [Shape("rock", (x, y, x + w, y + h)) for (x, y), (w, h) in zip(places, sizes, strict=True)]
        return small("retinanet", [sample("a", shapes, (640, 640))]).upside_down

    rng = np.random.default_rng(0)
    anywhere, any_shape = rng.uniform(0, 500, (60, 2)), rng.uniform(20, 60, (60, 2))
    assert turns(anywhere, any_shape)
    assert not turns(anywhere, any_shape * (0.5, 2))  # people
    assert not turns(anywhere * (1, 0.2), any_shape)  # traffic on a horizon


def test_the_model_follows_the_labels(scenes):
    boxes = [sample("a", [Shape("rock", (0, 0, 9, 9))])]
    assert choose_models(None, scenes) + choose_models(None, boxes) == ["mask-rcnn", "retinanet"]
    assert set(MODELS) - set(choose_models("all", boxes)) == {"mask-rcnn"}
    with pytest.raises(MdataError, match="retinanet"):
        choose_models("mask-rcnn", boxes)


def test_weights_from_a_folder(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(tmp_path))
    with pytest.raises(MdataError, match="Without a network"):
        RESNET.provide(SILENT)
    (tmp_path / RESNET.file_name).write_bytes(b"half a download")
    with pytest.raises(MdataError, match="damaged"):
        build(small("yolov3", scenes), RESNET.provide(SILENT))


def test_effects_on_the_fly_spoil_about_half_the_tiles(scenes):
    config = replace(small("yolov3-focal", scenes, mosaic=0, colour_jitter=0), effects=("low-light",), batch_size=40)
    pixels, _ = Batches(scenes, config, masks=False)[0]
    assert 10 < (pixels.float().mean(dim=(1, 2, 3)) < 90).sum() < 30
