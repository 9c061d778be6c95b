"""DINOv2-small, which describes pictures by vectors without any training on them."""

import numpy as np
import timm
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from mdata.core.errors import MdataError
from mdata.core.progress import Reporter
from mdata.models.device import best_device
from mdata.models.weights import DINOV2

_BLOCKS = [8, 11]  # from 0. The earlier one knows more of texture, and the last more of what a thing is.


class Embedder:
    def __init__(self, reporter: Reporter) -> None:
        weights, device = DINOV2.provide(reporter), best_device()
        self._device, self._dtype = device.device, torch.bfloat16 if device.bfloat16 else torch.float32
        with torch.device("meta"):  # spares the random start, which the weights replace
            network = timm.create_model(DINOV2.file_name.removesuffix(".safetensors"), dynamic_img_size=True)
        try:
            network.load_state_dict(load_file(weights), assign=True)
        except (SafetensorError, RuntimeError) as error:
            raise MdataError(f"{weights} is damaged, or is another model. {DINOV2.offline_cure}") from error
        self._network = network.to(self._device, self._dtype).eval()
        self._mean, self._deviation = (
            255 * torch.tensor(values, device=self._device) for values in (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        )

    @torch.inference_mode()
    def __call__(self, pictures: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """`pictures` are (n, rows, columns, 3), with sides that are multiples of the patch's 14 pixels.

        Returns the class tokens, (n, 384), and the patches' features, (n, rows / 14, columns / 14, 768).
        """
        pixels = (torch.from_numpy(pictures).to(self._device) - self._mean) / self._deviation
        (middle, _), (last, tokens) = self._network.forward_intermediates(
            pixels.permute(0, 3, 1, 2).to(self._dtype),
            indices=_BLOCKS,
            norm=True,
            return_prefix_tokens=True,
            intermediates_only=True,
        )
        patches = torch.cat([middle, last], dim=1).permute(0, 2, 3, 1)
        return tokens[:, 0].float().cpu().numpy(), patches.float().cpu().numpy()
