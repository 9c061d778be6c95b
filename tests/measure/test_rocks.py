import re
from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from making import sample, write_text
from mdata.core.errors import MdataError
from mdata.core.geometry import box_ring
from mdata.core.objects import Objects, Shape
from mdata.measure import wording
from mdata.measure.curves import FITTED_SHARES, RosinRammler, Swebrec, intervals, sizes_passed
from mdata.measure.figures import calibrate, figures_of
from mdata.measure.rocks import Method, Survey
from mdata.measure.scale import Scale, read_far
from mdata.measure.shapes import Shapes
from mdata.measure.sieving import Sieving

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
    return figures_of(Survey(photos, method), "all", range(len(photos)))


def test_known_sizes_under_perspective_come_back_and_survive_mirroring_and_resizing():
    photos, truths = zip(*map(pile, range(6)), strict=True)
    widths, areas = np.concatenate(truths).T
    survey, found = Survey(photos, BALLS), figures(photos)
    assert survey.sizes_mm == pytest.approx(widths, rel=0.005)
    # These piles have no rock near the frame, so the weights that make up for cut rocks are taken out again.
    assert sizes_passed(survey.sizes_mm, survey.areas_mm2, [0.5, 0.8]) == pytest.approx(
        sizes_passed(widths, areas, [0.5, 0.8]), rel=0.02
    )
    for factors, far in [((-1, 1), "top"), ((1, -1), "bottom"), ((0.25, 0.25), "top")]:
        size = tuple(np.abs(factors) * (2000, 1500))
        other = figures([mapped(photo, factors, size) for photo in photos], Method(Scale(200, far=far)))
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


def test_the_interval_of_five_unlike_photos_is_wide_enough():
    rng, photos, hits = np.random.default_rng(0), np.repeat(np.arange(5), 40), 0
    for _ in range(300):
        sizes = np.exp(rng.normal(0, 0.3, 5)[photos] + rng.normal(0, 0.5, len(photos)))
        ((low, high),) = intervals(sizes, np.ones(len(photos)), photos, [0.5])
        hits += low < 1 < high
    assert 270 <= hits <= 297


@given(st.integers(0, 10**6))
def test_feret_widths_are_those_of_turning_the_shape(seed):
    ring = np.random.default_rng(seed).uniform(100, 300, (7, 2))
    shapes, turns = Shapes.of(Objects.of([Shape("rock", outline=(ring,))]), (500, 500)), np.linspace(0, np.pi, 20_000)
    spans = np.ptp(ring @ [np.cos(turns), np.sin(turns)], axis=0)
    assert (shapes.widths_px[0], shapes.lengths_px[0]) == pytest.approx((spans.min(), spans.max()), abs=0.05)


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
    # By count: 1.16 for the whole one and 1 for the cut one, of 1.02 + 1.08 + 1.16 + 1.
    assert (found.oversize_share, found.largest_mm) == pytest.approx((2.16 / 4.26, 2000), rel=0.02)
    assert figures(photos[1:]).d50_mm is None


@pytest.mark.parametrize(("row", "photos"), [(48, 1), (5, 0)])
def test_a_ball_that_the_frame_only_grazes_still_gives_the_scale(row, photos):
    ball = Shape("marker", outline=(ellipse((500, row), 100, 100)[0].clip(0),))
    found = figures([sample("a", [ball, Shape("rock", outline=ellipse((500, 500), 50, 50))], (1000, 1000))])
    assert (found.photos, found.d50_mm) == (photos, pytest.approx(100, rel=0.01) if photos else None)


def test_a_rock_that_is_labelled_as_a_marker_does_not_change_the_scale():
    photo, _ = pile(0)
    false = Shape("marker", outline=ellipse((900, 750), 150, 150))
    mislabelled = replace(photo, objects=Objects.of([*photo.objects, false]))
    assert figures([photo, mislabelled]) == figures([photo])


SIZE = (2000, 1500)


def ball(x, y, mm=200, label="marker", stretch=1):
    """Pixels per mm grow from 0.15 at the top to 0.45 at the bottom."""
    side = mm * (0.15 + 0.3 * y / 1500)
    return Shape(label, outline=(ellipse((x, y), side, stretch * side)[0].clip(0, SIZE),))


