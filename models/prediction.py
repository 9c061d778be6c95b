"""A trained detector, run by torch."""

import torch

from mdata.core.images import Pixels
from mdata.core.objects import Objects
from mdata.inference.network import MIN_SCORE, Card, Detections, find, padded
from mdata.models.config import ModelConfig
from mdata.models.detector import Detector
from mdata.models.device import best_device, enough_memory


def card_of(config: ModelConfig) -> Card:
    return Card(config.model, config.classes, MIN_SCORE, config.longest_side_px, config.photo_side_px)


class TorchNetwork:
    def __init__(self, model: Detector, card: Card | None = None) -> None:
        self.model, self.card = model.eval(), card or card_of(model.config)

    @torch.no_grad()
    def detect(self, pixels: Pixels) -> Detections:
        device = best_device()
        batch = torch.from_numpy(padded(pixels)[None]).permute(0, 3, 1, 2).to(device.device)
        with device.autocast(), enough_memory():
            found = self.model.detect(batch, torch.tensor(self.card.threshold))
        return Detections(*(column.cpu().numpy() for column in found if column is not None))


def predict(model: Detector, pixels: Pixels, width: int, height: int) -> Objects:
    """What `model` finds in `pixels`, which show a `width` x `height` image at the model's input size."""
    return find(TorchNetwork(model), pixels, width, height)
