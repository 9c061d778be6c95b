"""A trained detector, run by torch or, where that pays, by the runtime of `mdata predict`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch

from mdata.core.images import Pixels, load_image
from mdata.core.objects import Objects
from mdata.core.parallel import map_threads
from mdata.core.sample import Sample
from mdata.inference.network import MIN_SCORE, Card, Detections, Network, detect_objects, padded
from mdata.inference.runtime import OnnxNetwork
from mdata.inference.tiling import Predictor
from mdata.models.building import load_model
from mdata.models.config import ModelConfig
from mdata.models.device import best_device, enough_memory
from mdata.models.networks.detector import Detector

_WORTH_EXPORTING = 150  # images: on a CPU the runtime is at least twice as quick, but takes two seconds to set up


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
            detections = self.model.detect(batch, torch.tensor(self.card.threshold))
        return Detections(*(column.cpu().numpy() for column in detections if column is not None))


def network_for(model: Detector, images: int) -> Network:
    """The choice goes by counts and not by the clock, so that a run can be repeated exactly."""
    if best_device().device.type != "cpu" or images < _WORTH_EXPORTING:
        return TorchNetwork(model)
    from mdata.models.portable import encode_onnx

    return OnnxNetwork(encode_onnx(model, card_of(model.config)), torch.get_num_threads())


def predictions(
    network: Network, samples: Sequence[Sample], load: Callable[[Sample], Pixels] | None = None
) -> Iterator[Objects]:
    """`load` gives an image's pixels at the network's size, where they are not its file's. It works ahead."""
    loaded = map_threads(load or (lambda sample: load_image(sample.path, network.card.longest_side_px)), samples)
    return (
        detect_objects(network, pixels, sample.width, sample.height)
        for sample, pixels in zip(samples, loaded, strict=True)
    )


def predict_photos(weights: Path, samples: Sequence[Sample]) -> Iterator[Objects]:
    """As `mdata predict` would, whatever their size, but down to the least confidence."""
    predictor = Predictor(network_for(load_model(weights), len(samples)))
    loaded = map_threads(lambda sample: predictor.load(sample.path, sample.width, sample.height), samples)
    return (predictor(pixels, sample.width, sample.height) for sample, pixels in zip(samples, loaded, strict=True))