def slope(*markers, seed=0):
    rng = np.random.default_rng(seed)
    widths_mm = 40 + 300 * rng.weibull(1.5, 150)
    rocks = [ball(*rng.uniform((250, 120), (1750, 1250)), mm, "rock") for mm in widths_mm]
    return sample("slope.jpg", [*markers, *rocks], SIZE), widths_mm


def refusal(*markers, scale=BALLS.scale):
    return Survey([slope(*markers)[0]], Method(scale)).scales[0].refusal


def test_balls_that_lie_far_apart_sideways_still_give_the_scale_of_each_row():
    photo, widths_mm = slope(ball(150, 950), ball(1850, 1340))
    assert Survey([photo], BALLS).sizes_mm == pytest.approx(widths_mm, rel=0.005)


def test_a_photo_on_its_side_needs_to_be_told_so():
    photo, widths_mm = slope(ball(1000, 200), ball(1020, 1300))
    turned = [shape._replace(outline=(shape.outline[0][:, ::-1],)) for shape in photo.objects]
    photo = sample("turned.jpg", turned, SIZE[::-1])
    assert '--far "turned.jpg=left"' in Survey([photo], BALLS).scales[0].refusal
    assert Survey([photo], Method(Scale(200, far="left"))).sizes_mm == pytest.approx(widths_mm, rel=0.005)
    far, far_of_photos = read_far(["Turned.JPG=left"])
    assert far is None
    method = Method(Scale(200, far_of_photos=far_of_photos))
    upright = slope(ball(1000, 200), ball(1020, 1300))[0]
    assert Survey([upright, photo], method).sizes_mm == pytest.approx(np.tile(widths_mm, 2), rel=0.005)
    with pytest.raises(MdataError, match="0 photos have that name"):
        Survey([upright], method)


def test_any_placing_of_two_or_three_balls_gives_the_sizes_or_a_refusal():
    rng, (rocks, widths_mm), sized = np.random.default_rng(0), slope(), 0
    weights = Shapes.of(rocks.objects, SIZE).weights * widths_mm**2
    truth = sizes_passed(widths_mm, weights, [0.5, 0.8])
    for _ in range(150):
        places = rng.uniform(0, SIZE, (rng.integers(2, 4), 2))
        balls = [ball(x, y, rng.uniform(199, 201)) for x, y in places]  # as true as a drawn outline
        survey = Survey([replace(rocks, objects=Objects.of([*balls, *rocks.objects]))], BALLS)
        if survey.scales[0].refusal is None:
            found = figures_of(survey, "", [0])
            assert (found.d50_mm, found.d80_mm) == pytest.approx(truth, rel=0.03)
            sized += 1
    assert sized > 90


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (ball(900, 300, 120, "marker", stretch=1.4), "another is not"),
        (ball(900, 500, 60), "horizon"),
        (ball(900, 300, 100), "put a third"),
        (ball(900, 200, 700), "looks smaller"),
        (ball(200, 1290), "same distance"),
        (Shape("marker", (0, 0, 14, 14)), "the frame cuts"),
    ],
)
def test_a_second_marker_that_cannot_be_trusted_is_a_refusal_with_its_cause(second, cause):
    assert cause in refusal(ball(1000, 1300), second)


def test_no_false_second_marker_of_any_size_or_place_doubles_d80():
    rocks, near, ratios = slope()[0], ball(1000, 1300), []

    def d80_mm(second):
        return figures([replace(rocks, objects=Objects.of([near, second, *rocks.objects]))]).d80_mm or 0

    true_mm = d80_mm(ball(900, 200))
    for y in range(100, 1500, 150):
        ratios += [d80_mm(ball(500, y, mm)) / true_mm for mm in (40, 80, 110, 140, 170, 230, 300)]
    assert 1 < max(ratios) < 1.6


def even_slope(*markers):
    rng = np.random.default_rng(0)
    rocks = [ball(*rng.uniform((250, 120), (1750, 1250)), mm, "rock") for mm in rng.lognormal(5, 0.5, 300)]
    return sample("slope.jpg", [*markers, *rocks], SIZE)


