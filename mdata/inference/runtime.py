"""Runs a detector's ONNX file with OpenVINO."""

import re
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mdata.core.errors import MdataError
from mdata.core.files import check_format
from mdata.core.images import Pixels
from mdata.inference.network import Card, Detections, padded

IMAGE, THRESHOLD = "image", "threshold"
OUTPUTS = ["boxes", "classes", "scores", "masks"]
CARD_KEY = "mdata"

# A graph for one size of picture is a fifth quicker, but takes as long to compile as 30 pictures take to search.
# So only the first few sizes get their own.
_FIXED_SHAPES = 2
_LAYERS = re.compile(r"backbone|links|neck|head|tower|taps|coarse")  # in the names of nodes that work on features


def _openvino() -> Any:
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]  # without it, OpenVINO reports nothing
    import openvino.opset13

    return openvino


class OnnxNetwork:
    def __init__(self, file: Path | bytes, threads: int = 0, **changes: Any) -> None:
        """`threads` is 0 for all cores. `changes` replace fields of the file's card."""
        self._ov, self._threads = _openvino(), threads
        self._core = self._ov.Core()
        try:
            self._graph = self._core.read_model(file if isinstance(file, bytes) else file.read_bytes())
            written = msgspec.json.decode(self._graph.get_rt_info(["framework", CARD_KEY]).astype(str), type=dict)
            check_format(written.get("format"), Card.format, file)
            self.card = replace(msgspec.convert(written, Card), **changes)
        except (RuntimeError, msgspec.DecodeError) as error:
            raise MdataError(f"{file!s} is damaged, or was not written by `mdata export onnx`.") from error
        # The file shrinks a photo itself, for other runtimes. Here it comes shrunk, which saves a tenth of the time.
        shrinking = next(node for node in self._graph.get_ordered_ops() if node.get_type_name() == "Interpolate")
        shrinking.output(0).replace(shrinking.input_value(0))
        if self._core.get_property("CPU", "INFERENCE_PRECISION_HINT") == self._ov.Type.bf16:
            self._narrow_layers()
        self._request, self._shapes = cache(self._compile), set[tuple[int, ...]]()

    def detect(self, pixels: Pixels) -> Detections:
        whole = padded(pixels)
        if len(self._shapes) < _FIXED_SHAPES:
            self._shapes.add(whole.shape)
        request = self._request(whole.shape if whole.shape in self._shapes else None, self.card.threshold)
        return Detections(*request.infer([whole], share_inputs=True).to_tuple())

    def _compile(self, shape: tuple[int, ...] | None, threshold: float) -> Any:
        graph = self._graph.clone()
        default = next(node for node in graph.get_ops() if THRESHOLD in node.output(0).get_names())
        default.output(0).replace(self._ov.op.Constant(np.array(threshold, np.float32)).output(0))
        if shape:
            graph.reshape(list(shape))
        as_written = {"INFERENCE_PRECISION_HINT": self._ov.Type.dynamic, "INFERENCE_NUM_THREADS": self._threads}
        return self._core.compile_model(graph, "CPU", as_written).create_infer_request()

    def _narrow_layers(self) -> None:
        """Only the layers. OpenVINO would narrow the boxes too, and bfloat16 cannot tell pixel 300 from 301."""
        types = self._ov.Type
        for node in self._graph.get_ordered_ops():
            wanted = types.bf16 if _LAYERS.search(node.get_friendly_name()) else types.f32
            for port in node.inputs():
                source = port.get_source_output()
                if source.get_element_type() in (types.f32, types.bf16) and source.get_element_type() != wanted:
                    port.replace_source_output(self._ov.opset13.convert(source, wanted).output(0))
            node.validate_and_infer_types()
