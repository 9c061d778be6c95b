"""The range of every numeric option, by its name in the Python API. The command line goes through that API."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from numbers import Integral, Real
from typing import Any, NamedTuple

from mdata.core.errors import UsageError


class Limit(NamedTuple):
    low: float
    high: float
    is_whole: bool = False
    excludes_low: bool = False
    flag: str = ""  # on the command line, where that is not the option's name

    def allows(self, value: Any) -> bool:
        is_number = isinstance(value, Integral if self.is_whole else Real)
        return is_number and bool(self.low <= value <= self.high) and not (self.excludes_low and value == self.low)

    def describe(self) -> str:
        kind = "a whole number" if self.is_whole else "a number"
        if self.excludes_low:
            return f"{kind} above {self.low:,} and up to {self.high:,}"
        return f"{kind} from {self.low:,} to {self.high:,}"


_FRAME_RATE = Limit(0, 1000, excludes_low=True, flag="--fps")  # times are kept in milliseconds
_SIZE_MM = Limit(0.001, 10**6)

LIMITS = {
    "copies": Limit(1, 1000, is_whole=True),
    "count": Limit(1, 10**6, is_whole=True, flag="N"),
    "drawings": Limit(0, 10**6, is_whole=True),
    "epochs": Limit(1, 100_000, is_whole=True),
    "false_alarms": Limit(0, 20_000),
    "fold": Limit(0, 10**6, is_whole=True),
    "fps": _FRAME_RATE,
    "frames_per_second": _FRAME_RATE,
    "k": Limit(2, 10_000, is_whole=True),
    "least": Limit(-(10**6), 10**6, flag="--min"),
    "limit": Limit(1, 10**7, is_whole=True),
    "marker_area_mm2": Limit(0.001, 10**9),
    "marker_diameter_mm": _SIZE_MM,
    "minutes": Limit(0, 100_000, excludes_low=True),
    "mm_per_pixel": Limit(0.0001, 10_000),
    "most": Limit(-(10**6), 10**6, flag="--max"),
    "oversize_mm": _SIZE_MM,
    "port": Limit(1, 65_535, is_whole=True),
    "seed": Limit(0, 2**63 - 1, is_whole=True),
    "side": Limit(32, 20_000, is_whole=True),
    "state": Limit(0, 10**9, is_whole=True, flag="The ID"),
    "steps": Limit(1, 10**7, is_whole=True),
    "test": Limit(0, 0.9),
    "threshold": Limit(0, 1, excludes_low=True),
    "trials": Limit(1, 10_000, is_whole=True),
    "val": Limit(0, 0.9),
    "workers": Limit(1, 1024, is_whole=True),
}
_LIST_LIMITS = {
    "bins_mm": _SIZE_MM._replace(flag="Each of --bins"),
    "zone": Limit(-(10**6), 10**6, flag="Each of --zone"),
}
_ANY_OTHER_NUMBER = Limit(0, 10**9)


def check_numbers(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if value is None or isinstance(value, bool):
            continue
        if name in _LIST_LIMITS:
            for number in (value,) if isinstance(value, Real) else value:
                _check(name, number, _LIST_LIMITS[name])
        elif name in LIMITS or isinstance(value, Real):
            _check(name, value, LIMITS.get(name, _ANY_OTHER_NUMBER))


def _check(name: str, value: Any, limit: Limit) -> None:
    if not limit.allows(value):
        flag = limit.flag or "--" + name.replace("_", "-")
        raise UsageError(f"{flag} must be {limit.describe()}, not {value!r}.")


def with_checked_numbers[Class: type](cls: Class) -> Class:
    """Makes each public method check its numeric arguments before it does anything."""
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_"):
            setattr(cls, name, _checking(method))
    return cls


def _checking(method: Callable[..., Any]) -> Callable[..., Any]:
    parameters = inspect.signature(method).parameters.values()
    positional = [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]

    @wraps(method)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        check_numbers(dict(zip(positional, arguments, strict=False)) | keywords)
        return method(*arguments, **keywords)

    return checked
