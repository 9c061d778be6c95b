from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from making import numbered, read, scene, scorer, write_scenes
from mdata.core.errors import MdataError
from mdata.core.geometry import box_ious
from mdata.core.progress import SILENT
from mdata.inference.network import padded
from mdata.inference.runtime import OnnxNetwork
from mdata.models.building import build
from mdata.models.catalog import fit_config
from mdata.models.config import Budget
from mdata.models.portable import encode_onnx
from mdata.models.prediction import TorchNetwork, card_of, network_for, predictions
from mdata.models.training.loop import Training
from mdata.models.weights import Pretrained


@pytest.mark.parametrize("name", ["yolov3-dense", "retinanet", "mask-rcnn"])  # the other YOLOs are parts of the first
def test_both_runtimes_find_what_torch_finds_at_any_size(tmp_path, name):
    scenes = numbered(read("labelme", write_scenes(tmp_path / "scenes", 4)))
    config = fit_config(name, "small", ["rock", "marker"], scenes, 0, {"fine_level": name == "retinanet"})
    model = Training(
        build(config, Pretrained.backbone(config.backbone).provide(SILENT)), scenes, Budget(steps=50)
    ).run()
    (file := tmp_path / "模型.onnx").write_bytes(encode_onnx(model, replace(card_of(config), threshold=0.3)))
    session, network = onnxruntime.InferenceSession(file.read_bytes()), OnnxNetwork(file)
    for pixels in (scene(0)[0], scene(2, 200)[0], np.tile(scene(1)[0], (2, 2, 1))[:, :300]):
        with torch.no_grad():
            expected = model.eval().detect(
                torch.from_numpy(padded(pixels)[None]).permute(0, 3, 1, 2), torch.tensor(0.3)
            )
        assert len(expected.boxes) >= 2
        for ours, theirs in zip(expected, session.run(None, {"image": pixels}), strict=False):
            assert np.allclose(ours, theirs, atol=0.01)
        found = network.detect(pixels)
        assert (box_ious(expected.boxes[expected.scores > 0.35].numpy(), found.boxes_xyxy).max(axis=1) > 0.8).all()
    in_torch, exported = (network_for(model, count) for count in (4, 1000))
    assert (type(in_torch), type(exported)) == (TorchNetwork, OnnxNetwork)
    scores = [
        scorer(scenes, list(predictions(network, scenes)), config.classes).overall("box")
        for network in (in_torch, exported)
    ]
    assert scores[0].ap50 > 0.5 and scores[1].ap50 == pytest.approx(scores[0].ap50, abs=0.05)
    large = session.run(None, {"image": pixels.repeat(3, 0).repeat(3, 1)})[0]
    assert box_ious(3 * expected.boxes.numpy(), large).max() > 0.7
    assert len(OnnxNetwork(file, threshold=1.0).detect(pixels).scores) == 0


def test_another_file_is_refused(tmp_path):
    (tmp_path / "a.onnx").write_bytes(b"half a model")
    with pytest.raises(MdataError, match="export onnx"):
        OnnxNetwork(tmp_path / "a.onnx")
