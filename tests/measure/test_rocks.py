from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from making import sample
from mdata.core.objects import Objects, Shape
from mdata.measure.curves import FITTED_SHARES, RosinRammler, Swebrec, intervals, sizes_passed
from mdata.measure.rocks import Method, Survey
from mdata.measure.scale import Scale, pixels_per_mm
from mdata.measure.shapes import Shapes

BALLS = Method(Scale(marker_diameter_mm=200))


def ellipse(centre, width, length, bearing=0.0):
    turns = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    points = (length * np.cos(turns) + 1j * width * np.sin(turns)) / 2 * np.exp(1j * bearing)
    return (np.column_stack([points.real, points.imag]) + centre,)


def pile(seed, size=(2000, 1500)):
    """Bodies on a slope, through a pinhole: each is as large in the picture as its distance makes it.

    Returns the photo, and the true width and area of each rock.
    """
    rng, shapes, truth = np.random.default_rng(seed), [], []

    def seen(label, across_mm, up_mm, width_mm, length_mm):
        depth_mm = 9000 + 0.8 * up_mm
        centre = np.array(size) / 2 + 2400 * np.array([across_mm, -0.6 * up_mm]) / depth_mm
        shapes.append(
            Shape(label, outline=ellipse(centre, *2400 * np.array([width_mm, length_mm]) / depth_mm, rng.random()))
        )

    seen("marker", 300, -2400, 200, 200), seen("marker", -500, 4500, 200, 200)
    for width_mm in 40 + 200 * rng.weibull(1.5, 150):
        seen(
            "rock",
            rng.uniform(-1800, 1800),
            rng.uniform(-2200, 5000),
            width_mm,
            length_mm := width_mm * rng.uniform(1, 1.5),
        )
        truth.append((width_mm, width_mm * length_mm))
    return sample(f"{seed}.jpg", shapes, size), truth


def mapped(photo, factors, size):
    shift = np.where(np.array(factors) < 0, size, 0)
    shapes = [s._replace(outline=tuple(ring * factors + shift for ring in s.outline)) for s in photo.objects]
    return replace(photo, width=size[0], height=size[1], objects=Objects.of(shapes))


def figures(photos, method=BALLS):
    return Survey(photos, method).figures("all", range(len(photos)))


def test_known_sizes_under_perspective_come_back_and_survive_mirroring_and_resizing():
    photos, truths = zip(*map(pile, range(6)), strict=True)
    widths, areas = np.concatenate(truths).T
    survey, found = Survey(photos, BALLS), figures(photos)
    assert survey.sizes_mm == pytest.approx(widths, rel=0.005)
    # These piles have no rock near the frame, so the weights that make up for cut rocks are taken out again.
    assert sizes_passed(survey.sizes_mm, survey.areas_mm2, [0.5, 0.8]) == pytest.approx(
        sizes_passed(widths, areas, [0.5, 0.8]), rel=0.02
    )
    for factors, size in [((-1, 1), (2000, 1500)), ((1, -1), (2000, 1500)), ((0.25, 0.25), (500, 375))]:
        other = figures([mapped(photo, factors, size) for photo in photos])
        assert (other.d50_mm, other.d80_mm) == pytest.approx((found.d50_mm, found.d80_mm), rel=1e-5)


def test_a_pile_that_runs_out_of_the_frame_gives_its_d50_and_d80_within_two_percent():
    rng, photos, size = np.random.default_rng(0), [], np.array([1000, 750])
    widths_mm = 40 + 200 * rng.weibull(1.5, (150, 200))
    for number, widths in enumerate(widths_mm):
        centres = np.vstack([[(500, 100), (500, 650)], rng.uniform(0, size, (len(widths), 2))])
        pixels = np.array([200, 200, *widths]) * (0.15 + 0.15 * centres[:, 1] / size[1])
        labels = ["marker"] * 2 + ["rock"] * len(widths)
        outlines = [(ellipse(centre, px, px)[0].clip(0, size),) for centre, px in zip(centres, pixels, strict=True)]
        photos.append(
            sample(str(number), [Shape(n, outline=o) for n, o in zip(labels, outlines, strict=True)], tuple(size))
        )
    found, truth = figures(photos), sizes_passed(widths_mm.ravel(), widths_mm.ravel() ** 2, [0.5, 0.8])
    assert found.cut > 0.05 * found.rocks
    assert (found.d50_mm, found.d80_mm) == pytest.approx(truth, rel=0.02)
    assert found.intervals_mm["d50"][0] < found.d50_mm < found.intervals_mm["d50"][1]


