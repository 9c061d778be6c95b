"""Objects as BSON values, for snapshots, predictions and suspects."""

from typing import Any

import numpy as np

from mdata.core.objects import NO_ATTRIBUTES, Objects, from_steps, split_outlines, to_steps


def encode_objects(objects: Objects) -> dict[str, Any]:
    """Columns as BSON values, with coordinates as little-endian int32 steps."""
    outlined = any(objects.outlines)
    return {
        "labels": objects.labels,
        "ids": objects.ids,
        "boxes": to_steps(objects.boxes_xyxy).tobytes(),
        "points": to_steps(objects.points()).tobytes() if outlined else b"",
        "rings": objects.ring_lengths() if outlined else None,
        "ignore": objects.ignore.tobytes(),
        "scores": [None if score != score else score for score in objects.scores.tolist()],
        "attributes": [sorted(attributes.items()) for attributes in objects.attributes]
        if any(objects.attributes)
        else None,
    }


def decode_objects(stored: dict[str, Any]) -> Objects:
    count, rings, attributes = len(stored["labels"]), stored["rings"], stored["attributes"]
    return Objects(
        tuple(stored["labels"]),
        from_steps(stored["boxes"]).reshape(-1, 4),
        split_outlines(from_steps(stored["points"]).reshape(-1, 2), rings) if rings else ((),) * count,
        np.frombuffer(stored["ignore"], bool),
        np.array(stored["scores"], dtype=float),
        tuple(stored["ids"]),
        tuple(map(dict, attributes)) if attributes else (NO_ATTRIBUTES,) * count,
    )
