from collections import Counter
from dataclasses import replace

import pytest

from making import sample
from mdata.core.objects import Shape
from mdata.core.sample import Lineage
from mdata.models.training.sampling import Sampler


def images(name, count, label=None, family=None):
    shapes = [Shape(label, (0, 0, 9, 9))] if label else []
    return [replace(sample(name, shapes), id=f"{name}{n}", family=family or f"{name}{n}") for n in range(count)]


def shares(samples, balance=True, epochs=4):
    sampler, count = Sampler(samples, 0, balance=balance), epochs * len(samples)
    draws = Counter(samples[sampler.at(place)].path.stem for place in range(count))
    return {name: drawn / count for name, drawn in draws.items()}


def test_a_few_objects_among_many_empty_frames_fill_half_the_draws():
    samples = images("holes", 10, "hole") + images("empty", 1000)
    assert shares(samples)["holes"] == pytest.approx(0.5, abs=0.01)
    assert shares(samples, balance=False)["holes"] == pytest.approx(10 / 1010)


def test_a_few_empty_frames_are_not_drawn_more_often():
    assert shares(images("holes", 90, "hole") + images("empty", 10))["empty"] == pytest.approx(0.1, abs=0.01)


def test_a_rare_class_and_a_long_video_count_by_the_square_root():
    assert shares(images("holes", 4, "hole") + images("tears", 400, "tear"))["holes"] == pytest.approx(1 / 11, abs=0.01)
    mixed = images("photos", 10, "tear") + images("frames", 100, "tear", family="video")
    assert shares(mixed)["photos"] == pytest.approx(0.5, abs=0.02)


def test_copies_count_with_the_image_that_their_objects_come_from():
    pasted = Lineage("host", {"paste": {"donor_id": "donor0"}})
    copies = [replace(copy, lineage=pasted) for copy in images("pasted", 99, "hole")]
    assert shares(images("donor", 1, "hole") + copies + images("others", 10, "hole"))["others"] == pytest.approx(
        0.5, abs=0.02
    )


def test_without_balance_each_image_comes_once_an_epoch_in_an_order_of_its_own():
    sampler = Sampler(images("a", 7, "hole"), 3, balance=False)
    first, second = ([sampler.at(7 * epoch + place) for place in range(7)] for epoch in (0, 1))
    assert sorted(first) == sorted(second) == list(range(7)) and first != second
    assert sampler.at(2) == first[2]