def test_the_fits_give_the_check_values():
    rosin_rammler = RosinRammler.fit(RosinRammler(200, 1.5).size_mm(FITTED_SHARES))
    assert rosin_rammler.size_mm(np.array([0.1, 0.8])) == pytest.approx([57.0, 350.7], abs=0.05)
    swebrec = Swebrec.fit(Swebrec(1000, 200, 2).size_mm(FITTED_SHARES))
    assert (swebrec.xmax_mm, swebrec.x50_mm, swebrec.b) == pytest.approx((1000, 200, 2), rel=0.002)
    assert swebrec.size_mm(0.8) == pytest.approx(447.2, abs=0.1)


def test_the_interval_holds_the_truth_about_19_times_in_20():
    rng, hits = np.random.default_rng(0), 0
    for _ in range(200):
        ((low, high),) = intervals(rng.exponential(size=80), np.ones(80), np.zeros(80, int), [0.5])
        hits += low < np.log(2) < high
    assert 178 <= hits <= 198


@given(st.integers(0, 10**6))
def test_feret_widths_are_those_of_turning_the_shape(seed):
    ring = np.random.default_rng(seed).uniform(100, 300, (7, 2))
    shapes, turns = Shapes.of(Objects.of([Shape("rock", outline=(ring,))]), (500, 500)), np.linspace(0, np.pi, 20_000)
    spans = np.ptp(ring @ [np.cos(turns), np.sin(turns)], axis=0)
    assert (shapes.widths_px[0], shapes.lengths_px[0]) == pytest.approx((spans.min(), spans.max()), abs=0.05)


@pytest.mark.parametrize("axes", [[0, 1], [1, 0]])
def test_it_is_pixels_per_mm_that_is_linear_in_the_row_or_on_its_side_the_column(axes):
    rocks, markers = np.array([(0.9, 0.5), (0.5, -0.9)]), np.array([(0.4, 0.1), (0.6, 0.9)])
    scales = pixels_per_mm(rocks[:, axes], markers[:, axes], np.array([1.0, 2]))
    assert scales[0] == pytest.approx(1.5) and np.isnan(scales[1])


def test_oversize_bins_and_a_photo_without_a_marker():
    square = shapely.get_coordinates(shapely.box(10, 10, 20, 20))[:4]
    rocks = [Shape("rock", outline=ellipse((500, 500), side, side)) for side in (10, 40, 70)]
    cut = Shape("rock", outline=(ellipse((0, 500), 200, 200)[0].clip(0),))
    photos = [
        sample("a", [Shape("marker", outline=(square,)), *rocks, cut], (1000, 1000)),
        sample("b", rocks, (1000, 1000)),
    ]
    found = figures(
        photos, Method(Scale(marker_area_mm2=10_000), weighting="count", oversize_mm=600, bin_limits_mm=(300, 600))
    )
    assert (found.photos, found.rocks, found.cut, found.oversize_count) == (1, 4, 1, 2)
    assert found.bins == {"srock": 2, "mrock": 1, "nrock": 1}
    assert (found.oversize_share, found.largest_mm) == pytest.approx((0.35, 2000), rel=0.02)
    assert figures(photos[1:]).d50_mm is None


@pytest.mark.parametrize(("row", "photos"), [(48, 1), (5, 0)])
def test_a_ball_that_the_frame_only_grazes_still_gives_the_scale(row, photos):
    ball = Shape("marker", outline=(ellipse((500, row), 100, 100)[0].clip(0),))
    found = figures([sample("a", [ball, Shape("rock", outline=ellipse((500, 500), 50, 50))], (1000, 1000))])
    assert (found.photos, found.d50_mm) == (photos, pytest.approx(100, rel=0.01) if photos else None)


def test_a_rock_that_is_labelled_as_a_marker_does_not_spoil_the_scale():
    photo, _ = pile(0)
    false = Shape("marker", outline=ellipse((900, 750), 150, 150))
    mislabelled = replace(photo, objects=Objects.of([*photo.objects, false]))
    assert figures([photo, mislabelled]) == figures([photo])
