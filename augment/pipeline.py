"""Runs a user's albumentations pipeline for one copy.

Each step has random numbers of its own, and those that move pixels never see them. So where the labels go is known
from the plan alone, and is the same on every computer.
"""

import json
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import cv2
import numpy as np

from mdata.augment.effects import random_stream
from mdata.augment.geometry import MAX_BOX_GROWTH
from mdata.augment.moves import find_mover
from mdata.augment.pipeline_file import COMPOSITIONS, Node, built, name_of
from mdata.augment.transforms import GeometricTransform
from mdata.augment.warp import Warp
from mdata.core.errors import MdataError
from mdata.core.images import Pixels
from mdata.core.objects import NO_OBJECTS, Floats
from mdata.core.sample import Sample

# isort: split
import albumentations as A

_FOLLOW_BOXES = (A.BBoxSafeRandomCrop, A.AtLeastOneBBoxRandomCrop, GeometricTransform)
_RECOLOURING = (A.InvertImg, A.Solarize, A.ChannelShuffle)  # they reverse contrast, and hide nothing
_TURNING = (A.Affine, A.Rotate, A.Perspective)


def plan_pipeline(text: str, source: Sample, seed: int) -> dict[str, Any]:
    """All that is needed to make the copy and to move labels into it, as plain JSON values."""
    steps = _chosen_steps(text, seed)
    plan: dict[str, Any] = {"text": text, "steps": [name_of(node) for node in steps], "boxes": [], "is_bare": []}
    if any(isinstance(built(node), _FOLLOW_BOXES) for node in steps):  # as they are now: later edits move no pixel
        targets = (source.objects or NO_OBJECTS).targets
        plan |= {"boxes": targets.boxes_xyxy.tolist(), "is_bare": [not outline for outline in targets.outlines]}
    blank = np.zeros((source.height, source.width, 3), np.uint8)
    return plan | {"warp": _run(plan, source, seed, blank, only_moves=True)[0].to_json()}


def run_pipeline(plan: Mapping[str, Any], source: Sample, seed: int, pixels: Pixels) -> tuple[Pixels, Pixels]:
    """The copy's pixels without the steps that could hide an object, and with them."""
    warp, clean, degraded = _run(plan, source, seed, pixels, only_moves=False)
    planned = Warp.from_json(plan["warp"])
    if warp.size != planned.size or not np.allclose(warp.matrix, planned.matrix, atol=1e-3):
        raise MdataError(
            f"A copy of {source.name} cannot be made as it was: the libraries now draw other random numbers. "
            "Run `mdata augment --clear`, and make new copies."
        )
    return clean, degraded


def check_boxes(plan: Mapping[str, Any], source: Sample) -> None:
    """Refuse a turn that would leave a box loose, where there is no outline to take a tight one from."""
    targets = (source.objects or NO_OBJECTS).targets
    bare = targets.boxes_xyxy[np.array([not outline for outline in targets.outlines], dtype=bool)]
    growth = Warp.from_json(plan["warp"]).box_growth(bare).max(initial=0)
    turning = [name for name in plan["steps"] if issubclass(getattr(A, name, object), _TURNING)]
    if turning and growth > MAX_BOX_GROWTH:
        raise MdataError(
            f"{' with '.join(dict.fromkeys(turning))} would make a box of {source.name} {growth:.0%} too large, as it "
            "has no outline. Use RandomRotate90, or mdata.augment.transforms.Rotate, which keeps boxes tight."
        )


def _run(
    plan: Mapping[str, Any], source: Sample, seed: int, pixels: Pixels, *, only_moves: bool
) -> tuple[Warp, Pixels, Pixels]:
    warp, clean, degraded = Warp.identity((source.width, source.height)), pixels, pixels
    for position, node in enumerate(_chosen_steps(plan["text"], seed)):
        mover = find_mover(type(built(node)))
        if only_moves and not mover:
            continue
        transform = deepcopy(built(node))
        _seed(transform, random_stream(seed, f"step {position}"))
        with _naming(name_of(node), source):
            data: dict[str, Any] = {"image": degraded}
            if mover:
                data = {"image": np.broadcast_to(np.uint8(0), degraded.shape), "bboxes": _boxes(plan, transform, warp)}
            params = transform.update_transform_params(transform.get_params(), data)
            params |= transform.get_params_dependent_on_data(params, data)
            result = np.ascontiguousarray(transform.apply(degraded, **params))
            if mover or isinstance(transform, _RECOLOURING):
                clean = result if clean is degraded else np.ascontiguousarray(transform.apply(clean, **params))
            degraded = result if result.shape[2:] == (3,) else np.dstack([result] * 3)
            for move, size in mover(transform, params, (result.shape[1], result.shape[0])) if mover else ():
                warp = warp.then(move, size)
    return warp, clean, degraded


def _boxes(plan: Mapping[str, Any], transform: Any, warp: Warp) -> Floats:
    """As albumentations has them, in shares of the frame. Only those with no outline hold back our own turns."""
    boxes = np.reshape(plan["boxes"], (-1, 4))
    if isinstance(transform, GeometricTransform):
        return warp.boxes(boxes[np.array(plan["is_bare"], dtype=bool)]) / (warp.size * 2)
    shares = (warp.boxes(boxes) / (warp.size * 2)).clip(0, 1)
    return shares[(shares[:, 2:] > shares[:, :2]).all(axis=1)]


def _seed(transform: Any, rng: np.random.Generator) -> None:
    """Not by `set_random_seed`, which gives all the steps of a composition the same numbers."""
    transform.set_random_state(rng, random.Random(int(rng.integers(2**62))))
    cv2.setRNGSeed(int(rng.integers(2**31)))  # this thread's, from which Gaussian noise is drawn


@contextmanager
def _naming(transform: str, source: Sample) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # those of albumentations and OpenCV share no base class
        raise MdataError(f"{transform} fails on {source.name}: {' '.join(str(error).split())[:300]}") from error


class _StandIn(A.NoOp):
    """Takes a step's place in a composition, and notes when that would have run it."""

    node: Node
    chosen: list[Node]

    def apply(self, img: Pixels, **params: Any) -> Pixels:
        self.chosen.append(self.node)
        return img


def _chosen_steps(text: str, seed: int) -> list[Node]:
    chosen: list[Node] = []

    def with_stand_ins(node: Node) -> Any:
        name = name_of(node)
        if name not in COMPOSITIONS:
            stand_in = _StandIn(p=built(node).p)
            stand_in.node, stand_in.chosen = node, chosen
            return stand_in
        arguments = {key: node[key] for key in COMPOSITIONS[name] if key in node}
        composition = getattr(A, name.removeprefix("Replay"))
        return composition(transforms=[with_stand_ins(child) for child in node["transforms"]], **arguments)

    try:
        root = with_stand_ins(json.loads(text))
        _seed(root, random_stream(seed, "steps"))
        root(image=np.zeros((1, 1, 3), np.uint8))
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise MdataError(f"A Compose, OneOf or SomeOf of the pipeline has a wrong `p` or `n`: {error}.") from error
    return chosen
