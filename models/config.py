"""What one model is built and trained with, and for how long."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

import msgspec

from mdata.core.errors import UsageError

STRIDES = (8, 16, 32)
FINE_STRIDES = (4, *STRIDES)
ANCHORS_PER_LEVEL = 3

Size = Literal["small", "paper"]
BackboneName = Literal[
    "convnext_atto", "convnext_pico", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152", "darknet53"
]
Count = Annotated[int, msgspec.Meta(ge=1, le=1 << 20)]
Blocks = Annotated[int, msgspec.Meta(ge=1, le=100)]
Side = Annotated[int, msgspec.Meta(ge=64, le=8192, multiple_of=STRIDES[-1])]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Positive = Annotated[float, msgspec.Meta(gt=0, le=1e6)]


@dataclass(frozen=True)
class Budget:
    """How long one model trains. Exactly one of the two is set."""

    steps: int | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class ModelConfig:
    """All that is needed to build a model again and to feed it. `catalog` has what each model changes."""

    model: str
    size: Size
    classes: tuple[str, ...]
    longest_side_px: Side  # images are shrunk to this, never enlarged
    tile_px: tuple[Side, Side]  # width, height; training sees pieces of this size, prediction whole images
    anchors_wh: Annotated[tuple[tuple[Positive, Positive], ...], msgspec.Meta(min_length=9, max_length=12)]
    max_objects: Count  # per image; follows the most crowded training image
    photo_side_px: Count  # the usual longest side of the training images
    seed: int = 0
    effects: tuple[str, ...] = ()  # of mdata.augment, applied on the fly
    upside_down: bool = False  # whether training may turn images over and on their side

    balance: bool = True  # whether rare classes and small families are drawn more often
    mosaic: Share = 0.0  # of the tiles: those that are made of four images
    scale_jitter: Annotated[float, msgspec.Meta(ge=0, le=2)] = 0.2  # the log of the most that an image is scaled by
    colour_jitter: Share = 0.0  # the strength of changes to contrast, saturation and tint

    backbone: BackboneName = "resnet18"
    depths: tuple[Blocks, Blocks, Blocks, Blocks] | None = None  # blocks in each stage of a ResNet; None for the usual
    pretrained: bool = True
    dense_links: bool = False  # YOLO's
    cascade: bool = True  # Mask R-CNN's proposals
    fine_level: bool = False  # the small RetinaNet's: also a level of stride 4, for small objects
    focal_alpha: Share = 0.75
    focal_gamma: Annotated[float, msgspec.Meta(ge=0, le=10)] = 2.0
    objectness_weight: Positive | None = None  # YOLO's; None follows gamma

    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    batch_size: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 4
    batch_parts: Count = 1  # a batch passes through in this many parts, to save memory
    learning_rate: Positive = 1.2e-3
    backbone_rate: Share = 0.4  # of the learning rate, for a pretrained backbone; SGD gives it all
    momentum: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.9  # for AdamW, its first beta
    weight_decay: Share = 0.05
    warm_up_steps: Count = 25
    drops: tuple[Share, ...] = ()  # shares of the run at which the rate falls to a tenth; none for an even decay

    @property
    def strides(self) -> tuple[int, ...]:
        """Of the levels that `anchors_wh` is for."""
        return FINE_STRIDES if self.fine_level else STRIDES

    def changed(self, settings: Mapping[str, Any]) -> ModelConfig:
        """With a user's settings, checked."""
        current = asdict(self)
        free = [name for name in current if name not in ("model", "size", "classes", "seed", "effects")]
        if unknown := [name for name in settings if name not in free]:
            raise UsageError(f"There is no setting {unknown[0]!r}. The settings are: {', '.join(free)}.")
        try:
            config = msgspec.convert(current | dict(settings), ModelConfig)
        except msgspec.ValidationError as error:
            raise UsageError(f"A setting is wrong: {str(error).replace('$.', '')}.") from error
        if config.batch_size % config.batch_parts:
            raise UsageError(f"A batch_size of {config.batch_size} has no {config.batch_parts} equal batch_parts.")
        return config
