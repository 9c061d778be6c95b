"""What lies between a backbone and a head: maps from fine to coarse go in, and mixed ones come out."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.ops import FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from mdata.models.networks.backbone import Backbone


def conv_block(inputs: int, outputs: int, kernel: int = 3, *, leaky: bool = False) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    activation = nn.LeakyReLU(0.1, inplace=True) if leaky else nn.ReLU(inplace=True)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation)


def _doubled(features: Tensor) -> Tensor:
    with torch.autocast(features.device.type, enabled=False):  # which would widen it to float32
        return functional.interpolate(features, scale_factor=2.0)


class NarrowPyramid(nn.Module):
    """The neck of the small size: each scale, narrowed and joined by the enlarged coarser one."""

    def __init__(self, inputs: Sequence[int], width: int) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(conv_block(channels, width, 1) for channels in inputs)
        self.mix = nn.ModuleList(conv_block(width, width) for _ in inputs)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        mixed: list[Tensor] = []
        for level in reversed(range(len(maps))):
            lateral = self.narrow[level](maps[level])
            mixed.insert(0, self.mix[level](lateral + _doubled(mixed[0]) if mixed else lateral))
        return mixed


class FeaturePyramid(FeaturePyramidNetwork):
    """torchvision's FPN. RetinaNet's has two coarser levels."""

    def __init__(self, inputs: Sequence[int], width: int, *, coarser: bool = False) -> None:
        super().__init__(list(inputs), width, LastLevelP6P7(width, width) if coarser else None)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return list(super().forward({str(level): features for level, features in enumerate(maps)}).values())


class DarknetNeck(nn.Module):
    """YOLOv3's: five convolutions at each scale, on its map beside the enlarged coarser one."""

    widths = (128, 256, 512)

    def __init__(self, inputs: Sequence[int]) -> None:
        super().__init__()
        self.narrow = nn.ModuleList(conv_block(2 * width, width, 1, leaky=True) for width in self.widths[:-1])
        joined = [inputs[0] + self.widths[0], inputs[1] + self.widths[1], inputs[2]]
        self.mix = nn.ModuleList(
            nn.Sequential(
                conv_block(channels, width, 1, leaky=True),
                *(conv_block(*sizes, leaky=True) for sizes in [(width, 2 * width, 3), (2 * width, width, 1)] * 2),
            )
            for channels, width in zip(joined, self.widths, strict=True)
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        mixed = [self.mix[2](maps[2])]
        for level in (1, 0):
            mixed.insert(0, self.mix[level](torch.cat([_doubled(self.narrow[level](mixed[0])), maps[level]], dim=1)))
        return mixed


class DenseLinks(nn.Module):
    """Each residual block before the last one of stride 8 passes a 1x1 transition and joins that one.

    In Darknet-53 these are layers 4, 8, 11, 15, 18, 21, 24, 27, 30 and 33, and they join layer 36.
    """

    def __init__(self, backbone: Backbone, growth: int) -> None:
        super().__init__()
        stages = range(len(backbone.depths) - 2)
        self.sources = [(stage, block) for stage in stages for block in range(backbone.depths[stage])][:-1]
        self.transitions = nn.ModuleList(conv_block(backbone.channels[stage], growth, 1) for stage, _ in self.sources)
        self.channels = backbone.channels[-3] + growth * len(self.sources)

    def forward(self, stages: list[list[Tensor]]) -> Tensor:
        joined = [stages[-3][-1]]
        for (stage, block), transition in zip(self.sources, self.transitions, strict=True):
            features, reduction = stages[stage][block], 2 ** (len(stages) - 3 - stage)
            joined.append(transition(functional.max_pool2d(features, reduction) if reduction > 1 else features))
        return torch.cat(joined, dim=1)
