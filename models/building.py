"""Builds a detector, new or from a file of weights, and writes such a file."""

import pickle
import re
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from mdata.core.errors import MdataError
from mdata.models.catalog import CONVNEXT, MODELS, SLIM_RESNET, Settings
from mdata.models.config import ModelConfig
from mdata.models.device import best_device
from mdata.models.networks.backbone import Backbone, State
from mdata.models.networks.detector import Detector

_BACKBONE, _COCO_CLASSES = "backbone.body.", 91
_COCO_NAMES = {  # torchvision's for the parts of its RetinaNet, as patterns, and ours
    r"backbone\.fpn": "neck",
    r"head\.classification_head\.conv\.(\d+)": r"class_tower.\1",
    r"head\.regression_head\.conv\.(\d+)": r"box_tower.\1",
    r"head\.classification_head\.cls_logits": "class_tower.8",
    r"head\.regression_head\.bbox_reg": "box_tower.8",
}


def build(config: ModelConfig, weights: Path | None = None) -> Detector:
    """`weights` holds a backbone of timm's, a model of ours, or torchvision's COCO RetinaNet."""
    torch.manual_seed(config.seed)
    state = _read(weights) if weights else {}
    try:
        if any(name.startswith("backbone.stages.") for name in state):
            model = _from_ours(config, state)
        elif f"{_BACKBONE}conv1.weight" in state:
            model = _from_coco(config, state)
        else:
            model = MODELS[config.model].network(config, Backbone(config, state if weights else None))
    except (RuntimeError, KeyError) as error:
        raise MdataError(
            f"{weights} does not fit {config.model} ({config.size}), whose backbone is {config.backbone}."
        ) from error
    return model.to(best_device().device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def encode_model(model: Detector, seen: Iterable[str]) -> bytes:
    """A file that holds its parameters config, and the content hashes of the images that the model has `seen`."""
    notes = {"config": msgspec.json.encode(asdict(model.config)).decode(), "seen": " ".join(sorted(seen))}
    return save({name: tensor.contiguous() for name, tensor in model.state_dict().items()}, notes)


def load_model(file: Path) -> Detector:
    if "config" not in (notes := _notes(file)):
        raise MdataError(f"{file} is not an mdata model.")
    return build(msgspec.json.decode(notes["config"], type=ModelConfig), file).eval()


def settings_for(file: Path, model: str) -> Settings:
    """Those that a small `model` needs to start from this file."""
    if file.suffix == ".safetensors" and "config" in (notes := _notes(file)):
        config = msgspec.json.decode(notes["config"], type=ModelConfig)
        levels = {"fine_level": config.fine_level} if config.model == model else {}
        return {"backbone": config.backbone, "depths": config.depths, **levels}
    return CONVNEXT if "stem.0.weight" in _read(file) else SLIM_RESNET


def seen_by(file: Path) -> set[str]:
    """Nothing for weights that are not ours."""
    return set(_notes(file).get("seen", "").split()) if file.suffix == ".safetensors" else set()


def _notes(file: Path) -> dict[str, str]:
    try:
        with safe_open(file, "pt") as opened:
            return opened.metadata() or {}
    except SafetensorError as error:
        raise _damaged(file) from error


def _read(file: Path) -> State:
    try:
        state = load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise _damaged(file) from error
    if not isinstance(state, dict):
        raise _damaged(file)
    return state


def _damaged(file: Path) -> MdataError:
    return MdataError(f"{file} is damaged, or is not a weights file. Fetch or copy it again.")


def _from_ours(config: ModelConfig, state: State) -> Detector:
    """The backbone must be the same. Of the rest, what has another shape, as with other classes, starts anew."""
    model = MODELS[config.model].network(config, Backbone(config))
    parameters = model.state_dict()
    fitting = {
        name: tensor for name, tensor in state.items() if name in parameters and tensor.shape == parameters[name].shape
    }
    if any(name.startswith("backbone.") and name not in fitting for name in parameters):
        raise RuntimeError("another backbone")
    model.load_state_dict(fitting, strict=False)
    return model


def _from_coco(config: ModelConfig, state: State) -> Detector:
    """A class named `person` keeps COCO's output for people; other classes start anew."""
    body = {name.removeprefix(_BACKBONE): tensor for name, tensor in state.items() if name.startswith(_BACKBONE)}
    model = MODELS[config.model].network(config, Backbone(replace(config, pretrained=True), body))
    parameters = model.state_dict()
    for name, tensor in state.items():
        if name.startswith(_BACKBONE):
            continue
        name = re.sub(r"(_blocks\.\d)\.(weight|bias)", r"\1.0.\2", name)  # the published file has the older names
        name = re.sub(r"conv\.(\d)\.0\.", lambda match: f"conv.{2 * int(match[1])}.", name)
        for theirs, ours in _COCO_NAMES.items():
            name = re.sub(theirs, ours, name)
        if not name.startswith("class_tower.8"):
            parameters[name].copy_(tensor)
        elif "person" in config.classes:
            people = tensor.unflatten(0, (-1, _COCO_CLASSES))[:, 1]
            parameters[name].unflatten(0, (-1, len(config.classes)))[:, config.classes.index("person")] = people
    return model
