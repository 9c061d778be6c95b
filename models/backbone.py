"""The pretrained backbone, and the top-down neck that mixes its three scales."""

import itertools
from pathlib import Path

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from mdata.core.errors import MdataError
from mdata.models.weights import BACKBONE, OFFLINE_CURE

_IMAGENET_MEAN = (123.675, 116.28, 103.53)
_IMAGENET_SPREAD = (58.395, 57.12, 57.375)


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
    """ResNet-18: (batch, 3, height, width) pixels of 0 to 255 -> maps at strides 8, 16 and 32."""

    channels = (128, 256, 512)
    mean: Tensor
    spread: Tensor

    def __init__(self, weights: Path | None) -> None:
        super().__init__()
        resnet = timm.create_model(BACKBONE, pretrained=False)
        if weights:
            try:
                resnet.load_state_dict(load_file(weights))
            except (SafetensorError, RuntimeError) as error:
                raise MdataError(f"{weights} is damaged or is not {BACKBONE}. {OFFLINE_CURE}") from error
        _fold_norms(resnet)
        self.stem = nn.Sequential(resnet.conv1, resnet.maxpool, resnet.act1, resnet.layer1).requires_grad_(False)
        self.stages = nn.ModuleList([resnet.layer2, resnet.layer3, resnet.layer4])
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("spread", torch.tensor(_IMAGENET_SPREAD).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = [self.stem((pixels - self.mean) / self.spread)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


def _fold_norms(parent: nn.Module) -> None:
    children = list(parent.named_children())
    for (conv_name, conv), (norm_name, norm) in itertools.pairwise(children):
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(parent, conv_name, FrozenNormConv(conv, norm))
            setattr(parent, norm_name, nn.Identity())
    for _, child in children:
        _fold_norms(child)


def conv_block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Pyramid(nn.Module):
    """Each scale, narrowed and joined by the enlarged coarser one."""

    def __init__(self, inputs: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(conv_block(channels, width, 1) for channels in inputs)
        self.mix = nn.ModuleList(conv_block(width, width) for _ in inputs)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        mixed: list[Tensor] = []
        for level in reversed(range(len(maps))):
            own = self.narrow[level](maps[level])
            joined = own + functional.interpolate(mixed[0], scale_factor=2.0).to(own.dtype) if mixed else own
            mixed.insert(0, self.mix[level](joined))
        return mixed
