"""The units of work: one split's model, and one trial. A job needs a snapshot and folders, and nothing of the store."""

import math
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from mdata.core.dataset import Dataset, Split
from mdata.core.errors import MdataError
from mdata.core.files import remove
from mdata.core.progress import Reporter
from mdata.core.sample import Sample
from mdata.history.snapshot import Snapshot
from mdata.models.building import build, encode_model
from mdata.models.config import Budget, ModelConfig
from mdata.models.networks.detector import Detector
from mdata.models.prediction import network_for, predictions
from mdata.models.training.batches import Batches, decoded_images
from mdata.models.training.loop import DivergedError, Training, batch_losses
from mdata.runs import ModelRecord, read_losses, save_model, save_predictions
from mdata.scoring.operating import choose_threshold
from mdata.scoring.scores import Scorer

CHECKPOINT_EVERY_S = 60.0
_CHECKPOINT = "checkpoint.pt"
_THRESHOLD_IMAGES, _LEARNED_AP50 = 30, 0.2  # the images are so many with objects, and so many without
_ONE_THREAD = threading.Lock()  # for what a process has once: the snapshot, torch's generator and its exporter
_JUDGING_SHARE = 0.15  # of a trial's steps: how many batches its loss is measured on


@dataclass(frozen=True)
class Job:
    snapshot: Snapshot
    split: Split
    config: ModelConfig
    budget: Budget
    weights: Path | None  # to start from
    folder: Path
    seen: frozenset[str] = frozenset()  # content hashes of all the images that the model will have seen
    search_steps: int = 0  # spent before it, on finding its settings
    start: Job | None = None  # whose model it goes on from, and shares with other folds
    check: Callable[[], None] | None = None  # is called at each step, and raises if the job is to stop

    def samples(self, ids: Iterable[str]) -> list[Sample]:
        with _ONE_THREAD:
            dataset = _loaded(self.snapshot)
            return [dataset.by_id[id_] for id_ in ids]

    def training(self) -> Training:
        with _ONE_THREAD:
            model = build(self.config, self.weights)
        return Training(model, self.samples(self.split.train_ids), self.budget)


@lru_cache(maxsize=1)
def _loaded(snapshot: Snapshot) -> Dataset:
    if not snapshot.root.is_dir():
        raise MdataError(f"A worker cannot see {snapshot.root}. Share the project and its images at the same paths.")
    return snapshot.load()


def free_memory() -> None:
    _loaded.cache_clear()
    decoded_images.cache_clear()


def train_split(job: Job, reporter: Reporter) -> int:
    """Fill the job's folder with the model, its losses and its held-out predictions. Returns the steps taken."""
    training = _trained(job, reporter)
    test = job.samples(job.split.test_ids)
    with _ONE_THREAD:
        network = network_for(training.model, len(test))
    started = time.perf_counter()
    tracked = reporter.track(predictions(network, test), f"Predicting {job.split.name}", len(test))
    predicted = dict(zip(job.split.test_ids, tracked, strict=True))
    seconds_per_image = (time.perf_counter() - started) / max(len(test), 1)
    threshold = None if test else _training_threshold(job, training.model)
    shared_losses = read_losses(job.start.folder) if job.start else []
    losses = [*shared_losses, *training.losses]
    steps = job.search_steps + len(losses)
    record = ModelRecord(asdict(job.config), steps, seconds_per_image, threshold, shared_steps=len(shared_losses))
    save_model(job.folder, encode_model(training.model, job.seen), record, losses)
    save_predictions(job.folder, predicted)
    remove(job.folder / _CHECKPOINT)
    return record.steps


def train_start(job: Job, reporter: Reporter) -> int:
    """Fill the job's folder with a model for folds to go on from. Returns the steps taken."""
    training = _trained(job, reporter)
    record = ModelRecord(asdict(job.config), len(training.losses), seconds_per_image=0)
    save_model(job.folder, encode_model(training.model, job.seen), record, training.losses)
    return record.steps


