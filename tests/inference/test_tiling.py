import cv2
import numpy as np
import pytest

from mdata.inference.network import Card, Detections
from mdata.inference.tiling import Predictor


class BrightPatches:
    """A detector whose answers are known."""

    card = Card("patches", ("rock",), 0.5, longest_side_px=128, photo_side_px=128)

    def __init__(self, outlines):
        self.outlines = outlines

    def detect(self, pixels):
        assert max(pixels.shape) <= 128
        stats = cv2.connectedComponentsWithStats(np.ascontiguousarray(pixels[..., 0]))[2][1:]
        boxes = np.column_stack([stats[:, :2], stats[:, :2] + stats[:, 2:4]]).astype(np.float32)
        masks = np.ones((len(boxes), 8, 8), np.float32) if self.outlines else None
        return Detections(boxes, np.zeros(len(boxes), int), np.full(len(boxes), 0.9), masks)


@pytest.mark.parametrize("outlines", [False, True])
def test_each_object_is_found_once_and_whole_wherever_the_seams_fall(outlines):
    boxes = [(x, y, x + 22, y + 17) for x in range(0, 580, 41) for y in range(0, 200, 37)] + [(30, 250, 420, 390)]
    pixels = np.zeros((400, 610, 3), np.uint8)
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = 255
    found = Predictor(BrightPatches(outlines), 610)(pixels, 610, 400)
    assert sorted(map(tuple, found.boxes_xyxy.round())) == sorted(boxes)
    assert all(found.outlines) == outlines
    assert len(Predictor(BrightPatches(outlines), 610)(0 * pixels, 610, 400)) == 0


def test_only_a_photo_of_an_unusual_size_is_tried_as_two_views():
    predictor = Predictor(BrightPatches(False))
    assert [predictor.sides_for(side, 50) for side in (64, 128, 256, 300)] == [(128, 64), (128,), (128,), (128, 300)]
    assert Predictor(predictor.network, 128).sides_for(900, 600) == (128,)
