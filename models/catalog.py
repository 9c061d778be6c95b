"""The table of detectors."""

from collections.abc import Sequence

from mdata.core.errors import MdataError
from mdata.core.sample import Sample
from mdata.models.mask_rcnn import MaskRcnn
from mdata.models.yolo import Yolo

MODELS: dict[str, type[MaskRcnn] | type[Yolo]] = {"mask-rcnn": MaskRcnn, "yolov3-focal": Yolo}


def choose_model(requested: str | None, samples: Sequence[Sample]) -> str:
    """The requested model if the labels allow it; else `mask-rcnn` where most objects have outlines."""
    outlined = [bool(outline) for sample in samples if sample.objects for outline in sample.objects.targets.outlines]
    if requested is None:
        return "mask-rcnn" if 2 * sum(outlined) > len(outlined) else "yolov3-focal"
    if MODELS[requested].draws_outlines and not any(outlined):
        raise MdataError(f"{requested} learns outlines, and these labels are boxes. Use `--model yolov3-focal`.")
    return requested
