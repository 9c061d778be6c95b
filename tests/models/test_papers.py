"""The structure and settings that the five papers give."""

import numpy as np
import timm
import torch
from safetensors.torch import load_file, save_file
from torchvision.models.detection import retinanet_resnet50_fpn

from making import sample
from mdata.core.objects import Shape
from mdata.core.progress import SILENT
from mdata.models.building import build
from mdata.models.catalog import fit_config
from mdata.models.networks.backbone import Backbone, normalised
from mdata.models.networks.boxes import quality_focal_loss
from mdata.models.training import search
from mdata.models.weights import WEIGHTS_VARIABLE, Pretrained


def config(model, size="paper", classes=("rock",), **settings):
    return fit_config(model, size, classes, [sample("a", [Shape(classes[0], (0, 0, 30, 30))])], 0, settings)


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_yolov3_has_the_published_parameter_counts():
    model = build(config("yolov3", classes=tuple(map(str, range(80)))))
    assert (parameters(model.backbone), parameters(model)) == (40_584_928, 61_949_149)
    assert model.backbone.depths == [1, 2, 8, 8, 4]


def test_the_dense_links_run_from_the_papers_ten_layers_to_layer_36():
    model, numbers, layer = build(config("yolov3-dense")), {}, 0
    for stage, depth in enumerate(model.backbone.depths):
        layer += 1  # Darknet counts a layer for halving the map, and three for each residual block
        for block in range(depth):
            numbers[stage, block] = (layer := layer + 3)
    assert [numbers[source] for source in model.links.sources] == [4, 8, 11, 15, 18, 21, 24, 27, 30, 33]
    assert (numbers[2, 7], model.links.channels) == (36, 256 + 10 * 32)
    assert all(transition[0].kernel_size == (1, 1) for transition in model.links.transitions)


def test_the_slim_resnet_has_34_layers_and_starts_from_the_matching_blocks_of_a_resnet_50():
    state = {
        name: torch.rand_like(tensor.float()) for name, tensor in timm.create_model("resnet50").state_dict().items()
    }
    backbone = Backbone(config("mask-rcnn"), state)
    layers = [name for name, module in backbone.named_modules() if isinstance(module, torch.nn.Conv2d)]
    assert (backbone.depths, sum("downsample" not in name for name in layers)) == ([3, 4, 1, 3], 34)
    assert torch.equal(backbone.stages[3][2].conv3.conv.weight, state["layer4.2.conv3.weight"])


def test_the_cascade_corrects_the_coarse_boxes_and_a_plain_network_does_not():
    maps = [torch.randn(1, 64, side, side) for side in (8, 4, 2)]
    cascade, plain = (build(config("mask-rcnn", "small", cascade=on)).proposals.cpu().eval() for on in (True, False))
    cascade.fine.weight.data *= 0
    cascade.fine.bias.data[:4] = torch.tensor([0, 0, -20, -20])
    assert plain.fine is None
    boxes = cascade(maps, 5)[0][0][0]
    assert (boxes[:, 2:] - boxes[:, :2]).max() < 2


def test_focal_loss_is_the_first_papers_and_cross_entropy_at_gamma_0():
    logits, wanted = torch.tensor([2.0, -1.0]), torch.tensor([1.0, 0.0])
    right = torch.tensor([2.0, 1.0]).sigmoid()
    assert torch.allclose(quality_focal_loss(logits, wanted, 1, 0), -right.log())
    assert torch.allclose(quality_focal_loss(logits, wanted, 0.75, 2), -0.75 * (1 - right) ** 2 * right.log())
    losses = {
        name: (config(name).focal_alpha, config(name).focal_gamma) for name in ("yolov3", "yolov3-focal", "retinanet")
    }
    assert losses == {"yolov3": (1, 0), "yolov3-focal": (0.75, 2), "retinanet": (0.25, 2)}


def test_folding_the_norms_keeps_the_pretrained_features():
    state = load_file(Pretrained.backbone("resnet18").provide(SILENT))
    resnet, pixels = timm.create_model("resnet18", features_only=True).eval(), torch.rand(1, 3, 64, 64) * 255
    resnet.load_state_dict(state, strict=False)
    ours = Backbone(config("yolov3", "small", backbone="resnet18"), state).levels(pixels, 1)[0]
    assert torch.allclose(ours, resnet(normalised(pixels))[-1], atol=1e-3)


def test_folding_convnext_keeps_its_features():
    convnext, pixels = timm.create_model("convnext_atto").eval(), torch.rand(1, 3, 64, 96) * 255
    for parameter in convnext.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter) * (parameter.ndim == 1)
    ours = Backbone(config("retinanet", "small"), convnext.state_dict()).levels(pixels, 1)[0]
    assert torch.allclose(ours, convnext.forward_features(normalised(pixels)), atol=1e-3)


def test_darknet_loads_timms_weights_from_a_folder(tmp_path, monkeypatch):
    darknet, weights = timm.create_model("darknet53").eval(), Pretrained.backbone("darknet53")
    save_file(darknet.state_dict(), tmp_path / weights.file_name)
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(tmp_path))
    ours, pixels = build(config("yolov3"), weights.provide(SILENT)).cpu().eval(), torch.rand(1, 3, 64, 64) * 255
    assert torch.allclose(ours.backbone.levels(pixels, 1)[0], darknet.forward_features(normalised(pixels)), atol=1e-4)


@torch.no_grad()
def test_retinanet_from_coco_weights_sees_people_as_torchvision_does(tmp_path):
    theirs, pixels = (
        retinanet_resnet50_fpn(weights=None, weights_backbone=None).eval(),
        torch.rand(1, 3, 128, 128) * 255,
    )
    for name, tensor in theirs.state_dict().items():
        tensor *= 0.2 if name.endswith("bn3.weight") else 2 if name.startswith("head") else 1
    torch.save(theirs.state_dict(), tmp_path / "coco.pth")
    anchors, boxes, logits = build(config("retinanet", classes=("cart", "person")), tmp_path / "coco.pth").cpu()(pixels)
    images = theirs.transform.normalize(pixels[0] / 255)[None]
    maps = list(theirs.backbone(images).values())
    head, listed = theirs.head(maps), type("Images", (), {"tensors": images, "image_sizes": [(128, 128)]})
    expected = theirs.box_coder.decode_single(head["bbox_regression"][0], theirs.anchor_generator(listed, maps)[0])
    assert logits[0, :, 1].std() > 0.01 and len(anchors.centres) == len(expected)
    assert torch.allclose(logits[0, :, 1], head["cls_logits"][0, :, 1], atol=1e-3)
    assert torch.allclose(boxes[0], expected, atol=0.1)


def test_the_swarm_keeps_to_the_papers_values_and_gets_nearer_a_minimum_than_chance():
    space = search.schedule_space(config("yolov3-pso"))
    assert (len(space["learning_rate"]), space["burn_in"], space["momentum"][::10]) == (
        4,
        range(400, 701),
        [0.85, 0.95],
    )

    def lowest(method, seed):
        rounds, costs, seen = method(space, "paper", np.random.default_rng(seed)), None, []
        for _ in range(10):
            points = rounds.send(costs)
            assert len(points) == 10 and all(point[name] in space[name] for point in points for name in space)
            costs = [
                abs(p["burn_in"] - 620) + abs(p["first_drop"] - 450) + 1e3 * abs(p["momentum"] - 0.87) for p in points
            ]
            seen += costs
        return min(seen)

    swarm, chance = (
        np.mean([lowest(method, seed) for seed in range(30)]) for method in (search.swarm, search.at_random)
    )
    assert swarm < 0.85 * chance
