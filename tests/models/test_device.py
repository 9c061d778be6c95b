"""There is no GPU here, so the card's driver and what torch says of it are simulated."""

import os
import sys

import pytest
import torch

import mdata
from mdata import doctor
from mdata.core.devices import chosen_device, using_device
from mdata.models import device
from mdata.models.training.workers import open_workers

pytestmark = pytest.mark.skipif(torch.cuda.is_available() or sys.platform == "win32", reason="simulates a card")


@pytest.fixture(autouse=True)
def card(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho NVIDIA GeForce GTX 1060\n", encoding="utf-8")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for cached in (device._device, device._gpu_fault):
        cached.cache_clear()
    yield
    device._gpu_fault.cache_clear()


def no_kernel(*_, **__):
    raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore words.")


@pytest.mark.parametrize(
    ("is_built", "is_available", "cure"),
    [(False, False, "a CUDA build"), (True, False, "driver"), (True, True, "older CUDA")],
)
def test_a_card_that_cannot_be_used_is_named_with_the_cure(monkeypatch, is_built, is_available, cure):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: is_built)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
    monkeypatch.setattr(torch, "ones", no_kernel)
    said, reporter = [], mdata.Reporter()
    reporter.say = said.append
    with open_workers(None, reporter) as workers:
        assert str(workers).startswith("CPU")
    assert said == [doctor._device().cure] and "GTX 1060 is not used" in said[0] and cure in said[0]
    with using_device("cpu"):
        assert not doctor._device().cure
    with using_device("cuda"):
        assert not doctor._device().ok


def test_a_device_that_is_asked_for_is_used_or_refused(imported):
    imported.kfold(2)
    with pytest.raises(mdata.MdataError, match="GPU cannot be used"):
        imported.train(steps=1, device="cuda")
    with pytest.raises(mdata.MdataError, match="GPU cannot be used"):
        imported.suspects(device="cuda")
    with pytest.raises(mdata.MdataError, match="auto, cpu or cuda"):
        imported.compare("a", "b", device="gpu")
    with pytest.raises(mdata.MdataError, match="auto, cpu or cuda"):
        imported.predict(".", device="gpu")
    assert chosen_device() == "auto" and not list(imported.root.rglob("run.json"))
