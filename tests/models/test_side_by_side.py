import threading

import pytest
import torch
from safetensors.torch import load_file

import mdata
from making import Listener
from mdata.core.progress import SILENT
from mdata.models.training.side_by_side import SideBySide


@pytest.fixture
def cores():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize(("count", "folds", "at_once"), [(1, 10, 1), (2, 1, 1), (2, 10, 2), (2, 3, 3), (4, 4, 4)])
def test_no_core_is_left_idle(cores, count, folds, at_once):
    cores(count)
    assert SideBySide(SILENT).at_once(folds) == at_once


def test_folds_side_by_side_are_those_that_one_core_trains_in_turn(imported, cores):
    imported.kfold(2)
    cores(1)
    in_turn = imported.train(steps=3)
    cores(2)
    together = mdata.Project(imported.root, listener := Listener()).train(steps=3)
    for fold in ("fold-0", "fold-1"):
        first, second = (load_file(run.report.parent / fold / "model.safetensors") for run in (in_turn, together))
        assert all(torch.equal(tensor, second[name]) for name, tensor in first.items())
    assert [message[:6] for message in listener.heard[1:]] == ["fold-0", "fold-1"] and torch.get_num_threads() == 2


def test_an_interruption_or_a_failure_stops_every_fold(imported, cores):
    class Impatient(mdata.Reporter):
        def track(self, items, description, total=None):
            if description.startswith("Training"):
                raise KeyboardInterrupt
            return iter(items)

    imported.kfold(2), cores(2)
    with pytest.raises(KeyboardInterrupt):
        mdata.Project(imported.root, Impatient()).train(steps=100_000)
    with pytest.raises(mdata.MdataError, match="diverged"):
        imported.train(steps=100_000, settings={"learning_rate": 1e6, "optimizer": "adamw", "warm_up_steps": 1})
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("fold")]
