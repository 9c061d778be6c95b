"""The learning rate at each step, and when a run ends."""

import math
import statistics
from collections import deque

from mdata.models.config import Budget, ModelConfig

_STEADY_SHARE = 0.5  # of a run without drops; the rate then falls evenly to nothing


class Schedule:
    """The rate does not depend on a run's length until it begins to fall.

    So a timed run can fix its number of steps at that moment, from its pace, and is the same run as one that was
    given that number from the start.
    """

    def __init__(self, config: ModelConfig, budget: Budget) -> None:
        self.config, self.budget = config, budget
        self.done, self.total, self.spent_s = 0, budget.steps, 0.0
        self._steady_share = max(min(config.drops, default=_STEADY_SHARE), 0.05)
        self._recent_s: deque[float] = deque(maxlen=200)

    @property
    def is_over(self) -> bool:
        return self.total is not None and self.done >= self.total

    @property
    def progress(self) -> float:
        return self.done / self.total if self.total else min(self.spent_s / (self.budget.seconds or 1e-9), 1)

    def rate(self) -> float:
        """For the step that comes next."""
        share, drops = self.done / self.total if self.total else 0, self.config.drops
        fall = 0.1 ** sum(share > drop for drop in drops) if drops else min(1, (1 - share) / (1 - _STEADY_SHARE))
        return self.config.learning_rate * min(1, (self.done + 1) / self.config.warm_up_steps) * fall

    def advance(self, seconds: float) -> None:
        self.done, self.spent_s = self.done + 1, self.spent_s + seconds
        self._recent_s.append(seconds)
        if self.total is None:
            left_if_later = math.ceil((self.done + 1) / self._steady_share) - self.done
            if self.spent_s + left_if_later * statistics.fmean(self._recent_s) > (self.budget.seconds or 0):
                self.total = math.ceil(self.done / self._steady_share)
