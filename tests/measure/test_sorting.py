import cv2
import numpy as np
import pytest

from making import texture
from mdata.core.objects import outline_box
from mdata.demo.muck_pile import draw_pile
from mdata.measure.sorting import sort_outlines


def polygon(x, y, radius, corners):
    turns = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    return (np.column_stack([x + radius * np.cos(turns), y + radius * np.sin(turns)]),)


def test_balls_are_told_from_round_stones_and_shadows_are_dropped():
    pixels = texture(0, 800, 200)
    bodies = {
        "orange ball": (polygon(60, 100, 30, 40), (240, 120, 20)),
        "white ball": (polygon(160, 100, 30, 40), (250, 250, 250)),
        "half-hidden ball": ((polygon(260, 100, 30, 40)[0].clip(max=(800, 108)),), (30, 60, 220)),
        "ball that has no outline": (polygon(360, 100, 30, 40), (220, 30, 30)),
        "round stone": (polygon(460, 100, 30, 40), (135, 120, 105)),
        "pale stone": (polygon(560, 100, 30, 5), (235, 230, 220)),
        "shadow": (polygon(660, 100, 30, 5), (18, 16, 15)),
    }
    for (ring,), colour in bodies.values():
        cv2.fillPoly(pixels, [(ring - 0.5).round().astype(np.int32)], colour)
    outlines = [(2 * ring,) for name, ((ring,), _) in bodies.items() if name != "ball that has no outline"]
    rocks, balls = sort_outlines(pixels, [*outlines, polygon(110, 190, 12, 6)], 1600, 400)  # the last is a highlight
    edges = sorted(outline_box(ball)[::2] for ball in balls)
    assert np.array(edges) == pytest.approx(np.add([[60, 180]], [[0], [200], [400], [600]]), abs=1.5)
    assert [round(outline_box(rock)[2]) for rock in rocks] == [980, 1180]


@pytest.mark.parametrize("seed", range(3))
def test_the_shaded_balls_of_a_synthetic_pile_are_found(seed):
    pixels, objects = draw_pile(np.random.default_rng(seed), 640, 480)
    rocks, balls = sort_outlines(pixels, objects.outlines, 640, 480)
    found = np.array(sorted(map(outline_box, balls), key=lambda box: box[1]))
    assert found == pytest.approx(objects.boxes_xyxy[:2], abs=1.5)
    assert len(rocks) >= 0.95 * (len(objects) - 2)
