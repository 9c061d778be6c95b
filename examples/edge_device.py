"""An exported model with ONNX Runtime and Pillow alone: python examples/edge_device.py MODEL.onnx PHOTO"""

import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(3)
session = onnxruntime.InferenceSession(sys.argv[1])
names = json.loads(session.get_modelmeta().custom_metadata_map["mdata"])["classes"]

photo = np.asarray(ImageOps.exif_transpose(Image.open(sys.argv[2])).convert("RGB"))  # of any size
for box, number, score in zip(*session.run(["boxes", "classes", "scores"], {"image": photo}), strict=True):
    print(names[number], f"{score:.2f}", box.round().tolist())
