import os
from types import SimpleNamespace

import pytest

from making import Listener, write_text
from mdata.converters.predictions import read_predictions
from mdata.core.dataset import Dataset
from mdata.core.errors import MdataError
from mdata.deploy.output import output_folder


@pytest.fixture
def writing(tmp_path):
    repository = SimpleNamespace(root=tmp_path, reporter=Listener())
    return lambda out=tmp_path / "out", source=None: output_folder(repository, out, "predictions", source)


def stop(context, text=""):
    with pytest.raises(KeyboardInterrupt), context as folder:
        write_text(folder / "predictions.jsonl", text)
        raise KeyboardInterrupt
    return folder


def test_the_same_command_finishes_after_a_stop_and_loses_nothing(writing):
    stop(writing(), "first"), stop(writing(), "second")
    with writing() as folder:
        write_text(folder / "whole.csv", "")
    assert sorted(os.listdir(folder)) == ["unfinished-1", "unfinished-2", "whole.csv"]
    assert [(folder / f"unfinished-{n}/predictions.jsonl").read_bytes() for n in (1, 2)] == [b"first", b"second"]
    with pytest.raises(MdataError, match="not an empty folder"):
        stop(writing())


def test_a_part_of_the_predictions_is_not_scored(writing):
    folder = stop(writing(None))
    with pytest.raises(MdataError, match="not complete"):
        read_predictions(folder, Dataset())
    assert (folder.name, stop(writing(None)).name) == ("1", "2")


def test_what_the_command_reads_is_not_moved(writing):
    folder = stop(writing())
    with pytest.raises(MdataError, match="not an empty folder"):
        stop(writing(source=folder / "labelme"))


def test_a_command_that_is_still_writing_keeps_its_folder(writing):
    with writing() as folder:
        write_text(folder / "a.csv", "")
        with pytest.raises(MdataError, match="in use by another"):
            stop(writing())
        assert (folder / "MDATA-UNFINISHED.txt").exists()
    assert os.listdir(folder) == ["a.csv"]


def test_a_command_that_wrote_nothing_leaves_nothing(writing, tmp_path):
    (tmp_path / "mine").mkdir()
    for name in ("mine", "new/below"):
        with pytest.raises(MdataError, match="no such run"), writing(tmp_path / name):
            raise MdataError("no such run")
    assert [path.name for path in tmp_path.rglob("*")] == ["mine"]