def test_the_rocks_expose_a_round_false_marker_unless_the_user_confirms_it():
    assert Survey([even_slope(ball(1000, 1300), ball(900, 200))], BALLS).has_scale.all()
    photo = even_slope(ball(1000, 1300), ball(900, 200, 120))
    assert '--far "slope.jpg=top"' in Survey([photo], BALLS).scales[0].refusal
    assert Survey([photo], Method(Scale(200, far_of_photos=(("slope.jpg", "top"),)))).has_scale.all()


def test_the_rocks_expose_a_photo_on_its_side_whose_balls_lie_on_a_diagonal():
    photo = even_slope(ball(600, 400), ball(1300, 1200))
    turned = [shape._replace(outline=(shape.outline[0][:, ::-1],)) for shape in photo.objects]
    refusal = Survey([sample("turned.jpg", turned, SIZE[::-1])], BALLS).scales[0].refusal
    assert '--far "turned.jpg=left"' in refusal and "If it is upright" in refusal


def test_a_third_marker_confirms_a_steep_perspective():
    assert refusal(ball(1000, 1300), ball(900, 300, 100), ball(900, 800, 166)) is None


def test_markers_that_are_hidden_doubled_or_seen_from_above_are_no_refusal():
    near, far = ball(1000, 1300), ball(1000, 200)
    half_hidden = near._replace(outline=(near.outline[0].clip(max=(2000, 1305)),))
    assert refusal(half_hidden, far) is refusal(near, ball(1003, 1302)) is None
    assert refusal(near, ball(200, 1300), scale=Scale(200, far="none")) is None


def test_a_flat_markers_outline_undoes_its_tilt():
    def rock_mm(marker, area_mm2, aspect=None):
        shapes = [Shape("marker", outline=marker), Shape("rock", outline=ellipse((500, 500), 200, 200))]
        survey = Survey([sample("a", shapes, SIZE)], Method(Scale(marker_area_mm2=area_mm2, marker_aspect=aspect)))
        return survey.scales[0].refusal or pytest.approx(survey.sizes_mm[0], rel=0.01)

    plate = (box_ring((900, 900, 1000, 970.7)),)
    assert rock_mm(ellipse((900, 900), 70.7, 100, 0.3), np.pi * 100**2) == 400
    assert rock_mm(plate, 200 * 200, aspect=1) == rock_mm(plate, 200 * 141.4, aspect=1.414) == 400
    assert "tilted square or an oblong" in rock_mm(plate, 200 * 200)
    assert "does not face" in rock_mm(plate, 200 * 100, aspect=2)


def in_words(photos, method):
    return " ".join(wording.headline(figures(photos, method), method, None))


def test_boulders_that_run_out_of_the_frame_are_most_of_the_pile():
    boulders = [Shape("rock", outline=(box_ring(box),)) for box in ((0, 0, 900, 1000), (1100, 0, 2000, 1000))]
    small = [Shape("rock", outline=ellipse((100 + 90 * n, 1250), 80, 80)) for n in range(20)]
    photos, method = [sample("a", boulders + small, SIZE)], Method(Scale(mm_per_pixel=3), oversize_mm=800)
    found = figures(photos, method)
    assert (found.oversize_count, found.oversize_share) == (2, pytest.approx(1.8e6 / (1.8e6 + 1.1e5), abs=0.005))
    assert (found.at_least, found.swebrec, found.intervals_mm) == (("d10", "d50", "d80"), None, None)
    assert "D80 at least 2,700 mm" in in_words(photos, method)


def grid_of(widths_px):
    places = [(x, y) for x in range(60, 1950, 60) for y in range(60, 1450, 60)]
    return [
        sample(
            "a", [Shape("rock", outline=ellipse(at, px, px)) for at, px in zip(places, widths_px, strict=False)], SIZE
        )
    ]


