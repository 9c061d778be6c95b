"""ConvNeXt (Liu et al., 2022) from timm's weights, arranged to train quickly on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Block(nn.Module):
    """timm's block, with the norm's gain and the layer scale folded into the two linear layers.

    That saves passes over the map, and on a CPU linear layers are quicker than 1x1 convolutions.
    """

    def __init__(self, block: Any) -> None:
        super().__init__()
        widen, narrow = block.mlp.fc1, block.mlp.fc2
        self.spatial = block.conv_dw
        self.widen = nn.Linear(widen.in_channels, widen.out_channels)
        self.narrow = nn.Linear(narrow.in_channels, narrow.out_channels)
        with torch.no_grad():
            self.widen.weight.copy_(widen.weight.flatten(1) * block.norm.weight)
            self.widen.bias.copy_(widen.weight.flatten(1) @ block.norm.bias + widen.bias)
            self.narrow.weight.copy_(narrow.weight.flatten(1) * block.gamma[:, None])
            self.narrow.bias.copy_(narrow.bias * block.gamma)

    def forward(self, features: Tensor) -> Tensor:
        mixed = self.spatial(features).permute(0, 2, 3, 1)
        cells = functional.layer_norm(mixed.flatten(0, 2), (self.widen.in_features,), eps=1e-6)
        return features + self.narrow(functional.gelu(self.widen(cells))).view(mixed.shape).permute(0, 3, 1, 2)