def _trained(job: Job, reporter: Reporter) -> Training:
    training, checkpoint, name = job.training(), job.folder / _CHECKPOINT, job.split.name
    if checkpoint.exists():
        training.resume(checkpoint)
        reporter.say(f"{name} resumes from step {training.schedule.done}.")

    def percent_done() -> Iterator[int]:
        shown, saved = 0, time.perf_counter()
        for progress in training.steps():
            if job.check:
                job.check()
            if time.perf_counter() - saved > CHECKPOINT_EVERY_S:
                training.save(checkpoint)
                saved = time.perf_counter()
            reached = max(shown, int(100 * progress))
            yield from range(shown, reached)
            shown = reached

    for _ in reporter.track(percent_done(), f"Training {name}", 100):
        pass
    return training


def _training_threshold(job: Job, model: Detector) -> float | None:
    """None for a model that has not even learned its training images."""
    originals = [sample for sample in job.samples(job.split.train_ids) if sample.is_original]
    shown, empty = ([sample for sample in originals if bool(sample.objects) == has] for has in (True, False))
    some = [*shown[:: len(shown) // _THRESHOLD_IMAGES + 1], *empty[:: len(empty) // _THRESHOLD_IMAGES + 1]]
    scorer = _scorer(model, some)
    score = scorer.overall(scorer.main_kind)
    if score is None or score.ap50 < _LEARNED_AP50:
        return None
    return choose_threshold(scorer.main, np.ones(len(some), dtype=bool), None)


def _scorer(model: Detector, samples: Sequence[Sample]) -> Scorer:
    predicted = list(predictions(network_for(model, len(samples)), samples))
    return Scorer(samples, predicted, model.config.classes, np.zeros(len(samples), int))


def trial_loss(job: Job, _: Reporter) -> float:
    """On tiles of the held-out images that are the same for every trial; NaN if the training diverged."""
    try:
        model = job.training().run().eval()
    except DivergedError:
        return math.nan
    batches = Batches(job.samples(job.split.test_ids), replace(job.config, effects=()), masks=model.draws_outlines)
    count = math.ceil(_JUDGING_SHARE * (job.budget.steps or 1) * job.config.batch_parts)
    with torch.no_grad():
        return statistics.fmean(float(sum(batch_losses(model, *batches[n]).values())) for n in range(count))


def trial_ap50(job: Job, _: Reporter) -> float:
    """On at most as many held-out images as the trial has steps; NaN if the training diverged."""
    try:
        model = job.training().run()
    except DivergedError:
        return math.nan
    samples = job.samples(job.split.test_ids)
    scorer = _scorer(model, samples[:: math.ceil(len(samples) / (job.budget.steps or 1))])
    return score.ap50 if (score := scorer.overall(scorer.main_kind)) else 0.0


def step_seconds(job: Job, probe_s: float = 0.5) -> float:
    """From a few steps of a model that is thrown away."""
    config = replace(job.config, batch_size=job.config.batch_size // job.config.batch_parts, batch_parts=1)
    training, times = replace(job, config=config, budget=Budget(steps=1000)).training(), []
    for _ in training.steps():
        times.append(training.schedule.spent_s)  # the first step, which warms up, is never among the differences
        if len(times) > 1 and times[-1] - times[0] > probe_s:
            break
    return job.config.batch_parts * statistics.median(b - a for a, b in pairwise(times))


def expected_seconds(job: Job) -> float:
    """For its training and its held-out images. Searching a pixel costs about a third of learning from one."""
    config, test, step_s = job.config, job.samples(job.split.test_ids), step_seconds(job)
    shrinks = [min(1, config.longest_side_px / max(sample.width, sample.height)) for sample in test]
    pixels = sum(sample.width * sample.height * shrink**2 for sample, shrink in zip(test, shrinks, strict=True))
    steps = pixels / (config.batch_size * math.prod(config.tile_px)) / 3
    return (job.budget.seconds or step_s * (job.budget.steps or 0)) + step_s * steps
