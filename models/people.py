"""People with no training, as in the fourth paper: a detector that learned from COCO."""

import torch

from mdata.core.images import Pixels
from mdata.core.progress import Reporter
from mdata.inference.network import ANY_SIDE_PX, Card, Detections
from mdata.models.device import best_device, enough_memory
from mdata.models.hub import load_from_hub
from mdata.models.networks.backbone import normalised

_REPOSITORY = "facebook/detr-resnet-50"
_PERSON = 1  # COCO's number for the class
_THRESHOLD = 0.7
_SIDE_PX = 800


class People:
    """DETR. It knows people of any size, so photos are never tiled for it."""

    def __init__(self, threshold: float | None, reporter: Reporter) -> None:
        self.card = Card("detr", ("person",), _THRESHOLD if threshold is None else threshold, _SIDE_PX, ANY_SIDE_PX)
        self._model = load_from_hub(_REPOSITORY, "DetrForObjectDetection", reporter)

    @torch.no_grad()
    def detect(self, pixels: Pixels) -> Detections:
        device = best_device()
        with device.autocast(), enough_memory():
            outputs = self._model(normalised(torch.tensor(pixels[None], device=device.device).permute(0, 3, 1, 2)))
        features = outputs.last_hidden_state[0].float()  # the heads again in float32, as boxes need its precision
        scores, rows = self._model.class_labels_classifier(features).softmax(dim=1)[:, _PERSON].sort(descending=True)
        confident = scores >= self.card.threshold
        centres, sizes = self._model.bbox_predictor(features[rows[confident]]).sigmoid().cpu().split(2, dim=1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1) * torch.tensor(pixels.shape[1::-1] * 2)
        return Detections(
            boxes.numpy(), torch.zeros(len(boxes), dtype=torch.long).numpy(), scores[confident].cpu().numpy()
        )
