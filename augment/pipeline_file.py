"""Reads what `albumentations.save` wrote, and refuses each transform under which labels would not be exact.

A file only chooses among the classes of albumentations and mdata, and gives them numbers and words.
"""

import json
import warnings
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from mdata.augment import transforms
from mdata.augment.moves import find_mover
from mdata.core.errors import MdataError

# isort: split
import albumentations as A
from albumentations.core.serialization import SERIALIZABLE_REGISTRY, shorten_class_name

Node = dict[str, Any]  # a transform's class and arguments, as they are saved

CLASS_KEY = "__class_fullname__"
# Those that choose among other transforms, with the arguments that bear on the choice.
COMPOSITIONS = {
    **dict.fromkeys(["Compose", "ReplayCompose", "Sequential", "OneOf", "OneOrOther"], ("p",)),
    **dict.fromkeys(["SomeOf", "RandomOrder"], ("p", "n", "replace")),
}
_IN_PLACE = ("NoOp", "PixelDropout", "CoarseDropout", "GridDropout", "Erasing", "XYMasking")  # besides the image-only
_REFUSED = {
    "makes a network's input, and a copy is an 8-bit picture": "Normalize ToFloat FromFloat ToTensorV2 ToTensor3D",
    "needs other pictures, masks or files": "HistogramMatching FDA PixelDistributionAdaptation TextImage Mosaic "
    "OverlayElements CropNonEmptyMaskIfExists RandomCropNearBBox MaskDropout ConstrainedCoarseDropout",
    "smears objects far beyond their labels": "ZoomBlur",
    "is a Python function, which a file cannot hold": "Lambda",
}
_MAX_SIDE_PX = 20_000


def read_pipeline(file: Path) -> str:
    """The checked pipeline as JSON text, which is equal for equal pipelines."""
    data = file.read_bytes()
    try:
        saved = json.loads(data) if data.lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"{") else yaml.safe_load(data)
        root = _cleaned(saved["transform"])
        text = json.dumps(root, sort_keys=True, allow_nan=False)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError, yaml.YAMLError) as error:
        raise MdataError(f"{file} is not a pipeline that `albumentations.save` wrote, in JSON or YAML.") from error
    if not (nodes := list(leaves(root))):
        raise MdataError(f"{file} has no transform.")
    if refusals := [f"{name_of(node)} {why}." for node in nodes if (why := _refusal(node))]:
        raise MdataError("\n  ".join([f"{file} cannot be used. Change or remove these:", *dict.fromkeys(refusals)]))
    return text


def name_of(node: Node) -> str:
    return str(node[CLASS_KEY])


def leaves(node: Node) -> Iterator[Node]:
    if name_of(node) in COMPOSITIONS:
        for child in node["transforms"]:
            yield from leaves(child)
    else:
        yield node


def built(node: Node) -> Any:
    """Shared by all callers, who must copy it before they use it."""
    return _built(json.dumps(node))


@lru_cache(maxsize=1024)
def _built(text: str) -> Any:
    arguments = json.loads(text)
    transform_class = SERIALIZABLE_REGISTRY[arguments.pop(CLASS_KEY)]
    with warnings.catch_warnings(action="ignore"):  # advice to programmers, and unknown arguments, which we refuse
        return transform_class(**arguments)


def _cleaned(node: Node) -> Node:
    """Without what a composition says of labels and seeds, as those are mdata's to keep."""
    node = {key: value for key, value in node.items() if key != "id"}
    node[CLASS_KEY] = shorten_class_name(node[CLASS_KEY])
    if node.pop("always_apply", False):  # of albumentations 1
        node["p"] = 1.0
    if name_of(node) not in COMPOSITIONS:
        return node
    kept = {key: node[key] for key in (CLASS_KEY, *COMPOSITIONS[name_of(node)]) if key in node}
    return kept | {"transforms": [_cleaned(child) for child in node["transforms"]]}


def _refusal(node: Node) -> str | None:
    name = name_of(node)
    if why := next((why for why, names in _REFUSED.items() if name in names.split()), None):
        return why
    transform_class = SERIALIZABLE_REGISTRY.get(name)
    if (name not in vars(A) and not name.startswith(f"{transforms.__name__}.")) or transform_class is None:
        return f"is not a transform of albumentations {A.__version__} or of mdata"
    moves = find_mover(transform_class) is not None
    if not (moves or name in _IN_PLACE or issubclass(transform_class, A.ImageOnlyTransform)):
        return "bends or rearranges the picture, so that labels could not follow exactly"
    try:
        transform = built(node)
    except (ValueError, TypeError, MdataError) as error:
        return f"has wrong arguments: {' '.join(str(error).split())[:300]}"
    if unknown := node.keys() - {CLASS_KEY, *transform.get_transform_init_args_names()}:
        return f"has no argument {min(unknown)!r} in albumentations {A.__version__}"
    return _refusal_of_move(transform, node) if moves else None


def _refusal_of_move(transform: Any, node: Node) -> str | None:
    leaves_gaps = getattr(transform, "pad_if_needed", True) and not getattr(transform, "crop_border", False)
    if leaves_gaps and getattr(transform, "border_mode", cv2.BORDER_CONSTANT) != cv2.BORDER_CONSTANT:
        return "fills its gaps with parts of the picture, whose objects would have no labels; it needs border_mode 0"
    numbers = (number for value in node.values() for number in np.ravel(np.array(value, dtype=object)))
    if any(isinstance(number, int | float) and abs(number) > _MAX_SIDE_PX for number in numbers):
        return f"has a size above {_MAX_SIDE_PX:,} pixels"
    return None
