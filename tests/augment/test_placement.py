import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mdata.augment.geometry import Placement
from mdata.core.geometry import box_areas, to_region
from mdata.core.objects import Objects, Shape

ROD = np.array([[100.0, 100, 300, 110]])
placements = st.builds(
    lambda size, *rest: Placement(*size, *rest),
    st.sampled_from([(320, 200), (201, 333)]),
    st.sampled_from([0, 90, 180, -90]) | st.floats(-180, 180),
    st.booleans(),
    st.booleans(),
)


def covered(outline, width, height):
    """The pixels whose centres lie inside."""
    return shapely.contains_xy(to_region(outline), *np.meshgrid(np.arange(width) + 0.5, np.arange(height) + 0.5))


@given(placements, st.integers(0, 1000))
def test_outlines_cover_their_pixels(placement, seed):
    rng, size = np.random.default_rng(seed), np.array([placement.width, placement.height])
    bearings = np.linspace(0, 2 * np.pi, 9, endpoint=False)
    ring = size * rng.uniform(0.25, 0.75, 2) + rng.uniform(18, 45, (9, 1)) * np.column_stack(
        [np.cos(bearings), np.sin(bearings)]
    )
    pixels = placement.pixels(covered((ring,), *size).astype(np.uint8) * 255) > 127
    (placed,) = placement.objects(Objects.of([Shape("rock", outline=(ring,))]))
    labelled = covered(placed.outline, *placement.size)
    assert (pixels & labelled).sum() / (pixels | labelled).sum() >= (0.96 if placement.turn_deg % 90 else 0.9999)
    assert placed.box_xyxy == pytest.approx(to_region(placed.outline).bounds)
    assert min(placed.box_xyxy) >= 0 and np.less_equal(placed.box_xyxy[2:], placement.size).all()


def test_gaps_are_black_and_what_leaves_the_frame_is_dropped_or_ignored():
    placement = Placement(300, 100, 40)
    assert placement.pixels(np.full((100, 300, 3), 200, np.uint8))[0, -1].tolist() == [0, 0, 0]
    strips = [np.array([(x0, 45.0), (x1, 45), (x1, 55), (x0, 55)]) for x0, x1 in ((140, 160), (220, 300), (280, 300))]
    placed = placement.objects(Objects.of([Shape(str(n), outline=(strip,)) for n, strip in enumerate(strips)]))
    assert [(shape.label, shape.ignore) for shape in placed] == [("0", False), ("1", True)]


@given(st.floats(0.001, 1), st.integers(0, 100))
def test_bare_boxes_get_only_turns_that_keep_them_tight(severity, seed):
    placement = Placement.draw(400, 300, {"rotate": severity, "mirror": 0.5}, ROD, np.random.default_rng(seed))
    placed = placement.objects(Objects.of([Shape("rod", ROD[0])]))
    assert placement.turn_deg != 0
    assert box_areas(placed.boxes_xyxy)[0] <= 1.1001 * 2000 and not placed.ignore[0]


def test_a_box_added_to_a_freely_turned_copy_is_no_target():
    assert Placement(400, 300, 45).objects(Objects.of([Shape("rod", ROD[0])])).ignore.tolist() == [True]


def test_severity_zero_is_no_geometry():
    severities = {"rotate": 0, "mirror": 0, "flip": 0}
    assert Placement.draw(40, 30, severities, ROD, np.random.default_rng(0)) == Placement(40, 30)
