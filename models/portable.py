"""A detector as one ONNX graph, from a photo's pixels to its objects."""

import io
import warnings
from typing import Any

import msgspec
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from mdata.inference.network import CELL_PX, PADDING, Card
from mdata.inference.runtime import CARD_KEY, IMAGE, OUTPUTS, THRESHOLD
from mdata.models.networks.detector import Detector


class _Whole(nn.Module):
    def __init__(self, model: Detector) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor, threshold: Tensor) -> tuple[Tensor, ...]:
        size = torch.stack([torch.zeros((), dtype=torch.long) + side for side in image.shape[:2]]).float()
        shrunk = (size * (self.model.config.longest_side_px / size.max()).clamp(max=1)).round().clamp(min=1)
        sizes: Any = torch.cat([shrunk, (shrunk / CELL_PX).ceil() * CELL_PX - shrunk]).long()  # traced, so not numbers
        rows, columns, below, right = sizes.unbind()
        pixels = functional.interpolate(image.permute(2, 0, 1)[None].float(), [rows, columns], mode="bilinear")
        detections = self.model.detect(functional.pad(pixels, (0, right, 0, below), value=PADDING), threshold)
        boxes = detections.boxes * (size / shrunk).flip(0).repeat(2)
        return boxes, *(column for column in detections[1:] if column is not None)


def encode_onnx(model: Detector, card: Card) -> bytes:
    """Leaves `model` on the CPU. The threshold is an input with the card's as its default."""
    outputs, buffer = OUTPUTS[: 3 + model.draws_outlines], io.BytesIO()
    example = torch.zeros(100, 130, 3, dtype=torch.uint8), torch.tensor(0.0)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # about constants in the trace, and about the tracing exporter itself
        torch.onnx.export(
            _Whole(model.cpu()).eval(),
            example,
            buffer,  # type: ignore[arg-type]
            input_names=[IMAGE, THRESHOLD],
            output_names=outputs,
            dynamic_axes={IMAGE: {0: "rows", 1: "columns"}} | {name: {0: "objects"} for name in outputs},
            opset_version=18,
            dynamo=False,
        )
    graph = onnx.load_from_string(buffer.getvalue())
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.array(card.threshold, np.float32), THRESHOLD))
    shrinking = next(node for node in graph.graph.node if node.op_type == "Resize")
    shrinking.attribute.append(onnx.helper.make_attribute("antialias", 1))  # which torch cannot write
    onnx.helper.set_model_props(graph, {CARD_KEY: msgspec.json.encode(card).decode()})
    return bytes(graph.SerializeToString())
