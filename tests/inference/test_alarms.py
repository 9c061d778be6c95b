import pytest

from mdata.core.errors import UsageError
from mdata.core.objects import Objects, Shape
from mdata.inference.alarms import Alarms, Rule, parse_rules


def events(scores, zone=()):
    """One character a frame: a dot for nothing, or the score in tenths."""
    alarms, ended = Alarms({"person": Rule(3, 5)}, zone), []
    for frame, score in enumerate(scores):
        shapes = [] if score == "." else [Shape("person", (10, 10, 20, 40), score=int(score) / 10)]
        ended += alarms.see(frame, float(frame), None, Objects.of(shapes))
    return [(event.start_s, event.end_s, event.best_frame) for event, _ in [*ended, *alarms.close()]]


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ("..9...9...9...9", []),
        (".5.6.5......", [(1, 5, 3)]),
        ("555....5.9.....", [(0, 9, 9)]),
        ("565.....595", [(0, 2, 1), (8, 10, 9)]),
        ("9...5..565.....", [(4, 9, 8)]),
    ],
)
def test_n_of_m(scores, expected):
    assert events(scores) == expected


def test_only_what_touches_the_zone_counts():
    assert (events("555", (30, 0, 90, 90)), events("555", (15, 35, 90, 35, 50, 90))) == ([], [(0, 2, 0)])


def test_rules_as_typed():
    assert parse_rules(["nut=1/2", "4/9"], ["rod", "nut"]) == {"rod": (4, 9), "nut": (1, 2)}
    assert parse_rules(["nut=1/2"], ["rod", "nut"]) == {"nut": (1, 2)}
    for wrong in ("5/3", "0/1", "3", "bolt=1/2"):
        with pytest.raises(UsageError):
            parse_rules([wrong], ["nut"])
