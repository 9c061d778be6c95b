"""Every numeric option of every command. The folder is no project, so only the first check can give these errors."""

import math
from inspect import signature
from typing import Annotated, get_args, get_origin

import numpy as np
import pytest
from typer.main import get_command
from typer.testing import CliRunner

import mdata
from mdata.cli.commands import app
from mdata.core.errors import UsageError
from mdata.core.limits import LIMITS, check_numbers


def plain_types(function):
    hints = {name: parameter.annotation for name, parameter in signature(function).parameters.items()}
    return {name: get_args(hint)[0] if get_origin(hint) is Annotated else hint for name, hint in hints.items()}


def numeric_options(command, words=()):
    """Each as the words before its value."""
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from numeric_options(subcommand, (*words, name))
    types = plain_types(command.callback) if command.params else {}
    for option in command.params:
        if {types[option.name], *get_args(types[option.name])} & {int, float}:
            required = [types[argument.name] for argument in command.params if argument.required]
            required = required[:-1] if option.required else required
            choice = -1 if option.name in ("threshold", "fps") else 0  # onnx and video are the last formats
            arguments = [str(get_args(kind)[choice]) if get_args(kind) else "x" for kind in required]
            yield (*words, *arguments, option.opts[0] if option.opts[0].startswith("-") else "--")


@pytest.mark.parametrize("words", list(numeric_options(get_command(app))), ids=" ".join)
def test_each_numeric_option_refuses_nonsense_at_once(database, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    for value in ("nan", "inf", "-9999999", "9" * 20):
        result = CliRunner().invoke(app, [*words, value])
        by_typer = "Invalid value" in result.output and words[-1].replace("--", "") in result.output
        assert by_typer or (isinstance(result.exception, UsageError) and " must be a" in str(result.exception)), value
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("method", "arguments", "keywords", "message"),
    [
        ("augment", ["dust"], {"copies": 1_000_000}, "--copies must be a whole number from 1 to 1,000, not 1000000."),
        ("augment", ["dust"], {"workers": 0}, "--workers"),
        ("preview", [], {"seed": -1}, "--seed"),
        ("kfold", [2.5], {}, "--k must be a whole number"),
        ("train", [], {"steps": "10"}, "not '10'"),
        ("train", [], {"minutes": 0}, "--minutes must be a number above 0"),
        ("measure_rocks", [], {"bins_mm": [300, math.inf]}, "Each of --bins"),
        ("measure_clearance", ["a", "b"], {"most": math.nan}, "--max"),
        ("predict", ["x"], {"zone": np.array([0, 0, 1e30, 5])}, "Each of --zone"),
        ("app", [], {"port": 70_000}, "--port"),
    ],
)
def test_the_api_refuses_it_too(tmp_path, method, arguments, keywords, message):
    with pytest.raises(UsageError, match=message):
        getattr(mdata.Project(tmp_path), method)(*arguments, **keywords)


def test_the_ends_of_each_range_and_numpys_numbers_pass():
    for name, limit in LIMITS.items():
        assert limit.allows(limit.high) and limit.allows(np.int64(limit.high))
        assert limit.allows(limit.low) != limit.excludes_low
        with pytest.raises(UsageError):
            check_numbers({name: limit.high + 1})
