"""Pixels and places, with no project."""

import cv2
import numpy as np
import pytest

from making import sample, write_image
from mdata.augment.blending import pasted
from mdata.augment.pasting import Cutout, Paste, is_alone, shape_key
from mdata.augment.places import Surroundings, find_place, thumbnail
from mdata.core.geometry import box_ring, regions_of
from mdata.core.masks import fill_outline
from mdata.core.objects import IGNORE_LABEL, Shape
from mdata.core.sample import checked_pixels

WIDTH, HEIGHT = 320, 240
WEDGE = np.array([(140.0, 100), (180, 108), (146, 136)])
HOLES = {"outline": Shape("hole", (140, 100, 180, 136), (WEDGE,)), "box": Shape("hole", (140, 100, 180, 136))}


def belt(level, grain=3, seed=0):
    return np.random.default_rng(seed).normal(level, grain, (HEIGHT, WIDTH, 1)).repeat(3, axis=2)


@pytest.fixture
def photo(tmp_path):
    def written(name, pixels, shapes=()):
        path = write_image(tmp_path / f"{name}.png", pixels.clip(0, 255).astype(np.uint8))
        return sample(name, shapes, pixels.shape[1::-1], path)

    return written


def cutout_on(photo, pixels, shape, ring=WEDGE):
    mask = np.zeros(pixels.shape[:2], np.uint8)
    fill_outline(mask, (ring,), 1)
    donor = photo("donor", np.where(mask[..., None], pixels / 4, pixels), [shape])
    return Cutout(donor, next(iter(donor.objects)))


def places(cutout, source, count=12):
    surroundings = Surroundings.of(cutout, thumbnail(cutout.donor))
    return [find_place(surroundings, source, thumbnail(source), np.random.default_rng(seed)) for seed in range(count)]


@pytest.mark.parametrize("kind", HOLES)
def test_the_label_lies_on_the_pasted_pixels_at_the_size_that_the_frame_asks(photo, kind):
    cutout = cutout_on(photo, belt(120), HOLES[kind])
    source = photo("large", cv2.resize(belt(140, seed=1), (2 * WIDTH, 2 * HEIGHT)))
    pastes = places(cutout, source)
    assert {paste.mirror for paste in pastes} == {False, True}
    for paste in pastes:
        is_dark = pasted(checked_pixels(source), paste, cutout.donor)[..., 0] < 88
        (label,) = paste.labelled(source, cutout.donor).objects
        expected = np.zeros(is_dark.shape, np.uint8)
        fill_outline(expected, label.outline or paste.moved(HOLES["outline"]).outline, 1)
        assert (is_dark & (expected > 0)).sum() > 0.94 * (is_dark | (expected > 0)).sum()
        rows, columns = np.nonzero(is_dark)
        assert label.box_xyxy == pytest.approx([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], abs=4)
        assert 0.78 < (label.box_xyxy[2] - label.box_xyxy[0]) / 80 < 1.27
        assert bool(label.outline) == (kind == "outline")


@pytest.mark.parametrize("kind", HOLES)
def test_a_large_object_is_blended_in_strips_that_leave_no_mark(photo, kind):
    cutout, source = cutout_on(photo, belt(120, 0), HOLES[kind]), photo("large", np.full((900, 1000, 3), 120))
    paste = Paste(cutout.donor.id, shape_key(cutout.shape), cutout.region, (50, 40, 950, 860), mirror=True)
    pixels = pasted(checked_pixels(source), paste, cutout.donor)[..., 0].astype(int)
    rows, columns = np.nonzero(pixels < 75)
    edges = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert edges == pytest.approx(paste.moved(cutout.shape).box_xyxy, abs=45)  # three pixels of the donor
    assert np.abs(np.diff(pixels, axis=0)).max() < 20


@pytest.mark.parametrize("donor_grain", [0.5, 3])
def test_around_the_object_there_is_the_light_and_grain_of_the_new_photo(photo, donor_grain):
    cutout = cutout_on(photo, belt(80, donor_grain), HOLES["box"])
    source = photo("lit from the side", belt(100, 6, seed=1) + np.linspace(0, 100, WIDTH)[:, None])
    paste = Paste(cutout.donor.id, shape_key(cutout.shape), cutout.region, cutout.region, mirror=False)
    before, after = checked_pixels(source), pasted(checked_pixels(source), paste, cutout.donor)
    wedge = np.zeros((HEIGHT, WIDTH), np.uint8)
    fill_outline(wedge, (WEDGE,), 1)
    distance = cv2.distanceTransform(1 - wedge, cv2.DIST_L2, 3)
    lit = np.linspace(100, 200, WIDTH)
    for start in range(3, 24, 4):
        band = (distance >= start) & (distance < start + 4)
        assert abs((after[..., 0] - lit)[band].mean()) < 2
        assert (after[..., 0] - lit)[band].std() == pytest.approx(6, rel=0.25)
    assert (after[..., 0] / lit)[wedge > 0].mean() == pytest.approx(0.3, abs=0.06)
    x0, y0, x1, y1 = paste.place
    after[y0:y1, x0:x1] = before[y0:y1, x0:x1]
    assert (after == before).all()


@pytest.mark.parametrize("kind", HOLES)
def test_an_object_goes_on_the_belt_and_clear_of_labels(photo, kind):
    cutout = cutout_on(photo, belt(120), HOLES[kind])
    pixels = belt(130, seed=1)
    pixels[:, :70] *= (1.3, 0.9, 0.5)  # a brown floor
    pixels[:, 270:] += 60 * np.sin(np.arange(HEIGHT) / 2)[:, None, None]  # a row of rollers
    taken = [Shape("tear", (150, 80, 170, 160)), Shape(IGNORE_LABEL, (70, 0, 270, 50), ignore=True)]
    source = photo("conveyor", pixels, taken)
    for paste in places(cutout, source):
        *others, region = regions_of(paste.labelled(source, cutout.donor).objects)
        assert region.bounds[0] >= 70 and region.bounds[2] <= 270
        assert not any(region.intersects(others))
    assert places(cutout, photo("floor", belt(130) * (1.3, 0.9, 0.5))) == [None] * 12
    assert places(cutout, photo("full", belt(130), [Shape("wear", (0, 0, WIDTH, HEIGHT))])) == [None] * 12


def test_an_object_that_the_frame_cuts_stays_at_the_frame(photo):
    box = (0, 100, 30, 140)
    cutout, source = cutout_on(photo, belt(120), Shape("hole", box), box_ring(box)), photo("other", belt(120, seed=1))
    for paste in places(cutout, source):
        x0, _, x1, _ = paste.moved(cutout.shape).box_xyxy
        assert (x1 if paste.mirror else x0) == pytest.approx(WIDTH if paste.mirror else 0)
        assert pasted(checked_pixels(source), paste, cutout.donor)[paste.place[1] + 25, -paste.mirror, 0] < 50


@pytest.mark.parametrize(
    ("kind", "other", "expected"),
    [
        ("box", Shape("wear", (0, 0, 320, 240)), True),
        ("box", Shape("puncture", (170, 125, 178, 133)), False),
        ("outline", Shape("puncture", (170, 125, 178, 133)), True),
        ("outline", Shape(IGNORE_LABEL, (148, 108, 156, 116), ignore=True), False),
    ],
)
def test_an_object_is_not_taken_if_it_would_bring_another(kind, other, expected):
    donor = sample("donor", [HOLES[kind], other], (WIDTH, HEIGHT))
    assert is_alone(Cutout(donor, next(iter(donor.objects)))) == expected
