"""Many folds in a short time go on from two shared starts, which must not leak."""

from pathlib import Path

import pytest
from safetensors.torch import load_file

import mdata
from making import Listener, write_mirrored, write_scenes
from mdata.core.dataset import Split
from mdata.curate.closeness import near_duplicates
from mdata.curate.splits import fold_splits
from mdata.experiments.options import TrainOptions
from mdata.experiments.sharing import with_shared_starts
from mdata.models.config import Budget
from mdata.models.training.jobs import Job
from mdata.runs import list_runs, read_losses, read_model_record


@pytest.fixture
def six_folds(project, tmp_path):
    project.import_("labelme", write_mirrored(write_scenes(tmp_path / "photos", 12), range(4)))
    project.kfold(6)
    return project


def planned(dataset, splits):
    def job_for(split):
        config = TrainOptions().config(dataset, split, "retinanet")
        return Job(None, split, config, Budget(seconds=10), None, Path(split.name))

    return with_shared_starts([job_for(split) for split in splits], dataset, job_for)


def test_a_start_sees_only_what_each_of_its_folds_may_see_and_adds_no_time(six_folds):
    six_folds.augment(["dust"]), six_folds.augment(paste=["marker"], copies=1)
    dataset = six_folds.dataset()
    jobs = planned(dataset, fold_splits(dataset))
    for job in jobs:
        seen = [dataset.by_id[id_] for id_ in job.start.split.train_ids]
        assert set(job.start.split.train_ids) < set(job.split.train_ids)
        photos = {source.id for sample in seen for source in (sample, *dataset.sources_of(sample))}
        assert photos.isdisjoint(near_duplicates(dataset, job.split.test_ids))
        assert job.config.anchors_wh == job.start.config.anchors_wh
    starts = {job.start.folder: job.start for job in jobs}.values()
    assert len(starts) == 2 and sum(job.budget.seconds for job in (*jobs, *starts)) == pytest.approx(60)


def test_few_folds_and_folds_in_order_of_time_share_nothing(six_folds):
    dataset = six_folds.dataset()
    ids = tuple(sample.id for sample in dataset.samples)
    growing = [Split(f"fold-{number}", ids[: 2 * number - 1], ids[-1:]) for number in range(1, 7)]
    for splits in (fold_splits(dataset)[:5], growing):
        assert not any(job.start for job in planned(dataset, splits))


def test_a_hurried_run_goes_on_from_its_starts_also_after_a_break(six_folds):
    class Impatient(mdata.Reporter):
        def say(self, message):
            if message.startswith("fold-1:"):
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mdata.Project(six_folds.root, Impatient()).train(model="retinanet", minutes=0.01, device="cpu")
    (run,) = list_runs(six_folds.root)
    folder = run.folder(six_folds.root)
    start_losses = read_losses(folder / "start-of-fold-3")
    result = mdata.Project(six_folds.root, listener := Listener()).train(model="retinanet", minutes=0.01, device="cpu")
    assert (result.run, result.images) == (run.name, 16)
    assert not any("share a start" in message for message in listener.heard) and not list(folder.glob("start*"))
    record, losses = read_model_record(folder / "fold-5"), read_losses(folder / "fold-5")
    assert record.shared_steps == len(start_losses) < len(losses) == record.steps
    assert losses[: record.shared_steps] == start_losses
    assert "shared their first steps" in result.report.read_text(encoding="utf-8")
    batches_seen = load_file(folder / "fold-5/model.safetensors")["neck.mix.0.1.num_batches_tracked"]
    assert batches_seen.item() == record.steps
