"""The backbones: ConvNeXt, a ResNet of any depths, and Darknet-53."""

import itertools
from collections.abc import Mapping
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from mdata.models.config import ModelConfig
from mdata.models.networks import convnext

_IMAGENET_MEAN = (123.675, 116.28, 103.53)
_IMAGENET_SPREAD = (58.395, 57.12, 57.375)

State = Mapping[str, Tensor]


def normalised(pixels: Tensor) -> Tensor:
    """(batch, 3, height, width) pixels of 0 to 255, as networks that learned from ImageNet take them."""
    mean, spread = torch.tensor([_IMAGENET_MEAN, _IMAGENET_SPREAD], device=pixels.device)[..., None, None].unbind()
    return (pixels - mean) / spread


class FrozenNormConv(nn.Module):
    """A convolution with its batch norm held fixed and folded into the weights, which saves a pass over the map."""

    scale: Tensor
    shift: Tensor

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        assert norm.running_mean is not None and norm.running_var is not None
        self.conv = conv
        scale = norm.weight.detach() / (norm.running_var + norm.eps).sqrt()
        self.register_buffer("scale", scale.view(-1, 1, 1, 1))
        self.register_buffer("shift", norm.bias.detach() - norm.running_mean * scale)

    def forward(self, features: Tensor) -> Tensor:
        conv = self.conv
        return functional.conv2d(features, conv.weight * self.scale, self.shift, conv.stride, conv.padding)


class Backbone(nn.Module):
    """(batch, 3, height, width) pixels of 0 to 255 -> for each stage, the output of each of its residual blocks.

    The last four stages have strides 4, 8, 16 and 32. `state` is timm's weights for the whole classifier.
    """

    def __init__(self, config: ModelConfig, state: State | None = None) -> None:
        super().__init__()
        parts = next(parts for name, parts in _ARCHITECTURES.items() if config.backbone.startswith(name))
        self.stem, entries, stages, self.channels = parts(config, state)
        self.entries = nn.ModuleList(entries)  # what halves the map before a stage, where its first block does not
        self.stages = nn.ModuleList(stages)
        self.depths = [len(stage) for stage in stages]

    def forward(self, pixels: Tensor) -> list[list[Tensor]]:
        features = self.stem(normalised(pixels))
        outputs: list[list[Tensor]] = []
        for entry, stage in zip(self.entries, self.stages, strict=True):
            features = entry(features)
            outputs.append([])
            for block in stage.children():
                features = block(features)
                outputs[-1].append(features)
        return outputs

    def levels(self, pixels: Tensor, count: int) -> list[Tensor]:
        """The maps of the last `count` stages."""
        return [stage[-1] for stage in self(pixels)[-count:]]


_Parts = tuple[nn.Module, list[nn.Module], list[nn.Sequential], list[int]]


def _darknet(config: ModelConfig, state: State | None) -> _Parts:
    darknet = timm.create_model(config.backbone)
    if state is not None:
        darknet.load_state_dict(state)
    entries, stages = [stage.conv_down for stage in darknet.stages], [stage.blocks for stage in darknet.stages]
    return darknet.stem, entries, stages, [entry.out_channels for entry in entries]


def _convnext(config: ModelConfig, state: State | None) -> _Parts:
    """Pretrained, its first stage is frozen, and its depthwise layers, whose gradients are slow on a CPU."""
    network = timm.create_model(config.backbone)
    if state is not None:
        network.load_state_dict(state)
    entries = [stage.downsample for stage in network.stages]
    stages = [nn.Sequential(*map(convnext.Block, stage.blocks)) for stage in network.stages]
    if config.pretrained:
        depthwise = [block.conv_dw for stage in network.stages for block in stage.blocks]
        nn.ModuleList([network.stem, stages[0], *depthwise]).requires_grad_(False)
    return network.stem, entries, stages, [level["num_chs"] for level in network.feature_info]


def _resnet(config: ModelConfig, state: State | None) -> _Parts:
    """Pretrained, its norms and first stage are frozen, as batches are too small to estimate norms from."""
    options: dict[str, Any] = {"layers": config.depths} if config.depths else {}
    resnet = timm.create_model(config.backbone, **options)
    stages = [resnet.layer1, resnet.layer2, resnet.layer3, resnet.layer4]
    if config.pretrained:
        for block in itertools.chain(*stages):  # a block that the weights lack starts by adding nothing, and can learn
            last = "3" if hasattr(block, "conv3") else "2"
            nn.init.zeros_(getattr(block, f"conv{last}").weight)
            nn.init.ones_(getattr(block, f"bn{last}").weight)
    if state is not None and "conv1.weight" in resnet.load_state_dict(state, strict=False).missing_keys:
        raise RuntimeError("these are not a ResNet's weights")
    if config.pretrained:
        _fold_norms(resnet)
        nn.ModuleList([resnet.conv1, resnet.layer1]).requires_grad_(False)
    stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.maxpool, resnet.act1)
    return stem, [nn.Identity() for _ in stages], stages, [level["num_chs"] for level in resnet.feature_info[1:]]


def _fold_norms(parent: nn.Module) -> None:
    children = list(parent.named_children())
    for (conv_name, conv), (norm_name, norm) in itertools.pairwise(children):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(parent, conv_name, FrozenNormConv(conv, norm))
            setattr(parent, norm_name, nn.Identity())
    for _, child in children:
        _fold_norms(child)


_ARCHITECTURES = {"convnext": _convnext, "darknet": _darknet, "resnet": _resnet}
