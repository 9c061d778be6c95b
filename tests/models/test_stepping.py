"""A GPU replays its steps from recordings, on padded targets. That must not change what a model learns."""

import numpy as np
import pytest
import torch

from making import numbered, read, sample, write_scenes
from mdata.core.devices import using_device
from mdata.core.objects import Shape
from mdata.models.building import build
from mdata.models.catalog import MODELS, fit_config
from mdata.models.config import Budget
from mdata.models.device import Device
from mdata.models.networks.detector import Target
from mdata.models.training import loop
from mdata.models.training.batches import Batches
from mdata.models.training.stepping import Stepper, batch_losses, padded

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Usual, empty, ignored and crowded ones."""
    scenes = numbered(read("labelme", write_scenes(tmp_path_factory.mktemp("scenes"), 2)))
    ignored = [Shape("__ignore__", (0, 0, 80, 120), ignore=True)]
    crowd = [Shape("rock", (x, y, x + 14, y + 12)) for x in range(0, 140, 20) for y in range(0, 100, 20)]
    return scenes + [sample("a", shapes, (160, 120), scenes[0].path) for shapes in ([], ignored, crowd)]


@pytest.fixture
def in_float32(monkeypatch):
    monkeypatch.setattr(Device, "autocast", lambda device: torch.autocast(device.device.type, enabled=False))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def config_of(name, images, **settings):
    return fit_config(name, "small", ["rock", "marker"], images, 0, settings)


def values(losses):
    return np.array([list(step.values()) for step in losses])


@pytest.mark.parametrize("name", ["retinanet", "yolov3"])
@torch.no_grad()
def test_padding_the_targets_changes_no_loss(images, name):
    model = build(config := config_of(name, images, batch_size=5, mosaic=0))
    pixels, targets = Batches(images, config, masks=False)[0]
    nothing = torch.empty(0)
    longer = [Target(*columns, nothing, nothing) for columns in zip(*padded(targets), strict=True)]
    torch.testing.assert_close(batch_losses(model, pixels, longer), batch_losses(model, pixels, targets))


@needs_gpu
@pytest.mark.parametrize("optimizer", ["muon", "sgd"])
@pytest.mark.parametrize("name", MODELS)
def test_replayed_steps_are_those_of_plain_torch(images, in_float32, monkeypatch, name, optimizer):
    def trained():
        config = config_of(name, images, optimizer=optimizer, batch_size=4, batch_parts=2, warm_up_steps=4)
        training = loop.Training(build(config), images, Budget(steps=6))
        training.run()
        return values(training.losses)

    replayed = trained()
    monkeypatch.setattr(loop, "GpuStepper", Stepper)
    assert replayed.sum(axis=1) == pytest.approx(trained().sum(axis=1), rel=0.03)


@needs_gpu
@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_a_run_resumes_on_another_device(images, in_float32, tmp_path, first, second):
    def training():
        return loop.Training(build(config_of("retinanet", images)), images, Budget(steps=8))

    with using_device(first):
        whole = training()
        for _ in whole.steps():
            if len(whole.losses) == 4:
                whole.save(tmp_path / "checkpoint.pt")
    with using_device(second):
        resumed = training()
        resumed.resume(tmp_path / "checkpoint.pt")
        resumed.run()
    assert values(resumed.losses) == pytest.approx(values(whole.losses), rel=0.03)
