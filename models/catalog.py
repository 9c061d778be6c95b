"""The table of detectors. Each row states only what differs from the defaults of `ModelConfig`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from mdata.core.errors import MdataError, UsageError
from mdata.core.sample import Sample
from mdata.models.config import ANCHORS_PER_LEVEL, ModelConfig, Size
from mdata.models.networks.detector import Detector
from mdata.models.networks.mask_rcnn import MaskRcnn
from mdata.models.networks.retinanet import RetinaNet
from mdata.models.networks.yolo import Yolo
from mdata.models.sizing import SMALL_SIDE_PX, fitted_sizes, has_no_direction, has_small_objects

Settings = Mapping[str, Any]

BOX_MODEL, OUTLINE_MODEL = "retinanet", "mask-rcnn"  # the defaults

CONVNEXT: Settings = {"backbone": "convnext_atto", "depths": None, "backbone_rate": 0.2}
SLIM_RESNET: Settings = {"backbone": "resnet18", "depths": (2, 2, 1, 1), "backbone_rate": 0.4}

_SMALL_BOXES = {**CONVNEXT, "mosaic": 0.5, "scale_jitter": 0.4, "colour_jitter": 1.0}


class Paper(NamedTuple):
    settings: Settings
    side_px: int
    steps: int | None = None
    epochs: int | None = None


class Model(NamedTuple):
    network: type[Detector]
    idea: Settings  # in both sizes
    paper: Paper
    small: Settings = _SMALL_BOXES
    searches: bool = False  # a particle swarm finds its settings before it trains


_CROSS_ENTROPY = {"focal_alpha": 1.0, "focal_gamma": 0.0}
_SGD = {"optimizer": "sgd", "learning_rate": 0.01, "weight_decay": 1e-4, "warm_up_steps": 500}
_DARKNET = _SGD | {"backbone": "darknet53", "batch_size": 64, "batch_parts": 8, "drops": (0.8, 0.9)}
_YOLO = _DARKNET | {"learning_rate": 1e-3, "weight_decay": 5e-4, "warm_up_steps": 1000}
_DENSE_YOLO = _YOLO | {"learning_rate": 1.5e-4, "momentum": 0.76, "weight_decay": 2e-4}
_SEARCHED_YOLO = _YOLO | {"warm_up_steps": 400, "drops": (0.4, 0.7)}
_RETINANET = _SGD | {"backbone": "resnet50", "batch_size": 16, "batch_parts": 4, "drops": (2 / 3, 8 / 9)}
_OBDM = _SGD | {"backbone": "resnet50", "depths": (3, 4, 1, 3), "batch_size": 1, "drops": (100 / 108, 104 / 108)}

MODELS = {
    "yolov3": Model(Yolo, _CROSS_ENTROPY, Paper(_YOLO, 416, steps=12_000)),
    "yolov3-focal": Model(Yolo, {}, Paper(_YOLO, 416, steps=12_000)),
    "yolov3-dense": Model(Yolo, _CROSS_ENTROPY | {"dense_links": True}, Paper(_DENSE_YOLO, 416, steps=60_000)),
    "yolov3-pso": Model(Yolo, _CROSS_ENTROPY, Paper(_SEARCHED_YOLO, 416, steps=101_000), searches=True),
    "retinanet": Model(RetinaNet, {"focal_alpha": 0.25}, Paper(_RETINANET, 800, epochs=26)),
    "mask-rcnn": Model(MaskRcnn, {"upside_down": True}, Paper(_OBDM, 800, epochs=108), SLIM_RESNET),
}


def choose_models(requested: str | None, samples: Sequence[Sample]) -> list[str]:
    """One model, or `all` that the labels allow. By default `mask-rcnn` where most objects have outlines."""
    outlined = [bool(outline) for sample in samples if sample.objects for outline in sample.objects.targets.outlines]
    allowed = [name for name, model in MODELS.items() if any(outlined) or not model.network.draws_outlines]
    if requested is None:
        return [OUTLINE_MODEL if 2 * sum(outlined) > len(outlined) else BOX_MODEL]
    if requested not in ("all", *allowed):
        raise MdataError(f"{requested} learns outlines, and these labels are boxes. Use `--model {BOX_MODEL}`.")
    return allowed if requested == "all" else [requested]


def fit_config(
    model: str, size: Size, classes: Sequence[str], training: Sequence[Sample], seed: int, settings: Settings
) -> ModelConfig:
    """The table's settings, the sizes that suit the training images, and over both the user's `settings`."""
    row = MODELS[model]
    usual_side_px = row.paper.side_px if size == "paper" else SMALL_SIDE_PX
    sized = row.paper.settings if size == "paper" else _small_settings(row, training, settings)
    fitted = partial(fitted_sizes, training, usual_side_px, fine_level=_has_fine_level(row, size, training, settings))
    config = ModelConfig(model, size, tuple(classes), seed=seed, **fitted())
    config = config.changed({**sized, **row.idea, **({"depths": None} if "backbone" in settings else {}), **settings})
    config = config.changed({**fitted(config.longest_side_px), **settings})
    if len(config.anchors_wh) != (anchors := ANCHORS_PER_LEVEL * len(config.strides)):
        raise UsageError(f"anchors_wh needs {anchors} pairs: {ANCHORS_PER_LEVEL} for each level.")
    return config


def _has_fine_level(row: Model, size: Size, training: Sequence[Sample], settings: Settings) -> bool:
    if row.network is not RetinaNet or size == "paper":
        if settings.get("fine_level"):
            raise UsageError("fine_level is only for the small retinanet.")
        return False
    return bool(settings.get("fine_level", "anchors_wh" not in settings and has_small_objects(training)))


def _small_settings(row: Model, training: Sequence[Sample], settings: Settings) -> Settings:
    backbone: Settings = SLIM_RESNET if settings.get("depths") else {}  # which only a ResNet has
    if "backbone" in settings:
        backbone = CONVNEXT if str(settings["backbone"]).startswith("convnext") else SLIM_RESNET
    return {**row.small, **backbone, "upside_down": has_no_direction(training)}
