import numpy as np
import pytest

from making import sample, scorer
from mdata.core.errors import MdataError
from mdata.core.objects import NO_OBJECTS, Objects, Shape
from mdata.pages.table import Table
from mdata.scoring.comparison import NO_EVIDENCE, difference
from mdata.scoring.operating import choose_threshold
from mdata.scoring.outcomes import Outcomes

CLASSES = ["nut", "rod"]


def at(column, label="nut", score=None, width=10, **keys):
    return Shape(label, (20 * column, 0, 20 * column + width, 10), score=score, **keys)


def test_each_kind_of_error_and_the_papers_measures():
    truth = [at(0), at(1), at(2), at(3), at(5, ignore=True)]
    predicted = [
        at(0, score=0.9),
        at(0, score=0.8),
        at(1, "rod", 0.9),
        at(2, score=0.9, width=3),
        at(4, score=0.9),
        at(5, score=0.9),
        at(3, score=0.1),
    ]
    samples = [sample("faulty", truth), sample("unseen", [at(0, "rod")]), sample("sound"), sample("sound too")]
    scored = scorer(samples, [Objects.of(predicted), NO_OBJECTS, Objects.of([at(0, score=0.6)]), NO_OBJECTS], CLASSES)
    outcomes = Outcomes.of(scored.main, np.full(4, 0.5))
    assert outcomes.predicted.tolist() == [
        "hit",
        "duplicate",
        "wrong class",
        "loose",
        "background",
        "ignored",
        "below threshold",
        "background",
    ]
    assert outcomes.errors() == {"missed": 2, "background": 2, "wrong class": 1, "loose": 1, "duplicate": 1}
    assert outcomes.confusion().matrix().tolist() == [[1, 1, 2], [0, 0, 1], [4, 0, 0]]
    assert vars(outcomes.confusion().measures()) == {
        "precision": 1 / 6,
        "recall": 1 / 5,
        "f1": 2 / 11,
        "accuracy": 1 / 9,
    }
    assert vars(outcomes.confusion().by_class()[0]) == {
        "precision": 1 / 5,
        "recall": 1 / 4,
        "f1": 2 / 9,
        "accuracy": 2 / 9,
    }
    assert vars(outcomes.image_rates()) == {
        "accuracy": 0.5,
        "miss_rate": 0.5,
        "false_detection_rate": 0.5,
        "false_alarms_per_image": 1.25,
    }


@pytest.mark.parametrize(("budget", "threshold"), [(None, 0.5), (0, 0.85), (1, 0.5), (3, 0.1)])
def test_the_threshold_of_the_best_f1_or_of_a_budget(budget, threshold):
    predicted = [
        at(0, score=0.9),
        at(8, score=0.8),
        at(1, score=0.7),
        at(2, score=0.6),
        at(9, score=0.4),
        at(10, score=0.2),
    ]
    scored = scorer([sample("a", [at(0), at(1), at(2)])], [Objects.of(predicted)], CLASSES)
    assert choose_threshold(scored.main, np.array([True]), budget) == pytest.approx(threshold)


@pytest.mark.parametrize("folds", [[0, 1], [0, 0]])
def test_a_threshold_never_sees_the_images_that_it_judges(folds):
    samples = [sample("sure", [at(0)]), sample("shy", [at(0)])]
    predicted = [Objects.of([at(0, score=0.9), at(3, score=0.7)]), Objects.of([at(0, score=0.3), at(3, score=0.1)])]
    scored = scorer(samples, predicted, CLASSES, folds)
    assert scored.thresholds == pytest.approx([0.2, 0.8])
    assert scored.operating_point().measures.f1 == 0.5  # a threshold from the image itself would have given 1


def coin_tosses(families, copies, skill, seed=0):
    found = np.random.default_rng(seed).random(families) < skill
    samples = [sample(f"{n}-{copy}", [at(0)], family=str(n)) for n in range(families) for copy in range(copies)]
    return scorer(samples, [Objects.of([at(0, score=0.9)] * int(hit)) for hit in np.repeat(found, copies)], CLASSES)


def test_the_interval_is_the_binomial_one_however_many_copies_a_family_has():
    alone, copied = (coin_tosses(100, copies, 0.5).overall("box") for copies in (1, 10))
    assert np.diff(alone.ap50_interval)[0] == pytest.approx(2 * 1.96 * 0.05, rel=0.15)
    assert copied.ap50_interval == pytest.approx(alone.ap50_interval)
    assert coin_tosses(4, 50, 0.5).overall("box").ap_interval is None


def test_the_interval_of_few_families_stays_between_0_and_1():
    assert coin_tosses(5, 1, 0.5).overall("box").ap50_interval == (0, 1)


def test_pairing_finds_a_small_real_gain_and_no_false_one():
    base, better, other = coin_tosses(100, 1, 0.5), coin_tosses(100, 1, 0.6), coin_tosses(100, 1, 0.5, seed=2)
    assert base.overall("box").ap_interval[1] > better.overall("box").ap_interval[0]
    verdicts = [
        difference(("a", "b"), pair, "").verdict
        for pair in ((base, better), (better, base), (base, other), (base, base))
    ]
    assert verdicts == ["b is better", "a is better", NO_EVIDENCE, NO_EVIDENCE]
    with pytest.raises(MdataError, match="at least 5 families"):
        difference(("a", "b"), (coin_tosses(3, 9, 1),) * 2, "")


def test_csv_for_excel():
    assert (
        Table(["class", "AP"], [["=1+1", 0.123456], ["锚杆, 长", None]]).csv()
        == '\ufeffclass,AP\r\n\'=1+1,0.1235\r\n"锚杆, 长",\r\n'.encode()
    )


def test_a_perfect_detector_on_one_family_finds_everything_at_the_threshold_that_it_gives():
    samples = [sample(str(number), [at(0)], family="one") for number in range(6)]
    point = scorer(samples, [Objects.of([at(0, score=0.4)])] * 6, CLASSES).operating_point()
    assert (point.threshold, point.judged_at, point.self_chosen, point.measures.recall) == (0.2, (0.2, 0.2), 6, 1)


def test_thousands_of_classes_have_their_mix_ups_and_no_matrix():
    classes = [str(number) for number in range(3000)]
    samples = [sample(name, [at(0, name)]) for name in classes]
    predicted = [Objects.of([at(0, "0" if name == "7" else name, 0.9)]) for name in classes]
    scored = scorer(samples, predicted, classes)
    point, rows = scored.operating_point(), scored.by_class()
    assert (point.confusion, point.mix_ups) == (None, [("7", "0", 1)])
    assert [(row.box.ap, row.measures.precision) for row in (rows[0], rows[7], rows[-1])] == [
        (1, 0.5),
        (0, None),
        (1, 1),
    ]