def test_fits_that_fail_are_not_given_and_gravel_has_decimals():
    rng, method = np.random.default_rng(0), Method(Scale(mm_per_pixel=0.2), weighting="count")
    two_peaks = figures(grid_of(rng.choice([10, 55], 300) * rng.uniform(0.95, 1.05, 300)), method)
    assert (two_peaks.rosin_rammler, two_peaks.swebrec) == (None, None)
    no_top = figures(grid_of(20 * np.exp(rng.logistic(0, 0.1, 600).clip(-0.4, 0.4))), method)
    assert no_top.swebrec is None and no_top.intervals_mm
    assert re.search(
        r"D10 6\.\d\d mm \(95% interval 6\.\d\d to 6\.\d\d\)", in_words(grid_of(rng.uniform(30, 34, 300)), method)
    )


def pile_with_fines():
    """By area it is Rosin-Rammler with x50 100 and n 1.5, but nothing below 45 mm is outlined."""
    sizes_mm = RosinRammler(100, 1.5).size_mm(np.linspace(0.0005, 0.9995, 1000))
    rng, photos = np.random.default_rng(0), []
    for _ in range(3):
        expected = 0.8 * 3e6 / len(sizes_mm) / (np.pi / 4 * sizes_mm**2) * (sizes_mm > 45)
        counts = np.diff((expected.cumsum() + rng.random()).astype(int), prepend=0)
        rocks = [ellipse(rng.uniform(0, SIZE), mm, mm)[0].clip(0, SIZE) for mm in np.repeat(sizes_mm, counts)]
        photos.append(sample("a", [Shape("rock", outline=(ring,)) for ring in rocks], SIZE))
    return photos


def test_a_sieve_analysis_sets_the_fines_and_extrapolated_figures_say_so(tmp_path):
    photos, method = pile_with_fines(), Method(Scale(mm_per_pixel=1))
    assert figures(photos, method).d10_mm > 50 and "leave out the fines" in in_words(photos, method)
    file = write_text(tmp_path / "sieves.csv", "筛孔,通过率\n25,8.3\n50,21.7%\n100,50\n200,85.9\n", "gbk")
    calibration = calibrate(Survey(photos, method), Sieving.read(file))
    # Fines are 0.8 x 0.19 of the picture, and 0.4 of it is not outlined.
    assert calibration == (pytest.approx(0.152 / 0.4, abs=0.06), pytest.approx(0, abs=0.04))
    method = replace(method, fines=calibration.fines)
    found = figures(photos, method)
    assert (found.d10_mm, found.d50_mm, found.d80_mm) == pytest.approx((28.5, 100, 175), rel=0.08)
    assert (found.extrapolated, list(found.intervals_mm)) == (("d10",), ["d50", "d80"])
    assert re.search(r"D10 about \d\d\.\d mm \(extrapolated\).*resolved from 4\d\.\d mm", in_words(photos, method))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("size in cm,passing %\n2.54,8.5\n5.08,40", "utf-8"),
        ("Sieve (in)\tPassing\n2\t40\n1\t8.5\nPan\t0", "utf-16"),
        ("Abertura (µm);% pasante\n25400;8,5\n50800;40", "cp1252"),
        ("序号,筛孔（厘米）,筛余 %,通过率 %\n1,5.08,60,40\n2,2.54,31.5,8.5\n合计,,100,", "gbk"),
        ("size mm,mass kg,passing %\n25.4,2,8.5\n50.8,7,40", "utf-8-sig"),
    ],
)
def test_a_sieve_file_is_read_by_its_header(tmp_path, text, encoding):
    sieving = Sieving.read(write_text(tmp_path / "sieves.csv", text, encoding))
    assert [*sieving.sizes_mm, *sieving.passing] == pytest.approx([25.4, 50.8, 0.085, 0.4])


@pytest.mark.parametrize(
    "text",
    [
        "mm,retained %\n10,20\n20,30",
        "10,2,5\n20,7,40",
        "mesh,passing\n4,5\n8,9",
        "",
        "10,0.2\n20,0.9",
        "10,50\n20,40",
        "10,5\n20;40",
        "10,5\n20,140",
        "nan,50",
    ],
)
def test_a_wrong_sieve_file_is_refused_by_name(tmp_path, text):
    with pytest.raises(MdataError, match=r"sieves\.csv"):
        Sieving.read(write_text(tmp_path / "sieves.csv", text))
