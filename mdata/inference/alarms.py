"""From detections in frames to events: a class must be seen in n of the last m frames."""

import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import shapely

from mdata.core.errors import UsageError
from mdata.core.geometry import box_ring, regions_of, to_region
from mdata.core.images import Pixels
from mdata.core.objects import Objects

_MAX_WINDOW = 10_000


class Rule(NamedTuple):
    needed: int
    window: int


USUAL_RULE = Rule(3, 5)


@dataclass(frozen=True)
class Event:
    label: str
    start_s: float  # the first and the last frame in which it was seen
    end_s: float
    best_s: float  # the frame of the highest score
    best_frame: int
    score: float


class Sighting(NamedTuple):
    frame: int
    time_s: float
    score: float
    pixels: Pixels
    objects: Objects


@dataclass
class _Watch:
    """An event begins when the rule is met, and lasts until a whole window passes with nothing seen."""

    label: str
    rule: Rule
    recent: deque[tuple[int, float]] = field(default_factory=deque)  # frame and time of each sighting in the window
    start_s: float | None = None
    last_s: float = 0
    best: Sighting | None = None  # since the window was last empty

    def see(self, frame: int, sighting: Sighting | None) -> Iterator[tuple[Event, Sighting]]:
        if sighting:
            self.recent.append((frame, sighting.time_s))
            self.last_s = sighting.time_s
        while self.recent and self.recent[0][0] <= frame - self.rule.window:
            self.recent.popleft()
        stale = self.best and self.start_s is None and self.best.frame <= frame - self.rule.window
        if sighting and (stale or not self.best or sighting.score > self.best.score):
            self.best = sighting
        if self.start_s is None and len(self.recent) >= self.rule.needed:
            self.start_s = self.recent[0][1]
        if not self.recent:
            yield from self.close()

    def close(self) -> Iterator[tuple[Event, Sighting]]:
        start_s, best, self.start_s, self.best = self.start_s, self.best, None, None
        if start_s is not None and best:
            yield Event(self.label, start_s, self.last_s, best.time_s, best.frame, best.score), best


class Alarms:
    def __init__(self, rules: Mapping[str, Rule], zone_px: Sequence[float] = ()) -> None:
        """With a zone, only objects that touch it count."""
        self._watches = [_Watch(label, rule) for label, rule in rules.items()]
        self.zone = zone_ring(zone_px) if len(zone_px) else None
        self._region = None if self.zone is None else to_region((self.zone,))

    def see(self, frame: int, time_s: float, pixels: Pixels, objects: Objects) -> Iterator[tuple[Event, Sighting]]:
        """The events that end with this frame, each with its best frame."""
        counted = objects if self._region is None else objects[shapely.intersects(regions_of(objects), self._region)]
        for watch in self._watches:
            scores = [
                score for label, score in zip(counted.labels, counted.scores, strict=True) if label == watch.label
            ]
            yield from watch.see(
                frame, Sighting(frame, time_s, float(max(scores)), pixels, objects) if scores else None
            )

    def close(self) -> Iterator[tuple[Event, Sighting]]:
        """The events that were going on when the video ended."""
        for watch in self._watches:
            yield from watch.close()


def zone_ring(numbers: Sequence[float]) -> np.ndarray:
    if len(numbers) >= 4 and len(numbers) % 2 == 0 and np.isfinite(numbers).all():
        ring = box_ring(numbers) if len(numbers) == 4 else np.reshape(numbers, (-1, 2)).astype(float)
        if to_region((ring,)).area > 0:
            return ring
    raise UsageError("A --zone is left,top,right,bottom in pixels, or the x,y of three corners or more.")


def parse_rules(written: Sequence[str], classes: Sequence[str]) -> dict[str, Rule]:
    """`3/5` is for all classes, and `person=3/5` for one. Where only classes are named, the others raise no alarm."""
    rules: dict[str, Rule] = {}
    for text in sorted(written, key=lambda text: "=" in text or "＝" in text):
        match = re.fullmatch(r"(?:(.+)[=＝])?(\d{1,5})[/／、](\d{1,5})", text.strip())
        if not match or not 1 <= int(match[2]) <= int(match[3]) <= _MAX_WINDOW:
            raise UsageError(f"An --alarm is N/M or CLASS=N/M, for N of the last M frames; {text!r} is not.")
        if match[1] not in (None, *classes):
            raise UsageError(f"The model has no class {match[1]!r}. Its classes are: {', '.join(classes)}.")
        rules |= dict.fromkeys([match[1]] if match[1] else classes, Rule(int(match[2]), int(match[3])))
    return rules or dict.fromkeys(classes, USUAL_RULE)
